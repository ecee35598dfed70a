"""Choosing smoothing and learned rules on B held-out images. What does not clearly help is dropped."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Key

from sceneparse_jax.buckets import bucket, pad_to
from sceneparse_jax.data.dataset import Classes, Image, Mask
from sceneparse_jax.decide.labels import Scored, Smoothing, label
from sceneparse_jax.metrics import Metrics, confusion_matrix
from sceneparse_jax.optim import swarm
from sceneparse_jax.regions import Sharpening, sharpen
from sceneparse_jax.rules import Evidence, Rule, locate
from sceneparse_jax.runtime.parallel import thread_map

_CHANCES = (1e-8, 1e-4, 1.0)  # learned rules are tried in three nested sets, by their evidence
_CONFIDENCE = 0.9  # the share of resampled held-out sets on which a change must gain
_STRENGTHS = (1.0, 0.0, 0.5, 2.0)  # of sharpening, the default first
_PARTICLES, _ITERATIONS = 12, 8
_REHEARSED_CLASSES = 12  # of each image
_REHEARSED_PAIRS = 1 << 23  # of regions, over all images

Learned = list[tuple[Rule, Evidence]]
Confusions = Float[np.ndarray, "B K K"]


class HeldOut(NamedTuple):
    """An image that neither the scores nor the learned rules have seen. A plain tuple serves too."""

    image: Image
    regions: Int[np.ndarray, "H W"]
    scores: Float[np.ndarray, "n K"]
    counts: Int[np.ndarray, "n K"]  # true pixels of each class
    groups: Bool[np.ndarray, "G n"] | None = None


class Rehearsal(NamedTuple):
    """One image padded to N regions, with its C likeliest classes. Stacked, it has a leading axis of B."""

    choices: Int[np.ndarray, " C"]
    log_probs: Float[np.ndarray, "C N"]
    pulls: Float[np.ndarray, "2 N N"]  # `[:, j, i]` is the affinity of j on i, per unit of i's area
    counts: Float[np.ndarray, "N K"]


def tune(
    key: Key[Array, ""],
    held_out: Sequence[HeldOut | tuple],
    classes: Classes,
    user_rules: Sequence[Rule] = (),
    candidates: Sequence[tuple[Rule, Evidence]] = (),
) -> tuple[Smoothing, Learned, dict[str, Any]]:
    """The smoothing and the learned rules that clearly raise pixel accuracy plus mean IoU, and what each step did.

    A swarm proposes the weights. They, and then the rules, are judged with the real search. Learn `candidates`
    from other masks than these: a rule that these masks helped to choose cannot lose here.
    """
    examples = [example for example in (HeldOut(*entry) for entry in held_out) if example.counts.any()]
    settings, kept = Smoothing(), Learned()
    if not examples:
        return settings, kept, {"images": 0}
    given = {locate(rule, classes.names) for rule in user_rules}
    candidates = [pair for pair in candidates if locate(pair[0], classes.names) not in given]
    images = [Scored(example.image, example.regions, example.scores, example.groups) for example in examples]
    counts = [example.counts for example in examples]

    def trial(settings: Smoothing, learned: Learned) -> Confusions:
        rules = [*user_rules, *(rule for rule, _ in learned)]
        found = thread_map(lambda scored: label(scored, classes, rules, settings), images, "Tuning the search")
        one_hot = np.eye(len(classes))
        return np.stack([true.T @ one_hot[labels] for true, labels in zip(counts, found, strict=True)])

    best = trial(settings, kept)
    figures: dict[str, Any] = {"images": len(examples), "candidate_rules": len(candidates), "before": _summary(best)}
    proposal = _propose(key, images, counts)
    smoothed = trial(proposal, kept)
    figures["with_smoothing"] = _summary(smoothed)
    if clearly_better(smoothed, best):
        settings, best = proposal, smoothed
    without, tried = best, 0
    for chance in _CHANCES:
        learned = [pair for pair in candidates if pair[1].chance <= chance]
        if len(learned) > tried:
            ruled, tried = trial(settings, learned), len(learned)
            figures["with_all_rules"] = _summary(ruled)
            if clearly_better(ruled, without) and merit(ruled.sum(0)) > merit(best.sum(0)):
                kept, best = learned, ruled
    figures |= {"smoothing": settings != Smoothing(), "kept_rules": len(kept), "after": _summary(best)}
    return settings, kept, figures


def tune_sharpening(held_out: Sequence[tuple[Image, Float[np.ndarray, "h w K"], Mask]]) -> Sharpening:
    """The best of a few strengths on (image, log-probabilities, mask), or the default if none is clearly better."""
    choices = [Sharpening(strength) for strength in _STRENGTHS]

    def judge(example: tuple[Image, np.ndarray, Mask]) -> list[np.ndarray]:
        image, log_probs, mask = example
        found = (sharpen(image, log_probs, choice).argmax(-1) for choice in choices)
        return [confusion_matrix(mask, labels, log_probs.shape[-1])[:, :-1] for labels in found]

    labelled = [example for example in held_out if (example[2] >= 0).any()]
    if not labelled:
        return choices[0]
    results = np.stack(list(thread_map(judge, labelled, "Tuning the sharpening")), axis=1).astype(float)
    better = [index for index, result in enumerate(results) if clearly_better(result, results[0])]
    return choices[max(better, key=lambda index: merit(results[index].sum(0)), default=0)]


def merit(confusion: Any) -> Any:
    """Pixel accuracy plus the mean IoU of the true classes, of a NumPy or a traced JAX confusion matrix."""
    right, true = confusion.diagonal(), confusion.sum(1)
    return right.sum() / true.sum() + _iou(confusion).sum() / (true > 0).sum()


def clearly_better(new: Confusions, old: Confusions) -> bool:
    """Whether `new` wipes out no class, and gains on nearly every resampling of the images."""
    if len(new) < 3 or _wiped_out(new.sum(0), old.sum(0)).any():
        return False
    draws = np.random.default_rng(0).multinomial(len(new), np.full(len(new), 1 / len(new)), 200)
    gains = [merit(np.tensordot(draw, new, 1)) > merit(np.tensordot(draw, old, 1)) for draw in draws]
    return bool(np.mean(gains) >= _CONFIDENCE)


def _iou(confusion: Any) -> Any:
    right = confusion.diagonal()
    return right / (confusion.sum(0) + confusion.sum(1) - right).clip(min=1)


def _wiped_out(new: Any, old: Any) -> Any:
    """The classes that lose over a quarter of the pixels they had found, beyond noise, with no gain in IoU."""
    return (new.diagonal() < 0.75 * old.diagonal() - 0.03 * old.sum(1)) & (_iou(new) < _iou(old))


def _summary(confusions: Confusions) -> dict[str, float]:
    """`true_class_iou` leaves out the classes that are only predicted, as the network's own figures do."""
    total = confusions.sum(0)
    return Metrics(total.astype(np.int64)).summary() | {"true_class_iou": float(_iou(total)[total.any(1)].mean())}


