"""Chooses how the decoder predicts, on images that it has not trained on: a second view, and the presence prior."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from sceneparse_jax.metrics import confusion_matrix, mean_iou, pixel_accuracy, selection_score
from sceneparse_jax.runtime.parallel import thread_map
from sceneparse_jax.scorers.decoder.layers import Params
from sceneparse_jax.scorers.decoder.plan import MAX_CELLS, DecoderPlan
from sceneparse_jax.scorers.decoder.predict import combine, view_logits
from sceneparse_jax.scorers.decoder.survey import Reader
from sceneparse_jax.scorers.decoder.views import class_rows, plain_window
from sceneparse_jax.scorers.decoder.windows import Describe, cut_mask

ZOOMS = (0.8, 1.0, 1.25)
PRESENCE = 5.0  # at this weight, a class is dropped from a window where its best probability is under about 0.78
FEWEST_IMAGES, MOST_IMAGES = 3, 24
LEAST_GAIN = 5e-4  # of accuracy plus mean IoU, for which either is taken


def choose_prediction(
    plan: DecoderPlan, describe: Describe, second_view: bool, params: Params, readers: Sequence[Reader]
) -> DecoderPlan:
    """Returns the plan with the `second_zoom` and the `presence` that label a window of each image best.

    With too few images to tell, there is no prior, and the second view is only a flip.
    """
    if len(readers) < FEWEST_IMAGES:
        return plan._replace(second_zoom=float(second_view and any(plan.symmetry)))
    zooms = [zoom for zoom in ZOOMS if second_view and math.prod(plan.grid) * zoom**2 <= MAX_CELLS]
    choices = list(itertools.product([0.0, *zooms], [0.0, PRESENCE]))
    totals = _confusions(plan, describe, params, readers, choices)
    scores = [selection_score(pixel_accuracy(total), mean_iou(total)) for total in totals]
    zoom, presence = choices[int(np.argmax(scores - LEAST_GAIN * np.count_nonzero(choices, axis=1)))]
    return plan._replace(second_zoom=zoom, presence=presence)


def held_out_iou(plan: DecoderPlan, describe: Describe, params: Params, readers: Sequence[Reader]) -> float:
    """Returns the mean IoU over a window of each image, from one view."""
    return float(mean_iou(_confusions(plan, describe, params, readers, [(0.0, 0.0)])[0]))


def _confusions(
    plan: DecoderPlan, describe: Describe, params: Params, readers: Sequence[Reader], choices: list[tuple[float, float]]
) -> np.ndarray:
    """Returns a confusion matrix for each choice of a second view's zoom and of the presence prior's weight."""
    zooms = sorted({zoom for zoom, _ in choices if zoom})

    def confusions(read: Reader) -> np.ndarray:
        image, mask = read()
        window, grid = plain_window(np.random.default_rng(0), plan, mask, class_rows(mask, plan.classes))
        first, *seconds = (view_logits(params, plan, image, window, grid, describe, zoom) for zoom in (0.0, *zooms))
        second_at, truth = (
            dict(zip(zooms, seconds, strict=True)),
            cut_mask(mask, window, (first.shape[1], first.shape[2])),
        )
        labels = (np.argmax(np.asarray(combine(first, second_at.get(zoom), weight)), 0) for zoom, weight in choices)
        return np.stack([confusion_matrix(truth, each, plan.classes) for each in labels])

    some = readers[:: math.ceil(len(readers) / MOST_IMAGES)]
    return np.sum(list(thread_map(confusions, some, "held-out images")), axis=0)
