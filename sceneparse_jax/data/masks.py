"""Mask files as they are stored, before their values have a meaning."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import PIL.Image
import PIL.ImageOps
from jaxtyping import Bool, Int

from sceneparse_jax.data.classes import Color
from sceneparse_jax.data.dataset import UNKNOWN
from sceneparse_jax.data.images import check_size, open_picture, orientation
from sceneparse_jax.data.text import read_bytes
from sceneparse_jax.data.tiff import is_tiff, open_tiff, stack_error
from sceneparse_jax.errors import InputError

UNLABELLED = -2  # outside every polygon, or transparent
WHITE = 0xFFFFFF

_MAX_VALUES = 30_000  # different values in one file; more is a photograph
_JPEG_TOLERANCE = 40  # the furthest that a channel may be from its class's colour

Kind = Literal["ids", "bits", "palette", "greys", "colors"]


class Raw(NamedTuple):
    """Values are ids, palette indices or colours packed as 0xRRGGBB; or UNKNOWN or UNLABELLED."""

    kind: Kind
    values: Int[np.ndarray, "H W"]
    palette: Int[np.ndarray, " 256"] | None = None  # packed colours
    upright: bool = False  # the file has its own EXIF orientation, which has been applied


class Tally(NamedTuple):
    """The V different values of one mask."""

    source: str
    kind: Kind
    shape: tuple[int, ...]
    upright: bool
    codes: Int[np.ndarray, " V"]  # the values; in a palette file, index << 24 | colour
    pixels: Int[np.ndarray, " V"]
    solid: Bool[np.ndarray, " V"]  # it fills a 2 × 2 block somewhere, which a blend along an edge does not


def pack(colors: Any) -> np.ndarray:
    channels = np.asarray(colors)
    return (channels[..., 0].astype(np.int32) << 8 | channels[..., 1]) << 8 | channels[..., 2]


def unpack(code: int) -> Color:
    return code >> 16 & 255, code >> 8 & 255, code & 255


def read_raw(path: Path, colors: Sequence[Color] = ()) -> Raw:
    """Reads a mask. `colors` are those of the class table, which a JPEG file is matched to."""
    if path.suffix.lower() == ".npy":
        return as_raw(_read_array(path), path)
    if path.suffix.lower() == ".txt":
        return _read_matrix(path)
    if is_tiff(path):
        with open_tiff(path) as tiff:
            if tiff.pages > 1:
                raise stack_error(path, f"{tiff.pages:,} masks, as for the slices or frames of an image")
    with open_picture(path) as picture:
        lossy = picture.format in ("JPEG", "MPO")
        upright = orientation(picture) != 1
        if upright:
            PIL.ImageOps.exif_transpose(picture, in_place=True)
        raw = _snap(np.asarray(picture.convert("RGB")), colors, path) if lossy else as_raw(picture, path)
        return raw._replace(upright=upright)


def as_raw(mask: Any, source: object) -> Raw:
    """Takes a Pillow picture, or an array of ids [H, W] or of colours [H, W, 3 or 4]."""
    if isinstance(mask, PIL.Image.Image):
        if mask.mode == "P":
            return _from_palette(mask)
        mask = mask.convert("RGBA") if mask.mode in ("PA", "CMYK", "YCbCr") else mask
    array = np.asarray(mask)
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.dtype.kind not in "buif" or not (array.ndim == 2 or (array.ndim == 3 and 2 <= array.shape[2] <= 4)):
        raise InputError(f"{source} must be ids [H, W] or colours [H, W, 3], not {array.dtype} {list(array.shape)}")
    check_size(array.shape[0], array.shape[1], source)
    if array.dtype.kind == "f" and not np.array_equal(array, np.rint(array)):
        raise InputError(f"{source} holds fractions or NaN: a mask holds whole numbers")
    if array.ndim == 3:
        return _from_channels(array, source)
    if array.dtype == bool:
        return Raw("bits", array.astype(np.uint8))
    if array.dtype.kind == "u" and array.dtype.itemsize <= 2:
        return Raw("ids", np.array(array))
    if array.max() >= 2**24:
        raise InputError(f"{source} holds {array.max()}, which is too large for a class id")
    return Raw("ids", np.where(array < 0, UNKNOWN, array.astype(np.int32)))


def runs(raw: Raw) -> tuple[np.ndarray, np.ndarray]:
    """The start and code of each run of equal values, in reading order. A mask has far fewer runs than pixels."""
    flat = raw.values.ravel()
    starts = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1])
    codes = flat[starts].astype(np.int64)
    return starts, codes if raw.palette is None else codes << 24 | raw.palette[codes]


def tally(raw: Raw, source: object) -> Tally:
    starts, run_codes = runs(raw)
    codes, which = np.unique(run_codes, return_inverse=True)
    if len(codes) > _MAX_VALUES:
        raise InputError(f"{source} has {len(codes):,} different values: it looks like a photograph, not a mask")
    pixels = np.bincount(which, np.diff(starts, append=raw.values.size)).astype(np.int64)
    solid = np.bincount(which, np.logical_or.reduceat(_blocks(raw.values).ravel(), starts)) > 0
    return Tally(str(source), raw.kind, raw.values.shape, raw.upright, codes, pixels, solid)


def _blocks(values: np.ndarray) -> np.ndarray:
    """Marks the top left pixel of each 2 × 2 block of one value."""
    across = values[:, 1:] == values[:, :-1]
    corners = np.zeros(values.shape, bool)
    corners[:-1, :-1] = across[1:] & across[:-1] & (values[1:, 1:] == values[:-1, 1:])
    return corners


def _from_palette(picture: PIL.Image.Image) -> Raw:
    indices = np.array(picture)
    stated = pack(np.array(picture.getpalette() or [], np.uint8).reshape(-1, 3))
    ramp = np.array_equal(stated, np.arange(len(stated)) * 0x010101)
    if (ramp and len(stated) > 1) or (not stated.any() and len(stated) != 1):  # the colours say nothing
        return Raw("ids", indices)
    if stated[:2].tolist() == [0, WHITE] and not stated[2:].any() and indices.max() <= 1:
        return Raw("bits", indices)
    return Raw("palette", indices, np.pad(stated, (0, 256 - len(stated))))


def _from_channels(array: np.ndarray, source: object) -> Raw:
    if array.dtype != np.uint8 and (array.min() < 0 or array.max() > 255):
        raise InputError(f"{source} has colours outside 0-255")
    array = array.astype(np.uint8, copy=False)
    channels = array.shape[2]
    values = pack(array) if channels > 2 else array[..., 0] * np.int32(0x010101)
    grey = values == array[..., 0] * np.int32(0x010101)
    if channels != 3:
        clear = array[..., -1] == 0
        values[clear] = UNLABELLED
        grey |= clear
    return Raw("greys" if grey.all() else "colors", values)


def _snap(picture: np.ndarray, colors: Sequence[Color], path: Path) -> Raw:
    """Takes each pixel of a JPEG file to the table's colour near it, or to unknown."""
    table = np.unique(np.array(colors, np.int16).reshape(-1, 3), axis=0)
    gaps = np.abs(table[:, None] - table).max(axis=2, initial=0)
    gap = gaps[gaps > 0].min(initial=255)
    if not len(table) or gap < 16:
        raise InputError(
            f"{path} is a JPEG, whose compression changes mask values: "
            "export the masks as PNG, or give a class table with well-separated colours"
        )
    reach = min(_JPEG_TOLERANCE, (gap - 1) // 2)
    values = np.full(picture.shape[:2], UNKNOWN, np.int32)
    for color in table:
        values[(np.abs(picture - color) <= reach).all(axis=2)] = pack(color)
    if (share := np.mean(values == UNKNOWN)) > 0.25:
        raise InputError(f"{path} is a JPEG and {share:.0%} of it is near no colour of the table: export it as PNG")
    # A blend of two colours can land near a third, but only in a thin line.
    kept = np.pad(_blocks(values), ((1, 0), (1, 0)))
    values[~(kept[1:, 1:] | kept[1:, :-1] | kept[:-1, 1:] | kept[:-1, :-1])] = UNKNOWN
    return Raw("colors", values)


def _read_array(path: Path) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(path, "r")  # mapped, so that its size is checked before it is read
    except (OSError, ValueError, EOFError, OverflowError) as error:
        raise InputError(f"{path} is not a plain NumPy array: {error}") from None


def _read_matrix(path: Path) -> Raw:
    """Reads rows of ids, as Stanford Background stores them."""
    content = read_bytes(path).removeprefix(b"\xef\xbb\xbf").strip()
    if not content:
        raise InputError(f"{path} is empty: a mask has a number for each pixel")
    # Ids of one digit are their own bytes, and "/" is the byte before "0": far quicker than parsing numbers.
    letters = np.frombuffer(content.replace(b"-1", b"/").replace(b" \n", b"\n") + b"\n", np.int8)
    width = (int(np.argmax(letters == ord("\n"))) + 1) // 2
    if width and len(letters) % (2 * width) == 0:
        cells = letters.reshape(-1, width, 2)
        ids = cells[..., 0] - np.int8(ord("0"))
        spaced = (cells[:, :-1, 1] == ord(" ")).all() and (cells[:, -1, 1] == ord("\n")).all()
        if spaced and ids.min() >= UNKNOWN and ids.max() <= 9:
            return Raw("ids", ids)
    try:
        matrix = np.loadtxt(content.splitlines(), np.int32, ndmin=2)
    except ValueError as error:
        raise InputError(f"{path} is not a matrix of whole numbers: {error}") from None
    return as_raw(matrix, path)
