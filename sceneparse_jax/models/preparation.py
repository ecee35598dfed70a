"""The first half of training: from examples to the graphs that the network learns on."""

import dataclasses
import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from ml_collections import ConfigDict

from sceneparse_jax import rnn
from sceneparse_jax.data import Classes, Dataset, Example, training_split
from sceneparse_jax.features.descriptors import Encoder, choose_encoder
from sceneparse_jax.models.region_graph import Scene, Standard, fit_standard, make_scene
from sceneparse_jax.rules import Evidence, Rule, learn_rules
from sceneparse_jax.runtime.parallel import thread_map
from sceneparse_jax.runtime.run import Run
from sceneparse_jax.scorers.cells import Scorer, cell_scores, fit_scorers

MAX_HELD_OUT = 200  # validation images that are kept in memory, to choose the search's settings on


class Plan(NamedTuple):
    """What training will read. Test examples are not in it."""

    classes: Classes
    train: tuple[Example, ...]
    validation: tuple[Example, ...]
    encoder: Encoder
    fingerprint: str  # of all the above, down to the pixels
    pictures: tuple[str, ...]  # the `pixel_digest` of each image


class Prepared(NamedTuple):
    """It depends on the settings `seed`, `validation_fraction`, `image`, `features`, `scorer` and `regions` alone."""

    classes: Classes
    encoder: Encoder
    scorer: Scorer
    standard: Standard
    train: list[rnn.Graph]  # standardised, and scored by scorers that never saw them
    validation: list[rnn.Graph]
    held_out: list[Scene]  # the first of the validation images
    scenes: list[str | None]  # of train, then validation
    candidates: list[tuple[Rule, Evidence]]
    pictures: tuple[str, ...]


def plan(data: Dataset, config: ConfigDict) -> Plan:
    """Splits the data and reads all of it once, so that a bad file stops training before any work is done."""
    train, validation = (part.examples for part in training_split(data, config.validation_fraction, config.seed))
    digests, pictures, shapes = zip(*thread_map(Example.digest, train + validation, "reading"), strict=True)
    pixels = np.minimum(shapes, config.image.tile or shapes).prod(axis=1)
    encoder = choose_encoder(config.features, float(np.median(pixels)))
    classes = "Classes(names={!r}, ids={!r}, colors={!r})".format(*dataclasses.astuple(data.classes))
    fingerprint = hashlib.sha256(f"({classes}, {len(train)}, {digests!r}, {encoder.digest!r})".encode()).hexdigest()
    return Plan(data.classes, train, validation, encoder, fingerprint, pictures)


def prepare(plan: Plan, config: ConfigDict, run: Run) -> Prepared:
    examples, split = plan.train + plan.validation, len(plan.train)
    scorer, unseeing = fit_scorers(jax.random.key(config.seed), examples, len(plan.classes), plan.encoder, config, run)

    def cut(example: Example) -> Scene:
        image, mask = example.read()
        return make_scene(
            image, cell_scores(unseeing[example.name], plan.encoder, image, config.image.tile), config, mask
        )

    graphs, held_out = [], []
    for index, scene in enumerate(thread_map(cut, examples, "regions")):
        graphs.append(scene.graph)
        if split <= index < split + MAX_HELD_OUT:
            held_out.append(scene)
    standard = fit_standard(graphs[:split])
    graphs = [standard(graph) for graph in graphs]
    return Prepared(
        classes=plan.classes,
        encoder=plan.encoder,
        scorer=scorer,
        standard=standard,
        train=graphs[:split],
        validation=graphs[split:],
        held_out=held_out,
        scenes=[example.scene for example in examples],
        candidates=_candidate_rules(plan.train, plan.classes),
        pictures=plan.pictures,
    )


def _candidate_rules(examples: Sequence[Example], classes: Classes) -> list[tuple[Rule, Evidence]]:
    return learn_rules(thread_map(lambda example: example.read()[1], examples, "rules"), classes.names)
