"""What can be measured of a map of n regions, numbered from 0."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped
from scipy import sparse

from sceneparse_jax.metrics import pair_counts

Regions = Int[np.ndarray, "_H _W"]


class Geometry(NamedTuple):
    """In pixels."""

    area: Float[np.ndarray, " n"]
    centroid: Float[np.ndarray, "n 2"]  # row, column
    boundary: Float[np.ndarray, "n n"]  # pairs of 4-adjacent pixels; symmetric, with a zero diagonal
    adjacency: Bool[np.ndarray, "n n"]


def describe(regions: Regions) -> Geometry:
    flat = regions.ravel().astype(np.intp)
    area = np.bincount(flat)
    n = len(area)
    sums = np.stack([np.bincount(flat, axis.ravel()) for axis in np.indices(regions.shape, float)], axis=1)
    a, b = (flat[pixels] for pixels in borders(regions))
    boundary = np.bincount(a * n + b, minlength=n * n).reshape(n, n).astype(np.float32)
    boundary = boundary + boundary.T
    centroid = sums / np.maximum(area, 1)[:, None]
    return Geometry(area.astype(np.float32), centroid.astype(np.float32), boundary, boundary > 0)


def borders(regions: Regions) -> tuple[Int[np.ndarray, " B"], Int[np.ndarray, " B"]]:
    """The flat indices of each pair of 4-adjacent pixels that lie in different regions."""
    flat, width = regions.ravel(), regions.shape[1]
    across = flat[1:] != flat[:-1]
    across[width - 1 :: width] = False
    left, upper = np.flatnonzero(across), np.flatnonzero(flat[width:] != flat[:-width])
    return np.concatenate([left, upper]), np.concatenate([left + 1, upper + width])


def region_means(regions: Regions, values: Shaped[np.ndarray, "H W C"]) -> Float[np.ndarray, "n C"]:
    flat = regions.ravel()
    area = np.bincount(flat)
    members = sparse.csc_array((np.ones(flat.size), flat, np.arange(flat.size + 1)), (len(area), flat.size))
    rows = values.reshape(flat.size, -1)
    # Summed in float64, a few channels at a time so that the copy stays small.
    sums = np.hstack([members @ rows[:, start : start + 16] for start in range(0, rows.shape[1], 16)])
    return (sums / np.maximum(area, 1)[:, None]).astype(np.float32)


def class_counts(regions: Regions, mask: Int[np.ndarray, "H W"], classes: int, n: int = 0) -> Int[np.ndarray, "n K"]:
    """Returns how many pixels of each class each region holds, for at least `n`. Unknown pixels count nowhere."""
    return pair_counts(regions, mask, (max(int(regions.max()) + 1, n), classes))[:-1, :-1]


def region_areas(regions: Regions, n: int) -> Int[np.ndarray, " n"]:
    """Returns each region's number of pixels. Those of -1 count nowhere."""
    return pair_counts(regions, np.broadcast_to(0, regions.shape), (n, 1))[:-1, 0]
