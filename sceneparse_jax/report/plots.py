"""Line plots, as SVG."""

import io
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

Points = Sequence[tuple[float, float]]

_STYLE: Any = {
    "svg.fonttype": "none",  # the browser's fonts cover every script
    "svg.hashsalt": "sceneparse",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "grid.color": "#e8e8e8",
}


def line_plot(title: str, x_label: str, lines: Mapping[str, Points]) -> bytes:
    file = io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # matplotlib only measures the text
        figure = Figure(figsize=(3.8, 2.5))
        axes = figure.add_axes((0.19, 0.18, 0.77, 0.7), title=title, xlabel=x_label)
        drawn = [axes.plot(*zip(*line, strict=True), marker="o" * (len(line) < 20))[0] for line in lines.values()]
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
        if len(lines) > 1:
            axes.legend(drawn, list(lines), frameon=False)
        figure.savefig(file, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return file.getvalue()


def training_curves(history: Iterable[Mapping[str, Any]]) -> dict[str, bytes]:
    """One plot for each figure that changes during a stage, from the lines of `history.jsonl`."""
    curves = defaultdict(list)
    for line in history:
        for name, value in line.items():
            if type(value) is float and {"stage", "step"} <= line.keys():
                curves[f"{line['stage']}: {name}".replace("_", " ")].append((line["step"], value))
    changing = {title: points for title, points in curves.items() if len({value for _, value in points}) > 1}
    return {title: line_plot(title, "step", {title: points}) for title, points in changing.items()}
