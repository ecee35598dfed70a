"""A swarm proposes the smoothing. A hundred real searches an image would be slow, so mean field stands in for them."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Key

from sceneparse_jax import metrics
from sceneparse_jax.buckets import bucket, pad_to
from sceneparse_jax.decide.problem import ScoredRegions, Smoothing
from sceneparse_jax.optim import swarm
from sceneparse_jax.precision import dot

_PARTICLES, _ITERATIONS = 12, 8
_MOST_CLASSES = 12  # of each image
_MOST_PAIRS = 1 << 23  # of regions, over all images


class PaddedImage(NamedTuple):
    """One image padded to N regions, with its C likeliest classes. Stacked, it has a leading axis of B."""

    choices: Int[np.ndarray, " C"]
    log_probs: Float[np.ndarray, "C N"]
    pulls: Float[np.ndarray, "2 N N"]  # `[:, j, i]` is the affinity of j on i, per unit of i's area
    counts: Float[np.ndarray, "N K"]


def labelling_score(confusion: Any) -> Any:
    """Returns the `selection_score` of a NumPy or a traced JAX confusion matrix."""
    return metrics.selection_score(metrics.pixel_accuracy(confusion), metrics.mean_iou(confusion))


def lost_classes(new: Any, old: Any) -> Any:
    """Returns which classes lose over a quarter of the pixels they had found, beyond noise, with no gain in IoU."""
    shrunk = new.diagonal() < 0.75 * old.diagonal() - 0.03 * old.sum(1)
    return shrunk & (metrics.class_ious(new) < metrics.class_ious(old))


def propose_smoothing(key: Key[Array, ""], images: list[ScoredRegions], counts: list[np.ndarray]) -> Smoothing:
    """Returns the weights that do best on these images, whose regions hold `counts` pixels of each true class."""
    size = bucket(max(len(scored.scores) for scored in images), 64)
    stride = math.ceil(len(images) * size**2 / _MOST_PAIRS)
    padded = [_pad(scored, true, size) for scored, true in zip(images[::stride], counts[::stride], strict=True)]
    pixels = np.concatenate(counts).sum(0)
    # A class that these images lack gets no favour: nothing here could show its cost.
    rarity = np.where(pixels > 0, np.log(pixels.max() / np.maximum(pixels, 1)).clip(max=4), 0).astype(np.float32)
    stacked = jax.tree.map(lambda *arrays: np.stack(arrays), *padded)
    border, appearance, balance = (round(float(weight), 3) for weight in _weights(_best_position(key, stacked, rarity)))
    return Smoothing(border, appearance, tuple(round(balance * float(r), 3) for r in rarity) if balance else ())


def _pad(scored: ScoredRegions, counts: np.ndarray, size: int) -> PaddedImage:
    choices = np.argsort(-scored.scores.max(0), kind="stable")[:_MOST_CLASSES]
    area = scored.area
    return PaddedImage(
        choices.astype(np.int32),
        pad_to(scored.log_probs.T[choices].astype(np.float32), (len(choices), size)),
        pad_to(scored.affinities * (area.mean() / area), (2, size, size)),
        pad_to(counts.astype(np.float32), (size,)),
    )


def _weights(position: Float[Array, " 3"]) -> Float[Array, " 3"]:
    """Border, appearance and class balance. Each is off at or below 0, and resolved finely just above."""
    return jnp.array([1.5, 3.0, 0.5]) * jnp.square(position.clip(0, 1.5))


@jax.jit
def _best_position(key: Key[Array, ""], images: PaddedImage, rarity: Float[Array, " K"]) -> Float[Array, " 3"]:
    """Runs the swarm, and returns its best position."""
    k = len(rarity)

    def confusion(weights: Float[Array, " 3"]) -> Float[Array, "K K"]:
        def add(total: Array, image: PaddedImage) -> tuple[Array, None]:
            unary = image.log_probs + weights[2] * rarity[image.choices, None]

            def update(belief: Array, sharpness: Array) -> tuple[Array, None]:
                field = unary + weights[0] * (belief @ image.pulls[0]) + weights[1] * (belief @ image.pulls[1])
                return 0.3 * belief + 0.7 * jax.nn.softmax(sharpness * field, axis=0), None

            belief, _ = jax.lax.scan(update, jax.nn.softmax(unary, axis=0), jnp.geomspace(1, 16, 8))
            return total + metrics.region_confusion(image.counts, image.choices[belief.argmax(0)], dot), None

        return jax.lax.scan(add, jnp.zeros((k, k)), images)[0]

    plain = confusion(jnp.zeros(3))

    def fitness(position: Float[Array, " 3"]) -> Float[Array, ""]:
        found = confusion(_weights(position))
        # The last term settles ties, and near ties, for the least smoothing.
        return lost_classes(found, plain).sum() - labelling_score(found) + 1e-3 * position.clip(0).sum()

    def step(state: swarm.Swarm, key: Key[Array, ""]) -> tuple[swarm.Swarm, swarm.StepInfo]:
        return swarm.step(key, state, fitness, swarm.Settings(iterations=_ITERATIONS, max_speed=0.4))

    first, second = jax.random.split(key)
    state = swarm.init(first, jnp.full(3, 0.4), 0.6, particles=_PARTICLES)
    return jax.lax.scan(step, state, jax.random.split(second, _ITERATIONS))[0].leader
