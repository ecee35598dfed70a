"""Images for the models that see only 8-bit RGB: the scorers of cells, and the CRF of `paper_beam`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sceneparse_jax.data import Example, Image, Rgb, as_image, as_rgb
from sceneparse_jax.errors import InputError
from sceneparse_jax.scorers.brightness import Brightness, as_picture, for_image
from sceneparse_jax.scorers.decoder.survey import survey


def rgb_brightness(examples: Sequence[Example], classes: int) -> Brightness | None:
    """Returns the scale of brightness of a data set, or None for 8-bit photos, which need none."""
    image, _ = examples[0].read()
    if image.dtype == np.uint8 and image.shape[2] in (1, 3):
        return None
    return survey([example.read for example in examples], classes).brightness


def read_for_rgb(source: Any, brightness: Brightness | None) -> Image:
    """Returns a path, a picture or an array as an image, or refuses one whose bands are not the training images'."""
    if brightness:
        return as_image(source, bands=len(brightness.low))
    image = as_image(source)
    return image if image.shape[2] <= 4 else as_image(source, bands=3)


def picture_of(image: Image, brightness: Brightness | None) -> Rgb:
    return as_picture(image, for_image(brightness, image)) if brightness else as_rgb(image)


def refuse_scale(scale: Any) -> None:
    if scale not in (None, "fit"):
        raise InputError("This model always resizes an image to its grid, so it takes no scale. Train the default one.")
