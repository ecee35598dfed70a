"""The Gist descriptor of Oliva and Torralba (2001): Gabor energy at 4 scales and 8 directions, on a 4 × 4 grid."""

import functools

import numpy as np
import PIL.Image
from jaxtyping import Float
from scipy import fft, ndimage

from sceneparse_jax.data.dataset import Rgb

SIDE, SCALES, DIRECTIONS, BLOCKS = 128, 4, 8, 4
_MARGIN = 16  # mirrored, so that the transform does not wrap one border onto the other


def gist(image: Rgb) -> Float[np.ndarray, " 512"]:
    """In the order scale (fine first), direction (of the change, from across to down and on), row, column."""
    light = np.log1p(np.asarray(PIL.Image.fromarray(image).convert("L").resize((SIDE, SIDE)), np.float32))
    light -= ndimage.gaussian_filter(light, SIDE / 16)
    light /= 0.2 + np.sqrt(ndimage.gaussian_filter(light**2, SIDE / 16))
    energy = np.abs(fft.ifft2(fft.fft2(np.pad(light, _MARGIN, "symmetric")) * _filters()))
    inside = energy[..., _MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
    return inside.reshape(-1, BLOCKS, SIDE // BLOCKS, BLOCKS, SIDE // BLOCKS).mean(axis=(2, 4)).ravel()


@functools.cache
def _filters() -> Float[np.ndarray, "scales directions H W"]:
    """Gaussians in polar frequency."""
    frequencies = fft.fftfreq(SIDE + 2 * _MARGIN)
    plane = frequencies + 1j * frequencies[:, None]
    centres = 0.3 / 1.85 ** np.arange(SCALES)[:, None, None, None]
    turns = np.angle(plane * np.exp(-1j * np.pi * np.arange(DIRECTIONS)[:, None, None] / DIRECTIONS))
    return np.exp(-3.5 * (np.abs(plane) / centres - 1) ** 2 - 2 * np.pi * turns**2).astype(np.float32)
