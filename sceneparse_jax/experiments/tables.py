"""Tables and plots, made from the content of results.json alone, and the first trial's sheets of pictures."""

import collections
import statistics
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from sceneparse_jax.report.page import Cell, Plots, Section, Sheets, Table, write_page
from sceneparse_jax.report.plots import line_plot

SMOKE = "SMOKE RUN: tiny budgets on a few images. It shows that the experiments run; its figures mean nothing."
COLUMNS = {  # the heading, the factor and the decimals of each figure
    "pixel_accuracy": ("Pixel accuracy %", 100, 1),
    "class_accuracy": ("Class accuracy %", 100, 1),
    "mean_iou": ("Mean IoU %", 100, 1),
    "validation_accuracy": ("On validation %", 100, 1),
    "scene_accuracy": ("Scene accuracy %", 100, 1),
    "coverage": ("Coverage %", 100, 1),
    "score": ("CRF score", 1, 2),
    "breaking": ("Images breaking a constraint %", 100, 1),
    "proven": ("Proven optimal %", 100, 0),
    "seconds": ("CPU s per search", 1, 3),
    "potentials_seconds": ("CPU s per image's potentials", 1, 3),
    "training_seconds": ("CPU s of training", 1, 0),
    "images": ("Images", 1, 0),
}

Results = Mapping[str, Any]


def write_report(path: Path, results: Results) -> None:
    sections: list[Section] = []
    for name, title in results["titles"].items():
        if entries := _entries(results, name):
            (trial, first), figures = next(iter(entries.items())), table(results, name)
            sheets = {f"{text}, in {trial}": path.parent / file for text, file in first["pictures"]}
            sections += [
                figures if figures.rows else Table(title, [""], [[first["note"]]]),
                _per_class(entries, results["classes"]),
                _plots(entries),
                Sheets({text: file.read_bytes() for text, file in sheets.items() if file.exists()}),
            ]
    quoted = [[row["method"], f"{row['figure']:.1f}", row["table"]] for row in results["quoted"]]
    sections.append(Table("Other methods", ["Method", "%", "From"], quoted, "Quoted from the papers, not run."))
    subtitle = f"{', '.join(results['trials'])}. A ± is the standard deviation between those trials."
    write_page(path, "The papers' experiments", SMOKE if results["smoke"] else subtitle, sections)


def tables(results: Results) -> Iterator[Table]:
    return (table(results, name) for name in results["titles"] if _entries(results, name))


def table(results: Results, name: str) -> Table:
    """One experiment: each figure's mean over the trials, and the published one beside it where there is one."""
    entries, published = _entries(results, name), results["published"].get(name, {})
    rows = _rows(entries)
    columns = []
    for key, (heading, factor, decimals) in COLUMNS.items():
        if any(key in row for trials in rows.values() for row in trials):
            cells = [_spread([r[key] * factor for r in trials if key in r], decimals) for trials in rows.values()]
            columns.append((heading, cells))
            if any(figures := [published.get(row, {}).get(key) for row in rows]):
                columns.append(("Published", [Cell("" if x is None else f"{x * factor:g}", x) for x in figures]))

    budgets = collections.defaultdict(list)
    for trial, entry in entries.items():
        budgets[", ".join(f"{field} {value}" for field, value in entry["budget"].items())].append(trial)
    notes = [f"{', '.join(trials)}{f': {budget}' * bool(budget)}." for budget, trials in budgets.items()]
    notes += dict.fromkeys(entry["note"] for entry in entries.values())
    body = list(zip(rows, *(cells for _, cells in columns), strict=True))
    return Table(results["titles"][name], ["", *(heading for heading, _ in columns)], body, " ".join(notes).strip())


def _entries(results: Results, name: str) -> dict[str, Any]:
    return {key: trial["experiments"][name] for key, trial in results["trials"].items() if name in trial["experiments"]}


def _rows(entries: Mapping[str, Any]) -> dict[str, list[dict[str, Any]]]:
    rows = collections.defaultdict(list)
    for entry in entries.values():
        for name, row in entry["rows"].items():
            rows[name].append(row)
    return rows


def _spread(values: Sequence[float], decimals: int) -> Cell:
    if not values:
        return Cell("")
    deviation = f" ± {statistics.stdev(values):.{decimals}f}" if len(values) > 1 else ""
    return Cell(f"{statistics.fmean(values):.{decimals}f}{deviation}", statistics.fmean(values))


def _per_class(entries: Mapping[str, Any], classes: Sequence[str]) -> Table:
    """Of the first row, unless that is only one point of a comparison."""
    name, trials = next(iter(_rows(entries).items()), ("", []))
    shown = trials and "per_class" in trials[0] and all(entry["pictures"] for entry in entries.values())

    def cell(label: str, key: str) -> Cell:
        return _spread([100 * x for row in trials if (x := row["per_class"][label][key]) is not None], 1)

    rows: list[list[Cell | str]] = [[label, cell(label, "accuracy"), cell(label, "iou")] for label in classes if shown]
    return Table(f"{name}, by class", ["Class", "Accuracy %", "IoU %"], [row for row in rows if row[2] != Cell("")])


def _plots(entries: Mapping[str, Any]) -> Plots:
    """Each line is the mean of the trials that have a point there."""
    plots: dict[tuple[str, str], dict[str, dict[float, list[float]]]] = collections.defaultdict(dict)
    for curves in (curves for entry in entries.values() for curves in entry["curves"]):
        for name, points in curves["lines"].items():
            for x, y in points:
                plots[curves["title"], curves["x_label"]].setdefault(name, {}).setdefault(x, []).append(y)
    svgs = {}
    for (heading, x_label), lines in plots.items():
        means = {name: [(x, statistics.fmean(line[x])) for x in sorted(line)] for name, line in lines.items()}
        svgs[heading] = line_plot(heading, x_label, means)
    return Plots("Curves", svgs)
