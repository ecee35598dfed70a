"""Which examples train, which validate and which test."""

import dataclasses
import hashlib
import os
from collections.abc import Sequence

import numpy as np

from sceneparse_jax.data.dataset import Dataset, Example
from sceneparse_jax.data.images import read_image
from sceneparse_jax.errors import InputError
from sceneparse_jax.threads import in_order

FOLDS = 5


def pixel_digest(image: np.ndarray) -> str:
    digest = hashlib.sha256(repr(image.shape).encode())
    digest.update(np.ascontiguousarray(image).data)
    return digest.hexdigest()[:16]


def training_split(data: Dataset, validation_fraction: float, seed: int) -> tuple[Dataset, Dataset]:
    """The examples to fit and those to choose settings on. Test examples are in neither.

    The data's own validation split is used if it has one. Otherwise about `validation_fraction` is held out, at
    least one image and never all, with identical images and each group on one side.
    """
    if not 0 <= validation_fraction < 1:
        raise InputError(f"validation_fraction is {validation_fraction}: it must be at least 0 and below 1")
    pool = [example for example in data.examples if example.split in (None, "train")]
    if not pool:
        raise InputError("the data has no training images: every image is in a validation or test split")
    own = [example for example in data.examples if example.split == "val"]
    if own or validation_fraction == 0:
        return data.with_examples(pool), data.with_examples(own)

    clusters = _clusters(pool, seed)
    if len(clusters) == 1:  # a single group cannot be on both sides, but its images can
        clusters = _clusters([dataclasses.replace(example, group=None) for example in pool], seed)
    target = validation_fraction * len(pool)
    held: set[str] = set()
    for cluster in clusters:
        if len(held) + len(cluster) / 2 <= target and len(held) + len(cluster) < len(pool):
            held.update(cluster)
    smallest = min(clusters, key=len)
    if not held and len(clusters) > 1:
        held = set(smallest)
    return (
        data.with_examples(example for example in pool if example.name not in held),
        data.with_examples(example for example in pool if example.name in held),
    )


def evaluation_split(data: Dataset) -> Dataset:
    """The test examples if there are any, else the validation examples, else all."""
    for split in ("test", "val"):
        if chosen := [example for example in data.examples if example.split == split]:
            return data.with_examples(chosen)
    return data


def with_fold(data: Dataset, fold: int) -> Dataset:
    """Makes one of five fixed folds the test split. A test split that the data came with takes no part."""
    if fold not in range(FOLDS):
        raise InputError(f"--fold is {fold}: it must be from 0 to {FOLDS - 1}")
    pool = [example for example in data.examples if example.split != "test"]
    folds = deal(pool, FOLDS, "folds")
    if len(folds) < FOLDS:
        raise InputError(f"folds need {FOLDS} different images or groups, and the data has {len(folds)}: use --splits")
    return data.with_examples(
        dataclasses.replace(example, split="test" if example.name in folds[fold] else "train") for example in pool
    )


def deal(examples: Sequence[Example], count: int, seed: object) -> list[set[str]]:
    """Up to `count` sets of names of like size, none empty, with identical images and each group in one set."""
    clusters = _clusters(examples, seed)
    folds: list[set[str]] = [set() for _ in range(min(count, len(clusters)))]
    for cluster in sorted(clusters, key=len, reverse=True):
        min(folds, key=len).update(cluster)
    return folds


def _clusters(examples: Sequence[Example], seed: object) -> list[list[str]]:
    """Shuffled lists of the names that must stay together: identical images, groups, and chains of the two."""
    parent = list(range(len(examples)))

    def root(index: int) -> int:
        while parent[index] != index:
            parent[index] = parent[parent[index]]
            index = parent[index]
        return index

    first: dict[tuple[str, str | None], int] = {}
    for index, (example, digest) in enumerate(zip(examples, in_order(_digest, examples), strict=True)):
        for bond in (("pixels", digest), ("group", example.group)):
            if bond[1] is not None:
                parent[root(index)] = root(first.setdefault(bond, index))
    clusters: dict[int, list[str]] = {}
    for index, example in enumerate(examples):
        clusters.setdefault(root(index), []).append(example.name)
    # Ordered by a hash of the names, which no version of NumPy or of a JPEG decoder can change.
    return sorted(clusters.values(), key=lambda names: hashlib.sha256(os.fsencode(f"{seed}/{min(names)}")).digest())


def _digest(example: Example) -> str:
    return pixel_digest(read_image(example.files[0]) if example.files else example.read()[0])
