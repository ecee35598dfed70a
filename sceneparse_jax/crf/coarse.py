"""A large problem in small: n regions joined into m clusters, each of which takes one class.

Under many rules, the best layout of the classes differs from the next best in hundreds of regions. The search
crosses such a gap one region at a time, so it is far cheaper to settle the layout on clusters first.
"""

import numpy as np
from jaxtyping import Bool, Int
from scipy import sparse

from sceneparse_jax.crf.inputs import Inputs, checked
from sceneparse_jax.crf.problem import strongest_pairs

_CANDIDATES = 4  # pairs for each cluster, in a round
_JOINED = 0.3  # the most pairs that a round joins, as a share of the clusters: the costly ones wait


def coarsen(inputs: Inputs, most: int) -> tuple[Inputs, Int[np.ndarray, " n"]] | None:
    """The problem on `most` clusters, and each region's cluster. None if too few regions are adjacent."""
    cluster = np.arange(len(inputs.unary))
    plain = inputs._replace(relations=inputs.relations[:0], forbidden=inputs.forbidden[:0])
    while len(plain.unary) > most:
        joined = _pair_off(plain, min(len(plain.unary) - most, int(_JOINED * len(plain.unary)) + 1))
        if joined.max() + 1 > max(most, 0.98 * len(joined)):
            return None
        plain, cluster = contract(plain, joined), joined[cluster]
    return contract(inputs, cluster), cluster


def contract(inputs: Inputs, cluster: Int[np.ndarray, " n"]) -> Inputs:
    """A labelling of the clusters keeps the rules just when its regions do, and scores the same less a constant."""
    members = sparse.csr_array((np.ones(len(cluster), np.float32), (cluster, np.arange(len(cluster)))))

    def between(table: np.ndarray) -> np.ndarray:
        return members @ (members @ table).T

    relations = np.array([between(table).T > 0 for table in inputs.relations], bool).reshape(-1, *members.shape[:1] * 2)
    self_banned: Bool[np.ndarray, "m K"] = relations.diagonal(0, 1, 2).T @ inputs.forbidden.diagonal(0, 1, 2)
    unary = np.where(self_banned, -np.inf, members @ inputs.unary)
    return checked(unary, between(inputs.affinity), between(inputs.adjacency) > 0, relations, inputs.forbidden)


def _pair_off(inputs: Inputs, most: int) -> Int[np.ndarray, " n"]:
    """New numbers after the `most` disjoint pairs of neighbours that lose least by sharing a class are joined."""
    unary, size = inputs.unary, len(inputs.unary)
    first, second = strongest_pairs(inputs.adjacency * (inputs.affinity.clip(0) + 1e-30), _CANDIDATES * size)
    best, together = unary.max(axis=1), (unary[first] + unary[second]).max(axis=1)
    first, second, together = (x[together > -np.inf] for x in (first, second, together))
    loss = best[first] + best[second] - together - inputs.affinity[first, second]
    partner, taken = np.arange(size), set[int]()
    for i, j in np.stack([first, second], axis=1)[np.argsort(loss, kind="stable")].tolist():
        if len(taken) < 2 * most and taken.isdisjoint((i, j)):
            partner[j] = i
            taken |= {i, j}
    return np.unique(partner, return_inverse=True)[1]
