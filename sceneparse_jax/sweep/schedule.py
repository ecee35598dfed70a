"""A sweep from start to end: what is missing is prepared, then trained, and all is summed up."""

import functools
import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

from sceneparse_jax.config import override
from sceneparse_jax.data import Dataset
from sceneparse_jax.errors import InputError
from sceneparse_jax.rules import RuleSource, as_rules
from sceneparse_jax.runtime.run import claim, locked
from sceneparse_jax.runtime.threads import in_order
from sceneparse_jax.sweep import tasks
from sceneparse_jax.sweep.jobs import Cluster, run_jobs
from sceneparse_jax.sweep.summary import OUTPUTS, Summary, summarise
from sceneparse_jax.sweep.trials import Sweep, Trial, digest

RUNS_PER_JOB = 64  # their swarms are in memory together


def run_sweep(
    sweep: Sweep,
    load: Callable[[int | None], Dataset],
    workdir: str | os.PathLike[str],
    *,
    rules: RuleSource = None,
    cluster: Cluster | None = None,
) -> Summary:
    """Runs what `workdir` does not hold yet, and writes results.csv and sweep.html there.

    This process only waits: it takes no accelerator from the jobs.

    Args:
        load: Gives the data for each of the sweep's folds, as in `lambda fold: load_dataset(path, fold=fold)`.
        rules: They hold in every run.
    """
    workdir, cluster = Path(workdir).absolute(), cluster or Cluster()
    cluster.check()
    data = {fold: _without_test(load(fold)) for fold in sweep.folds}
    held = as_rules(rules, data[sweep.folds[0]].classes.names)
    digests = {fold: _digest(part) for fold, part in data.items()}
    configs = [override(sweep.config, point) for point in sweep.points]
    trials = [
        Trial(point, seed, fold, config, digests[fold], held)
        for fold in sweep.folds
        for point, config in enumerate(configs)
        for seed in sweep.seeds
    ]
    with locked(workdir):
        if not (workdir / "run.json").exists() and (taken := [x for x in OUTPUTS if (workdir / x).exists()]):
            raise InputError(f"{workdir} already holds {taken[0]}, which is not from a sweep. Name another folder.")
        claim(workdir, {"being a sweep": True})
        missing = [trial for trial in trials if not trial.finished(workdir)]
        errors = _prepare(missing, data, cluster, workdir)
        errors |= _train([trial for trial in missing if trial.name not in errors], data, cluster, workdir)
        summary = summarise(sweep, trials, errors, workdir, reused=len(trials) - len(missing))
        summary.write(workdir)
    return summary


def _prepare(trials: list[Trial], data: dict[int | None, Dataset], cluster: Cluster, workdir: Path) -> dict[str, str]:
    """One job for each kind of features, so that no two compute the same ones. Returns errors by trial."""
    needed = [
        trial
        for trial in trials
        if trial.config.model == "network" and not tasks.prepared_path(trial, workdir).exists()
    ]
    jobs = [
        {trial.preparation: functools.partial(tasks.prepare_for, trial, data[trial.fold], workdir) for trial in group}
        for group in _grouped(needed, lambda trial: trial.features)
    ]
    errors = run_jobs(jobs, cluster, workdir / "jobs", "preparing")
    return {trial.name: errors[trial.preparation] for trial in needed if trial.preparation in errors}


def _train(trials: list[Trial], data: dict[int | None, Dataset], cluster: Cluster, workdir: Path) -> dict[str, str]:
    """One job for each compiled program. Returns errors by trial."""
    groups = [
        group[first : first + RUNS_PER_JOB]
        for group in _grouped(trials, lambda trial: trial.program)
        for first in range(0, len(group), RUNS_PER_JOB)
    ]

    def task(group: list[Trial]) -> Callable[[], None]:
        if group[0].config.model == "beam":
            return functools.partial(tasks.train_beams, group, data[group[0].fold], workdir)
        return functools.partial(tasks.train, group, workdir)

    jobs = [{group[0].name: task(group)} for group in groups]
    errors = run_jobs(jobs, cluster, workdir / "jobs", "training")
    return {trial.name: errors[group[0].name] for group in groups if group[0].name in errors for trial in group}


def _grouped(trials: Iterable[Trial], key: Callable[[Trial], str]) -> list[list[Trial]]:
    groups = defaultdict(list)
    for trial in trials:
        groups[key(trial)].append(trial)
    return list(groups.values())


def _without_test(data: Dataset) -> Dataset:
    return data.with_examples(example for example in data.examples if example.split != "test")


def _digest(data: Dataset) -> str:
    contents = in_order(lambda example: (example.split, example.digest().content.hex()), data.examples)
    return digest(vars(data.classes), list(contents))
