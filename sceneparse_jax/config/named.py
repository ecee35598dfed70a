"""Configs by name or from a file."""

import os
import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from sceneparse_jax.config.schema import defaults, flatten, quicken, resolve
from sceneparse_jax.errors import InputError

__all__ = ["config_file", "defaults", "get_config", "override"]

_PACKAGE = Path(__file__).parents[1]
FOLDER = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"  # wheel, or checkout


def get_config(name: str | os.PathLike[str] = "default") -> ConfigDict:
    """The config of that name, or that of a Python file with a `get_config()`. Add ":quick" for small budgets.

    >>> config = get_config("classic:quick")
    >>> config.pso.particles = 4
    """
    source = os.fspath(name).removesuffix(":quick")
    config = resolve(config_file(source)["get_config"]())
    if source != os.fspath(name):
        quicken(config)
    return config


def config_file(name: str) -> dict[str, Any]:
    """Runs a config's file and returns what it defines."""
    named = {path.stem: path for path in sorted(FOLDER.glob("*.py"))}
    path = named.get(name, Path(name))
    if not (path.suffix == ".py" and path.is_file()):
        raise InputError(f"{name!r} is neither a .py file nor a config's name ({', '.join(named)}).")
    try:
        namespace = runpy.run_path(str(path))
        settings = namespace["get_config"]()
    except Exception as error:  # it is the user's own code, and may fail in any way
        raise InputError(f"{path} gives no config from get_config(): {type(error).__name__}: {error}") from error
    if not isinstance(settings, ConfigDict | Mapping):
        raise InputError(f"{path}: get_config() must return the config.")
    return namespace


def override(config: ConfigDict, changes: Mapping[str, Any]) -> ConfigDict:
    """A copy with some settings changed, as in `{"pso.particles": "50"}`."""
    return resolve(dict(flatten(config)) | dict(flatten(changes)))
