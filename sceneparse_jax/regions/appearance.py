"""A small copy of an image, of h × w cells, on which to ask how far apart two places are and how alike they look."""

import heapq
import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import ndimage, sparse
from skimage.color import rgb2lab

from sceneparse_jax.data.dataset import Rgb

_STEP = 0.2  # the length of a path across the whole image that meets no edge
_COLOR_EDGE, _SCORE_EDGE = 0.3, 3.0  # what a path pays for a change of colour, and for one of class


class Appearance(NamedTuple):
    """What the cells look like."""

    color: Float[np.ndarray, "h w 3"]  # blurred CIELAB, in units of its deviation over the image
    paths: sparse.csr_array  # the length of the step between each two neighbours, which is long across an edge


def appearance(image: Rgb, log_probs: Float[np.ndarray, "h w K"]) -> Appearance:
    """Describes an image that has been shrunk to the cells."""
    lab, side = rgb2lab(image).astype(np.float32), math.sqrt(image.shape[0] * image.shape[1])
    blurred = ndimage.gaussian_filter(lab, (1.5, 1.5, 0))
    roots = np.exp(log_probs / 2)
    roots /= np.linalg.norm(roots, axis=-1, keepdims=True)
    edge = changes(lab)
    edge /= edge.sum() / max(len(edge), 1) + 1e-3
    paths = grid_paths((_STEP + _COLOR_EDGE * edge**2) / side + _SCORE_EDGE * changes(roots), image.shape)
    return Appearance(blurred / (np.sqrt(lab.var(axis=(0, 1)).sum()) + 1e-3), paths)


def changes(values: Float[np.ndarray, "h w C"]) -> Float[np.ndarray, " steps"]:
    """Returns how much the values change from each cell to the next on its right, and then to the next below."""
    steps = (np.diff(values, axis=axis) for axis in (1, 0))
    return np.sqrt(np.concatenate([np.einsum("hwc,hwc->hw", step, step).ravel() for step in steps]))


def grid_paths(lengths: Float[np.ndarray, " steps"], shape: tuple[int, ...]) -> sparse.csr_array:
    """Returns the graph of neighbouring cells, given the length of each step in the order of `changes`."""
    cells = np.arange(shape[0] * shape[1], dtype=np.int32).reshape(shape[:2])
    first, second = np.append(cells[:, :-1], cells[:-1]), np.append(cells[:, 1:], cells[1:])
    ends = np.append(first, second), np.append(second, first)
    return sparse.csr_array((np.tile(lengths, 2).astype(float), ends), (cells.size, cells.size))


def color_tree(
    colors: Float[np.ndarray, "n 3"], area: Float[np.ndarray, " n"], adjacency: Bool[np.ndarray, "n n"]
) -> Int[np.ndarray, "n-1 2"]:
    """Returns the `ward_tree` of the regions' mean RGB, taken to CIELAB."""
    return ward_tree(rgb2lab(colors / 255), area, adjacency)


def ward_tree(
    points: Float[np.ndarray, "n D"], area: Float[np.ndarray, " n"], adjacency: Bool[np.ndarray, "n n"]
) -> Int[np.ndarray, "n-1 2"]:
    """Joins neighbouring regions by Ward's criterion on their points, weighted by area. Merge m makes node n + m."""
    means, sizes = points.tolist(), area.tolist()
    neighbours = {node: set(np.flatnonzero(row).tolist()) for node, row in enumerate(adjacency)}

    def offer(a: int, b: int) -> tuple[float, int, int]:
        return (math.dist(means[a], means[b]) ** 2 + 1e-3) * sizes[a] * sizes[b] / (sizes[a] + sizes[b]), a, b

    offers, children = sorted(offer(a, b) for a, near in neighbours.items() for b in near if a < b), []
    while offers:
        _, a, b = heapq.heappop(offers)
        if a in neighbours and b in neighbours:
            node = len(sizes)
            children.append((a, b))
            sizes.append(sizes[a] + sizes[b])
            means.append([(sizes[a] * x + sizes[b] * y) / sizes[node] for x, y in zip(means[a], means[b], strict=True)])
            neighbours[node] = (neighbours.pop(a) | neighbours.pop(b)) - {a, b}
            for other in neighbours[node]:
                neighbours[other] = neighbours[other] - {a, b} | {node}
                heapq.heappush(offers, offer(other, node))
    return np.array(children, int).reshape(-1, 2)
