"""Class lists."""

import os
from collections.abc import Iterable
from pathlib import Path

from sceneparse_jax.data.dataset import Classes
from sceneparse_jax.data.text import read_lines


def as_classes(classes: Classes | Iterable[str]) -> Classes:
    if isinstance(classes, Classes):
        return classes
    names = tuple(classes)
    ids = tuple(range(len(names)))
    return Classes(names, ids, tuple(((i * 97 + 70) % 256, (i * 57 + 130) % 256, (i * 151 + 200) % 256) for i in ids))


def read_classes(path: str | os.PathLike) -> Classes:
    return as_classes(read_lines(Path(path)))
