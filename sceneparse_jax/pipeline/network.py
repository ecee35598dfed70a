"""Trains the recursive network: gradients, then the swarm, keeping whatever does best on the validation images."""

import dataclasses
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec
from jaxtyping import Array, Key
from ml_collections import ConfigDict

from sceneparse_jax import optim, rnn
from sceneparse_jax.errors import InputError
from sceneparse_jax.optim import gradient, swarm
from sceneparse_jax.pipeline import network_steps as steps
from sceneparse_jax.pipeline.run import Run
from sceneparse_jax.rnn import Graph, Params, Quality

_CHECKS = 6  # times that a descent is judged on the validation images
_BRIEF_WORK = 3e8  # below this many steps of arithmetic, optimising the code takes longer than running it
_STAND_INS = 128  # training images that judge when there are no validation images


def default_settings() -> dict[str, dict[str, Any]]:
    """The config sections that `train_network` reads."""
    return {
        "rnn": {
            "hidden": 32,
            "kappa": 0.05,
            "weight_decay": 0.0001,
            "tree_weight": 1.0,
            "node_weight": 0.2,
            "guided": True,  # merges also see the prior's classes and the nodes' areas
            "context": True,  # ancestors in the tree add to each region's logits
            "dropout": 0.2,  # of the features, under Adam
            "closed_form": False,  # solve the label layer at the end
        },
        "gradient": {
            "method": "adam",  # or "lbfgs", on all images at once, or "none"
            "steps": 300,
            "max_epochs": 20,  # shortens Adam's run on a small data set
            "images_per_step": 8,
            "learning_rate": 0.01,
        },
        "pso": {
            "mode": "tune",  # a few merge weights, on validation's own figures; or "weights": all of them, on the risk
            "particles": 12,
            "iterations": 12,  # 0 skips the swarm
            "images_per_step": 32,  # 0 means all
            "steps_per_batch": 12,
            "c1": 1.5,
            "c2": 1.5,
            "inertia_start": 0.7,
            "inertia_end": 0.3,
            "inertia_power": 2.5,
            "spread": 1.0,
            "max_speed": 0.5,  # in units of the spread
        },
    }


def check_settings(config: ConfigDict) -> None:
    """Refuses a value that training cannot use."""
    choices = {"gradient.method": ("adam", "lbfgs", "none"), "pso.mode": ("tune", "weights")}
    positive = ("rnn.hidden", "gradient.images_per_step", "pso.particles", "pso.steps_per_batch", "pso.inertia_power")
    for section, defaults in default_settings().items():
        for field in defaults:
            name, value = f"{section}.{field}", config[section][field]
            if name in choices:
                if value not in choices[name]:
                    raise InputError(f"{name} is {value!r}. Use one of: {', '.join(choices[name])}.")
            elif name in positive and not 0 < value < np.inf:
                raise InputError(f"{name} is {value}. Use a number above 0.")
            elif not 0 <= value < np.inf:
                raise InputError(f"{name} is {value}. Use 0 or more.")
    if config.rnn.dropout >= 1:
        raise InputError(f"rnn.dropout is {config.rnn.dropout}. Use a number below 1.")


class Kept(NamedTuple):
    params: Params
    quality: Quality


@dataclasses.dataclass
class Referee:
    """Keeps the network of most merit among those at least as accurate as the first that it was shown."""

    graphs: Graph
    floor: float = 0.0

    def first(self, params: Params) -> Kept:
        kept = Kept(jax.device_get(params), Quality(*(figure[-1] for figure in self._judge(params))))
        self.floor = float(kept.quality.accuracy)
        return kept

    def better(self, kept: Kept, params: Params) -> Kept:
        """Also tries `params` with less trust in its labels: at none, it keeps the prior's and offers only its tree."""
        qualities = self._judge(params)
        merits = np.where(qualities.accuracy >= self.floor, qualities.merit, -np.inf)
        best = np.argmax(merits)
        if not merits[best] > kept.quality.merit:
            return kept
        params = rnn.trusted(jax.device_get(params), steps.TRUSTS[best])
        return Kept(params, Quality(*(figure[best] for figure in qualities)))

    def _judge(self, params: Params) -> Quality:
        images, regions = self.graphs.area.shape
        judge = optim.compiled(steps.judge, ("mesh",), brief=_brief(_CHECKS * images, regions, params))
        return jax.device_get(judge(jax.device_get(params), self.graphs, optim.device_mesh()))


