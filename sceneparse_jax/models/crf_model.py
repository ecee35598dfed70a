"""The model of Roy and Todorovic (2014): a fully connected CRF on superpixels, with no network and no tree."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int
from ml_collections import ConfigDict
from scipy.special import log_softmax

from sceneparse_jax import regions as segmentation
from sceneparse_jax.config.values import trainer_seed
from sceneparse_jax.data import Example, Image, Mask, Rgb, no_data
from sceneparse_jax.decide import HeldOut, LabellingProblem, ScoredRegions
from sceneparse_jax.decide.tuning import FEWEST_IMAGES
from sceneparse_jax.errors import InputError
from sceneparse_jax.features.classic import plane_means
from sceneparse_jax.features.descriptors import DescriptorFunction, restore_descriptor
from sceneparse_jax.models import crf_weights
from sceneparse_jax.models.crf_weights import Terms, Weights
from sceneparse_jax.models.model import Analysis, Finish, Model, image_digests, validated
from sceneparse_jax.models.plan import Plan
from sceneparse_jax.models.preparation import MAX_HELD_OUT
from sceneparse_jax.models.self_training import train_scorer
from sceneparse_jax.regions.geometry import Geometry, Regions
from sceneparse_jax.rules import centroid_relations, never_seen
from sceneparse_jax.runtime.parallel import thread_map
from sceneparse_jax.runtime.run import History, Run
from sceneparse_jax.scorers import Scale, Scorer, boost, scorer_class, unaries
from sceneparse_jax.scorers.brightness import Brightness
from sceneparse_jax.scorers.pictures import picture_of, read_for_rgb, refuse_scale, rgb_brightness
from sceneparse_jax.scorers.scorer import Fitted


class Superpixels(NamedTuple):
    """One image's n regions."""

    picture: Rgb  # at the working size
    regions: Regions
    geometry: Geometry
    appearance: unaries.Appearance
    counts: Int[np.ndarray, "n K"] | None  # pixels of each true class, if a mask was given
    full_shape: tuple[int, ...]
    detail: Regions | None  # as in `ScoredRegions`
    log_probs: Float[np.ndarray, "n K"] | None = None  # the scorer's means, if the model has one


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CrfModel(Model):
    """What `paper_beam` trains.

    Attributes:
        scorer: The texture potential, unless `forest` is.
        forest: Trees on the 17 filters of each region, which are the texture potential at `scorer.kind=boost`.
        tables: The colour and location potentials.
        weights: Of all potentials, where the settings do not fix them.
        never_seen: The paper's constraints, by relations between centroids. `rules` hold beside them.
        brightness: The scale of the training images, unless they were 8-bit photos.
    """

    scorer: Scorer | None
    forest: boost.Forest | None
    tables: unaries.Tables
    weights: Weights = dataclasses.field(default_factory=Weights)
    never_seen: Bool[np.ndarray, "4 K K"]
    brightness: Brightness | None

    def choices(self) -> str:
        (texture, color, location), pulls = crf_weights.with_settings(self.weights, self.config.beam)
        shown = {"texture": texture, "colour": color, "location": location, "affinities": sum(pulls)}
        weights = ", ".join(f"{name} {weight:.2g}" for name, weight in shown.items())
        return f"{self.scorer.choices() if self.scorer else ''}\nThe potentials' weights: {weights}.".strip()

    def read(self, image: Any) -> Image:
        return self.scorer.read(image) if self.scorer else read_for_rgb(image, self.brightness)

    def segment(self, image: Image, mask: Mask | None = None, scale: Scale = None) -> Superpixels:
        if not self.scorer:
            refuse_scale(scale)
        return _superpixels(self.config, len(self.classes), self.brightness, self.scorer, image, mask, scale)

    def analyse(self, segmented: Superpixels) -> Analysis:
        terms, weights = self._terms(segmented), crf_weights.with_settings(self.weights, self.config.beam)
        unary = terms.unaries @ np.array(weights.unaries, np.float32)
        log_probs = log_softmax(unary, axis=1)
        likelihood = unaries.logistic(self.tables, segmented.appearance)
        likelihood = log_probs if likelihood is None else likelihood
        potentials = LabellingProblem(
            unary=unary * terms.mass[:, None],
            affinity=terms.kernels @ np.array(weights.kernels, np.float32) * np.outer(terms.mass, terms.mass),
            adjacency=segmented.geometry.adjacency,
            relations=centroid_relations(segmented.geometry.centroid),
            forbidden=self.never_seen,
            start=likelihood.argmax(axis=1),
            likelihood=likelihood,
        )
        scored = ScoredRegions(
            segmented.picture,
            segmented.regions,
            np.exp(log_probs),
            output_shape=segmented.full_shape,
            detail=segmented.detail,
            potentials=potentials,
            seed=trainer_seed(self.config),
        )
        return Analysis(scored)

    def _terms(self, segmented: Superpixels) -> Terms:
        seen, area = segmented.appearance, segmented.geometry.area
        texture = unaries.texture(self.forest, seen) if self.forest else segmented.log_probs
        assert texture is not None
        return Terms(
            np.stack([texture, unaries.color(self.tables, seen), unaries.location(self.tables, seen)], axis=-1),
            crf_weights.kernels(seen.histogram, seen.position),
            area / area.mean() if self.config.beam.by_area else np.ones_like(area),
        )

    def contents(self) -> tuple[dict[str, Any], dict[str, Any]]:
        arrays = {"forest": self.forest, "tables": self.tables, "constraints": {"never_seen": self.never_seen}}
        saved: dict[str, Any] = {"brightness": self.brightness, "weights": self.weights._asdict()}
        if self.scorer:
            arrays["scorer"], saved["scorer"] = self.scorer.contents()
            saved["encoder"] = self.scorer.descriptor.saved()
        return arrays, saved

    @classmethod
    def restore(
        cls, arrays: dict[str, Any], saved: dict[str, Any], descriptor: DescriptorFunction | None, **attributes: Any
    ) -> Model:
        config, scorer, forest = attributes["config"], None, None
        if "scorer" in arrays:
            restored = restore_descriptor(saved["encoder"], descriptor)
            scorer = scorer_class(config).restore(arrays["scorer"], saved["scorer"], config=config, descriptor=restored)
        else:
            forest = jax.device_put(boost.Forest(**arrays["forest"]))
        return cls(
            scorer=scorer,
            forest=forest,
            tables=unaries.Tables(**arrays["tables"]),
            weights=Weights(**saved.get("weights", {})),
            brightness=saved.get("brightness") and Brightness(*saved["brightness"]),
            **arrays["constraints"],
            **attributes,
        )

    @classmethod
    def prepare(cls, plan: Plan, run: Run, shared: Path | None = None) -> Fitted | None:
        """Fits the scorer, if the model has one. Nothing is kept in `shared`."""
        return None if plan.descriptor is None else train_scorer(plan, run)

    @classmethod
    def train(cls, plans: Sequence[Plan], prepared: Fitted | None, run: Run) -> list[Finish]:
        """Fits each potential on its own: first without the validation images, to learn the weights on those."""
        first, (scorer, unseen_by, history) = plans[0], prepared or (None, {}, [])
        examples = first.train + first.validation
        brightness = rgb_brightness(examples, len(first.classes))
        validation = [example for example in first.validation if not scorer or example.name in unseen_by]

        def read(example: Example, scorer: Scorer | None = None) -> Superpixels:
            return _superpixels(first.config, len(first.classes), brightness, scorer, *example.read(), "fit")

        labelled = list(thread_map(lambda example: _labelled_regions(read(example)), examples, "regions"))
        segmented = thread_map(lambda x: read(x, unseen_by.get(x.name)), validation[:MAX_HELD_OUT], "validation")
        held_out = [(x, x.counts) for x in segmented if x.counts is not None and x.counts.any()]
        if not any(len(labels) for _, labels, *_ in labelled[: len(first.train)]):
            held_out = []

        @functools.cache
        def fitted(images: int, seed: int, layout: bool, regression: bool) -> dict[str, Any]:
            return _fit(first, labelled[:images], seed, layout, regression)

        def finish(plan: Plan) -> tuple[Model, History]:
            settings = plan.config.beam
            fit = functools.partial(
                fitted, seed=trainer_seed(plan.config), layout=settings.layout, regression=settings.regression
            )
            own = {"config": plan.config, "classes": plan.classes, "rules": plan.rules, "brightness": brightness}
            model = cls(
                scorer=scorer, trained_on=image_digests(examples + first.unlabelled), **own, **fit(len(examples))
            )
            if not held_out:
                return model, history
            images, counts = zip(*held_out, strict=True)
            early = dataclasses.replace(model, **fit(len(first.train)))
            if len(images) >= FEWEST_IMAGES and not crf_weights.all_fixed(settings):
                early = dataclasses.replace(early, weights=crf_weights.learn(list(map(early._terms, images)), counts))
            scored = [HeldOut(early.analyse(image).scored, true) for image, true in zip(images, counts, strict=True)]
            judged = validated(early, scored, {})
            found: dict[str, Any] = {
                "weights": early.weights,
                "calibration": judged.calibration,
                "figures": judged.figures,
            }
            return dataclasses.replace(model, **found), history

        return [functools.partial(finish, plan) for plan in plans]


