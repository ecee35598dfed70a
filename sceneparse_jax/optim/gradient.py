"""Optax's optimisers as trainers."""

import functools
import operator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PyTree

from sceneparse_jax.optim.trainer import Objective, Trainer


class TrainState(NamedTuple):
    params: PyTree
    optimiser: optax.OptState


def from_optax(
    name: str, optimiser: optax.GradientTransformation, steps: int, *, stop_on_stall: bool = False, **options: Any
) -> Trainer:
    """Returns a trainer that descends the objective's gradient. A step that is not finite is dropped.

    Args:
        name: The trainer's name.
        optimiser: Any optimiser of Optax.
        steps: The most steps.
        stop_on_stall: Whether to end at a step that changes nothing, as an optimiser on all images should.
        **options: Further attributes of `Trainer`, such as `images_per_step`.

    Raises:
        InputError: If the name or a count is wrong.

    Example:
        >>> sp.optim.from_optax("lion", optax.lion(1e-3), steps=200, images_per_step=8)
        Trainer(lion, 200 steps)
    """

    def init(key: Array, params: PyTree) -> TrainState:
        return TrainState(params, optimiser.init(params))

    def step(key: Array, state: TrainState, objective: Objective) -> tuple[TrainState, dict[str, Array]]:
        loss, gradient = jax.value_and_grad(objective.on_all_devices)(state.params)
        updates, optimiser_state = optax.with_extra_args_support(optimiser).update(
            gradient, state.optimiser, state.params, value=loss, grad=gradient, value_fn=objective.on_all_devices
        )
        size = optax.tree.norm(updates)
        finite = jnp.isfinite(loss) & jnp.isfinite(size)
        moved = TrainState(optax.apply_updates(state.params, updates), optimiser_state)
        # At its optimum L-BFGS may divide 0 by 0, which is a stall. For others it is a fault, which the loss must show.
        figures = {
            "loss": jnp.where(finite | stop_on_stall, loss, jnp.nan),
            "done": stop_on_stall & (~finite | (size == 0)),
        }
        return optax.tree.where(finite, moved, state), figures

    return Trainer(name, steps, jax.jit(init), step, operator.attrgetter("params"), **options)


@functools.cache  # so that a second training finds its step compiled
def adam(learning_rate: float, steps: int, images_per_step: int = 0) -> Trainer:
    """Returns Adam on clipped gradients, with a short warm-up and a cosine decay.

    Args:
        learning_rate: The peak rate.
        steps: The length of the schedule.
        images_per_step: Images in a batch, or 0 for all.

    Example:
        >>> sp.optim.adam(0.01, steps=500, images_per_step=8)
        Trainer(adam, 500 steps)
    """
    shape = optax.warmup_cosine_decay_schedule(0.1, 1.0, steps // 20, steps + 1)
    scaled = optax.adamw(lambda count: learning_rate * shape(count), weight_decay=0.0)
    # Until the rate has decayed the weights are noisy, and the best on validation would be so by chance.
    return from_optax(
        "adam", optax.chain(optax.clip_by_global_norm(1.0), scaled), steps, images_per_step=images_per_step
    )


@functools.cache
def lbfgs(steps: int) -> Trainer:
    """Returns L-BFGS on all images at once, which is validated six times and stops when it stalls.

    Its line search backtracks: at a kink of the loss, no step may meet the curvature condition of a zoom search.

    Args:
        steps: The most steps.

    Example:
        >>> sp.optim.lbfgs(100)
        Trainer(lbfgs, 100 steps)
    """
    search = optax.scale_by_backtracking_linesearch(6, decrease_factor=0.4, increase_factor=2.5)
    return from_optax("lbfgs", optax.lbfgs(linesearch=search), steps, stop_on_stall=True, validations=6)
