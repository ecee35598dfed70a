"""How any move is made: force classes on some regions, evict what they rule out, and let the rest settle."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from sceneparse_jax.crf.problem import Problem, clash
from sceneparse_jax.crf.state import HOLE, State, assign, own, rounding, row

TURNS = 6  # of forcing and settling in one move, while there are holes that no class fits


class Move(NamedTuple):
    seed: Int[Array, ""]  # the region that is placed first, and held while the rest settle
    target: Int[Array, " N"]  # the class to force on each region, or HOLE for none
    lifted: Bool[Array, " N"]  # regions that choose their class afresh
    dropped: Int[Array, ""]  # a class to take out of the whole image, or HOLE


def forcing(seed: Array, target: Int[Array, " N"]) -> Move:
    return Move(seed, target, jnp.zeros(target.shape, bool), jnp.int32(HOLE))


def apply(problem: Problem, state: State, move: Move) -> State:
    """The state after a move. It breaks no rule, but it may have holes if the rules are very tight."""
    regions = jnp.arange(len(state.labels))
    before, label, dropped = state.labels, row(move.target, move.seed), move.dropped
    noise = rounding(problem, state)
    release = forcing(move.seed, jnp.full_like(move.target, HOLE))

    def turn(carry: tuple[State, Move, Array, Array]) -> tuple[State, Move, Array, Array]:
        state, move, held, count = carry
        state = _force(problem, state, move)
        forced = (move.target != HOLE).any()
        held = (held | (regions == move.seed)) & (state.labels != HOLE) & forced
        state = _settle(problem, state, held, jnp.where(forced, dropped, HOLE), noise)
        stuck = (state.labels == HOLE).any()
        move = jax.lax.cond(stuck, lambda: _unstick(problem, state, held, label), lambda: release)
        # A last turn lets go of the seed, which may only have been a lever. A tiny move would just undo itself.
        again = stuck | forced & ((state.labels != before).sum() > 2)
        return state, move, held, jnp.where(again, count + 1, TURNS)

    return jax.lax.while_loop(lambda carry: carry[3] < TURNS, turn, (state, move, regions < 0, jnp.int32(0)))[0]


def _force(problem: Problem, state: State, move: Move) -> State:
    """Places each target that is not banned and agrees with those placed before it, then evicts their rivals."""
    regions = jnp.arange(len(state.labels))

    def place(carry: tuple[State, Array, Array, Array]) -> tuple[State, Array, Array, Array]:
        state, waiting, placed, region = carry
        label = row(move.target, region)
        against = clash(row(problem.relations, region, 1), row(problem.forbidden, label, 1)[:, move.target])
        waiting &= ~against & (regions != region)
        return assign(problem, state, region, label), waiting, placed | (regions == region), waiting.argmax()

    def evict(carry: tuple[State, Array]) -> tuple[State, Array]:
        state, waiting = carry
        region = waiting.argmax()
        return assign(problem, state, region, jnp.int32(HOLE)), waiting & (regions != region)

    waiting = (move.target != HOLE) & (move.target != state.labels) & (own(state.value, move.target) > -jnp.inf)
    first = jnp.argmax(waiting.astype(jnp.int32) * (1 + (regions == move.seed)))
    state, _, placed, _ = jax.lax.while_loop(lambda carry: carry[1].any(), place, (state, waiting, regions < 0, first))
    rivals = (own(state.blockers, state.labels) > 0) | (state.labels == move.dropped) | move.lifted
    waiting = rivals & ~placed & (state.labels != HOLE) & problem.real
    return jax.lax.while_loop(lambda carry: carry[1].any(), evict, (state, waiting))[0]


def _settle(problem: Problem, state: State, held: Bool[Array, " N"], dropped: Array, noise: Array) -> State:
    """Fills the holes, then makes the best change of one region until none gains."""
    kept = jnp.arange(len(state.value)) != dropped
    allowed = problem.unary > -jnp.inf
    typical = jnp.where(allowed, problem.unary, 0).sum(axis=1) / jnp.maximum(allowed.sum(axis=1), 1)

    def step(carry: tuple[State, Array]) -> tuple[State, Array]:
        state, steps_left = carry
        best = jnp.where((state.blockers == 0) & kept[:, None], state.value, -jnp.inf).max(axis=0)
        holes, gains = state.labels == HOLE, best - own(state.value, state.labels)
        # The hole with most at stake chooses first, since its class may rule out the others' favourites.
        urge = jnp.where(holes, best - typical, jnp.where(held | holes.any() | (gains <= noise), -jnp.inf, gains))
        region = urge.argmax()
        fits = (row(state.blockers, region, 1) == 0) & kept
        label = jnp.argmax(jnp.where(fits, row(state.value, region, 1), -jnp.inf))
        found = row(urge, region) > -jnp.inf
        state = assign(problem, state, region, jnp.where(found, label, row(state.labels, region)))
        return state, jnp.where(found, steps_left - 1, 0)

    return jax.lax.while_loop(lambda carry: carry[1] > 0, step, (state, 8 * problem.real.sum()))[0]


def _unstick(problem: Problem, state: State, held: Bool[Array, " N"], label: Array) -> Move:
    """Forces on the holes the move's own class, or else the one with fewest rivals, sparing the held regions."""
    holes = state.labels == HOLE
    region = holes.argmax()
    against = clash(row(problem.relations, region, 1)[:, None], problem.forbidden[:, :, state.labels]) & held
    rivals = jnp.where(jnp.arange(len(state.value)) == label, 0, row(state.blockers, region, 1))
    cost = jnp.where(against.any(axis=1) | (row(problem.unary, region) == -jnp.inf), jnp.inf, rivals)
    return forcing(region, jnp.where(holes & (cost.min() < jnp.inf), cost.argmin(), HOLE))
