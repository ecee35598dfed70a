"""The work that a sweep's jobs do. Each resumes, and each skips what is already on disk."""

import dataclasses
import functools
import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import filelock
import numpy as np

from sceneparse_jax.data import Dataset
from sceneparse_jax.errors import InputError
from sceneparse_jax.metrics import Metrics
from sceneparse_jax.models.crf_model import BeamModel, fit_beam
from sceneparse_jax.models.model import Model
from sceneparse_jax.models.preparation import Prepared, plan, prepare
from sceneparse_jax.models.prepared_file import load_prepared, save_prepared
from sceneparse_jax.models.region_graph import Scene
from sceneparse_jax.pipeline import store
from sceneparse_jax.pipeline.evaluate import evaluate
from sceneparse_jax.pipeline.fit import assemble
from sceneparse_jax.pipeline.parse import parse_scene
from sceneparse_jax.runtime import files
from sceneparse_jax.runtime.parallel import thread_map
from sceneparse_jax.runtime.run import Run
from sceneparse_jax.sweep.swarms import train_networks
from sceneparse_jax.sweep.trials import RESULT, Trial, digest


def prepared_path(trial: Trial, workdir: Path) -> Path:
    return workdir / "prepared" / f"{trial.preparation}.safetensors"


def prepare_for(trial: Trial, data: Dataset, workdir: Path) -> None:
    """Features, scorers and regions, for every trial that has this one's `preparation`."""
    with _running(workdir, trial.preparation) as run:
        if not prepared_path(trial, workdir).exists():
            prepared = prepare(plan(data, trial.config), trial.config, run)
            if not any(scene.graph.counts.any() for scene in prepared.held_out):
                raise InputError("No validation image has a labelled pixel, so there is nothing to rank on.")
            save_prepared(prepared_path(trial, workdir), prepared)


def train(trials: Sequence[Trial], workdir: Path) -> None:
    """Trains trials that have one `program`, and leaves a model, a history and a result in the folder of each."""
    with _running(workdir, digest([trial.name for trial in trials])) as run:
        if all(trial.finished(workdir) for trial in trials):
            return
        prepared = load_prepared(prepared_path(trials[0], workdir))
        configs = [trial.seeded for trial in trials]
        for trial, config, trained in zip(trials, configs, train_networks(prepared, configs, run), strict=True):
            if not trial.finished(workdir):
                model = assemble(prepared, config, trial.rules, trained.network, trained.figures)
                _finish(trial.folder(workdir), model, trained.history, validate(model, prepared))


def train_beams(trials: Sequence[Trial], data: Dataset, workdir: Path) -> None:
    """The same for the beam model. Its own settings bear only on the search, so it is fitted once for each seed."""
    with _running(workdir, digest([trial.name for trial in trials])):
        planned, by_seed = plan(data, trials[0].config), {trial.seed: trial for trial in trials}

        @functools.cache
        def fitted(seed: int) -> BeamModel:
            unvalidated = planned._replace(validation=(), pictures=planned.pictures[: len(planned.train)])
            return fit_beam(unvalidated, by_seed[seed].seeded, by_seed[seed].rules)

        for trial in trials:
            if not trial.finished(workdir):
                model = dataclasses.replace(fitted(trial.seed), config=trial.seeded)
                _finish(
                    trial.folder(workdir), model, [], evaluate(model, data.with_examples(planned.validation)).summary()
                )


def _finish(folder: Path, model: Model | BeamModel, history: list[dict], figures: dict[str, float]) -> None:
    (folder / store.DESCRIPTION).unlink(missing_ok=True)  # of a job that died before it wrote its result
    store.save(model, folder)
    files.write_bytes(folder / "history.jsonl", "".join(json.dumps(line) + "\n" for line in history).encode())
    files.write_json(folder / RESULT, figures)  # last: it marks the run as finished


def validate(model: Model, prepared: Prepared) -> dict[str, float]:
    """The figures of the final labels on the validation images, as scored by scorers that never saw them."""

    def confusion(scene: Scene) -> np.ndarray:
        labels = parse_scene(model, scene.image, scene, model.rules).region_labels
        return scene.graph.counts[: len(labels)].T @ np.eye(len(model.classes))[labels]

    network = model.figures["network"]
    return Metrics(np.sum(list(thread_map(confusion, prepared.held_out, "validating")), axis=0)).summary() | {
        "tree_coverage": [x for name, x in network.items() if name.startswith("coverage")][-1],
        "swarm_gain": network["accuracy_after_swarm"] - network["accuracy_before_swarm"],
    }


@contextmanager
def _running(workdir: Path, name: str) -> Iterator[Run]:
    """Checkpoints that go once the body is done. A job outlives a killed sweep, so its twin from the next one waits."""
    folder = workdir / "unfinished" / name
    with filelock.FileLock(workdir / "jobs" / f"{name}.lock"):
        yield Run(folder)
        shutil.rmtree(folder, ignore_errors=True)
