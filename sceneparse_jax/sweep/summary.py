"""A sweep's results as a CSV, a ranked table and a page."""

import json
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tabulate import tabulate

from sceneparse_jax.errors import InputError
from sceneparse_jax.predictions.outputs import write_csv
from sceneparse_jax.report import page
from sceneparse_jax.report.plots import strip_plot
from sceneparse_jax.sweep.trials import METRICS, RESULT, Sweep, Trial

CSV, PAGE = OUTPUTS = ("results.csv", "sweep.html")
FIGURES = (*METRICS, "swarm_gain")  # the beam model has only the first two


class Outcome(NamedTuple):
    trial: Trial
    figures: dict[str, float]  # empty if it failed
    error: str


class Standing(NamedTuple):
    """One point. It has figures only if all its runs finished: a mean over other folds would not be comparable."""

    point: int
    outcomes: list[Outcome]
    by_seed: dict[str, list[float]]  # each figure, as each seed's mean over the folds

    def mean(self, figure: str) -> float:
        return statistics.fmean(self.by_seed[figure])


class Summary(NamedTuple):
    sweep: Sweep
    standings: list[Standing]  # best first, and those with a failed run last
    reused: int  # runs that were already on disk

    @property
    def outcomes(self) -> list[Outcome]:
        return [outcome for standing in self.standings for outcome in standing.outcomes]

    @property
    def failed(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if not outcome.figures]

    def __str__(self) -> str:
        table = self._ranking()
        rows = [[getattr(cell, "text", cell) for cell in row] for row in table.rows]
        return f"{table.note}\n{tabulate(rows, table.columns, disable_numparse=True)}"

    def write(self, workdir: Path) -> None:
        rows: list[list[Any]] = [["rank", *self.sweep.points[0], "seed", "fold", "status", *FIGURES, "run", "error"]]
        for rank, standing in enumerate(self.standings, 1):
            for trial, figures, error in standing.outcomes:
                settings = [*self.sweep.points[trial.point].values(), trial.seed, trial.fold]
                results = ["done" if figures else "failed", *(figures.get(name) for name in FIGURES)]
                folder = trial.folder(Path()).as_posix() if figures else ""
                rows.append([rank if standing.by_seed else None, *settings, *results, folder, error])
        write_csv(workdir / CSV, rows)

        failures = [[self._describe(trial), error] for trial, _, error in self.failed]
        headline = {"Runs": str(len(self.outcomes)), "Failed": str(len(failures))}
        if (best := self.standings[0]).by_seed:
            headline[f"Best {_spoken(self.sweep.rank_by)}"] = page.percent(best.mean(self.sweep.rank_by))
        sections: list[page.Section] = [
            page.Headline(headline),
            page.Table("Failed", ["Run", "Cause"], failures, "Run the same command to try these again."),
            self._ranking(),
            page.Plots("By setting", self._plots()),
        ]
        page.write_page(workdir / PAGE, "Sweep", f"{workdir.name}: every run is in {CSV}", sections)

    def _ranking(self) -> page.Table:
        rows = []
        for rank, standing in enumerate(self.standings, 1):
            values = self.sweep.points[standing.point].values()
            row: list[page.Cell | str] = [page.count_cell(rank) if standing.by_seed else "–", *map(_cell, values)]
            if standing.by_seed:
                row += [_spread(standing.by_seed[name]) if name in standing.by_seed else "–" for name in FIGURES]
                row.append(standing.outcomes[0].trial.folder(Path()).as_posix())
            else:
                failed = sum(not outcome.figures for outcome in standing.outcomes)
                row += [f"failed: {failed} of {len(standing.outcomes)}", *[""] * len(FIGURES)]
            rows.append(row)
        columns = ["rank", *self.sweep.points[0], *(f"{_spoken(name)}, %" for name in FIGURES), "first run"]
        seeds, folds = len(self.sweep.seeds), len(self.sweep.folds)
        note = f"Ranked by {_spoken(self.sweep.rank_by)} on validation images."
        note += f" Means of {folds} folds." * (folds > 1) + f" ± is the deviation over {seeds} seeds." * (seeds > 1)
        return page.Table("Ranking", columns, rows, note)

    def _plots(self) -> dict[str, bytes]:
        """For each swept setting, a dot per point and seed."""
        plots, metric = {}, self.sweep.rank_by
        for name in self.sweep.points[0]:
            dots: dict[Any, list[float]] = defaultdict(list)
            for standing in self.standings:
                if standing.by_seed:
                    dots[self.sweep.points[standing.point][name]] += [100 * x for x in standing.by_seed[metric]]
            if len(dots) > 1:
                groups = {_cell(value).text: dots[value] for value in sorted(dots)}
                plots[f"{_spoken(metric)} by {name}"] = strip_plot(f"{_spoken(metric)}, %", name, groups)
        return plots

    def _describe(self, trial: Trial) -> str:
        values = self.sweep.points[trial.point] | {"seed": trial.seed, "fold": trial.fold}
        return ", ".join(f"{name}={value}" for name, value in values.items() if value is not None)


def summarise(sweep: Sweep, trials: Sequence[Trial], errors: Mapping[str, str], workdir: Path, reused: int) -> Summary:
    outcomes = defaultdict(list)
    for trial in trials:
        figures = _read_result(trial.folder(workdir) / RESULT) if trial.finished(workdir) else {}
        error = "" if figures else " ".join(errors.get(trial.name, "Its job left no result.").split())
        outcomes[trial.point].append(Outcome(trial, figures, error))

    def standing(point: int, own: list[Outcome]) -> Standing:
        if not all(outcome.figures for outcome in own):
            return Standing(point, own, {})
        seeds = [[outcome.figures for outcome in own if outcome.trial.seed == seed] for seed in sweep.seeds]
        means = {name: [statistics.fmean(run[name] for run in runs) for runs in seeds] for name in own[0].figures}
        return Standing(point, own, means)

    standings = [standing(*entry) for entry in outcomes.items()]
    standings.sort(key=lambda standing: -standing.mean(sweep.rank_by) if standing.by_seed else 1)
    return Summary(sweep, standings, reused)


def _read_result(path: Path) -> dict[str, float]:
    try:
        result = json.loads(path.read_text(encoding="utf-8-sig"))
        return {name: float(result[name]) for name in FIGURES if name in (*result, *METRICS[:2])}
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"{path} is damaged ({error}). Delete it and run again.") from error


def _spread(shares: list[float]) -> page.Cell:
    deviation = f" ± {100 * statistics.stdev(shares):.2f}" if len(shares) > 1 else ""
    return page.Cell(f"{100 * statistics.fmean(shares):.2f}{deviation}", statistics.fmean(shares))


def _cell(value: Any) -> page.Cell:
    return page.Cell(
        f"{value:g}" if isinstance(value, float) else str(value), None if isinstance(value, str) else value
    )


def _spoken(figure: str) -> str:
    return figure.replace("_", " ").replace("iou", "IoU")
