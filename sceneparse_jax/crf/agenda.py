"""Which move the default search makes next.

A seed is a region and a class whose bound on the gain is positive. Moves that are sure to gain come first, then
perturbations from the seeds that have the highest bounds and were tried least, and last the proposal of max-product.
"""

import enum
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from sceneparse_jax.crf.growth import LENGTH, SEEDS, Sets, grow, mask, no_sets
from sceneparse_jax.crf.messages import max_product
from sceneparse_jax.crf.moves import Move
from sceneparse_jax.crf.problem import Problem, live_classes
from sceneparse_jax.crf.state import HOLE, State, gain_bounds, own, rounding, row


class Kind(enum.IntEnum):
    """Who joins the seed in its new class. All before SURE are perturbations."""

    ALONE = 0
    GROWN = 1  # a set grown from it, to a random size
    NEIGHBOURS = 2  # its neighbours that may gain by it
    PREFERRING = 3  # every region whose unary prefers that class to its own
    RENAME = 4  # its whole class
    GROUP = 5  # one of the caller's groups that holds it, or else every region that may gain
    DROP = 6  # nobody, and its old class is dropped everywhere
    PATCH = 7  # nobody, and the regions of its old class around it choose afresh
    SURE = 8  # a grown set that shows a gain
    PROPOSED = 9  # a connected part of the proposal, in which classes may differ
    START = 10


# The odds of each kind of perturbation, for a seed that no rule holds back and for one that a rule does.
ODDS = np.array([[1, 8, 1, 1, 1, 1, 1, 8], [1, 3, 1, 1, 1, 0.5, 1, 2]], np.float32)
FREE_ATTEMPTS = 15  # those of seeds that no rule holds back seldom gain: growth and max-product cover them
FEW_BLOCKERS = 3  # regions that rule a seed out
MANY_CHANGES = 8  # regions that one perturbation changes
GROWN_CLASSES = 4  # sets are grown from the classes with a region's highest bounds only
REGROWTH_SHIFT = (
    0.02  # and grown again once its values shift by this share of its strength: dense graphs shift all a little
)
RANKING_COST, MESSAGE_COST = 10, 1000  # what ranking the seeds and passing messages cost, in updates of the tables


class Agenda(NamedTuple):
    bounds: Float[Array, "K N"]
    novelty: Float[Array, "K N"]  # falls from 1 as a seed, or one much like it, is tried
    ungrown: Bool[Array, "K N"]  # unblocked seeds that no set was grown from since their prospects changed
    sets: Sets  # the last grown; those with a gain are yet to be moved
    attempts: Int[Array, ""]  # perturbations left before giving up; -1 until the start is placed
    proposal: Int[Array, " N"]  # what is left to try of it, else HOLE
    proposal_due: Bool[Array, ""]


def effort(problem: Problem) -> Int[Array, ""]:
    """A small graph has few seeds and cheap moves, so it gets this many times the effort."""
    return 1 + 48 // problem.real.sum()


def new_agenda(problem: Problem) -> Agenda:
    ones = jnp.ones_like(problem.unary.T)
    no_proposal = jnp.full_like(problem.start, HOLE)
    return Agenda(0 * ones, ones, ones < 0, no_sets(), jnp.int32(-1), no_proposal, jnp.bool_(False))


def unfinished(agenda: Agenda) -> Bool[Array, ""]:
    sure_work = agenda.ungrown.any() | (agenda.sets.gain > 0).any()
    return sure_work | (agenda.attempts != 0) | agenda.proposal_due | (agenda.proposal != HOLE).any()


