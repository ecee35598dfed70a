"""The beam search of Roy and Todorovic (2014), with its own moves. A beam of B has 2B successors per parent."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Key

from sceneparse_jax.crf.components import Layout, admits_class, connected, gain_of_class, lay_out, on_border
from sceneparse_jax.crf.problem import Problem, evaluate, obeys
from sceneparse_jax.crf.settings import Settings
from sceneparse_jax.crf.starts import likeliest_labellings, random_labellings, repaired_starts
from sceneparse_jax.precision import dot

DEPTHS = 32  # rounds of random numbers, drawn once; each start shifts them all by numbers of its own
SAME = 1e-6  # scores closer than this share of their size are taken for one state


def paper_search(
    key: Key[Array, ""], problem: Problem, settings: Settings, likeliest: bool = False
) -> Int[Array, " N"]:
    """The best outcome of a search from each start. With `likeliest`, this is baseline B4."""
    start_key, repair_key, draw_key, shift_key = jax.random.split(key, 4)
    draws = jax.random.uniform(draw_key, (DEPTHS, 3, settings.width, 2 * settings.width), jnp.float32)
    if settings.random_starts:
        starts = random_labellings(start_key, problem, settings.starts)
    else:
        starts = likeliest_labellings(problem.likelihood, settings.starts).at[0].set(problem.start)
    problem, layout = problem._replace(offset=jnp.float32(0)), lay_out(problem)

    def run(arguments: tuple[Array, Array]) -> tuple[Array, Array]:
        shift, start = arguments
        return descend((draws + shift) % 1, problem, layout, start, settings, likeliest)

    shifts = jax.random.uniform(shift_key, (settings.starts, 3, 1, 1), jnp.float32)
    labels, scores = jax.lax.map(run, (shifts, repaired_starts(repair_key, problem, starts)))
    return labels[scores.argmax()]


def descend(
    draws: Array, problem: Problem, layout: Layout, start: Int[Array, " N"], settings: Settings, likeliest: bool
) -> tuple[Int[Array, " N"], Float[Array, ""]]:
    """One search tree. Returns its best leaf and that leaf's score, which is -inf if the start breaks a rule."""
    width = settings.width

    def deepen(carry: tuple[Array, Array, Array, Array]) -> tuple[Array, Array, Array, Array]:
        labels, scores, depth, idle = carry
        sets, targets, gains = successors(problem, layout, labels, draws[depth % DEPTHS], likeliest)
        parents = jnp.repeat(scores, 2 * width)
        totals = jnp.where(gains > SAME * jnp.abs(parents), parents + gains, -jnp.inf)
        new_labels, new_scores = _select(problem, labels, scores, sets, targets, totals)
        return new_labels, new_scores, depth + 1, jnp.where(new_scores.max() > scores.max(), 0, idle + 1)

    root = evaluate(problem, start)
    # Every place begins as the root, so that it gets a whole round of successors; equal states then give way.
    scores = jnp.full(width, jnp.where(root.feasible, root.score, -jnp.inf))
    carry = (jnp.tile(start, (width, 1)), scores, jnp.int32(0), jnp.int32(0))
    labels, scores, *_ = jax.lax.while_loop(lambda carry: carry[3] < settings.rounds, deepen, carry)
    return labels[scores.argmax()], scores.max()


