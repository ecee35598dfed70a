"""Cuts a window from an image and prepares it for the network, in the same way for training and for prediction."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import PIL.Image
from jaxtyping import Float

from sceneparse_jax.data import Image, Mask, Rgb
from sceneparse_jax.features.grid import ASPECT_STEP, MAX_ASPECT_STEPS
from sceneparse_jax.scorers.brightness import scale_band, standardise, to_rgb
from sceneparse_jax.scorers.decoder.plan import MIN_SIDE, DecoderPlan

Grid = tuple[int, int]
Describe = Callable[[Rgb, Grid], Float[np.ndarray, "rows columns D"]]

DESCRIBED_CELL_SIZE = 16  # the most pixels along a cell's side that the descriptor is given


class Window(NamedTuple):
    """A rectangle in an image's own pixels. It may reach past the image's edges."""

    top: int
    left: int
    height: int
    width: int


class Inputs(NamedTuple):
    """What the network sees of a window of R rows and C columns of cells, or with a leading axis, of several."""

    pixels: Float[np.ndarray, "*B H W bands"]
    tokens: Float[Any, "*B R C D"]
    places: Float[np.ndarray, "*B R C 2"]  # from -1 to 1 across the image, and 0 along an axis that may be flipped


def window_layout(plan: DecoderPlan, shape: Sequence[int]) -> tuple[tuple[int, int], Grid]:
    """Returns the height and width of the windows that an image of this shape is scored in, and their grid."""
    rows, columns = plan.grid
    if plan.tiled:
        step = plan.cell_size / plan.scale
        return (max(round(rows * step), 1), max(round(columns * step), 1)), (rows, columns)
    steps = round(math.log(shape[1] / shape[0] * rows / columns, ASPECT_STEP))
    stretch = ASPECT_STEP ** (max(-MAX_ASPECT_STEPS, min(steps, MAX_ASPECT_STEPS)) / 2)
    return (shape[0], shape[1]), (max(round(rows / stretch), MIN_SIDE), max(round(columns * stretch), MIN_SIDE))


def cut_image(plan: DecoderPlan, image: Image, window: Window, grid: Grid) -> Float[np.ndarray, "h w bands"]:
    """Scales a window's brightness and drops detail too fine for the descriptor. The image's edges are reflected."""
    top, left, height, width = window
    inside = image[max(top, 0) : top + height, max(left, 0) : left + width]
    margins = [
        (max(-top, 0), max(top + height - image.shape[0], 0)),
        (max(-left, 0), max(left + width - image.shape[1], 0)),
    ]
    shape = min(height, grid[0] * DESCRIBED_CELL_SIZE), min(width, grid[1] * DESCRIBED_CELL_SIZE)
    bands = (
        resize(scale_band(np.pad(inside[..., band], margins, "symmetric"), band, plan.brightness), shape)
        for band in range(plan.bands)
    )
    return np.stack(list(bands), axis=-1)


def cut_mask(mask: Mask, window: Window, shape: tuple[int, int]) -> Mask:
    """Samples a window of a mask at `shape`. Outside the mask, labels are unknown."""
    rows, columns = (np.floor(centres).astype(int) for centres in _centres(window, shape))
    inside = np.outer((rows >= 0) & (rows < mask.shape[0]), (columns >= 0) & (columns < mask.shape[1]))
    labels = mask[np.ix_(rows.clip(0, mask.shape[0] - 1), columns.clip(0, mask.shape[1] - 1))]
    return np.where(inside, labels.astype(np.int16), np.int16(-1))


def cell_places(plan: DecoderPlan, shape: Sequence[int], window: Window, grid: Grid) -> Float[np.ndarray, "R C 2"]:
    """Returns where each cell of a window lies in an image of this shape."""
    places = np.stack(np.meshgrid(*_centres(window, grid), indexing="ij"), axis=-1) / shape[:2] * 2 - 1
    return (places.clip(-1, 1) * [not plan.symmetry.flip, not plan.symmetry.mirror]).astype(np.float32)


def make_inputs(
    plan: DecoderPlan, scaled: Float[np.ndarray, "h w bands"], places: Float[np.ndarray, "R C 2"], describe: Describe
) -> Inputs:
    """Describes a window that `cut_image` made, and brings it to its working size."""
    rows, columns = places.shape[:2]
    shape = rows * plan.cell_size, columns * plan.cell_size
    pixels = np.stack([resize(band, shape) for band in np.moveaxis(scaled, -1, 0)], axis=-1)
    tokens = np.asarray(describe(np.ascontiguousarray(to_rgb(scaled)), (rows, columns)), np.float16)
    return Inputs(standardise(pixels, plan.brightness).astype(np.float16), tokens, places)


def resize(
    plane: Float[np.ndarray, "H W"], shape: tuple[int, int], rows: tuple[float, float] | None = None
) -> Float[np.ndarray, "h w"]:
    """Resamples a plane, or the part of it between two fractional rows, bicubically and without aliasing."""
    top, bottom = rows or (0, len(plane))
    picture = PIL.Image.fromarray(np.ascontiguousarray(plane, np.float32))
    return np.asarray(picture.resize(shape[::-1], PIL.Image.Resampling.BICUBIC, (0, top, plane.shape[1], bottom)))


def _centres(window: Window, counts: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    rows = window.top + (np.arange(counts[0]) + 0.5) * window.height / counts[0]
    return rows, window.left + (np.arange(counts[1]) + 0.5) * window.width / counts[1]
