"""The paper's choice of regions: a connected set with one label, inside a subgraph left by cutting weak edges.

L sets are handled at once.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from sceneparse_jax.crf.problem import Problem, matmul


def linkage(problem: Problem) -> Float[Array, "N N"]:
    """The highest threshold at which two regions share a subgraph, scaled so that the affinities span 0 to 1.

    Row i at or over t is the subgraph of region i at threshold t: all single-linkage clusters in one table.
    """
    regions = jnp.arange(len(problem.real))
    pairs = problem.real[:, None] & problem.real & (regions[:, None] != regions)
    low, high = problem.affinity.min(where=pairs, initial=jnp.inf), problem.affinity.max(where=pairs, initial=-jnp.inf)
    strength = jnp.where(pairs, jnp.where(high > low, (problem.affinity - low) / (high - low), 1), -1)

    def join(_: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        """Prim's step. The newcomer's bottleneck to the tree runs through the region that joined before it."""
        levels, reach, last = carry
        newcomer = reach.argmax()
        level = jnp.where(regions == newcomer, 1, jnp.minimum(levels[last], reach[newcomer]))
        reach = jnp.where(level >= 0, -jnp.inf, jnp.maximum(reach, strength[newcomer]))
        return levels.at[newcomer].set(level), reach, newcomer

    first = regions == 0
    levels = jnp.where(first[:, None] & first, jnp.float32(1), -1)
    carry = (levels, jnp.where(first, -jnp.inf, strength[0]), first.argmax())
    levels = jax.lax.fori_loop(1, problem.real.sum(), join, carry)[0]
    return jnp.maximum(levels, levels.T)


def connected(problem: Problem, seeds: Int[Array, " L"], within: Bool[Array, "L N"]) -> Bool[Array, "L N"]:
    """The regions that each seed reaches through adjacent regions of its row of `within`."""
    lanes, size = within.shape
    words = -(-lanes // 32)
    bits = jnp.uint32(1) << jnp.arange(32, dtype=jnp.uint32)[:, None]
    links = jnp.where(problem.adjacency, ~jnp.uint32(0), 0)

    # Each set is one bit of a word, so that one OR spreads 32 of them.
    def packed(sets: Array) -> Array:
        sets = jnp.pad(sets, ((0, 32 * words - lanes), (0, 0))).reshape(words, 32, size)
        return jnp.where(sets, bits, 0).sum(axis=1, dtype=jnp.uint32)

    def widen(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        sets, _ = carry
        wider = sets | jnp.bitwise_or.reduce(sets[:, None, :] & links, axis=2) & allowed
        return wider, (wider != sets).any()

    allowed = packed(within)
    first = packed(seeds[:, None] == jnp.arange(size))
    sets, _ = jax.lax.while_loop(lambda carry: carry[1], widen, (first, jnp.bool_(True)))
    return (sets[:, None] & bits != 0).reshape(-1, size)[:lanes]


def gain_of_class(
    problem: Problem, labels: Int[Array, "L N"], sets: Bool[Array, "L N"], old: Int[Array, " L"], new: Int[Array, " L"]
) -> Float[Array, " L"]:
    """The paper's heuristic: the change of score when a set, all of class `old`, takes class `new`."""
    pull = matmul(sets.astype(jnp.float32), problem.affinity)
    outside = jnp.where(labels == new[:, None], pull, 0) - jnp.where(labels == old[:, None], pull, 0)
    return jnp.where(sets, problem.unary.T[new] - problem.unary.T[old], outside).sum(axis=1)
