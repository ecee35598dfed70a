"""The peer for `refine`: pydensecrf2, with its usual weights or with weights chosen on labelled images."""

import importlib.util
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.special import log_softmax

from sceneparse_jax.data.dataset import Image, Mask
from sceneparse_jax.regions import enlarge


class Weights(NamedTuple):
    """The defaults are those of pydensecrf's own example."""

    bilateral: float = 10.0
    reach: float = 80.0  # pixels
    color: float = 13.0
    gaussian: float = 3.0
    iterations: int = 5


_CHOICES: dict[str, tuple[Any, ...]] = {
    "bilateral": (1.0, 2.0, 4.0, 10.0),
    "reach": (10.0, 20.0, 40.0, 80.0),
    "color": (5.0, 13.0, 25.0),
    "gaussian": (1.0, 3.0, 6.0),
}


def installed() -> bool:
    return importlib.util.find_spec("pydensecrf") is not None


def dense_crf(
    image: Image, log_probs: Float[np.ndarray, "h w K"], weights: Weights | None = None
) -> Int[np.ndarray, "H W"]:
    """The label of each pixel. The scores may be smaller than the image."""
    from pydensecrf.densecrf import DenseCRF2D

    weights = weights or Weights()
    height, width = image.shape[:2]
    energy = -log_softmax(enlarge(log_probs, image.shape), axis=0)
    crf = DenseCRF2D(width, height, len(energy))
    crf.setUnaryEnergy(energy.reshape(len(energy), -1))
    crf.addPairwiseGaussian(sxy=3, compat=weights.gaussian)
    pixels = np.array(image, order="C")  # it takes only a writable buffer
    crf.addPairwiseBilateral(sxy=weights.reach, srgb=weights.color, rgbim=pixels, compat=weights.bilateral)
    return np.asarray(crf.inference(weights.iterations)).argmax(0).reshape(height, width)


def tune_weights(examples: Sequence[tuple[Image, Float[np.ndarray, "h w K"], Mask]]) -> Weights:
    """One round of coordinate search for pixel accuracy: a dozen passes over the examples."""
    correct: dict[Weights, int] = {}
    best = Weights(bilateral=4.0, reach=40.0)
    for name, values in _CHOICES.items():
        for weights in (best._replace(**{name: value}) for value in values):
            if weights not in correct:
                correct[weights] = sum(int((dense_crf(im, lp, weights) == mask).sum()) for im, lp, mask in examples)
        best = max(correct, key=correct.__getitem__)
    return best
