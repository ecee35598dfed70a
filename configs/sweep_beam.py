"""The beam's width and the number of starts, which Roy and Todorovic (2014) vary in their Figure 5.

sceneparse sweep --data DIR --workdir RUN --config sweep_beam
"""

from ml_collections import ConfigDict

from sceneparse_jax import config


def get_config() -> ConfigDict:
    return config.get_config("paper_beam")


def get_sweep() -> dict:
    return {"grid": {"beam.width": [1, 5, 10, 20], "beam.starts": [1, 10, 50]}}
