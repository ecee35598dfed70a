"""Everything that training produces."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from sceneparse_jax import rnn
from sceneparse_jax.data import Classes
from sceneparse_jax.decide import Smoothing
from sceneparse_jax.features.descriptors import Encoder
from sceneparse_jax.models.region_graph import Standard
from sceneparse_jax.models.scene_classifier import SceneClassifier
from sceneparse_jax.rules import Evidence, Rule
from sceneparse_jax.scorers.cells import Scorer


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Model:
    """The parts are in the order in which an image meets them."""

    config: ConfigDict
    classes: Classes
    encoder: Encoder
    scorer: Scorer
    standard: Standard
    network: rnn.Params
    scene_classifier: SceneClassifier
    smoothing: Smoothing
    rules: tuple[Rule, ...]  # the user's and the learned: all of them hold in every output
    evidence: Mapping[Rule, Evidence]  # for the learned ones
    figures: Mapping[str, Any]  # measured on the held-out training images
    trained_on: frozenset[str]  # the `pixel_digest` of each image, so that `evaluate` can tell them

    def __repr__(self) -> str:
        return f"Model({self.encoder.kind} features, classes={list(self.classes.names)}, {len(self.rules)} rules)"
