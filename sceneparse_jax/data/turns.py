"""The eight turns and mirrors that an EXIF or TIFF orientation tag can ask for."""

import numpy as np

# By code: whether to transpose, then the steps down and across.
_TURNS = {
    1: (False, 1, 1), 2: (False, 1, -1), 3: (False, -1, -1), 4: (False, -1, 1),
    5: (True, 1, 1), 6: (True, 1, -1), 7: (True, -1, -1), 8: (True, -1, 1),
}  # fmt: skip


def as_turn(tag: object) -> int:
    """Returns the code that a tag holds, or 1, which is no turn, if it holds none."""
    return next((code for code in _TURNS if code == tag), 1)


def turned(array: np.ndarray, turn: int) -> np.ndarray:
    """Returns an upright view of a stored image or mask."""
    transpose, down, across = _TURNS[turn]
    return (array.swapaxes(0, 1) if transpose else array)[::down, ::across]


def turned_size(shape: tuple[int, ...], turn: int) -> tuple[int, int]:
    """Returns the height and width after a turn."""
    return (shape[1], shape[0]) if _TURNS[turn][0] else (shape[0], shape[1])
