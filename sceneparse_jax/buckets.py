"""The few sizes that arrays are padded to, so that each kernel compiles only a few times."""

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


def row_blocks(array: np.ndarray, pixels: int = 2**20) -> list[slice]:
    """Returns runs of rows of about `pixels` each. Counting or indexing widens values, so large maps go in blocks."""
    step = max(pixels // max(array[:1].size, 1), 1)
    return [slice(top, top + step) for top in range(0, len(array), step)]
