"""What true rules do to a parser's outputs: the share that is valid, the mean IoU and the Hausdorff distance."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool
from scipy import ndimage

from sceneparse_jax.data import Classes, Example, Mask
from sceneparse_jax.metrics import Metrics, confusion_matrix
from sceneparse_jax.models import Model
from sceneparse_jax.pipeline.parse import parse_segmented
from sceneparse_jax.pipeline.refine import refine
from sceneparse_jax.rules import Rule, broken
from sceneparse_jax.rules.pixels import pieces


class Outputs(NamedTuple):
    """One image's true mask, and its labels without the rules and with them."""

    truth: Mask
    free: Mask
    ruled: Mask


class Effect(NamedTuple):
    """The figures of one way to label the images."""

    valid: float  # the share of the outputs that break no rule
    mean_iou: float
    hausdorff: float  # in pixels: the mean over each image's true classes
    changed: float  # the share of the pixels that differ from those without rules


def model_outputs(model: Model, examples: Iterable[Example], rules: Sequence[Rule]) -> Iterator[Outputs]:
    """Parses each image with no rule at all, not even the model's own, and then with these."""
    model = dataclasses.replace(model, rules=())
    for example in examples:
        image, truth = example.read()
        segmented = model.segment(image)
        yield Outputs(truth, *(parse_segmented(model, image, segmented, rules=held).mask for held in ((), rules)))


def refined_outputs(
    scores: Callable[[Example], Any], examples: Iterable[Example], classes: Classes, rules: Sequence[Rule]
) -> Iterator[Outputs]:
    """Refines another network's scores for each example, an array or its file, with no rule and then with these."""
    for example in examples:
        (image, truth), given = example.read(), scores(example)
        yield Outputs(truth, *(refine(image, given, classes=classes, rules=held).mask for held in ((), rules)))


def measure(outputs: Iterable[Outputs], classes: Classes, rules: Sequence[Rule]) -> dict[str, Effect]:
    """Returns the figures without rules, with them, and with only each class's largest piece kept."""
    rows = defaultdict(list)
    for truth, free, ruled in outputs:
        for name, mask in {"no rules": free, "rules": ruled, "largest piece": largest_pieces(free)}.items():
            distances = [hausdorff(truth == k, (mask == k) & (truth >= 0)) for k in np.unique(truth[truth >= 0])]
            confusion = confusion_matrix(truth, mask, len(classes))[:, :-1]
            rows[name].append((not broken(mask, rules, classes.names), confusion, distances, (mask != free).mean()))
    effects = {}
    for name, row in rows.items():
        valid, confusions, all_distances, changed = zip(*row, strict=True)
        effects[name] = Effect(
            valid=float(np.mean(valid)),
            mean_iou=Metrics(np.sum(confusions, axis=0)).mean_iou,
            hausdorff=float(np.concatenate(all_distances).mean()),
            changed=float(np.mean(changed)),
        )
    return effects


def largest_pieces(mask: Mask) -> Mask:
    """Keeps each class's largest 8-connected piece. Every other pixel takes the class of the nearest that is kept."""
    kept = np.zeros(mask.shape, bool)
    for label in np.unique(mask[mask >= 0]):
        numbers = pieces(mask == label)[0]
        kept |= numbers == np.bincount(numbers[numbers > 0]).argmax()
    nearest = ndimage.distance_transform_edt(~kept, return_distances=False, return_indices=True)
    return np.where(mask < 0, mask, mask[tuple(nearest)])


def hausdorff(first: Bool[np.ndarray, "H W"], second: Bool[np.ndarray, "H W"]) -> float:
    """Returns the furthest that a pixel of either set is from the other, or the image's diagonal if one is empty."""
    if not (first.any() and second.any()):
        return float(np.hypot(*first.shape))
    return float(max(ndimage.distance_transform_edt(~a)[b].max() for a, b in ((first, second), (second, first))))
