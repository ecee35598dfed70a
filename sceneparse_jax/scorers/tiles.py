"""Overlapping tiles, for aerial and microscope images whose detail would be lost if they were shrunk."""

import itertools
from collections.abc import Callable

import numpy as np
from jaxtyping import Float
from scipy import ndimage

OVERLAP = 0.25  # of a tile's side, at least

Window = tuple[slice, slice]
Scores = Float[np.ndarray, "_rows _columns K"]


def windows(shape: tuple[int, ...], tile: int) -> list[Window]:
    """Windows of one size that cover an image. A tile of 0 gives the whole image."""

    def along(size: int) -> list[slice]:
        side = min(tile or size, size)
        count = 1 + int(np.ceil((size - side) / (side * (1 - OVERLAP))))
        return [slice(start, start + side) for start in np.linspace(0, size - side, count).round().astype(int)]

    return list(itertools.product(along(shape[0]), along(shape[1])))


def score_in_tiles(score: Callable[[np.ndarray], Scores], image: np.ndarray, tile: int) -> Scores:
    """One grid of scores over the image, in which each tile counts most at its own centre."""
    first, *others = windows(image.shape, tile)
    scores = score(image[first])
    if not others:
        return scores
    side = np.array(image[first].shape[:2])
    shape = np.ceil(np.array(image.shape[:2]) * scores.shape[:2] / side).astype(int)
    centres = [(np.arange(cells) + 0.5) * size / cells for cells, size in zip(shape, image.shape, strict=False)]
    total, weights = np.zeros((*shape, scores.shape[2]), np.float32), np.zeros((*shape, 1), np.float32)
    for window in (first, *others):
        scores = scores if window is first else score(image[window])
        inside = [
            np.flatnonzero((at >= span.start) & (at < span.stop)) for at, span in zip(centres, window, strict=True)
        ]
        y, x = ((at[i] - span.start) / size for at, i, span, size in zip(centres, inside, window, side, strict=True))
        where = np.meshgrid(
            y * scores.shape[0] - 0.5, x * scores.shape[1] - 0.5, np.arange(scores.shape[2]), indexing="ij"
        )
        weight = np.outer(0.501 - np.abs(y - 0.5), 0.501 - np.abs(x - 0.5))[..., None]
        total[np.ix_(*inside)] += weight * ndimage.map_coordinates(scores, where, order=1, mode="nearest")
        weights[np.ix_(*inside)] += weight
    return total / weights
