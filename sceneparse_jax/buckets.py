"""The few sizes that arrays are padded to, so that each kernel compiles only a few times."""

import math
from typing import Any

import numpy as np


def groups_of(count: Any, size: int) -> Any:
    """Returns how many groups of `size` hold `count` items. The count may be a traced array."""
    return (count + size - 1) // size


def bucket(size: int, smallest: int = 32) -> int:
    """The first of smallest × (1, 2, 3, 4, 6, 8, 12, ...) that holds `size`."""
    units = max(groups_of(size, smallest), 1)
    step = 1 << max((units - 1).bit_length() - 2, 0)
    return groups_of(units, step) * step * smallest


def pad_to(array: np.ndarray, shape: tuple[int, ...], value: float = 0) -> np.ndarray:
    """Pads the leading axes at their ends, up to `shape`."""
    padded = np.full(shape + array.shape[len(shape) :], value, array.dtype)
    padded[tuple(slice(size) for size in array.shape)] = array
    return padded


def row_blocks(shape: tuple[int, ...]) -> list[slice]:
    """Returns runs of an image's rows that are small enough for temporary copies to cost little memory."""
    step = max(2**18 // max(math.prod(shape[1:2]), 1), 1)
    return [slice(top, min(top + step, shape[0])) for top in range(0, shape[0], step)]
