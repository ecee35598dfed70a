"""Settings: one schema of them, configs as checked values, and the named recipes. Nothing here imports JAX."""

from sceneparse_jax.config.named import FOLDER, ConfigSource, as_config, config_file, get_config, refuse_unread
from sceneparse_jax.config.values import defaults, flatten, override, plain, resolve, settings_read, variant
