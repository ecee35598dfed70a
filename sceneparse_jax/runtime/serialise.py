"""Trees of arrays to safetensors files and back. Models, checkpoints and shared work are all saved this way."""

import json
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.numpy

from sceneparse_jax.errors import InputError


def to_bytes(tree: Any, **notes: Any) -> bytes:
    """Returns a file's content. Each array is named by its path, as in "network.leaf", and each note is JSON."""
    arrays = {
        jax.tree_util.keystr(path, simple=True, separator="."): _as_numpy(leaf)
        for path, leaf in jax.tree.leaves_with_path(tree)
    }
    return safetensors.numpy.save(arrays, {name: json.dumps(note) for name, note in notes.items()} or None)


def read(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns a file's arrays as nested dicts, and its notes. `items_of` turns the dict of a list into a list."""
    tree: dict[str, Any] = {}
    try:
        with safetensors.safe_open(path, "numpy") as file:
            for name in file.keys():  # noqa: SIM118  # the file is no mapping
                *parents, last = name.split(".")
                branch = tree
                for parent in parents:
                    branch = branch.setdefault(parent, {})
                branch[last] = file.get_tensor(name)
            return tree, {name: json.loads(note) for name, note in (file.metadata() or {}).items()}
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is damaged ({error}). Delete it and run again.") from error


def items_of(branch: dict[str, Any]) -> list[Any]:
    """Returns the items of a saved list, in order."""
    return [branch[str(index)] for index in range(len(branch))]


def into(like: Any, leaves: list[Any]) -> Any:
    """Returns a tree of the structure of `like` that holds the first of these saved leaves."""
    own, structure = jax.tree.flatten(like)
    pairs = zip(own, leaves, strict=False)
    return jax.tree.unflatten(structure, [jax.random.wrap_key_data(new) if is_key(old) else new for old, new in pairs])


def is_key(leaf: Any) -> bool:
    """Returns whether a leaf is a random key, which NumPy cannot hold as it is."""
    return hasattr(leaf, "dtype") and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _as_numpy(leaf: Any) -> np.ndarray:
    return np.asarray(jax.random.key_data(leaf) if is_key(leaf) else leaf, order="C")
