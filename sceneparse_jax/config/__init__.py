from sceneparse_jax.config.named import FOLDER, config_file, defaults, get_config, override

__all__ = ["FOLDER", "config_file", "defaults", "get_config", "override"]
