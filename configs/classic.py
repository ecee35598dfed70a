"""The best recipe that downloads nothing: hand-made colour, texture and shape features.

sceneparse train --data DIR --workdir RUN --config classic
"""

from ml_collections import ConfigDict

from sceneparse_jax.config import defaults


def get_config() -> ConfigDict:
    config = defaults()
    config.features.kind = "texture"
    config.scorer.update(views=1100, noise=0.5, learning_rate=0.001, weight_decay=1.0)
    return config
