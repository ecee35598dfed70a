"""The figures that judge a network on images whose classes are known."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from sceneparse_jax.optim import closed_form
from sceneparse_jax.precision import dot
from sceneparse_jax.rnn.graph import Graph
from sceneparse_jax.rnn.layers import Params
from sceneparse_jax.rnn.prediction import predict
from sceneparse_jax.rnn.trees import coverage


class Quality(NamedTuple):
    """Each is in 0-1, and 0 if no pixel's class is known."""

    accuracy: Float[Array, ""]
    mean_iou: Float[Array, ""]  # over the classes that occur
    coverage: Float[Array, ""]

    @property
    def merit(self) -> Float[Array, ""]:
        """One number to choose by. Accuracy leads: it is the steadiest of the three on few images."""
        return self.accuracy + (self.mean_iou + self.coverage) / 4


def observe(params: Params, graph: Graph) -> tuple[Float[Array, "N K"], Float[Array, ""]]:
    """One image's leaf logits, and the coverage of its tree."""
    prediction = predict(params, graph)
    return prediction.leaf_logits, coverage(graph, prediction.children)


def quality(logits: Float[Array, "B N K"], coverages: Float[Array, " B"], counts: Float[Array, "B N K"]) -> Quality:
    """Sums up what `observe` saw of B images."""
    classes = logits.shape[-1]
    chosen, counts_each = logits.argmax(axis=-1).ravel(), counts.reshape(-1, classes)
    pixels = dot(jax.nn.one_hot(chosen, classes, axis=0), counts_each)  # by chosen class, then true class
    right, true, claimed = jnp.diagonal(pixels), pixels.sum(axis=0), pixels.sum(axis=1)
    labelled = counts.sum(axis=(1, 2)) > 0
    return Quality(
        right.sum() / jnp.maximum(true.sum(), 1e-9),
        jnp.sum(right / jnp.maximum(true + claimed - right, 1e-9)) / jnp.maximum(jnp.sum(true > 0), 1),
        coverages.sum() / jnp.maximum(labelled.sum(), 1),
    )


def trusted(params: Params, trust: Float[Array, ""] | float) -> Params:
    """Scales what the network adds to the prior. The tree stays as it is."""
    return params._replace(
        label=trust * params.label, label_bias=trust * params.label_bias, context=trust * params.context
    )


def solve_labels(params: Params, leaves: Float[Array, "B N H"], counts: Float[Array, "B N K"]) -> Params:
    """The label layer in closed form."""
    centred = leaves.reshape(-1, leaves.shape[-1]) - 0.5
    label, bias = closed_form.solve(closed_form.moments(centred, counts.reshape(len(centred), -1)), ridge=1e-4)
    return params._replace(label=label, label_bias=bias - label.sum(axis=0) / 2)
