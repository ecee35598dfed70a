"""Widens strokes towards the edges of the objects that they lie in, on h × w cells. There are k stroked classes."""

import numpy as np
from scipy import ndimage
from scipy.sparse.csgraph import dijkstra

from sceneparse_jax.data.dataset import UNKNOWN, Mask, Rgb
from sceneparse_jax.regions.appearance import changes, grid_paths
from sceneparse_jax.regions.resize import resize_nearest

BLUR = 0.6  # cells
EDGE = 3.0  # what a path pays for the image's mean change of colour, in steps
MARGIN = 0.6  # a cell is left unknown unless its nearest class is at most this share as far as the next


def widen(picture: Rgb, mask: Mask) -> Mask:
    """Gives each pixel the class of the nearest stroke, where that is clear. The picture may be smaller than the mask.

    Distance is along paths that pay for crossing edges. People paint down the middle of things, so a stroke that lies
    close to those of other classes is in a thin object. Each class's distances are therefore in units of its clearance,
    which is the median distance from its strokes to any other's, and no class reaches further than that.
    """
    (height, width, _), (rows, columns) = picture.shape, np.nonzero(mask != UNKNOWN)
    seeds = np.full(height * width, UNKNOWN, np.int16)
    seeds[rows * height // mask.shape[0] * width + columns * width // mask.shape[1]] = mask[rows, columns]
    if len(labels := np.unique(seeds[seeds != UNKNOWN])) < 2:
        return mask
    edge = changes(ndimage.gaussian_filter(picture.astype(np.float32), (BLUR, BLUR, 0)))
    paths = grid_paths(1 + EDGE * edge / (edge.mean() + 1e-6), picture.shape)
    stroked = [np.flatnonzero(seeds == label) for label in labels]
    distances = np.stack([dijkstra(paths, indices=cells, min_only=True).astype(np.float32) for cells in stroked])
    # On a stroke the least distance is its own class's, so the second is that to any other.
    distances /= np.array([np.median(np.sort(distances[:, cells], axis=0)[1]) for cells in stroked])[:, None]
    nearest, second = np.partition(distances, 1, axis=0)[:2]
    widened = np.where((nearest < 1) & (nearest <= MARGIN * second), labels[distances.argmin(axis=0)], UNKNOWN)
    return np.where(mask != UNKNOWN, mask, resize_nearest(widened.reshape(height, width).astype(np.int16), mask.shape))
