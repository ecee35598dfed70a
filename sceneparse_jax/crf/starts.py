"""Where the paper's searches begin."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Key

from sceneparse_jax.crf.moves import apply, forcing
from sceneparse_jax.crf.problem import Problem, one_class
from sceneparse_jax.crf.state import HOLE, empty

PRIORITY_NOISE = 1.5  # the deviation of its logarithm


def likeliest_labellings(likelihood: Float[Array, "N K"], count: int) -> Int[Array, "count N"]:
    """The `count` likeliest, in order, for independent regions. If there are fewer, the first fills the rest."""
    size, classes = likelihood.shape

    def extend(totals: Array, scores: Array) -> tuple[Array, Array]:
        extended = (totals[:, None] + scores).ravel()
        totals, chosen = jax.lax.top_k(extended, count)
        # `chosen[0]` is the same place, but slicing it makes XLA sort everything.
        return totals, jnp.where(totals > -jnp.inf, chosen, extended.argmax().astype(jnp.int32))

    def trace_back(ranks: Array, chosen: Array) -> tuple[Array, Array]:
        return jnp.divmod(chosen[ranks], classes)

    ranks = jnp.arange(count, dtype=jnp.int32)
    _, choices = jax.lax.scan(extend, jnp.where(ranks == 0, jnp.float32(0), -jnp.inf), likelihood, length=size)
    return jax.lax.scan(trace_back, ranks, choices, reverse=True)[1].T


def random_labellings(key: Key[Array, ""], problem: Problem, count: int) -> Int[Array, "count N"]:
    """Each region takes any class that it is not banned from."""
    allowed = jnp.cumsum(problem.unary > -jnp.inf, axis=1)
    draws = jax.random.uniform(key, (len(allowed), count), jnp.float32).T  # regions lead, so padding shifts no draw
    return (allowed > draws[..., None] * allowed[:, -1:]).argmax(axis=2).astype(jnp.int32)


def repair(problem: Problem, labels: Int[Array, " N"], priority: Float[Array, " K"] | float = 1.0) -> Int[Array, " N"]:
    """Keeps what the rules allow of a labelling. The other regions take their best allowed class.

    Classes keep their regions in turn, by how many they have times their `priority`, so that a speck of one cannot
    rule out a large area of another. If that fails, one class everywhere is returned, which itself may break a rule.
    """
    allowed = problem.unary > -jnp.inf
    wanted = (jnp.arange(allowed.shape[1]) == labels[:, None]) & allowed
    claim = wanted.sum(axis=0, where=problem.real[:, None]) * priority
    turn = (claim[:, None] > claim).sum(axis=1)
    # `apply` fills first the region whose best class stands out most, so each turn must outweigh all other scores.
    others = problem.unary / (1 - problem.unary.min(where=allowed, initial=0))
    unary = jnp.where(wanted, 2.0 * (1 + turn), others)
    plain = problem._replace(unary=unary, affinity=0 * problem.affinity, strength=0 * problem.strength)
    repaired = apply(plain, empty(plain), forcing(jnp.int32(0), jnp.full_like(labels, HOLE))).labels
    return jnp.where((repaired == HOLE).any(), one_class(problem)[0], repaired)


def repaired_starts(key: Key[Array, ""], problem: Problem, starts: Int[Array, "S N"]) -> Int[Array, "S N"]:
    """All but the first are repaired with random priorities, or these nearly alike labellings would end as one."""
    priority = jnp.exp(PRIORITY_NOISE * jax.random.normal(key, (problem.unary.shape[1], len(starts))).T).at[0].set(1)
    return jax.lax.map(lambda pair: repair(problem, *pair), (starts, priority))
