"""What follows from a tree once it is found: its subtrees, its gradient and how well it fits the truth."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from sceneparse_jax.buckets import pad_to
from sceneparse_jax.precision import dot
from sceneparse_jax.rnn.graph import SEGMENTS, Graph
from sceneparse_jax.rnn.greedy import NO_NODE, Tree
from sceneparse_jax.rnn.layers import Params, cue_score, prior_mass, traits


def subtrees(children: Int[np.ndarray, "n-1 2"], n: int) -> Bool[np.ndarray, "n-1 n"]:
    """The regions under each merge of a trimmed tree. Runs on the host, where a new size compiles nothing."""
    under = np.eye(2 * n - 1, n, dtype=bool)
    for node, (left, right) in enumerate(children, n):
        under[node] = under[left] | under[right]
    return under[n:]


def pad_tree(children: Int[np.ndarray, "n-1 2"], regions: int) -> Int[np.ndarray, "N-1 2"]:
    """A tree over n regions as one over N: merges are numbered after the padding."""
    n = len(children) + 1
    return pad_to(np.where(children < n, children, children + regions - n).astype(np.int32), (regions - 1,), NO_NODE)


def members(children: Int[Array, "N-1 2"]) -> Float[Array, "N-1 N"]:
    """`subtrees` of a padded tree, as ones and zeros: a product with it sums over each merge's regions."""
    regions = len(children) + 1

    def join(state: tuple[Array, Array], pair: Array) -> tuple[tuple[Array, Array], Array]:
        top, node = state
        under = (top == pair[0]) | (top == pair[1])
        return (jnp.where(under, node, top), node + 1), under

    return jax.lax.scan(join, (jnp.arange(regions), jnp.int32(regions)), children)[1].astype(jnp.float32)


@jax.custom_vjp
def attach(merge: Array, merge_bias: Array, leaves: Array, tree: Tree) -> Float[Array, "N-1 H"]:
    """The tree's vectors as a function of the merge layer and the leaves, with the tree's shape held fixed.

    The parse has computed the values already, so only the backward pass costs anything: one walk from the root down.
    """
    return tree.vectors


def _attach_forward(merge: Array, merge_bias: Array, leaves: Array, tree: Tree) -> tuple[Array, tuple]:
    return tree.vectors, (merge, leaves, tree)


def _attach_backward(saved: tuple, cotangent: Array) -> tuple:
    merge, leaves, tree = saved
    regions, hidden = leaves.shape
    slope = tree.vectors * (1 - tree.vectors)  # zero for padding
    # Where each node's share of its parent's error lies: row 2m or 2m + 1, or the last row of zeros for a root.
    source = _places(tree.children)
    to_children = merge.reshape(hidden, 2, hidden).transpose(2, 1, 0).reshape(hidden, 2 * hidden)

    def descend(passed: Array, m: Array) -> tuple[Array, Array]:
        error = (cotangent[m] + passed[source[regions + m]]) * slope[m]
        return jax.lax.dynamic_update_slice_in_dim(passed, dot(error, to_children).reshape(2, hidden), 2 * m, 0), error

    start = jnp.zeros((2 * regions - 1, hidden), leaves.dtype)
    passed, errors = jax.lax.scan(descend, start, jnp.arange(regions - 1), reverse=True)
    inputs = jnp.concatenate([leaves, tree.vectors])[tree.children]  # [N-1, 2, H]
    by_merge = jnp.concatenate([dot(inputs[:, side].T, errors) for side in (0, 1)], axis=1)
    return by_merge, errors.sum(axis=0), passed[source[:regions]], None


attach.defvjp(_attach_forward, _attach_backward)


def _places(children: Int[Array, "N-1 2"]) -> Int[Array, " 2*N-1"]:
    """Each node's position in the flattened `children`; one past the end for the root and for padding."""
    flat = children.ravel()
    nowhere = jnp.full(len(flat) + 1, len(flat))
    return nowhere.at[jnp.where(flat == NO_NODE, len(nowhere), flat)].set(jnp.arange(len(flat)), mode="drop")


def merge_scores(params: Params, graph: Graph, tree: Tree, under: Float[Array, "N-1 N"]) -> Float[Array, " N-1"]:
    scores = dot(tree.vectors, params.score)
    if params.cues.size:
        mass = prior_mass(graph)
        pairs = traits(jnp.concatenate([mass, dot(under, mass)]))[tree.children.T]
        scores += cue_score(params.cues, *pairs.mT)
    return jnp.where(tree.children[:, 0] == NO_NODE, 0, scores)


def flow_down(
    values: Float[Array, "N-1 K"], fade: float, graph: Graph, children: Array, under: Float[Array, "N-1 N"]
) -> Float[Array, "N K"]:
    """For each region, a weighted sum of its ancestors' values.

    An ancestor weighs what the step up to it takes from (region's area / node's area) ** fade. So growing
    by one large merge counts the same as by many small ones, and the depth of the tree does not matter.
    """
    regions = len(graph.area)
    share = (jnp.concatenate([graph.area, dot(under, graph.area)]) + 1e-12) ** -fade
    parent = _places(children) // 2
    step = jnp.where(parent < regions - 1, share - share.at[regions + parent].get(mode="clip"), 0)
    passed = step[:, None] * values.at[parent].get(mode="clip")
    return (passed[:regions] + dot(under.T, passed[regions:])) / share[:regions, None]


def coverage(graph: Graph, children: Int[Array, "N-1 2"]) -> Float[Array, ""]:
    """Each true segment's best intersection over union with any node, averaged by area. Unknown pixels do not count.

    A true segment is a connected set of regions with one commonest class; only an image's `SEGMENTS` largest count.
    With none, the coverage is 0.
    """
    known = jnp.sum(graph.counts, axis=-1)
    pixels = known[:, None] * jax.nn.one_hot(graph.segment, SEGMENTS + 1)  # the last column holds all the others
    shared = jnp.concatenate([pixels, dot(members(children), pixels)])
    sizes = pixels.sum(axis=0)
    best = (shared / jnp.maximum(sizes + shared.sum(axis=1, keepdims=True) - shared, 1e-9)).max(axis=0)
    return dot(best[:-1], sizes[:-1]) / jnp.maximum(sizes[:-1].sum(), 1e-9)
