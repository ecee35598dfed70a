"""Where the paper's searches begin."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Key

from sceneparse_jax.crf.moves import apply, forcing
from sceneparse_jax.crf.problem import Problem, one_class
from sceneparse_jax.crf.state import HOLE, empty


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


def repair(problem: Problem, labels: Int[Array, " N"]) -> Int[Array, " N"]:
    """Keeps what the rules allow of a labelling, the surest regions first. The others take their best allowed class.

    If that fails, one class everywhere is returned, which itself may break a rule.
    """
    wanted = (jnp.arange(problem.unary.shape[1]) == labels[:, None]) & (problem.unary > -jnp.inf)
    unary = jnp.where(wanted, 1e-3, problem.unary)
    plain = problem._replace(unary=unary, affinity=0 * problem.affinity, strength=0 * problem.strength)
    repaired = apply(plain, empty(plain), forcing(jnp.int32(0), jnp.full_like(labels, HOLE))).labels
    return jnp.where((repaired == HOLE).any(), one_class(problem)[0], repaired)
