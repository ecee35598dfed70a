"""The first half of training: from examples to the graphs that the recursive network learns on."""

from pathlib import Path
from typing import NamedTuple

import filelock
import jax
import numpy as np

from sceneparse_jax import rnn
from sceneparse_jax.data import Example
from sceneparse_jax.models.plan import Plan
from sceneparse_jax.models.region_graph import RegionGraph, Standardiser, fit_standardiser, region_graph
from sceneparse_jax.rules import Evidence, Rule, learn_rules, observe
from sceneparse_jax.runtime import files, serialise
from sceneparse_jax.runtime.parallel import thread_map
from sceneparse_jax.runtime.run import Run, training
from sceneparse_jax.scorers.cells import KINDS, Scorer, fit_scorers

MAX_HELD_OUT = 200  # validation images that are kept in memory, to choose the search's settings on


class Prepared(NamedTuple):
    """What the plans of one `preparation_key` have in common."""

    scorer: Scorer
    standardiser: Standardiser
    train: list[rnn.Graph]  # standardised, and scored by scorers that never saw them
    validation: list[rnn.Graph]
    held_out: list[RegionGraph]  # the first of the validation images
    scenes: list[str | None]  # of train, then validation
    candidate_rules: list[tuple[Rule, Evidence]]


def prepare(plan: Plan, run: Run) -> Prepared:
    """Fits the scorers, and cuts and describes every image."""
    config, examples, descriptor = plan.config, plan.train + plan.validation, plan.descriptor
    assert descriptor is not None
    scorer, out_of_fold = fit_scorers(jax.random.key(config.seed), examples, len(plan.classes), descriptor, config, run)
    validation = [example for example in plan.validation if example.name in out_of_fold]
    train = [*plan.train, *(example for example in plan.validation if example.name not in out_of_fold)]

    def describe(example: Example) -> tuple[RegionGraph, np.ndarray]:
        image, mask = example.read()
        return region_graph(out_of_fold.get(example.name, scorer), descriptor, config, image, mask), observe(
            mask, len(plan.classes)
        )

    graphs, held_out, observed = [], list[RegionGraph](), np.zeros((), int)
    for index, (segmented, relations) in enumerate(thread_map(describe, train + validation, "regions")):
        graphs.append(segmented.graph)
        if index < len(train):
            observed = observed + relations
        elif len(held_out) < MAX_HELD_OUT:
            held_out.append(segmented)
    candidates = learn_rules(observed, len(train), plan.classes.names)
    standardiser = fit_standardiser(graphs[: len(train)])
    graphs = [standardiser(graph) for graph in graphs]
    scenes = [example.scene for example in train + validation]
    return Prepared(scorer, standardiser, graphs[: len(train)], graphs[len(train) :], held_out, scenes, candidates)


def prepared_path(plan: Plan, shared: Path) -> Path:
    return shared / "prepared" / f"{plan.preparation_key}.safetensors"


def prepare_once(plan: Plan, shared: Path) -> Prepared:
    """Returns what `prepare` gives, from a file in `shared`. The first process to need that file makes it."""
    path = prepared_path(plan, shared)
    path.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(path.with_name(f".{path.stem}.lock")):
        if not path.exists():
            with training(shared / "unfinished" / plan.preparation_key) as run:
                arrays = prepare(plan, run)._asdict()
                notes = {name: arrays.pop(name) for name in ("scenes", "candidate_rules")}
                files.write_bytes(path, serialise.to_bytes(arrays, **notes))
    arrays, notes = serialise.read(path)
    train, validation, held_out = (serialise.items_of(arrays.get(x, {})) for x in ("train", "validation", "held_out"))
    for image in held_out:
        image.update(
            graph=rnn.Graph(**image["graph"]), full_shape=tuple(map(int, serialise.items_of(image["full_shape"])))
        )
    return Prepared(
        scorer=jax.device_put(KINDS[plan.config.scorer.kind](**arrays["scorer"])),
        standardiser=Standardiser(**arrays["standardiser"]),
        train=[rnn.Graph(**graph) for graph in train],
        validation=[rnn.Graph(**graph) for graph in validation],
        held_out=[RegionGraph(**image) for image in held_out],
        scenes=notes["scenes"],
        candidate_rules=[(Rule(*rule), Evidence(*evidence)) for rule, evidence in notes["candidate_rules"]],
    )
