"""Every setting, its default and the values that it may take. docs/settings.md explains them."""

import difflib
import math
from collections.abc import Iterator, Mapping
from typing import Any

from ml_collections import ConfigDict

from sceneparse_jax import regions, rnn
from sceneparse_jax.errors import InputError
from sceneparse_jax.features import descriptors as encoder
from sceneparse_jax.limits import MAX_REGIONS
from sceneparse_jax.models import objectives as network_steps
from sceneparse_jax.scorers import cells as scorer
from sceneparse_jax.scorers import head

CHOICES = {
    "model": ("network", "beam"),
    "features.kind": encoder.KINDS,
    "scorer.kind": tuple(scorer.KINDS),
    "regions.method": ("scores", *regions.METHODS),
    "gradient.method": ("adam", "lbfgs", "none"),
    "gradient.risk": tuple(rnn.RISKS),
    "pso.mode": tuple(network_steps.MODES),
}
RANGES = {  # any other number may be 0 or more
    "seed": (0, 2**31 - 1),
    "validation_fraction": (0, 0.9),
    "image.max_pixels": (1, 4096 * 4096),
    "features.cells": (0, 6400),
    "scorer.samples": (1, math.inf),
    "scorer.folds": (2, math.inf),
    "scorer.hidden": (1, math.inf),
    "scorer.min_steps": (1, math.inf),
    "scorer.rounds": (1, math.inf),
    "regions.count": (1, MAX_REGIONS),
    "rnn.hidden": (1, math.inf),
    "rnn.dropout": (0, 0.99),
    "gradient.images_per_step": (1, math.inf),
    "pso.particles": (1, math.inf),
    "pso.steps_per_batch": (1, math.inf),
    "pso.inertia_power": (0.01, math.inf),
    "beam.width": (1, 100),
    "beam.starts": (1, 10_000),
}
MIN_TILE = 32


def defaults() -> ConfigDict:
    """The settings of `default`. Every other config is these with a few changes."""
    config = ConfigDict(
        {
            "seed": 0,
            "model": "network",
            "validation_fraction": 0.15,
            "image": {"max_pixels": 640 * 480, "tile": 0},
            "features": {"kind": "dinov2", "backbone": "facebook/dinov2-small", "cells": 0},
            "scorer": {
                "kind": "head",
                "samples": 240_000,
                "views": 0,
                "folds": 3,
                "epochs": 3.0,
                "fold_effort": 0.6,
                "min_steps": 300,
                **head.Settings()._asdict(),
                "rounds": 40,
            },
            "regions": {"method": "scores", "count": 128, "sharpening": 1.0, "prior": True},
            "search": {"tune": True, "learn_rules": True, "subtrees": True},
            "rnn": {
                "hidden": 32,
                "kappa": 0.05,
                "weight_decay": 0.003,
                "tree_weight": 1.0,
                "node_weight": 0.2,
                "guided": True,  # merges also see the prior's classes and the nodes' areas
                "context": False,  # ancestors in the tree add to each region's logits
                "dropout": 0.2,  # of the features, under Adam
                "closed_form": False,  # solve the label layer at the end
            },
            "gradient": {
                "method": "adam",  # or "lbfgs", on all images at once, or "none"
                "risk": "merge",  # each merge on its own; or "margin", the paper's
                "steps": 500,
                "max_epochs": 20,  # shortens Adam's run on a small data set
                "images_per_step": 8,
                "learning_rate": 0.01,
            },
            "pso": {
                "mode": "labels",  # or "tree" or "weights"
                "particles": 24,
                "iterations": 40,  # 0 skips the swarm
                "images_per_step": 0,  # 0 means all
                "steps_per_batch": 4,  # a new batch costs a second scoring, of the particles' bests
                "c1": 1.5,
                "c2": 1.5,
                "inertia_start": 0.7,
                "inertia_end": 0.3,
                "inertia_power": 2.5,
                "spread": 1.0,
                "max_speed": 0.5,  # in units of the spread
            },
            "beam": {"width": 10, "starts": 50, "color": 0.05, "location": 0.5, "pairwise": 10.0},
        }
    )
    return config.lock()


def quicken(config: ConfigDict) -> None:
    """Cuts every budget, for demos and smoke tests."""
    config.scorer.update(samples=20_000, views=0, folds=2, hidden=64, min_steps=150, rounds=8)
    config.regions.count = 48
    config.beam.update(width=min(config.beam.width, 2), starts=min(config.beam.starts, 3))
    config.gradient.steps = min(config.gradient.steps, 40)
    config.pso.update(particles=min(config.pso.particles, 8), iterations=min(config.pso.iterations, 6))


def flatten(settings: ConfigDict | Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Pairs such as ("pso.particles", 100)."""
    for name, value in settings.items():
        if isinstance(value, ConfigDict | Mapping):
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def resolve(settings: ConfigDict | Mapping[str, Any]) -> ConfigDict:
    """A new, checked config: the defaults, with `settings` in their place. Text is read as the setting's type."""
    config = defaults()
    known = dict(flatten(config))
    for name, value in flatten(settings):
        if name not in known:
            hint = difflib.get_close_matches(name, known, n=1, cutoff=0)[0]
            raise InputError(f"{name} is not a setting. Did you mean {hint}?")
        config.update_from_flattened_dict({name: _checked(name, _converted(name, value, type(known[name])))})
    if config.model == "beam" and (config.regions.method == "scores" or config.image.tile):
        raise InputError(f"The beam model needs image.tile=0, and regions.method one of: {', '.join(regions.METHODS)}.")
    if 0 < config.image.tile < MIN_TILE:
        raise InputError(f"image.tile is {config.image.tile}. Use at least {MIN_TILE} pixels, or 0 for no tiles.")
    return config


def _converted(name: str, value: Any, kind: type) -> Any:
    text = str(value).strip()
    try:
        if kind is bool:
            return {"true": True, "1": True, "false": False, "0": False}[text.lower()]
        return kind(text)
    except (KeyError, ValueError):
        wanted = {bool: "true or false", int: "a whole number", float: "a number"}[kind]
        raise InputError(f"{name} is {value!r}. Use {wanted}.") from None


def _checked(name: str, value: Any) -> Any:
    if name in CHOICES and value not in CHOICES[name]:
        raise InputError(f"{name} is {value!r}. Use one of: {', '.join(CHOICES[name])}.")
    low, high = RANGES.get(name, (0, math.inf))
    if not isinstance(value, str) and not (low <= value <= high and math.isfinite(value)):
        raise InputError(f"{name} is {value}. Use {low} {'or more' if high == math.inf else f'to {high}'}.")
    return value
