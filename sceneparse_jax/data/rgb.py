"""Any image as 8-bit RGB: for the models that know nothing else, and for people to look at."""

import numpy as np

from sceneparse_jax.buckets import row_blocks
from sceneparse_jax.data.bands import subsample
from sceneparse_jax.data.dataset import Image, Rgb
from sceneparse_jax.errors import InputError

_STRETCH_PERCENTILES = (1, 99)


def as_rgb(image: Image, source: object = "the image") -> Rgb:
    """Converts an image for a model that knows only 8-bit RGB.

    White is the smallest of 1 (for floats), 255, 4,095 and 65,535 that holds the image's brightest value.

    Args:
        image: An image, `[H, W, bands]`.
        source: What to call it in an error.

    Returns:
        The first three bands, or the first one three times. Pixels with no data are black.

    Raises:
        InputError: If a value is negative or above 65,535.

    Example:
        >>> as_rgb(np.array([[[0], [4095]]], np.uint16)).tolist()
        [[[0, 0, 0], [255, 255, 255]]]
    """
    shown = _shown_bands(image)
    if shown.dtype == np.uint8:
        return _three_bands(shown)
    white, rgb = white_level(shown, source), np.empty((*shown.shape[:2], 3), np.uint8)
    for rows in row_blocks(shown.shape):
        rgb[rows] = np.rint(np.nan_to_num(shown[rows]) * np.float32(255 / white))
    return rgb


def white_level(image: Image, source: object = "the image") -> int:
    """Returns the value that `as_rgb` takes for white."""
    low, high = (float(np.nan_to_num(extreme.reduce(image, axis=None))) for extreme in (np.fmin, np.fmax))
    if not 0 <= low <= high <= 65_535:
        raise InputError(f"{source} holds values from {low:g} to {high:g}: scale them to 0-1, 0-255 or 0-65535")
    if image.dtype.kind in "bf" and high <= 1.001:
        return 1
    return next(level for level in (255, 4095, 65_535) if high <= level)  # cameras store 8 or 12 bits in 16


def for_display(image: Image) -> Rgb:
    """Converts any image for a report or an overlay.

    Args:
        image: An image, `[H, W, bands]`.

    Returns:
        The first three bands, or the first one three times. Unless they are 8-bit, each is stretched between its 1st
        and 99th percentiles. Pixels with no data are black.

    Example:
        >>> for_display(np.array([[[-40.0], [np.nan], [900.0]]], np.float32))[0, :, 0].tolist()
        [0, 0, 255]
    """
    shown = _shown_bands(image)
    if shown.dtype == np.uint8:
        return _three_bands(shown)
    low, high = np.transpose([_display_range(band) for band in np.moveaxis(subsample(shown), 2, 0)])
    rgb = np.empty((*shown.shape[:2], 3), np.uint8)
    for rows in row_blocks(shown.shape):
        levels = (shown[rows] - low) * (255 / (high - low))
        rgb[rows] = np.where(np.isfinite(levels), np.rint(levels).clip(0, 255), 0)
    return rgb


def _display_range(band: np.ndarray) -> tuple[float, float]:
    """The values to show as black and as white. A constant band is mid-grey, unless it is 0."""
    values = band[np.isfinite(band)].astype(np.float64)
    if not values.any():
        return 0.0, 1.0
    low, high = np.percentile(values, _STRETCH_PERCENTILES)
    if low == high:  # a few spots on an even ground
        low, high = values.min(), values.max()
    return (low, high) if low < high else (low - abs(low), high + abs(high))


def _shown_bands(image: Image) -> Image:
    return image[..., : 3 if image.shape[2] >= 3 else 1]


def _three_bands(shown: Image) -> Rgb:
    return np.ascontiguousarray(shown) if shown.shape[2] == 3 else np.repeat(shown, 3, axis=2)
