"""Which relations hold between the values of an index map: the regions of an image, or the classes of a mask."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Bool, Int

RELATIONS = ("below", "left_of", "touching", "with")

_BLOCK = 1 << 21  # cells looked at in one go, which bounds memory on any image


def relations(index_map: Int[np.ndarray, "H W"], n: int) -> Bool[np.ndarray, "R n n"]:
    """`[r, i, j]` says that some pixel of i is `RELATIONS[r]` some pixel of j. The diagonal is false; -1 is ignored."""
    later, touching, present = np.zeros((2, n, n), bool), np.zeros((n, n), bool), np.zeros(n, bool)
    for axis, lines in enumerate((index_map.T, index_map)):
        for block in _blocks(lines, n):
            line, value = _runs(block)
            known = value >= 0
            meet = (line[1:] == line[:-1]) & known[1:] & known[:-1]
            touching[value[1:][meet], value[:-1][meet]] = True
            present[value[known]] = True
            later[axis] |= _comes_after(line[known], value[known], len(block), n)
    table = np.stack([later[0], later[1].T, touching | touching.T, np.outer(present, present)])
    return table & ~np.eye(n, dtype=bool)


def _blocks(lines: Int[np.ndarray, "L M"], n: int) -> Iterator[Int[np.ndarray, "B M"]]:
    step = max(_BLOCK // max(lines.shape[1], n), 1)
    return (np.ascontiguousarray(lines[start : start + step]) for start in range(0, len(lines), step))


def _runs(lines: Int[np.ndarray, "L M"]) -> tuple[Int[np.ndarray, " S"], Int[np.ndarray, " S"]]:
    """The line and the value of each run of equal values, in reading order."""
    starts = np.ones(lines.shape, bool)
    starts[:, 1:] = lines[:, 1:] != lines[:, :-1]
    at = np.flatnonzero(starts)
    return at // lines.shape[1], lines.ravel()[at].astype(np.intp)


def _comes_after(line: np.ndarray, value: np.ndarray, lines: int, n: int) -> Bool[np.ndarray, "n n"]:
    """`[i, j]` says that on some line the last run of i comes after the first run of j."""
    rank = np.arange(len(line)) - np.searchsorted(line, np.arange(lines))[line]
    small = np.min_scalar_type(rank.max(initial=0) + 1)
    first, last = np.full(lines * n, np.iinfo(small).max, small), np.zeros(n * lines, small)
    np.minimum.at(first, line * n + value, rank.astype(small))
    np.maximum.at(last, value * lines + line, rank.astype(small))
    first, last = first.reshape(lines, n), last.reshape(n, lines)
    seen = last > 0
    begin, end = seen.argmax(1), lines - seen[:, ::-1].argmax(1)  # a region spans few lines: look at those alone
    after = np.zeros((n, n), bool)
    for i in np.flatnonzero(seen.any(1)):
        after[i] = (last[i, begin[i] : end[i], None] > first[begin[i] : end[i]]).any(0)
    return after
