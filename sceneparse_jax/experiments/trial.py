"""One split of the data under one seed, and the form that every experiment on it takes."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int
from ml_collections import ConfigDict

from sceneparse_jax.config import get_config, override
from sceneparse_jax.data import Dataset, Image, evaluation_split
from sceneparse_jax.experiments.budget import Budget
from sceneparse_jax.experiments.networks import Networks
from sceneparse_jax.experiments.searches import Searches
from sceneparse_jax.metrics import Metrics
from sceneparse_jax.models.preparation import Plan, plan
from sceneparse_jax.report import pictures
from sceneparse_jax.runtime import files

Row = dict[str, Any]  # numbers by name; "per_class" holds each class's own


@dataclasses.dataclass(frozen=True, eq=False)
class Trial:
    """Its experiments share features, models and searches through its folder."""

    data: Dataset  # with a test split
    seed: int
    smoke: bool
    folder: Path

    def config(self, name: str, changes: Mapping[str, Any] | None = None) -> ConfigDict:
        return override(get_config(name + ":quick" * self.smoke), {"seed": self.seed, **(changes or {})})

    @functools.cached_property
    def plan(self) -> Plan:
        return plan(self.data, self.config("paper_pso"))

    @functools.cached_property
    def networks(self) -> Networks:
        return Networks(self.plan, evaluation_split(self.data), self.config("paper_pso"), self.folder)

    @functools.cached_property
    def searches(self) -> Searches:
        return Searches(self.plan, evaluation_split(self.data), self.config("paper_beam"), self.folder / "paper_beam")

    def accuracy(self, counts: Sequence[Int[np.ndarray, "n K"]], labels: Sequence[Int[np.ndarray, " n"]]) -> Row:
        """The figures of each image's region labels, given its regions' pixels of each true class."""
        names = self.data.classes.names
        chosen = np.eye(len(names), dtype=np.int64)[np.concatenate(labels)]
        metrics = Metrics(np.concatenate(counts).astype(np.int64).T @ chosen)
        return metrics.summary() | {"per_class": metrics.per_class(names)}

    def picture(self, name: str, tiles: Sequence[tuple[str, Image, np.ndarray]], columns: int) -> str:
        """Saves a sheet of captioned labellings, and returns its path from the folder of all trials."""
        sheet = pictures.contact_sheet(tiles, self.data.classes, columns)
        files.write_bytes(self.folder / f"{name}.jpg", pictures.encode(sheet))
        return f"{self.folder.name}/{name}.jpg"


class Curves(NamedTuple):
    title: str
    x_label: str
    lines: dict[str, list[tuple[float, float]]]


class Outcome(NamedTuple):
    rows: dict[str, Row]
    curves: Sequence[Curves] = ()
    pictures: Sequence[tuple[str, str]] = ()  # a caption and a path
    note: str = ""


class Sizes(NamedTuple):
    """Images in a trial."""

    train: int
    test: int

    def tested(self, limit: int) -> int:
        return min(limit or self.test, self.test)


class Experiment(NamedTuple):
    title: str
    run: Callable[[Trial, Budget], Outcome]
    budget: tuple[str, ...]  # the fields that its outcome depends on
    seconds: Callable[[Budget, Sizes], float]  # a forecast for one laptop core, less what `needs` takes
    needs: tuple[str, ...] = ()  # the experiments whose work it shares, and does itself if they have not run
