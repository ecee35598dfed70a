"""Accuracy figures, all read off one confusion matrix of K classes, whose rows are the true classes.

The functions take NumPy arrays and traced JAX arrays alike, so training and evaluation share one definition of each.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jaxtyping import Int, Real

from sceneparse_jax.buckets import row_blocks

_TINY = 1e-9  # keeps an empty sum from dividing by zero


def pair_counts(first: np.ndarray, second: np.ndarray, shape: tuple[int, int]) -> Int[np.ndarray, "rows columns"]:
    """Counts each pair of values in two maps, which are below `shape`. A last row and column count those of -1."""
    rows, columns = shape[0] + 1, shape[1] + 1
    counts = np.zeros(rows * columns, np.int64)
    for block in row_blocks(first.shape):
        pairs = (first[block].astype(np.int32) + 1) * columns + second[block] + 1
        counts += np.bincount(pairs.ravel(), minlength=len(counts))
    return np.roll(counts.reshape(rows, columns), (-1, -1), axis=(0, 1))


def confusion_matrix(truth: np.ndarray, predicted: np.ndarray, classes: int) -> Int[np.ndarray, "K columns"]:
    """Counts [true class, predicted class]. Unknown truth counts nowhere; a last column is a prediction of -1."""
    return pair_counts(truth, predicted, (classes, classes))[:-1]


def region_confusion(counts: Any, labels: Any, matmul: Callable[[Any, Any], Any] = np.matmul) -> Any:
    """Returns the K × K matrix of regions with these `labels`, from `counts` of their pixels of each true class."""
    classes = counts.shape[-1]
    return matmul(counts.reshape(-1, classes).T, (labels.reshape(-1, 1) == np.arange(classes)).astype(int))


def pixel_accuracy(confusion: Any) -> Any:
    """Returns the share of the labelled pixels whose class is right."""
    return confusion.trace() / confusion.sum().clip(min=_TINY)


def class_ious(confusion: Any) -> Any:
    """Returns each class's intersection over union, which is 0 if it is in neither the truth nor the prediction."""
    return confusion.diagonal() / _unions(confusion).clip(min=_TINY)


def mean_iou(confusion: Any) -> Any:
    """Returns the mean intersection over union of the classes that occur in the truth or the prediction."""
    return class_ious(confusion).sum() / (_unions(confusion) > 0).sum().clip(min=1)


def selection_score(accuracy: Any, iou: Any, coverage: Any = None) -> Any:
    """Returns the one number by which training chooses between candidates on validation images.

    Among labellings, accuracy and mean IoU count alike. Among networks, which also have a tree's `coverage`, accuracy
    leads, since it is the steadiest of the three on few images.
    """
    return accuracy + (iou if coverage is None else (iou + coverage) / 4)


def _unions(confusion: Any) -> Any:
    return confusion.sum(axis=1) + confusion.sum(axis=0)[: len(confusion)] - confusion.diagonal()


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Metrics:
    """The accuracy of some labels. A mean leaves out the classes for which its figure is undefined.

    Attributes:
        confusion: Pixels by true class and predicted class. Any further column holds those with no prediction.

    Example:
        >>> sp.Metrics(np.array([[3, 1], [0, 4]]))
        Metrics(pixel_accuracy=0.8750, mean_iou=0.7750, class_accuracy=0.8750)
    """

    confusion: Real[np.ndarray, "K columns"]

    @property
    def pixels(self) -> int:
        """The number of labelled pixels."""
        return int(self.confusion.sum())

    @property
    def pixel_accuracy(self) -> float:
        """The share of the labelled pixels whose class is right, or 0 if there are none."""
        return float(pixel_accuracy(self.confusion))

    @property
    def mean_iou(self) -> float:
        """Intersection over union, averaged over the classes that occur in the truth or the prediction."""
        return float(mean_iou(self.confusion))

    @property
    def class_accuracy(self) -> float:
        """Recall, averaged over the classes that occur in the truth."""
        return float(np.mean([share for share in self.accuracies if share is not None] or 0))

    @property
    def accuracies(self) -> list[float | None]:
        """The share of each class's true pixels that were found, or None if it is absent from the truth."""
        pairs = zip(self.confusion.diagonal().tolist(), self.confusion.sum(axis=1).tolist(), strict=True)
        return [found / true if true else None for found, true in pairs]

    @property
    def ious(self) -> list[float | None]:
        """Each class's intersection over union, or None if it is absent from both truth and prediction."""
        return [
            iou if union else None
            for iou, union in zip(class_ious(self.confusion).tolist(), _unions(self.confusion), strict=True)
        ]

    def per_class(self, names: Sequence[str]) -> dict[str, dict[str, Any]]:
        """Returns each class's true pixels, accuracy and IoU, by its name."""
        columns = zip(names, self.confusion.sum(axis=1).tolist(), self.accuracies, self.ious, strict=True)
        return {name: {"pixels": pixels, "accuracy": accuracy, "iou": iou} for name, pixels, accuracy, iou in columns}

    def summary(self) -> dict[str, Any]:
        """Returns the three overall figures, by name."""
        return {"pixel_accuracy": self.pixel_accuracy, "mean_iou": self.mean_iou, "class_accuracy": self.class_accuracy}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value:.4f}' for name, value in self.summary().items())})"
