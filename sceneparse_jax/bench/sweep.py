"""One sweep of 16 small swarms beside a `sceneparse train` for each, both as whole commands with warm caches."""

import csv
import itertools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from sceneparse_jax.bench.table import Row
from sceneparse_jax.data import Dataset, generate_scenes, write_dataset
from sceneparse_jax.runtime.run import read_history

_COMMAND = "import sys; from sceneparse_jax.cli.main import main; sys.exit(main())"
_SMALL = {
    "features.cells": 48,
    "scorer.min_steps": 75,
    "regions.count": 24,
    "gradient.method": "none",
    "pso.mode": "weights",
    "pso.particles": 16,
    "pso.iterations": 20,
    "search.tune": False,
}
_GRID = {"pso.c1": (0.5, 1.0, 1.5, 2.0), "pso.inertia_start": (0.4, 0.6, 0.8, 0.95)}
_SEPARATE_SECONDS = 30  # past this, the separate runs that are left are taken to last as long as those before


def run(data: Dataset | None, quick: bool) -> list[Row]:
    """Always on generated scenes, whatever `data` is: the swarms are meant to be small."""
    grid = {name: values[:2] if quick else values for name, values in _GRID.items()}
    points = list(itertools.product(*grid.values()))
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        write_dataset(generate_scenes(14, seed=0, size=(48, 64)), folder / "data")
        common = [
            f"--data={folder / 'data'}",
            "--config=classic:quick",
            *(f"--config.{k}={v}" for k, v in _SMALL.items()),
        ]

        def sweep(name: str) -> float:
            axes = (f"--grid={key}={','.join(map(str, values))}" for key, values in grid.items())
            return _time("sweep", f"--workdir={folder / name}", *common, *axes)

        def train(name: str, point: tuple[float, ...]) -> float:
            settings = (f"--config.{key}={value}" for key, value in zip(grid, point, strict=True))
            return _time("train", f"--workdir={folder / name}", *common, *settings)

        if not quick:
            train("first", points[0])
            sweep("first sweep")
        together, apart = sweep("sweep"), []
        with (folder / "sweep" / "results.csv").open(encoding="utf-8-sig") as file:
            swept = {tuple(float(row[key]) for key in grid): row["run"] for row in csv.DictReader(file)}
        for index, point in enumerate(points[:1] if quick else points):
            apart.append(train(str(index), point))
            if not np.allclose(_fitness(folder / str(index)), _fitness(folder / "sweep" / swept[point]), rtol=0.01):
                raise RuntimeError("the sweep and the separate run give different swarms")
            if sum(apart) > _SEPARATE_SECONDS:
                break

    work = f"{len(points)} swarms of {_SMALL['pso.particles']} particles, {_SMALL['pso.iterations']} iterations"
    separate = float(np.mean(apart)) * len(points)
    return [
        Row(work, "sceneparse sweep", together, None, {"times separate runs": separate / together}),
        Row(work, f"{len(points)} × sceneparse train", separate, None, {"runs timed": len(apart)}),
    ]


def _time(*arguments: str) -> float:
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", _COMMAND, *arguments], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"sceneparse {arguments[0]} failed: {done.stderr}")
    return time.perf_counter() - start


def _fitness(workdir: Path) -> list[float]:
    return [line["mean_fitness"] for line in read_history(workdir) if line["stage"] == "swarm"]
