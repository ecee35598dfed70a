"""Pictures of any usual kind, as upright 8-bit RGB."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import PIL.ExifTags
import PIL.Image
import PIL.ImageOps

from sceneparse_jax import limits
from sceneparse_jax.data.dataset import Image
from sceneparse_jax.errors import InputError

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".ppm", ".pgm"})

# Naming the formats keeps Pillow from handing a mislabelled file to an outside program, as it does with EPS.
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM")

# Pillow warns of sizes that are within our own limit, which `check_size` enforces.
warnings.filterwarnings("ignore", category=PIL.Image.DecompressionBombWarning)


def check_size(height: int, width: int, source: object) -> None:
    if height < 1 or width < 1:
        raise InputError(f"{source} has no pixels: it is {width} x {height}")
    if height * width > limits.MAX_PIXELS:
        raise InputError(
            f"{source} is {width} x {height}, over the limit of {limits.MAX_PIXELS:,} pixels: cut it up or shrink it"
        )


@contextmanager
def open_picture(path: Path, content: bytes | None = None) -> Iterator[PIL.Image.Image]:
    """Opens a picture of an accepted size without decoding it. A later failure to decode names the file too."""
    try:
        with PIL.Image.open(path if content is None else io.BytesIO(content), formats=_FORMATS) as picture:
            check_size(picture.height, picture.width, path)
            yield picture
    except InputError:
        raise
    except PIL.Image.DecompressionBombError:
        raise InputError(f"{path} is over the limit of {limits.MAX_PIXELS:,} pixels: cut it up or shrink it") from None
    except PIL.UnidentifiedImageError:
        raise InputError(f"{path} is not a picture that can be read: save it as PNG, JPEG, TIFF, BMP or WebP") from None
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}") from None


def orientation(picture: PIL.Image.Image) -> int:
    """The EXIF code, 1 to 8, of the turn that sets the stored pixels upright."""
    if picture.format == "TIFF":  # Pillow turns these as it opens them
        return 1
    # The base method reads the header alone. PNG's own decodes the whole file first.
    code = PIL.Image.Image.getexif(picture).get(PIL.ExifTags.Base.Orientation)
    return int(code) if code and code in range(1, 9) else 1


def read_image(path: str | os.PathLike) -> Image:
    """Reads a picture the way up that a viewer shows it.

    Args:
        path: A JPEG, PNG, BMP, TIFF, WebP, GIF or PPM file.

    Returns:
        Its pixels, as `[H, W, 3]` bytes.

    Raises:
        InputError: If it is no picture, is damaged, or is over the limit on pixels.

    Example:
        >>> sp.read_image("photo.jpg").dtype
        dtype('uint8')
    """
    with open_picture(Path(path)) as picture:
        return as_image(picture, path)


def as_image(image: Any, source: object = "the image") -> Image:
    """Takes a path, a Pillow picture, or an array [H, W] or [H, W, 1-4] of integers or of floats in 0-1 or 0-255."""
    if isinstance(image, str | os.PathLike):
        return read_image(image)
    if isinstance(image, PIL.Image.Image):
        check_size(image.height, image.width, source)
        return _from_picture(image, source)
    array = np.asarray(image)
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim != 3 or not 1 <= array.shape[2] <= 4 or array.dtype.kind not in "buif":
        raise InputError(
            f"{source} must be numbers of shape [H, W] or [H, W, 3], not {array.dtype} {list(array.shape)}"
        )
    check_size(array.shape[0], array.shape[1], source)
    if array.shape[2] < 3:
        return np.repeat(_to_bytes(array[..., :1], source), 3, axis=2)
    return np.ascontiguousarray(_to_bytes(array[..., :3], source))


def _from_picture(picture: PIL.Image.Image, source: object) -> Image:
    upright = picture if orientation(picture) == 1 else PIL.ImageOps.exif_transpose(picture)
    if upright.mode.startswith(("I", "F")):  # Pillow's own conversion clips these at 255
        return as_image(np.asarray(upright), source)
    if upright.mode == "P":
        upright = upright.convert("RGBA")
    return np.array(upright if upright.mode == "RGB" else upright.convert("RGB"))


def _to_bytes(array: np.ndarray, source: object) -> np.ndarray:
    if array.dtype == np.uint8:
        return array
    low, high = float(array.min()), float(array.max())
    if not 0 <= low <= high <= 65_535:
        raise InputError(f"{source} holds values from {low:g} to {high:g}: scale them to 0-1, 0-255 or 0-65535")
    if array.dtype.kind in "bf" and high <= 1.001:
        white = 1
    else:  # cameras and microscopes store 8 or 12 bits in 16
        white = next(level for level in (255, 4095, 65_535) if high <= level)
    return np.rint(array * np.float32(255 / white)).astype(np.uint8)
