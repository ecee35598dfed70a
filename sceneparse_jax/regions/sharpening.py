"""Coarse or noisy class scores to pixel probabilities that follow the image's edges.

This is mean-field inference in a Potts model, as in a dense CRF (Krähenbühl and Koltun, 2011). The bilateral filter
is a cascade of edge-avoiding à-trous passes (Dammertz et al., 2010): nine taps each, at doubling distances. The
passes run on a small copy of the image, and their result is carried up a pyramid along colour.
Arrays are channel first, so that each pass is one vectorised loop along rows.
"""

import functools
import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from PIL import Image as Pillow
from scipy.ndimage import gaussian_filter
from scipy.special import expit

from sceneparse_jax.buckets import bucket, pad_to
from sceneparse_jax.data.dataset import Image
from sceneparse_jax.regions.cutting import likeliest_class
from sceneparse_jax.regions.resize import resize_nearest

_BASE_PIXELS = 200 * 200  # the most in the pyramid's smallest level
_ROUNDS = 4
_OUTSIDE = 1e4  # a colour so far from any other that padding neither sends nor receives
_FLOOR = -30.0  # of a log-probability, against the likeliest class
_PLAUSIBLE = -1.5  # a class that never comes this close to the likeliest is left out of the filtering
_EDGE = 30  # the least step in a colour channel, of 255, that can be a border inside one cell of the scores
_DEVIATIONS = 4.5  # the furthest that noise is taken to move a score, in standard deviations
_NORMAL_QUARTILE = 0.3186  # the lower quartile of a standard normal's magnitude
_DOUBTFUL = 0.8  # a cell whose likeliest class is less probable than this is in doubt
_FEWEST_DOUBTFUL = 0.01  # noise that flips cells leaves at least this share in doubt, and a fine pattern does not

Planes = Float[Array, "_C _H _W"]
Weights = Float[Array, "9 _H _W"]


class Sharpening(NamedTuple):
    """Pass p reaches 2**p pixels of its level. Widths are distances in luma, which runs from 0 to 255."""

    strength: float = 1.0  # scales `crisp` and `pulls`; at 0 the scores are only enlarged
    crisp: float = 0.3  # unsharp masking of coarse scores, which a network blurs over neighbouring cells
    knee: float = 6.0  # a log-probability further below the likeliest than this counts for less and less
    chroma: float = 2.5  # how much more a step in hue counts than a step in luma
    pulls: tuple[float, ...] = (0.0, 0.0, 0.5, 0.6, 0.6, 0.6, 0.8)
    widths: tuple[float, ...] = (20.0, 20.0, 15.0, 10.0, 10.0, 10.0, 10.0)
    carry_width: float = 14.0
    gain: float = 0.7  # of the pulls, on scores with no doubt
    doubt_gain: float = 4.0  # added to `gain`, times the mean probability of the other classes
    noise_gain: float = 0.0  # the pulls grow by this share for each logit of noise, up to threefold
    sure: float | None = None  # a cell of the scores whose likeliest class is this probable keeps that class


# The defaults above are those of saved models, which must go on labelling as they did.
UNTUNED = Sharpening(
    crisp=0.8,
    knee=4.0,
    pulls=(0.4, 0.4, 0.2, 0.3, 1.35, 1.35, 1.6),
    widths=(14.0, 14.0, 11.0, 10.0, 10.0, 10.0, 10.0),
    carry_width=21.0,
    gain=1.4,
    doubt_gain=-1.0,
    noise_gain=0.35,
    sure=0.85,
)


class Noise(NamedTuple):
    """The noise in the margin of the likeliest class over the next, in logits."""

    deviation: float = 0.0  # from cell to cell
    margin: float = 0.0  # the median

    def sure_probability(self, least: float) -> float:
        """Returns the probability from which a cell is sure: `least`, or more if noise could make a wrong cell so."""
        return max(least, float(expit(_DEVIATIONS * self.deviation - self.margin)))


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
    settings = settings or Sharpening()
    gaps = np.array(np.moveaxis(log_probs, -1, 0), np.float32, order="C")
    gaps = np.maximum(gaps - gaps.max(0), _FLOOR)
    kept, rest = _plausible(gaps)
    height, width = image.shape[:2]
    noise = measure_noise(gaps) if settings.noise_gain or settings.sure else Noise()
    unary, settings = _adapt(gaps[kept], height * width, settings)
    settings = settings._replace(strength=settings.strength * min(1 + settings.noise_gain * noise.deviation, 3))
    levels = _pyramid(image, unary)
    odds = np.asarray(_infer(levels, settings))[:, :height, :width]
    if len(rest):
        # The other classes keep their odds against the likeliest, unpulled: a rule may rule out every plausible one.
        top = np.exp(levels[-1].scores.max(0)[:height, :width])
        filtered, odds = odds, np.empty((len(gaps), height, width), np.float32)
        odds[kept] = filtered
        for index in rest:
            np.multiply(top, resize_nearest(np.exp(_drawn_in(gaps[index], settings)), image.shape), out=odds[index])
    probabilities = odds / odds.sum(0)
    if settings.sure is not None:
        _restore_sure_cells(probabilities, image, gaps, sure_cells(gaps, noise.sure_probability(settings.sure)))
    return np.moveaxis(probabilities, 0, -1)


