"""A caller's arrays, checked once and put in one form. There are n regions, K classes and R relations."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from sceneparse_jax.errors import InputError

MAX_REGIONS = 8192  # tables over pairs of regions are dense
MAX_MAGNITUDE = 1e25  # sums over all pairs must stay finite in float32


class Inputs(NamedTuple):
    """A problem on the host, without padding."""

    unary: Float[np.ndarray, "n K"]
    affinity: Float[np.ndarray, "n n"]  # symmetric, with a zero diagonal
    adjacency: Bool[np.ndarray, "n n"]  # symmetric, with a false diagonal
    relations: Bool[np.ndarray, "R n n"]  # with false diagonals
    forbidden: Bool[np.ndarray, "R K K"]
    start: Int[np.ndarray, " n"]
    groups: Bool[np.ndarray, "G n"]
    likelihood: Float[np.ndarray, "n K"]

    def score(self, labels: Int[np.ndarray, " n"]) -> float:
        pairs = self.affinity[labels[:, None] == labels].sum() / 2
        return float(self.unary[np.arange(len(labels)), labels].sum() + pairs)

    def allows(self, labels: Int[np.ndarray, " n"]) -> bool:
        """Whether a labelling uses no banned class and breaks no rule."""
        return bool(np.isfinite(self.unary[np.arange(len(labels)), labels]).all()) and not any(
            (relation & table[labels][:, labels]).any()
            for relation, table in zip(self.relations, self.forbidden, strict=True)
        )


def checked(
    unary: Any,
    affinity: Any,
    adjacency: Any,
    relations: Any = None,
    forbidden: Any = None,
    start: Any = None,
    groups: Any = None,
    likelihood: Any = None,
) -> Inputs:
    """Raises `InputError` for the first argument that is wrong. The caller's arrays are never written to."""
    unary = _scores("unary", unary, ("regions", "classes"))
    n, classes = unary.shape
    if not 0 < n <= MAX_REGIONS or classes == 0:
        raise InputError(f"unary has shape {unary.shape}: give 1 to {MAX_REGIONS} regions and at least one class")
    off_diagonal = ~np.eye(n, dtype=bool)

    affinity = np.where(off_diagonal, _array("affinity", affinity, (n, n)), np.float64(0))
    largest = max(affinity.max(), -affinity.min())
    if not largest <= MAX_MAGNITUDE:
        raise InputError(f"affinity holds {largest}: give finite numbers within ±{MAX_MAGNITUDE:g}")
    if not np.array_equal(affinity, affinity.T):
        if np.abs(affinity - affinity.T).max() > 1e-4 * largest:
            raise InputError("affinity is not symmetric: give the weight of a pair at both [i, j] and [j, i]")
        affinity = (affinity + affinity.T) / 2
    adjacency = _array("adjacency", adjacency, (n, n)).astype(bool)

    if (relations is None) != (forbidden is None):
        raise InputError("relations and forbidden go together: give both, or neither for a problem without rules")
    relations = _masks("relations", relations, ("relations", n, n))
    forbidden = _masks("forbidden", forbidden, (len(relations), classes, classes))
    in_use = forbidden.any(axis=(1, 2))

    start = unary.argmax(axis=1) if start is None else _array("start", start, (n,))
    if not np.isin(start, np.arange(classes)).all():
        raise InputError(f"start must hold one class per region, each a whole number from 0 to {classes - 1}")
    groups = _masks("groups", groups, ("groups", n))
    return Inputs(
        unary=unary,
        affinity=affinity,
        adjacency=(adjacency | adjacency.T) & off_diagonal,
        relations=relations[in_use] & off_diagonal,
        forbidden=forbidden[in_use],
        start=start.astype(np.int32),
        groups=groups[groups.any(axis=1)],
        likelihood=unary if likelihood is None else _scores("likelihood", likelihood, (n, classes)),
    )


def _array(name: str, value: Any, shape: tuple[int | str, ...]) -> np.ndarray:
    """A word in `shape` stands for any length."""
    wanted = f"[{', '.join(map(str, shape))}]"
    try:
        array = value.toarray() if sparse.issparse(value) else np.asarray(value)
    except ValueError as error:
        raise InputError(f"{name} has rows of different lengths: give an array of shape {wanted}") from error
    if not np.can_cast(array.dtype, np.float64):
        raise InputError(f"{name} holds {array.dtype} values: give an array of real numbers, of shape {wanted}")
    if array.ndim != len(shape) or any(isinstance(a, int) and a != b for a, b in zip(shape, array.shape, strict=True)):
        raise InputError(f"{name} has shape {list(array.shape)}: give an array of shape {wanted}")
    return array


def _scores(name: str, value: Any, shape: tuple[int | str, ...]) -> np.ndarray:
    scores = _array(name, value, shape).astype(np.float64)
    if not (scores <= MAX_MAGNITUDE).all():
        raise InputError(f"{name} holds NaN or a value over {MAX_MAGNITUDE:g}: give finite scores, or -inf for a ban")
    return scores


def _masks(name: str, value: Any, shape: tuple[int | str, ...]) -> np.ndarray:
    """A stack of boolean arrays. None and an empty list are a stack of none."""
    if value is None or (isinstance(value, list | tuple) and not value):
        value = np.zeros((0, *map(int, shape[1:])), bool)
    array = _array(name, value, shape)
    if array.dtype != bool and not np.isin(array, (0, 1)).all():
        raise InputError(f"{name} holds values other than 0 and 1: give boolean masks")
    return array.astype(bool, copy=False)
