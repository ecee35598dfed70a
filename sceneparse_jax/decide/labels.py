"""From the scores of an image's n regions to labels that keep the rules."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.spatial.distance import cdist

from sceneparse_jax import crf
from sceneparse_jax.crf.potentials import area_unary, boundary_affinity
from sceneparse_jax.data.dataset import Classes, Image
from sceneparse_jax.regions import Geometry, describe, region_means
from sceneparse_jax.results import Change
from sceneparse_jax.rules import Rule, forbidden, locate, relations

_KNEE = 4.0  # log-probabilities below minus this are drawn in, so that one overconfident region cannot outvote many
_COLOR_WIDTH = 15.0  # in RGB, 0-255
_REACH = 0.3  # as a share of the side of a square with the image's area


class Smoothing(NamedTuple):
    """Plain numbers, so that it goes to JSON and back. The defaults leave the likeliest classes alone."""

    border: float = 0.0  # pull between neighbours, by the border they share and the contrast across it
    appearance: float = 0.0  # pull between regions of like colour, touching or not
    bias: tuple[float, ...] = ()  # added to each class's log-probability


@dataclasses.dataclass(frozen=True, eq=False)
class Scored:
    """An image's scored regions. What the search needs of them is measured on first use, and once."""

    image: Image
    regions: Int[np.ndarray, "H W"]
    scores: Float[np.ndarray, "n K"]  # probabilities
    groups: Bool[np.ndarray, "G n"] | None = None  # regions to try moving together

    @functools.cached_property
    def log_probs(self) -> Float[np.ndarray, "n K"]:
        surprise = -np.log(self.scores.astype(np.float64).clip(1e-38, 1))
        return -_KNEE * np.log1p(surprise / _KNEE)

    @functools.cached_property
    def relations(self) -> Bool[np.ndarray, "R n n"]:
        return relations(self.regions, len(self.scores))

    @functools.cached_property
    def geometry(self) -> Geometry:
        return describe(self.regions)

    @functools.cached_property
    def affinities(self) -> Float[np.ndarray, "2 n n"]:
        """Of border and of appearance, each at a weight of 1."""
        area, centroid, boundary, _ = self.geometry
        colors = region_means(self.regions, self.image)
        place = np.hstack([colors / _COLOR_WIDTH, centroid / (_REACH * np.sqrt(area.sum()))])
        alike = np.exp(-cdist(place, place, "sqeuclidean").clip(max=60) / 2)
        # Normalised as in a dense CRF, so that the pull on a region is about its own weight however common its colour.
        mass = area / area.mean()
        share = mass / np.sqrt(alike @ mass)
        np.fill_diagonal(alike, 0)
        return np.stack([boundary_affinity(boundary, colors, area), alike * np.outer(share, share)], dtype=np.float32)


def decide(
    image: Image,
    regions: Int[np.ndarray, "H W"],
    scores: Float[np.ndarray, "n K"],
    classes: Classes,
    rules: Sequence[Rule],
    settings: Smoothing,
    groups: Bool[np.ndarray, "G n"] | None = None,
) -> tuple[Int[np.ndarray, " n"], tuple[Change, ...]]:
    """The label of each region, and why those that left their likeliest class did."""
    scored = Scored(image, regions, scores, groups)
    labels = label(scored, classes, rules, settings)
    return labels, explain(scored, labels, classes, rules)


def label(scored: Scored, classes: Classes, rules: Sequence[Rule], settings: Smoothing) -> Int[np.ndarray, " n"]:
    log_probs = scored.log_probs + (np.asarray(settings.bias) if len(settings.bias) else 0)
    guess = log_probs.argmax(1).astype(np.int32)
    table = forbidden(rules, classes.names)
    smoothed = (settings.border or settings.appearance) and (guess != guess[0]).any()
    if not smoothed and not (rules and (scored.relations & table[:, guess][:, :, guess]).any()):
        return guess  # it has the best of every term, and breaks nothing
    n = len(guess)
    affinity = np.zeros((n, n), np.float32)
    if smoothed:
        affinity = settings.border * scored.affinities[0] + settings.appearance * scored.affinities[1]
    held = scored.relations if rules else np.zeros((len(table), n, n), bool)
    unary = area_unary(log_probs, scored.geometry.area)
    solution = crf.solve(unary, affinity, scored.geometry.adjacency, held, table, groups=scored.groups)
    if not solution.feasible:  # one class everywhere breaks no rule
        return np.full(n, unary.sum(0).argmax(), np.int32)
    return np.asarray(solution.labels, np.int32)


def explain(
    scored: Scored, labels: Int[np.ndarray, " n"], classes: Classes, rules: Sequence[Rule]
) -> tuple[Change, ...]:
    """A change is put down to the first rule that would break if that region alone went back."""
    guess = scored.scores.argmax(1)
    changed = np.flatnonzero(guess != labels)
    if not len(changed):
        return ()
    causes = np.full(len(changed), len(rules))
    if rules:
        one_hot = np.eye(len(classes), dtype=np.float32)[labels]
        # [r, i, k]: changed region i is r of some region of class k, or some region of class k is r of it
        as_subject = scored.relations[:, changed] @ one_hot > 0
        as_object = scored.relations[:, :, changed].swapaxes(1, 2) @ one_hot > 0
        for index, rule in reversed(list(enumerate(rules))):
            r, a, b = locate(rule, classes.names)
            causes[(guess[changed] == a) & as_subject[r, :, b] | (guess[changed] == b) & as_object[r, :, a]] = index
    names, reasons = classes.names, (*rules, None)
    return tuple(
        Change(int(i), names[guess[i]], names[labels[i]], reasons[cause])
        for i, cause in zip(changed, causes, strict=True)
    )
