"""The recipe to beat: frozen DINOv2, a small network on each last-layer token and its 5 × 5 mean, then a dense CRF.

It gets the same tokens, images, trainer and training budget as `default`.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from scipy import ndimage

from sceneparse_jax.bench import densecrf
from sceneparse_jax.data import Image
from sceneparse_jax.features import dinov2
from sceneparse_jax.models.plan import Plan
from sceneparse_jax.scorers import head
from sceneparse_jax.scorers.cells import draw_samples, fit_scorer

TUNING_IMAGES = 30


class Peer(NamedTuple):
    scores: Callable[[Image], np.ndarray]  # log-probabilities on the grid of tokens
    weights: densecrf.Weights

    def network_labels(self, image: Image) -> np.ndarray:
        return densecrf.enlarge(self.scores(image), image.shape).argmax(0)

    def labels(self, image: Image) -> np.ndarray:
        return densecrf.dense_crf(image, self.scores(image), self.weights)


def fit_peer(plan: Plan) -> Peer:
    """Chooses the CRF's weights on validation images, then fits the network again with those images too."""
    config, descriptor = plan.config, plan.descriptor
    assert descriptor is not None

    def features(image: Image) -> np.ndarray:
        tokens = np.split(descriptor.describe(image), len(dinov2.DEPTHS), axis=-1)[-1].astype(np.float32)
        return np.concatenate([tokens, ndimage.uniform_filter(tokens, (5, 5, 1), mode="nearest")], axis=-1)

    samples = draw_samples(plan.train + plan.validation, len(plan.classes), features, config)

    def fitted(rows: np.ndarray, effort: float) -> Callable[[Image], np.ndarray]:
        network = fit_scorer(jax.random.key(config.seed), samples, rows, config.scorer, effort)
        return lambda image: np.asarray(head.log_probabilities(network, features(image)))

    draft = fitted(np.flatnonzero(samples.source < len(plan.train)), config.scorer.fold_effort)
    held_out = [example.read() for example in plan.validation[:TUNING_IMAGES]]
    weights = densecrf.tune_weights([(image, draft(image), mask) for image, mask in held_out])
    return Peer(fitted(np.arange(len(samples.source)), 1.0), weights)
