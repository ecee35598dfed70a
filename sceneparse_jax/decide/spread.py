"""How far a pin reaches. Each pixel weighs a few cues that it shares the mistake which the nearest pin corrects.

The cues that vary smoothly are measured on h × w cells. There are n regions, m parts, K classes and P pins.
"""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from PIL import Image as Pillow
from scipy import ndimage
from scipy.sparse.csgraph import dijkstra

from sceneparse_jax import rnn
from sceneparse_jax.buckets import row_blocks
from sceneparse_jax.data.dataset import UNKNOWN, Mask
from sceneparse_jax.decide.parts import Parts
from sceneparse_jax.decide.problem import drawn_in
from sceneparse_jax.regions import enlarge, region_means, resize_nearest, shrink
from sceneparse_jax.regions.appearance import appearance, color_tree
from sceneparse_jax.regions.resize import nearest_indices

_CELLS, _MOST_CELLS = 16_000, 64_000  # an image of over 256 regions gets more than the first
_CLOSE_PATH = 0.4  # over this length, closeness to a pin falls to 1/e
_BELIEF_PATH = 0.7  # and over this, the belief that a subtree must explain
_THIN = 0.05  # a class is thin if no cell of it is this share of the image's side from a border
_SPECK = 10  # a class with fewer cells than this many times its depth squared is a speck, and shows no shape
_GUARD = 40.0  # lost from the sum where a pin that confirms the old class is e times nearer


class Weights(NamedTuple):
    """A pixel takes a pin's class if its cues, so weighted, sum to over 0. `launch/fit_spread.py` fits them."""

    # Of each cell:
    close: float = 0.47  # 1 at the pin, and falling with the length of the shortest path from it
    overruled: float = 3.59  # `close` times minus the pin's own `score`: near a sure mistake, scores mean little
    distance: float = -2.2  # the logarithm of its distance from the pin, as a share of the image's side
    beyond: float = -3.41  # the same, as a multiple of the pin's distance from the nearest border
    further: float = -4.99  # how much further it is than the pin from the pixels that have the class already
    thin: float = -3.31  # `overruled` times how thin the class's shapes are in this image: a crack never floods an area
    color: float = -1.51  # the logarithm of its difference from the pin
    # Of each part:
    same: float = 1.57  # it has a class that a pin corrects
    subtree: float = 3.01  # and it is in the subtree that best explains that pin
    # Of each pixel:
    score: float = 2.79  # the log-probability of the pin's class, less that of the likeliest
    bias: float = -0.84


class Cues(NamedTuple):
    """The cues for the pins of one class, in the order of `Weights`."""

    cells: Float[np.ndarray, "7 h w"]
    parts: Float[np.ndarray, "2 m"]
    scores: Float[np.ndarray, "rows columns"]