def successors(
    problem: Problem, layout: Layout, labels: Int[Array, "B N"], draws: Float[Array, "3 B S"], likeliest: bool
) -> tuple[Bool[Array, "B*S N"], Int[Array, "B*S #N"], Float[Array, " B*S"]]:
    """Draws S moves of each parent: their sets, the classes that those take, and their gains.

    A draw is a region on a border between labels, a neighbour across that border, and a threshold that leaves the
    two in one subgraph. These are the paper's moves, less the draws that have no neighbour to copy.
    """
    seeds = _draw(on_border(layout, labels)[:, None], draws[0]).ravel()
    parents = jnp.repeat(labels, draws.shape[2], axis=0)
    lanes = jnp.arange(len(seeds))
    old = parents[lanes, seeds]
    alike = parents == old[:, None]
    across = problem.adjacency[seeds] & ~alike
    neighbours = _draw(across, draws[1].ravel())
    thresholds = draws[2].ravel() * layout.levels[seeds, neighbours]
    sets = connected(layout, seeds, alike & (layout.levels[seeds] >= thresholds[:, None]))
    if likeliest:
        best = jnp.where(problem.unary > -jnp.inf, problem.likelihood, -jnp.inf).argmax(axis=1).astype(jnp.int32)
        by_parent = sets.reshape(*draws.shape[1:], -1).astype(jnp.float32)
        gains = jax.vmap(_gain_of_targets, (None, None, 0, 0))(problem, best, labels, by_parent)
        return sets, jnp.broadcast_to(best, sets.shape), gains.ravel()
    new = parents[lanes, neighbours]
    gains = gain_of_class(problem, parents, sets, old, new)
    return sets, new[:, None], jnp.where(across[lanes, neighbours], gains, -jnp.inf)


def _draw(options: Bool[Array, "... N"], draws: Float[Array, "..."]) -> Int[Array, "..."]:
    """One of the true places of each row, each as likely. Counts in words of 32, which beats a running sum."""
    size = options.shape[-1]
    padded = jnp.pad(options, [(0, 0)] * (options.ndim - 1) + [(0, -size % 32)])
    places = jnp.arange(32, dtype=jnp.uint32)
    words = (padded.reshape(*options.shape[:-1], -1, 32).astype(jnp.uint32) << places).sum(axis=-1, dtype=jnp.uint32)
    counts = jax.lax.population_count(words).astype(jnp.int32)
    ends = counts.cumsum(axis=-1)
    rank = (draws * ends[..., -1]).astype(jnp.int32)[..., None]
    before, here = ends <= rank, (ends > rank) & (ends - counts <= rank)
    word = jnp.where(here, words, 0).sum(axis=-1, keepdims=True, dtype=jnp.uint32)
    rank -= jnp.where(before, counts, 0).sum(axis=-1, keepdims=True)
    place = (jax.lax.population_count(word << (31 - places)).astype(jnp.int32) <= rank).sum(axis=-1)
    return jnp.where(ends[..., -1] > 0, 32 * before.sum(axis=-1) + place, 0)


def _gain_of_targets(problem: Problem, targets: Array, labels: Array, sets: Float[Array, "S N"]) -> Float[Array, " S"]:
    """The change of score when each region of a set takes its own target: a quadratic in the set."""

    def bonds(first: Array, second: Array) -> Array:
        return jnp.where(first[:, None] == second, problem.affinity, 0)

    regions = jnp.arange(len(labels))
    one_moves = bonds(targets, labels) - bonds(labels, labels)
    linear = problem.unary[regions, targets] - problem.unary[regions, labels] + one_moves.sum(axis=1)
    both_move = (bonds(targets, targets) - bonds(labels, labels) - one_moves - one_moves.T) / 2
    return (sets * (linear + dot(sets, both_move))).sum(axis=1)


def _select(
    problem: Problem, labels: Array, scores: Array, sets: Array, targets: Array, totals: Array
) -> tuple[Int[Array, "B N"], Float[Array, " B"]]:
    """The best B of the parents and their distinct successors. Only those that would get in face the rules."""
    per_parent = len(totals) // len(scores)

    def admit(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        kept, kept_scores, totals = carry
        best = totals.argmax()
        total = totals[best]
        child = jnp.where(sets[best], targets[best], labels[best // per_parent])
        fresh = (kept != child).any(axis=1).all()
        lawful = (
            admits_class(problem, child, sets[best], targets[best, 0])
            if targets.shape[1] == 1
            else obeys(problem, child)
        )
        taken = (jnp.arange(len(kept)) == kept_scores.argmin()) & fresh & lawful
        totals = jnp.where(totals >= total - SAME * jnp.abs(total), -jnp.inf, totals)
        return jnp.where(taken[:, None], child, kept), jnp.where(taken, total, kept_scores), totals

    return jax.lax.while_loop(lambda carry: carry[2].max() > carry[1].min(), admit, (labels, scores, totals))[:2]
