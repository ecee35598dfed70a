"""From the values that a file or array stores to an image: its bands, its number type and its missing pixels."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Shaped

from sceneparse_jax.buckets import row_blocks
from sceneparse_jax.data.dataset import UNKNOWN, Image, Mask
from sceneparse_jax.errors import InputError

_SAMPLE_PIXELS = 2**18
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


class Header(NamedTuple):
    """What is known of an image without decoding it."""

    size: tuple[int, int]  # upright
    bands: int  # with any alpha
    alpha: bool  # the last band is tagged as alpha, or lies where alpha would
    deep: bool  # a value takes more than 8 bits
    turn: int = 1  # the EXIF code of a turn that the mask may need too


class Stored(NamedTuple):
    """An image's upright values, with all its bands and in its own number type."""

    values: Shaped[np.ndarray, "H W bands"]
    alpha: bool  # as in `Header`
    fill: float | None = None  # the value that stands for no data


def to_image(stored: Stored, source: object, bands: int | None = None) -> Image:
    """Drops alpha, marks the pixels that have no data, and gives the image `bands` bands if that is set."""
    values = stored.values
    found = values.shape[2]
    if stored.alpha and (is_alpha(values[..., -1]) if bands is None else found != bands):
        values = values[..., :-1]
    image = with_no_data(_in_image_type(values), filled(values, stored.fill))
    image = with_no_data(image, no_data(image))
    if bands is None or image.shape[2] == bands:
        return np.ascontiguousarray(image)
    if (image.shape[2], bands) == (1, 3):
        return np.repeat(image, 3, axis=2)
    if (image.shape[2], bands) == (3, 1) and _is_grey(image):
        return image[..., :1].copy()
    raise InputError(
        f"{source} has {count_bands(found)}{', counting alpha,' * stored.alpha} and must have {bands}: "
        "give an image with the bands of the training images"
    )


def count_bands(bands: int) -> str:
    return f"{bands:,} band{'s' * (bands != 1)}"


def is_alpha(band: Shaped[np.ndarray, "H W"]) -> bool:
    """Whether a band is constant, a cut-out or a soft matte, rather than a picture."""
    values = subsample(band).astype(np.float64)
    values = values[np.isfinite(values)]
    if not values.size or values.min() == values.max():
        return True
    white = next((level for level in (1, 255, 65_535) if values.max() <= level), None)
    if white is None or values.min() < 0:
        return False
    clear, opaque = np.mean(values <= 0.01 * white), np.mean(values >= 0.99 * white)
    # A stain on a black ground is mostly at one extreme too, but little of what shows is at the other.
    return bool(clear + opaque > 0.5 and opaque >= 0.1 * (1 - clear) and opaque > 0)


def no_data(image: Image) -> Bool[np.ndarray, "H W"] | None:
    """Finds the pixels of an image that have no data.

    Args:
        image: An image, `[H, W, bands]`.

    Returns:
        True where any band is NaN or infinite, or None if there is no such pixel.

    Example:
        >>> no_data(np.array([[[0.5], [np.nan]]], np.float32))
        array([[False,  True]])
    """
    if image.dtype.kind != "f":
        return None
    missing = np.zeros(image.shape[:2], bool)
    for rows in row_blocks(image.shape):
        if not (finite := np.isfinite(image[rows])).all():
            missing[rows] = ~finite.all(axis=2)
    return missing if missing.any() else None


def filled(values: Shaped[np.ndarray, "H W bands"], fill: float | None) -> Bool[np.ndarray, "H W"] | None:
    """Finds the pixels that hold `fill` in every band, or returns None if there are none."""
    if fill is None:
        return None
    if values.dtype == np.float32 and math.isclose(abs(fill), _LARGEST_FLOAT32, rel_tol=1e-5):
        fill = math.copysign(_LARGEST_FLOAT32, fill)  # often written with too few digits, as -3.40282e+38
    with np.errstate(over="ignore"):
        missing = np.concatenate([(values[rows] == fill).all(axis=2) for rows in row_blocks(values.shape)])
    return missing if missing.any() else None


def with_no_data(image: Image, missing: Bool[np.ndarray, "H W"] | None) -> Image:
    """Returns the image with NaN in every band of the missing pixels. The array that is given is not changed."""
    if missing is None or all(np.isnan(image[rows][missing[rows]]).all() for rows in row_blocks(image.shape)):
        return image
    marked = image.astype(np.float32, order="C")
    np.copyto(marked, np.nan, where=missing[..., None])
    return marked


def known_where_data(mask: Mask, image: Image) -> Mask:
    """Returns the mask with UNKNOWN where the image has no data."""
    missing = no_data(image)
    return mask if missing is None else np.where(missing, np.int16(UNKNOWN), mask)


def subsample(image: np.ndarray) -> np.ndarray:
    """Returns a view of evenly spaced pixels, enough to judge the whole by."""
    step = max(math.isqrt(image.shape[0] * image.shape[1] // _SAMPLE_PIXELS), 1)
    return image[::step, ::step]


def _in_image_type(values: np.ndarray) -> Image:
    if values.dtype.kind == "b":
        return np.where(values, np.uint8(255), np.uint8(0))
    if values.dtype.kind == "u" and values.dtype.itemsize <= 2:
        return values.astype(values.dtype.newbyteorder("="), copy=False)
    with np.errstate(over="ignore"):  # what float32 cannot hold becomes infinite, and so has no data
        return values.astype(np.float32, copy=False)


def _is_grey(image: Image) -> bool:
    return all(np.array_equal(image[..., 0], image[..., band], equal_nan=image.dtype.kind == "f") for band in (1, 2))
