"""Splits given as lists of names."""

import dataclasses
import re
from pathlib import Path

from sceneparse_jax.data.dataset import Dataset
from sceneparse_jax.data.text import read_lines
from sceneparse_jax.errors import InputError


def with_lists(data: Dataset, folder: Path, fold: int | None) -> Dataset:
    files = sorted(folder.glob("*.txt"))
    folds = {int(m[1]): f for f in files if (m := re.search(r"fold[ _-]?(\d+)", f.stem.lower()))}
    if folds and fold not in folds:
        raise InputError(f"{folder} holds folds {sorted(folds)}: choose the test fold with --fold")
    lists = [(f, "test" if k == fold else "train") for k, f in folds.items()]
    lists = lists or [(f, s) for f in files for s in ("train", "val", "test") if s in f.stem.lower()]
    split = {name: s for f, s in lists for name in read_lines(f)}
    return data.with_examples(dataclasses.replace(e, split=split[e.name]) for e in data.examples if e.name in split)
