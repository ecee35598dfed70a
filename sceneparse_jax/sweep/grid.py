"""What a sweep holds: its points, seeds and folds."""

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from sceneparse_jax.config import ConfigSource, as_config, config_file, flatten, override, refuse_unread, settings_read
from sceneparse_jax.config.named import unread_error
from sceneparse_jax.config.values import trainer_seed
from sceneparse_jax.errors import InputError
from sceneparse_jax.runtime.fingerprint import fingerprint

MAX_RUNS = 10_000
METRICS = ("pixel_accuracy", "mean_iou", "tree_coverage")

_PARTS = ("grid", "points", "seeds", "folds", "rank_by")


class Sweep(NamedTuple):
    """What `make_sweep` returns. Every point is run with every seed on every fold.

    Attributes:
        config: The settings that are not swept.
        points: For each point, the value of each swept setting.
        seeds: The values of `trainer_seed`.
        folds: The folds, or only None for the data as it is.
        rank_by: The figure that ranks the points.

    Example:
        >>> sp.sweep.make_sweep("classic", grid={"rnn.hidden": [16, 32]}, seeds=[0, 1, 2])
        Sweep(2 points, 3 seeds, ranked by pixel_accuracy)
    """

    config: ConfigDict
    points: tuple[dict[str, Any], ...]
    seeds: tuple[int, ...]
    folds: tuple[int | None, ...]
    rank_by: str

    def __repr__(self) -> str:
        folds = f", {len(self.folds)} folds" * (len(self.folds) > 1)
        return f"Sweep({len(self.points)} points, {len(self.seeds)} seeds{folds}, ranked by {self.rank_by})"


def read_sweep(name: str) -> dict[str, Any]:
    """Returns the keywords for `make_sweep` that a config's `get_sweep()` gives, if it has one."""
    namespace = config_file(name.removesuffix(":quick"))
    try:
        parts = dict(namespace.get("get_sweep", dict)())
    except Exception as error:  # it is the user's own code, and may fail in any way
        raise InputError(f"{name} gives no dict from get_sweep(): {type(error).__name__}: {error}") from error
    if strange := [key for key in parts if key not in _PARTS]:
        raise InputError(f"{name}: get_sweep() returns {strange[0]!r}. It may return {', '.join(_PARTS)}.")
    return parts


def make_sweep(
    config: ConfigSource,
    *,
    grid: Mapping[str, Iterable[Any]] | None = None,
    points: Iterable[Mapping[str, Any]] | None = None,
    seeds: Iterable[int] | None = None,
    folds: Iterable[int] | None = None,
    rank_by: str = METRICS[0],
) -> Sweep:
    """Crosses each of `points` with every combination in `grid`, and checks all settings before any run starts.

    Args:
        config: A config, or its name.
        grid: The values of each setting, by its name. Those of "trainer" and "features.descriptor" are your own.
        points: Sets of settings that go together.
        seeds: Repeats with another start, other batches and another swarm.
        folds: Repeats on each fold's training images.
        rank_by: "pixel_accuracy", "mean_iou" or "tree_coverage".

    Returns:
        The sweep, for `run_sweep`. Points that differ only in settings which they do not read count once.

    Raises:
        InputError: If a setting or value is wrong, no run would read a setting, or there are over 10,000 runs.

    Example:
        >>> sweep = sp.sweep.make_sweep("paper_pso", grid={"pso.c1": [1.5, 2.0], "rnn.kappa": [0.02, 0.05]})
    """
    base = as_config(config)
    axes = {name: _listed(name, values) for name, values in _settings("grid", {} if grid is None else grid).items()}
    listed = [{}] if points is None else [_settings("each of points", point) for point in _listed("points", points)]
    every_seed = _numbers("seeds", [trainer_seed(base)] if seeds is None else seeds)
    every_fold = (None,) if folds is None else _numbers("folds", folds)
    if (runs := math.prod(map(len, [*axes.values(), listed, every_seed, every_fold]))) > MAX_RUNS:
        raise InputError(f"The sweep has {runs:,} runs, and the limit is {MAX_RUNS:,}. Use fewer values.")
    if rank_by not in METRICS:
        raise InputError(f"rank_by is {rank_by!r}. Use one of: {', '.join(METRICS)}.")

    own = list(dict.fromkeys(name for point in listed for name in point))
    if twice := [name for name in own if name in axes]:
        raise InputError(f"{twice[0]} is in both the grid and the points. Keep it in one.")
    if fixed := {"seed", "trainer_seed", "validation_fraction"} & {*own, *axes}:
        raise InputError(
            f"{min(fixed)} cannot be swept: all runs are ranked on the same validation images. Use `seeds` for repeats."
        )
    if base.validation_fraction == 0:
        raise InputError("validation_fraction is 0, and a sweep ranks on validation images. Use a number above 0.")
    distinct: dict[str, ConfigDict] = {}
    for point, *values in itertools.product(listed, *axes.values()):
        changed = override(base, point | dict(zip(axes, values, strict=True)))
        if changed.model == "beam" and rank_by == "tree_coverage":
            raise InputError("The beam model builds no tree. Rank by pixel_accuracy or mean_iou.")
        distinct.setdefault(fingerprint(settings_read(changed)), changed)
    swept, configs = [*own, *axes], list(distinct.values())
    read = {name for changed in configs for name in settings_read(changed)}
    if unread := [name for name in swept if name not in read]:
        raise unread_error(unread[0], "is swept")
    refuse_unread(configs[0], configs)
    chosen = tuple({name: settings[name] for name in swept} for settings in (dict(flatten(each)) for each in configs))
    return Sweep(base, chosen, every_seed, every_fold, rank_by)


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