def next_move(
    problem: Problem, state: State, agenda: Agenda, start: Int[Array, " N"], draws: Float[Array, " 2"]
) -> tuple[Move, Array, Agenda, Float[Array, ""]]:
    """The move, its kind, the agenda without it, and the work of choosing it, in updates of the tables."""
    priority = agenda.bounds * agenda.novelty * jnp.where(state.blockers > 0, 1, 0.3)
    seed = priority.max(axis=0).argmax()
    label = row(priority, seed, 1).argmax()
    if_free, if_blocked = ODDS.cumsum(axis=1) / ODDS.sum(axis=1, keepdims=True)
    limits = jnp.where(row(row(state.blockers, label), seed) > 0, if_blocked, if_free)
    kind = (draws[0] >= limits[:-1]).sum()

    def from_seed(sets: Sets) -> Array:
        return (sets.members[:, 0] == seed) & (sets.label == label)

    def lacking(carry: tuple[Sets, Array, Array, Array]) -> Array:
        sets, ungrown, for_perturbation, _ = carry
        return (sets.gain.max() <= 0) & (
            ungrown.any() | (kind == Kind.GROWN) & ~for_perturbation & ~from_seed(sets).any()
        )

    def grow_more(carry: tuple[Sets, Array, Array, Array]) -> tuple[Sets, Array, Array, Array]:
        _, ungrown, _, batches = carry
        for_perturbation = ~ungrown.any()
        ranks, chosen = jax.lax.top_k(jnp.where(for_perturbation, priority, ungrown * agenda.bounds).ravel(), SEEDS)
        labels, seeds = jnp.divmod(chosen, ungrown.shape[1])
        sets = grow(problem, state, seeds, labels)
        sure = ~for_perturbation & (ranks > 0) & (sets.gain > rounding(problem, state)[seeds])
        sets = sets._replace(gain=jnp.where(sure, sets.gain, 0))
        return sets, ungrown.at[labels, seeds].set(False), for_perturbation, batches + 1

    carry = (agenda.sets, agenda.ungrown, jnp.bool_(False), jnp.int32(0))
    sets, ungrown, _, batches = jax.lax.while_loop(lacking, grow_more, carry)
    sure = sets.gain.max() > 0
    proposing = agenda.proposal_due & ~sure & (agenda.attempts == 0) & (agenda.proposal == HOLE).all()
    proposal = jax.lax.cond(proposing, lambda: max_product(problem, state), lambda: agenda.proposal)
    proposal = jnp.where(proposal == state.labels, HOLE, proposal)
    proposed, starting = ~sure & (proposal != HOLE).any(), agenda.attempts < 0

    best = jnp.where(sure, sets.gain, from_seed(sets)).argmax()
    size = jnp.maximum(row(sets.size, best), jnp.where(sure, 0, 1 + 8 ** draws[1]))
    kind = jnp.where(starting, Kind.START, jnp.where(sure, Kind.SURE, jnp.where(proposed, Kind.PROPOSED, kind)))
    seed = jnp.where(sure, row(sets.members, best)[0], jnp.where(proposed, (proposal != HOLE).argmax(), seed))
    label = jnp.where(sure, row(sets.label, best), label)

    alike = state.labels == row(state.labels, seed)
    alone = jnp.arange(len(alike)) == seed
    radius = jnp.where(kind == Kind.PATCH, 1 + (3 * draws[1]).astype(jnp.int32), proposed * len(alike))
    patch = _spread(problem, alone, jnp.where(proposed, proposal != HOLE, alike), radius)
    grown = mask(sets, best, size, len(alike))
    with_seed = _moved_with_seed(problem, state, kind, seed, label, row(agenda.bounds, label) > 0, grown, draws[1])
    target = jnp.where(proposed & patch, proposal, jnp.where(with_seed | alone, label, HOLE))
    dropped = jnp.where(kind == Kind.DROP, row(state.labels, seed), HOLE)
    move = Move(seed, jnp.where(starting, start, target), (kind == Kind.PATCH) & patch & ~alone, dropped)
    agenda = agenda._replace(
        ungrown=ungrown,
        sets=sets._replace(gain=jnp.where(jnp.arange(SEEDS) == best, 0, sets.gain)),
        attempts=jnp.maximum(agenda.attempts - (kind < Kind.SURE), 0),
        proposal=jnp.where(proposed & patch, HOLE, proposal),
        proposal_due=agenda.proposal_due & ~proposing,
    )
    work = RANKING_COST + batches * (RANKING_COST + SEEDS * LENGTH / live_classes(problem)) + proposing * MESSAGE_COST
    return move, kind, agenda, work.astype(jnp.float32)


