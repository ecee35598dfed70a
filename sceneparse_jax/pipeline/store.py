"""Saving and loading a model: arrays and JSON, so loading runs no code. docs/format.md describes the files."""

import dataclasses
import hashlib
import json
import os
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.numpy

from sceneparse_jax import rnn
from sceneparse_jax.config.schema import resolve
from sceneparse_jax.data import Classes
from sceneparse_jax.decide import Smoothing
from sceneparse_jax.errors import InputError
from sceneparse_jax.features.descriptors import Encoder
from sceneparse_jax.models.crf_model import BeamModel
from sceneparse_jax.models.model import Model
from sceneparse_jax.models.region_graph import Standard
from sceneparse_jax.models.scene_classifier import SceneClassifier
from sceneparse_jax.rules import Evidence, Rule, as_rules, write_rules
from sceneparse_jax.runtime import files
from sceneparse_jax.scorers import boost, unaries
from sceneparse_jax.scorers import cells as scorer

FORMAT = 1
DESCRIPTION, ARRAYS, RULES = "model.json", "model.safetensors", "model_rules.toml"
SHIPPED = Path(__file__).parents[1] / "shipped"


def save(model: Model | BeamModel, folder: str | os.PathLike[str]) -> None:
    """Writes a model into a folder. One that holds a different model is refused."""
    folder = Path(folder)
    parts, own = _contents(model)
    arrays = safetensors.numpy.save(
        {
            f"{part}.{field}": np.asarray(value, order="C")
            for part, record in parts.items()
            for field, value in record.items()
            if field != "names"
        }
    )
    description = {
        "format": FORMAT,
        "arrays_sha256": hashlib.sha256(arrays).hexdigest(),
        "config": model.config.to_dict(),
        "classes": dataclasses.asdict(model.classes),
        **own,
        "evidence": [{"rule": rule, **evidence._asdict()} for rule, evidence in model.evidence.items()],
        "figures": model.figures,
        "trained_on": sorted(model.trained_on),
    }
    checksum = _checksum(description)
    if (folder / DESCRIPTION).exists():
        if _read_description(folder)["checksum"] != checksum or load(folder).rules != model.rules:
            raise InputError(f"{folder} already holds another model. Name another folder.")
        return
    files.write_bytes(folder / ARRAYS, arrays)
    write_rules(folder / RULES, model.rules, model.evidence)
    files.write_json(folder / DESCRIPTION, description | {"checksum": checksum})  # last: it marks the model as whole


def _contents(model: Model | BeamModel) -> tuple[dict[str, dict[str, Any]], dict[str, Any]]:
    """What differs between the two kinds of model: the arrays of each part, and entries for the description."""
    if isinstance(model, BeamModel):
        constraints = {"never_seen": model.never_seen}
        return {"forest": model.forest._asdict(), "tables": model.tables._asdict(), "constraints": constraints}, {}
    parts = {
        "scorer": model.scorer._asdict(),
        "standard": model.standard._asdict(),
        "network": model.network._asdict(),
        "scene": model.scene_classifier._asdict(),
    }
    return parts, {
        "encoder": model.encoder._asdict(),
        "scenes": model.scene_classifier.names,
        "smoothing": model.smoothing._asdict(),
    }


def load(folder: str | os.PathLike[str]) -> Model | BeamModel:
    """Reads the model in a run folder, with the rules that its model_rules.toml now holds."""
    folder = Path(folder)
    description = _read_description(folder)
    content = (folder / ARRAYS).read_bytes() if (folder / ARRAYS).is_file() else b""
    if hashlib.sha256(content).hexdigest() != description["arrays_sha256"]:
        raise InputError(f"{folder / ARRAYS} is missing, cut short or changed. Copy the model again, or train again.")
    arrays = safetensors.numpy.load(content)

    def part(name: str) -> dict[str, Any]:
        return {key.removeprefix(f"{name}."): value for key, value in arrays.items() if key.startswith(f"{name}.")}

    config, table = resolve(description["config"]), description["classes"]
    classes = Classes(tuple(table["names"]), tuple(table["ids"]), tuple(map(tuple, table["colors"])))
    rules, trained_on = as_rules(folder / RULES, classes.names), frozenset(description["trained_on"])
    if config.model == "beam":
        forest, tables = jax.device_put(boost.Forest(**part("forest"))), unaries.Tables(**part("tables"))
        return BeamModel(config, classes, forest, tables, part("constraints")["never_seen"], rules, trained_on)
    return Model(
        config=config,
        classes=classes,
        encoder=Encoder(**description["encoder"]),
        scorer=jax.device_put(scorer.KINDS[config.scorer.kind](**part("scorer"))),
        standard=Standard(**part("standard")),
        network=rnn.Params(**part("network")),
        scene_classifier=SceneClassifier(tuple(description["scenes"]), **part("scene")),
        smoothing=Smoothing(**description["smoothing"] | {"bias": tuple(description["smoothing"]["bias"])}),
        rules=rules,
        evidence={Rule(*entry.pop("rule")): Evidence(**entry) for entry in description["evidence"]},
        figures=description["figures"],
        trained_on=trained_on,
    )


def load_shipped(name: str = "default") -> Model | BeamModel:
    """A model for outdoor scenes that comes with the package: "default", or "classic", which downloads nothing."""
    shipped = sorted(path.parent.name for path in SHIPPED.glob(f"*/{DESCRIPTION}"))
    if name not in shipped:
        raise InputError(f"There is no shipped model {name!r}. Use one of: {', '.join(shipped)}.")
    return load(SHIPPED / name)


def _checksum(description: dict[str, Any]) -> str:
    """Of the content and not the bytes, so that a change of line endings is no edit."""
    content = {key: value for key, value in description.items() if key != "checksum"}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _read_description(folder: Path) -> dict[str, Any]:
    path = folder / DESCRIPTION
    if not path.is_file():
        unfinished = " Its training has not finished: run `sceneparse train` again." * (folder / "run.json").exists()
        raise InputError(f"{folder} holds no model ({DESCRIPTION} is missing).{unfinished}")
    try:
        description = json.loads(path.read_text(encoding="utf-8-sig"))
        newer = description["format"] > FORMAT
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"{path} is cut short or is not a sceneparse model ({error}).") from error
    if newer:
        raise InputError(f"{path} has format {description['format']}, and this version reads up to {FORMAT}. Upgrade.")
    if description.get("checksum") != _checksum(description):
        raise InputError(f"{path} was edited. Restore it; {RULES} is the file that may be changed.")
    return description
