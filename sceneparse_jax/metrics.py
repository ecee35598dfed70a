"""Accuracy figures, all read off one confusion matrix. K classes."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Int


def confusion_matrix(truth: np.ndarray, predicted: np.ndarray, classes: int) -> Int[np.ndarray, "K K+1"]:
    """Counts [true class, predicted class]. Unknown truth counts nowhere; the last column is a prediction of -1."""
    side = classes + 1
    pairs = (truth.astype(np.int32) + 1) * side + (predicted + 1)
    counts = np.bincount(pairs.ravel(), minlength=side * side).reshape(side, side)
    return np.roll(counts[1:], -1, axis=1)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Metrics:
    """A mean leaves out the classes for which its figure is undefined, and is 0 if no pixel is labelled."""

    confusion: Int[np.ndarray, "K K+1"]  # or K × K, where every pixel has a prediction

    @property
    def pixels(self) -> int:
        return int(self.confusion.sum())

    @property
    def pixel_accuracy(self) -> float:
        return float(self.confusion.trace() / max(self.pixels, 1))

    @property
    def accuracies(self) -> list[float | None]:
        """The share of each class's true pixels that were found. None if it is absent from the truth."""
        return _ratios(self.confusion.diagonal(), self.confusion.sum(axis=1))

    @property
    def ious(self) -> list[float | None]:
        """Each class's intersection over union. None if it is absent from both truth and prediction."""
        both = self.confusion.diagonal()
        return _ratios(both, self.confusion.sum(axis=1) + self.confusion.sum(axis=0)[: len(both)] - both)

    @property
    def class_accuracy(self) -> float:
        return _mean(self.accuracies)

    @property
    def mean_iou(self) -> float:
        return _mean(self.ious)

    def per_class(self, names: Sequence[str]) -> dict[str, dict[str, Any]]:
        columns = zip(names, self.confusion.sum(axis=1).tolist(), self.accuracies, self.ious, strict=True)
        return {name: {"pixels": pixels, "accuracy": accuracy, "iou": iou} for name, pixels, accuracy, iou in columns}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value:.4f}' for name, value in self.summary().items())})"

    def summary(self) -> dict[str, Any]:
        return {"pixel_accuracy": self.pixel_accuracy, "mean_iou": self.mean_iou, "class_accuracy": self.class_accuracy}


def _ratios(parts: np.ndarray, wholes: np.ndarray) -> list[float | None]:
    return [part / whole if whole else None for part, whole in zip(parts.tolist(), wholes.tolist(), strict=True)]


def _mean(values: list[float | None]) -> float:
    defined = [value for value in values if value is not None]
    return sum(defined) / max(len(defined), 1)
