"""A rule, and the table of forbidden class pairs that the search takes."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from sceneparse_jax.rules.spatial import RELATIONS, relations

MIRRORED = {"above": "below", "right_of": "left_of"}
SYMMETRIC = ("touching", "with")


class Rule(NamedTuple):
    """No pixel of `subject` is ever in `relation` to a pixel of `object`."""

    subject: str
    relation: str
    object: str

    def __str__(self) -> str:
        return f"{self.subject} never {self.relation} {self.object}"


def locate(rule: Rule, names: Sequence[str]) -> tuple[int, int, int]:
    """The rule's cell in a table `[R, K, K]`. Two ways to say the same thing give the same cell."""
    a, b = names.index(rule.subject), names.index(rule.object)
    if rule.relation in MIRRORED or (rule.relation in SYMMETRIC and a > b):
        a, b = b, a
    return RELATIONS.index(MIRRORED.get(rule.relation, rule.relation)), a, b


def forbidden(rules: Iterable[Rule], names: Sequence[str]) -> Bool[np.ndarray, "R K K"]:
    """`[r, a, b]` says that class a may not be `RELATIONS[r]` class b."""
    table = np.zeros((len(RELATIONS), len(names), len(names)), bool)
    for rule in rules:
        r, a, b = locate(rule, names)
        table[r, a, b] = True
        table[r, b, a] |= rule.relation in SYMMETRIC
    return table


def broken(mask: Int[np.ndarray, "H W"], rules: Iterable[Rule], names: Sequence[str]) -> list[Rule]:
    """The rules that a mask of positions in `names` breaks."""
    rules = list(rules)
    if not rules:
        return []
    held = relations(mask, len(names))
    return [rule for rule in rules if held[locate(rule, names)]]
