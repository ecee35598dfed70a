"""The labelling problem that every solver takes, and the measures of a labelling.

    maximise   Σ_i unary[i, x_i] + Σ_{i<j} affinity[i, j] · [x_i = x_j]
    such that  no r, i ≠ j has relations[r, i, j] and forbidden[r, x_i, x_j]

N regions, K classes and G groups, all after padding; W words of relation bits.
"""

import functools
import operator
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int, UInt32

from sceneparse_jax.buckets import bucket, groups_of, pad_to
from sceneparse_jax.crf.inputs import Inputs, checked
from sceneparse_jax.errors import InputError

RELATIONS_PER_WORD = 16  # two bits each: the relation and its converse
EDGES_PER_REGION = 3  # enough for every edge of a planar graph


class Problem(NamedTuple):
    """Regions i and j may not take classes a and b if `relations[:, i, j] & forbidden[:, a, b]` has a bit set.

    A padded region can only take class 0 and touches nothing. A padded class is banned everywhere.
    """

    unary: Float[Array, "N K"]  # less each region's best, so at most 0; -inf bans
    offset: Float[Array, ""]  # the sum of those bests
    affinity: Float[Array, "N N"]  # symmetric, with a zero diagonal
    strength: Float[Array, " N"]  # the sum of each region's absolute affinities
    adjacency: Bool[Array, "N N"]  # symmetric
    edges: Int[Array, "2 E"]  # the pairs with the largest positive affinities; (0, 0) is padding
    relations: UInt32[Array, "W N N"]
    forbidden: UInt32[Array, "W K K"]
    real: Bool[Array, " N"]  # false for padding, which comes last
    start: Int[Array, " N"]
    groups: Bool[Array, "G N"]  # sets of regions to move together; an empty row is padding
    likelihood: Float[Array, "N K"]  # log-likelihoods that rank the paper's starts


class Solution(NamedTuple):
    """`feasible=False` says that no labelling within the rules was found, not that none exists."""

    labels: Int[Array, " N"]
    score: Float[Array, ""]
    feasible: Bool[Array, ""]


def make_problem(
    unary: ArrayLike,
    affinity: ArrayLike,
    adjacency: ArrayLike,
    relations: ArrayLike | None = None,
    forbidden: ArrayLike | None = None,
    *,
    start: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    likelihood: ArrayLike | None = None,
    shape: tuple[int, int] | None = None,
) -> Problem:
    """Checks the arrays, which are those of `solve`, and pads them on the host.

    Args:
        shape: The padded regions and classes, by default the next bucket. Problems of one shape stack for `vmap`.

    Returns:
        A problem for `search`.

    Raises:
        InputError: If an array has the wrong shape or values.

    Example:
        >>> sp.crf.make_problem(np.eye(4, 3), np.zeros((4, 4)), np.ones((4, 4)), shape=(64, 8)).unary.shape
        (64, 8)
    """
    return pack(checked(unary, affinity, adjacency, relations, forbidden, start, groups, likelihood), shape)


def padded_shape(regions: int, classes: int) -> tuple[int, int]:
    return bucket(regions, 64), bucket(classes, 8)


