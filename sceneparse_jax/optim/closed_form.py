"""A softmax layer with no gradient, by linear discriminant analysis: least squares, on the scale of logits.

S samples of H inputs, K classes.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from sceneparse_jax.precision import dot


class Moments(NamedTuple):
    """Weighted sums, so those of several batches add up."""

    weight: Float[Array, " K"]
    first: Float[Array, "H K"]
    second: Float[Array, "H H"]


def moments(inputs: Float[Array, "S H"], weights: Float[Array, "S K"]) -> Moments:
    """`weights` say how much each sample counts as each class. Inputs near 0 lose the least to rounding."""
    return Moments(weights.sum(axis=0), dot(inputs.T, weights), dot(inputs.T * weights.sum(axis=1), inputs))


def solve(sums: Moments, ridge: ArrayLike) -> tuple[Float[Array, "H K"], Float[Array, " K"]]:
    """The layer's weights and biases. `ridge` is added to each input's variance within the classes."""
    weight, first, second = (x / jnp.maximum(sums.weight.sum(), 1e-9) for x in sums)
    share, centre = weight + 1e-9, first.sum(axis=1)
    means = (first - centre[:, None] * weight) / share
    within = second - jnp.outer(centre, centre) - dot(means * share, means.T)
    layer = jnp.linalg.solve(within + ridge * jnp.eye(len(within)), means)
    return layer, jnp.log(share) - jnp.sum(layer * means, axis=0) / 2 - dot(centre, layer)
