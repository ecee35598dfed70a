"""Trains L networks whose settings differ only in numbers, with their swarms as lanes of one compiled program."""

import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import ArrayLike, PyTree
from ml_collections import ConfigDict

from sceneparse_jax import optim, rnn
from sceneparse_jax.models import objectives as steps
from sceneparse_jax.models.network_training import Begun, begin, finish, train_network
from sceneparse_jax.models.preparation import Prepared
from sceneparse_jax.optim import swarm
from sceneparse_jax.pipeline.fit import stage_keys
from sceneparse_jax.runtime.run import Run
from sceneparse_jax.sweep.trials import digest


class Trained(NamedTuple):
    network: rnn.Params
    figures: dict[str, float]
    history: list[dict[str, Any]]


class Lane(NamedTuple):
    """What stays fixed through one swarm's flight. Stacked, each leaf has a leading axis of L."""

    key: Any  # as its data, which NumPy can stack
    params: rnn.Params
    objective: rnn.Objective
    settings: swarm.Settings


def train_networks(prepared: Prepared, configs: Sequence[ConfigDict], run: Run) -> list[Trained]:
    """What `train_network` gives for each config, within rounding."""

    def own_run(*identity: Any) -> Run:
        return Run(run.workdir and run.workdir / digest(*identity))

    if len(configs) < max(jax.device_count(), 2):  # too few to fill the devices, which then split the particles
        runs = [own_run(config.to_dict()) for config in configs]
        return [
            Trained(
                *train_network(stage_keys(config.seed)[0], prepared.train, prepared.validation, config, own),
                own.history,
            )
            for config, own in zip(configs, runs, strict=True)
        ]

    begun: dict[str, Begun] = {}
    starts = []
    for config in configs:
        if (name := digest(config.seed, config.rnn.to_dict())) not in begun:
            begun[name] = begin(stage_keys(config.seed)[0], prepared.train, prepared.validation, config, own_run(name))
        starts.append(begun[name])
    flown = _fly(starts, configs, run) if configs[0].pso.iterations else [start.kept.params for start in starts]
    return [
        Trained(*finish(start, params), start.trainer.run.history + [_of_lane(line, lane) for line in run.history])
        for lane, (start, params) in enumerate(zip(starts, flown, strict=True))
    ]


def fly_lanes(
    index: ArrayLike,
    states: swarm.Swarm,
    lanes: Lane,
    batches: tuple[PyTree, PyTree],
    rescore: ArrayLike | None,
    mode: str,
    mesh: Mesh | None,
) -> tuple[swarm.Swarm, swarm.StepInfo]:
    """One iteration of every swarm. The lanes are split over the devices, and as many as fit are one `vmap`.

    `batches` is a batch for all lanes and None, or None and a batch for each.
    """

    def fly(shared: tuple, item: tuple) -> tuple[swarm.Swarm, swarm.StepInfo]:
        (index, common, rescore), (state, lane, own) = shared, item
        key, batch = jax.random.fold_in(jax.random.wrap_key_data(lane.key), index), common or own
        return steps.fly(key, state, lane.params, batch, rescore, lane.objective, lane.settings, mode, None)

    params, own = jax.tree.map(operator.itemgetter(0), (lanes.params, batches[1]))
    batch = batches[0] or own
    chunk = steps.at_once(params, batch, 2 * len(batch.counts) * states.real.shape[1])
    return optim.map_devices(fly, (index, batches[0], rescore), (states, lanes, batches[1]), chunk, mesh)


def _fly(starts: Sequence[Begun], configs: Sequence[ConfigDict], run: Run) -> list[rnn.Params]:
    first, pso = starts[0].trainer, configs[0].pso
    states, lanes, sources = [], [], {}
    for (trainer, kept, key), config in zip(starts, configs, strict=True):
        params = jax.device_get(kept.params)
        state, key, settings, sources[trainer] = trainer.launch(key, params, config.pso)
        states.append(state)
        lanes.append(Lane(jax.random.key_data(key), params, trainer.objective, settings))
    common = len(sources) == 1 or (first.swarm_images == len(first.train) and pso.mode != "labels")
    fly = first.compiled(fly_lanes, len(lanes) * first.swarm_trees, "mode")
    stacked, mode = optim.replicate(_stack(lanes), first.mesh), steps.MODES[pso.mode]

    @functools.lru_cache(maxsize=1)
    def batches(number: int) -> tuple[PyTree, PyTree]:
        if common:
            return sources[first](number), None
        return None, optim.replicate(_stack([sources[trainer](number) for trainer, _, _ in starts]), first.mesh)

    def step(states: swarm.Swarm, index: int) -> tuple[swarm.Swarm, dict[str, Any]]:
        number, rescore = first.turn(index)
        states = optim.replicate(states, first.mesh)
        states, info = fly(index, states, stacked, batches(number), rescore, pso.mode, first.mesh)
        figures = jax.device_get(info)._asdict()
        return states, {f"{name}/{lane}": x for name, values in figures.items() for lane, x in enumerate(values)}

    leaders = jax.device_get(run.loop("swarm", _stack(states), step, pso.iterations).leader)
    return [mode.network(x.params, jax.tree.map(operator.itemgetter(i), leaders)) for i, x in enumerate(lanes)]


def _stack(trees: Sequence[PyTree]) -> PyTree:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def _of_lane(line: dict[str, Any], lane: int) -> dict[str, Any]:
    own = {name.removesuffix(f"/{lane}"): value for name, value in line.items()}
    return {name: value for name, value in own.items() if "/" not in name}
