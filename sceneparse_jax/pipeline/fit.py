"""Training, from a data set to a model."""

import os
from pathlib import Path

import jax
import numpy as np
from jaxtyping import Array, Key
from ml_collections import ConfigDict

from sceneparse_jax import optim, rnn
from sceneparse_jax.config.schema import flatten, resolve
from sceneparse_jax.data import Dataset
from sceneparse_jax.decide import HeldOut, tune
from sceneparse_jax.models.crf_model import BeamModel, fit_beam
from sceneparse_jax.models.model import Model
from sceneparse_jax.models.network_training import train_network
from sceneparse_jax.models.preparation import Plan, Prepared, plan, prepare
from sceneparse_jax.models.scene_classifier import fit_scene_classifier
from sceneparse_jax.pipeline import store
from sceneparse_jax.pipeline.parse import read_graph
from sceneparse_jax.rules import Rule, RuleSource, as_rules
from sceneparse_jax.runtime import hosts
from sceneparse_jax.runtime.run import Run, claim, locked, training


def fit(
    data: Dataset,
    config: ConfigDict | None = None,
    *,
    rules: RuleSource = None,
    workdir: str | os.PathLike[str] | None = None,
) -> Model | BeamModel:
    """Trains a model on every example outside the test split. The same seed gives the same model.

    Args:
        data: From `load_dataset` or `from_arrays`.
        config: From `get_config`. By default, `default`.
        rules: Triples such as `("sky", "below", "grass")`, or a rules.toml. No output of the model breaks them.
        workdir: A folder for the model, its history and checkpoints. Called again with it, training resumes.
    """
    optim.use_all_cores()
    config, held = resolve(config or {}), as_rules(rules, data.classes.names)
    if workdir is None:
        return _train(plan(data, config), config, held, Run())

    workdir = Path(workdir)
    with locked(workdir):
        planned = plan(data, config)
        claim(workdir, {"data": planned.fingerprint, "rules": held, **dict(flatten(config))})
        if not hosts.agree((workdir / store.DESCRIPTION).exists()):
            with training(workdir) as run:
                model = _train(planned, config, held, run)
                hosts.on_first(lambda: store.save(model, workdir))
        return store.load(workdir)


def _train(planned: Plan, config: ConfigDict, rules: tuple[Rule, ...], run: Run) -> Model | BeamModel:
    if config.model == "beam":
        return fit_beam(planned, config, rules)
    return complete(prepare(planned, config, run), config, rules, run)


def complete(prepared: Prepared, config: ConfigDict, rules: tuple[Rule, ...], run: Run) -> Model:
    """The second half of training: the network, the scene classifier, and the search's weights and rules."""
    trained = train_network(stage_keys(config.seed)[0], prepared.train, prepared.validation, config, run)
    return assemble(prepared, config, rules, *trained)


def stage_keys(seed: int) -> Key[Array, " 2"]:
    """The network's key, and the search's."""
    return jax.random.split(jax.random.fold_in(jax.random.key(seed), 2**16))


def assemble(
    prepared: Prepared, config: ConfigDict, rules: tuple[Rule, ...], network: rnn.Params, network_figures: dict
) -> Model:
    """The model around a trained network."""
    summaries = [read_graph(network, graph).summary for graph in prepared.train + prepared.validation]
    held_out = []
    for scene, graph in zip(prepared.held_out if config.search.tune else [], prepared.validation, strict=False):
        reading, counts = read_graph(network, graph), np.asarray(graph.counts[: graph.size])
        groups = reading.subtrees if config.search.subtrees else None
        held_out.append(HeldOut(scene.image, scene.regions, reading.scores, counts, groups))
    candidates = prepared.candidates if config.search.learn_rules else []
    smoothing, learned, search_figures = tune(stage_keys(config.seed)[1], held_out, prepared.classes, rules, candidates)

    return Model(
        config=config,
        classes=prepared.classes,
        encoder=prepared.encoder,
        scorer=prepared.scorer,
        standard=prepared.standard,
        network=network,
        scene_classifier=fit_scene_classifier(np.stack(summaries), prepared.scenes),
        smoothing=smoothing,
        rules=(*rules, *(rule for rule, _ in learned)),
        evidence=dict(learned),
        figures={"network": network_figures, "search": search_figures} if prepared.validation else {},
        trained_on=frozenset(prepared.pictures),
    )
