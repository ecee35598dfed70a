"""Down to a working size and back. Enlarging only repeats rows and columns, so it keeps every relation."""

import numpy as np
from jaxtyping import Float
from PIL import Image as Pillow

from sceneparse_jax.data.dataset import Rgb


def shrunk_shape(shape: tuple[int, ...], max_pixels: float) -> tuple[int, int]:
    """Returns a height and width in the same proportions with at most `max_pixels`. They are never larger."""
    height, width = shape[:2]
    if height * width <= max_pixels:
        return height, width
    scale, most = (max_pixels / (height * width)) ** 0.5, int(max_pixels)
    height = min(max(int(height * scale), 1), most)
    return height, min(max(int(width * scale), 1), most // height)


def shrink(image: Rgb, max_pixels: int) -> Rgb:
    """Returns an 8-bit RGB image at its `shrunk_shape`."""
    shape = shrunk_shape(image.shape, max_pixels)
    return (
        image
        if shape == image.shape[:2]
        else np.asarray(Pillow.fromarray(image).resize(shape[::-1], Pillow.Resampling.BOX))
    )


def nearest_indices(old: int, new: int) -> np.ndarray:
    """Returns the pixel under the centre of each of `new` pixels, along a side of `old` pixels."""
    return (2 * np.arange(new) + 1) * old // (2 * new)


def resize_nearest(index_map: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Gives each pixel the value under its centre. Only the first two entries of `shape` count."""
    if index_map.shape[:2] == tuple(shape[:2]):
        return index_map
    rows, columns = map(nearest_indices, index_map.shape[:2], shape[:2])
    if len(rows) < len(index_map):  # reads only the pixels that are kept
        return index_map[np.ix_(rows, columns)]
    return index_map.take(columns, axis=1).take(rows, axis=0)


def without_pixels(index_map: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """Returns the map at the size of `missing`, with -1 where that is true."""
    return np.where(missing, np.int16(-1), resize_nearest(index_map.astype(np.int16), missing.shape))


def enlarge(log_probs: Float[np.ndarray, "h w K"], shape: tuple[int, ...]) -> Float[np.ndarray, "K H W"]:
    """Resizes scores bilinearly, as a network's own last layer would."""
    planes, size = np.moveaxis(log_probs, -1, 0).astype(np.float32), (shape[1], shape[0])
    return np.stack([np.asarray(Pillow.fromarray(plane).resize(size, Pillow.Resampling.BILINEAR)) for plane in planes])
