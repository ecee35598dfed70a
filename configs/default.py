"""The most accurate recipe: a decoder of pixels on pretrained DINOv2 features, 88 MB downloaded once.

sceneparse train --data DIR --workdir RUN
"""

from ml_collections import ConfigDict

from sceneparse_jax.config import defaults


def get_config() -> ConfigDict:
    return defaults()
