"""Trains the recursive network: gradients, then the swarm, keeping whatever does best on the validation images."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import PRNGKeyArray, PyTree
from ml_collections import ConfigDict

from sceneparse_jax import optim, rnn
from sceneparse_jax.models import objectives as steps
from sceneparse_jax.optim import gradient, swarm
from sceneparse_jax.rnn import Graph, Params, Quality
from sceneparse_jax.runtime import hosts
from sceneparse_jax.runtime.run import Run

_CHECKS = 6  # times that L-BFGS is judged on the validation images
_STAND_INS = 128  # training images that judge when there are no validation images
_SEEN_AT_ONCE = 8  # images per device
_BRIEF_WORK = 3e8  # below this much arithmetic, optimising the code takes longer than running it


class Kept(NamedTuple):
    params: Params
    quality: Quality


class Begun(NamedTuple):
    """Training up to the swarm. Swarms with other coefficients can all start from it."""

    trainer: "Trainer"
    kept: Kept
    swarm_key: PRNGKeyArray


class Flight(NamedTuple):
    """A swarm about to fly."""

    swarm: swarm.Swarm
    key: PRNGKeyArray
    settings: swarm.Settings
    batch: Callable[[int], PyTree]  # by its number


def train_network(
    key: PRNGKeyArray, train: list[Graph], validation: list[Graph], config: ConfigDict, run: Run
) -> tuple[Params, dict[str, float]]:
    """Returns the network, and its accuracy, mean IoU and coverage at the start, before the swarm and after it.

    The figures are those of the validation images, or of some training images if those have no known pixel.
    """
    trainer, kept, swarm_key = begun = begin(key, train, validation, config, run)
    return finish(begun, trainer.fly(swarm_key, kept.params) if config.pso.iterations else kept.params)


def begin(key: PRNGKeyArray, train: list[Graph], validation: list[Graph], config: ConfigDict, run: Run) -> Begun:
    if not any(graph.counts.any() for graph in validation):
        validation = train[:: -(-len(train) // _STAND_INS)]
    init_key, descent_key, swarm_key = jax.random.split(key, 3)
    features, classes = train[0].features.shape[1], train[0].counts.shape[1]
    params = rnn.init(init_key, features, config.rnn.hidden, classes, config.rnn.guided, config.rnn.context)
    trainer = Trainer(jax.device_get(params), train, validation, config, run)
    return Begun(
        trainer, trainer.start if config.gradient.method == "none" else trainer.descend(descent_key), swarm_key
    )


def finish(begun: Begun, params: Params) -> tuple[Params, dict[str, float]]:
    """Judges the network that the swarm ended on."""
    (trainer, kept, _), config, train = begun, begun.trainer.config, begun.trainer.train
    stages = {"start": trainer.start, "before_swarm": kept}
    if config.pso.iterations:
        kept = trainer.better(kept, params)
    stages["after_swarm"] = kept
    if config.rnn.closed_form:
        kept = stages["closed_form"] = trainer.better(kept, jax.jit(steps.closed_form)(params, rnn.stack(train)))
    figures = {f"{name}_{stage}": float(x) for stage, at in stages.items() for name, x in at.quality._asdict().items()}
    return jax.device_get(kept.params), figures


class Trainer:
    """The host's side of training. Every graph is padded to one shape, so each step compiles once."""

    def __init__(
        self, params: Params, train: list[Graph], validation: list[Graph], config: ConfigDict, run: Run
    ) -> None:
        self.train, self.validation, self.config, self.run = train, validation, config, run
        self.shape, self.mesh = rnn.common_shape(train + validation), optim.device_mesh()
        self.objective = rnn.Objective(*(config.rnn[name] for name in rnn.Objective._fields))
        self.swarm_images: int = min(config.pso.images_per_step or len(train), len(train))
        self.swarm_trees = config.pso.iterations * config.pso.particles * self.swarm_images
        self.start = Kept(params, Quality(*(figure[-1] for figure in self.judge(params))))

    def better(self, kept: Kept, params: Params) -> Kept:
        """`params` if it has more merit and is as accurate as the start, or else `kept`.

        It is also tried with less trust in its labels: at none, it keeps the prior's and offers only its tree.
        """
        qualities = self.judge(params)
        merits = np.where(qualities.accuracy >= self.start.quality.accuracy, qualities.merit, -np.inf)
        best = np.argmax(merits)
        if merits[best] <= kept.quality.merit:
            return kept
        return Kept(rnn.trusted(jax.device_get(params), steps.TRUSTS[best]), Quality(*(x[best] for x in qualities)))

    def judge(self, params: Params) -> Quality:
        return jax.device_get(jax.jit(steps.judge)(self.see(params, self.validation)))

    def see(self, params: Params, graphs: list[Graph]) -> steps.Seen:
        see = self.compiled(steps.see, len(self.train) + _CHECKS * len(self.validation))
        params, size = jax.device_get(params), _SEEN_AT_ONCE * self.mesh.size
        filled = graphs + graphs[-1:] * (-len(graphs) % size)
        batches = (self.stack(filled[first : first + size]) for first in range(0, len(filled), size))
        seen = [hosts.fetch(see(params, batch, self.mesh)) for batch in batches]
        return jax.tree.map(lambda *parts: np.concatenate(parts)[: len(graphs)], *seen)

    def descend(self, key: PRNGKeyArray) -> Kept:
        settings, adam = self.config.gradient, self.config.gradient.method == "adam"
        size = min(settings.images_per_step, len(self.train)) if adam else len(self.train)
        count = min(settings.steps, settings.max_epochs * len(self.train) // size) if adam else settings.steps
        # Until its rate has decayed, Adam's weights are noisy, and the best on validation would be the luckiest.
        checks = 1 if adam else _CHECKS
        dropout = self.config.rnn.dropout * adam
        schedule = steps.Schedule(settings.method, settings.risk, count, settings.learning_rate, dropout)
        descend = self.compiled(steps.descend, 3 * count * size, "schedule")
        batch = self.batches(key, size, self.stack)

        def step(state: tuple[gradient.Descent, Kept], index: int) -> tuple[tuple, dict[str, Any]]:
            descent, kept = optim.replicate(state[0], self.mesh), jax.device_get(state[1])
            step_key = jax.random.fold_in(key, index)
            descent, info = descend(step_key, descent, batch(index), self.objective, schedule, self.mesh)
            figures = {"loss": info.loss, "done": not adam and bool(info.stalled)}
            if figures["done"] or (count - 1 - index) % -(-count // checks) == 0:
                kept = self.better(kept, descent.params)
                figures |= kept.quality._asdict()
            return (descent, kept), figures

        descent = optim.compiled(gradient.init, ("optimiser",), brief=True)(self.start.params, schedule.optimiser())
        return self.run.loop(settings.method, (descent, self.start), step, count)[1]

    def fly(self, key: PRNGKeyArray, params: Params) -> Params:
        pso, params = self.config.pso, jax.device_get(params)
        start, key, settings, batch = self.launch(key, params, pso)
        fly = self.compiled(steps.fly, self.swarm_trees, "mode", donate=("state",))

        def step(state: swarm.Swarm, index: int) -> tuple[swarm.Swarm, dict[str, Any]]:
            number, rescore = self.turn(index)
            state, step_key = swarm.distribute(state, pso.particles, self.mesh), jax.random.fold_in(key, index)
            state, info = fly(
                step_key, state, params, batch(number), rescore, self.objective, settings, pso.mode, self.mesh
            )
            return state, info._asdict()

        leader = self.run.loop("swarm", start, step, pso.iterations).leader
        return steps.MODES[pso.mode].network(params, jax.device_get(leader))

    def launch(self, key: PRNGKeyArray, params: Params, pso: ConfigDict) -> Flight:
        """A swarm around `params`. `pso` may differ from the trainer's own in its coefficients alone."""
        (start_key, key), (centre, spread) = jax.random.split(key), steps.MODES[pso.mode].start(params)
        init = optim.compiled(swarm.init, ("particles",), brief=True)
        start = init(start_key, centre, jax.tree.map(lambda x: pso.spread * x, spread), pso.particles)
        prepare = functools.partial(self.see, params) if pso.mode == "labels" else self.stack
        settings = swarm.Settings(*(pso[name] for name in swarm.Settings._fields))
        return Flight(start, key, settings, self.batches(key, self.swarm_images, prepare))

    def turn(self, iteration: int) -> tuple[int, bool | None]:
        """The number of an iteration's batch, and whether it replaces another: None where none ever does."""
        if self.swarm_images == len(self.train):
            return 0, None
        number, turn = divmod(iteration, self.config.pso.steps_per_batch)
        return number, number > 0 and turn == 0

    def stack(self, graphs: list[Graph]) -> Graph:
        return rnn.stack(graphs, self.shape)

    def batches(
        self, key: PRNGKeyArray, size: int, prepare: Callable[[list[Graph]], PyTree]
    ) -> Callable[[int], PyTree]:
        """The batch of each number. It depends on the key alone, so a run can resume at any step."""
        seed, per_epoch = np.asarray(jax.random.key_data(key)).tolist(), len(self.train) // size

        @functools.lru_cache(maxsize=1)
        def batch(number: int) -> PyTree:
            epoch, place = divmod(number, per_epoch)
            chosen = np.random.default_rng([*seed, epoch]).permutation(len(self.train))[place * size :][:size]
            # Graphs parsed together all take as long as the largest.
            graphs = sorted((self.train[i] for i in chosen), key=lambda graph: graph.size)
            return optim.replicate(prepare(graphs), self.mesh)

        return batch if size < len(self.train) else lambda number: batch(0)

    def compiled(self, step: Callable, trees: int, *static: str, donate: tuple[str, ...] = ()) -> Callable:
        work = trees * self.shape[0] * (self.shape[0] + 64) * (self.config.rnn.hidden + 8)
        return optim.compiled(step, ("mesh", *static), donate, work < _BRIEF_WORK)
