"""Superpixels from colour alone."""

import numpy as np
from skimage import segmentation

from sceneparse_jax.data.dataset import Rgb
from sceneparse_jax.errors import InputError
from sceneparse_jax.limits import MAX_REGIONS
from sceneparse_jax.regions.geometry import Regions
from sceneparse_jax.regions.merging import components, merge
from sceneparse_jax.regions.resize import resize_nearest, shrink

METHODS = ("quickshift", "felzenszwalb", "slic")

_WORKING_PIXELS = 640 * 480


def superpixels(image: Rgb, method: str, count: int) -> Regions:
    """At most `count` 4-connected regions, numbered from 0. A busy image gets exactly that many.

    Each method is set to cut somewhat too finely, and the likest neighbours are then joined.
    """
    if method not in METHODS:
        raise InputError(f"unknown superpixel method {method!r}; choose one of {', '.join(METHODS)}")
    if not 1 <= count <= MAX_REGIONS:
        raise InputError(f"cannot cut an image into {count} regions; ask for 1 to {MAX_REGIONS}")
    # Quickshift's cost grows with the square of a region's area in pixels.
    small = shrink(image, min(count * 700, _WORKING_PIXELS) if method == "quickshift" else _WORKING_PIXELS)
    size = small.shape[0] * small.shape[1] / count
    if method == "quickshift":
        pieces = segmentation.quickshift(small, ratio=0.5, kernel_size=2, max_dist=max(size**0.5 / 3, 2), rng=0)
    elif method == "felzenszwalb":
        pieces = segmentation.felzenszwalb(small, scale=size / 10, sigma=0.6, min_size=int(size / 10))
    else:
        pieces = segmentation.slic(small, n_segments=2 * count, compactness=10, start_label=0)
    return resize_nearest(merge(components(pieces), small.astype(np.float32), count), image.shape)
