"""The array operations that the network is made of. Maps are [B, H, W, C]."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

Params = dict[str, Array]
Maps = Float[Array, "_B _H _W _C"]


def layer(params: Params, name: str, maps: Maps) -> Maps:
    """Applies a linear layer if the named kernel is a matrix, and a convolution otherwise."""
    kernel, bias = params[f"{name}.kernel"], params[f"{name}.bias"]
    if kernel.ndim == 2:
        return (maps.reshape(-1, len(kernel)) @ kernel + bias).reshape(*maps.shape[:-1], -1)
    return jax.lax.conv_general_dilated(maps, kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")) + bias


def residual(params: Params, name: str, maps: Maps) -> Maps:
    """Adds a rectified layer's output to its input."""
    return maps + jax.nn.relu(layer(params, name, maps))


def space_to_depth(maps: Maps) -> Float[Array, "B rows columns channels"]:
    """Moves each 2 x 2 block into the channels. An odd side is padded with zeros."""
    maps = jnp.pad(maps, ((0, 0), (0, maps.shape[1] % 2), (0, maps.shape[2] % 2), (0, 0)))
    count, height, width, _ = maps.shape
    blocks = maps.reshape(count, height // 2, 2, width // 2, -1).swapaxes(2, 3)
    return blocks.reshape(count, height // 2, width // 2, -1)


def depth_to_space(maps: Maps, factor: int = 2) -> Maps:
    """Spreads each position's channels over a square block of positions."""
    count, height, width, _ = maps.shape
    blocks = maps.reshape(count, height, width, factor, -1).swapaxes(2, 3)
    return blocks.reshape(count, height * factor, width * factor, -1)


def orient(maps: Array, orientations: Bool[Array, "B 3"] | None) -> Array:
    """Flips, mirrors and transposes each square map of a batch as its orientation says."""
    if orientations is None:
        return maps
    flip, mirror, turn = orientations.T.reshape(3, -1, *[1] * (maps.ndim - 1))
    maps = jnp.where(flip, maps[:, ::-1], maps)
    maps = jnp.where(mirror, maps[:, :, ::-1], maps)
    return jnp.where(turn, maps.swapaxes(1, 2), maps)