def _moved_with_seed(
    problem: Problem, state: State, kind: Array, seed: Array, label: Array, may_gain: Array, grown: Array, draw: Array
) -> Bool[Array, " N"]:
    holders = row(problem.groups, seed, 1)
    # Multiples of the golden ratio spread evenly, so each group that holds the seed gets its turn.
    group = jnp.argmax(jnp.where(holders, (jnp.arange(len(holders)) * 0.618034 + draw) % 1, -1))
    return problem.real & (
        ((kind == Kind.GROWN) | (kind == Kind.SURE)) & grown
        | (kind == Kind.NEIGHBOURS) & row(problem.adjacency, seed) & may_gain
        | (kind == Kind.PREFERRING) & (row(problem.unary, label, 1) > own(problem.unary.T, state.labels))
        | (kind == Kind.RENAME) & (state.labels == row(state.labels, seed))
        | (kind == Kind.GROUP) & jnp.where(row(holders, group), row(problem.groups, group), may_gain)
    )


def _spread(problem: Problem, patch: Bool[Array, " N"], within: Bool[Array, " N"], radius: Array) -> Bool[Array, " N"]:
    def widen(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        patch, left = carry
        wider = patch | (problem.adjacency & patch).any(axis=1) & within
        return wider, jnp.where((wider != patch).any(), left - 1, 0)

    return jax.lax.while_loop(lambda carry: carry[1] > 0, widen, (patch, radius))[0]


def after_perturbation(agenda: Agenda, move: Move, kind: Array, old: State, outcome: State) -> Agenda:
    """Marks down the seed, its region's other seeds, and those of its class that the perturbation carried along."""
    classes, regions = map(jnp.arange, agenda.bounds.shape)
    label, here = row(move.target, move.seed), regions == move.seed
    # A seed with few blockers may well gain in a small move, though it was part of a large one that lost.
    lost_in_large_move = (row(old.blockers, label) <= FEW_BLOCKERS) & (
        (outcome.labels != old.labels).sum() > MANY_CHANGES
    )
    same_class = jnp.where(here, 0.3, jnp.where((outcome.labels == label) & ~lost_in_large_move, 0.5, 1))
    decay = jnp.where((classes == label)[:, None], same_class, jnp.where(here, 0.7, 1))
    return agenda._replace(novelty=agenda.novelty * jnp.where(kind < Kind.SURE, decay, 1))


def after_change(
    problem: Problem, agenda: Agenda, kind: Array, old: State, new: State, better: Array, patience: int
) -> Agenda:
    """Renews what the change of state has put out of date. The more the rules hold back, the more attempts follow."""
    bounds, moved = gain_bounds(problem, new), new.labels != old.labels
    changed = (jnp.abs(new.value - old.value) > REGROWTH_SHIFT * problem.strength).any(axis=0) | moved
    free = (bounds > 0) & (new.blockers == 0)
    attempts = 2 * ((bounds > 0) & ~free).sum() + jnp.minimum(free.sum(), FREE_ATTEMPTS)
    attempts = jnp.minimum(attempts * effort(problem), patience)
    attempts = jnp.where((new.labels == HOLE).any(), 10 * patience, attempts)
    ranked = jnp.where(free, bounds, 0)
    bar = jax.lax.fori_loop(
        0,
        GROWN_CLASSES,
        lambda _, bar: jnp.where(ranked < bar, ranked, 0).max(axis=0),
        jnp.full_like(bounds[0], jnp.inf),
    )
    refreshed = jnp.sqrt(agenda.novelty * jnp.sqrt(agenda.novelty))  # the power 3/4, at far less cost than `**`
    return agenda._replace(
        bounds=bounds,
        novelty=jnp.where(better, jnp.where(moved, 1, refreshed), agenda.novelty),
        ungrown=free & (bounds >= bar) & (agenda.ungrown | changed | (old.blockers > 0)),
        sets=agenda.sets._replace(gain=jnp.where(moved[agenda.sets.members[:, 0]], 0, agenda.sets.gain)),
        attempts=jnp.where(better, attempts, agenda.attempts),
        proposal_due=agenda.proposal_due | (kind < Kind.SURE) | (kind == Kind.START),
    )
