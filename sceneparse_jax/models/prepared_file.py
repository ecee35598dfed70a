"""The prepared half of training on disk, where every job that needs it finds it. Arrays and JSON only."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.numpy

from sceneparse_jax import rnn
from sceneparse_jax.data import Classes
from sceneparse_jax.errors import InputError
from sceneparse_jax.features.descriptors import Encoder
from sceneparse_jax.models.preparation import Prepared
from sceneparse_jax.models.region_graph import Scene, Standard
from sceneparse_jax.rules import Evidence, Rule
from sceneparse_jax.runtime import files
from sceneparse_jax.scorers.cells import KINDS

_ARRAYS = ("scorer", "standard", "train", "validation", "held_out")


def save_prepared(path: Path, prepared: Prepared) -> None:
    leaves = jax.tree.leaves([getattr(prepared, part) for part in _ARRAYS])
    description = {
        "scorer": next(kind for kind, record in KINDS.items() if type(prepared.scorer) is record),
        "counts": [len(prepared.train), len(prepared.validation), len(prepared.held_out)],
        "classes": dataclasses.astuple(prepared.classes),
        "encoder": prepared.encoder,
        "scenes": prepared.scenes,
        "candidates": prepared.candidates,
        "pictures": prepared.pictures,
    }
    arrays = {str(index): np.asarray(leaf, order="C") for index, leaf in enumerate(leaves)}
    files.write_bytes(path, safetensors.numpy.save(arrays, {"description": json.dumps(description)}))


def load_prepared(path: Path) -> Prepared:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            description, arrays = json.loads(file.metadata()["description"]), safetensors.numpy.load_file(path)
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is damaged ({error}). Delete it and run again.") from error
    leaves = (arrays[str(index)] for index in range(len(arrays)))

    def read(record: Any) -> Any:
        return record(*(read(rnn.Graph) if field == "graph" else next(leaves) for field in record._fields))

    (names, ids, colors), (train, validation, held_out) = description["classes"], description["counts"]
    return Prepared(
        scorer=read(KINDS[description["scorer"]]),
        standard=read(Standard),
        train=[read(rnn.Graph) for _ in range(train)],
        validation=[read(rnn.Graph) for _ in range(validation)],
        held_out=[read(Scene) for _ in range(held_out)],
        classes=Classes(tuple(names), tuple(ids), tuple(map(tuple, colors))),
        encoder=Encoder(*description["encoder"]),
        scenes=description["scenes"],
        candidates=[(Rule(*rule), Evidence(*evidence)) for rule, evidence in description["candidates"]],
        pictures=tuple(description["pictures"]),
    )
