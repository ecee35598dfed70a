"""The swarm's size and pulls, around the 100 particles and c1 = c2 = 2 of Cai and Chen (2013).

sceneparse sweep --data DIR --workdir RUN --config sweep_swarm
"""

from ml_collections import ConfigDict

from sceneparse_jax import config


def get_config() -> ConfigDict:
    return config.get_config("paper_pso")


def get_sweep() -> dict:
    return {
        "grid": {"pso.particles": [25, 50, 100]},
        "points": [{"pso.c1": pull, "pso.c2": pull} for pull in (1.0, 1.5, 2.0)],
        "seeds": [0, 1],
    }
