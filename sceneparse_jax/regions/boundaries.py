"""Boundary F1 (Csurka et al., 2013): how well predicted outlines lie on the true ones. There are K classes."""

import numpy as np
from jaxtyping import Int
from scipy.ndimage import maximum_filter
from scipy.spatial import KDTree

from sceneparse_jax.regions.geometry import borders

TOLERANCE = 2  # pixels
SEAM = 6  # the widest band of unknown pixels between two classes that stands for their border


def boundary_matches(
    truth: Int[np.ndarray, "H W"], predicted: Int[np.ndarray, "H W"], classes: int
) -> Int[np.ndarray, "K 2 2"]:
    """Counts each class's true and predicted outline pixels: those near one of the other kind, and all of them.

    An outline pixel has a neighbour of another class. Many data sets leave a seam of unknown pixels along every border,
    so the truth is first grown across those. Where either pixel's truth is still unknown, there is no outline.
    """
    truth = _closed_seams(truth)
    outlines = [_outline(labels, truth) for labels in (truth, predicted)]
    counts = np.zeros((classes, 2, 2), np.int64)
    for label in range(classes):
        true, found = (
            np.column_stack(np.divmod(pixels[labels == label], truth.shape[1])) for pixels, labels in outlines
        )
        counts[label, :, 1] = len(true), len(found)
        if len(true) and len(found):
            counts[label, :, 0] = _count_near(true, found), _count_near(found, true)
    return counts


def boundary_f1(matches: Int[np.ndarray, "K 2 2"]) -> list[float | None]:
    """Returns each class's F1 from the sum of `boundary_matches` over images, or None if it has no outline at all."""
    recall, precision = (matches[..., 0] / np.maximum(matches[..., 1], 1)).T
    scores = 2 * precision * recall / np.maximum(precision + recall, 1e-12)
    return [float(score) if total else None for score, total in zip(scores, matches[..., 1].sum(axis=1), strict=True)]


def _closed_seams(truth: np.ndarray) -> np.ndarray:
    for _ in range(SEAM // 2 if truth.min() < 0 else 0):
        truth = np.where(truth < 0, maximum_filter(truth, 3), truth)
    return truth


def _outline(labels: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    pairs = np.stack(borders(labels))
    pixels = np.unique(pairs[:, (truth.ravel()[pairs] >= 0).all(axis=0)])
    return pixels, labels.ravel()[pixels]


def _count_near(points: np.ndarray, others: np.ndarray) -> int:
    distances, _ = KDTree(others, balanced_tree=False).query(points, distance_upper_bound=TOLERANCE + 1e-6)
    return int(np.isfinite(distances).sum())
