"""Rules from masks: what was never seen, though it had every chance to be."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int
from scipy.special import gammaln

from sceneparse_jax.rules.rule import SYMMETRIC, Rule
from sceneparse_jax.rules.spatial import RELATIONS, relations


class Evidence(NamedTuple):
    """Why a rule is believed. None of the masks breaks it."""

    masks: int
    with_subject: int
    with_object: int
    with_both: int
    chance: float  # of seeing no breach, were there no such rule

    def __str__(self) -> str:
        return (
            f"of {self.masks} masks, {self.with_subject} hold the first class, {self.with_object} the second "
            f"and {self.with_both} both; none breaks it (by chance: {self.chance:.1g})"
        )


def observe(mask: Int[np.ndarray, "H W"], classes: int) -> Bool[np.ndarray, "R K K"]:
    """Returns the relations between a mask's classes. The diagonal of `with` says which classes it holds."""
    table, present = relations(mask, classes), np.unique(mask[mask >= 0])
    table[RELATIONS.index("with"), present, present] = True
    return table


def learn_rules(
    observed: Int[np.ndarray, "R K K"], total: int, names: Sequence[str], max_chance: float = 0.02
) -> list[tuple[Rule, Evidence]]:
    """Returns the rules that no mask breaks and that chance does not explain, the best supported first.

    `observed` is the sum of what `observe` found in each of `total` masks. For `with`, chance is two classes that fall
    on images independently and still never meet. For the other relations, it is a pair that meets often and never
    shows a relation which pairs of classes show at their usual rate.
    """
    images, seen = observed[RELATIONS.index("with")].diagonal(), observed * ~np.eye(len(names), dtype=bool)
    both = seen[RELATIONS.index("with")]
    usual = (seen.sum((1, 2)) + 1) / (both.sum() + 2)
    chance = (1 - usual[:, None, None]) ** both
    chance[RELATIONS.index("with")] = _chance_apart(images[:, None], images[None, :], total)
    learned = [
        (
            Rule(names[a], RELATIONS[r], names[b]),
            Evidence(total, int(images[a]), int(images[b]), int(both[a, b]), float(chance[r, a, b])),
        )
        for r, a, b in np.argwhere((seen == 0) & (chance <= max_chance))
        if a < b or (a > b and RELATIONS[r] not in SYMMETRIC)
    ]
    return sorted(learned, key=lambda pair: pair[1].chance)


def _chance_apart(a: np.ndarray, b: np.ndarray, total: int) -> np.ndarray:
    """That random sets of a and of b images, out of `total`, share none."""
    return np.exp(gammaln(total - a + 1) + gammaln(total - b + 1) - gammaln(total + 1) - gammaln(total - a - b + 1))
