"""The settings of the network and its trainers."""

from typing import Any

import numpy as np
from ml_collections import ConfigDict

from sceneparse_jax import rnn
from sceneparse_jax.errors import InputError
from sceneparse_jax.pipeline.network_steps import MODES


def default_settings() -> dict[str, dict[str, Any]]:
    """The config sections that `train_network` reads."""
    return {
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
    }


def check_settings(config: ConfigDict) -> None:
    """Refuses a value that training cannot use."""
    choices = {
        "gradient.method": ("adam", "lbfgs", "none"),
        "gradient.risk": tuple(rnn.RISKS),
        "pso.mode": tuple(MODES),
    }
    positive = ("rnn.hidden", "gradient.images_per_step", "pso.particles", "pso.steps_per_batch", "pso.inertia_power")
    for section, defaults in default_settings().items():
        for field in defaults:
            name, value = f"{section}.{field}", config[section][field]
            if name in choices:
                if value not in choices[name]:
                    raise InputError(f"{name} is {value!r}. Use one of: {', '.join(choices[name])}.")
            elif name in positive and not 0 < value < np.inf:
                raise InputError(f"{name} is {value}. Use a number above 0.")
            elif not 0 <= value < np.inf:
                raise InputError(f"{name} is {value}. Use 0 or more.")
    if config.rnn.dropout >= 1:
        raise InputError(f"rnn.dropout is {config.rnn.dropout}. Use a number below 1.")
