"""The first half of training: from examples to the graphs that the recursive network learns on."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import filelock
import numpy as np

from sceneparse_jax import rnn
from sceneparse_jax.data import Example
from sceneparse_jax.decide.mean_field import labelling_score
from sceneparse_jax.decide.tuning import FEWEST_IMAGES, clearly_better
from sceneparse_jax.metrics import confusion_matrix
from sceneparse_jax.models.plan import Plan
from sceneparse_jax.models.region_graph import (
    RegionGraph,
    Standardiser,
    fit_standardiser,
    likeliest_classes,
    region_graph,
    sharpened,
)
from sceneparse_jax.models.self_training import train_scorer
from sceneparse_jax.regions import resize_nearest
from sceneparse_jax.rules import Evidence, Rule, learn_rules, observe
from sceneparse_jax.runtime import files, hosts, serialise
from sceneparse_jax.runtime.parallel import shared_map
from sceneparse_jax.runtime.run import History, Run, training
from sceneparse_jax.scorers import Scorer, scorer_class

MAX_HELD_OUT = 100  # validation images that are kept in memory, to choose the search's settings on

_STRENGTHS = (0.5, 1.0)  # of sharpening, each tried against none
_SHARPENING_IMAGES = 48


class Prepared(NamedTuple):
    """What the plans of one `preparation_key` have in common."""

    scorer: Scorer
    sharpening: float
    standardiser: Standardiser
    train: list[rnn.Graph]  # standardised
    validation: list[rnn.Graph]  # scored by scorers that never saw them
    held_out: list[RegionGraph]  # the first of the validation images
    scenes: list[str | None]  # of train, then validation
    candidate_rules: list[tuple[Rule, Evidence]]
    history: History


def prepare(plan: Plan, run: Run) -> Prepared:
    """Fits the scorer, chooses the sharpening, and cuts and describes every image. Joined processes share that."""
    config, classes = plan.config, len(plan.classes)
    scorer, unseen_by, history = train_scorer(plan, run)
    validation = [example for example in plan.validation if example.name in unseen_by]
    train = [*plan.train, *(example for example in plan.validation if example.name not in unseen_by)]
    sharpening = config.regions.sharpening
    if sharpening < 0:
        sharpening = 0.0 if plan.sparse else _choose_sharpening(validation, unseen_by, classes)

    kept = {example.name for example in validation[:MAX_HELD_OUT]}

    def describe(example: Example) -> tuple[rnn.Graph, RegionGraph | None, np.ndarray]:
        own, (image, mask) = unseen_by.get(example.name, scorer), example.read()
        segmented = region_graph(own, sharpening, *own.training_part(image, mask), training=True)
        return segmented.graph, segmented if example.name in kept else None, observe(mask, classes)

    graphs, held_out, observed = [], list[RegionGraph](), np.zeros((), int)
    for index, (graph, segmented, relations) in enumerate(shared_map(describe, train + validation, "regions")):
        graphs.append(graph)
        if index < len(train):
            observed = observed + relations
        elif segmented:
            held_out.append(segmented)
    standardiser = hosts.agree(fit_standardiser(graphs[: len(train)], config.regions.emphasis))
    graphs = [standardiser(graph) for graph in graphs]
    return Prepared(
        scorer=scorer,
        sharpening=sharpening,
        standardiser=standardiser,
        train=graphs[: len(train)],
        validation=graphs[len(train) :],
        held_out=held_out,
        scenes=[example.scene for example in train + validation],
        candidate_rules=learn_rules(observed, len(train), plan.classes.names),
        history=history,
    )


def _choose_sharpening(validation: Sequence[Example], unseen_by: Mapping[str, Scorer], classes: int) -> float:
    """Returns the best strength of those that clearly beat the scorer alone, or else 0."""
    if len(validation) < FEWEST_IMAGES:
        return 0.0

    def confusions(example: Example) -> list[np.ndarray]:
        scorer = unseen_by[example.name]
        image, mask = scorer.training_part(*example.read())
        scores = scorer.score(image, training=True)
        labels = [likeliest_classes(scores), *(sharpened(scores, strength).argmax(axis=-1) for strength in _STRENGTHS)]
        return [confusion_matrix(mask, resize_nearest(each, mask.shape), classes)[:, :-1] for each in labels]

    some = validation[:: math.ceil(len(validation) / _SHARPENING_IMAGES)]
    alone, *others = np.stack(list(shared_map(confusions, some, "sharpening")), axis=1)
    gains = {
        strength: found
        for strength, found in zip(_STRENGTHS, others, strict=True)
        if clearly_better(found, alone, FEWEST_IMAGES)
    }
    return max(gains, key=lambda strength: labelling_score(gains[strength].sum(axis=0)), default=0.0)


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
                notes = {name: arrays.pop(name) for name in ("sharpening", "scenes", "candidate_rules", "history")}
                arrays["scorer"], notes["scorer"] = arrays["scorer"].contents()
                files.write_bytes(path, serialise.to_bytes(arrays, **notes))
    arrays, notes = serialise.read(path)
    train, validation, held_out = (serialise.items_of(arrays.get(x, {})) for x in ("train", "validation", "held_out"))
    for image in held_out:
        image.update(
            graph=rnn.Graph(**image["graph"]), full_shape=tuple(map(int, serialise.items_of(image["full_shape"])))
        )
    return Prepared(
        scorer=scorer_class(plan.config).restore(
            arrays["scorer"], notes["scorer"], config=plan.config, descriptor=plan.descriptor
        ),
        sharpening=notes["sharpening"],
        history=notes["history"],
        standardiser=Standardiser(**arrays["standardiser"]),
        train=[rnn.Graph(**graph) for graph in train],
        validation=[rnn.Graph(**graph) for graph in validation],
        held_out=[RegionGraph(**image) for image in held_out],
        scenes=notes["scenes"],
        candidate_rules=[(Rule(*rule), Evidence(*evidence)) for rule, evidence in notes["candidate_rules"]],
    )
