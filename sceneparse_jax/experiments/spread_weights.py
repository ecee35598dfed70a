"""Fits the weights by which a pin spreads, to simulated clicks. There are n cells and C cues."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import optimize, special
from skimage import draw

from sceneparse_jax.data import Mask
from sceneparse_jax.decide import ScoredImage
from sceneparse_jax.decide.spread import Spread, Weights
from sceneparse_jax.errors import InputError
from sceneparse_jax.experiments.clicks import CLICKS, next_click
from sceneparse_jax.pipeline.refine import Tuning, read_given, scored_by_given
from sceneparse_jax.regions import resize_nearest

_STRIDE = 3  # of the cells that are sampled
_SHRINKAGE = 2e-4  # on the squared weights, which would otherwise grow without bound


class Samples(NamedTuple):
    """Cells that a click might give its class."""

    cues: Float[np.ndarray, "n C"]
    gain: Float[
        np.ndarray, " n"
    ]  # the share of the data set's wrong pixels that this would remove; negative if it adds


def sample_clicks(images: Iterable[tuple[ScoredImage, Mask]]) -> Samples:
    """Clicks on the images of one data set, as `simulate` does, and samples the cells around each click."""
    samples, wrong = [], 0
    for scored, truth in images:
        result = scored.parse()
        wrong += int(((result.mask != truth) & (truth >= 0)).sum())
        for _ in range(CLICKS):
            if (click := next_click(result.mask, truth)) is None:
                break
            row, column, label = click
            samples.append(_sample(scored.spread, result.mask, truth, row * truth.shape[1] + column, label))
            with contextlib.suppress(InputError):  # a learned rule may be false of this image
                result = result.click(row, column, result.classes.names[label])
    cues, gain = map(np.concatenate, zip(*samples, strict=True))
    return Samples(cues, gain / wrong)


def mistaken_shapes(count: int) -> Iterator[tuple[ScoredImage, Mask]]:
    """Yields drawings of shapes, of which one is wholly and surely of the wrong class.

    Real mistakes are mostly slivers along borders. Weights fitted to those alone stop short of a whole object.
    """
    for seed in range(count):
        image, _ = draw.random_shapes((96, 128), 3, 3, 25, 70, intensity_range=((0, 200),), rng=seed)
        truth = np.unique(image.reshape(-1, 3), axis=0, return_inverse=True)[1].reshape(image.shape[:2])
        given = read_given(image, 3 * np.eye(5)[np.where(truth == 0, 4, truth)], None, None, None)
        yield scored_by_given(image, given, Tuning()), truth.astype(np.int16)


def _sample(spread: Spread, before: Mask, truth: Mask, at: int, label: int) -> Samples:
    cues, _ = spread.cues(label, np.array([at]))
    scores, true, old = (resize_nearest(each, spread.shape) for each in (cues.scores, truth, before))
    table = np.stack([*cues.cells, *cues.parts[:, spread.cell_parts], scores, np.ones_like(scores)], axis=-1)
    gain = (true == label).astype(np.float32) - (true == old)
    chosen = np.flatnonzero(gain * (spread.cell_labels != label))[::_STRIDE]
    return Samples(table.reshape(gain.size, -1)[chosen], gain.ravel()[chosen] * _STRIDE * truth.size / gain.size)


def fit_weights(data_sets: Sequence[Samples]) -> Weights:
    """Maximises the share of wrong pixels removed, smoothed by a sigmoid, from a start by logistic regression."""
    cues, gain = map(np.concatenate, zip(*data_sets, strict=True))
    gain = gain / len(data_sets)

    def logistic(sums: np.ndarray) -> tuple[float, np.ndarray]:
        return np.abs(gain) @ np.logaddexp(0, -np.sign(gain) * sums), -gain * special.expit(-np.sign(gain) * sums)

    def smoothed(sums: np.ndarray) -> tuple[float, np.ndarray]:
        taken = special.expit(sums)
        return -gain @ taken, -gain * taken * (1 - taken)

    weights = np.zeros(cues.shape[1])
    for loss in (logistic, smoothed):

        def objective(weights: np.ndarray, loss: Callable = loss) -> tuple[float, np.ndarray]:
            value, slopes = loss(cues @ weights)
            return value + _SHRINKAGE * weights @ weights, slopes @ cues + 2 * _SHRINKAGE * weights

        weights = optimize.minimize(objective, weights, jac=True, method="L-BFGS-B").x
    return Weights(*weights.round(2).tolist())
