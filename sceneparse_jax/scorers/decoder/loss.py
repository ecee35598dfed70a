"""The training loss: weighted cross-entropy and Dice over the labelled pixels, and cross-entropy over the cells."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from sceneparse_jax.scorers.decoder import network
from sceneparse_jax.scorers.decoder.batches import Batch
from sceneparse_jax.scorers.decoder.layers import Params, orient
from sceneparse_jax.scorers.decoder.plan import DecoderPlan

BALANCE = 0.1  # a class's weight is its share of the pixels to the power of minus this
MIN_SHARE = 1e-4
DICE = 0.5
COARSE = 0.3
SPREADING = 2.0
OFFSETS = ((0, 1), (1, 0), (2, 2), (2, -2), (0, 4), (4, 0))  # in rows and columns, between pixels that are compared
LIKENESS = 0.45  # the difference in standardised brightness at which two pixels stop counting as alike


def class_weights(plan: DecoderPlan) -> Float[np.ndarray, " K"]:
    return np.maximum(np.array(plan.class_shares, np.float32), MIN_SHARE) ** -BALANCE


def loss(
    weights: Float[Array, " K"],
    noise: network.Noise,
    spreading: Array | None,
    params: Params,
    batch: Batch,
    key: Array,
    mesh: None,
) -> Float[Array, ""]:
    """Returns the loss of a batch. It takes one device.

    Args:
        weights: Each class's weight in the cross-entropy.
        noise: What is done to the tokens.
        spreading: The weight of the term that spreads strokes to the image's edges, or None to leave it out.
        params: The decoder's weights.
        batch: Crops and their labels.
        key: For the noise.
        mesh: Not used.
    """
    noisy = functools.partial(network.add_noise, key, noise)
    logits, coarse = network.apply(params, batch.inputs, noisy, batch.orientations)
    masks = orient(batch.masks, batch.orientations)[:, None]
    truth = (masks == jnp.arange(len(weights))[:, None, None]).astype(jnp.float32)  # [B, K, H, W]
    count, rows, columns, _ = coarse.shape
    cell_size = logits.shape[2] // rows
    in_cells = truth.reshape(count, -1, rows, cell_size, columns, cell_size).sum(3).sum(-1)
    areas = in_cells.sum((0, 2, 3))

    log_probabilities = jax.nn.log_softmax(logits, axis=1)
    surprise = -_class_sums(truth * log_probabilities)
    surprise -= COARSE * _class_sums(in_cells * jnp.moveaxis(jax.nn.log_softmax(coarse), -1, 1))
    cross_entropy = surprise @ weights / jnp.maximum(areas @ weights, 1)

    probabilities = jnp.exp(log_probabilities) * (masks >= 0)
    dice = 2 * _class_sums(probabilities * truth) / (_class_sums(probabilities) + areas + 1)
    total = cross_entropy + DICE * (1 - dice.sum() / jnp.maximum((areas > 0).sum(), 1))
    if spreading is None:
        return total
    pixels = jnp.moveaxis(orient(jnp.asarray(batch.inputs.pixels, jnp.float32), batch.orientations), -1, 1)
    return total + spreading * _disagreement(jnp.exp(log_probabilities), pixels)


def _disagreement(probabilities: Float[Array, "B K H W"], pixels: Float[Array, "B bands H W"]) -> Float[Array, ""]:
    """Returns how often nearby pixels that look alike get different classes: a CRF loss (Tang et al., 2018)."""
    height, width = pixels.shape[2:]
    terms = []
    for down, right in OFFSETS:
        here = np.s_[..., : height - down, max(-right, 0) : width - max(right, 0)]
        there = np.s_[..., down:, max(right, 0) : width - max(-right, 0)]
        alike = jnp.exp(-jnp.square(pixels[here] - pixels[there]).mean(1) / (2 * LIKENESS**2))
        terms.append(jnp.mean(alike * (1 - (probabilities[here] * probabilities[there]).sum(1))))
    return jnp.mean(jnp.stack(terms))


def _class_sums(values: Float[Array, "B K H W"]) -> Float[Array, " K"]:
    return values.reshape(*values.shape[:2], -1).sum(-1).sum(0)
