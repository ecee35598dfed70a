"""The relations, word for word as the docs define them, on pairs of pixels."""

import numpy as np


def holds(mask, a, relation, b):
    (ya, xa), (yb, xb) = np.nonzero(mask == a), np.nonzero(mask == b)
    down, right = ya[:, None] - yb, xa[:, None] - xb
    return {
        "below": (right == 0) & (down > 0),
        "above": (right == 0) & (down < 0),
        "left_of": (down == 0) & (right < 0),
        "right_of": (down == 0) & (right > 0),
        "touching": abs(down) + abs(right) == 1,
        "with": np.ones_like(down, bool),
    }[relation].any()
