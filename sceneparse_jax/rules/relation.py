"""A relation between regions that the user defines."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from jaxtyping import Bool, Int

from sceneparse_jax.errors import InputError


class Relation(str):
    """A relation of your own, to use in a rule where a built-in one's name would stand. As text, it is its name.

    Args:
        name: What rules files and reports call it.
        between: `between(regions, n)` takes an `[H, W]` map in which each of 0 to n - 1 occurs. It returns `[n, n]`
            booleans: some pixel of i has the relation to some pixel of j. It must depend on pairs of pixels alone,
            because it is asked of an image's regions and of a mask's classes, and the two must agree.

    Example:
        >>> def in_one_row(regions, n):
        ...     rows = (regions[..., None] == np.arange(n)).any(axis=1)
        ...     return rows.T @ rows
        >>> level_with = sp.Relation("level_with", in_one_row)
        >>> result = sp.parse(model, image, rules=[("sky", level_with, "grass")])
    """

    between: Callable[[np.ndarray, int], Any]

    def __new__(cls, name: str, between: Callable[[np.ndarray, int], Any]) -> Self:
        relation = super().__new__(cls, name)
        relation.between = between
        return relation

    def __getnewargs__(self) -> tuple[str, Callable]:  # type: ignore[override]
        return str(self), self.between

    def table(self, index_map: Int[np.ndarray, "H W"], n: int) -> Bool[np.ndarray, "n n"]:
        """Returns `between` for a map in which values may be absent, and -1 is ignored. The diagonal is false."""
        values, dense = np.unique(index_map, return_inverse=True)
        found = np.asarray(self.between(dense.reshape(index_map.shape), len(values)))
        if found.shape != (len(values),) * 2 or found.dtype != bool:
            raise InputError(f"The relation {self} gave {found.dtype} {list(found.shape)}. Return [n, n] booleans.")
        table = np.zeros((n + 1, n + 1), bool)  # -1 falls in the last row and column
        table[np.ix_(values, values)] = found
        return table[:n, :n] & ~np.eye(n, dtype=bool)
