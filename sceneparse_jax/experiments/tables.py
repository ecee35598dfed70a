"""Tables and plots, made from the content of results.json alone, and the first trial's sheets of pictures."""

import collections
import statistics
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from sceneparse_jax.report.page import Plots, Section, Sheets, Table, write_page
from sceneparse_jax.report.plots import line_plot
from sceneparse_jax.report.tables import Row, results_table

SMOKE = "SMOKE RUN: tiny budgets on a few images. It shows that the experiments run; its figures mean nothing."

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
    rows = [Row([label], trials, published.get(label, {})) for label, trials in _rows(entries).items()]
    budgets = collections.defaultdict(list)
    for trial, entry in entries.items():
        budgets[", ".join(f"{field} {value}" for field, value in entry["budget"].items())].append(trial)
    notes = [f"{', '.join(trials)}{f': {budget}' * bool(budget)}." for budget, trials in budgets.items()]
    notes += dict.fromkeys(entry["note"] for entry in entries.values())
    return results_table(results["titles"][name], [""], rows, " ".join(notes).strip())


def _entries(results: Results, name: str) -> dict[str, Any]:
    return {key: trial["experiments"][name] for key, trial in results["trials"].items() if name in trial["experiments"]}


def _rows(entries: Mapping[str, Any]) -> dict[str, list[dict[str, Any]]]:
    rows = collections.defaultdict(list)
    for entry in entries.values():
        for name, row in entry["rows"].items():
            rows[name].append(row)
    return rows


def _per_class(entries: Mapping[str, Any], classes: Sequence[str]) -> Table:
    """Of the first row, unless that is only one point of a comparison."""
    name, trials = next(iter(_rows(entries).items()), ("", []))
    shown = trials and "per_class" in trials[0] and all(entry["pictures"] for entry in entries.values())
    rows = [Row([label], [row["per_class"][label] for row in trials]) for label in classes if shown]
    occurring = [row for row in rows if any(figures["iou"] is not None for figures in row.repeats)]
    return results_table(f"{name}, by class", ["Class"], occurring)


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
