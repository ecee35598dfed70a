"""What training minimises."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Float

from sceneparse_jax.rnn.graph import Graph
from sceneparse_jax.rnn.greedy import Tree, greedy_tree
from sceneparse_jax.rnn.layers import Params, dot, leaf_vectors
from sceneparse_jax.rnn.prediction import leaf_logits, node_logits
from sceneparse_jax.rnn.trees import attach, members, merge_scores

CORRECT = -jnp.inf  # the penalty under which no mistake is ever chosen


class Objective(NamedTuple):
    """Every field may be traced, so a sweep over any of them is a `vmap`."""

    kappa: ArrayLike = 0.05  # the margin for each mistaken merge
    weight_decay: ArrayLike = 0.001
    tree_weight: ArrayLike = 1.0
    node_weight: ArrayLike = 1.0


class Risk(NamedTuple):
    """One image's losses. Each is a mean over regions or merges, so images of any size weigh the same."""

    margin: Float[Array, ""]
    leaves: Float[Array, ""]
    nodes: Float[Array, ""]


def risk(params: Params, graph: Graph, kappa: ArrayLike) -> Risk:
    """The max-margin risk and the cross-entropies at the leaves and at the correct tree's nodes."""
    leaves = leaf_vectors(params, graph)

    def build(penalty: Array) -> tuple[Tree, Array, Array]:
        tree = greedy_tree(params, graph, leaves, penalty)
        tree = tree._replace(vectors=attach(params.merge, params.merge_bias, leaves, tree))
        under = members(tree.children)
        return tree, under, merge_scores(params, graph, tree, under).sum() + kappa * tree.mistakes

    # Context must come from the tree that prediction builds: the other two have seen the true classes.
    penalties = [CORRECT, kappa, 0.0] if params.context.size else [CORRECT, kappa]
    trees, under, totals = jax.vmap(build)(jnp.array(penalties))
    correct, last = (jax.tree.map(lambda x, i=i: x[i], trees) for i in (0, -1))

    known = jnp.sum(graph.counts)
    merges = jnp.maximum(graph.size - 1, 1)
    histograms = dot(under[0], graph.counts)
    histograms /= jnp.maximum(histograms.sum(axis=-1, keepdims=True), 1e-9)
    at_leaves = optax.softmax_cross_entropy(leaf_logits(params, graph, leaves, last, under[-1]), graph.counts)
    at_nodes = optax.softmax_cross_entropy(node_logits(params, graph, correct, under[0]), histograms)
    # Both trees are greedy, so the rival can score below the correct one, which the true maximum cannot.
    margin = jax.nn.relu(totals[1] - totals[0])
    return Risk(margin / merges, at_leaves.sum() / jnp.maximum(known, 1e-9), at_nodes.sum() / merges)


def total(risks: Risk, params: Params, objective: Objective) -> Float[Array, ""]:
    """The weighted mean of many images' risks, plus the penalty on the weights."""
    losses = objective.tree_weight * risks.margin + risks.leaves + objective.node_weight * risks.nodes
    return losses.mean() + objective.weight_decay / 2 * optax.tree.norm(params, squared=True)


def footprint(params: Params, graph: Graph) -> int:
    """Roughly the bytes that one tree keeps in use while it is built, to choose how many to build at once."""
    return 4 * 4 * graph.area.shape[-1] * len(params.score)
