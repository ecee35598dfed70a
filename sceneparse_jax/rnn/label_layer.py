"""Changes to a network's label layer that leave its tree as it is."""

from typing import Any

from jaxtyping import Array, Float

from sceneparse_jax.optim import closed_form
from sceneparse_jax.rnn.layers import Params


def scale_correction(params: Params, scale: Any) -> Params:
    """Scales what the network adds to the prior."""
    return params._replace(
        label=scale * params.label, label_bias=scale * params.label_bias, context=scale * params.context
    )


def solve_labels(params: Params, leaves: Float[Array, "B N H"], counts: Float[Array, "B N K"]) -> Params:
    """Solves the label layer in closed form."""
    centred = leaves.reshape(-1, leaves.shape[-1]) - 0.5
    label, bias = closed_form.solve(closed_form.moments(centred, counts.reshape(len(centred), -1)), ridge=1e-4)
    return params._replace(label=label, label_bias=bias - label.sum(axis=0) / 2)
