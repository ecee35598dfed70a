"""Another network's scores in, sharper labels that keep the user's rules out."""

import dataclasses
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Shaped, UInt8
from scipy.special import log_softmax

from sceneparse_jax.buckets import row_blocks
from sceneparse_jax.config import defaults
from sceneparse_jax.data import Classes, Image, Mask, Rgb, as_classes, as_image, for_display, from_arrays, no_data
from sceneparse_jax.decide import (
    HeldOut,
    ScoredImage,
    ScoredRegions,
    Smoothing,
    SolverSource,
    as_solver,
    kept_scores,
    tune,
    tune_sharpening,
)
from sceneparse_jax.errors import InputError
from sceneparse_jax.limits import MAX_REGIONS
from sceneparse_jax.regions import class_counts, condense, cut, detailed_regions, region_means, resize_nearest, shrink
from sceneparse_jax.regions.detail import Strips
from sceneparse_jax.regions.geometry import Regions
from sceneparse_jax.regions.resize import nearest_indices, without_pixels
from sceneparse_jax.regions.sharpening import UNTUNED, Sharpening, measure_noise, sharpen, sure_cells
from sceneparse_jax.results import Parse
from sceneparse_jax.rules import RuleSource, as_rules
from sceneparse_jax.runtime.devices import single_precision
from sceneparse_jax.scorers.given import as_log_probs, channels_last, settle_kind

WORKING_PIXELS = 2048 * 1536
WORKING_SCORES = 64_000_000  # pixels × classes
_STRIP_SCORES = 2**21
_PACKED = -30 * np.linspace(0, 1, 256, dtype=np.float32) ** 2  # what each byte stands for: finest near the likeliest

ClassSource = Classes | Iterable[str] | None


class Tuning(NamedTuple):
    """What `tune_refine` chooses. The defaults are what `refine` does untuned."""

    sharpening: Sharpening = UNTUNED
    smoothing: Smoothing = Smoothing()


class Given(NamedTuple):
    """An image and its scores, checked.

    Attributes:
        image: The image as 8-bit RGB, at the working size.
        scores: A view of the scores as they were given, with the classes last.
        kind: "probabilities" or "logits".
        classes: The classes of the scores.
        full_shape: The shape of the image as it was read.
    """

    image: Rgb
    scores: Shaped[np.ndarray, "h w C"]
    kind: str
    classes: Classes
    full_shape: tuple[int, ...]

    def log_probs(self) -> Float[np.ndarray, "rows columns K"]:
        """Returns the log-probabilities, up to a constant per pixel, at no more than the working size."""
        shape = tuple(map(min, self.scores.shape[:2], self.image.shape[:2]))
        return as_log_probs(resize_nearest(self.scores, shape), self.kind)


@single_precision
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
    pins: Any = None,
) -> Parse:
    """Sharpens class scores along the image's edges, and finds the likeliest labels that break no rule.

    Args:
        image: An array, a Pillow image or a path, with any bands and depth. Its first three bands guide the borders.
        scores: An array or a `.npy` path: `[H, W, K]` or `[K, H, W]`, probabilities or logits, covering the whole
            image at any resolution. One channel, or `[H, W]`, is a foreground score.
        classes: A name for each channel. By default `class_0`, `class_1`, ...
        rules: Triples, or the path of a `rules.toml`.
        layout: "hwk" or "khw", needed only where the shape is ambiguous.
        kind: "probabilities" or "logits", needed only where the values are.
        tuning: From `tune_refine`.
        solver: As for `parse`. By default, the default search.
        pins: As for `parse`: `[H, W]` class ids that the output must have, with -1 elsewhere.

    Returns:
        The labels and regions at the image's size, and the regions' scores. Pixels with no data are unknown. There
        is no tree.

    Raises:
        InputError: If the image or the scores cannot be read, their form is in doubt, a rule is wrong, or no
            labelling keeps both the pins and the rules.

    Example:
        >>> logits = 3.0 * np.eye(len(data.classes))[mask[::4, ::4]]  # from any network, at any resolution
        >>> result = sp.refine(image, logits, classes=data.classes.names, rules=[("sky", "below", "grass")])
    """
    image = as_image(image)
    given = read_given(image, scores, classes, layout, kind)
    return scored_by_given(image, given, tuning or Tuning(), rules, solver).parse(pins)


def scored_by_given(
    image: Image, given: Given, tuning: Tuning, rules: RuleSource = None, solver: SolverSource = None
) -> ScoredImage:
    """Does all of `refine` that pins do not change."""
    held = as_rules(rules, given.classes.names)
    scored = _with_detail(*_scored_regions(given, tuning.sharpening), no_data(image))
    return ScoredImage(image, scored, given.classes, held, tuning.smoothing, as_solver(solver, defaults()))


