"""The inertia schedule of Cai and Chen (2013): a power of 1 is a straight line, and they advise 2 to 3.

sceneparse sweep --data DIR --workdir RUN --config sweep_inertia
"""

from ml_collections import ConfigDict

from sceneparse_jax import config


def get_config() -> ConfigDict:
    return config.get_config("paper_pso")


def get_sweep() -> dict:
    return {"grid": {"pso.inertia_power": [1.0, 1.5, 2.0, 2.5, 3.0]}, "seeds": [0, 1, 2]}
