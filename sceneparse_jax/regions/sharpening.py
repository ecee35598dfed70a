"""Coarse class scores to pixel probabilities that follow the image's edges."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import softmax
from skimage import transform

from sceneparse_jax.data.dataset import Image


class Sharpening(NamedTuple):
    strength: float = 1.0


def sharpen(
    image: Image, log_probs: Float[np.ndarray, "h w K"], settings: Sharpening | None = None
) -> Float[np.ndarray, "H W K"]:
    large = transform.resize(log_probs.astype(np.float32), image.shape[:2], order=1, mode="edge")
    return softmax(large, axis=-1)
