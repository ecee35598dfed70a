"""The constraints of Roy and Todorovic (2014): relations between centroids, and every triple never seen in training."""

from collections.abc import Iterable

import numpy as np
from jaxtyping import Bool, Float, Int

CENTROID_RELATIONS = ("above", "below", "left_of", "right_of")


def centroid_relations(centroid: Float[np.ndarray, "n 2"]) -> Bool[np.ndarray, "4 n n"]:
    """`[r, i, j]` by the larger axis of the offset between two centroids, given as (row, column) in pixels."""
    down, right = np.moveaxis(centroid[:, None] - centroid[None, :], -1, 0)
    vertical = np.abs(down) >= np.abs(right)
    return np.stack([vertical & (down < 0), vertical & (down > 0), ~vertical & (right < 0), ~vertical & (right > 0)])


def never_seen(
    images: Iterable[tuple[Float[np.ndarray, "n 2"], Int[np.ndarray, " n"]]], classes: int
) -> Bool[np.ndarray, "4 K K"]:
    """Forbids each triple of two different classes that no image shows. Takes each image's centroids and labels."""
    seen = np.tile(np.eye(classes, dtype=bool), (len(CENTROID_RELATIONS), 1, 1))
    for centroid, labels in images:
        known = labels >= 0
        r, i, j = np.nonzero(centroid_relations(centroid[known]))
        seen[r, labels[known][i], labels[known][j]] = True
    return ~seen
