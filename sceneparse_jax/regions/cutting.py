"""Regions that follow class scores, so that labelling regions loses nothing against labelling pixels."""

import numpy as np
from jaxtyping import Float
from PIL import Image as Pillow
from PIL import ImageFilter

from sceneparse_jax.buckets import bucket
from sceneparse_jax.data.dataset import Image
from sceneparse_jax.regions.geometry import Regions
from sceneparse_jax.regions.merging import components, merge

_SPECK = 8  # pixels; a smaller area of one class is kept only if the scores are sure of it
_SURE = 0.9
_SHADES = 8
_DOUBT = 200  # certainty, from 0 to 1, counts as a colour channel of this range


def cut(image: Image, probabilities: Float[np.ndarray, "H W K"], count: int = 128, most: int = 256) -> Regions:
    """Cuts along the borders of the likeliest class, then along image edges, into `count` 4-connected regions.

    Where the borders alone make over half of `count` there are more regions, up to `most`. Past that, the areas
    whose loss changes the scores least join a neighbour.
    """
    most = max(most, count)
    likeliest, certainty = probabilities.argmax(-1), probabilities.max(-1)
    areas = components(likeliest)
    size = np.bincount(areas.ravel())
    worthy = int(((size >= _SPECK) | (np.bincount(areas.ravel(), certainty.ravel()) > _SURE * size)).sum())
    areas = merge(areas, probabilities, min(max(worthy, 1), most))
    if worthy > count // 2:
        count = min(bucket(worthy + count // 2, 64), most)
    # With certainty among the colours, the doubtful part of an area becomes a region that a rule can change alone.
    looks = np.dstack([image, (_DOUBT * certainty).astype(np.uint8)])
    return merge(_pieces(image, areas, count), looks, count, within=areas)


def _pieces(image: Image, areas: Regions, count: int) -> Regions:
    """The areas, cut by a grid some ten times finer than `count` and by contours of brightness, which hug edges."""
    height, width = areas.shape
    side = max(round((height * width / count) ** 0.5 / 3), 1)
    grey = Pillow.fromarray(np.ascontiguousarray(image)).convert("L").filter(ImageFilter.BoxBlur(side / 5))
    parity = (np.arange(height, dtype=np.int32)[:, None] // side + np.arange(width, dtype=np.int32) // side) % 2
    return components((areas * 2 + parity) * _SHADES + np.asarray(grey) // (256 // _SHADES))