def _propose(key: Key[Array, ""], images: list[Scored], counts: list[np.ndarray]) -> Smoothing:
    size = bucket(max(len(scored.scores) for scored in images), 64)
    stride = -(-len(images) * size**2 // _REHEARSED_PAIRS)
    rehearsals = [
        _rehearsal(scored, true, size) for scored, true in zip(images[::stride], counts[::stride], strict=True)
    ]
    pixels = np.concatenate(counts).sum(0)
    # A class that these images lack gets no favour: nothing here could show its cost.
    rarity = np.where(pixels > 0, np.log(pixels.max() / np.maximum(pixels, 1)).clip(max=4), 0).astype(np.float32)
    stacked = jax.tree.map(lambda *arrays: np.stack(arrays), *rehearsals)
    border, appearance, balance = (round(float(weight), 3) for weight in _weights(_fly(key, stacked, rarity)))
    return Smoothing(border, appearance, tuple(round(balance * float(r), 3) for r in rarity) if balance else ())


def _rehearsal(scored: Scored, counts: np.ndarray, size: int) -> Rehearsal:
    choices = np.argsort(-scored.scores.max(0), kind="stable")[:_REHEARSED_CLASSES]
    area = scored.geometry.area
    return Rehearsal(
        choices.astype(np.int32),
        pad_to(scored.log_probs.T[choices].astype(np.float32), (len(choices), size)),
        pad_to(scored.affinities * (area.mean() / area), (2, size, size)),
        pad_to(counts.astype(np.float32), (size,)),
    )


def _weights(position: Float[Array, " 3"]) -> Float[Array, " 3"]:
    """Border, appearance and class balance. Each is off at or below 0, and resolved finely just above."""
    return jnp.array([1.5, 3.0, 0.5]) * jnp.square(position.clip(0, 1.5))


@jax.jit
def _fly(key: Key[Array, ""], images: Rehearsal, rarity: Float[Array, " K"]) -> Float[Array, " 3"]:
    """The swarm's best position. A hundred real searches an image would be slow, so mean field stands in for them."""
    k = len(rarity)

    def confusion(weights: Float[Array, " 3"]) -> Float[Array, "K K"]:
        def add(total: Array, image: Rehearsal) -> tuple[Array, None]:
            unary = image.log_probs + weights[2] * rarity[image.choices, None]

            def update(belief: Array, sharpness: Array) -> tuple[Array, None]:
                field = unary + weights[0] * (belief @ image.pulls[0]) + weights[1] * (belief @ image.pulls[1])
                return 0.3 * belief + 0.7 * jax.nn.softmax(sharpness * field, axis=0), None

            belief, _ = jax.lax.scan(update, jax.nn.softmax(unary, axis=0), jnp.geomspace(1, 16, 8))
            labels = jax.nn.one_hot(image.choices[belief.argmax(0)], k)
            return total + jnp.matmul(image.counts.T, labels, precision="highest"), None

        return jax.lax.scan(add, jnp.zeros((k, k)), images)[0]

    plain = confusion(jnp.zeros(3))

    def fitness(position: Float[Array, " 3"]) -> Float[Array, ""]:
        found = confusion(_weights(position))
        # The last term settles ties, and near ties, for the least smoothing.
        return _wiped_out(found, plain).sum() - merit(found) + 1e-3 * position.clip(0).sum()

    def step(state: swarm.Swarm, key: Key[Array, ""]) -> tuple[swarm.Swarm, swarm.StepInfo]:
        return swarm.step(key, state, fitness, swarm.Settings(iterations=_ITERATIONS, max_speed=0.4))

    first, second = jax.random.split(key)
    state = swarm.init(first, jnp.full(3, 0.4), 0.6, particles=_PARTICLES)
    return jax.lax.scan(step, state, jax.random.split(second, _ITERATIONS))[0].leader
