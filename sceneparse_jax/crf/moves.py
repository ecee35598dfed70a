"""The default search's moves: force a class on a set of regions, evict what it rules out, and let the rest settle."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from sceneparse_jax.crf.problem import Problem, clash
from sceneparse_jax.crf.state import HOLE, State, assign, own, row

GROWTH = 24  # the most regions in a grown set
FORCINGS = 6  # in one move, of holes that no class fits


class Move(NamedTuple):
    seed: Int[Array, ""]  # the region that is placed first, and held while the rest settle
    target: Int[Array, " N"]  # the class to force on each region, or HOLE for none
    dropped: Int[Array, ""]  # a class to take out of the image while the rest settle, or HOLE


def grow(problem: Problem, state: State, seed: Array, label: Array, length: Array) -> Bool[Array, " N"]:
    """Grows a set from the seed by the neighbour that gains most from joining, and stops where it was worth most."""
    regions = jnp.arange(len(state.labels))

    def add(step, carry):
        gain, reached, order, region, total, best, best_step = carry
        total += row(gain, region)
        order = jnp.where(regions == region, step, order)
        pull = row(problem.affinity, region)
        gain += jnp.where(state.labels == row(state.labels, region), 2 * pull, pull)
        reached |= (pull > 0) & (state.labels != label)
        open_ = jnp.where(reached & (order > step), gain, -jnp.inf)
        better = (total > best) | (step == 1)
        return (
            gain,
            reached,
            order,
            jnp.argmax(open_),
            jnp.where(open_.max() > -jnp.inf, total, -jnp.inf),
            jnp.where(better, total, best),
            jnp.where(better, step, best_step),
        )

    gain = row(state.value, label) - own(state.value, state.labels)
    carry = (gain, regions < 0, jnp.full_like(regions, GROWTH), seed, jnp.float32(0), -jnp.float32(jnp.inf), 0)
    _, _, order, *_, best_step = jax.lax.fori_loop(0, length, add, carry)
    return order <= best_step


def propose(problem: Problem, state: State, seed: Array, label: Array, draws: Float[Array, " 2"]) -> Move:
    regions = jnp.arange(len(state.labels))
    kind = (draws[0] * 8).astype(jnp.int32)
    alike = state.labels == row(state.labels, seed)
    keen = row(problem.unary, label, 1) > own(problem.unary.T, state.labels)
    holders = jnp.cumsum(row(problem.groups, seed, 1))
    group = row(problem.groups, jnp.argmax(holders > draws[1] * holders[-1])) & (holders[-1] > 0)
    grown = grow(problem, state, seed, label, jnp.where(kind < 4, GROWTH ** draws[1] + 1, 0).astype(jnp.int32))
    chosen = jnp.select([kind < 4, kind == 4, kind == 5, kind == 6], [grown, keen, alike, group], False)
    return Move(
        seed,
        jnp.where((chosen & problem.real) | (regions == seed), label, HOLE),
        jnp.where(kind == 7, row(state.labels, seed), HOLE),
    )


def force(problem, state, target, first, held, dropped):
    """Gives regions their targets, unless banned or against one already placed, then evicts what is ruled out."""
    regions = jnp.arange(len(state.labels))

    def place(carry):
        state, waiting, region = carry
        label = row(target, region)
        against = clash(row(problem.relations, region, 1), row(problem.forbidden, label, 1)[:, jnp.maximum(target, 0)])
        waiting &= ~against & (regions != region)
        return assign(problem, state, region, label), waiting, jnp.argmax(waiting)

    waiting = (target != HOLE) & (own(state.value, target) > -jnp.inf)
    first = jnp.where(row(waiting, first), first, jnp.argmax(waiting))
    state, *_ = jax.lax.while_loop(lambda carry: carry[1].any(), place, (state, waiting, first))

    def evict(carry):
        state, waiting = carry
        region = jnp.argmax(waiting)
        return assign(problem, state, region, jnp.int32(HOLE)), waiting & (regions != region)

    out = ((own(state.blockers, state.labels) > 0) & (state.labels != target)) | (
        (state.labels == dropped) & (dropped != HOLE) & problem.real
    )
    return jax.lax.while_loop(lambda carry: carry[1].any(), evict, (state, out))[0]


def settle(problem, state, held, dropped, floor, tolerance):
    """Fills the holes, the surest first, then makes the best change of one region until none gains."""
    classes = jnp.arange(len(state.value))

    def choose(state):
        open_ = jnp.where((state.blockers == 0) & (classes != dropped)[:, None], state.value, -jnp.inf)
        best, holes = open_.max(axis=0), state.labels == HOLE
        gain = jnp.where(held | holes.any(), -jnp.inf, best - own(state.value, state.labels))
        gain = jnp.where(holes, best - floor, jnp.where(gain > tolerance, gain, -jnp.inf))
        region = jnp.argmax(gain)
        fits = (row(state.blockers, region, 1) == 0) & (classes != dropped)
        return (
            state,
            region,
            jnp.argmax(jnp.where(fits, row(state.value, region, 1), -jnp.inf)),
            row(gain, region) > -jnp.inf,
        )

    def step(carry):
        state, region, label, _ = carry
        return choose(assign(problem, state, region, label))

    return jax.lax.while_loop(lambda carry: carry[-1], step, (state, 0, state.labels[0], True))[0]


def apply(problem, state, move, floor, tolerance):
    regions = jnp.arange(len(state.labels))
    label = row(move.target, move.seed)

    def unstick(state, held):
        holes = state.labels == HOLE
        region = jnp.argmax(holes)
        against = clash(row(problem.relations, region, 1)[:, None], problem.forbidden[:, :, state.labels]) & held
        cost = jnp.where(jnp.arange(len(state.value)) == label, 0, row(state.blockers, region, 1))
        cost = jnp.where(against.any(axis=1) | (row(problem.unary, region) == -jnp.inf), jnp.inf, cost)
        target = jnp.where(holes & (cost.min() < jnp.inf), jnp.argmin(cost), HOLE)
        return Move(region, target, jnp.int32(HOLE))

    def turn(carry):
        state, move, held, count, _ = carry
        state = force(problem, state, move.target, move.seed, held, move.dropped)
        released = (move.target == HOLE).all()
        held = (held | (regions == move.seed)) & (state.labels != HOLE) & ~released
        state = settle(problem, state, held, move.dropped, floor, tolerance)
        stuck = (state.labels == HOLE).any() & (count < FORCINGS) & (move.dropped == HOLE)
        rest = Move(move.seed, jnp.full_like(move.target, HOLE), jnp.int32(HOLE))
        following = jax.lax.cond(stuck, lambda: unstick(state, held), lambda: rest)
        return state, following, held, count + 1, ~released

    return jax.lax.while_loop(lambda carry: carry[-1], turn, (state, move, regions < 0, 0, True))[0]
