"""The one table of results, for the terminal and for pages alike."""

import statistics
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tabulate import tabulate

from sceneparse_jax.report.page import Cell, Table


class Measure(NamedTuple):
    heading: str
    decimals: int | None = None  # None for a share, which is shown in per cent


MEASURES = {  # in the order of the columns
    "pixel_accuracy": Measure("Pixel accuracy"),
    "pixel_accuracy_without_repeats": Measure("Without repeats"),
    "mean_iou": Measure("Mean IoU"),
    "boundary_f1": Measure("Boundary F1"),
    "class_accuracy": Measure("Class accuracy"),
    "accuracy": Measure("Accuracy"),
    "iou": Measure("IoU"),
    "validation_accuracy": Measure("On validation"),
    "scene_accuracy": Measure("Scene accuracy"),
    "tree_coverage": Measure("Tree coverage"),
    "coverage": Measure("Tree coverage"),
    "swarm_gain": Measure("Swarm's gain"),
    "score": Measure("CRF score", 2),
    "breaking": Measure("Images that break a constraint"),
    "proven": Measure("Proven optimal"),
    "images_breaking_rules": Measure("Images that break a rule", 0),
    "images_breaking_candidate_rules": Measure("Images that break a candidate rule", 0),
    "seconds": Measure("CPU s per search", 3),
    "potentials_seconds": Measure("CPU s per image's potentials", 3),
    "training_seconds": Measure("CPU s of training", 0),
    "images": Measure("Images", 0),
}


class Row(NamedTuple):
    """One method or stage."""

    labels: Sequence[Cell | str]
    repeats: Sequence[Mapping[str, Any]]  # the figures of each seed or fold
    published: Mapping[str, float] = {}
    remarks: Sequence[Cell | str] = ()  # cells after the figures


def results_table(
    heading: str,
    labels: Sequence[str],
    rows: Sequence[Row],
    note: str = "",
    decimals: int = 1,
    remarks: Sequence[str] = (),
) -> Table:
    """Returns a column for each of `MEASURES` that a row has: the mean over the repeats, and their deviation.

    `labels` and `remarks` head the columns before and after those, and shares get `decimals` places.
    """
    columns: list[tuple[str, list[Cell]]] = []
    for key, measure in MEASURES.items():
        values = [[figures[key] for figures in row.repeats if figures.get(key) is not None] for row in rows]
        if any(values):
            columns.append((measure.heading, [_cell(each, measure, decimals) for each in values]))
            if any(published := [[row.published[key]] if key in row.published else [] for row in rows]):
                columns.append(("Published", [_cell(each, measure, decimals) for each in published]))
    body = [[*row.labels, *(cells[index] for _, cells in columns), *row.remarks] for index, row in enumerate(rows)]
    return Table(heading, [*labels, *(name for name, _ in columns), *remarks], body, note)


def as_text(table: Table, form: str = "simple") -> str:
    """Returns a table's rows and column names for the terminal, or as Markdown in the form "github"."""
    cells = [[getattr(cell, "text", cell) for cell in row] for row in table.rows]
    wrapped = [
        textwrap.fill(name, 16, break_long_words=False) if form == "simple" and index else name
        for index, name in enumerate(table.columns)
    ]
    return tabulate(cells, wrapped, form, disable_numparse=True)


def _cell(values: Sequence[float], measure: Measure, decimals: int) -> Cell:
    if not values:
        return Cell("")
    share, mean = measure.decimals is None, statistics.fmean(values)
    factor, places = (100, decimals) if share else (1, measure.decimals)
    deviation = f" ± {factor * statistics.stdev(values):.{places}f}" if len(values) > 1 else ""
    return Cell(f"{factor * mean:,.{places}f}{deviation}{'%' * share}", mean, bar=share and mean >= 0)
