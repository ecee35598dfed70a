"""The default search: a beam of labellings that differ widely, each climbed in its turn."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Key

from sceneparse_jax.crf.agenda import (
    Agenda,
    after_change,
    after_perturbation,
    effort,
    new_agenda,
    next_move,
    unfinished,
)
from sceneparse_jax.crf.moves import apply
from sceneparse_jax.crf.problem import Problem, live_classes, one_class
from sceneparse_jax.crf.settings import Settings
from sceneparse_jax.crf.state import HOLE, State, empty, gain, rounding, row, score

DRAWS = 1024  # made at once and used in rotation: drawing inside the loop would cost as much as a small move
# The most work, for each unit of `patience`, is the larger of these two. Only large graphs reach it.
CELLS = 4e7  # of the tables, updated
UPDATES_PER_REGION = 0.15
NEAR = 0.15  # labellings that differ in a smaller share of the regions compete for one place in the beam
REACH = 0.2  # a labelling is climbed if it trails the best by less than this share of what the rules withhold


class Beam(NamedTuple):
    """B labellings within the rules."""

    labels: Int[Array, "B N"]
    scores: Float[Array, " B"]  # -inf for an empty place
    climbed: Bool[Array, " B"]


class Climb(NamedTuple):
    state: State
    agenda: Agenda
    beam: Beam
    moves: Int[Array, ""]  # made in the whole search
    work: Float[Array, ""]  # done in the whole search, in updates of the tables


def beam_search(key: Key[Array, ""], problem: Problem, settings: Settings) -> Int[Array, " N"]:
    """Climbs from the start, then from each promising labelling that a climb passed by."""
    draws = jax.random.uniform(key, (DRAWS, 2), jnp.float32)
    most_moves = 4 * problem.real.sum() + 3 * settings.beam * settings.patience
    size = problem.real.sum()
    most_work = settings.patience * jnp.maximum(CELLS / (size * live_classes(problem)), UPDATES_PER_REGION * size)

    def affordable(climb: Climb) -> Array:
        return (climb.moves < most_moves) & (climb.work < most_work)

    def expand(carry: tuple[Beam, Array, Array, Array, Array]) -> tuple[Beam, Array, Array, Array, Array]:
        beam, start, moves, work, _ = carry
        state, agenda, beam, moves, work = climb = jax.lax.while_loop(
            lambda climb: unfinished(climb.agenda) & affordable(climb),
            lambda climb: _step(problem, settings, climb, start, row(draws, climb.moves % DRAWS)),
            Climb(empty(problem), new_agenda(problem), beam, moves, work),
        )
        withheld = jnp.where(state.blockers > 0, agenda.bounds, 0).max(axis=0).sum()
        waiting = jnp.where(beam.climbed, -jnp.inf, beam.scores)
        place = waiting.argmax()
        worthwhile = waiting[place] > beam.scores.max() - REACH * effort(problem) * withheld
        beam = beam._replace(climbed=beam.climbed.at[place].set(True))
        return beam, beam.labels[place], moves, work, worthwhile & affordable(climb)

    fallback, fallback_score = one_class(problem)
    first = jnp.arange(settings.beam) == 0
    labels = jnp.where(first[:, None] & (fallback_score > -jnp.inf), fallback, problem.start)
    beam = Beam(labels, jnp.where(first, fallback_score, -jnp.inf), jnp.zeros_like(first))
    carry = (beam, problem.start, jnp.int32(0), jnp.float32(0), jnp.bool_(True))
    beam, *_ = jax.lax.while_loop(lambda carry: carry[4], expand, carry)
    return beam.labels[beam.scores.argmax()]


def _step(problem: Problem, settings: Settings, climb: Climb, start: Int[Array, " N"], draws: Array) -> Climb:
    """Makes one move, shows its outcome to the beam, and goes on from it if it is better."""
    state = climb.state
    move, kind, agenda, choosing = next_move(problem, state, climb.agenda, start, draws)
    new = apply(problem, state, move)
    holes, new_holes = (state.labels == HOLE).sum(), (new.labels == HOLE).sum()
    gained = gain(state, new) > jnp.where(new.labels != state.labels, rounding(problem, state), 0).sum()
    better = (new_holes < holes) | (new_holes == holes) & gained
    agenda = after_perturbation(agenda, move, kind, state, new)
    state, agenda = jax.lax.cond(
        # While there are holes, a move that only shifts them is taken too: they may be easier to fill elsewhere.
        better | (holes > 0) & (new_holes == holes),
        lambda: (new, after_change(problem, agenda, kind, state, new, better, settings.patience)),
        lambda: (state, agenda),
    )
    work = climb.work + choosing + (new.updates - climb.state.updates)
    return Climb(state, agenda, _offer(problem, climb.beam, new, better), climb.moves + 1, work)


def _offer(problem: Problem, beam: Beam, state: State, climbing: Array) -> Beam:
    """A labelling takes the place of the best one near it, or failing that of the worst, if it beats that one."""
    total = score(problem, state)
    distance = (beam.labels != state.labels).sum(axis=1)
    near = (distance <= NEAR * problem.real.sum()) & (beam.scores > -jnp.inf)
    place = jnp.where(near.any(), jnp.where(near, beam.scores, -jnp.inf).argmax(), beam.scores.argmin())
    here = jnp.arange(len(near)) == place
    taken = here & (total > beam.scores) & ~(near & (distance == 0))
    return Beam(
        jnp.where(taken[:, None], state.labels, beam.labels),
        jnp.where(taken, total, beam.scores),
        jnp.where(taken, climbing, beam.climbed | climbing & (distance == 0)),
    )
