"""A data set in another form: with other classes, or as files in the plain layout."""

import dataclasses
import functools
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import PIL.Image

from sceneparse_jax import files
from sceneparse_jax.data.dataset import UNKNOWN, Classes, Dataset, Image, Mask


def match_classes(data: Dataset, classes: Classes) -> Dataset:
    lookup = np.array(
        [classes.names.index(n) if n in classes.names else UNKNOWN for n in data.classes.names] + [UNKNOWN], np.int16
    )
    return Dataset(
        classes, tuple(dataclasses.replace(e, read=functools.partial(_relabel, e.read, lookup)) for e in data.examples)
    )


def _relabel(read: Callable[[], tuple[Image, Mask]], lookup: np.ndarray) -> tuple[Image, Mask]:
    image, mask = read()
    return image, lookup[mask]


def write_dataset(data: Dataset, folder: str | os.PathLike) -> None:
    root = Path(folder)
    for example in data.examples:
        image, mask = example.read()
        for kind, array in (("images", image), ("masks", mask.astype(np.uint8))):
            with files.replacing(root / kind / f"{example.name}.png") as file:
                PIL.Image.fromarray(array).save(file, "PNG")
    files.write_bytes(root / "classes.txt", "".join(f"{name}\n" for name in data.classes.names).encode())