def _superpixels(
    config: ConfigDict,
    classes: int,
    brightness: Brightness | None,
    scorer: Scorer | None,
    image: Image,
    mask: Mask | None,
    scale: Scale,
) -> Superpixels:
    small = segmentation.shrink(picture_of(image, brightness), config.image.max_pixels)
    regions = segmentation.superpixels(small, config.regions.method, config.regions.count)
    geometry, counts, log_probs = segmentation.describe(regions), None, None
    if mask is not None:
        counts = segmentation.class_counts(regions, segmentation.resize_nearest(mask, regions.shape), classes)
    if scorer:
        log_probs = plane_means(scorer.score(image, scale).log_probs.clip(min=boost.ABSENT), regions)
    detail = None if (missing := no_data(image)) is None else segmentation.without_pixels(regions, missing)
    seen = unaries.appearance(small, regions, geometry)
    return Superpixels(small, regions, geometry, seen, counts, image.shape[:2], detail, log_probs)


def _labelled_regions(segmented: Superpixels) -> tuple[np.ndarray, ...]:
    """Returns the centroids, classes and appearance of an image's regions that are not mostly unknown."""
    counts, geometry = segmented.counts, segmented.geometry
    assert counts is not None
    known = 2 * counts.sum(axis=1) >= geometry.area
    return tuple(part[known] for part in (geometry.centroid, counts.argmax(axis=1), *segmented.appearance))


def _fit(plan: Plan, images: list[tuple[np.ndarray, ...]], seed: int, layout: bool, regression: bool) -> dict[str, Any]:
    _, labels, *appearance = map(np.concatenate, zip(*images, strict=True))
    if not len(labels):
        raise InputError("No region of the training images is mostly labelled. `sceneparse check` shows the masks.")
    data = seed, unaries.Appearance(*appearance), labels, len(plan.classes)
    return {
        "forest": None if plan.descriptor else unaries.fit_texture(*data, plan.config.scorer.rounds, layout),
        "tables": unaries.fit_tables(*data, regression),
        "never_seen": never_seen(((centroids, majority) for centroids, majority, *_ in images), len(plan.classes)),
    }
