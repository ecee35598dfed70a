"""Whether each stored value is an id or a colour.

One file cannot tell: a palette index stands for itself or for its colour, and a grey is a colour or an id. All the
masks of a data set, beside its class table, can.
"""

import dataclasses
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from sceneparse_jax.data.classes import Color, Table
from sceneparse_jax.data.masks import WHITE, Kind, Tally, unpack

Code = tuple[Kind, int]
Value = int | Color


@dataclasses.dataclass
class Use:
    """How a value occurs over a data set."""

    source: str  # the mask with most of it
    most: int = 0  # its pixels there
    share: float = 0  # its largest share of one mask
    pixels: int = 0
    solid: bool = False

    def add(self, other: "Use") -> None:
        if other.most > self.most:
            self.source, self.most = other.source, other.most
        self.share = max(self.share, other.share)
        self.pixels += other.pixels
        self.solid |= other.solid


class Values(NamedTuple):
    of: dict[Code, Value]
    uses: dict[Value, Use]
    palette: dict[int, Color]  # the colours that palette files give to ids


def show(value: Value) -> str:
    return f"id {value}" if isinstance(value, int) else "colour " + ",".join(map(str, value))


def read_values(tallies: Iterable[Tally], table: Table | None) -> Values:
    uses: dict[Kind, dict[int, Use]] = {kind: {} for kind in ("ids", "bits", "palette", "greys", "colors")}
    of: dict[Code, Value] = {}
    merged: dict[Value, Use] = {}
    for found in tallies:
        size = int(found.pixels.sum())
        for code, pixels, solid in zip(found.codes.tolist(), found.pixels.tolist(), found.solid.tolist(), strict=True):
            use = Use(found.source, pixels, pixels / size, pixels, solid)
            if code < 0:
                of[found.kind, code] = code
            (merged if code < 0 else uses[found.kind]).setdefault(code, Use(found.source)).add(use)

    entries = table.entries if table else ()
    ids = {entry.id for entry in entries}
    colors = {entry.color for entry in entries if entry.color}
    palette: dict[int, Color] = {}
    if _index_is_id(uses["palette"], ids, colors, bool(table and table.numbered)):
        palette = {code >> 24: unpack(code) for code in uses["palette"]}
        of |= {("palette", code): code >> 24 for code in uses["palette"]}
    else:
        # Pascal VOC draws its unknown index, 255, in a colour that no table lists.
        of |= {
            ("palette", c): 255 if c >> 24 == 255 and unpack(c) not in colors else unpack(c) for c in uses["palette"]
        }
    of |= {(kind, code): unpack(code) for kind in ("greys", "colors") for code in uses[kind]}

    # Greys are ids unless the table, the palettes or the other masks show them to be colours.
    linked = {} if colors else {color: index for index, color in palette.items()}
    known = colors or set(linked)
    coloured = {code: value for code, value in of.items() if isinstance(value, tuple)}
    grey_kinds = {kind for kind, _ in coloured} - {kind for (kind, _), rgb in coloured.items() if len(set(rgb)) > 1}
    for kind in grey_kinds:
        greys = {code & 255: use for code, use in uses[kind].items()}
        if known:
            as_ids = _covered(greys, {*ids, *palette, 255}) > _covered(greys, _greys(known))
        else:
            as_ids = grey_kinds == {kind for kind, _ in coloured}
        if as_ids:
            of |= {(kind, code): code & 255 for code in uses[kind]}
    of |= {code: linked[value] for code, value in of.items() if isinstance(value, tuple) and value in linked}

    as_colors = max(uses["ids"], default=0) <= 255 and _covered(uses["ids"], _greys(colors)) > _covered(
        uses["ids"], ids
    )
    as_colors &= _covered(uses["ids"], _greys(colors)) >= _covered(uses["ids"], {*ids, 255})
    of |= {("ids", code): (code, code, code) if as_colors else code for code in uses["ids"]}

    # A set bit is whatever the other masks use for their second class.
    others = set(of.values())
    bits: tuple[Value, Value] = (0, 255 if 255 in others | ids and 1 not in others else 1)
    if unpack(WHITE) in colors or (not colors and unpack(WHITE) in others):
        bits = (unpack(0), unpack(WHITE))
    of |= {("bits", code): bits[code] for code in uses["bits"]}

    for (kind, code), value in of.items():
        if code >= 0:
            merged.setdefault(value, Use("")).add(uses[kind][code])
    return Values(of, merged, palette)


def _index_is_id(uses: Mapping[int, Use], ids: set[int], colors: set[Color], numbered: bool) -> bool:
    indices = {code >> 24 for code in uses}
    if len(indices) < len(uses):  # an optimiser has given each file its own palette
        return False
    by_index = sum(use.pixels for code, use in uses.items() if code >> 24 in {*ids, 255})
    if colors:
        return numbered and by_index > sum(u.pixels for c, u in uses.items() if unpack(c) in colors or c >> 24 == 255)
    if all(len(set(unpack(code))) == 1 for code in uses) and len({code & 255 for code in uses}) == len(uses):
        return by_index > sum(use.pixels for code, use in uses.items() if code & 255 in {*ids, 255})
    return True


def _greys(colors: Iterable[Color]) -> set[int]:
    return {color[0] for color in colors if len(set(color)) == 1}


def _covered(uses: Mapping[int, Use], listed: Collection[int]) -> int:
    return sum(use.pixels for value, use in uses.items() if value in listed)
