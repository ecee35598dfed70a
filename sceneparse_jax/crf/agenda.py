"""Which move the default search makes next.

A seed is a region and a class that it has hope of gaining by. Moves that are sure to gain come first, then trials
from the most hopeful seeds that are least tried, and last the advice of message passing.
"""

import enum
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from sceneparse_jax.crf.growth import LENGTH, SEEDS, Sets, grow, mask, no_sets
from sceneparse_jax.crf.messages import advise
from sceneparse_jax.crf.moves import Move
from sceneparse_jax.crf.problem import Problem, live_classes
from sceneparse_jax.crf.state import HOLE, State, hope, own, rounding, row


class Kind(enum.IntEnum):
    """Who joins the seed in its new class. All before SURE are trials."""

    ALONE = 0
    GROWN = 1  # a set grown from it, to a random size
    NEIGHBOURS = 2  # its hopeful neighbours
    KEEN = 3  # every region whose unary prefers that class to its own
    RENAME = 4  # its whole class
    GROUP = 5  # one of the caller's groups that holds it, or else every hopeful region
    DROP = 6  # nobody, and its old class is dropped everywhere
    PATCH = 7  # nobody, and the regions of its old class around it choose afresh
    SURE = 8  # a grown set that shows a gain
    ADVISED = 9  # a connected part of the advice, in which classes may differ
    START = 10


# The odds of each kind of trial, for a seed that no rule holds back and for one that a rule does.
ODDS = np.array([[1, 8, 1, 1, 1, 1, 1, 8], [1, 3, 1, 1, 1, 0.5, 1, 2]], np.float32)
FREE_TRIALS = 15  # those of seeds that no rule holds back seldom gain: growth and advice have seen to them
FEW_RIVALS = 3  # regions that rule a seed out
CROWD = 8  # regions that one trial changes
GROWN_CLASSES = 4  # sets are grown from a region's most hopeful classes only
STIR = 0.02  # and grown again once its values shift by this share of its strength: dense graphs shift all a little
CHOOSING, ADVISING = 10, 1000  # what ranking the seeds and passing messages cost, in updates of the tables


class Agenda(NamedTuple):
    hopes: Float[Array, "K N"]
    novelty: Float[Array, "K N"]  # falls from 1 as a seed, or one much like it, is tried
    ungrown: Bool[Array, "K N"]  # unblocked seeds that no set was grown from since their prospects changed
    sets: Sets  # the last grown; those with a gain are yet to be moved
    trials: Int[Array, ""]  # left before giving up; -1 until the start is placed
    advice: Int[Array, " N"]  # what is left to try of it, else HOLE
    advice_due: Bool[Array, ""]


def thoroughness(problem: Problem) -> Int[Array, ""]:
    """A small graph has few seeds and cheap moves, so it gets this many times the effort."""
    return 1 + 48 // problem.real.sum()


def new_agenda(problem: Problem) -> Agenda:
    ones = jnp.ones_like(problem.unary.T)
    no_advice = jnp.full_like(problem.start, HOLE)
    return Agenda(0 * ones, ones, ones < 0, no_sets(), jnp.int32(-1), no_advice, jnp.bool_(False))


def unfinished(agenda: Agenda) -> Bool[Array, ""]:
    sure_work = agenda.ungrown.any() | (agenda.sets.gain > 0).any()
    return sure_work | (agenda.trials != 0) | agenda.advice_due | (agenda.advice != HOLE).any()


