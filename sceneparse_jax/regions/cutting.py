"""Regions that follow class scores, so that labelling regions loses nothing against labelling pixels."""

import numpy as np
from jaxtyping import Float, Int
from PIL import Image as Pillow
from PIL import ImageFilter

from sceneparse_jax.buckets import bucket
from sceneparse_jax.data.dataset import Image
from sceneparse_jax.regions.geometry import Regions
from sceneparse_jax.regions.merging import components, merge

_SPECK = 8  # pixels; a smaller area of one class is no region of its own
_SURE = 0.9
_SHADES = 8
_DOUBT = 200  # certainty, from 0 to 1, counts as a colour channel of this range


def cut(
    image: Image, probabilities: Float[np.ndarray, "H W K"], count: int = 128, most: int = 256, keep_all: bool = True
) -> Regions:
    """Cuts along the borders of the likeliest class, then along image edges, into `count` regions.

    Where the borders alone make over half of `count` there are more regions, up to `most`. Specks, and the smallest
    areas of a larger crowd, then share a region with others of their class nearby, so each pixel keeps its likeliest
    class. Without `keep_all` they join a neighbour, of whatever class, and every region is connected.
    """
    most = max(most, count)
    likeliest, certainty = likeliest_class(probabilities), probabilities.max(-1)
    areas = components(likeliest)
    size = np.bincount(areas.ravel())
    if keep_all:
        areas, connected = _group_small(areas, likeliest, count, most)
        needed = int(areas.max()) + 1
    else:
        needed = int(((size >= _SPECK) | (np.bincount(areas.ravel(), certainty.ravel()) > _SURE * size)).sum())
        areas, connected = merge(areas, probabilities, min(max(needed, 1), most)), len(size)
    if needed > count // 2:
        count = min(bucket(needed + count // 2, 64), most)
    pieces = _pieces(image, areas, count)
    if areas.max() >= connected:  # a group is one piece, or merging neighbours could never make it one region
        pieces = _renumbered(np.where(areas >= connected, pieces.max() + 1 + areas, pieces))
    # With certainty among the colours, the doubtful part of an area becomes a region that a rule can change alone.
    looks = np.dstack([image, (_DOUBT * certainty).astype(np.uint8)])
    return merge(pieces, looks, count, within=areas)


def likeliest_class(scores: Float[np.ndarray, "H W K"]) -> Int[np.ndarray, "H W"]:
    """Returns `scores.argmax(-1)`. Where each class is stored as a plane, it is several times faster."""
    if scores.strides[-1] == scores.itemsize:
        return scores.argmax(-1)
    planes = np.moveaxis(scores, -1, 0)
    top = planes.max(0)
    pending, likeliest = np.ones_like(top, bool), np.zeros_like(top, np.int16)
    for plane in planes[:-1]:
        pending &= plane != top
        likeliest += pending
    return likeliest.astype(np.int32)


def _group_small(areas: Regions, likeliest: np.ndarray, count: int, most: int) -> tuple[Regions, int]:
    """Joins the small areas of one class in each cell of a grid. Returns how many areas, numbered first, stay alone."""
    size = np.bincount(areas.ravel())
    if len(size) <= count // 2:
        return areas, len(size)
    large = int((size >= _SPECK).sum())
    alone, room = min(large, most // 2), (count if large <= most // 2 else most) // 4
    by_size = np.argsort(-size, kind="stable")
    pixel = np.empty(len(size), np.intp)
    pixel[areas.ravel()] = np.arange(areas.size)  # any one of each area's
    pixel = pixel[by_size[alone:]]
    row, column = np.divmod(pixel, areas.shape[1])
    for side in (32, 24, 16, 12, 8, 6, 4, 3, 2, 1):
        cell = row * side // areas.shape[0] * side + column * side // areas.shape[1]
        groups, group = np.unique(likeliest.ravel()[pixel] * side**2 + cell, return_inverse=True)
        if len(groups) <= room:
            break
    number = np.empty(len(size), np.int32)
    number[by_size] = np.concatenate([np.arange(alone), alone + group])
    return number[areas], alone


def _renumbered(regions: Regions) -> Regions:
    return (np.cumsum(np.bincount(regions.ravel()) > 0, dtype=np.int32) - 1)[regions]


def _pieces(image: Image, areas: Regions, count: int) -> Regions:
    """The areas, cut by a grid some ten times finer than `count` and by contours of brightness, which hug edges."""
    height, width = areas.shape
    side = max(round((height * width / count) ** 0.5 / 3), 1)
    grey = Pillow.fromarray(np.ascontiguousarray(image)).convert("L").filter(ImageFilter.BoxBlur(side / 5))
    parity = (np.arange(height, dtype=np.int32)[:, None] // side + np.arange(width, dtype=np.int32) // side) % 2
    return components((areas * 2 + parity) * _SHADES + np.asarray(grey) // (256 // _SHADES))
