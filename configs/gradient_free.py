"""No gradient anywhere: random layers, label layers solved in closed form, and swarms for the rest.

sceneparse train --data DIR --workdir RUN --config gradient_free
"""

from ml_collections import ConfigDict

from sceneparse_jax.config import defaults


def get_config() -> ConfigDict:
    config = defaults()
    config.features.kind = "texture"
    config.scorer.update(kind="closed_form", hidden=1024, samples=120_000)
    config.gradient.method = "none"
    return config