class Spread:
    """An image labelled without pins, and what is measured of it once for all clicks.

    Args:
        parts: The labelled parts, at the image's full size.
        children: The tree over the regions that they come from. Without one, those are merged by colour.
    """

    def __init__(self, parts: Parts, children: Int[np.ndarray, "merges 2"] | None) -> None:
        whole, count = parts.whole, len(parts.whole.scores)
        picture = shrink(whole.image, min(_CELLS * max(count // 256, 1), _MOST_CELLS))
        self.parts, self.shape = parts, picture.shape[:2]
        self.side = math.sqrt(math.prod(self.shape))
        self.cell_parts = resize_nearest(parts.regions, self.shape).clip(min=0)
        self.cell_labels = parts.labels[self.cell_parts]
        self.pixels = whole.scores[parts.origin[self.cell_parts]] if whole.pixels is None else whole.pixels
        self.likeliest = np.maximum.reduce(list(np.moveaxis(self.pixels, -1, 0)))
        self.looks = appearance(picture, drawn_in(resize_nearest(self.pixels, self.shape)).astype(np.float32))
        inner = ndimage.maximum_filter(self.cell_labels, 3) == ndimage.minimum_filter(self.cell_labels, 3)
        self.depth = self._distance(~inner) + 1
        if children is None:
            area, _, _, adjacency = whole.geometry
            children = color_tree(region_means(whole.regions, whole.image), area, adjacency)
        self.nodes = np.vstack([np.eye(count, dtype=bool), rnn.subtrees(children, count)])[:, parts.origin]
        self._of_class: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self._last_sums: dict[int, tuple[object, tuple[np.ndarray, np.ndarray]]] = {}

    def reached(self, pins: Mask) -> Mask:
        """Returns the class of the pins that reach each pixel, or -1. A pin that agrees with its pixel reaches none."""
        at = np.flatnonzero(pins >= 0)
        new, old = pins.ravel()[at], self.parts.labels[self.parts.regions.ravel()[at]]
        reached, best = np.full(pins.shape, UNKNOWN, np.int16), np.zeros(pins.shape, np.float32)
        for label in np.unique(new[new != old]).tolist():
            corrects = (new == label) & (new != old)
            confirms = (new == old) & np.isin(old, old[corrects])
            key = at[corrects].tobytes(), at[confirms].tobytes()
            known, sums = self._last_sums.get(label, (None, None))
            if sums is None or known != key:  # a click leaves most classes' pins as they were
                sums = self._sums(label, at[corrects], at[confirms])
                self._last_sums[label] = key, sums
            self._paint(label, *sums, reached, best)
        return reached

    def _sums(self, label: int, correcting: np.ndarray, confirming: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the weighted cues of the pixels, at the size of their scores, and those of the parts."""
        cues, path = self.cues(label, correcting)
        *weights, score, bias = Weights()
        on_cells = np.tensordot(weights[: len(cues.cells)], cues.cells, 1)
        if len(confirming):
            on_cells += _GUARD * np.minimum(np.log((self._paths(confirming)[0] + 1e-3) / (path + 1e-3)), 0)
        on_parts = np.where(self.parts.labels == label, -np.inf, np.dot(weights[len(cues.cells) :], cues.parts) + bias)
        return enlarge(on_cells[..., None], cues.scores.shape)[0] + score * cues.scores, on_parts

    def cues(self, label: int, at: Int[np.ndarray, " P"]) -> tuple[Cues, Float[np.ndarray, "h w"]]:
        """Returns the cues for pins of one class at these flat indices, and the length of each cell's path to one."""
        (scores, away), looks, labels = self._class_maps(label), self.looks, self.parts.labels
        path, pin = self._paths(at)
        cell, pinned = self._located(at, self.shape)[pin], self.parts.regions.ravel()[at]
        (y, x), (pin_y, pin_x) = np.indices(self.shape, np.float32), np.divmod(cell, self.shape[1])
        unlike = looks.color - looks.color.reshape(-1, 3).take(cell, axis=0)
        close, at_pin = np.exp(-path / _CLOSE_PATH), scores.ravel()[self._located(at, scores.shape)][pin]
        distance = np.hypot(y - pin_y, x - pin_x) + 1
        depths = self.depth[self.cell_labels == label]
        thickness = depths.max() if len(depths) > _SPECK * depths.max(initial=0) ** 2 else self.side
        cells = [
            close,
            close * -at_pin,
            np.log(distance / self.side),
            np.log(distance / (self.depth.take(cell) + 1)).clip(-1, 1.5),
            np.maximum(away - away.take(cell), 0),
            close * -at_pin * math.log(max(_THIN * self.side / thickness, 1)),
            np.log(np.sqrt(np.einsum("hwc,hwc->hw", unlike, unlike)) + 0.1),
        ]
        belief = np.exp(np.minimum(resize_nearest(scores, self.shape) - at_pin, 0) - path / _BELIEF_PATH)
        same = np.isin(labels, labels[pinned])
        parts = [same, same & self._subtrees(pinned, pin, belief)]
        return Cues(np.array(cells, np.float32), np.array(parts, np.float32), scores), path

    def _class_maps(self, label: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns a class's `score` at each pixel, and the logarithm of each cell's distance from that class."""
        if label not in self._of_class:
            away = np.log(self._distance(self.cell_labels == label) / self.side + 0.01)
            self._of_class[label] = drawn_in(self.pixels[..., label] / self.likeliest).astype(np.float32), away
        return self._of_class[label]

    def _subtrees(
        self, pinned: Int[np.ndarray, " P"], pin: Int[np.ndarray, "h w"], belief: Float[np.ndarray, "h w"]
    ) -> Bool[np.ndarray, " m"]:
        """Returns the parts under each pinned part's best ancestor: the one that most overlaps the belief around it."""
        sources, source = np.unique(pinned, return_inverse=True)
        labels, count = self.parts.labels, len(self.parts.labels)
        same = labels[:, None] == labels[sources]
        believed = np.bincount((source[pin] * count + self.cell_parts).ravel(), belief.ravel(), same.size)
        believed = believed.reshape(-1, count).T * same
        area = np.bincount(self.cell_parts.ravel(), minlength=count)[:, None] * same
        shared, size = (self.nodes @ values.astype(np.float32) for values in (believed, area))
        overlap = np.where(self.nodes[:, sources], shared / (size + believed.sum(axis=0) - shared + 1e-6), -1)
        return self.nodes[overlap.argmax(axis=0)].any(axis=0)

    def _paths(self, at: Int[np.ndarray, " P"]) -> tuple[np.ndarray, np.ndarray]:
        """Returns the length of each cell's shortest path to one of these pins, and which pin that is."""
        cells, first = np.unique(self._located(at, self.shape), return_index=True)
        lengths, _, starts = dijkstra(self.looks.paths, indices=cells, min_only=True, return_predecessors=True)
        return lengths.reshape(self.shape), first[np.searchsorted(cells, starts)].reshape(self.shape)

    def _located(self, at: Int[np.ndarray, " P"], shape: tuple[int, ...]) -> Int[np.ndarray, " P"]:
        """Returns flat indices of the image as flat indices of a smaller copy."""
        rows, columns = map(nearest_indices, shape, self.parts.regions.shape)
        y, x = np.divmod(at, self.parts.regions.shape[1])
        return rows[y] * shape[1] + columns[x]

    def _distance(self, present: Bool[np.ndarray, "h w"]) -> Float[np.ndarray, "h w"]:
        return ndimage.distance_transform_edt(~present) if present.any() else np.full(self.shape, self.side)

    def _paint(self, label: int, sums: np.ndarray, on_parts: np.ndarray, reached: Mask, best: np.ndarray) -> None:
        """Enlarges the sums where they may come to over 0, and writes the class wherever they beat the `best`."""
        hopeful, shape = sums > -on_parts.max(), reached.shape
        if not hopeful.any():
            return
        (top, bottom), (left, right) = (
            ((np.flatnonzero(hopeful.any(axis=1 - axis))[[0, -1]] + (-1, 2)) * full // sums.shape[axis]).clip(0, full)
            for axis, full in enumerate(shape)
        )
        picture, table = Pillow.fromarray(sums.astype(np.float32)), np.append(on_parts, -np.inf).astype(np.float32)
        for rows in row_blocks((bottom - top, right - left)):
            box = np.array([left, top + rows.start, right, top + rows.stop])
            source = tuple(box * np.tile(picture.size, 2) / np.tile(shape[::-1], 2))
            window = np.s_[box[1] : box[3], left:right]
            total = table.take(self.parts.regions[window])
            total += np.asarray(picture.resize(total.shape[::-1], Pillow.Resampling.BILINEAR, source))
            wins = total > best[window]
            reached[window][wins], best[window][wins] = label, total[wins]
