"""A sweep's CSV and plots."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from sceneparse_jax import files
from sceneparse_jax.pipeline.outputs import _as_text
from sceneparse_jax.report.plots import _STYLE


def write_csv(path: Path, rows: Iterable[Iterable[Any]]) -> None:
    table = io.StringIO()
    csv.writer(table).writerows([_as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    text = table.getvalue()
    files.write_bytes(path, text.encode("ascii" if text.isascii() else "utf-8-sig", "replace"))


def strip_plot(title: str, x_label: str, groups: Mapping[str, Sequence[float]]) -> bytes:
    """A column of dots for each group, and a line through their means."""
    file = io.BytesIO()
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(3.8, 2.5))
        axes = figure.add_axes((0.19, 0.18, 0.77, 0.7), title=title, xlabel=x_label)
        axes.scatter(*zip(*((name, y) for name, ys in groups.items() for y in ys), strict=True), s=14, alpha=0.4)
        axes.plot(list(groups), [sum(ys) / len(ys) for ys in groups.values()], marker="_", markersize=14)
        figure.savefig(file, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return file.getvalue()
