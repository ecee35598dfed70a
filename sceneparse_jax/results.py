"""What a parse returns. H × W pixels, N regions, K classes."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from sceneparse_jax.data.dataset import Classes, Image


class Merge(NamedTuple):
    """Merge m makes node N + m. Nodes below N are the regions."""

    children: tuple[int, int]
    score: float
    probabilities: Float[np.ndarray, " K"]


class Change(NamedTuple):
    """A region that the search took away from its likeliest class."""

    region: int
    before: str
    after: str
    rule: tuple[str, str, str] | None  # None where smoothing did it


@dataclasses.dataclass(frozen=True, eq=False)
class Parse:
    image: Image
    classes: Classes
    regions: Int[np.ndarray, "H W"]
    scores: Float[np.ndarray, "N K"]  # class probabilities before the search
    region_labels: Int[np.ndarray, " N"]  # positions in `classes`, after the search
    changes: tuple[Change, ...] = ()
    tree: tuple[Merge, ...] | None = None
    scene: str | None = None

    @property
    def labels(self) -> Int[np.ndarray, "H W"]:
        """The class of each pixel, in the ids of the user's own masks."""
        return np.asarray(self.classes.ids, np.int32)[self.region_labels][self.regions]

    @property
    def confidence(self) -> Float[np.ndarray, " N"]:
        """The probability that each region's final class had before the search."""
        return self.scores[np.arange(len(self.scores)), self.region_labels]

    @functools.cached_property
    def areas(self) -> Int[np.ndarray, " N"]:
        return np.bincount(self.regions.ravel(), minlength=len(self.scores))

    @property
    def cover(self) -> Float[np.ndarray, " K"]:
        """Each class's share of the image."""
        return np.bincount(self.region_labels, self.areas, len(self.classes)) / self.regions.size

    def _repr_html_(self) -> str:
        from sceneparse_jax.report.reports import parse_fragment

        return parse_fragment(self)
