"""Examples with masks that training has made for itself."""

import functools
import zlib
from collections.abc import Callable, Sequence

import numpy as np

from sceneparse_jax.data import UNKNOWN, Image, Mask
from sceneparse_jax.data.bands import known_where_data
from sceneparse_jax.regions.strokes import widen
from sceneparse_jax.runtime.parallel import shared_map
from sceneparse_jax.scorers.brightness import as_picture
from sceneparse_jax.scorers.decoder.plan import DecoderPlan
from sceneparse_jax.scorers.decoder.survey import Reader
from sceneparse_jax.scorers.decoder.windows import window_layout

MOST_WIDENED = 2**20  # working pixels in an image whose strokes are widened


def relabelled(readers: Sequence[Reader], label: Callable[[Image, Mask], Mask], description: str) -> list[Reader]:
    """Returns readers of the same images with new masks, which are made once and held compressed."""

    def packed(read: Reader) -> bytes:
        image, mask = read()
        return zlib.compress(known_where_data(label(image, mask).astype(np.int16), image).tobytes(), 1)

    masks = shared_map(packed, readers, description)
    return [functools.partial(_read, read, mask) for read, mask in zip(readers, masks, strict=True)]


def with_guesses(plan: DecoderPlan, image: Image, mask: Mask) -> Mask:
    """Widens a mask's strokes at the working scale. The new pixels are guesses: class k is held there as -2 - k."""
    size, grid = window_layout(plan, mask.shape)
    rows, columns = np.clip(np.multiply(mask.shape, grid) * plan.cell_size // size, 1, mask.shape).tolist()
    if rows * columns > MOST_WIDENED:
        return mask
    return np.where(mask >= 0, mask, -2 - widen(as_picture(image, plan.brightness, (rows, columns)), mask))


def settle_guesses(masks: np.ndarray, trusted: bool) -> np.ndarray:
    """Returns masks in which every guess has become a label, or else unknown."""
    return np.where(masks >= 0, masks, -2 - masks) if trusted else np.maximum(masks, UNKNOWN)


def _read(read: Reader, packed: bytes) -> tuple[Image, Mask]:
    image = read()[0]
    return image, np.frombuffer(zlib.decompress(packed), np.int16).reshape(image.shape[:2])
