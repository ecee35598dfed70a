"""The default search."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from sceneparse_jax.crf.moves import Move, apply, propose
from sceneparse_jax.crf.problem import clash
from sceneparse_jax.crf.state import HOLE, empty, own, row

DRAWS = 1024


def beam_search(key, problem, settings):
    size, classes = problem.unary.shape
    unary = problem.unary.T
    draws = jax.random.uniform(key, (DRAWS, 2))
    finite = jnp.isfinite(unary)
    floor = jnp.where(finite, unary, 0).sum(0) / jnp.maximum(finite.sum(0), 1)
    slack = jnp.abs(problem.affinity).sum(1)
    tolerance = 1e-5 * slack

    def worth(state):
        return (own(state.value, state.labels) + own(unary, state.labels)) / 2

    def hope(state):
        plain = unary - own(unary, state.labels)
        hope = (plain + state.value - own(state.value, state.labels) + slack) / 2
        hope = jnp.where(state.labels == HOLE, 1e30, hope)
        return jnp.where(
            finite & (jnp.arange(classes)[:, None] != state.labels) & problem.real & (hope > tolerance), hope, 0
        )

    def offer(pool, state):
        labels, scores, done = pool
        score = jnp.where((state.labels == HOLE).any(), -jnp.inf, worth(state).sum())
        near = (labels != state.labels).sum(1) <= 0.15 * problem.real.sum()
        near &= scores > -jnp.inf
        slot = jnp.where(near.any(), jnp.argmax(jnp.where(near, scores, -jnp.inf)), jnp.argmin(scores))
        take = (jnp.arange(len(scores)) == slot) & (score > scores + 1e-6 * jnp.abs(score)) & (labels != state.labels).any(1)
        return jnp.where(take[:, None], state.labels, labels), jnp.where(take, score, scores), done & ~take, take

    def expand(carry):
        pool, _, count, start = carry
        blank = empty(problem)

        def step(carry):
            state, hopes, tried, pool, idle, count, _ = carry
            priority = hopes * tried
            seed = jnp.argmax(priority.max(0))
            label = jnp.argmax(row(priority, seed, 1))
            move = propose(problem, state, seed, label, row(draws, count % DRAWS))
            fresh = idle < 0
            move = Move(move.seed, jnp.where(fresh, start, move.target), jnp.where(fresh, HOLE, move.dropped))
            new = apply(problem, state, move, floor, tolerance)
            filled = (state.labels == HOLE).sum() - (new.labels == HOLE).sum()
            moved = new.labels != state.labels
            gain = jnp.where(moved, sum(own(v, new.labels) - own(v, state.labels) for v in (state.value, new.value)), 0).sum() / 2
            better = fresh | (filled > 0) | ((filled == 0) & (gain > jnp.where(moved, tolerance, 0).sum()))
            *pool, take = offer(pool, new)
            pool[2] = pool[2] | (take & better)
            here = jnp.arange(size) == seed
            same = (jnp.arange(classes) == label)[:, None]
            tried = tried * jnp.where(
                same, jnp.where(here, 0.3, jnp.where(moved & (new.labels == label), 0.5, 1)), jnp.where(here, 0.7, 1)
            )
            stuck = (state.labels == HOLE).any() & (filled == 0)
            state, hopes, tried = jax.lax.cond(
                better | stuck,
                lambda: (new, hope(new), jnp.where(stuck, tried, jnp.where(moved, 1, tried**0.8))),
                lambda: (state, hopes, tried),
            )
            return (
                state,
                hopes,
                tried,
                tuple(pool),
                jnp.where(better & ~stuck, 0, idle + 1),
                count + 1,
                fresh | (row(priority, seed, 1).max() > 0),
            )

        carry = (blank, jnp.zeros_like(unary), jnp.ones_like(unary), pool, -1, count, True)
        state, _, _, pool, _, count, _ = jax.lax.while_loop(lambda c: c[-1] & (c[4] < settings.patience) & (c[5] < 50 * size + 50 * settings.patience), step, carry)
        labels, scores, done = pool
        slot = jnp.argmax(jnp.where(done, -jnp.inf, scores))
        return (labels, scores, done | (jnp.arange(len(done)) == slot)), ~done.all() & (count < 50 * size + 50 * settings.patience), count, labels[slot]

    alone = ~clash(
        jnp.bitwise_or.reduce(problem.relations, axis=(1, 2))[:, None],
        jnp.diagonal(problem.forbidden, axis1=1, axis2=2),
    )
    totals = jnp.where(alone, jnp.where(problem.real, unary, 0).sum(1) + problem.affinity.sum() / 2, -jnp.inf)
    first = jnp.arange(settings.beam) == 0
    scores = jnp.where(first, totals.max(), -jnp.inf)
    labels = jnp.where(
        first[:, None] & (totals.max() > -jnp.inf), jnp.where(problem.real, jnp.argmax(totals), 0), problem.start
    )
    pool = labels, scores, scores == -jnp.inf
    pool, _, count, _ = jax.lax.while_loop(lambda c: c[1], expand, (pool, True, 0, problem.start))
    return pool[0][jnp.argmax(pool[1])]
