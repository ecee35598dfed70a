"""`default`, trained for twice as long and then with its backbone tuned too: for an accelerator or a patient user.

sceneparse train --data DIR --workdir RUN --config tuned
"""

from ml_collections import ConfigDict

from sceneparse_jax.config import defaults


def get_config() -> ConfigDict:
    config = defaults()
    config.scorer.epochs = 6.0
    config.features.tuning_steps = 500
    return config
