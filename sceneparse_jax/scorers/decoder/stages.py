"""The stages of the decoder's training: on the masks, on its own labels, and together with the backbone."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.tree_util import Partial
from ml_collections import ConfigDict

from sceneparse_jax import optim, training
from sceneparse_jax.config.schema import SETTINGS, scorer_setting
from sceneparse_jax.data import Example, are_sparse
from sceneparse_jax.errors import DivergenceError
from sceneparse_jax.features.descriptors import Descriptor, load_backbone
from sceneparse_jax.runtime import hosts
from sceneparse_jax.runtime.run import History, Run
from sceneparse_jax.scorers.decoder import backbone_tuning, loss, network, optimiser
from sceneparse_jax.scorers.decoder.batches import Batch, Sampler, half_of_each
from sceneparse_jax.scorers.decoder.layers import Params
from sceneparse_jax.scorers.decoder.plan import DecoderPlan, Limits, choose_plan, self_training_plan
from sceneparse_jax.scorers.decoder.relabel import relabelled, settle_guesses, with_guesses
from sceneparse_jax.scorers.decoder.selection import FEWEST_IMAGES, held_out_iou
from sceneparse_jax.scorers.decoder.survey import Reader
from sceneparse_jax.scorers.decoder.views import Describers

TRIAL, TRIAL_STEPS = 0.1, 150  # a trial's share of the steps, and the fewest that it takes if training has so many
TOLERANCE = 0.02  # of mean IoU on strokes, which is noisy and cannot show what widening gains at the borders
# Without these, self-training would only repeat what the scorer already says.
STUDENT_NOISE = 2.0  # times the usual
STUDENT_DROPOUT = 0.5  # of the tokens' channels, as in UniMatch (Yang et al., 2023)


class Stages:
    """What the stages share: the plan, the views of the labelled images, and the history so far."""

    def __init__(
        self,
        config: ConfigDict,
        descriptor: Descriptor,
        train: Sequence[Example],
        validation: Sequence[Example],
        classes: int,
        run: Run,
    ) -> None:
        self._config, self._descriptor, self._run, self._key = config, descriptor, run, jax.random.key(config.seed)
        self.plan = plan_for(config, (*train, *validation), classes)
        self.readers = guessed = [example.read for example in (*train, *validation)]
        self._first_held_out = len(train)
        self._may_widen = self.plan.sparse and len(validation) >= FEWEST_IMAGES
        if self._may_widen:
            guessed = relabelled(self.readers, functools.partial(with_guesses, self.plan), "strokes")
        self.describers = Describers(functools.partial(descriptor.on_grid, keep=True), descriptor.on_grid)
        self.sampler = Sampler(self.plan, guessed, self.describers, config.seed)
        self.history: History = []

    def start(self) -> Any:
        """Returns the state of training before its first step."""
        hidden = scorer_setting(self._config, "hidden")
        params = network.init(self._key, self.plan, hidden, *self.sampler.token_statistics())
        return self._trainer(self.plan.steps).init(self._key, params)

    def on_masks(self, name: str, state: Any, numbers: range, images: int) -> tuple[Any, Params]:
        """Takes the plan's steps of these numbers on the first so many images. Returns the state and the weights."""
        trainer = dataclasses.replace(self._trainer(self.plan.steps), steps=len(numbers))
        return self._train(
            name, trainer, state, self._loss(), lambda i: self._batch(numbers[i], images, self.plan.widened)
        )

    def choose_widening(self) -> None:
        """Takes the widened strokes into the plan, unless a short training on them labels held-out strokes worse.

        Widening finds better borders where every object has a stroke. Where some have none, it runs over those.
        """
        if not self._may_widen:
            return
        trainer, ious = self._trainer(max(math.ceil(TRIAL * self.plan.steps), min(TRIAL_STEPS, self.plan.steps))), []
        for name, widened in {"trial of strokes": False, "trial of wider strokes": True}.items():
            batch = functools.partial(self._batch, images=self._first_held_out, widened=widened)
            params = self._train(name, trainer, self.start(), self._loss(), batch)[1]
            ious.append(held_out_iou(self.plan, self.describers.plain, params, self.readers[self._first_held_out :]))
        self.plan = self.plan._replace(widened=hosts.agree(ious[1] > ious[0] - TOLERANCE))

    def on_pseudo_labels(self, params: Params, filled: Sequence[Reader]) -> Params:
        """Trains on, under more noise, with half of each batch from the masks and half, mixed, from these."""
        plan = self_training_plan(self.plan, [read()[1].shape for read in filled], _limits(self._config))
        sampler = Sampler(plan, filled, self.describers, self._config.seed + 1)

        def batch(step: int) -> Batch:
            labelled = self._batch(plan.steps + step, len(self.readers), self.plan.widened)
            return half_of_each(labelled, sampler.batch(step, range(len(filled))))

        trainer = self._trainer(math.ceil(self._config.scorer.self_training * plan.steps))
        state = trainer.init(self._key, params)
        return self._train("self-training", trainer, state, self._loss(student=True), batch)[1]

    def with_backbone(self, params: Params) -> Params:
        """Trains on, together with adapters of the backbone. The weights that it returns include those."""
        backbone, seed = load_backbone(self._descriptor.backbone, self._descriptor.digest), self._config.seed
        trainer = self._trainer(self._config.features.tuning_steps, backbone_tuning.LEARNING_RATE)
        state = trainer.init(self._key, backbone_tuning.with_adapters(params, backbone, seed))
        objective = backbone_tuning.through_backbone(self._loss(), backbone)
        batches = backbone_tuning.batches(self.plan, self.readers, seed)
        return self._train("backbone", trainer, state, objective, batches)[1]

    def _batch(self, step: int, images: int, widened: bool) -> Batch:
        batch = self.sampler.batch(step, range(images))
        return batch._replace(masks=settle_guesses(batch.masks, widened))

    def _loss(self, student: bool = False) -> Partial:
        deviation = np.float32(scorer_setting(self._config, "noise") * (STUDENT_NOISE if student else 1))
        noise = network.Noise(deviation, np.float32(STUDENT_DROPOUT) if student else None)
        spreading = np.float32(loss.SPREADING) if self.plan.sparse else None
        return Partial(loss.loss, loss.class_weights(self.plan), noise, spreading)

    def _trainer(self, steps: int, learning_rate: float | None = None) -> optim.Trainer:
        rate = scorer_setting(self._config, "learning_rate") if learning_rate is None else learning_rate
        return optimiser.make_trainer(steps, rate, self._config.scorer.weight_decay)

    def _train(
        self, name: str, trainer: optim.Trainer, state: Any, objective: Partial, batch: Callable[[int], Any]
    ) -> tuple[Any, Params]:
        key = jax.random.fold_in(self._key, len(self.history))
        task = training.Task(dataclasses.replace(trainer, name=name), state, key, objective, batch)
        (outcome,) = training.train([task], self._run)
        self.history.extend(outcome.history)
        if outcome._replace(history=self.history).diverged:
            raise DivergenceError("The scorer's training diverged. Lower scorer.learning_rate or its weight_decay.")
        return outcome.state, jax.device_put(outcome.params)


def plan_for(config: ConfigDict, examples: Sequence[Example], classes: int) -> DecoderPlan:
    """Returns what the decoder chooses for these examples, within the config's settings."""
    return choose_plan([each.read for each in examples], classes, _limits(config)._replace(sparse=are_sparse(examples)))


def _limits(config: ConfigDict) -> Limits:
    settings, usual = config.scorer, {name: SETTINGS[f"scorer.{name}"].default for name in ("epochs", "samples")}
    return Limits(
        cells=config.features.cells,
        tile=config.image.tile,
        effort=settings.epochs / usual["epochs"] * min(settings.samples / usual["samples"], 1),
        min_steps=settings.min_steps,
        held_cells=settings.samples,
        altered_views=scorer_setting(config, "views"),
    )
