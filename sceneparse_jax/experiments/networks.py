"""The recursive networks of one trial. All are trained on one set of graphs, and each only once."""

import dataclasses
import functools
import json
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from ml_collections import ConfigDict

from sceneparse_jax import rnn
from sceneparse_jax.config.schema import flatten
from sceneparse_jax.data import Dataset, Example
from sceneparse_jax.models.model import Model
from sceneparse_jax.models.preparation import Plan, Prepared, prepare
from sceneparse_jax.models.prepared_file import load_prepared, save_prepared
from sceneparse_jax.models.region_graph import make_scene
from sceneparse_jax.pipeline import store
from sceneparse_jax.pipeline.fit import complete
from sceneparse_jax.runtime import files
from sceneparse_jax.runtime.parallel import thread_map
from sceneparse_jax.runtime.run import Run, claim, training
from sceneparse_jax.scorers.cells import cell_scores


@dataclasses.dataclass(frozen=True, eq=False)
class Networks:
    """`config` settles the features. A network's own config may differ from it in the later settings alone."""

    plan: Plan
    test: Dataset
    config: ConfigDict
    folder: Path

    @functools.cached_property
    def prepared(self) -> Prepared:
        path = self.folder / "features" / "prepared.safetensors"
        if not path.exists():  # the swarm paper has no search, so nothing is kept to tune one on
            save_prepared(path, prepare(self.plan, self.config, Run(path.parent))._replace(held_out=[], candidates=[]))
        return load_prepared(path)

    @functools.cached_property
    def test_graphs(self) -> list[rnn.Graph]:
        prepared = self.prepared

        def graph(example: Example) -> rnn.Graph:
            image, mask = example.read()
            cells = cell_scores(prepared.scorer, prepared.encoder, image, self.config.image.tile)
            return prepared.standard(make_scene(image, cells, self.config, mask).graph)

        def stacked() -> dict[str, Any]:
            return rnn.stack(list(thread_map(graph, self.test.examples, "test regions")))._asdict()

        graphs = rnn.Graph(**Run(self.folder / "features").stage("test", stacked))
        return [rnn.Graph(*row) for row in zip(*graphs, strict=True)]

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
