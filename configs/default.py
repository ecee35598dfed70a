"""The most accurate recipe: pretrained DINOv2 features, 88 MB downloaded once.

sceneparse train --data DIR --workdir RUN
"""

from ml_collections import ConfigDict

from sceneparse_jax.config import defaults


def get_config() -> ConfigDict:
    return defaults()
