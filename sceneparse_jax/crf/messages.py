"""A proposal for a whole labelling, from message passing. It sees changes of many regions and classes at once."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from sceneparse_jax.crf.problem import Problem
from sceneparse_jax.crf.state import State

ITERATIONS = 25
SHARE = 0.5  # of an edge in spanning trees; 1 would be plain max-product, which counts short loops twice
DAMPING = 0.3


def max_product(problem: Problem, state: State) -> Int[Array, " N"]:
    """Reweighted max-product along the problem's strongest edges.

    All other affinities, and the rules, act as they do in the present state. So the proposal may break a rule.
    """
    ends = problem.edges  # [2, E]: a message at [0, e] goes to ends[0, e], from ends[1, e]
    weight = problem.affinity[ends[0], ends[1]][:, None]
    present = weight * jax.nn.one_hot(state.labels[ends[::-1]], len(state.value), dtype=jnp.float32)
    base = jnp.where(state.blockers == 0, state.value, -jnp.inf).T.at[ends].add(-present)

    def beliefs(messages: Array) -> Array:
        return base.at[ends].add(SHARE * messages, mode="promise_in_bounds")

    def send(_: Array, messages: Array) -> Array:
        cavity = jnp.maximum(beliefs(messages).at[ends].get(mode="promise_in_bounds") - messages, -1e35)
        sent = jnp.maximum(cavity - cavity.max(axis=2, keepdims=True) + weight / SHARE, 0)[::-1]
        return DAMPING * messages + (1 - DAMPING) * sent

    messages = jax.lax.fori_loop(0, ITERATIONS, send, jnp.zeros_like(present))
    return beliefs(messages).argmax(axis=1).astype(jnp.int32)
