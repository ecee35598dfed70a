"""What a sweep holds, and which of its runs can share work."""

import dataclasses
import functools
import hashlib
import itertools
import json
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from sceneparse_jax import rnn
from sceneparse_jax.config import config_file, override
from sceneparse_jax.config.schema import flatten
from sceneparse_jax.errors import InputError
from sceneparse_jax.optim import swarm
from sceneparse_jax.rules import Rule

MAX_RUNS = 10_000
METRICS = ("pixel_accuracy", "mean_iou", "tree_coverage")
RESULT = "result.json"

# The steps of training take these as numbers, so runs that differ only in them share a compiled program.
TRACED = (
    *(f"rnn.{name}" for name in rnn.Objective._fields),
    *(f"pso.{name}" for name in swarm.Settings._fields if name != "iterations"),
    "pso.spread",
)
_AFTER_PREPARATION = ("rnn", "gradient", "pso", "search", "beam")  # sections that `prepare` does not read
_PARTS = ("grid", "points", "seeds", "folds", "rank_by")


class Sweep(NamedTuple):
    """Every point is run with every seed on every fold."""

    config: ConfigDict
    points: tuple[dict[str, Any], ...]  # the value of each swept setting
    seeds: tuple[int, ...]
    folds: tuple[int | None, ...]
    rank_by: str


@dataclasses.dataclass(frozen=True, eq=False)
class Trial:
    """One run."""

    point: int
    seed: int  # of the network and its trainers; `config.seed` still fixes the split and the scorer
    fold: int | None
    config: ConfigDict
    data: str  # a digest of the images outside the test split
    rules: tuple[Rule, ...]

    @property
    def seeded(self) -> ConfigDict:
        return override(self.config, {"seed": self.seed})

    @functools.cached_property
    def name(self) -> str:
        """It changes with anything that the result depends on, so a finished run is never a stale one."""
        return digest(dict(flatten(self.config)), self.seed, self.data, self.rules)

    @property
    def features(self) -> str:
        return digest(dict(flatten(self.config.features)), self.config.image.tile)

    @property
    def preparation(self) -> str:
        return self._without(_AFTER_PREPARATION)

    @property
    def program(self) -> str:
        return self._without((*TRACED, "search", "beam"))

    def folder(self, workdir: Path) -> Path:
        return workdir / "runs" / self.name

    def finished(self, workdir: Path) -> bool:
        return (self.folder(workdir) / RESULT).exists()

    def _without(self, names: tuple[str, ...]) -> str:
        kept = {key: value for key, value in flatten(self.config) if not {key, key.split(".")[0]} & {*names}}
        return digest(kept, self.data)


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:12]


def read_sweep(name: str) -> dict[str, Any]:
    """The keywords for `make_sweep` that a config's `get_sweep()` returns. A config without one has none."""
    namespace = config_file(name.removesuffix(":quick"))
    try:
        parts = dict(namespace.get("get_sweep", dict)())
    except Exception as error:  # it is the user's own code, and may fail in any way
        raise InputError(f"{name} gives no dict from get_sweep(): {type(error).__name__}: {error}") from error
    if strange := [key for key in parts if key not in _PARTS]:
        raise InputError(f"{name}: get_sweep() returns {strange[0]!r}. It may return {', '.join(_PARTS)}.")
    return parts


def make_sweep(
    config: ConfigDict,
    *,
    grid: Mapping[str, Iterable[Any]] | None = None,
    points: Iterable[Mapping[str, Any]] | None = None,
    seeds: Iterable[int] | None = None,
    folds: Iterable[int] | None = None,
    rank_by: str = METRICS[0],
) -> Sweep:
    """Crosses each of `points` with every combination in `grid`, and checks all settings before any run starts.

    >>> make_sweep(get_config("paper_pso"), grid={"pso.c1": [1.5, 2.0], "rnn.kappa": [0.02, 0.05]}, seeds=range(3))
    """
    axes = {name: _listed(name, values) for name, values in _settings("grid", {} if grid is None else grid).items()}
    listed = [{}] if points is None else [_settings("each of points", point) for point in _listed("points", points)]
    every_seed = _numbers("seeds", [config.seed] if seeds is None else seeds)
    every_fold = (None,) if folds is None else _numbers("folds", folds)
    if (runs := math.prod(map(len, [*axes.values(), listed, every_seed, every_fold]))) > MAX_RUNS:
        raise InputError(f"The sweep has {runs:,} runs, and the limit is {MAX_RUNS:,}. Use fewer values.")
    if rank_by not in METRICS:
        raise InputError(f"rank_by is {rank_by!r}. Use one of: {', '.join(METRICS)}.")

    own = list(dict.fromkeys(name for point in listed for name in point))
    if twice := [name for name in own if name in axes]:
        raise InputError(f"{twice[0]} is in both the grid and the points. Keep it in one.")
    if fixed := {"seed", "validation_fraction"} & {*own, *axes}:
        raise InputError(
            f"{min(fixed)} cannot be swept: all runs are ranked on the same validation images. Use `seeds` for repeats."
        )
    if config.validation_fraction == 0:
        raise InputError("validation_fraction is 0, and a sweep ranks on validation images. Use a number above 0.")
    distinct = {}
    for point, *values in itertools.product(listed, *axes.values()):
        resolved = dict(flatten(override(config, point | dict(zip(axes, values, strict=True)))))
        if resolved["model"] == "beam" and rank_by == "tree_coverage":
            raise InputError("The beam model builds no tree. Rank by pixel_accuracy or mean_iou.")
        distinct[digest(resolved)] = {name: resolved[name] for name in (*own, *axes)}
    return Sweep(config, tuple(distinct.values()), every_seed, every_fold, rank_by)


def _settings(what: str, settings: Any) -> dict[str, Any]:
    if not isinstance(settings, Mapping | ConfigDict):
        raise InputError(f"{what} must be a dict by setting, and {settings!r} is not.")
    return dict(flatten(settings))


def _listed(name: str, values: Any) -> list[Any]:
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise InputError(f"{name} is {values!r}. Use a list of values.")
    if not (listed := list(itertools.islice(values, MAX_RUNS + 1))):
        raise InputError(f"{name} is empty. Give it at least one value.")
    return listed


def _numbers(name: str, values: Any) -> tuple[int, ...]:
    texts = [str(value).strip() for value in _listed(name, values)]
    if wrong := [text for text in texts if not (text.isdecimal() and len(text) <= 9)]:
        raise InputError(f"{name} holds {wrong[0]!r}. Use whole numbers from 0 to 999999999.")
    return tuple(dict.fromkeys(map(int, texts)))
