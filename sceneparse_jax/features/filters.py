"""Colour and texture responses at every pixel, with channels first."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

RGB_TO_XYZ = np.array([[0.4339, 0.3762, 0.1899], [0.2126, 0.7152, 0.0722], [0.0178, 0.1095, 0.8727]], np.float32)


def lab(image: UInt8[Array, "H W 3"]) -> Float[Array, "3 H W"]:
    """CIELAB under daylight, divided by 100."""
    rgb = jnp.moveaxis(image, -1, 0) / 255
    linear = jnp.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    xyz = jnp.tensordot(RGB_TO_XYZ, linear, 1)
    x, y, z = jnp.where(xyz > 0.008856, jnp.exp(jnp.log(jnp.maximum(xyz, 0.008856)) / 3), 7.787 * xyz + 16 / 116)
    return jnp.stack([1.16 * y - 0.16, 5 * (x - y), 2 * (y - z)])


def smoothing(size: int, sigma: float, stride: int = 1) -> Float[np.ndarray, "size/stride size"]:
    """A Gaussian blur along one axis as a matrix, sampled at the centre of every `stride` pixels."""
    centres = (np.arange(size // stride) + 0.5) * stride - 0.5
    distance = np.abs(centres[:, None] - np.arange(size)) / sigma
    weights = np.exp(-0.5 * distance**2) * (distance < 4)
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)


def blur(planes: Float[Array, "*C H W"], sigma: float, stride: int = 1) -> Float[Array, "*C h w"]:
    """Two matrix products, which XLA runs far quicker on a CPU than a convolution of one channel."""
    height, width = planes.shape[-2:]
    across = planes @ smoothing(width, sigma, stride).T
    return jnp.einsum("yh,...hx->...yx", smoothing(height, sigma, stride), across)


def neighbours(planes: Float[Array, "*C H W"], offsets: Sequence[tuple[int, int]]) -> list[Float[Array, "*C H W"]]:
    """The values at each offset (down, right) from each pixel, with the border repeated."""
    height, width = planes.shape[-2:]
    reach = int(np.abs(offsets).max())
    rows, columns = (np.clip(np.arange(-reach, size + reach), 0, size - 1) for size in (height, width))
    # The barrier makes XLA pad once. Left alone, it pads again inside every slice, and compiles for seconds.
    padded = jax.lax.optimization_barrier(planes.take(rows, -2, mode="clip").take(columns, -1, mode="clip"))
    return [padded[..., reach + y : reach + y + height, reach + x : reach + x + width] for y, x in offsets]


def derivatives(planes: Float[Array, "*C H W"]) -> tuple[Array, Array, Array]:
    """Central differences down and across, and the Laplacian."""
    below, above, right, left = neighbours(planes, [(1, 0), (-1, 0), (0, 1), (0, -1)])
    return (below - above) / 2, (right - left) / 2, below + above + right + left - 4 * planes


def bank(colour: Float[Array, "3 H W"]) -> Float[Array, "17 H W"]:
    """The filter bank of Winn, Criminisi and Minka (2005), with derivatives scaled to a common range.

    Nine Gaussians (L, a, b at σ 1, 2, 4), four Laplacians of L (σ 1, 2, 4, 8), four derivatives of L (σ 2, 4).
    """
    smooth = jnp.concatenate([blur(colour, sigma) for sigma in (1, 2, 4)])
    down, across, spots = derivatives(jnp.concatenate([smooth[::3], blur(colour[:1], 8)]))
    sigma = np.array([1, 2, 4, 8], np.float32)[:, None, None]
    return jnp.concatenate([smooth, sigma**2 * spots, (sigma * down)[1:3], (sigma * across)[1:3]])


def orientations(planes: Float[Array, "*C H W"]) -> Float[Array, "*C 8 H W"]:
    """Gradient magnitude, shared among eight directions of half a turn."""
    down, across, _ = derivatives(planes[..., None, :, :])
    angles = np.arange(8, dtype=np.float32)[:, None, None] * np.pi / 8
    magnitude = jnp.sqrt(down**2 + across**2 + 1e-10)
    down, across, magnitude = jax.lax.optimization_barrier((down / magnitude, across / magnitude, magnitude))
    alignment = jnp.abs(np.sin(angles) * down + np.cos(angles) * across)
    return magnitude * alignment**12


def binary_patterns(plane: Float[Array, "H W"], radius: int) -> Float[Array, "10 H W"]:
    """One-hot uniform local binary patterns: how many of eight neighbours are brighter, or 9 if not in one arc."""
    ring = [(-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1)]
    around = neighbours(plane, [(radius * y, radius * x) for y, x in ring])
    brighter = [(value > plane + 0.005).astype(jnp.int32) for value in around]
    crossings = sum(a ^ b for a, b in zip(brighter, brighter[1:] + brighter[:1], strict=True))
    return jax.nn.one_hot(jax.lax.optimization_barrier(jnp.where(crossings <= 2, sum(brighter), 9)), 10, axis=0)
