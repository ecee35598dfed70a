"""Another network's scores in, sharper labels that keep the user's rules out."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from sceneparse_jax.config import defaults
from sceneparse_jax.data import Classes, Image, Mask, as_classes, as_image, from_arrays
from sceneparse_jax.decide import (
    HeldOut,
    ScoredRegions,
    Smoothing,
    SolverSource,
    as_solver,
    explain,
    label,
    tune,
    tune_sharpening,
)
from sceneparse_jax.errors import InputError
from sceneparse_jax.limits import MAX_REGIONS
from sceneparse_jax.regions import Sharpening, class_counts, cut, region_means, resize_nearest, sharpen, shrink
from sceneparse_jax.results import Parse
from sceneparse_jax.rules import RuleSource, as_rules
from sceneparse_jax.scorers.given import as_log_probs, channels_last

WORKING_PIXELS = 2048 * 1536
WORKING_SCORES = 64_000_000  # pixels × classes

ClassSource = Classes | Iterable[str] | None


class Tuning(NamedTuple):
    """What `tune_refine` chooses. The defaults are what `refine` does untuned."""

    sharpening: Sharpening = Sharpening()
    smoothing: Smoothing = Smoothing()


class Given(NamedTuple):
    """An image at the working size, and its scores."""

    image: Image
    log_probs: Float[np.ndarray, "h w K"]
    classes: Classes
    full_shape: tuple[int, ...]


def refine(
    image: Any,
    scores: Any,
    *,
    classes: ClassSource = None,
    rules: RuleSource = None,
    layout: str | None = None,
    kind: str | None = None,
    tuning: Tuning | None = None,
    solver: SolverSource = None,
) -> Parse:
    """Sharpens class scores along the image's edges, and finds the likeliest labels that break no rule.

    Args:
        image: An array, a Pillow image or a path.
        scores: An array or a `.npy` path: `[H, W, K]` or `[K, H, W]`, probabilities or logits, covering the whole
            image at any resolution. One channel, or `[H, W]`, is a foreground score.
        classes: A name for each channel. By default `class_0`, `class_1`, ...
        rules: Triples, or the path of a `rules.toml`.
        layout: "hwk" or "khw", needed only where the shape is ambiguous.
        kind: "probabilities" or "logits", needed only where the values are.
        tuning: From `tune_refine`.
        solver: As for `parse`. By default, the default search.

    Returns:
        The labels and regions at the image's size, and the regions' scores. There is no tree.

    Raises:
        InputError: If the image or the scores cannot be read, their form is in doubt, or a rule is wrong.

    Example:
        >>> logits = 3.0 * np.eye(len(data.classes))[mask[::4, ::4]]  # from any network, at any resolution
        >>> result = sp.refine(image, logits, classes=data.classes.names, rules=[("sky", "below", "grass")])
    """
    image, tuning = as_image(image), tuning or Tuning()
    given = read_given(image, scores, classes, layout, kind)
    held = as_rules(rules, given.classes.names)
    scored = _scored_regions(given, tuning.sharpening)
    labels = label(scored, given.classes, held, tuning.smoothing, as_solver(solver, defaults()))
    changes = explain(scored, labels, given.classes, held)
    return Parse(image, given.classes, resize_nearest(scored.regions, image.shape), scored.scores, labels, changes)


def tune_refine(
    examples: Iterable[tuple[Any, Any, Any]],
    *,
    classes: Classes | Iterable[str],
    rules: RuleSource = None,
    layout: str | None = None,
    kind: str | None = None,
) -> tuple[Tuning, dict[str, Any]]:
    """Chooses the sharpening and the smoothing of `refine` on a few true masks.

    A default gives way only to a setting that is clearly better, which takes at least three masks.

    Args:
        examples: Triples of an image, its scores and its mask, which holds class ids and -1 or 255 for unknown. Use
            images that the network was not trained on.
        classes: A name for each channel.
        rules: As for `refine`.
        layout: As for `refine`.
        kind: As for `refine`.

    Returns:
        The `tuning` for `refine`, and its figures on these masks.

    Raises:
        InputError: If there is no example, or one cannot be read.

    Example:
        >>> scores = 3.0 * np.eye(len(data.classes))[mask]
        >>> tuning, figures = tune_refine([(image, scores, mask)] * 3, classes=data.classes)
    """
    classes = as_classes(classes)
    labelled: list[tuple[Given, Mask]] = []
    for image, scores, truth in examples:
        image = as_image(image)
        given = read_given(image, scores, classes, layout, kind)
        _, mask = from_arrays([image], [truth], given.classes).examples[0].read()
        labelled.append((given, resize_nearest(mask, given.image.shape)))
    if not labelled:
        raise InputError("there is nothing to tune on: give a few (image, scores, mask)")
    classes = labelled[0][0].classes
    held = as_rules(rules, classes.names)
    sharpening = tune_sharpening([(given.image, given.log_probs, mask) for given, mask in labelled])
    held_out = []
    for given, mask in labelled:
        scored = _scored_regions(given, sharpening)
        held_out.append(HeldOut(scored, class_counts(scored.regions, mask, len(classes))))
    smoothing, _, figures = tune(jax.random.key(0), held_out, classes, as_solver(None, defaults()), held)
    return Tuning(sharpening, smoothing), figures


def read_given(image: Image, scores: Any, classes: ClassSource, layout: str | None, kind: str | None) -> Given:
    """Checks the scores against the image and the classes, and names the classes if the user did not."""
    named = None if classes is None else as_classes(classes)
    view, source = channels_last(scores, image.shape, None if named is None else len(named), layout)
    channels = view.shape[2]
    if channels == 1 and (named is None or len(named) == 1):
        named = as_classes(["background", "foreground" if named is None else named.names[0]])
    elif named is None:
        named = as_classes([f"class_{index}" for index in range(channels)])
    small = shrink(image, min(WORKING_PIXELS, WORKING_SCORES // channels))
    return Given(small, as_log_probs(view, source, kind, small.shape), named, image.shape)


def _scored_regions(given: Given, sharpening: Sharpening) -> ScoredRegions:
    probabilities = sharpen(given.image, given.log_probs, sharpening)
    regions = cut(given.image, probabilities, most=MAX_REGIONS)  # no tree is built, so a crowd costs little
    return ScoredRegions(given.image, regions, region_means(regions, probabilities), output_shape=given.full_shape)
