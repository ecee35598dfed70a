"""Times train, evaluate and predict, as commands and as Python calls, cold and warm. Run it on an idle machine.

python launch/time_commands.py --data iccv09Data --config classic --images 1,100,1000
"""

import dataclasses
import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
from absl import app, flags

import sceneparse_jax as sp
from sceneparse_jax.data import Example, write_dataset
from sceneparse_jax.regions import resize_nearest

DATA = flags.DEFINE_string(
    "data", None, "The data set's folder. Mirror images make up any that it lacks.", required=True
)
CONFIG = flags.DEFINE_string("config", "default", "The recipe.")
IMAGES = flags.DEFINE_list("images", ["1", "100", "1000", "12MP"], "Numbers of images; 12MP is one large photo.")
WAYS = flags.DEFINE_list("ways", ["cold", "warm", "python"], "Commands with empty and full caches; warm Python calls.")


def choose(data: sp.Dataset, size: str) -> sp.Dataset:
    def changed(example: Example, change: Callable[[np.ndarray, np.ndarray], tuple]) -> Example:
        return dataclasses.replace(example, name=f"{example.name}+", read=lambda: change(*example.read()), files=())

    def enlarge(image: np.ndarray, mask: np.ndarray) -> tuple:
        return np.asarray(PIL.Image.fromarray(image).resize((4000, 3000))), resize_nearest(mask, (3000, 4000))

    if size == "12MP":
        return data.with_examples([changed(data.examples[0], enlarge)])
    mirrored = (changed(example, lambda image, mask: (image[:, ::-1], mask[:, ::-1])) for example in data.examples)
    return data.with_examples(itertools.islice(itertools.chain(data.examples, mirrored), int(size)))


def commands(folder: Path, way: str) -> dict[str, Callable]:
    """Each verb has its own cache, so `evaluate` and `predict` never find the features of `train`."""

    def command(verb: str, *arguments: object) -> Callable:
        line = [sys.executable, Path(__file__).with_name(f"{verb}.py"), f"--workdir={folder / way}", *arguments]
        environment = os.environ | {"SCENEPARSE_CACHE": str(folder / verb)}
        return lambda: subprocess.run(list(map(str, line)), env=environment, check=True, stdout=subprocess.DEVNULL)

    return {
        "train": command("train", "--data", folder / "data", "--config", CONFIG.value),
        "evaluate": command("evaluate", "--data", folder / "data"),
        "predict": command("predict", "--out", folder / way / "out", folder / "data" / "images"),
    }


def calls(folder: Path) -> dict[str, Callable]:
    """After a first `fit` and `evaluate`, which compile. As with the commands, only `fit` finds its features cached."""
    data, config = sp.load_dataset(folder / "data"), sp.get_config(CONFIG.value)

    def cached_in(verb: str, call: Callable, *arguments: object) -> Any:
        os.environ["SCENEPARSE_CACHE"] = str(folder / verb)
        return call(*arguments)

    model = cached_in("train", sp.fit, data, config)
    cached_in("evaluate", sp.evaluate, model, data)
    return {
        "fit": lambda: cached_in("train", sp.fit, data, config),
        "evaluate": lambda: cached_in("evaluate", sp.evaluate, model, data),
        "parse": lambda: [sp.parse(model, example.files[0]).labels.shape for example in data.examples],
    }


def main(_: list[str]) -> None:
    data = sp.load_dataset(DATA.value)
    for size in IMAGES.value:
        with tempfile.TemporaryDirectory() as name:
            write_dataset(choose(data, size), Path(name) / "data")
            for way in WAYS.value:
                for verb, call in (calls(Path(name)) if way == "python" else commands(Path(name), way)).items():
                    start = time.perf_counter()
                    call()
                    print(f"{size:>5} {way:<6} {verb:<8} {time.perf_counter() - start:7.2f} s", flush=True)


if __name__ == "__main__":
    app.run(main)
