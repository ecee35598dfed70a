"""A partial labelling within the rules, with the tables that price any change to it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Shaped

from sceneparse_jax.crf.problem import Problem, clash

HOLE = -1  # the label of a region that has no class for now
HOLE_GAIN = 1e30  # the bound on the gain of filling a hole


class State(NamedTuple):
    """Regions are the last axis, so that a pass over a table is a few long vector operations."""

    labels: Int[Array, " N"]
    value: Float[Array, "K N"]  # a class's unary plus the region's affinity to the others of that class
    blockers: Int[Array, "K N"]  # how many other regions rule that class out
    updates: Int[Array, ""]  # of the tables so far, which is the measure of work


def empty(problem: Problem) -> State:
    value = problem.unary.T
    labels = jnp.where(problem.real, HOLE, 0).astype(jnp.int32)
    return State(labels, value, jnp.zeros(value.shape, jnp.int16), jnp.int32(0))


def row(table: Array, index: Array, axis: int = 0) -> Array:
    """`table[index]` without the work of wrapping a negative index."""
    return jax.lax.dynamic_index_in_dim(table, index, axis, keepdims=False, allow_negative_indices=False)


def ruled_out(problem: Problem, region: Array, label: Array) -> Bool[Array, "K N"]:
    """The classes that the other regions cannot take while `region` has `label`."""
    forbidden = jnp.where(label == HOLE, 0, row(problem.forbidden, label, 1))
    return clash(row(problem.relations, region, 1)[:, None, :], forbidden[:, :, None])


def assign(problem: Problem, state: State, region: Array, label: Array) -> State:
    """Changes one label, in time proportional to K × N."""
    classes, size = state.value.shape
    old = row(state.labels, region)
    sign = (jnp.arange(classes) == label).astype(jnp.float32) - (jnp.arange(classes) == old)
    return State(
        jnp.where(jnp.arange(size) == region, label, state.labels),
        state.value + sign[:, None] * row(problem.affinity, region),
        state.blockers + ruled_out(problem, region, label) - ruled_out(problem, region, old),
        state.updates + 1,
    )


def own(table: Shaped[Array, "K N"], labels: Int[Array, " N"]) -> Shaped[Array, " N"]:
    """Each region's entry for its label, or 0 for a hole."""
    return jnp.where(labels == HOLE, 0, table[jnp.maximum(labels, 0), jnp.arange(len(labels))])


def score(problem: Problem, state: State) -> Float[Array, ""]:
    """Less the problem's offset, and -inf while there are holes."""
    total = (own(state.value, state.labels) + own(problem.unary.T, state.labels)).sum() / 2
    return jnp.where((state.labels == HOLE).any(), -jnp.inf, total)


def gain(old: State, new: State) -> Float[Array, ""]:
    """The change of score, from the changed regions alone. The trapezoid rule is exact for a quadratic."""
    value = (old.value + new.value) / 2
    return jnp.where(old.labels == new.labels, 0, own(value, new.labels) - own(value, old.labels)).sum()


def rounding(problem: Problem, state: State) -> Float[Array, " N"]:
    """The gain that a change of each region must exceed to be told from float32 noise."""
    return 2e-6 * (problem.strength + jnp.abs(own(problem.unary.T, state.labels)))


def gain_bounds(problem: Problem, state: State) -> Float[Array, "K N"]:
    """A bound on each region's share of the gain of any move that gives it each class, or 0 if it has none.

    The share is its change of unary, all its affinity to the new class, and half that to third classes, which might
    follow it. A labelling whose bounds are all 0 is optimal.
    """
    unary = problem.unary.T
    change = unary - own(unary, state.labels) + state.value - own(state.value, state.labels)
    bound = jnp.where(state.labels == HOLE, HOLE_GAIN, (change + problem.strength) / 2)
    other = jnp.arange(len(unary))[:, None] != state.labels
    return jnp.where(other & (unary > -jnp.inf) & (bound > rounding(problem, state)), bound, 0)
