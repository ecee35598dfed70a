"""Models and runs of format 1, which had only scorers of cells and read every image as 8-bit RGB."""

from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from sceneparse_jax.config import flatten, resolve, variant
from sceneparse_jax.config.schema import SETTINGS
from sceneparse_jax.data import Dataset, as_rgb
from sceneparse_jax.data.convert import map_images
from sceneparse_jax.runtime.run import read_identity

FORMAT_1_SETTINGS = {"regions.keep_all": False}  # how it behaved where it had no setting, unlike today's default


def migrated_config(saved: dict[str, Any]) -> ConfigDict:
    """Returns the config of a model of format 1. The settings that it never read take today's defaults."""
    return variant(resolve(saved), FORMAT_1_SETTINGS)


def resumed(workdir: Path, data: Dataset, config: ConfigDict) -> tuple[Dataset, ConfigDict]:
    """Returns the data and the settings with which the command that began a run of format 1 can finish it.

    Settings that training now chooses, and the choice of the decoder, take the values that the run recorded. Any
    other difference remains, and makes it another run. For a folder with no such run, nothing changes.
    """
    saved = read_identity(workdir)
    if "beam.width" not in saved or "search.solver" in saved:  # format 1 recorded every setting, and had no solver
        return data, config
    chosen = [name for name, value in flatten(config) if name in saved and value == -1]
    if config.scorer.kind == "decoder":
        chosen += ["scorer.kind", "scorer.views"]
        if config.scorer.weight_decay == SETTINGS["scorer.weight_decay"].default:  # `classic` had one of its own
            chosen.append("scorer.weight_decay")
    changes = {name: saved[name] for name in chosen} | FORMAT_1_SETTINGS
    return data.with_examples(map_images(data.examples, as_rgb)), variant(config, changes)
