"""The paper's choice of regions: a connected set with one label, inside a subgraph left by cutting weak edges.

L sets are handled at once.
"""

import functools
import operator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from sceneparse_jax.buckets import groups_of
from sceneparse_jax.crf.problem import Problem, clash
from sceneparse_jax.crf.state import row
from sceneparse_jax.precision import dot

BLOCK = 8  # neighbours of each region that one step of spreading visits


class Layout(NamedTuple):
    """What is worked out once per problem."""

    levels: Float[Array, "N N"]  # from `linkage`
    neighbours: Int[Array, "D BLOCK N"]  # each region's, followed by copies of itself
    blocks: Int[Array, ""]  # how many of the D hold a neighbour


def lay_out(problem: Problem) -> Layout:
    size = len(problem.real)
    regions, places = jnp.arange(size, dtype=jnp.int32), groups_of(size, BLOCK) * BLOCK
    rank = jnp.where(problem.adjacency, problem.adjacency.cumsum(axis=0) - 1, places)
    neighbours = jnp.tile(regions, (places, 1)).at[rank, regions].set(regions[:, None], mode="drop")
    blocks = jnp.maximum(groups_of(problem.adjacency.sum(axis=0).max(), BLOCK), 1).astype(jnp.int32)
    return Layout(linkage(problem), neighbours.reshape(-1, BLOCK, size), blocks)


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


def on_border(layout: Layout, labels: Int[Array, "B N"]) -> Bool[Array, "B N"]:
    """The regions that have a neighbour of another class."""

    def look(block: Array, found: Array) -> Array:
        differ = (theirs != labels.T for theirs in _around(layout, block, labels.T))
        return functools.reduce(operator.or_, differ, found)

    return jax.lax.fori_loop(0, layout.blocks, look, jnp.zeros(labels.T.shape, bool)).T


def _around(layout: Layout, block: Array, table: Int[Array, "N X"]) -> list[Int[Array, "N X"]]:
    """The rows of one block of each region's neighbours."""
    places = row(layout.neighbours, block)
    return [table.at[some].get(mode="promise_in_bounds", wrap_negative_indices=False) for some in places]


def connected(layout: Layout, seeds: Int[Array, " L"], within: Bool[Array, "L N"]) -> Bool[Array, "L N"]:
    """The regions that each seed reaches through adjacent regions of its row of `within`."""
    lanes, size = within.shape
    words = 1 << ((lanes - 1) // 32).bit_length()  # a power of two fills a vector register
    # Each set is one bit of a word, so that one OR spreads 32 of them. A product packs 16 bits exactly.
    lane = np.arange(lanes)
    weights = ((lane // 16 == np.arange(2 * words)[:, None]) * 2.0 ** (lane % 16)).astype(np.float32)

    def packed(sets: Array) -> Array:
        halves = dot(weights, sets.astype(jnp.float32)).astype(jnp.uint32)
        return (halves[::2] | halves[1::2] << 16).T

    def widen(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        sets, block, quiet = carry
        wider = sets | functools.reduce(operator.or_, _around(layout, block, sets)) & allowed
        return wider, jnp.where(block + 1 < layout.blocks, block + 1, 0), jnp.where((wider != sets).any(), 0, quiet + 1)

    allowed = packed(within)
    carry = (packed(seeds[:, None] == jnp.arange(size)), jnp.int32(0), jnp.int32(0))
    sets, *_ = jax.lax.while_loop(lambda carry: carry[2] < layout.blocks, widen, carry)
    return (sets.T[:, None] >> jnp.arange(32, dtype=jnp.uint32)[:, None] & 1 != 0).reshape(-1, size)[:lanes]


def admits_class(problem: Problem, labels: Int[Array, " N"], chosen: Bool[Array, " N"], new: Array) -> Bool[Array, ""]:
    """Whether `labels`, in which a set has just taken class `new`, keeps the rules between that set and all regions."""
    against = clash(problem.relations, row(problem.forbidden, new, 1)[:, None, labels])
    return jnp.where(chosen[:, None] & against, jnp.float32(1), 0).max() == 0  # on a CPU, faster than `any`


def gain_of_class(
    problem: Problem, labels: Int[Array, "L N"], sets: Bool[Array, "L N"], old: Int[Array, " L"], new: Int[Array, " L"]
) -> Float[Array, " L"]:
    """The paper's heuristic: the change of score when a set, all of class `old`, takes class `new`."""
    pull = dot(sets.astype(jnp.float32), problem.affinity)
    outside = jnp.where(labels == new[:, None], pull, 0) - jnp.where(labels == old[:, None], pull, 0)
    return jnp.where(sets, problem.unary.T[new] - problem.unary.T[old], outside).sum(axis=1)
