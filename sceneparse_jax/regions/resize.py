"""Down to a working size and back. Enlarging only repeats rows and columns, so it keeps every relation."""

import numpy as np
from PIL import Image as Pillow

from sceneparse_jax.data.dataset import Image


def shrink(image: Image, max_pixels: int) -> Image:
    """The image with at most `max_pixels`, in the same proportions. It is never enlarged."""
    height, width = image.shape[:2]
    if height * width <= max_pixels:
        return image
    scale = (max_pixels / (height * width)) ** 0.5
    height = min(max(int(height * scale), 1), max_pixels)
    width = min(max(int(width * scale), 1), max_pixels // height)
    return np.asarray(Pillow.fromarray(image).resize((width, height), Pillow.Resampling.BOX))


def resize_nearest(index_map: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Each pixel takes the value under its centre. Only the first two entries of `shape` count."""
    if index_map.shape[:2] == tuple(shape[:2]):
        return index_map
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new) for old, new in zip(index_map.shape[:2], shape[:2], strict=True)
    )
    if len(rows) < len(index_map):  # reads only the pixels that are kept
        return index_map[np.ix_(rows, columns)]
    return index_map.take(columns, axis=1).take(rows, axis=0)