@single_precision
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
    classes, full_shapes = as_classes(classes), []
    with tempfile.TemporaryFile() as spool:  # the scores are read twice, and may be too many to hold in memory
        for image, scores, truth in examples:
            image = as_image(image)
            given = read_given(image, scores, classes, layout, kind)
            _, mask = from_arrays([image], [truth], given.classes).examples[0].read()
            for array in (given.image, _packed(given.log_probs()), resize_nearest(mask, given.image.shape)):
                np.save(spool, array)
            full_shapes.append(image.shape)
        if not full_shapes:
            raise InputError("there is nothing to tune on: give a few (image, scores, mask)")
        classes = given.classes
        held = as_rules(rules, classes.names)
        sharpening = tune_sharpening(_read_back(spool, len(full_shapes)))
        held_out = []
        for (image, log_probs, mask), shape in zip(_read_back(spool, len(full_shapes)), full_shapes, strict=True):
            scored = _cut(image, sharpen(image, log_probs, sharpening), shape)
            scored = dataclasses.replace(scored, pixels=None)  # or all images' scores would be in memory after all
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
    small = shrink(for_display(image), min(WORKING_PIXELS, WORKING_SCORES // channels))
    return Given(small, view, settle_kind(view, source, kind), named, image.shape)


def _packed(log_probs: Float[np.ndarray, "h w K"]) -> UInt8[np.ndarray, "h w K"]:
    """Returns each score's distance below the likeliest as an index into `_PACKED`, which takes one byte."""
    packed = np.empty(log_probs.shape, np.uint8)
    for rows in row_blocks((len(log_probs), log_probs[0].size)):
        gaps = log_probs[rows] - log_probs[rows].max(-1, keepdims=True)
        packed[rows] = np.rint(255 * np.sqrt((gaps / _PACKED[-1]).clip(0, 1)))
    return packed


def _read_back(spool: IO[bytes], count: int) -> Iterator[tuple[Rgb, np.ndarray, Mask]]:
    """Yields each image, its log-probabilities and its mask from the file that `tune_refine` wrote."""
    spool.seek(0)
    for _ in range(count):
        image, packed, mask = (np.load(spool) for _ in range(3))
        yield image, _PACKED[packed], mask


def _scored_regions(given: Given, sharpening: Sharpening) -> tuple[ScoredRegions, Regions]:
    """Returns the regions at the working size, and the same regions in as much detail as the scores have."""
    probabilities = sharpen(given.image, given.log_probs(), sharpening)
    small, full = given.image.shape[:2], given.full_shape[:2]
    shape = tuple(map(max, small, given.scores.shape[:2]))
    if small != full:
        shape = tuple(map(min, shape, full))
    if shape == small:
        scored = _cut(given.image, probabilities, given.full_shape)
        return scored, scored.regions
    condensed = condense(_strips(given, probabilities, shape, sharpening), shape, small, len(given.classes))
    scored = _cut(given.image, condensed.probabilities, given.full_shape)
    if small == full:  # the scores are larger than the image itself
        return scored, scored.regions
    return scored, detailed_regions(scored.regions, scored.scores.argmax(1), condensed.likeliest)


def _strips(
    given: Given, sharpened: Float[np.ndarray, "h w K"], shape: tuple[int, ...], sharpening: Sharpening
) -> Strips:
    """Yields log-probabilities of size `shape`: a pixel's own where it is sure, and elsewhere the sharpened ones."""
    own_rows, own_columns = map(nearest_indices, given.scores.shape[:2], shape)
    rows, columns = map(nearest_indices, sharpened.shape[:2], shape)
    sure = measure_noise(np.moveaxis(given.log_probs(), -1, 0)).sure_probability(sharpening.sure or 1.0)
    step = max(_STRIP_SCORES // (shape[1] * len(given.classes)), 1)
    for top in range(0, shape[0], step):
        own = as_log_probs(given.scores[own_rows[top : top + step]].take(own_columns, axis=1), given.kind)
        planes = log_softmax(np.ascontiguousarray(np.moveaxis(own, -1, 0)), axis=0)
        if sharpening.strength:
            y, x = np.nonzero(~sure_cells(planes, sure))
            planes[:, y, x] = np.log(sharpened[rows[top + y], columns[x]].clip(1e-30)).T
        yield top, np.moveaxis(planes, 0, -1)


def _cut(image: Rgb, probabilities: Float[np.ndarray, "H W K"], full_shape: tuple[int, ...]) -> ScoredRegions:
    regions = cut(image, probabilities, most=MAX_REGIONS)  # no tree is built, so a crowd costs little
    scores, pixels = region_means(regions, probabilities), kept_scores(probabilities)
    return ScoredRegions(image, regions, scores, output_shape=full_shape, pixels=pixels)


def _with_detail(scored: ScoredRegions, regions: Regions, missing: Bool[np.ndarray, "H W"] | None) -> ScoredRegions:
    """Has the rules judged on the pixels that the result will show."""
    if missing is not None:
        regions = without_pixels(regions, missing)
    return scored if regions is scored.regions else dataclasses.replace(scored, detail=regions)
