"""Rules as people write them: a TOML file, or triples in Python."""

import difflib
import json
import os
import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from sceneparse_jax.errors import InputError
from sceneparse_jax.rules.learn import Evidence
from sceneparse_jax.rules.relation import Relation
from sceneparse_jax.rules.rule import MIRRORED, Rule, locate
from sceneparse_jax.rules.spatial import RELATIONS
from sceneparse_jax.runtime.files import write_bytes

RuleSource = Iterable[Sequence[str]] | str | os.PathLike[str] | None

_EXAMPLE = 'never = [["sky", "below", "grass"]]'


def as_rules(source: RuleSource, names: Sequence[str], relations: Sequence[Relation] = ()) -> tuple[Rule, ...]:
    """Checks rules against the class names. Case and spacing are forgiven, and a rule given twice is kept once.

    Args:
        source: Triples, or the path of a rules.toml.
        names: The classes' names.
        relations: Relations of your own that the rules may name.

    Returns:
        The rules, spelled as the classes and relations are.

    Raises:
        InputError: If the file cannot be read, or a rule names an unknown class or relation.

    Example:
        >>> sp.rules.as_rules([("Sky", "left of", "grass")], ["sky", "grass"])
        (Rule(subject='sky', relation='left_of', object='grass'),)
    """
    if source is None:
        return ()
    where, entries = (f"{source}", _read(Path(source))) if isinstance(source, str | os.PathLike) else ("rules", source)
    triples: list[Any] = list(entries)
    if len(triples) == 3 and all(isinstance(word, str) for word in triples) and _is_relation(triples[1]):
        triples = [triples]  # one rule without its outer brackets
    given = [word for triple in triples if isinstance(triple, list | tuple) for word in triple]
    own = _distinct([*(word for word in given if isinstance(word, Relation)), *relations])
    rules: dict[tuple[int, int, int], Rule] = {}
    for number, triple in enumerate(triples, 1):
        rule = _as_rule(triple, names, own, f"{where}, rule {number}")
        rules.setdefault(locate(rule, names, own), rule)
    return tuple(rules.values())


def write_rules(path: Path, rules: Iterable[Rule], evidence: Mapping[Rule, Evidence] | None = None) -> None:
    """Writes a file that `as_rules` reads, one rule a line, with the evidence for a learned one beside it."""
    lines = ["# No output breaks these rules. Delete a line to drop one, or add your own.", "never = ["]
    for rule in rules:
        note = f"  # learned: {evidence[rule]}" if evidence and rule in evidence else ""
        lines.append(f"    {json.dumps(rule, ensure_ascii=False)},{note}")
    write_bytes(path, "\n".join([*lines, "]", ""]).encode())


def _read(path: Path) -> list[Any]:
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: cannot read the rules file ({error.strerror}); check the path") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not TOML: {error}; write, with straight quotes, {_EXAMPLE}") from error
    if not document:
        raise InputError(f"{path}: holds no rules; write {_EXAMPLE}, or never = [] for none")
    for key, value in document.items():
        if _plain(key) != "never" or not isinstance(value, list):
            raise InputError(f"{path}: cannot use {key!r}; the file holds one list, as in {_EXAMPLE}")
    return [entry for value in document.values() for entry in value]


def _distinct(relations: list[Relation]) -> list[Relation]:
    by_name = {_plain(relation): relation for relation in relations}
    for relation in relations:
        if _plain(relation) in (*RELATIONS, *MIRRORED) or by_name[_plain(relation)].between != relation.between:
            raise InputError(f"two different relations are named {str(relation)!r}; give yours a name of its own")
    return list(by_name.values())


def _as_rule(triple: Any, names: Sequence[str], own: Sequence[Relation], where: str) -> Rule:
    if not (isinstance(triple, list | tuple) and len(triple) == 3 and all(isinstance(word, str) for word in triple)):
        raise InputError(f'{where}: {triple!r} is not three quoted words; write it like ["sky", "below", "grass"]')
    rule = Rule(
        _look_up(triple[0], names, "class", where),
        _look_up(triple[1], (*RELATIONS, *MIRRORED, *own), "relation", where),
        _look_up(triple[2], names, "class", where),
    )
    if rule.subject == rule.object:
        raise InputError(f"{where}: names {rule.subject!r} twice; a rule is between two different classes")
    return rule


def _look_up(word: str, known: Sequence[str], kind: str, where: str) -> str:
    if word in known:
        return known[known.index(word)]
    alike = [name for name in known if _plain(name) == _plain(word)]
    if len(alike) == 1:
        return alike[0]
    nearest = max(known, key=lambda name: difflib.SequenceMatcher(None, _plain(word), _plain(name)).ratio())
    choices = ", ".join(known[:12]) + (", ..." if len(known) > 12 else "")
    own = "; sp.load and as_rules take your own as relations=" * (kind == "relation")
    raise InputError(f"{where}: unknown {kind} {word!r}; did you mean {nearest!r}? (known: {choices}{own})")


def _is_relation(word: str) -> bool:
    return isinstance(word, Relation) or _plain(word) in (*RELATIONS, *MIRRORED)


def _plain(word: str) -> str:
    return re.sub(r"[\s_-]+", "_", word.strip().casefold())
