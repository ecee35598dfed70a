"""Plots, as SVG."""

import io
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import matplotlib
from matplotlib.axes import Axes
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
    def draw(axes: Axes) -> None:
        drawn = [axes.plot(*zip(*line, strict=True), marker="o" * (len(line) < 20))[0] for line in lines.values()]
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
        if len(lines) > 1:
            axes.legend(drawn, list(lines), frameon=False)

    return _svg(title, x_label, draw)


def strip_plot(title: str, x_label: str, groups: Mapping[str, Sequence[float]]) -> bytes:
    """A column of dots for each group, and a line through their means."""

    def draw(axes: Axes) -> None:
        names = [name for name, values in groups.items() for _ in values]
        axes.scatter(names, [value for values in groups.values() for value in values], s=14, alpha=0.4)
        axes.plot(list(groups), [sum(values) / len(values) for values in groups.values()], marker="_", markersize=14)

    return _svg(title, x_label, draw)


def _svg(title: str, x_label: str, draw: Callable[[Axes], None]) -> bytes:
    file = io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # matplotlib only measures the text
        figure = Figure(figsize=(3.8, 2.5))
        draw(figure.add_axes((0.19, 0.18, 0.77, 0.7), title=title, xlabel=x_label))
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
