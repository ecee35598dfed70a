"""A rule, and the table of forbidden class pairs that the search takes."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from sceneparse_jax.rules.relation import Relation
from sceneparse_jax.rules.spatial import RELATIONS, relations

MIRRORED = {"above": "below", "right_of": "left_of"}
SYMMETRIC = ("touching", "with")


class Rule(NamedTuple):
    """No pixel of one class is ever in a relation to a pixel of another. A plain triple serves wherever this does.

    Attributes:
        subject: A class's name.
        relation: "below", "above", "left_of", "right_of", "touching", "with", or a `Relation` of your own.
        object: Another class's name.

    Example:
        >>> print(sp.Rule("sky", "below", "grass"))
        sky never below grass
    """

    subject: str
    relation: str
    object: str

    def __str__(self) -> str:
        return f"{self.subject} never {self.relation} {self.object}"


def own_relations(rules: Iterable[Rule]) -> list[Relation]:
    """Returns the user's relations among these rules. In a table, they follow the built-in ones in this order."""
    return list(dict.fromkeys(rule.relation for rule in rules if isinstance(rule.relation, Relation)))


def locate(rule: Rule, names: Sequence[str], own: Sequence[Relation] = ()) -> tuple[int, int, int]:
    """Returns the rule's cell in a table `[R, K, K]`. Two ways to say the same thing give the same cell."""
    a, b = names.index(rule.subject), names.index(rule.object)
    if rule.relation in MIRRORED or (rule.relation in SYMMETRIC and a > b):
        a, b = b, a
    return [*RELATIONS, *own].index(MIRRORED.get(rule.relation, rule.relation)), a, b


def forbidden(rules: Sequence[Rule], names: Sequence[str]) -> Bool[np.ndarray, "R K K"]:
    """Returns a table in which `[r, a, b]` says that class a may not have relation r to class b."""
    own = own_relations(rules)
    table = np.zeros((len(RELATIONS) + len(own), len(names), len(names)), bool)
    for rule in rules:
        r, a, b = locate(rule, names, own)
        table[r, a, b] = True
        table[r, b, a] |= rule.relation in SYMMETRIC
    return table


def broken(mask: Int[np.ndarray, "H W"], rules: Iterable[Rule], names: Sequence[str]) -> list[Rule]:
    """Returns the rules that a mask of positions in `names` breaks."""
    rules = list(rules)
    if not rules:
        return []
    own = own_relations(rules)
    held = np.stack([*relations(mask, len(names)), *(relation.table(mask, len(names)) for relation in own)])
    return [rule for rule in rules if held[locate(rule, names, own)]]
