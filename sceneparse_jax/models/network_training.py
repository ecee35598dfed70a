"""Trains the recursive network by a list of trainers, keeping whatever does best on the validation images."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
from jax.tree_util import Partial
from jaxtyping import PyTree
from ml_collections import ConfigDict

from sceneparse_jax import optim, rnn, training
from sceneparse_jax.config.schema import risk_name
from sceneparse_jax.config.values import trainer_seed
from sceneparse_jax.errors import InputError
from sceneparse_jax.models import objectives
from sceneparse_jax.models.graphs import Graphs, Validated
from sceneparse_jax.models.model import SEARCH
from sceneparse_jax.models.objectives import Quality
from sceneparse_jax.optim import Trainer, cooperative, swarm
from sceneparse_jax.rnn import Params, units
from sceneparse_jax.runtime.fingerprint import fingerprint
from sceneparse_jax.runtime.run import History, Run

START, CLOSED_FORM = "start", "closed_form"  # stages that are no trainers


class Keys(NamedTuple):
    """The random keys of all that follows the scorer."""

    start: Any
    gradient: Any
    swarm: Any
    search: Any


class Progress(NamedTuple):
    """One network, after some of its stages."""

    best: Validated
    last: Params  # what the latest trainer ended on
    stages: dict[str, Quality]  # of the best so far, after each
    history: History
    diverged: str = ""  # the name of the trainer that did
    descended: bool = False  # whether some trainer lowered its own loss

    @property
    def improved(self) -> bool:
        """Whether any stage did better than the untrained network."""
        return bool(self.best.quality.score > self.stages[START].score)


class Job(NamedTuple):
    task: training.Task
    network: Callable[[PyTree], Params] = lambda params: params  # from the weights that the task trains


class Stage(NamedTuple):
    job: Callable[[Graphs, ConfigDict, Params], Job]
    sections: tuple[str, ...] = ("rnn",)  # of the settings, in which configs that train together may differ
    in_lanes: bool = False


def keys(config: ConfigDict) -> Keys:
    network, search = jax.random.split(jax.random.fold_in(jax.random.key(trainer_seed(config)), 2**16))
    start, gradient, swarm = jax.random.split(network, 3)
    return Keys(start, gradient, swarm, search)


def start_params(graph: rnn.Graph, config: ConfigDict) -> Params:
    features, classes, settings = graph.features.shape[1], graph.counts.shape[1], config.rnn
    params = rnn.init(keys(config).start, features, settings.hidden, classes, settings.guided, settings.context)
    return jax.device_get(rnn.comparing(params) if settings.start == "comparing" else params)


def network_loss(config: ConfigDict, dropout: float = 0.0, save_memory: bool = False) -> Partial:
    """Returns the loss that a config trains the whole network by, as `loss(params, graphs, key, mesh)`."""
    return Partial(objectives.risk_loss(risk_name(config), dropout, save_memory), _loss_settings(config))


def own_trainers(config: ConfigDict) -> list[Trainer]:
    """Returns the user's trainers, checked. There are none if the config's settings choose them."""
    given = config.trainer
    trainers = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    if not all(isinstance(trainer, Trainer) for trainer in trainers):
        raise InputError(
            f"trainer is {given!r}. Give an sp.Trainer or a list of them; a saved model only names its own."
        )
    own: tuple[str, ...] = (START, CLOSED_FORM, SEARCH, "scorer", "scorer on all images", "self-training", "backbone")
    own += ("trial of strokes", "trial of wider strokes")
    names = [name.casefold() for name in (*own, *(each.name for each in trainers))]
    if taken := [name for index, name in enumerate(names) if name in names[:index]]:
        raise InputError(f"Another stage of training is already named {taken[0]!r}. Rename the trainer.")
    return trainers


def train_networks(graphs: Graphs, configs: Sequence[ConfigDict], run: Run) -> list[Progress]:
    """Trains a network for each of these configs of one program. Work that several have in common is done once."""

    def distinct(sections: Sequence[str]) -> list[str]:
        return [fingerprint(trainer_seed(c), [c[name].to_dict() for name in sections]) for c in configs]

    def start(config: ConfigDict) -> Progress:
        validated = graphs.validate(start_params(graphs.train[0], config))
        return Progress(validated, validated.params, {START: validated.quality}, [])

    started = {key: start(config) for key, config in dict(zip(distinct(["rnn"]), configs, strict=True)).items()}
    progress = [started[key] for key in distinct(["rnn"])]
    for stage in _stages(configs[0]):
        names = distinct(stage.sections)
        before = dict(zip(names, zip(configs, progress, strict=True), strict=True))
        # Too few lanes would leave devices idle, which one run alone fills by splitting its own work.
        together = stage.in_lanes and len(before) >= max(jax.device_count(), 2)
        after: dict[str, Progress] = {}
        for group in [list(before)] if together else [[name] for name in before]:
            own_run = run if len(configs) == 1 else run.child(fingerprint(group))
            after |= zip(group, _run_stage(stage, graphs, [before[name] for name in group], own_run), strict=True)
        progress = [after[name] for name in names]
    return [_solve_label_layer(graphs, each) if configs[0].rnn.closed_form else each for each in progress]


def _stages(config: ConfigDict) -> list[Stage]:
    if config.trainer is not None:
        return [
            Stage(functools.partial(_own_job, trainer, index)) for index, trainer in enumerate(own_trainers(config))
        ]
    jobs = [_leaf_units_job, _merge_units_job] if config.pso.mode == "units" else [_swarm_job]
    swarms = [Stage(job, ("rnn", "pso"), in_lanes=True) for job in jobs]
    return [Stage(_gradient_job)] * (config.gradient.method != "none") + swarms * (config.pso.iterations > 0)


def _run_stage(stage: Stage, graphs: Graphs, networks: list[tuple[ConfigDict, Progress]], run: Run) -> list[Progress]:
    jobs = [stage.job(graphs, config, before.best.params) for config, before in networks]
    trainer = jobs[0].task.trainer

    def better(index: int, best: Validated, params: PyTree) -> Validated:
        least = networks[index][1].stages[START].pixel_accuracy
        return graphs.better(best, jobs[index].network(params), least)

    def update(best: Validated, params: PyTree) -> tuple[Validated, dict[str, Any]]:
        best = better(0, best, params)
        return best, best.quality._asdict()

    validation = training.Validation(networks[0][1].best, update) if trainer.validations > 1 else None
    after = []
    for index, outcome in enumerate(training.train([job.task for job in jobs], run, validation)):
        before, last = networks[index][1], jobs[index].network(outcome.params)
        best = outcome.best or better(index, before.best, outcome.params)
        stages, diverged = (
            before.stages | {trainer.name: best.quality},
            before.diverged or trainer.name * outcome.diverged,
        )
        after.append(
            Progress(
                best, last, stages, before.history + outcome.history, diverged, before.descended or outcome.descended
            )
        )
    return after


def _solve_label_layer(graphs: Graphs, before: Progress) -> Progress:
    solved = jax.device_get(objectives.solve_label_layer(before.last, rnn.stack(graphs.train)))
    best = graphs.better(before.best, solved, before.stages[START].pixel_accuracy)
    return before._replace(best=best, stages=before.stages | {CLOSED_FORM: best.quality})


def _gradient_job(graphs: Graphs, config: ConfigDict, params: Params) -> Job:
    settings, images = config.gradient, len(graphs.train)
    if settings.method == "lbfgs":
        trainer, loss = optim.lbfgs(settings.steps), network_loss(config, save_memory=True)
    else:
        size = min(settings.images_per_step, images)
        trainer = optim.adam(settings.learning_rate, min(settings.steps, settings.max_epochs * images // size), size)
        loss = network_loss(config, config.rnn.dropout)
    key = keys(config).gradient
    return Job(_task(graphs, trainer, trainer.init(key, params), key, loss, params, trees_per_image=3))


def _swarm_job(graphs: Graphs, config: ConfigDict, params: Params) -> Job:
    pso, mode = config.pso, objectives.SWARM_MODES[config.pso.mode]
    (start_key, key), (centre, unit) = jax.random.split(keys(config).swarm), mode.start(params, pso.merge_spread)
    trainer = swarm.trainer(
        pso.particles,
        jax.tree.map(lambda x: pso.spread * x, unit),
        _swarm_settings(config),
        images_per_step=pso.images_per_step,
        steps_per_batch=pso.steps_per_batch,
    )
    loss, state = Partial(mode.loss, params, _loss_settings(config)), trainer.init(start_key, centre)
    task = _task(graphs, trainer, state, key, loss, params, pso.particles, mode.on_cached_logits)
    return Job(task._replace(candidates=pso.particles), functools.partial(mode.network, params))


def _leaf_units_job(graphs: Graphs, config: ConfigDict, params: Params) -> Job:
    blocks = cooperative.Blocks(len(params.score), units.leaf_unit_size(params), units.move_leaf_unit)
    return _units_job(graphs, config, params, "leaf swarms", blocks, units.leaf_unit_loss)


def _merge_units_job(graphs: Graphs, config: ConfigDict, params: Params) -> Job:
    comparing = len(params.score) - rnn.carriers(params)
    blocks = cooperative.Blocks(comparing, units.merge_unit_size(params), units.move_merge_unit)
    return _units_job(graphs, config, params, "merge swarms", blocks, units.merge_unit_loss)


def _units_job(
    graphs: Graphs, config: ConfigDict, params: Params, name: str, blocks: cooperative.Blocks, unit_loss: Callable
) -> Job:
    pso, key = config.pso, keys(config).swarm
    trainer = cooperative.trainer(
        blocks,
        pso.passes,
        pso.particles,
        pso.spread,
        _swarm_settings(config),
        name,
        images_per_step=pso.images_per_step,
    )
    task = _task(graphs, trainer, trainer.init(key, params), key, network_loss(config), params)
    return Job(task._replace(restrict=Partial(unit_loss, _loss_settings(config)), candidate_bytes=1, brief=False))


def _own_job(trainer: Trainer, index: int, graphs: Graphs, config: ConfigDict, params: Params) -> Job:
    start_key, key = jax.random.split(jax.random.fold_in(keys(config).gradient, index))
    loss = network_loss(config, save_memory=not trainer.images_per_step)
    # How much work a step is, only its trainer knows.
    return Job(_task(graphs, trainer, trainer.init(start_key, params), key, loss, params)._replace(brief=False))


def _task(
    graphs: Graphs,
    trainer: Trainer,
    state: PyTree,
    key: Any,
    loss: Partial,
    params: Params,
    trees_per_image: int = 1,
    on_cached_logits: bool = False,
) -> training.Task:
    size = min(trainer.images_per_step or len(graphs.train), len(graphs.train))
    return training.Task(
        trainer=trainer,
        state=state,
        key=key,
        loss=loss,
        batch=graphs.batches(key, size, params if on_cached_logits else None),
        batch_changes=size < len(graphs.train),
        mesh=graphs.mesh,
        candidate_bytes=2 * size * graphs.tree_bytes(params),
        brief=graphs.is_brief(params, trees_per_image * trainer.steps * size),
    )


def _swarm_settings(config: ConfigDict) -> swarm.Settings:
    return swarm.Settings(*(config.pso[name] for name in swarm.Settings._fields))


def _loss_settings(config: ConfigDict) -> rnn.LossSettings:
    return rnn.LossSettings(*(config.rnn[name] for name in rnn.LossSettings._fields))
