"""The kind of scene, by a linear SVM on the mean of the tree's node vectors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float


class SceneClassifier(NamedTuple):
    """S kinds of scene, from vectors of size H."""

    names: tuple[str, ...]
    weights: Float[np.ndarray, "S H"]
    bias: Float[np.ndarray, " S"]

    def __call__(self, vector: Float[np.ndarray, " H"]) -> str | None:
        return self.names[np.argmax(self.weights @ vector + self.bias)] if self.names else None


def fit_scene_classifier(vectors: Float[np.ndarray, "images H"], scenes: Sequence[str | None]) -> SceneClassifier:
    """Images with no scene take no part. With none at all, the classifier answers None."""
    known = [index for index, scene in enumerate(scenes) if scene is not None]
    names = tuple(sorted({scene for scene in scenes if scene is not None}))
    if len(names) < 2:
        return SceneClassifier(
            names, np.zeros((len(names), vectors.shape[1]), np.float32), np.zeros(len(names), np.float32)
        )
    from sklearn.svm import LinearSVC  # slow to import, and only training needs it

    mean, scale = vectors[known].mean(0), 1 / (vectors[known].std(0) + 1e-6)
    svm = LinearSVC(C=0.05, dual=False).fit((vectors[known] - mean) * scale, [names.index(scenes[i]) for i in known])
    weights, bias = svm.coef_ * scale, svm.intercept_ - svm.coef_ @ (mean * scale)
    if len(names) == 2:  # the SVM scores the second against the first
        weights, bias = np.concatenate([-weights, weights]), np.concatenate([-bias, bias])
    return SceneClassifier(names, weights.astype(np.float32), bias.astype(np.float32))
