"""The greedy parse in careful NumPy and in the obvious dense JAX, for the benchmark to compare with."""

import jax
import jax.numpy as jnp
import numpy as np

from sceneparse_jax import rnn
from sceneparse_jax.precision import dot

_UNKNOWN, _MIXED = -1, -2


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x))


def numpy_margin(params: rnn.Params, graph: rnn.Graph, kappa: float) -> float:
    """One image's max-margin risk in float32: two trees, each with a table of pair scores and a product per merge."""
    n, hidden = int(graph.size), len(params.score)
    leaves = _sigmoid(np.dot(graph.features[:n], params.leaf) + np.asarray(params.leaf_bias))
    weights = np.concatenate([params.merge[:, :hidden], params.merge[:, hidden:]])
    first, second = np.asarray(graph.edges[graph.edges[:, 1] > 0]).T
    first, second = np.r_[first, second], np.r_[second, first]
    classes = np.where(graph.counts[:n].any(axis=1), graph.counts[:n].argmax(axis=1), _UNKNOWN)
    start = np.full((n, n), -np.inf, np.float32)
    start[first, second] = _sigmoid(np.c_[leaves[first], leaves[second]] @ weights + params.merge_bias) @ params.score

    def tree_score(penalty: float) -> float:
        vectors, label, table, total = leaves.copy(), classes.copy(), start.copy(), 0.0
        touching = np.isfinite(table)
        same = touching & (label[:, None] == label) & (label >= 0)
        mixing = touching & ~same & (label[:, None] != _UNKNOWN) & (label != _UNKNOWN)
        penalised = np.where(mixing, table + np.float32(penalty), table)
        for _ in range(n - 1):
            scores = penalised if same.any() else table
            a, b = divmod(int(scores.argmax()), n)
            total += scores[a, b]
            vectors[a] = _sigmoid(np.concatenate([vectors[a], vectors[b]]) @ weights + params.merge_bias)
            if label[b] not in (label[a], _UNKNOWN):
                label[a] = label[b] if label[a] == _UNKNOWN else _MIXED
            touching[a] |= touching[b]
            touching[a, a] = touching[:, b] = False
            touching[:, a] = touching[a]
            for scores in (table, penalised):
                scores[a] = scores[b] = scores[:, a] = scores[:, b] = -np.inf
            same[a] = same[b] = same[:, a] = same[:, b] = False
            (near,) = touching[a].nonzero()
            touching[b] = False
            pairs = np.empty((len(near), 2 * hidden), np.float32)
            pairs[:, :hidden], pairs[:, hidden:] = vectors[a], vectors[near]
            table[a, near] = new = _sigmoid(pairs @ weights + params.merge_bias) @ params.score
            same[a, near] = alike = (label[near] == label[a]) & (label[a] >= 0)
            free = alike | (label[near] == _UNKNOWN) | (label[a] == _UNKNOWN)
            penalised[a, near] = np.where(free, new, new + np.float32(penalty))
        return float(total)

    return max(tree_score(kappa) - tree_score(-np.inf), 0) / max(n - 1, 1)


def dense_margin(params: rnn.Params, graph: rnn.Graph, kappa: float) -> jax.Array:
    """The same risk for `vmap`, on N × N tables: each new node goes through the merge layer with every other."""
    n, hidden = len(graph.area), len(params.score)
    leaves = jax.nn.sigmoid(dot(graph.features, params.leaf) + params.leaf_bias)
    weights = jnp.concatenate([params.merge[:, :hidden], params.merge[:, hidden:]])
    classes = jnp.where(graph.counts.any(axis=1), graph.counts.argmax(axis=1), _UNKNOWN)
    touching = jnp.zeros((n, n), bool).at[graph.edges[:, 0], graph.edges[:, 1]].set(True) & ~jnp.eye(n, dtype=bool)

    def parents(left: jax.Array, rights: jax.Array) -> jax.Array:
        return jax.nn.sigmoid(
            dot(jnp.hstack([jnp.broadcast_to(left, rights.shape), rights]), weights) + params.merge_bias
        )

    def merge(penalty: jax.Array, state: tuple) -> tuple[tuple, jax.Array]:
        vectors, label, table = state
        same = jnp.isfinite(table) & (label[:, None] == label) & (label >= 0)
        mistaken = same.any() & ~same & (label[:, None] != _UNKNOWN) & (label != _UNKNOWN)
        scores = jnp.where(mistaken, table + penalty, table)
        a, b = jnp.divmod(scores.argmax(), n)
        vectors = vectors.at[a].set(parents(vectors[a], vectors[b]))
        agree = (label[b] == label[a]) | (label[b] == _UNKNOWN)
        label = label.at[a].set(jnp.where(agree, label[a], jnp.where(label[a] == _UNKNOWN, label[b], _MIXED)))
        pair = (jnp.arange(n) == a) | (jnp.arange(n) == b)
        near = jnp.isfinite(jnp.stack([table[a], table[b], table[:, a], table[:, b]])).any(axis=0) & ~pair
        row = jnp.where(near, dot(parents(vectors[a], vectors), params.score), -jnp.inf)
        return (vectors, label, jnp.where(pair | pair[:, None], -jnp.inf, table).at[a].set(row)), scores[a, b]

    def tree_score(penalty: jax.Array) -> jax.Array:
        _, scores = jax.lax.scan(lambda state, _: merge(penalty, state), (leaves, classes, table), length=n - 1)
        return scores.sum(where=jnp.arange(n - 1) < graph.size - 1)

    table = jnp.where(
        touching | touching.T, jax.lax.map(lambda leaf: dot(parents(leaf, leaves), params.score), leaves), -jnp.inf
    )
    rival, correct = jax.vmap(tree_score)(jnp.array([kappa, -jnp.inf]))
    return jnp.maximum(rival - correct, 0) / jnp.maximum(graph.size - 1, 1)
