"""What a training reads, and the one definition of when two trainings are the same run."""

import dataclasses
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from sceneparse_jax import rnn
from sceneparse_jax.config import plain, settings_read
from sceneparse_jax.config.schema import SETTINGS
from sceneparse_jax.data import Classes, Dataset, Example, are_sparse, training_split, unlabelled_pool
from sceneparse_jax.features.descriptors import OWN_CELL_SIZE, Descriptor, choose_descriptor
from sceneparse_jax.models.migration import FORMAT_1_SETTINGS
from sceneparse_jax.optim import swarm
from sceneparse_jax.rules import Rule, own_relations
from sceneparse_jax.runtime import run
from sceneparse_jax.runtime.fingerprint import fingerprint
from sceneparse_jax.runtime.parallel import thread_map
from sceneparse_jax.scorers.decoder.plan import MIN_SIDE

# The settings, or sections of them, that regions and scores do not depend on.
_AFTER_PREPARATION = {"trainer_seed", "trainer", "rnn", "gradient", "pso", "search", "beam"}
# Those that only enter training as numbers, or not at all. Runs that differ in them alone share compiled code.
_WITHIN_A_PROGRAM = {
    *("trainer_seed", "search", "beam", "pso.spread", "pso.merge_spread"),
    *(f"rnn.{name}" for name in rnn.LossSettings._fields),
    *(f"pso.{name}" for name in swarm.Settings._fields if name != "iterations"),
}
_UNRECORDED = {name: setting.default for name, setting in SETTINGS.items()} | FORMAT_1_SETTINGS


class Plan(NamedTuple):
    """The examples, settings and rules of one training. Test examples are not in it."""

    config: ConfigDict
    classes: Classes
    train: tuple[Example, ...]
    validation: tuple[Example, ...]
    descriptor: Descriptor | None  # None for a model that reads none
    rules: tuple[Rule, ...]
    data_digest: str  # of the examples, down to their pixels, and of the descriptor's weights
    unlabelled: tuple[Example, ...] = ()  # that self-training learns from
    sparse: bool = False  # the masks are strokes, which show no borders: nothing that moves borders is chosen on them

    @property
    def identity(self) -> dict[str, Any]:
        """All that the trained model depends on, as JSON values by name."""
        identity = {"data": self.data_digest, "rules": self.rules, **plain(settings_read(self.config))}
        if self.descriptor:
            identity["the descriptor's weights or code"] = self.descriptor.digest
        if identity.get("trainer") is not None:
            identity["trainer"] += f" {fingerprint(self.config.trainer)}"
        if relations := own_relations(self.rules):
            identity["the code of a relation"] = fingerprint(relations)
        return identity

    @property
    def run_key(self) -> str:
        """A short name that changes with anything in `identity`."""
        return fingerprint(self.identity)

    @property
    def preparation_key(self) -> str:
        """A short name that the plans share whose scorers, regions and region features are the same."""
        rules = () if self.unlabelled else ("rules", "the code of a relation")  # pseudo-labels keep them
        return self._key_without({*_AFTER_PREPARATION, *rules})

    @property
    def program_key(self) -> str:
        """A short name that the plans share which can be trained together."""
        return self._key_without(_WITHIN_A_PROGRAM)

    def _key_without(self, names: set[str]) -> str:
        return fingerprint({key: x for key, x in self.identity.items() if not {key, key.partition(".")[0]} & names})


def make_plan(data: Dataset, config: ConfigDict, rules: tuple[Rule, ...] = ()) -> Plan:
    """Splits the data and hashes all of it, so that a bad file stops training before any work is done."""
    train, validation = (part.examples for part in training_split(data, config.validation_fraction, config.seed))
    digests = list(thread_map(Example.digest, train + validation, "reading"))
    descriptor = None
    if "features.descriptor" in settings_read(config):
        shapes = np.array([digest.shape for digest in digests])
        shapes = np.minimum(shapes, config.image.tile or shapes)
        if config.scorer.kind == "decoder":  # it chooses its own grids, and shows a descriptor whole cells
            shapes = np.array([[MIN_SIDE * OWN_CELL_SIZE] * 2])
        descriptor = choose_descriptor(config.features, shapes)
    # Saved runs hold the hash of this very text.
    classes = "Classes(names={!r}, ids={!r}, colors={!r})".format(*dataclasses.astuple(data.classes))
    unlabelled = unlabelled_pool(data) if settings_read(config).get("scorer.self_training") else ()
    digests += [example.digest() for example in unlabelled]
    contents, weights = tuple(digest.content for digest in digests), descriptor.digest if descriptor else ""
    digest = hashlib.sha256(f"({classes}, {len(train)}, {contents!r}, {weights!r})".encode()).hexdigest()
    sparse = config.scorer.kind == "decoder" and are_sparse(train + validation)
    return Plan(config, data.classes, train, validation, descriptor, rules, digest, unlabelled, sparse)


def claim(workdir: Path, plan: Plan, advice: str = "", **more: Any) -> None:
    """Marks a folder as holding this plan's run, and what `more` adds to it. One that holds another is refused."""
    run.claim(workdir, plan.identity | more, _UNRECORDED, advice)


def differences(workdir: Path, plan: Plan) -> list[str]:
    """Returns what the run in a folder, if there is one, does otherwise than this plan."""
    return run.differences(workdir, plan.identity, _UNRECORDED)


def holds_other_work(workdir: Path) -> bool:
    """Tells whether a folder is that of a sweep, a comparison or a reproduction, and not of one training."""
    saved = run.read_identity(workdir)
    return bool(saved) and ("rules" not in saved or "peers" in saved)


def scoring_identity(test: Sequence[Example]) -> dict[str, str]:
    """Returns what figures on test images depend on besides the model, as entries of a run's identity."""
    digests = thread_map(Example.digest, test, "reading")
    return {"test images or masks": fingerprint([digest.content for digest in digests])}
