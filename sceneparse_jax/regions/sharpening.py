"""Coarse or noisy class scores to pixel probabilities that follow the image's edges.

This is mean-field inference in a Potts model, as in a dense CRF (Krähenbühl and Koltun, 2011). The bilateral filter
is a cascade of edge-avoiding à-trous passes (Dammertz et al., 2010): nine taps each, at doubling distances. The
wide passes run on a small copy of the image, and their result is carried up a pyramid along colour.
Arrays are channel first, so that each pass is one vectorised loop along rows.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from PIL import Image as Pillow
from scipy.ndimage import gaussian_filter

from sceneparse_jax.buckets import bucket, pad_to
from sceneparse_jax.data.dataset import Image
from sceneparse_jax.regions.resize import resize_nearest

_BASE_PIXELS = 200 * 200  # the most in the pyramid's smallest level
_ROUNDS = 4
_OUTSIDE = 1e4  # a colour so far from any other that padding neither sends nor receives
_FLOOR = -30.0  # of a log-probability, against the likeliest class
_PLAUSIBLE = -1.5  # a class that never comes this close to the likeliest is left out of the filtering

Planes = Float[Array, "C H W"]


class Sharpening(NamedTuple):
    """Pass p reaches 2**p pixels of its level. Widths are distances in luma, which runs from 0 to 255."""

    strength: float = 1.0  # scales every pull; at 0 the scores are only enlarged
    crisp: float = 0.4  # unsharp masking of coarse scores, which a network blurs over neighbouring cells
    knee: float = 6.0  # a log-probability further below the likeliest than this counts for less and less
    chroma: float = 2.5  # how much more a step in hue counts than a step in luma
    pulls: tuple[float, ...] = (0.0, 0.0, 0.5, 0.8, 1.4)
    widths: tuple[float, ...] = (12.0, 12.0, 10.0, 10.0, 10.0)
    carry_width: float = 14.0


class Level(NamedTuple):
    """One size of the pyramid, padded."""

    color: Float[np.ndarray, "3 H W"]  # luma and two chromas
    scores: Float[np.ndarray, "K H W"]


def sharpen(
    image: Image, log_probs: Float[np.ndarray, "h w K"], settings: Sharpening | None = None
) -> Float[np.ndarray, "H W K"]:
    """Probabilities at the image's size. `log_probs`, or logits, cover the whole image at any resolution."""
    if image.shape[0] > image.shape[1]:  # the filter has no direction, and one orientation halves the compiling
        return sharpen(image.swapaxes(0, 1), log_probs.swapaxes(0, 1), settings).swapaxes(0, 1)
    gaps = np.array(np.moveaxis(log_probs, -1, 0), np.float32, order="C")
    gaps = np.maximum(gaps - gaps.max(0), _FLOOR)
    kept, rest = _plausible(gaps)
    height, width = image.shape[:2]
    settings = settings or Sharpening()
    unary = -settings.knee * np.log1p(gaps[kept] / -settings.knee)
    if 4 * unary[0].size < height * width:
        unary += settings.crisp * (unary - gaussian_filter(unary, (0, 1, 1), mode="nearest"))
    sharp = np.asarray(_infer(_pyramid(image, unary), settings))[:, :height, :width]
    if len(rest):
        # The other classes keep their order, for a rule may rule out every plausible one.
        odds = np.exp(gaps[rest]) / len(gaps)
        full = np.empty((len(gaps), height, width), np.float32)
        full[kept] = sharp * resize_nearest(1 - odds.sum(0), image.shape)
        for index, plane in zip(rest, odds, strict=True):
            full[index] = resize_nearest(plane, image.shape)
        sharp = full
    return np.moveaxis(sharp, 0, -1)


def _plausible(gaps: Float[np.ndarray, "K h w"]) -> tuple[Int[np.ndarray, " kept"], Int[np.ndarray, " rest"]]:
    """The classes worth filtering, topped up to a power of two with the next best, and the others."""
    closest = gaps.max((1, 2))
    count = max(1 << (int((closest > _PLAUSIBLE).sum()) - 1).bit_length(), 8)
    order = np.argsort(-closest, kind="stable")
    return np.sort(order[:count]), order[count:]


