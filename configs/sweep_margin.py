"""The margin κ and the penalty λ, around the 0.05 and 0.001 of Cai and Chen (2013).

sceneparse sweep --data DIR --workdir RUN --config sweep_margin
"""

from ml_collections import ConfigDict

from sceneparse_jax import config


def get_config() -> ConfigDict:
    return config.get_config("paper_pso")


def get_sweep() -> dict:
    return {"grid": {"rnn.kappa": [0.01, 0.05, 0.25], "rnn.weight_decay": [0.0001, 0.001, 0.01]}, "seeds": [0, 1]}
