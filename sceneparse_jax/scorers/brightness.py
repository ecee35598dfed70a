"""One scale of brightness for a whole data set, so that a value means the same in every image."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import PIL.Image
from jaxtyping import Float, Num, UInt8

from sceneparse_jax.data import Image, Mask, Rgb, white_level
from sceneparse_jax.errors import InputError

MAX_IMAGES, SAMPLED_PIXELS = 400, 400_000  # that are measured of a data set
PERCENTILES = (0.5, 99.5)
MIN_SAMPLES = 200  # a class with fewer sampled pixels does not widen the range
MIN_DEVIATION = 0.02
LIMITS = (-1.0, 2.0)  # of scaled values, so that a hot pixel has a bounded effect on its neighbours


class Brightness(NamedTuple):
    """For each band, the values that are scaled to 0 and to 1, and the mean and deviation after that scaling."""

    low: Sequence[float]
    high: Sequence[float]
    mean: Sequence[float]
    deviation: Sequence[float]

    @property
    def of_bytes(self) -> bool:
        return set(self.low) == {0} and set(self.high) == {255}


def learn_brightness(samples: Sequence[tuple[np.ndarray, np.ndarray]]) -> Brightness:
    """Finds a range that holds nearly all the sampled values of every class. Images of bytes keep 0 to 255."""
    if len({values.shape[1] for values, _ in samples}) > 1:
        raise InputError("The images differ in their number of bands. Give them all the same.")
    bytes_ = any(values.dtype == np.uint8 for values, _ in samples)  # the others of such a set only lack some data
    values, labels = map(np.concatenate, zip(*samples, strict=True))
    bands = []
    for band in values.T.astype(np.float64):
        finite = np.isfinite(band)
        band, classes = (band[finite], labels[finite]) if finite.any() else (np.zeros(1), np.zeros(1))
        groups = [band, *(band[classes == k] for k in np.unique(classes) if (classes == k).sum() >= MIN_SAMPLES)]
        ends = np.array([np.percentile(group, PERCENTILES) for group in groups])
        low, high = (0, 255) if bytes_ else (ends.min(), ends.max())
        if high <= low:
            low, high = band.min(), band.max() if band.max() > band.min() else band.min() + max(1, abs(low))
        scaled = np.clip((band - low) / (high - low), *LIMITS)
        bands.append((low, high, scaled.mean(), max(scaled.std(), MIN_DEVIATION)))
    return Brightness(*np.array(bands).T.tolist())


def sample_pixels(image: Image, mask: Mask, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the values and the labels of some pixels, for `learn_brightness`."""
    random = np.random.default_rng(0)
    rows, columns = (random.integers(side, size=count) for side in mask.shape)
    return image[rows, columns], mask[rows, columns]


def for_image(brightness: Brightness, image: Image) -> Brightness:
    """Returns the scale for a new image. Photos come in any depth, but for other data the values must be comparable.

    Raises:
        InputError: If the image is 8-bit and the training images had other values.
    """
    if brightness.of_bytes and image.dtype != np.uint8:
        return brightness._replace(high=[white_level(image)] * len(brightness.high))
    if image.dtype == np.uint8 and not 2 < max(brightness.high) <= 255:
        raise InputError(
            f"The image is 8-bit, and the training images held values from {min(brightness.low):g} to "
            f"{max(brightness.high):g}. Give it in their type and units."
        )
    return brightness


def as_picture(image: Image, brightness: Brightness, shape: tuple[int, ...] | None = None) -> Rgb:
    """Returns the 8-bit RGB that descriptors and regions see of an image, shrunk to `shape` if that is given."""
    height, width = (shape or image.shape)[:2]
    step = max(len(image) // height // 4, 1)  # four samples a side are as good as all
    bands = (scale_band(image[::step, ::step, band], band, brightness) for band in range(image.shape[2]))
    shrunk = [PIL.Image.fromarray(band).resize((width, height), PIL.Image.Resampling.BOX) for band in bands]
    return to_rgb(np.stack([np.asarray(band) for band in shrunk], axis=-1))


def scale_band(values: Num[np.ndarray, "H W"], band: int, brightness: Brightness) -> Float[np.ndarray, "H W"]:
    """Maps a band's usual range to 0 to 1. Values that are not finite take the band's mean."""
    scaled = values.astype(np.float32)
    scaled -= brightness.low[band]
    scaled /= brightness.high[band] - brightness.low[band]
    if values.dtype.kind == "f":
        scaled[~np.isfinite(values)] = brightness.mean[band]
    return np.clip(scaled, *LIMITS, out=scaled)


def standardise(scaled: Float[np.ndarray, "... bands"], brightness: Brightness) -> Float[np.ndarray, "... bands"]:
    """Gives each band of a scaled image a mean of zero and a deviation of one over the data set."""
    return (scaled - np.array(brightness.mean, np.float32)) / np.array(brightness.deviation, np.float32)


def to_rgb(scaled: Float[np.ndarray, "H W bands"]) -> UInt8[np.ndarray, "H W 3"]:
    """Makes the picture that the descriptor sees: the first three of up to four bands, or means of thirds of more."""
    bands = scaled.shape[2]
    if bands > 4:
        scaled = np.stack([third.mean(2) for third in np.array_split(scaled, 3, axis=2)], axis=2)
    elif bands < 3:
        scaled = np.stack([scaled[..., 0], scaled[..., -1], scaled.mean(2)], axis=2)
    return np.rint(np.clip(scaled[..., :3], 0, 1) * 255).astype(np.uint8)