def _pyramid(image: Image, scores: Float[np.ndarray, "K h w"]) -> list[Level]:
    """At least two levels, the smallest first, each half the size of the next."""
    height, width = image.shape[:2]
    halvings = 1
    while height * width > _BASE_PIXELS << 2 * halvings:
        halvings += 1
    rows, columns = (bucket(side, 40 << halvings) for side in (height, width))
    picture = Pillow.fromarray(np.ascontiguousarray(image)).convert("YCbCr")
    planes = [Pillow.fromarray(plane) for plane in scores]
    levels = []
    for level in range(halvings, -1, -1):
        small, shape = picture.reduce(1 << level), (rows >> level, columns >> level)
        color = np.moveaxis(np.asarray(small), -1, 0).astype(np.float32)
        resized = np.zeros((len(planes), *shape), np.float32)
        for target, plane in zip(resized, planes, strict=True):
            target[: small.height, : small.width] = plane.resize(small.size, Pillow.Resampling.BICUBIC)
        levels.append(Level(pad_to(color, (3, *shape), _OUTSIDE), resized))
    return levels


@jax.jit
def _infer(levels: list[Level], settings: Sharpening) -> Planes:
    def prepare(level: Level) -> tuple[Planes, Planes]:
        return jnp.array([1, settings.chroma, settings.chroma])[:, None, None] * level.color, jnp.asarray(level.scores)

    guide, unary = prepare(levels[0])
    passes = [_weights(guide, guide, 1 << p, width) for p, width in enumerate(settings.widths)]

    def update(_: Array, message: Planes) -> Planes:
        """What the neighbours add to each pixel's scores."""
        belief, message = _softmax(unary + message), jnp.zeros_like(message)
        for p, (weights, pull) in enumerate(zip(passes, settings.pulls, strict=True)):
            belief = _average(belief, weights, 1 << p)
            message += settings.strength * pull * belief
        return message

    message = jax.lax.fori_loop(0, _ROUNDS, update, jnp.zeros_like(unary))
    for level in levels[1:]:
        coarse, (guide, unary) = guide, prepare(level)
        message = _average(_doubled(message), _weights(guide, _doubled(coarse), 2, settings.carry_width), 2)
    return _softmax(unary + message)


def _taps(planes: Planes, step: int, outside: float) -> list[Planes]:
    _, height, width = planes.shape
    padded = jnp.pad(planes, ((0, 0), (step, step), (step, step)), constant_values=outside)
    offsets = (0, step, 2 * step)
    return [padded[:, y : y + height, x : x + width] for y in offsets for x in offsets]


def _weights(guide: Planes, source: Planes, step: int, width: float) -> Float[Array, "9 H W"]:
    """How like each pixel of `guide` its nine taps in `source` are.

    They sum to nearly 1, but to nearly 0 where no tap is alike: a thin object that a smaller level blurred away
    hears nothing from its surroundings, and keeps its own scores.
    """
    distances = [sum(jnp.square(tap[c] - guide[c]) for c in range(3)) for tap in _taps(source, step, _OUTSIDE)]
    weights = jnp.exp(-jnp.minimum(jnp.stack(distances) / (2 * width**2), 40))
    return weights / (sum(weights) + 0.02)


def _softmax(scores: Planes) -> Planes:
    """The scores are bounded, so no maximum is taken; and XLA adds planes far faster than it reduces a leading axis."""
    odds = jnp.exp(scores)
    return odds / sum(odds)


def _average(planes: Planes, weights: Float[Array, "9 H W"], step: int) -> Planes:
    return jnp.asarray(sum(weight * tap for weight, tap in zip(weights, _taps(planes, step, 0), strict=True)))


def _doubled(planes: Planes) -> Planes:
    return planes.repeat(2, axis=1).repeat(2, axis=2)
