"""The proven optimum of a labelling problem, from toulbar2. Needs the `pytoulbar2` package."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from sceneparse_jax.crf.inputs import checked

DIGITS = 6  # toulbar2 rounds costs to this many decimals


class Exact(NamedTuple):
    labels: Int[np.ndarray, " n"] | None  # None where no labelling within the rules was found
    score: float
    proven: bool  # false where the time ran out


def toulbar2(*arrays: np.ndarray, seconds: int = 0) -> Exact:
    """Takes the five arrays of `crf.solve`. `seconds` limits the search, if not 0. Not for use from two threads."""
    import pytoulbar2

    inputs = checked(*arrays)
    size, classes = inputs.unary.shape
    banned = ~np.isfinite(inputs.unary)
    if banned.all(axis=1).any():
        return Exact(None, -np.inf, True)
    network = pytoulbar2.CFN(resolution=DIGITS)
    for region in range(size):
        network.AddVariable(f"x{region}", range(classes))
        network.AddFunction([region], (inputs.unary[region].max() - inputs.unary[region]).tolist())

    # Pairs of regions in the same relations share one table of bans.
    both_ways = np.concatenate([inputs.relations, inputs.relations.swapaxes(1, 2)])
    tables = np.concatenate([inputs.forbidden, inputs.forbidden.swapaxes(1, 2)])
    bans: dict[bytes, np.ndarray] = {}
    same = np.eye(classes)
    for i, j in np.argwhere(np.triu(both_ways.any(axis=0) | (inputs.affinity != 0))).tolist():
        holding, weight = both_ways[:, i, j], inputs.affinity[i, j]
        if (kind := holding.tobytes()) not in bans:
            bans[kind] = np.where(tables[holding].any(axis=0), np.inf, 0)
        if np.isinf(bans[kind]).all():
            return Exact(None, -np.inf, True)
        network.AddFunction([i, j], (bans[kind] + max(weight, 0) - weight * same).ravel().tolist())

    try:
        found = network.Solve(timeLimit=seconds)
    finally:
        network.CFN.timerStop()
    proven = not network.Option.limited
    if found is None:
        return Exact(None, -np.inf, proven)
    labels = np.array(found[0])
    return Exact(labels, inputs.score(labels), proven)
