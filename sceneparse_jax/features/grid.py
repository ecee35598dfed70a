"""The grid of cells that lies over an image, on which features and coarse scores live."""

import math

import numpy as np
import PIL.Image
from jaxtyping import Float

from sceneparse_jax.data.dataset import Mask, Rgb

ASPECT_STEP = 4 / 3  # grids come in a few shapes, which stretch an image by at most 15%
MAX_ASPECT_STEPS = 5


def grid_shape(image_shape: tuple[int, ...], cells: int) -> tuple[int, int]:
    """Rows and columns of a grid of about `cells` nearly square cells."""
    steps = round(math.log(image_shape[1] / image_shape[0], ASPECT_STEP))
    aspect = ASPECT_STEP ** max(-MAX_ASPECT_STEPS, min(steps, MAX_ASPECT_STEPS))
    return max(round(math.sqrt(cells / aspect)), 2), max(round(math.sqrt(cells * aspect)), 2)


def fit_to_grid(image: Rgb, grid: tuple[int, int], cell_size: int) -> Rgb:
    """The image resized so that each cell is `cell_size` pixels square."""
    size = (grid[1] * cell_size, grid[0] * cell_size)
    return np.asarray(PIL.Image.fromarray(image).resize(size, PIL.Image.Resampling.BICUBIC))


def class_shares(mask: Mask, grid: tuple[int, int], classes: int) -> Float[np.ndarray, "rows columns K"]:
    """The share of each cell that each class covers. Unknown pixels count for none."""
    samples = 4  # per side of a cell
    rows, columns = (
        ((np.arange(cells * samples) + 0.5) * size / (cells * samples)).astype(int)
        for cells, size in zip(grid, mask.shape, strict=True)
    )
    cell = (np.arange(len(rows)) // samples)[:, None] * grid[1] + np.arange(len(columns)) // samples
    slot = cell * (classes + 1) + mask[np.ix_(rows, columns)] + 1
    counts = np.bincount(slot.ravel(), minlength=grid[0] * grid[1] * (classes + 1)).reshape(*grid, classes + 1)
    return (counts[..., 1:] / samples**2).astype(np.float32)
