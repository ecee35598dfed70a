"""Self-training: a scorer learns on from its own labels for unlabelled images, made to keep the rules."""

import functools
from collections.abc import Sequence

import numpy as np

from sceneparse_jax import crf
from sceneparse_jax.data import Classes, Example, Image, Mask
from sceneparse_jax.decide import ScoredImage, ScoredRegions, Smoothing, kept_scores
from sceneparse_jax.models.plan import Plan
from sceneparse_jax.models.region_graph import likeliest_classes
from sceneparse_jax.regions import cut, region_means, resize_nearest
from sceneparse_jax.rules import Rule
from sceneparse_jax.runtime.run import Run
from sceneparse_jax.scorers import Scorer, scorer_class
from sceneparse_jax.scorers.decoder.relabel import relabelled
from sceneparse_jax.scorers.decoder.scorer import PixelScorer
from sceneparse_jax.scorers.decoder.survey import Reader
from sceneparse_jax.scorers.scorer import Fitted


def train_scorer(plan: Plan, run: Run) -> Fitted:
    """Fits the plan's scorer to its masks, and then to its pseudo-labels if it has unlabelled images."""
    arguments = plan.train, plan.validation, len(plan.classes), run
    attributes = {"config": plan.config, "descriptor": plan.descriptor}
    if not plan.unlabelled:
        return scorer_class(plan.config).fit(*arguments, **attributes)
    teach = functools.partial(pseudo_labelled, plan.unlabelled, plan.classes, plan.rules)
    return PixelScorer.fit(*arguments, pseudo_labels=teach, **attributes)


def pseudo_labelled(
    examples: Sequence[Example], classes: Classes, rules: Sequence[Rule], scorer: Scorer
) -> list[Reader]:
    """Returns a reader for each example, with the scorer's labels as its mask."""

    def label(image: Image, _: Mask) -> Mask:
        return resize_nearest(_labels(scorer, image, classes, rules), image.shape)

    return relabelled([example.read for example in examples], label, "pseudo-labels")


def _labels(scorer: Scorer, image: Image, classes: Classes, rules: Sequence[Rule]) -> np.ndarray:
    scores = scorer.score(image, "fit")
    if not rules:
        return likeliest_classes(scores)
    probabilities = np.exp(scores.log_probs)
    regions, pixels = cut(scores.picture, probabilities), kept_scores(probabilities, scores.tiles)
    scored = ScoredRegions(
        scores.picture, regions, region_means(regions, probabilities), None, image.shape, pixels=pixels
    )
    return ScoredImage(image, scored, classes, rules, Smoothing(), crf.Settings()).parse().mask
