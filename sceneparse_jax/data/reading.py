"""Reading one example from its files, with the mask on the image however the camera was held."""

import dataclasses
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np
import PIL.Image

from sceneparse_jax.data import labelme
from sceneparse_jax.data.codebook import Codebook
from sceneparse_jax.data.dataset import Image, Mask
from sceneparse_jax.data.findings import Findings
from sceneparse_jax.data.images import as_image, open_picture, orientation
from sceneparse_jax.data.layouts import Source
from sceneparse_jax.data.masks import Tally, tally
from sceneparse_jax.errors import InputError

# By EXIF code: whether to transpose, then the steps down and across.
_TURNS = {
    1: (False, 1, 1), 2: (False, 1, -1), 3: (False, -1, -1), 4: (False, -1, 1),
    5: (True, 1, 1), 6: (True, 1, -1), 7: (True, -1, -1), 8: (True, -1, 1),
}  # fmt: skip
_SAMPLE = 16  # images whose edges are compared with their masks


class Probe(NamedTuple):
    """What is known of an example without decoding its image."""

    source: Source
    size: tuple[int, int]  # upright
    turn: int  # the EXIF code of a turn that the mask may need too
    tally: Tally

    def fits(self, turn: int) -> bool:
        return self.tally.shape[:: -1 if _TURNS[turn][0] else 1] == self.size


@dataclasses.dataclass(frozen=True)
class Reader:
    """An `Example.read` that holds no pixels and no open file, so threads can share it and it pickles."""

    source: Source
    codebook: Codebook = dataclasses.field(repr=False)
    turn: int

    def __call__(self) -> tuple[Image, Mask]:
        image = _read_image(self.source)
        mask = _turned(self.codebook.decode(self.source.read((image.shape[0], image.shape[1]))), self.turn)
        if mask.shape != image.shape[:2]:
            raise _mismatch(self.source, mask.shape, image.shape)
        return image, mask


def probe(source: Source) -> Probe:
    with _open_image(source) as picture:
        turn = orientation(picture)
        size = (picture.width, picture.height) if _TURNS[turn][0] else (picture.height, picture.width)
    found = tally(source.read(size), source.pair.annotation)
    result = Probe(source, size, 1 if found.upright else turn, found)
    if not (result.fits(1) or result.fits(result.turn)):
        raise _mismatch(source, found.shape, size)
    return result


def mask_turns(probes: Sequence[Probe], findings: Findings) -> list[int]:
    """The turn to give each mask: some tools draw on the upright photograph, and some on its pixels as stored.

    The mask's shape tells which, except for half turns, mirrors and squares. Those follow the other masks or, if
    none tells, the way round in which their outlines lie on the images' edges.
    """
    turned = [probe for probe in probes if probe.turn != 1]
    unclear = [probe for probe in turned if probe.fits(1) and probe.fits(probe.turn)]
    votes = {probe.fits(probe.turn) for probe in turned if probe.fits(1) != probe.fits(probe.turn)}
    as_stored = votes == {True}
    if unclear and len(votes) != 1:
        upright, stored = np.sum([_edge_contrast(probe) for probe in unclear[:_SAMPLE]], axis=0)
        as_stored = stored > 1.2 * upright
        findings.warnings.append(
            f"{unclear[0].source.pair.image.path} is turned by EXIF, and by its edges the mask was drawn on the "
            f"{'stored' if as_stored else 'upright'} picture: confirm it on the sheet of `sceneparse check`"
        )
    if turned:
        findings.notes.append(f"images turned upright by EXIF: {len(turned)}")
    return [probe.turn if probe.fits(probe.turn) and (as_stored or not probe.fits(1)) else 1 for probe in probes]


def _edge_contrast(probe: Probe) -> list[float]:
    """The change in colour across the mask's outlines, with the mask as it is and turned."""
    step = max(max(probe.size) // 256, 1)
    image = _read_image(probe.source)[::step, ::step].astype(np.int16)
    values = probe.source.read(probe.size).values
    return [
        sum(
            float(np.abs(np.diff(image, axis=axis))[np.diff(mask[::step, ::step], axis=axis) != 0].sum())
            for axis in (0, 1)
        )
        for mask in (values, _turned(values, probe.turn))
    ]


def _turned(mask: np.ndarray, turn: int) -> np.ndarray:
    transpose, down, across = _TURNS[turn]
    return np.ascontiguousarray((mask.T if transpose else mask)[::down, ::across])


def _open_image(source: Source) -> AbstractContextManager[PIL.Image.Image]:
    path = source.pair.image.path
    return open_picture(path, labelme.embedded_image(path) if path == source.pair.annotation else None)


def _read_image(source: Source) -> Image:
    with _open_image(source) as picture:
        return as_image(picture, source.pair.image.path)


def _mismatch(source: Source, mask: tuple[int, ...], image: tuple[int, ...]) -> InputError:
    return InputError(
        f"{source.pair.annotation} is {mask[1]} x {mask[0]} and {source.pair.image.path} is {image[1]} x {image[0]}: "
        "a mask must have its image's size"
    )
