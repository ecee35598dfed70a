"""The recursive networks of one trial. All are trained on one set of graphs, and each only once."""

import dataclasses
import functools
import json
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import jax
import numpy as np
from ml_collections import ConfigDict

from sceneparse_jax import files, rnn
from sceneparse_jax.data import Dataset, Example
from sceneparse_jax.pipeline import scorer, store
from sceneparse_jax.pipeline.fit import complete
from sceneparse_jax.pipeline.model import Model
from sceneparse_jax.pipeline.parallel import thread_map
from sceneparse_jax.pipeline.prepare import Plan, Prepared, prepare
from sceneparse_jax.pipeline.run import Run, claim, training
from sceneparse_jax.pipeline.scene import Standard, make_scene
from sceneparse_jax.pipeline.settings import flatten


@dataclasses.dataclass(frozen=True, eq=False)
class Networks:
    """`config` settles the features. A network's own config may differ from it in the later settings alone."""

    plan: Plan
    test: Dataset
    config: ConfigDict
    folder: Path

    @functools.cached_property
    def _parts(self) -> dict[str, dict[str, np.ndarray]]:
        run = Run(self.folder / "features")
        parts: dict[str, dict[str, np.ndarray]] = {}
        for key, array in run.stage("graphs", lambda: self._prepare(run)).items():
            part, field = key.split(".")
            parts.setdefault(part, {})[field] = array
        return parts

    def _prepare(self, run: Run) -> dict[str, np.ndarray]:
        prepared = prepare(self.plan, self.config, run)

        def graph(example: Example) -> rnn.Graph:
            image, mask = example.read()
            cells = scorer.cell_scores(prepared.scorer, prepared.encoder, image, self.config.image.tile)
            return prepared.standard(make_scene(image, cells, self.config, mask).graph)

        graphs = rnn.stack([*prepared.train, *prepared.validation, *thread_map(graph, self.test.examples, "test")])
        parts = {"scorer": prepared.scorer, "standard": prepared.standard, "graphs": graphs}
        return {f"{part}.{k}": np.asarray(v) for part, record in parts.items() for k, v in record._asdict().items()}

    @functools.cached_property
    def _graphs(self) -> list[rnn.Graph]:
        return [rnn.Graph(*row) for row in zip(*rnn.Graph(**self._parts["graphs"]), strict=True)]

    @property
    def test_graphs(self) -> list[rnn.Graph]:
        return self._graphs[-len(self.test) :]

    @functools.cached_property
    def prepared(self) -> Prepared:
        """With nothing for the search to be tuned on, since the swarm paper has no search."""
        plan, split = self.plan, len(self.plan.train)
        return Prepared(
            classes=plan.classes,
            encoder=plan.encoder,
            scorer=jax.device_put(scorer.KINDS[self.config.scorer.kind](**self._parts["scorer"])),
            standard=Standard(**self._parts["standard"]),
            train=self._graphs[:split],
            validation=self._graphs[split : -len(self.test)],
            held_out=[],
            scenes=[example.scene for example in plan.train + plan.validation],
            candidates=[],
        )

    def model(self, name: str, config: ConfigDict) -> tuple[Model, Mapping[str, Any]]:
        """What `sceneparse train` gives for this config, in a run folder of that name, and a record of its training."""
        folder, record = self.folder / name, self.folder / name / "training.json"
        claim(folder, dict(flatten(config)))
        if not (folder / store.DESCRIPTION).exists():
            prepared, resumed, start = self.prepared, (folder / "checkpoints").exists(), time.process_time()
            with training(folder) as run:
                model = complete(prepared, config, (), run)
                seconds = None if resumed else time.process_time() - start
                files.write_json(record, {"cpu_seconds": seconds, "history": run.history})
                store.save(model, folder)
        return cast(Model, store.load(folder)), json.loads(record.read_text(encoding="utf-8"))