def next_move(
    problem: Problem, state: State, agenda: Agenda, start: Int[Array, " N"], draws: Float[Array, " 2"]
) -> tuple[Move, Array, Agenda, Float[Array, ""]]:
    """The move, its kind, the agenda without it, and the work of choosing it, in updates of the tables."""
    priority = agenda.hopes * agenda.novelty * jnp.where(state.blockers > 0, 1, 0.3)
    seed = priority.max(axis=0).argmax()
    label = row(priority, seed, 1).argmax()
    if_free, if_blocked = ODDS.cumsum(axis=1) / ODDS.sum(axis=1, keepdims=True)
    limits = jnp.where(row(row(state.blockers, label), seed) > 0, if_blocked, if_free)
    kind = (draws[0] >= limits[:-1]).sum()

    def from_seed(sets: Sets) -> Array:
        return (sets.members[:, 0] == seed) & (sets.label == label)

    def lacking(carry: tuple[Sets, Array, Array, Array]) -> Array:
        sets, ungrown, for_trials, _ = carry
        return (sets.gain.max() <= 0) & (ungrown.any() | (kind == Kind.GROWN) & ~for_trials & ~from_seed(sets).any())

    def grow_more(carry: tuple[Sets, Array, Array, Array]) -> tuple[Sets, Array, Array, Array]:
        _, ungrown, _, batches = carry
        for_trials = ~ungrown.any()
        ranks, chosen = jax.lax.top_k(jnp.where(for_trials, priority, ungrown * agenda.hopes).ravel(), SEEDS)
        labels, seeds = jnp.divmod(chosen, ungrown.shape[1])
        sets = grow(problem, state, seeds, labels)
        sure = ~for_trials & (ranks > 0) & (sets.gain > rounding(problem, state)[seeds])
        sets = sets._replace(gain=jnp.where(sure, sets.gain, 0))
        return sets, ungrown.at[labels, seeds].set(False), for_trials, batches + 1

    carry = (agenda.sets, agenda.ungrown, jnp.bool_(False), jnp.int32(0))
    sets, ungrown, _, batches = jax.lax.while_loop(lacking, grow_more, carry)
    sure = sets.gain.max() > 0
    asking = agenda.advice_due & ~sure & (agenda.trials == 0) & (agenda.advice == HOLE).all()
    advice = jax.lax.cond(asking, lambda: advise(problem, state), lambda: agenda.advice)
    advice = jnp.where(advice == state.labels, HOLE, advice)
    advised, starting = ~sure & (advice != HOLE).any(), agenda.trials < 0

    best = jnp.where(sure, sets.gain, from_seed(sets)).argmax()
    size = jnp.maximum(row(sets.size, best), jnp.where(sure, 0, 1 + 8 ** draws[1]))
    kind = jnp.where(starting, Kind.START, jnp.where(sure, Kind.SURE, jnp.where(advised, Kind.ADVISED, kind)))
    seed = jnp.where(sure, row(sets.members, best)[0], jnp.where(advised, (advice != HOLE).argmax(), seed))
    label = jnp.where(sure, row(sets.label, best), label)

    alike = state.labels == row(state.labels, seed)
    alone = jnp.arange(len(alike)) == seed
    radius = jnp.where(kind == Kind.PATCH, 1 + (3 * draws[1]).astype(jnp.int32), advised * len(alike))
    patch = _spread(problem, alone, jnp.where(advised, advice != HOLE, alike), radius)
    grown = mask(sets, best, size, len(alike))
    company = _company(problem, state, kind, seed, label, row(agenda.hopes, label) > 0, grown, draws[1])
    target = jnp.where(advised & patch, advice, jnp.where(company | alone, label, HOLE))
    dropped = jnp.where(kind == Kind.DROP, row(state.labels, seed), HOLE)
    move = Move(seed, jnp.where(starting, start, target), (kind == Kind.PATCH) & patch & ~alone, dropped)
    agenda = agenda._replace(
        ungrown=ungrown,
        sets=sets._replace(gain=jnp.where(jnp.arange(SEEDS) == best, 0, sets.gain)),
        trials=jnp.maximum(agenda.trials - (kind < Kind.SURE), 0),
        advice=jnp.where(advised & patch, HOLE, advice),
        advice_due=agenda.advice_due & ~asking,
    )
    work = CHOOSING + batches * (CHOOSING + SEEDS * LENGTH / live_classes(problem)) + asking * ADVISING
    return move, kind, agenda, work.astype(jnp.float32)


