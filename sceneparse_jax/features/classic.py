"""A region's classic features: 103 of colour, texture, shape and contrast, and two per class. 119 for 8 classes."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8
from scipy import ndimage, sparse

from sceneparse_jax.data.dataset import Rgb
from sceneparse_jax.features.filters import bank, binary_patterns, blur, lab, orientations
from sceneparse_jax.features.grid import fit_to_grid, grid_shape
from sceneparse_jax.regions.geometry import Geometry, Regions
from sceneparse_jax.regions.resize import resize_nearest

CANVAS_CELLS, CANVAS_CELL = 300, 16  # texture is measured at about 320 × 240, whatever the image's size
HISTOGRAMS = ((0.06, 0.94, 8), (-0.25, 0.25, 6), (-0.25, 0.35, 6))  # first centre, last centre and bins of L, a, b


def region_features(
    image: Rgb, regions: Regions, geometry: Geometry, scores: Float[np.ndarray, "n K"]
) -> Float[np.ndarray, "n 103+2*K"]:
    """`scores` are the regions' mean class probabilities. docs/method.md lists the columns."""
    means = plane_means(
        np.asarray(_planes(fit_to_grid(image, grid_shape(image.shape, CANVAS_CELLS), CANVAS_CELL))), regions
    )
    colour = means[:, :3]
    spread = np.sqrt(np.maximum(means[:, 3:6] - colour**2, 0))

    boundary, row = geometry.boundary, geometry.centroid[:, 0]
    around = (boundary, boundary * (row < row[:, None]), boundary * (row > row[:, None]), geometry.area[None])
    contrast = [colour - _weighted(weights, colour) for weights in around]
    columns = [colour, spread, means[:, 6:], _shape(regions, geometry), *contrast, scores, _weighted(boundary, scores)]
    return np.concatenate(columns, axis=1, dtype=np.float32)


@jax.jit
def _planes(image: UInt8[Array, "H W 3"]) -> Float[Array, "H/2 W/2 72"]:
    colour = lab(image)
    responses = bank(colour)
    sharp = [
        colour,
        colour**2,
        jnp.moveaxis(image, -1, 0) / 255,
        orientations(colour[0]),
        binary_patterns(colour[0], 1),
    ]
    halved, smooth = blur(jnp.concatenate(sharp), 0.5, 2), responses[:, ::2, ::2]
    histograms = []
    for plane, (first, last, bins) in zip(halved[:3], HISTOGRAMS, strict=True):
        position = jnp.clip((plane - first) / (last - first), 0, 1) * (bins - 1)
        histograms.append(jax.nn.relu(1 - jnp.abs(position - np.arange(bins)[:, None, None])))
    return jnp.moveaxis(jnp.concatenate([halved[:9], *histograms, smooth, jnp.abs(smooth[9:]), halved[9:]]), 0, -1)


def plane_means(planes: Float[np.ndarray, "h w C"], regions: Regions) -> Float[np.ndarray, "n C"]:
    """Means over regions of planes of another size. Each pixel reads the value under it, so no region is lost."""
    size = planes.shape[0] * planes.shape[1]
    under = resize_nearest(np.arange(size).reshape(planes.shape[:2]), regions.shape).ravel()
    shape = (regions.max() + 1, size)
    members = sparse.csr_array((np.ones(regions.size, np.float32), (regions.ravel(), under)), shape)
    return members @ planes.reshape(size, -1) / members.sum(1)[:, None]


def _weighted(weights: np.ndarray, values: Float[np.ndarray, "n C"]) -> Float[np.ndarray, "n C"]:
    """Weighted means. A region with no such neighbour keeps its own value."""
    total = weights.sum(1, keepdims=True)
    return np.where(total > 0, sparse.csr_array(weights) @ values / np.maximum(total, 1e-6), values)


def _shape(regions: Regions, geometry: Geometry) -> Float[np.ndarray, "n 19"]:
    (height, width), n, flat = regions.shape, len(geometry.area), regions.ravel()
    area, (y, x) = geometry.area / regions.size, ((geometry.centroid + 0.5) / regions.shape).T
    boxes = [(r.start, r.stop, c.start, c.stop) for r, c in ndimage.find_objects(regions + 1)]
    top, bottom, left, right = (np.array(boxes) / (height, height, width, width)).T
    down = ((np.arange(height) + 0.5) / height).repeat(width) - y[flat]
    across = np.tile((np.arange(width) + 0.5) / width, height) - x[flat]
    tall, wide, skew = (
        np.bincount(flat, a * b) / geometry.area for a, b in ((down, down), (across, across), (down, across))
    )
    frame = np.array(
        [np.bincount(side, minlength=n) for side in (regions[0], regions[-1], regions[:, 0], regions[:, -1])]
    )
    perimeter = geometry.boundary.sum(1) + frame.sum(0)
    position = [y, x, np.abs(x - 0.5), top, bottom, left, right]
    size = [np.sqrt(area), np.log(area), np.sqrt(tall), np.sqrt(wide), skew / np.sqrt(tall * wide + 1e-10)]
    outline = [area / ((bottom - top) * (right - left)), np.sqrt(geometry.area) / perimeter, *(frame / perimeter)]
    return np.stack([*position, *size, *outline, np.log1p(geometry.adjacency.sum(1))], axis=1)
