"""The best recipe that downloads nothing: the decoder, on hand-made colour, texture and shape features.

sceneparse train --data DIR --workdir RUN --config classic
"""

from ml_collections import ConfigDict

from sceneparse_jax.config import defaults


def get_config() -> ConfigDict:
    config = defaults()
    config.features.kind = "texture"
    return config
