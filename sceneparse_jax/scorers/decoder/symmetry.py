"""Finds which flips and turns of the training images could as well have been training images."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from sceneparse_jax.scorers.decoder.survey import Survey

MIN_OFFSET = 0.05  # as a share of the image's side
MIN_EFFECT = 0.8  # the mean offset, in deviations between images
MIN_SIGNIFICANCE = 4.0  # the mean offset, in standard errors
FEW_IMAGES = 6
MAX_ELONGATION = 2.0


class Symmetry(NamedTuple):
    """Whether it is safe to swap top with bottom, left with right, and rows with columns."""

    flip: bool = False
    mirror: bool = False
    turn: bool = False


def find_symmetry(found: Survey) -> Symmetry:
    """Allows a flip unless some class keeps to one side, of the image or of another class.

    Turns also need every class to run as much along one axis as along the other. Classes that differ only in the
    handedness of their shapes are not detected.
    """
    flip, mirror = (not _has_sides(found.centres[..., axis]) for axis in range(2))
    edges = found.edges.sum(0) + 1
    return Symmetry(flip, mirror, bool(flip and mirror and (edges.max(1) < MAX_ELONGATION * edges.min(1)).all()))


def draw_orientation(random: np.random.Generator, symmetry: Symmetry) -> Bool[np.ndarray, " 3"]:
    """Draws whether to flip, to mirror and to transpose."""
    return (random.random(3) < 0.5) & np.array(symmetry)


def _has_sides(centres: Float[np.ndarray, "N K"]) -> bool:
    offsets = [centres, *(centres[:, k + 1 :] - centres[:, k : k + 1] for k in range(centres.shape[1]))]
    return any(_is_one_sided(column[np.isfinite(column)], len(centres)) for part in offsets for column in part.T)


def _is_one_sided(offsets: Float[np.ndarray, " n"], images: int) -> bool:
    """A handful of offsets count only if they come from all the images, and then they need only agree."""
    if len(offsets) < min(FEW_IMAGES, images) or abs(offsets.mean()) < MIN_OFFSET:
        return False
    if len(offsets) < FEW_IMAGES:
        return bool((offsets * offsets.mean() > 0).all())
    return bool(abs(offsets.mean()) > offsets.std(ddof=1) * max(MIN_EFFECT, MIN_SIGNIFICANCE / len(offsets) ** 0.5))