def pack(inputs: Inputs, shape: tuple[int, int] | None = None) -> Problem:
    """Pads checked inputs and turns their relations into bits."""
    regions, classes = inputs.unary.shape
    size, width = shape or padded_shape(regions, classes)
    if size < regions or width < classes:
        raise InputError(f"shape {shape} cannot hold {regions} regions and {classes} classes: make it larger")

    def padded_scores(scores: np.ndarray) -> np.ndarray:
        best = scores.max(axis=1, keepdims=True)
        # Centred before rounding to float32, so that a large common term costs no precision.
        centred = scores - np.where(np.isfinite(best), best, 0)
        padded = pad_to(np.where(np.isfinite(centred), centred.clip(-1e30), -np.inf), (size, width), -np.inf)
        padded[regions:, 0] = 0
        return padded.astype(np.float32)

    arrays: dict[str, Any] = dict(  # noqa: C408
        unary=padded_scores(inputs.unary),
        offset=np.float32(inputs.unary.max(axis=1).sum()),
        affinity=pad_to(inputs.affinity.astype(np.float32), (size, size)),
        strength=pad_to(np.abs(inputs.affinity).sum(axis=1).astype(np.float32), (size,)),
        adjacency=pad_to(inputs.adjacency, (size, size)),
        edges=pad_to(strongest_pairs(inputs.affinity, EDGES_PER_REGION * regions), (2, EDGES_PER_REGION * size)),
        relations=_bits(inputs.relations, size),
        forbidden=_bits(inputs.forbidden, width),
        real=np.arange(size) < regions,
        start=pad_to(inputs.start.astype(np.int32), (size,)),
        groups=pad_to(inputs.groups, (size * max(groups_of(len(inputs.groups), size), 1), size)),
        likelihood=padded_scores(inputs.likelihood),
    )
    return Problem(**arrays)


def strongest_pairs(affinity: Float[np.ndarray, "n n"], count: int) -> Int[np.ndarray, "2 E"]:
    pairs = np.flatnonzero(np.triu(affinity > 0))
    if len(pairs) > count:
        pairs = np.sort(pairs[np.argpartition(-affinity.ravel()[pairs], count)[:count]])
    return np.array(np.divmod(pairs, len(affinity)), np.int32)


def _bits(tables: Bool[np.ndarray, "R n n"], size: int) -> UInt32[np.ndarray, "W size size"]:
    """With its converse beside each relation, one row holds all that a region or a class is subject to."""
    count, n = tables.shape[:2]
    words = np.zeros((max(groups_of(count, RELATIONS_PER_WORD), 1), size, size), np.uint32)
    for index, table in enumerate(tables):
        word, place = divmod(index, RELATIONS_PER_WORD)
        words[word, :n, :n] |= table * np.uint32(1 << place)
    return words | words.swapaxes(1, 2) << RELATIONS_PER_WORD


def clash(relations: UInt32[Array, "W ..."], forbidden: UInt32[Array, "W ..."]) -> Bool[Array, "..."]:
    """Where a relation that holds is one that is forbidden. The other axes broadcast."""
    return functools.reduce(operator.or_, map(operator.and_, relations, forbidden)) != 0


def live_classes(problem: Problem) -> Int[Array, ""]:
    """How many classes some region may take, and at least 1. Padding does not count."""
    return jnp.maximum((problem.unary > -jnp.inf).any(axis=0).sum(), 1)


def obeys(problem: Problem, labels: Int[Array, " N"]) -> Bool[Array, ""]:
    """Whether no pair of regions breaks a rule."""
    return ~clash(problem.relations, problem.forbidden[:, labels][:, :, labels]).any()


def evaluate(problem: Problem, labels: Int[Array, " N"]) -> Solution:
    """Scores and checks a labelling from scratch, so that no solver's bookkeeping is taken on trust."""
    unary = jnp.take_along_axis(problem.unary, labels[:, None], axis=1)
    pairs = jnp.where(labels[:, None] == labels, problem.affinity, 0)
    return Solution(
        labels, problem.offset + unary.sum() + pairs.sum() / 2, obeys(problem, labels) & jnp.isfinite(unary).all()
    )


def one_class(problem: Problem) -> tuple[Int[Array, " N"], Float[Array, ""]]:
    """The best labelling with one class everywhere, and its score less the offset: -inf if none is allowed."""
    holding = jnp.bitwise_or.reduce(problem.relations.reshape(len(problem.relations), -1), axis=1)
    against_itself = clash(holding[:, None], jnp.diagonal(problem.forbidden, axis1=1, axis2=2))
    totals = jnp.where(against_itself, -jnp.inf, jnp.where(problem.real[:, None], problem.unary, 0).sum(axis=0))
    return jnp.where(problem.real, totals.argmax(), 0).astype(jnp.int32), totals.max() + problem.affinity.sum() / 2