def measure_noise(log_probs: Float[np.ndarray, "K h w"]) -> Noise:
    """Estimates the noise from the diagonal Haar wavelets of the margin between the two likeliest classes.

    Objects make only some of those large, however many they are, and noise makes nearly all of them large.
    """
    classes, height, width = log_probs.shape
    if min(classes, height, width) < 2:
        return Noise()
    rows, columns = (np.arange(0, side - 1, side // 32 + 1) for side in (height, width))
    corners = np.array([log_probs[:, rows[:, None] + y, columns + x] for y in (0, 1) for x in (0, 1)], np.float32)
    corners = np.maximum(corners - corners.max(1, keepdims=True), _FLOOR)
    if np.mean(1 / np.exp(corners).sum(1) < _DOUBTFUL) < _FEWEST_DOUBTFUL:
        return Noise()
    pair = np.take_along_axis(corners, np.argsort(corners.sum(0), axis=0)[None, -2:], axis=1)
    a, b, c, d = margins = pair[:, 1] - pair[:, 0]
    return Noise(float(np.quantile(np.abs(a - b - c + d) / 2, 0.25)) / _NORMAL_QUARTILE, float(np.median(margins)))


def sure_cells(log_probs: Float[np.ndarray, "K h w"], probability: float) -> Bool[np.ndarray, "h w"]:
    """Returns where the likeliest class has at least this probability. The log-probabilities may lack a constant."""
    return np.asarray(np.exp(log_probs - log_probs.max(0)).sum(0) < 1 / probability)


def _restore_sure_cells(
    probabilities: Float[np.ndarray, "K H W"],
    image: Image,
    gaps: Float[np.ndarray, "K h w"],
    sure: Bool[np.ndarray, "h w"],
) -> None:
    """Gives a sure cell of the scores its own probabilities back, if its class has lost most of its pixels.

    A cell that an edge runs through is left as it is: its class has not been erased, but has found its border.
    """
    if not sure.any():
        return
    cell = resize_nearest(np.arange(sure.size, dtype=np.int32).reshape(sure.shape), image.shape)
    own = np.where(sure, likeliest_class(np.moveaxis(gaps, 0, -1)), -1).ravel()
    wanted = own.take(cell)
    lost = (wanted >= 0) & (likeliest_class(np.moveaxis(probabilities, 0, -1)) != wanted)
    touched = np.zeros(sure.size, bool)
    touched[cell[lost]] = True
    y, x = np.nonzero(touched.take(cell))
    cells, index = np.unique(cell[y, x], return_inverse=True)
    side = 2 * index + lost[y, x]
    counts, *sums = (np.bincount(side, each, 2 * len(cells)).reshape(-1, 2) for each in (None, *image[y, x].T))
    contrast = np.abs(np.diff(np.array(sums) / np.maximum(counts, 1))).max((0, 2))
    held, gone = counts.T
    restored = ((gone > held) & ((held == 0) | (contrast < _EDGE)))[index]
    y, x = y[restored], x[restored]
    odds = np.exp(gaps.reshape(len(gaps), -1)[:, cell[y, x]])
    probabilities[:, y, x] = odds / odds.sum(0)


def _drawn_in(gaps: np.ndarray, settings: Sharpening) -> np.ndarray:
    return -settings.knee * np.log1p(gaps / -settings.knee)


def _plausible(gaps: Float[np.ndarray, "K h w"]) -> tuple[Int[np.ndarray, " kept"], Int[np.ndarray, " rest"]]:
    """The classes worth filtering, topped up to a power of two with the next best, and the others."""
    closest = gaps.max((1, 2))
    count = max(1 << (int((closest > _PLAUSIBLE).sum()) - 1).bit_length(), 8)
    order = np.argsort(-closest, kind="stable")
    return np.sort(order[:count]), order[count:]


def _adapt(
    gaps: Float[np.ndarray, "K h w"], pixels: int, settings: Sharpening
) -> tuple[Float[np.ndarray, "K h w"], Sharpening]:
    """The scores to start from and the pull on them. Doubt sets the pull, and flickering scores are blurred."""
    unary = _drawn_in(gaps, settings)
    doubt = 1 - 1 / np.exp(gaps).sum(0)
    if 4 * doubt.size < pixels:  # finer scores are averaged by the pyramid
        blurred = gaussian_filter(unary, (0, 1, 1), mode="nearest")
        flicker = np.mean((blurred.argmax(0) != unary.argmax(0)) & (doubt > 0.1))
        crisp = np.interp(flicker, (0.08, 0.2), (settings.crisp, -0.5))
        unary += float(max(settings.strength * crisp, -1)) * (unary - blurred)
    gain = min(settings.gain + settings.doubt_gain * float(doubt.mean()), 2.5)
    return unary, settings._replace(strength=settings.strength * gain)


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
            target[: small.height, : small.width] = np.asarray(plane.resize(small.size, Pillow.Resampling.BICUBIC))
        levels.append(Level(pad_to(color, (3, *shape), _OUTSIDE), resized))
    return levels


def _infer(levels: list[Level], settings: Sharpening) -> Planes:
    """Each class's odds. Weights are compiled apart: fused with their use, they are computed again for every class."""
    color, unary = levels[0]
    weights = [_weights(color, color, 1 << p, width, settings.chroma) for p, width in enumerate(settings.widths)]
    message = _mean_field(unary, weights, settings.strength * np.array(settings.pulls, np.float32))
    for coarse, fine in itertools.pairwise(levels):
        message = _carry(message, _weights(fine.color, coarse.color, 2, settings.carry_width, settings.chroma))
    return _odds(levels[-1].scores, message)


@jax.jit
def _mean_field(unary: Planes, weights: list[Weights], pulls: Float[Array, " P"]) -> Planes:
    """What the neighbours add to each pixel's scores."""
    passes = [functools.partial(_average, weights=each, step=1 << p) for p, each in enumerate(weights)]

    def spread(p: Array, state: tuple[Planes, Planes]) -> tuple[Planes, Planes]:
        belief = jax.lax.switch(p, passes, state[0])  # unrolled, the passes fuse into loops twice as slow
        return belief, state[1] + pulls[p] * belief

    def update(_: Array, message: Planes) -> Planes:
        odds = _odds(unary, message)
        belief = odds / sum(odds)  # XLA adds planes far faster than it reduces a leading axis
        return jax.lax.fori_loop(0, len(passes), spread, (belief, jnp.zeros_like(unary)))[1]

    return jax.lax.fori_loop(0, _ROUNDS, update, jnp.zeros_like(unary))


@jax.jit
def _carry(message: Planes, weights: Weights) -> Planes:
    return _average(_doubled(message), weights, 2)


@jax.jit
def _odds(unary: Planes, message: Planes) -> Planes:
    return jnp.exp((unary + message).clip(-80, 80))


@jax.jit(static_argnames="step")
def _weights(color: Planes, source: Planes, step: int, width: float, chroma: float) -> Weights:
    """How like each pixel its nine taps in `source` are, which is of the same level or the next smaller.

    They sum to nearly 1, but to nearly 0 where no tap is alike: a thin object that a smaller level blurred away
    hears nothing from its surroundings, and keeps its own scores.
    """
    taps = _taps(source if source.shape == color.shape else _doubled(source), step, _OUTSIDE)
    squares = [jnp.unstack(jnp.square(tap - color)) for tap in taps]
    distances = jnp.stack([luma + chroma**2 * (blue + red) for luma, blue, red in squares])
    weights = jnp.exp(-jnp.minimum(distances / (2 * width**2), 40))
    return weights / (sum(weights) + 0.02)


def _average(planes: Planes, weights: Weights, step: int) -> Planes:
    return jnp.asarray(sum(weight * tap for weight, tap in zip(weights, _taps(planes, step, 0), strict=True)))


def _taps(planes: Planes, step: int, outside: float) -> list[Planes]:
    _, height, width = planes.shape
    padded = jnp.pad(planes, ((0, 0), (step, step), (step, step)), constant_values=outside)
    offsets = (0, step, 2 * step)
    return [padded[:, y : y + height, x : x + width] for y in offsets for x in offsets]


def _doubled(planes: Planes) -> Planes:
    return planes.repeat(2, axis=1).repeat(2, axis=2)
