"""A data set in the one form that the rest of the project sees."""

import dataclasses
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from jaxtyping import Int16, UInt8

UNKNOWN = -1

Image = UInt8[np.ndarray, "H W 3"]
Mask = Int16[np.ndarray, "H W"]  # positions in `Classes.names`, or UNKNOWN


@dataclasses.dataclass(frozen=True)
class Classes:
    """Inside the project a class is its position here; `ids` and `colors` are what the user's files call it."""

    names: tuple[str, ...]
    ids: tuple[int, ...]
    colors: tuple[tuple[int, int, int], ...]

    def __len__(self) -> int:
        return len(self.names)


@dataclasses.dataclass(frozen=True)
class Example:
    """One labelled image. Its pixels are read on demand, so a data set need not fit in memory."""

    name: str  # unique in its data set; "site/0001" in nested folders
    read: Callable[[], tuple[Image, Mask]]
    split: str | None = None  # "train", "val" or "test"
    group: str | None = None  # examples of one group stay on one side of a split
    scene: str | None = None
    files: tuple[Path, ...] = ()  # the image, then its annotation; empty for data in memory


@dataclasses.dataclass(frozen=True)
class Dataset:
    classes: Classes
    examples: tuple[Example, ...]

    def __len__(self) -> int:
        return len(self.examples)

    def with_examples(self, examples: Iterable[Example]) -> "Dataset":
        return dataclasses.replace(self, examples=tuple(examples))
