"""The decoder: a token branch that recognises things, and a small U-Net on the pixels that outlines them.

A batch has B windows of R x C cells or H x W working pixels. Tokens have D channels, and there are K classes.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import relu
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from sceneparse_jax.scorers.decoder.layers import Maps, Params, depth_to_space, layer, orient, residual, space_to_depth
from sceneparse_jax.scorers.decoder.plan import DecoderPlan
from sceneparse_jax.scorers.decoder.windows import Inputs

WIDTHS = (32, 48, 64)  # of the pixel branch, at a half, a quarter and an eighth of the working resolution
GUIDE_STRIDE = 4  # the tokens join the pixel branch at a quarter of the working resolution
FREQUENCIES = np.pi / 2 * np.array([1, 2, 4], np.float32)
FROZEN = ("tokens.mean", "tokens.scale")


class Noise(NamedTuple):
    """What training does to the standardised tokens."""

    deviation: Any  # of what is added to each value
    dropout: Any = None  # the chance that a window loses a channel


def init(
    key: PRNGKeyArray, plan: DecoderPlan, width: int, mean: Float[np.ndarray, " D"], deviation: Float[np.ndarray, " D"]
) -> Params:
    """Makes the first weights, for a token branch of `width` channels. The tokens' statistics are kept as FROZEN."""
    half, quarter, eighth = WIDTHS
    layers = {  # each kernel's shape, and its gain
        "embed": ((len(mean), width), 1),
        "place": ((4 * len(FREQUENCIES), width), 0.3),
        "context": ((3, 3, width, width), 0.5),
        "coarse": ((width, plan.classes), 0.1),
        "guide": ((width, (plan.cell_size // GUIDE_STRIDE) ** 2 * quarter), 0.5),
        "stem": ((3, 3, 4 * plan.bands, half), 1.4),
        "down4": ((4 * half, quarter), 1.4),
        "encode4": ((3, 3, quarter, quarter), 0.7),
        "down8": ((4 * quarter, eighth), 1),
        "encode8": ((3, 3, eighth, eighth), 0.7),
        "decode8": ((3, 3, eighth, eighth), 0.7),
        "up4": ((eighth, 4 * quarter), 0.5),
        "decode4": ((3, 3, quarter, quarter), 0.5),
        "up2": ((quarter, 4 * half), 0.5),
        "decode2": ((3, 3, half, half), 1),
        "fine": ((half, 4 * plan.classes), 0.1),
    }
    random = np.random.default_rng(np.asarray(jax.random.bits(key, (2,))))  # JAX would compile once for each shape
    params = {"tokens.mean": mean, "tokens.scale": 1 / (deviation + 0.01 * deviation.mean() + 1e-6)}
    for name, (shape, gain) in layers.items():
        params[f"{name}.kernel"] = random.normal(0, gain / math.sqrt(math.prod(shape[:-1])), shape)
        params[f"{name}.bias"] = np.zeros(shape[-1])
    return jax.device_put({name: value.astype(np.float32) for name, value in params.items()})


def apply(
    params: Params,
    inputs: Inputs,
    noisy: Callable[[Maps], Maps] | None = None,
    orientations: Bool[Array, "B 3"] | None = None,
) -> tuple[Float[Array, "B K H W"], Float[Array, "B R C K"]]:
    """Returns the logits of the pixels, and those of the cells from the tokens alone.

    Args:
        params: The weights.
        inputs: A batch of windows.
        noisy: In training, what is done to the standardised tokens.
        orientations: In training, how each square crop is flipped and turned; the logits come out oriented so.
            A token of a flipped image differs from the original's, so this applies after the token branch.
    """
    count, height, width, _ = inputs.pixels.shape
    cells = _token_branch(params, inputs, noisy)
    coarse = orient(layer(params, "coarse", cells), orientations)
    guide = depth_to_space(layer(params, "guide", cells), height // cells.shape[1] // GUIDE_STRIDE)
    pixels = jnp.asarray(inputs.pixels, jnp.float32)
    features = _pixel_branch(params, orient(pixels, orientations), orient(guide, orientations))
    # With the classes before the pixels, sums over the classes run several times faster on a CPU.
    fine = layer(params, "fine", features).reshape(count, height // 2, width // 2, 2, 2, -1)
    logits = fine.transpose(0, 5, 1, 3, 2, 4).reshape(count, -1, height, width)
    return logits + jax.image.resize(jnp.moveaxis(coarse, -1, 1), logits.shape, "linear"), coarse


def _token_branch(params: Params, inputs: Inputs, noisy: Callable[[Maps], Maps] | None) -> Maps:
    mean, scale = (jax.lax.stop_gradient(params[name]) for name in FROZEN)
    tokens = (jnp.asarray(inputs.tokens, jnp.float32) - mean) * scale
    if noisy:
        tokens = noisy(tokens)
    angles = (inputs.places[..., None] * FREQUENCIES).reshape(*tokens.shape[:3], -1)
    places = jnp.concatenate([jnp.sin(angles), jnp.cos(angles)], axis=-1)
    return residual(params, "context", relu(layer(params, "embed", tokens) + layer(params, "place", places)))


def _pixel_branch(params: Params, pixels: Maps, guide: Maps) -> Maps:
    half = relu(layer(params, "stem", space_to_depth(pixels)))
    quarter = residual(params, "encode4", relu(layer(params, "down4", space_to_depth(half)) + guide))
    eighth = residual(params, "encode8", relu(layer(params, "down8", space_to_depth(quarter))))
    eighth = residual(params, "decode8", eighth)
    quarter += depth_to_space(layer(params, "up4", eighth))[:, : quarter.shape[1], : quarter.shape[2]]
    quarter = residual(params, "decode4", quarter)
    return relu(layer(params, "decode2", relu(half + depth_to_space(layer(params, "up2", quarter)))))


def add_noise(key: PRNGKeyArray, noise: Noise, tokens: Maps) -> Maps:
    """Drops channels of the tokens, if the noise has dropout, and adds to them all."""
    if noise.dropout is not None:
        kept = jax.random.uniform(jax.random.fold_in(key, 1), (len(tokens), 1, 1, tokens.shape[-1])) >= noise.dropout
        tokens *= kept / (1 - noise.dropout)
    return tokens + noise.deviation * draw_noise(key, tokens.shape)


def draw_noise(key: PRNGKeyArray, shape: tuple[int, ...]) -> Array:
    """Draws uniform noise of deviation one, using each random word for four values to save time."""
    size = math.prod(shape)
    words = jax.random.bits(key, (math.ceil(size / 4),), jnp.uint32)
    octets = jax.lax.bitcast_convert_type(words, jnp.uint8).ravel()[:size].reshape(shape)
    return (octets.astype(jnp.float32) - 127.5) * (math.sqrt(12) / 256)
