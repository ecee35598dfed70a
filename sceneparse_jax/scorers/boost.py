"""Boosted trees: fitted by scikit-learn, kept and run as arrays. T trees of at most M nodes, K classes."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from sceneparse_jax.buckets import pad_to

DEPTH = 5
ABSENT = -20.0  # the logit of a class with no samples


class Forest(NamedTuple):
    """A leaf is its own child, so DEPTH steps from the root always end on one."""

    feature: Int[Array | np.ndarray, "T M"]
    threshold: Float[Array | np.ndarray, "T M"]
    children: Int[Array | np.ndarray, "T M 2"]
    value: Float[Array | np.ndarray, "T M"]
    target: Int[Array | np.ndarray, " T"]  # the class that a tree scores
    baseline: Float[Array | np.ndarray, " K"]


def fit(
    seed: int, features: Float[np.ndarray, "S C"], labels: Int[np.ndarray, " S"], classes: int, rounds: int
) -> Forest:
    from sklearn.ensemble import HistGradientBoostingClassifier  # slow to import, and only training needs it

    present = np.unique(labels)
    baseline = np.full(classes, ABSENT, np.float32)
    baseline[present] = 0
    if len(present) < 2:
        root = np.zeros((1, 1), np.int32)
        return Forest(
            root, root.astype(np.float32), np.stack([root, root], -1), root.astype(np.float32), root[0], baseline
        )

    booster = HistGradientBoostingClassifier(
        learning_rate=0.2,
        max_iter=rounds,
        max_depth=DEPTH,
        max_bins=63,
        max_features=0.3,
        l2_regularization=5.0,
        early_stopping=False,
        random_state=seed,
    ).fit(features, labels)
    # scikit-learn has no public view of these trees; a test holds the copy to its `predict_proba`.
    scored = present[-booster.n_trees_per_iteration_ :]  # two classes share one logit
    baseline[scored] = booster._baseline_prediction.ravel()
    nodes = np.stack([pad_to(tree.nodes, (2 ** (DEPTH + 1),)) for trees in booster._predictors for tree in trees])
    children = np.stack([nodes["left"], nodes["right"]], axis=-1)
    children = np.where(nodes["is_leaf"][..., None], np.arange(nodes.shape[1])[:, None], children)
    return Forest(
        feature=nodes["feature_idx"].astype(np.int32),
        threshold=nodes["num_threshold"].astype(np.float32),
        children=children.astype(np.int32),
        value=nodes["value"].astype(np.float32),
        target=np.tile(scored, rounds).astype(np.int32),
        baseline=baseline,
    )


@jax.jit
def log_probabilities(forest: Forest, features: Float[Array, "*S C"]) -> Float[Array, "*S K"]:
    samples = features.reshape(-1, features.shape[-1])

    def walk(feature: Array, threshold: Array, children: Array, value: Array) -> Float[Array, " S"]:
        def descend(_: int, node: Array) -> Array:
            asked = jnp.take_along_axis(samples, feature[node][:, None], axis=1, mode="clip")[:, 0]
            return children[node, (asked > threshold[node]).astype(jnp.int32)]

        return value[jax.lax.fori_loop(0, DEPTH, descend, jnp.zeros(len(samples), jnp.int32))]

    values = jax.vmap(walk)(*map(jnp.asarray, (forest.feature, forest.threshold, forest.children, forest.value)))
    logits = forest.baseline + values.T @ jax.nn.one_hot(forest.target, len(forest.baseline))
    return jax.nn.log_softmax(logits).reshape(*features.shape[:-1], -1)
