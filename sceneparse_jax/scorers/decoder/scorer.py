"""The decoder as a scorer: its training, and its scores for a new image."""

import dataclasses
import functools
import logging
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from sceneparse_jax.data import Example, Image, Mask, Rgb, as_image
from sceneparse_jax.errors import InputError
from sceneparse_jax.features import dinov2, lora
from sceneparse_jax.features.descriptors import load_backbone
from sceneparse_jax.features.grid import fit_to_grid
from sceneparse_jax.regions import condense, shrunk_shape
from sceneparse_jax.runtime.run import Run
from sceneparse_jax.scorers.brightness import as_picture, for_image
from sceneparse_jax.scorers.decoder import backbone_tuning
from sceneparse_jax.scorers.decoder.layers import Params
from sceneparse_jax.scorers.decoder.plan import DecoderPlan, scale_in_doubt
from sceneparse_jax.scorers.decoder.predict import predict_strips
from sceneparse_jax.scorers.decoder.selection import choose_prediction
from sceneparse_jax.scorers.decoder.stages import Stages
from sceneparse_jax.scorers.decoder.survey import Reader
from sceneparse_jax.scorers.decoder.views import choose_corner, class_rows
from sceneparse_jax.scorers.decoder.windows import window_layout
from sceneparse_jax.scorers.scorer import Fitted, Scale, Scorer, Scores, working_pixels

_FINEST = 4  # pixels of the labels for each working pixel, past which enlarging the scores shows nothing more
_MOST_TILES_TWICE = 16  # a larger image gets no second view
_TRAINING_TILES = 1.4  # along each side of the part of a large image that the later stages learn from


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class PixelScorer(Scorer):
    """Scores every pixel."""

    plan: DecoderPlan
    params: Params
    held_out: bool = False  # it scores validation or unlabelled images: as in prediction, and with their features kept

    def read(self, image: Any) -> Image:
        return as_image(image, bands=self.plan.bands)

    def score(self, image: Image, scale: Scale = None, training: bool = False) -> Scores:
        plan = self.plan._replace(brightness=for_image(self.plan.brightness, image))
        if scale is None and not training and scale_in_doubt(plan, image.shape):
            _warn_of_scale(*image.shape[:2], *plan.sides)
        elif scale not in (None, "fit"):
            plan = plan._replace(tiled=True, scale=plan.scale / _positive(scale))
        working = image.shape[0] * image.shape[1] * plan.scale**2 if plan.tiled else plan.window_pixels
        tiles = max(int(working / plan.window_pixels), 1)
        small = shrunk_shape(image.shape, working_pixels(self.config, tiles))
        fine = max(small, shrunk_shape(image.shape, _FINEST * working), key=math.prod)
        if (training and not self.held_out) or tiles > _MOST_TILES_TWICE:
            plan = plan._replace(second_zoom=0.0)
        strips = predict_strips(self.params, plan, image, self._describe, fine)
        probabilities, likeliest = condense(strips, fine, small, plan.classes)
        return Scores(as_picture(image, plan.brightness, small), np.log(probabilities + 1e-30), tiles, likeliest)

    def training_part(self, image: Image, mask: Mask) -> tuple[Image, Mask]:
        size = np.ceil(_TRAINING_TILES * np.array(window_layout(self.plan, mask.shape)[0]))
        if mask.size <= size.prod() or not self.plan.tiled:
            return image, mask
        corner = choose_corner(np.random.default_rng(0), mask, class_rows(mask, self.plan.classes), size).clip(min=0)
        part = tuple(slice(int(start), int(start + length)) for start, length in zip(corner, size, strict=True))
        return image[part].copy(), mask[part].copy()

    def choices(self) -> str:
        return str(self.plan)

    def contents(self) -> tuple[Any, dict[str, Any]]:
        return self.params, {"plan": self.plan._asdict()}

    @classmethod
    def restore(cls, arrays: dict[str, Any], saved: dict[str, Any], **attributes: Any) -> Scorer:
        params = {f"{layer}.{name}": array for layer, parts in arrays.items() for name, array in parts.items()}
        return cls(plan=DecoderPlan.from_dict(saved["plan"]), params=jax.device_put(params), **attributes)

    @classmethod
    def fit(
        cls,
        train: Sequence[Example],
        validation: Sequence[Example],
        classes: int,
        run: Run,
        pseudo_labels: Callable[[Scorer], Sequence[Reader]] | None = None,
        **attributes: Any,
    ) -> Fitted:
        """The validation images join training only late, and the weights from before then are their scorer.

        With `pseudo_labels`, it then also learns from the images and masks that this makes by the scorer so far.
        """
        config, descriptor = attributes["config"], attributes["descriptor"]
        stages = Stages(config, descriptor, train, validation, classes, run)
        if can_hold_out := bool(validation) and stages.sampler.has_labels(range(len(train))):
            stages.choose_widening()
        plan, state, held_out, first = stages.plan, stages.start(), {}, 0
        choose = functools.partial(choose_prediction, plan, stages.describers.plain, config.scorer.second_view)
        if can_hold_out:
            first = max(round(min(config.scorer.fold_effort, 1) * plan.steps), 1)
            state, early = stages.on_masks("scorer", state, range(first), len(train))
            plan = choose(early, stages.readers[len(train) :])
            unseen = cls(plan=plan, params=early, held_out=True, **attributes)
            held_out = dict.fromkeys((each.name for each in validation), unseen)
        else:
            plan = choose({}, [])
        _, params = stages.on_masks("scorer on all images", state, range(first, plan.steps), len(stages.readers))
        if pseudo_labels:
            filled = pseudo_labels(cls(plan=plan, params=params, held_out=True, **attributes))
            plan, params = plan._replace(self_trained=len(filled)), stages.on_pseudo_labels(params, filled)
        if descriptor.backbone and config.features.tuning_steps:
            params = stages.with_backbone(params)
        return Fitted(cls(plan=plan, params=params, **attributes), held_out, stages.history)

    def _describe(self, image: Rgb, grid: tuple[int, int]) -> np.ndarray:
        if self._tuned_backbone is None:
            return self.descriptor.on_grid(image, grid, keep=self.held_out)
        return dinov2.tokens(self._tuned_backbone, fit_to_grid(image, grid, dinov2.PATCH))

    @functools.cached_property
    def _tuned_backbone(self) -> dinov2.Backbone | None:
        if not (adapters := backbone_tuning.adapters_of(self.params)):
            return None
        return lora.adapted(load_backbone(self.descriptor.backbone, self.descriptor.digest), adapters)


def _positive(scale: Any) -> float:
    try:
        if 0.01 <= float(scale) <= 100:
            return float(scale)
    except (TypeError, ValueError):
        pass
    raise InputError(f"scale is {scale!r}. Give a number from 0.01 to 100, or fit.")


@functools.cache  # once for each size, and not for each image of a batch
def _warn_of_scale(height: int, width: int, least: float, greatest: float) -> None:
    side = math.sqrt(height * width)
    ratio = f"{side / greatest:.1f} times larger" if side > greatest else f"{least / side:.1f} times smaller"
    logging.getLogger("sceneparse_jax").warning(
        f"An image of {width} x {height} is {ratio} along a side than any training image, and is resized to match. "
        "If its objects span as many pixels as theirs, give --scale 1 (scale=1 in Python) to score it in tiles. "
        "--scale fit keeps the resizing, with no warning."
    )
