"""Trains the decoder further together with adapters in the backbone, whose tokens each step then computes anew."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array

from sceneparse_jax.features import dinov2, lora
from sceneparse_jax.features.grid import fit_to_grid
from sceneparse_jax.scorers.decoder.batches import Batch
from sceneparse_jax.scorers.decoder.layers import Params
from sceneparse_jax.scorers.decoder.plan import DecoderPlan
from sceneparse_jax.scorers.decoder.survey import Reader
from sceneparse_jax.scorers.decoder.views import Describers, View, make_views

LEARNING_RATE = 1e-3
ALTERED_PER_STEP = 3
STEPS_PER_ROUND = 250  # after which new views are drawn
_PREFIX = "lora_"


def with_adapters(params: Params, backbone: dinov2.Backbone, seed: int) -> Params:
    return params | {_PREFIX + name: array for name, array in lora.init(seed, backbone).items()}


def adapters_of(params: Params) -> Params:
    """Returns the adapters among a decoder's weights. There are none unless the backbone was tuned."""
    return {name.removeprefix(_PREFIX): array for name, array in params.items() if name.startswith(_PREFIX)}


def through_backbone(loss: Partial, backbone: dinov2.Backbone) -> Partial:
    """Returns the decoder's loss as one on batches that hold patches in place of tokens."""
    return Partial(_loss_of_heads(backbone.heads), backbone.stem, backbone.blocks, loss)


def batches(plan: DecoderPlan, readers: Sequence[Reader], seed: int) -> Callable[[int], Batch]:
    """Returns the batch of each step. Attention spans a view, so the views are whole: a plain one, or a few altered."""

    def patches(image: np.ndarray, grid: tuple[int, int]) -> np.ndarray:
        return lora.as_patches(fit_to_grid(image, grid, dinov2.PATCH))

    @functools.lru_cache(maxsize=1)
    def views_of(round_: int) -> list[View]:
        return make_views(plan, readers, Describers(patches, patches), seed, plan.rounds + round_)

    def batch(step: int) -> Batch:
        views, random = views_of(step // STEPS_PER_ROUND), np.random.default_rng([seed, plan.steps + step])
        plain, altered = views[: plan.plain_views], views[plan.plain_views :]
        pool, count = (altered, ALTERED_PER_STEP) if step % 2 and altered else (plain, 1)
        chosen = [(pool[index].inputs, pool[index].mask) for index in random.integers(len(pool), size=count)]
        inputs, masks = jax.tree.map(lambda *parts: np.stack(parts), *chosen)
        return Batch(inputs, masks, orientations=None)

    return batch


@functools.cache
def _loss_of_heads(heads: int) -> Callable:
    def loss(stem: Any, blocks: Any, decoder_loss: Partial, params: Params, batch: Batch, *rest: Any) -> Array:
        backbone = lora.adapted(dinov2.Backbone(stem, blocks, heads), adapters_of(params))
        inputs = batch.inputs._replace(tokens=lora.tokens_of_patches(backbone, batch.inputs.tokens))
        return decoder_loss(params, batch._replace(inputs=inputs), *rest)

    return loss
