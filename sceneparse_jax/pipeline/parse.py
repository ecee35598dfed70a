"""One image, from its pixels to its labels, tree and scene class."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import softmax

from sceneparse_jax import rnn
from sceneparse_jax.data import Image, as_image
from sceneparse_jax.decide import decide
from sceneparse_jax.models.crf_model import BeamModel, parse_beam
from sceneparse_jax.models.model import Model
from sceneparse_jax.models.region_graph import Scene, make_scene
from sceneparse_jax.regions import resize_nearest
from sceneparse_jax.results import Merge, Parse
from sceneparse_jax.rules import Rule, RuleSource, as_rules
from sceneparse_jax.scorers.cells import cell_scores


class Reading(NamedTuple):
    """What the recursive network makes of n regions."""

    scores: Float[np.ndarray, "n K"]
    tree: tuple[Merge, ...]
    subtrees: Bool[np.ndarray, "n-1 n"]
    summary: Float[np.ndarray, " H"]  # the mean of all node vectors


def parse(model: Model | BeamModel, image: Any, *, rules: RuleSource = None) -> Parse:
    """Labels an image: an array, a Pillow image or a path. `rules` hold beside the model's own.

    The result has `.labels` and `.regions` at the image's size, `.scores` per region, `.tree` and `.scene`.
    """
    image, names = as_image(image), model.classes.names
    held = as_rules([*model.rules, *as_rules(rules, names)], names)
    if isinstance(model, BeamModel):
        return parse_beam(model, image, held)
    return parse_scene(model, image, cut_scene(model, image), held)


def cut_scene(model: Model, image: Image) -> Scene:
    return make_scene(image, cell_scores(model.scorer, model.encoder, image, model.config.image.tile), model.config)


def parse_scene(model: Model, image: Image, scene: Scene, held: tuple[Rule, ...]) -> Parse:
    """The network and the search, on an image that is already cut. Exactly the rules in `held` hold."""
    reading = read_graph(model.network, model.standard(scene.graph))
    groups = reading.subtrees if model.config.search.subtrees else None
    labels, changes = decide(scene.image, scene.regions, reading.scores, model.classes, held, model.smoothing, groups)

    regions, kind = resize_nearest(scene.regions, image.shape), model.scene_classifier(reading.summary)
    return Parse(image, model.classes, regions, reading.scores, labels, changes, reading.tree, kind)


def read_graph(network: rnn.Params, graph: rnn.Graph) -> Reading:
    size = int(graph.size)
    found = rnn.trim(rnn.predict(network, graph), size)
    merges = zip(found.children.tolist(), found.scores.tolist(), softmax(found.node_logits, axis=1), strict=True)
    tree = tuple(Merge(tuple(children), score, probabilities) for children, score, probabilities in merges)
    subtrees = rnn.subtrees(np.asarray(found.children), size)
    return Reading(softmax(found.leaf_logits, axis=1), tree, subtrees, np.mean(found.vectors, axis=0))
