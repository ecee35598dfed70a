"""Regions that follow class scores, so that labelling regions loses nothing against labelling pixels."""

import numpy as np
from jaxtyping import Float

from sceneparse_jax.data.dataset import Image
from sceneparse_jax.regions.geometry import Regions
from sceneparse_jax.regions.merging import components, merge

_MOST_AREAS = 256


def cut(image: Image, probabilities: Float[np.ndarray, "H W K"], count: int = 128) -> Regions:
    """Cuts along the borders of the likeliest class, then along image edges until there are `count` regions."""
    areas = merge(components(probabilities.argmax(-1)), probabilities, max(count, _MOST_AREAS))
    height, width = areas.shape
    cells = np.arange(height)[:, None] // 4 * width + np.arange(width) // 4
    return merge(components(cells * _MOST_AREAS * 8 + areas), image, count, within=areas)
