"""The few sizes that arrays are padded to, so that each kernel compiles only a few times."""

import numpy as np


def bucket(size: int, smallest: int = 32) -> int:
    """The first of smallest × (1, 2, 3, 4, 6, 8, 12, ...) that holds `size`."""
    units = max(-(-size // smallest), 1)
    step = 1 << max((units - 1).bit_length() - 2, 0)
    return -(-units // step) * step * smallest


def pad_to(array: np.ndarray, shape: tuple[int, ...], value: float = 0) -> np.ndarray:
    """Pads the leading axes at their ends, up to `shape`."""
    padded = np.full(shape + array.shape[len(shape) :], value, array.dtype)
    padded[tuple(slice(size) for size in array.shape)] = array
    return padded
