"""Regions for scores that are too large to work on whole, with no pixel losing its likeliest class.

Regions are cut on a small copy of h × w pixels, in which every object has a pixel. Each of the H × W pixels then
joins the nearest region of its own class.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, Integer
from scipy import ndimage

from sceneparse_jax.buckets import row_blocks
from sceneparse_jax.regions.geometry import Regions
from sceneparse_jax.regions.resize import nearest_indices

Strips = Iterable[tuple[int, Float[np.ndarray, "rows W K"]]]  # each one's first row, and its log-probabilities


class Condensed(NamedTuple):
    probabilities: Float[np.ndarray, "h w K"]
    likeliest: Integer[np.ndarray, "H W"]


def condense(strips: Strips, shape: tuple[int, ...], small: tuple[int, ...], classes: int) -> Condensed:
    """Keeps two bytes of each pixel's scores, and all the scores of a small copy. Only one strip is held at a time."""
    rows, columns = (nearest_indices(large, few) for large, few in zip(shape, small, strict=True))
    probabilities = np.empty((*small, classes), np.float32)
    likeliest, certainty = np.empty(shape, np.min_scalar_type(classes - 1)), np.empty(shape, np.uint8)
    for top, strip in strips:
        here, sampled = slice(top, top + len(strip)), (rows >= top) & (rows < top + len(strip))
        likeliest[here], certainty[here] = strip.argmax(axis=-1), 255 * np.exp(strip.max(axis=-1))
        probabilities[sampled] = np.exp(strip[np.ix_(rows[sampled] - top, columns)])
    if tuple(shape) != tuple(small):
        _add_missed_objects(probabilities, likeliest, certainty)
    return Condensed(probabilities, likeliest)


def detailed_regions(regions: Regions, labels: Int[np.ndarray, " n"], likeliest: np.ndarray) -> Regions:
    """Returns the small copy's regions, whose likeliest classes are `labels`, at the size of `likeliest`."""
    if regions.shape == likeliest.shape:
        return regions
    present, small = np.unique(labels), labels[regions]
    table = np.empty((1 + len(present), *regions.shape), np.int16)  # the region underfoot, then each class's nearest
    table[0] = regions
    for nearest, label in zip(table[1:], present, strict=True):
        indices = ndimage.distance_transform_edt(small != label, return_distances=False, return_indices=True)
        nearest[:] = regions[tuple(indices)]
    layer = np.zeros(max(int(likeliest.max()), int(labels.max())) + 1, np.intp)
    layer[present] = 1 + np.arange(len(present))
    rows, columns = (nearest_indices(few, large) for few, large in zip(regions.shape, likeliest.shape, strict=True))
    detailed = np.empty(likeliest.shape, np.int16)
    for block in row_blocks(likeliest.shape):
        detailed[block] = table[layer[likeliest[block]], rows[block, None], columns]
    return detailed


def _add_missed_objects(probabilities: np.ndarray, likeliest: np.ndarray, certainty: np.ndarray) -> None:
    """Writes into the small copy each object that fell between its pixels."""
    *small, classes = probabilities.shape
    sampled = probabilities.argmax(axis=-1)
    nearby = ndimage.maximum_filter(sampled == np.arange(classes)[:, None, None], (1, 3, 3))
    rows, columns = (nearest_indices(few, large) for few, large in zip(small, likeliest.shape, strict=True))

    def write(at: tuple[np.ndarray, np.ndarray], y: np.ndarray, x: np.ndarray) -> None:
        weight = np.maximum(certainty[y, x, None] / 255, 0.51)  # over a half, so that its class is the likeliest
        probabilities[at] = (1 - weight) * probabilities[at] + weight * (likeliest[y, x, None] == np.arange(classes))

    example = np.full(classes, -1)  # a pixel of each class
    for block in row_blocks((len(likeliest), likeliest.shape[1] * classes)):  # each missed pixel takes K scores
        top, here = block.start, likeliest[block]
        example[here.ravel()] = top * here.shape[1] + np.arange(here.size)
        y, x = np.nonzero(~nearby[here, rows[block, None], columns])
        write((rows[top + y], columns[x]), top + y, x)
    # Objects that share a pixel of the small copy overwrite each other. A class that is left with none takes the
    # nearest pixel of a class that has one to spare.
    sampled = probabilities.argmax(axis=-1)
    for absent in np.setdiff1d(np.flatnonzero(example >= 0), np.flatnonzero(np.bincount(sampled.ravel()))):
        y, x = np.divmod(example[[absent]], likeliest.shape[1])
        spare_y, spare_x = np.nonzero((np.bincount(sampled.ravel()) > 1)[sampled])
        nearest = np.argsort(np.hypot(spare_y - rows[y], spare_x - columns[x]))[:1]
        write((spare_y[nearest], spare_x[nearest]), y, x)
        sampled[spare_y[nearest], spare_x[nearest]] = absent
