"""Finds sets of regions that gain by taking one class together, though none of them would alone."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from sceneparse_jax.crf.inputs import MAX_REGIONS
from sceneparse_jax.crf.problem import Problem
from sceneparse_jax.crf.state import State, own, row

SEEDS = 48  # grown side by side
LENGTH = 16  # the most regions in a set
NOBODY = -1


class Sets(NamedTuple):
    """S sets of up to L regions."""

    label: Int[Array, " S"]
    members: Int[Array, "S L"]  # in order of joining, the seed first; NOBODY once none can join
    size: Int[Array, " S"]  # how many of them gain most together
    gain: Float[Array, " S"]


def no_sets() -> Sets:
    zeros = jnp.zeros(SEEDS, jnp.int32)
    return Sets(zeros, jnp.full((SEEDS, LENGTH), NOBODY, jnp.int32), zeros, zeros.astype(jnp.float32))


def grow(problem: Problem, state: State, seeds: Int[Array, " S"], labels: Int[Array, " S"]) -> Sets:
    """Adds to each seed the neighbour that gains most, again and again, and cuts the set where it was worth most.

    Growth goes on through a loss, which a later member may repay. A seed that no rule keeps from its class
    takes only such regions, so that its gain is exact. Other gains leave out the cost of evictions.
    """
    regions = jnp.arange(len(state.labels), dtype=jnp.int32)
    may_join = ((state.blockers[labels] == 0) | (state.blockers[labels, seeds] > 0)[:, None]) & (
        state.labels != labels[:, None]
    )
    alone = jnp.where(may_join, state.value[labels] - own(state.value, state.labels), -jnp.inf)

    def add(carry: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        pull, newest = carry
        step = jnp.take_along_axis(alone + pull, newest[:, None], axis=1, mode="clip")[:, 0]
        weights, old = (table.at[newest].get(mode="promise_in_bounds") for table in (problem.affinity, state.labels))
        # Two regions that move together join up in the new class, and if they were alike they also never part.
        bond = jnp.where(old[:, None] == state.labels, 2 * weights, weights)
        pull = jnp.where(regions == newest[:, None], -jnp.inf, pull + bond)
        return (pull, _near_argmax(jnp.where(pull > 0, alone + pull, -jnp.inf))), (newest, step)

    _, (members, steps) = jax.lax.scan(add, (jnp.zeros_like(alone), seeds), length=LENGTH)
    totals = jnp.cumsum(steps, axis=0)
    return Sets(labels, jnp.where(totals > -jnp.inf, members, NOBODY).T, totals.argmax(axis=0) + 1, totals.max(axis=0))


def mask(sets: Sets, index: Array, size: Array, regions: int) -> Array:
    """The first `size` members of one set."""
    members = jnp.where(jnp.arange(LENGTH) < size, row(sets.members, index), NOBODY)
    return (members[:, None] == jnp.arange(regions)).any(axis=0)


def _near_argmax(values: Float[Array, "S N"]) -> Int[Array, " S"]:
    """Compares three digits only, and carries the index in the other bits: a plain maximum vectorises on a CPU."""
    bits = jax.lax.bitcast_convert_type(values, jnp.int32)
    ordered = jnp.where(bits < 0, ~bits | jnp.int32(-(2**31)), bits)
    last = MAX_REGIONS - 1
    return last - ((ordered & ~last | last - jnp.arange(values.shape[1], dtype=jnp.int32)).max(axis=1) & last)
