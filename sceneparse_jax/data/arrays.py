"""Data sets from arrays in memory."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from sceneparse_jax.data.classes import as_classes
from sceneparse_jax.data.dataset import Classes, Dataset, Example, Image, Mask
from sceneparse_jax.data.images import as_image


def _held(image: Image, mask: Mask) -> tuple[Image, Mask]:
    return image, mask


def from_arrays(
    images: Iterable[Any],
    masks: Iterable[Any],
    classes: Classes | Iterable[str],
    *,
    names: Sequence[str] | None = None,
    splits: Sequence[str | None] | None = None,
    groups: Sequence[str | None] | None = None,
    scenes: Sequence[str | None] | None = None,
) -> Dataset:
    examples = []
    for i, (image, mask) in enumerate(zip(images, masks, strict=True)):
        mask = np.asarray(mask).astype(np.int16)
        read = functools.partial(_held, as_image(image), np.where(mask == 255, -1, mask))
        split, group, scene = (column[i] if column else None for column in (splits, groups, scenes))
        examples.append(Example(names[i] if names else f"{i:04d}", read, split, group, scene))
    return Dataset(as_classes(classes), tuple(examples))
