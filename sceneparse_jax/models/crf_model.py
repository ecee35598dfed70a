"""The model of Roy and Todorovic (2014): a fully connected CRF on superpixels, with no network and no tree."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from ml_collections import ConfigDict
from scipy.special import softmax

from sceneparse_jax import crf
from sceneparse_jax import regions as segmentation
from sceneparse_jax.data import Classes, Example, Image
from sceneparse_jax.decide.labels import Scored, explain
from sceneparse_jax.errors import InputError
from sceneparse_jax.models.preparation import Plan
from sceneparse_jax.regions.geometry import Geometry, Regions
from sceneparse_jax.results import Parse
from sceneparse_jax.rules import Evidence, Rule, centroid_relations, forbidden, never_seen, relations
from sceneparse_jax.runtime.parallel import thread_map
from sceneparse_jax.scorers import boost, unaries


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class BeamModel:
    """What `paper_beam` trains. `parse`, `evaluate`, `save` and `load` take it as they take a `Model`."""

    config: ConfigDict
    classes: Classes
    forest: boost.Forest
    tables: unaries.Tables
    never_seen: Bool[np.ndarray, "4 K K"]  # by relations between centroids
    rules: tuple[Rule, ...]  # the user's, by relations between pixels
    trained_on: frozenset[str]
    evidence: Mapping[Rule, Evidence] = dataclasses.field(default_factory=dict)
    figures: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # nothing is held out

    def __repr__(self) -> str:
        return f"BeamModel(classes={list(self.classes.names)}, {len(self.rules)} rules)"


class Superpixels(NamedTuple):
    """At the working size."""

    image: Image
    regions: Regions
    geometry: Geometry
    appearance: unaries.Appearance


class Field(NamedTuple):
    """One image's CRF. The first five are the arguments of `crf.solve`."""

    unary: Float[np.ndarray, "n K"]
    affinity: Float[np.ndarray, "n n"]
    adjacency: Bool[np.ndarray, "n n"]
    relations: Bool[np.ndarray, "R n n"]
    forbidden: Bool[np.ndarray, "R K K"]
    likelihood: Float[np.ndarray, "n K"]  # by logistic regression

    def solve(self, settings: crf.Settings, seed: int) -> crf.Result:
        start = self.likelihood.argmax(axis=1)
        return crf.solve(*self[:5], start=start, likelihood=self.likelihood, settings=settings, seed=seed)


def cut(image: Image, config: ConfigDict) -> Superpixels:
    image = segmentation.shrink(image, config.image.max_pixels)
    regions = segmentation.superpixels(image, config.regions.method, config.regions.count)
    geometry = segmentation.describe(regions)
    return Superpixels(image, regions, geometry, unaries.appearance(image, regions, geometry))


def fit_beam(plan: Plan, config: ConfigDict, rules: tuple[Rule, ...]) -> BeamModel:
    """Nothing is chosen on held-out images, so the validation images train too."""
    classes = len(plan.classes)

    def labelled(example: Example) -> tuple[np.ndarray, ...]:
        image, mask = example.read()
        _, regions, geometry, seen = cut(image, config)
        counts = segmentation.class_counts(regions, segmentation.resize_nearest(mask, regions.shape), classes)
        known = 2 * counts.sum(axis=1) >= geometry.area  # the majority of the others is "unknown"
        return tuple(part[known] for part in (geometry.centroid, counts.argmax(axis=1), *seen))

    images = list(thread_map(labelled, plan.train + plan.validation, "regions"))
    _, labels, *seen = map(np.concatenate, zip(*images, strict=True))
    if not len(labels):
        raise InputError("No region of the training images is mostly labelled. `sceneparse check` shows the masks.")
    forest, tables = unaries.fit(config.seed, unaries.Appearance(*seen), labels, classes, config.scorer.rounds)
    table = never_seen(((centroid, label) for centroid, label, *_ in images), classes)
    return BeamModel(config, plan.classes, forest, tables, table, rules, frozenset(plan.pictures))


def make_field(model: BeamModel, superpixels: Superpixels, rules: Sequence[Rule] = ()) -> Field:
    """The never-seen table and `rules` are all constraints, each on its own relations."""
    (_, regions, geometry, seen), weights = superpixels, model.config.beam
    texture, color, location, likelihood = unaries.potentials(model.forest, model.tables, seen)
    holding, table = centroid_relations(geometry.centroid), model.never_seen
    if rules:
        holding = np.concatenate([holding, relations(regions, len(texture))])
        table = np.concatenate([table, forbidden(rules, model.classes.names)])
    unary = texture + weights.color * color + weights.location * location
    affinity = weights.pairwise * crf.dense_affinity(seen.histogram, seen.position)
    return Field(unary, affinity, geometry.adjacency, holding, table, likelihood)


def search_settings(config: ConfigDict) -> crf.Settings:
    return crf.Settings("paper", width=config.beam.width, starts=config.beam.starts)


def parse_beam(model: BeamModel, image: Image, rules: Sequence[Rule]) -> Parse:
    superpixels = cut(image, model.config)
    field = make_field(model, superpixels, rules)
    # Always feasible: every start is repaired, at worst to one class everywhere, which no constraint forbids.
    labels, scores = field.solve(search_settings(model.config), model.config.seed).labels, softmax(field.unary, axis=1)
    changes = explain(Scored(superpixels.image, superpixels.regions, scores), labels, model.classes, rules)
    return Parse(
        image, model.classes, segmentation.resize_nearest(superpixels.regions, image.shape), scores, labels, changes
    )