def train_network(
    key: Key, train: list[Graph], validation: list[Graph], config: ConfigDict, run: Run
) -> tuple[Params, dict[str, float]]:
    """Returns the network, and its accuracy, mean IoU and coverage at the start, before the swarm and after it.

    The figures are those of the validation images, or of some training images if there are none.
    """
    check_settings(config)
    init_key, descent_key, swarm_key = jax.random.split(key, 3)
    features, classes = train[0].features.shape[1], train[0].counts.shape[1]
    referee = Referee(rnn.stack(validation or train[:: -(-len(train) // _STAND_INS)]))
    start = referee.first(
        rnn.init(init_key, features, config.rnn.hidden, classes, config.rnn.guided, config.rnn.context)
    )
    descended = _descend(descent_key, start, train, referee, config, run) if config.gradient.method != "none" else start
    kept = descended
    if config.pso.iterations:
        params = _fly(swarm_key, kept.params, train, config, run)
        kept = referee.better(kept, params)
    else:
        params = kept.params
    stages = {"start": start, "before_swarm": descended, "after_swarm": kept}
    if config.rnn.closed_form:
        kept = stages["closed_form"] = referee.better(kept, steps.closed_form(params, rnn.stack(train)))
    figures = {f"{name}_{stage}": float(x) for stage, at in stages.items() for name, x in at.quality._asdict().items()}
    return jax.device_get(kept.params), figures


def objective_of(config: ConfigDict) -> rnn.Objective:
    return rnn.Objective(*(config.rnn[name] for name in rnn.Objective._fields))


class Batches:
    """Batch after batch of one shape, in an order that depends on the key alone, so that a run can resume anywhere."""

    def __init__(self, key: Key, graphs: list[Graph], size: int) -> None:
        self.graphs, self.size = graphs, min(size or len(graphs), len(graphs))
        self.per_epoch = len(graphs) // self.size
        self.seed = np.asarray(jax.random.key_data(key)).tolist()
        self.shape = rnn.common_shape(graphs)
        self.whole = _everywhere(rnn.stack(graphs)) if self.size == len(graphs) else None

    def __getitem__(self, index: int) -> Graph:
        if self.whole:
            return self.whole
        epoch, batch = divmod(index, self.per_epoch)
        order = np.random.default_rng([*self.seed, epoch]).permutation(len(self.graphs))
        return rnn.stack([self.graphs[i] for i in order[batch * self.size :][: self.size]], self.shape)


def _brief(trees: int, regions: int, params: Params) -> bool:
    return trees * regions * (regions + 64) * (len(params.score) + 8) < _BRIEF_WORK


def _everywhere(tree: Any) -> Any:
    return jax.device_put(tree, NamedSharding(optim.device_mesh(), PartitionSpec()))


def _descend(key: Key, kept: Kept, train: list[Graph], referee: Referee, config: ConfigDict, run: Run) -> Kept:
    settings, adam = config.gradient, config.gradient.method == "adam"
    batches = Batches(key, train, settings.images_per_step if adam else 0)
    count = min(settings.steps, settings.max_epochs * batches.per_epoch) if adam else settings.steps
    schedule = steps.Schedule(settings.method, count, settings.learning_rate, config.rnn.dropout * adam)
    brief = _brief(3 * count * batches.size, batches.shape[0], kept.params)
    descend = optim.compiled(steps.descend, ("schedule", "mesh"), brief=brief)

    def step(state: tuple[gradient.Descent, Kept], index: int) -> tuple[tuple[gradient.Descent, Kept], dict[str, Any]]:
        descent, kept = _everywhere(state[0]), state[1]
        descent, info = descend(
            jax.random.fold_in(key, index), descent, batches[index], objective_of(config), schedule, optim.device_mesh()
        )
        figures: dict[str, Array | bool] = {"loss": info.loss, "done": not adam and bool(info.stalled)}
        if figures["done"] or (count - 1 - index) % -(-count // _CHECKS) == 0:
            kept = referee.better(kept, descent.params)
            figures |= kept.quality._asdict()
        return (descent, kept), figures

    descent = jax.jit(gradient.init, static_argnums=1)(kept.params, schedule.optimiser())
    return run.loop(settings.method, (descent, kept), step, count)[1]


def _fly(key: Key, params: Params, train: list[Graph], config: ConfigDict, run: Run) -> Params:
    pso, mesh = config.pso, optim.device_mesh()
    settings = swarm.Settings(*(pso[name] for name in swarm.Settings._fields))
    start_key, key = jax.random.split(key)
    batches = Batches(key, train, pso.images_per_step)
    params = jax.device_get(params)
    brief = _brief(pso.iterations * pso.particles * batches.size, batches.shape[0], params)
    fly = optim.compiled(steps.fly, ("mode", "mesh"), ("state",), brief)

    def step(state: swarm.Swarm, index: int) -> tuple[swarm.Swarm, dict[str, Any]]:
        batch, turn = divmod(index, pso.steps_per_batch)
        rescore = batches.whole is None and batch > 0 and turn == 0
        state = swarm.distribute(state, pso.particles, mesh)
        state, info = fly(
            jax.random.fold_in(key, index),
            state,
            params,
            batches[batch],
            rescore,
            objective_of(config),
            settings,
            pso.mode,
            mesh,
        )
        return state, info._asdict()

    centre, spread = steps.search_space(params, pso.mode)
    state = swarm.init(start_key, centre, jax.tree.map(lambda x: pso.spread * x, spread), pso.particles)
    leader = jax.device_get(run.loop("swarm", state, step, pso.iterations).leader)
    return leader if pso.mode == "weights" else steps.tuned(params, leader)
