"""Rebuilds the models that come with the package, from all of Stanford Background.

python launch/ship_models.py --data iccv09Data
"""

import dataclasses
import shutil
import tempfile
from pathlib import Path
from typing import Any

from absl import app, flags

import sceneparse_jax as sp

DATA = flags.DEFINE_string("data", None, "The data set's folder.", required=True)
OUT = flags.DEFINE_string("out", str(Path(__file__).parents[1] / "sceneparse_jax" / "shipped"), "Where they go.")
CONFIGS = flags.DEFINE_list("configs", ["default", "classic"], "One model is built from each, under its name.")


def for_photos(model: Any) -> Any:
    """A photo shows one scene whatever its size, so no size should put the model's scale in doubt."""
    scorer = dataclasses.replace(model.scorer, plan=model.scorer.plan._replace(sides=[1.0, 1e6]))
    return dataclasses.replace(model, scorer=scorer)


def main(_: list[str]) -> None:
    data = sp.load_dataset(DATA.value)
    for config in CONFIGS.value:
        with tempfile.TemporaryDirectory() as built:
            sp.save(for_photos(sp.fit(data, sp.get_config(config))), built)
            shutil.copytree(built, Path(OUT.value) / Path(config).stem, dirs_exist_ok=True)


if __name__ == "__main__":
    app.run(main)
