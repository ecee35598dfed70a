"""One number of bands for all the images of a data set."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from sceneparse_jax.buckets import row_blocks
from sceneparse_jax.data.bands import Header, Stored, count_bands, is_alpha
from sceneparse_jax.data.findings import Findings
from sceneparse_jax.errors import InputError

_SAMPLE_IMAGES = 16  # decoded to tell alpha from a band
_SAMPLE_PIXELS = 400_000_000  # fewer are decoded if they are huge


class Member(NamedTuple):
    """One image of a data set."""

    source: object
    header: Header
    decode: Callable[[], Stored]


def agree_on_bands(members: Sequence[Member], findings: Findings) -> int | None:
    """Returns the number of bands to read every image with, or None, with a problem, if they have none in common."""
    _check_depths(members, findings)
    first_with: dict[int, Member] = {}
    for bands in sorted({member.header.bands for member in members}):
        alike = [member for member in members if member.header.bands == bands]
        tagged = [member for member in alike if member.header.alpha]
        dropped = len(tagged) == len(alike) and not _any_is_a_picture(tagged)
        if tagged:
            verdict = "is alpha, and is dropped" if dropped else "is not used as alpha, and is kept"
            findings.notes.append(f"band {bands} of the images {verdict}")
        first_with.setdefault(bands - dropped, alike[0])
    if len(first_with) == 1 or first_with.keys() == {1, 3}:
        return max(first_with)
    fewest = min(first_with)
    most = max(first_with.keys() - {3} if fewest == 1 else first_with)
    findings.problems.append(
        f"{first_with[fewest].source} has {count_bands(fewest)} and {first_with[most].source} has {most}: "
        "the images of a data set must have the same bands"
    )
    return None


def _any_is_a_picture(tagged: Sequence[Member]) -> bool:
    """One is enough, since the infrared of a tile of open water is as flat as alpha."""
    largest = max(member.header.size[0] * member.header.size[1] for member in tagged)
    count = min(len(tagged), _SAMPLE_IMAGES, _SAMPLE_PIXELS // largest)
    for index in np.linspace(0, len(tagged) - 1, count).round().astype(int):
        stored = _attempt(tagged[index])
        if stored is not None and not is_alpha(stored.values[..., -1]):
            return True
    return False


def _check_depths(members: Sequence[Member], findings: Findings) -> None:
    shallow = next((member for member in members if not member.header.deep), None)
    if shallow is None:
        return
    if deep := next((member for member in members if member.header.deep and not _is_bytes_with_gaps(member)), None):
        findings.problems.append(
            f"{shallow.source} has 8 bits a value and {deep.source} has more, so their brightness cannot be compared: "
            "save all the images of a data set at one depth"
        )


def _is_bytes_with_gaps(member: Member) -> bool:
    """Whether this is an 8-bit image that is held as floats only so that NaN can mark where it has no data."""
    stored = _attempt(member)
    if stored is None or stored.values.dtype.kind != "f":
        return False
    any_gap = False
    for rows in row_blocks(stored.values.shape):
        values = stored.values[rows]
        gaps = np.isnan(values)
        if not (gaps | (values == np.rint(values).clip(0, 255))).all():
            return False
        any_gap |= bool(gaps.any())
    return any_gap


def _attempt(member: Member) -> Stored | None:
    try:
        return member.decode()
    except InputError:  # a damaged file is reported when its example is read
        return None
