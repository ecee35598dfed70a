"""The beam paper's CRFs on the test images of one trial. Each search of each image runs only once."""

import dataclasses
import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
from jaxtyping import Int
from ml_collections import ConfigDict
from tqdm.auto import trange

from sceneparse_jax import crf, regions
from sceneparse_jax.config.schema import flatten
from sceneparse_jax.crf.problem import padded_shape
from sceneparse_jax.data import Dataset, Example, Image, Mask
from sceneparse_jax.models.crf_model import BeamModel, Field, cut, fit_beam, make_field
from sceneparse_jax.models.preparation import Plan
from sceneparse_jax.pipeline import store
from sceneparse_jax.runtime.run import Run, claim


class Case(NamedTuple):
    field: Field
    counts: Int[np.ndarray, "n K"]  # pixels of each true class
    seconds: float  # of CPU, from the image to its field


Found = dict[str, np.ndarray]  # "labels", and the "seconds" of CPU that finding them took


@dataclasses.dataclass(frozen=True, eq=False)
class Searches:
    """Images go one at a time, so that the process's CPU time is that of one image."""

    plan: Plan
    test: Dataset
    config: ConfigDict
    folder: Path
    _cases: list[Case] = dataclasses.field(default_factory=list)
    _compiled: set[tuple[crf.Settings, tuple[int, int]]] = dataclasses.field(default_factory=set)

    @functools.cached_property
    def model(self) -> BeamModel:
        claim(self.folder, dict(flatten(self.config)))
        if not (self.folder / store.DESCRIPTION).exists():
            store.save(fit_beam(self.plan, self.config, ()), self.folder)
        return cast(BeamModel, store.load(self.folder))

    @functools.cached_property
    def examples(self) -> list[Example]:
        """Shuffled, so that the first few are a fair sample, and a larger budget only adds to a smaller one's."""
        return [self.test.examples[i] for i in np.random.default_rng(0).permutation(len(self.test))]

    def cases(self, limit: int) -> list[Case]:
        """The first `limit` images, or all if that is 0."""
        model, wanted = self.model, self.examples[: limit or None]
        for index in trange(len(self._cases), len(wanted), desc="potentials", disable=None, leave=False):
            (image, mask), start = wanted[index].read(), time.process_time()
            superpixels = cut(image, self.config)
            field, seconds = make_field(model, superpixels), time.process_time() - start
            enlarged = regions.resize_nearest(superpixels.regions, mask.shape)
            self._cases.append(Case(field, regions.class_counts(enlarged, mask, len(model.classes)), seconds))
        return self._cases[: len(wanted)]

    def each(self, name: str, limit: int, find: Callable[[Field], Found]) -> list[Found]:
        """What `find` gives for each of the first images, kept on disk under `name`."""
        run, cases = Run(self.folder / "searches" / name), self.cases(limit)
        indices = trange(len(cases), desc=name, unit="image", disable=None, leave=False)
        return [run.stage(str(index), functools.partial(find, cases[index].field)) for index in indices]

    def search(self, settings: crf.Settings, limit: int, adjacent_only: bool = False) -> list[Found]:
        def find(field: Field) -> Found:
            if adjacent_only:  # with the same total, or the comparison would be with hardly any pull at all
                near = field.affinity * field.adjacency
                field = field._replace(affinity=near * (field.affinity.sum() / max(near.sum(), 1e-12)))
            if (program := (settings, padded_shape(*field.unary.shape))) not in self._compiled:
                field._replace(adjacency=np.zeros_like(field.adjacency)).solve(settings, 0)  # few moves, so quick
                self._compiled.add(program)
            start = time.process_time()
            labels = field.solve(settings, self.config.seed).labels
            return {"labels": labels, "seconds": np.array(time.process_time() - start)}

        marks = "-random" * settings.random_starts + "-adjacent" * adjacent_only
        return self.each(f"{settings.solver}-{settings.width}x{settings.starts}{marks}", limit, find)

    def view(self, index: int) -> tuple[Image, Mask, Int[np.ndarray, "H W"]]:
        """An image, its truth and its regions, all at the image's size."""
        image, mask = self.examples[index].read()
        return image, mask, regions.resize_nearest(cut(image, self.config).regions, mask.shape)
