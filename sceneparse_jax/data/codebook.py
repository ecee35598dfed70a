"""From the values in a data set's masks, and its class table if it has one, to its classes."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sceneparse_jax.data.classes import Entry, Table, check_count, make_classes, means_background, means_unknown
from sceneparse_jax.data.dataset import UNKNOWN, Classes, Mask
from sceneparse_jax.data.findings import Findings, some
from sceneparse_jax.data.masks import UNLABELLED, Raw, Tally, runs
from sceneparse_jax.data.tables import parse_color
from sceneparse_jax.data.values import Code, Use, Value, Values, read_values, show
from sceneparse_jax.errors import InputError

Unknown = int | str | Sequence[int] | None

_SPECK = 16  # pixels in one mask, up to which a colour that the table lacks is a slip
_SMALL = 0.005  # share of one mask, below which a value can be a blend of two others
_MAX_STRAY = 0.2  # share of all pixels, above which stray values are no longer edges


class Codebook(NamedTuple):
    classes: Classes
    positions: dict[Code, int]  # in `classes`; a code that is not here is unknown

    def decode(self, raw: Raw) -> Mask:
        starts, run_codes = runs(raw)
        codes, which = np.unique(run_codes, return_inverse=True)
        labels = self._labels(raw, codes)[which]
        return labels.repeat(np.diff(starts, append=raw.values.size)).reshape(raw.values.shape)

    def areas(self, tally: Tally) -> np.ndarray:
        """The pixels of each class in one mask."""
        return np.bincount(self._labels(tally, tally.codes) + 1, tally.pixels, len(self.classes) + 1)[1:]

    def _labels(self, mask: Raw | Tally, codes: np.ndarray) -> np.ndarray:
        return np.array([self.positions.get((mask.kind, code), UNKNOWN) for code in codes.tolist()], np.int16)


def make_codebook(
    tallies: Sequence[Tally],
    table: Table | None,
    findings: Findings,
    *,
    unknown: Unknown = None,
    unlabelled: str = "background",
    polygons: bool = False,
) -> Codebook:
    values = read_values(tallies, table)
    void_names, void = _parse_unknown(unknown, table, values)
    uses = {value: use for value, use in values.uses.items() if value not in {*void, UNKNOWN, UNLABELLED}}
    strays = _strays(uses, table)
    seen = uses.keys() - strays
    if not polygons:
        void |= _customary_unknown(seen, tallies, table, unknown)
        seen -= void
    entries = _renumbered(table, seen, findings) if table else _invented(seen, uses)

    owner: dict[Value, str] = {}
    classes: dict[str, Entry] = {}
    for name, id_, color in entries:
        if name in void_names or color in void or id_ < 0 or (id_ in void and not _by_color(seen)):
            void |= {id_, *filter(None, [color])}
            continue
        owner[id_] = name
        if color and owner.setdefault(color, name) != name and color in seen:
            findings.problems.append(f"{table and table.source} gives {show(color)} to {owner[color]!r} and {name!r}")
        classes.setdefault(name, Entry(name, id_, color or values.palette.get(id_)))
    for value in sorted(seen - owner.keys() - void, key=lambda value: -uses[value].pixels)[:20]:
        findings.problems.append(_unlisted(value, uses[value], table))

    if UNLABELLED in values.uses and unlabelled == "background":
        background = next(filter(means_background, classes), None)
        if background is None and (polygons or len(classes) == 1):
            taken = {entry.id for entry in classes.values()}
            background = "background"
            added = {background: Entry(background, max(taken) + 1 if 0 in taken else 0)}
            classes = classes | added if 0 in taken else added | classes
        if background:
            owner[UNLABELLED] = background
    if not classes:
        raise InputError(f"every value in the masks means unknown, as in {tallies[0].source}: see --unknown")

    _describe(values, owner, strays, findings)
    position = {name: index for index, name in enumerate(classes)}
    return Codebook(
        make_classes(list(classes.values()), table.source if table else tallies[0].source),
        {code: position[owner[value]] for code, value in values.of.items() if value in owner},
    )


def _parse_unknown(unknown: Unknown, table: Table | None, values: Values) -> tuple[set[str], set[Value]]:
    """The class names and mask values that are stated to mean unknown."""
    names = {entry.name for entry in table.entries} if table else set()
    if unknown == "none":
        return set(), set()
    void_names = set() if table and table.final else set(filter(means_unknown, names))
    void: set[Value] = set()
    for word in unknown.split(";") if isinstance(unknown, str) else [] if unknown is None else [unknown]:
        if isinstance(word, str) and word.strip() in names:
            void_names.add(word.strip())
        elif re.fullmatch(r"-?\d{1,5}", str(word).strip()):
            void.add(int(str(word)))
        else:
            try:
                color = parse_color(word)
            except (ValueError, TypeError):
                raise InputError(f"--unknown is {word!r}: give an id, a colour as R,G,B, a class, or none") from None
            void |= {color, *(index for index, shown in values.palette.items() if shown == color)}
            void |= {
                value for (kind, code), value in values.of.items() if kind == "greys" and color == (code & 255,) * 3
            }
    return void_names, void


def _by_color(seen: set[Value]) -> bool:
    return any(isinstance(value, tuple) for value in seen)


def _strays(uses: Mapping[Value, Use], table: Table | None) -> set[Value]:
    """The values that smoothing or a slip has left along the edges of regions."""
    listed = {value for entry in (table.entries if table else ()) for value in (entry.id, entry.color)}
    unlisted = {value: use for value, use in uses.items() if value not in listed}
    thin = {value for value, use in unlisted.items() if not use.solid}
    blurred = len(thin) >= 8 and len(thin) > len(uses) - len(thin)
    colors = {value: use for value, use in unlisted.items() if isinstance(value, tuple)}
    strays = thin if blurred else {value for value in thin & colors.keys() if table or uses[value].share < _SMALL * 4}
    if table:
        strays |= {value for value, use in colors.items() if use.most <= _SPECK or (blurred and use.share < _SMALL)}
    total = sum(use.pixels for use in uses.values())
    return strays if sum(uses[value].pixels for value in strays) <= _MAX_STRAY * total else set()


def _customary_unknown(seen: set[Value], tallies: Sequence[Tally], table: Table | None, unknown: Unknown) -> set[Value]:
    """255 and 65,535, except where 255 is plainly a class."""
    if unknown == "none":
        return set()
    entries = table.entries if table else ()
    if seen == {0, 1, 255} and unknown is None:
        held = [(tally.source, set(tally.codes.tolist())) for tally in tallies if tally.kind == "ids"]
        binary = [source for source, codes in held if codes == {0, 255}]
        if binary and len(entries) <= 2 and not any({1, 255} <= codes for _, codes in held):
            raise InputError(
                f"{binary[0]} holds 0 and 255 where other masks hold 0 and 1: "
                "store them alike, or pass --unknown 255 if 255 is unknown"
            )
    two_classes = seen == {0, 255} and len(entries) <= 2
    if table and two_classes and len(entries) == 1:
        raise InputError(
            f"the masks hold 0 and 255, and {table.source} names one class: name both, or pass --unknown 255"
        )
    is_class = (
        two_classes
        or (seen == {255} and unknown is not None)
        or any(entry.id == 255 for entry in entries)
        or (not table and bool(seen & {254, 256}))
    )
    return {65_535} if is_class else {255, 65_535}


def _renumbered(table: Table, seen: set[Value], findings: Findings) -> Sequence[Entry]:
    """A table that states no ids takes them from masks that do not count from 0."""
    ids = sorted(value for value in seen if isinstance(value, int))
    entries = [entry for entry in table.entries if entry.id >= 0]
    if set(ids) <= {entry.id for entry in entries} or (table.numbered and ids != [0, 255]):
        return table.entries
    if len(ids) != len(entries):
        entries = [entry for entry in entries if not means_unknown(entry.name)]
    if len(ids) != len(entries):
        if ids[0] == 0 or ids[-1] != len(entries):
            return table.entries
        ids = list(range(1, len(entries) + 1))
    pairs = [f"{id_} is {entry.name}" for entry, id_ in zip(entries, ids, strict=True)]
    findings.warnings.append(f"the names in {table.source} take the masks' ids in rising order: {some(pairs)}")
    return [entry._replace(id=id_) for entry, id_ in zip(entries, ids, strict=True)]


def _invented(seen: set[Value], uses: Mapping[Value, Use]) -> Sequence[Entry]:
    ids = sorted(value for value in seen if isinstance(value, int))
    colors = sorted(value for value in seen if isinstance(value, tuple))
    if seen:
        check_count(len(seen), f"{uses[(colors or ids)[-1]].source} and the other masks")
    if ids and colors:
        raise InputError(
            f"{uses[ids[0]].source} holds ids and {uses[colors[0]].source} holds colours: "
            "add a class table with the columns name,id,r,g,b"
        )
    by_color = [Entry("color_{}_{}_{}".format(*color), index, color) for index, color in enumerate(colors)]
    return by_color or [Entry(f"class_{id_}", id_) for id_ in ids]


def _unlisted(value: Value, use: Use, table: Table | None) -> str:
    found = f"{use.source} has {use.most:,} pixels of {show(value)}"
    source = table.source if table else "the class list"
    if isinstance(value, tuple) and not (table and any(entry.color for entry in table.entries)):
        return f"{found}, and {source} gives no colours: use a table with the columns name,r,g,b"
    return f"{found}, which {source} does not list: add it, or pass --unknown {show(value).split()[1]}"


def _describe(values: Values, owner: Mapping[Value, str], strays: set[Value], findings: Findings) -> None:
    words: dict[Value, str] = {UNKNOWN: "marked unknown", UNLABELLED: "left unlabelled"}
    unknown = [words.get(value) or show(value) for value in values.uses if value not in owner and value not in strays]
    findings.notes.append(f"unknown pixels: {some(sorted(unknown), 8) or 'none'}")
    if UNLABELLED in owner:
        findings.notes.append(f"unlabelled pixels are {owner[UNLABELLED]!r}; --unlabelled unknown leaves them out")
    if strays:
        worst = max(strays, key=lambda value: values.uses[value].most)
        findings.warnings.append(
            f"{sum(values.uses[value].pixels for value in strays):,} pixels of {len(strays):,} stray edge values "
            f"count as unknown, such as {show(worst)} in {values.uses[worst].source}"
        )