def _company(
    problem: Problem, state: State, kind: Array, seed: Array, label: Array, hopeful: Array, grown: Array, draw: Array
) -> Bool[Array, " N"]:
    holders = row(problem.groups, seed, 1)
    # Multiples of the golden ratio spread evenly, so each group that holds the seed gets its turn.
    group = jnp.argmax(jnp.where(holders, (jnp.arange(len(holders)) * 0.618034 + draw) % 1, -1))
    return problem.real & (
        ((kind == Kind.GROWN) | (kind == Kind.SURE)) & grown
        | (kind == Kind.NEIGHBOURS) & row(problem.adjacency, seed) & hopeful
        | (kind == Kind.KEEN) & (row(problem.unary, label, 1) > own(problem.unary.T, state.labels))
        | (kind == Kind.RENAME) & (state.labels == row(state.labels, seed))
        | (kind == Kind.GROUP) & jnp.where(row(holders, group), row(problem.groups, group), hopeful)
    )


def _spread(problem: Problem, patch: Bool[Array, " N"], within: Bool[Array, " N"], radius: Array) -> Bool[Array, " N"]:
    def widen(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        patch, left = carry
        wider = patch | (problem.adjacency & patch).any(axis=1) & within
        return wider, jnp.where((wider != patch).any(), left - 1, 0)

    return jax.lax.while_loop(lambda carry: carry[1] > 0, widen, (patch, radius))[0]


def after_trial(agenda: Agenda, move: Move, kind: Array, old: State, outcome: State) -> Agenda:
    """Marks down the seed, its region's other seeds, and those of its class that the trial carried along."""
    classes, regions = map(jnp.arange, agenda.hopes.shape)
    label, here = row(move.target, move.seed), regions == move.seed
    # A seed with few rivals may well gain in a small move, though it was part of a large one that lost.
    lost_in_crowd = (row(old.blockers, label) <= FEW_RIVALS) & ((outcome.labels != old.labels).sum() > CROWD)
    same_class = jnp.where(here, 0.3, jnp.where((outcome.labels == label) & ~lost_in_crowd, 0.5, 1))
    decay = jnp.where((classes == label)[:, None], same_class, jnp.where(here, 0.7, 1))
    return agenda._replace(novelty=agenda.novelty * jnp.where(kind < Kind.SURE, decay, 1))


def after_change(
    problem: Problem, agenda: Agenda, kind: Array, old: State, new: State, better: Array, patience: int
) -> Agenda:
    """Renews what the change of state has put out of date. The more the rules hold back, the more trials follow."""
    hopes, moved = hope(problem, new), new.labels != old.labels
    changed = (jnp.abs(new.value - old.value) > STIR * problem.strength).any(axis=0) | moved
    free = (hopes > 0) & (new.blockers == 0)
    trials = 2 * ((hopes > 0) & ~free).sum() + jnp.minimum(free.sum(), FREE_TRIALS)
    trials = jnp.minimum(trials * thoroughness(problem), patience)
    trials = jnp.where((new.labels == HOLE).any(), 10 * patience, trials)
    ranked = jnp.where(free, hopes, 0)
    bar = jax.lax.fori_loop(
        0,
        GROWN_CLASSES,
        lambda _, bar: jnp.where(ranked < bar, ranked, 0).max(axis=0),
        jnp.full_like(hopes[0], jnp.inf),
    )
    refreshed = jnp.sqrt(agenda.novelty * jnp.sqrt(agenda.novelty))  # the power 3/4, at far less cost than `**`
    return agenda._replace(
        hopes=hopes,
        novelty=jnp.where(better, jnp.where(moved, 1, refreshed), agenda.novelty),
        ungrown=free & (hopes >= bar) & (agenda.ungrown | changed | (old.blockers > 0)),
        sets=agenda.sets._replace(gain=jnp.where(moved[agenda.sets.members[:, 0]], 0, agenda.sets.gain)),
        trials=jnp.where(better, trials, agenda.trials),
        advice_due=agenda.advice_due | (kind < Kind.SURE) | (kind == Kind.START),
    )
