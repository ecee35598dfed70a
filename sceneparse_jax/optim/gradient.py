"""Gradient descent over any pytree, as `init` and `step` around Optax's AdamW and L-BFGS."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Bool, Float, PyTree

Loss = Callable[[PyTree], Float[Array, ""]]


class Descent(NamedTuple):
    params: PyTree
    optimiser: optax.OptState


class StepInfo(NamedTuple):
    loss: Float[Array, ""]  # before the step
    stalled: Bool[Array, ""]  # the step changed nothing


def adamw(learning_rate: ArrayLike, steps: int, weight_decay: ArrayLike = 0.0) -> optax.GradientTransformation:
    """AdamW on clipped gradients, with a short warm-up and a cosine decay over `steps`."""
    shape = optax.warmup_cosine_decay_schedule(0.1, 1.0, steps // 20, steps + 1)
    return optax.chain(
        optax.clip_by_global_norm(1.0),
        optax.adamw(lambda count: learning_rate * shape(count), weight_decay=weight_decay),
    )


def lbfgs() -> optax.GradientTransformation:
    """L-BFGS with a backtracking line search: at a kink, no step may meet the curvature condition of a zoom search."""
    return optax.lbfgs(linesearch=optax.scale_by_backtracking_linesearch(6, decrease_factor=0.4, increase_factor=2.5))


def init(params: PyTree, optimiser: optax.GradientTransformation) -> Descent:
    # Optax starts some fields as Python numbers, whose change of type would compile the step a second time.
    return Descent(params, jax.tree.map(lambda x: jnp.asarray(x, jnp.result_type(x)), optimiser.init(params)))


def step(descent: Descent, loss: Loss, optimiser: optax.GradientTransformation) -> tuple[Descent, StepInfo]:
    """One update. It is dropped if the loss or the new parameters are not finite."""
    value, gradient = jax.value_and_grad(loss)(descent.params)
    updates, state = optax.with_extra_args_support(optimiser).update(
        gradient, descent.optimiser, descent.params, value=value, grad=gradient, value_fn=loss
    )
    size = optax.tree.norm(updates)
    finite = jnp.isfinite(value) & jnp.isfinite(size)
    moved = Descent(optax.apply_updates(descent.params, updates), state)
    return optax.tree.where(finite, moved, descent), StepInfo(value, ~finite | (size == 0))
