"""Fewer regions from many: Ward's merging of neighbours, many pairs a round."""

import numpy as np
from jaxtyping import Float, Int, Shaped
from skimage import measure

from sceneparse_jax.regions.geometry import Regions, borders, region_means


def components(index_map: Int[np.ndarray, "H W"]) -> Regions:
    """The 4-connected areas of equal value, numbered from 0."""
    return (measure.label(index_map, background=-1, connectivity=1) - 1).astype(np.int32)


def merge(regions: Regions, values: Shaped[np.ndarray, "H W C"], count: int, within: Regions | None = None) -> Regions:
    """Joins neighbours of like mean `values`, small ones first, until `count` are left.

    No join crosses a border of `within`, so more than `count` are left if it has more areas than that.
    """
    flat = regions.ravel()
    area = np.bincount(flat).astype(np.float32)
    if len(area) <= count:
        return regions
    p, q = borders(regions)
    if within is not None:
        inside = within.ravel()[p] == within.ravel()[q]
        p, q = p[inside], q[inside]
    means = np.ascontiguousarray(region_means(regions, values).T)
    a, b = _distinct(flat[p], flat[q], len(area))
    owner = np.arange(len(area), dtype=np.int32)
    while len(area) > count and len(a):
        new = _join(a, b, area, means, min(len(area) - count, len(area) // 2))
        joined = np.bincount(new, area).astype(np.float32)
        means = np.stack([np.bincount(new, channel * area) for channel in means]).astype(np.float32) / joined
        area, owner = joined, new[owner]
        a, b = _distinct(new[a], new[b], len(area))
    return owner.take(regions)


def _distinct(a: np.ndarray, b: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Each edge once, and none from a region to itself."""
    bits = n.bit_length()
    kind = np.int32 if bits < 16 else np.int64
    keys = np.sort((np.minimum(a, b).astype(kind) << bits | np.maximum(a, b))[a != b])
    keys = keys[np.diff(keys, prepend=-1) > 0].astype(np.intp)
    return keys >> bits, keys & ((1 << bits) - 1)


def _join(
    a: np.ndarray, b: np.ndarray, area: Float[np.ndarray, " n"], means: Float[np.ndarray, "C n"], most: int
) -> Int[np.ndarray, " n"]:
    """New numbers after at most `most` regions each join their cheapest neighbour.

    A region joins only a larger one, so a speck between two large regions never welds them together.
    """
    n, area_a, area_b = len(area), area[a], area[b]
    # The constant makes size decide where the values are flat.
    distance = np.square(means.take(a, axis=1) - means.take(b, axis=1)).sum(0) + np.float32(1e-3)
    cost = distance * (area_a * area_b / (area_a + area_b))
    cheapest = np.full(n, np.inf, np.float32)
    np.minimum.at(cheapest, a, cost)
    np.minimum.at(cheapest, b, cost)
    small, large = np.where(area_a <= area_b, a, b), np.where(area_a <= area_b, b, a)
    # A join must be among the cheapest of all, or large regions would pair off while specks wait their turn.
    rank = min(2 * most, n * 3 // 4)
    offers = np.flatnonzero((cost == cheapest[small]) & (cost <= np.partition(cheapest, rank)[rank]))
    if len(offers) > most:
        offers = offers[np.argpartition(cost[offers], most)[:most]]
    parent = np.arange(n)
    parent[small[offers]] = large[offers]
    while not np.array_equal(above := parent[parent], parent):
        parent = above
    return (np.cumsum(parent == np.arange(n), dtype=np.int32) - 1)[parent]
