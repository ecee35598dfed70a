"""The model of Roy and Todorovic (2014): a fully connected CRF on superpixels, with no network and no tree."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Int
from ml_collections import ConfigDict
from scipy.special import softmax

from sceneparse_jax import crf
from sceneparse_jax import regions as segmentation
from sceneparse_jax.config.values import trainer_seed
from sceneparse_jax.data import Example, Image, Mask, Rgb, no_data
from sceneparse_jax.decide import HeldOut, LabellingProblem, ScoredRegions
from sceneparse_jax.errors import InputError
from sceneparse_jax.features.descriptors import DescriptorFunction
from sceneparse_jax.models.model import Analysis, Finish, Model, image_digests, validated
from sceneparse_jax.models.plan import Plan
from sceneparse_jax.regions.geometry import Geometry, Regions
from sceneparse_jax.rules import centroid_relations, never_seen
from sceneparse_jax.runtime.parallel import thread_map
from sceneparse_jax.runtime.run import History, Run
from sceneparse_jax.scorers import Scale, boost, unaries
from sceneparse_jax.scorers.brightness import Brightness
from sceneparse_jax.scorers.pictures import picture_of, read_for_rgb, refuse_scale, rgb_brightness


class Superpixels(NamedTuple):
    """One image's n regions."""

    picture: Rgb  # at the working size
    regions: Regions
    geometry: Geometry
    appearance: unaries.Appearance
    counts: Int[np.ndarray, "n K"] | None  # pixels of each true class, if a mask was given
    full_shape: tuple[int, ...]
    detail: Regions | None  # as in `ScoredRegions`


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CrfModel(Model):
    """What `paper_beam` trains.

    Attributes:
        forest: The texture potential.
        tables: The colour and location potentials, and the regression that ranks the search's starts.
        never_seen: The paper's constraints, by relations between centroids. `rules` hold beside them.
        brightness: The scale of the training images, unless they were 8-bit photos.
    """

    forest: boost.Forest
    tables: unaries.Tables
    never_seen: Bool[np.ndarray, "4 K K"]
    brightness: Brightness | None

    def read(self, image: Any) -> Image:
        return read_for_rgb(image, self.brightness)

    def segment(self, image: Image, mask: Mask | None = None, scale: Scale = None) -> Superpixels:
        refuse_scale(scale)
        return _superpixels(self.config, len(self.classes), self.brightness, image, mask)

    def analyse(self, segmented: Superpixels) -> Analysis:
        appearance, geometry, weights = segmented.appearance, segmented.geometry, self.config.beam
        texture, color, location, likelihood = unaries.potentials(self.forest, self.tables, appearance)
        potentials = LabellingProblem(
            unary=texture + weights.color * color + weights.location * location,
            affinity=weights.pairwise * crf.dense_affinity(appearance.histogram, appearance.position),
            adjacency=geometry.adjacency,
            relations=centroid_relations(geometry.centroid),
            forbidden=self.never_seen,
            start=likelihood.argmax(axis=1),
            likelihood=likelihood,
        )
        scored = ScoredRegions(
            segmented.picture,
            segmented.regions,
            softmax(potentials.unary, axis=1),
            output_shape=segmented.full_shape,
            detail=segmented.detail,
            potentials=potentials,
            seed=trainer_seed(self.config),
        )
        return Analysis(scored)

    def contents(self) -> tuple[dict[str, Any], dict[str, Any]]:
        arrays = {"forest": self.forest, "tables": self.tables, "constraints": {"never_seen": self.never_seen}}
        return arrays, {"brightness": self.brightness}

    @classmethod
    def restore(
        cls, arrays: dict[str, Any], saved: dict[str, Any], descriptor: DescriptorFunction | None, **attributes: Any
    ) -> Model:
        forest, tables = jax.device_put(boost.Forest(**arrays["forest"])), unaries.Tables(**arrays["tables"])
        brightness = saved.get("brightness") and Brightness(*saved["brightness"])
        return cls(forest=forest, tables=tables, brightness=brightness, **arrays["constraints"], **attributes)

    @classmethod
    def prepare(cls, plan: Plan, run: Run, shared: Path | None = None) -> None:
        """Nothing is kept: its superpixels take less time than its fit."""

    @classmethod
    def train(cls, plans: Sequence[Plan], prepared: None, run: Run, validate: bool) -> list[Finish]:
        """Nothing is chosen on held-out images, so unless they must `validate`, they train too."""
        first = plans[0]
        examples, validation = (first.train, first.validation) if validate else (first.train + first.validation, ())
        brightness = rgb_brightness(examples, len(first.classes))

        def read(example: Example) -> Superpixels:
            return _superpixels(first.config, len(first.classes), brightness, *example.read())

        labelled = list(thread_map(lambda example: _labelled_regions(read(example)), examples, "regions"))
        fitted, segmented = (
            functools.cache(functools.partial(_fit, first, labelled)),
            list(thread_map(read, validation, "regions")),
        )

        def finish(plan: Plan) -> tuple[Model, History]:
            model = cls(
                config=plan.config,
                classes=plan.classes,
                rules=plan.rules,
                trained_on=image_digests(examples),
                brightness=brightness,
                **fitted(trainer_seed(plan.config)),
            )
            held_out = [
                HeldOut(model.analyse(x).scored, x.counts) for x in segmented if x.counts is not None and x.counts.any()
            ]
            return validated(model, held_out, {}) if held_out else model, []

        return [functools.partial(finish, plan) for plan in plans]


def _superpixels(
    config: ConfigDict, classes: int, brightness: Brightness | None, image: Image, mask: Mask | None
) -> Superpixels:
    small = segmentation.shrink(picture_of(image, brightness), config.image.max_pixels)
    regions = segmentation.superpixels(small, config.regions.method, config.regions.count)
    geometry, counts = segmentation.describe(regions), None
    if mask is not None:
        counts = segmentation.class_counts(regions, segmentation.resize_nearest(mask, regions.shape), classes)
    detail = None if (missing := no_data(image)) is None else segmentation.without_pixels(regions, missing)
    return Superpixels(
        small, regions, geometry, unaries.appearance(small, regions, geometry), counts, image.shape[:2], detail
    )


def _labelled_regions(segmented: Superpixels) -> tuple[np.ndarray, ...]:
    """Returns the centroids, classes and appearance of an image's regions that are not mostly unknown."""
    counts, geometry = segmented.counts, segmented.geometry
    assert counts is not None
    known = 2 * counts.sum(axis=1) >= geometry.area
    return tuple(part[known] for part in (geometry.centroid, counts.argmax(axis=1), *segmented.appearance))


def _fit(plan: Plan, images: list[tuple[np.ndarray, ...]], seed: int) -> dict[str, Any]:
    _, labels, *appearance = map(np.concatenate, zip(*images, strict=True))
    if not len(labels):
        raise InputError("No region of the training images is mostly labelled. `sceneparse check` shows the masks.")
    classes = len(plan.classes)
    forest, tables = unaries.fit(seed, unaries.Appearance(*appearance), labels, classes, plan.config.scorer.rounds)
    constraints = never_seen(((centroids, majority) for centroids, majority, *_ in images), classes)
    return {"forest": forest, "tables": tables, "never_seen": constraints}
