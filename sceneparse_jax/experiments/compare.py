"""One recipe beside the peer and beside itself with parts taken away, all trained and scored on the same images."""

import collections
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from sceneparse_jax.bench import densecrf
from sceneparse_jax.config import override
from sceneparse_jax.config.schema import flatten
from sceneparse_jax.data import Dataset, Example, Image
from sceneparse_jax.data.dataset import pixel_digest
from sceneparse_jax.decide import Smoothing
from sceneparse_jax.errors import InputError
from sceneparse_jax.experiments.compare_report import RESULT
from sceneparse_jax.experiments.peer import Peer, fit_peer
from sceneparse_jax.metrics import Metrics, confusion_matrix
from sceneparse_jax.models.model import Model
from sceneparse_jax.models.preparation import Plan, Prepared, plan, prepare
from sceneparse_jax.models.region_graph import make_scene
from sceneparse_jax.pipeline.evaluate import tree_coverage
from sceneparse_jax.pipeline.fit import complete
from sceneparse_jax.pipeline.parse import parse_scene
from sceneparse_jax.results import Parse
from sceneparse_jax.rules import broken
from sceneparse_jax.runtime import files
from sceneparse_jax.runtime.parallel import thread_map
from sceneparse_jax.runtime.run import Run, claim, locked
from sceneparse_jax.scorers.cells import cell_scores

SWARM_SEEDS = 3


def thinned(data: Dataset, count: int, seed: int) -> Dataset:
    """The test images, and `count` of the others at random."""
    test = [example for example in data.examples if example.split == "test"]
    pool = [dataclasses.replace(example, split="train") for example in data.examples if example.split != "test"]
    return data.with_examples(
        [*(pool[i] for i in sorted(np.random.default_rng(seed).permutation(len(pool))[:count])), *test]
    )


def compare(data: Dataset, config: ConfigDict, workdir: Path, ablate: bool) -> None:
    """Writes each contender's figures on the test images to comparison.json, unless they are there."""
    test = [example for example in data.examples if example.split == "test"]
    if not test:
        raise InputError("The data has no test images. Give --fold or --splits.")
    with locked(workdir):
        planned = plan(data, config)
        claim(workdir, {"data": planned.fingerprint, "ablate": ablate, **dict(flatten(config))})
        if not (workdir / RESULT).exists():
            files.write_json(workdir / RESULT, _measure(planned, test, config, workdir, ablate))


def _measure(planned: Plan, test: list[Example], config: ConfigDict, workdir: Path, ablate: bool) -> dict[str, Any]:
    prepared = prepare(planned, config, Run(workdir))
    model = complete(prepared, config, (), Run(workdir))
    variants = {"full": model} | (dict(_ablations(prepared, model, workdir)) if ablate else {})
    peer = fit_peer(planned, config) if planned.encoder.kind == "dinov2" and densecrf.installed() else None
    watched = [rule for rule, _ in prepared.candidates]

    def score(example: Example) -> tuple[bool, dict[str, dict[str, Any]]]:
        image, truth = example.read()
        figures: dict[str, dict[str, Any]] = {}
        for name, labels, parse in _contenders(image, model, variants, peer):
            figures[name] = {"confusion": confusion_matrix(truth, labels, len(planned.classes))}
            if name in ("full", "full, before the search", "peer"):
                found = broken(labels, list(dict.fromkeys([*model.rules, *watched])), planned.classes.names)
                figures[name]["images_breaking_rules"] = np.int64(any(rule in model.rules for rule in found))
                figures[name]["images_breaking_candidate_rules"] = np.int64(bool(found))
            if parse and (truth >= 0).any():
                figures[name] |= {"coverage": tree_coverage(parse, truth), "trees": 1}
        return pixel_digest(image) in model.trained_on, figures

    totals: dict[str, collections.Counter] = collections.defaultdict(collections.Counter)
    repeats = 0
    for repeated, figures in thread_map(score, test, "scoring"):
        repeats += repeated
        for name, values in figures.items():
            for key, value in (values | {"novel": values["confusion"] * (not repeated)}).items():
                totals[name][key] += value
    return {
        "training_images": len(planned.train) + len(planned.validation),
        "test_images": len(test),
        "repeated_test_images": repeats,
        "rules": len(model.rules),
        "candidate_rules": len(watched),
        "smoothing": model.smoothing._asdict(),
        "validation": model.figures,
        "contenders": {name: _summary(total) for name, total in totals.items()},
    }


def _ablations(prepared: Prepared, model: Model, workdir: Path) -> Iterator[tuple[str, Model]]:
    config = model.config
    yield "no smoothing", dataclasses.replace(model, smoothing=Smoothing())
    yield "no learned rules", dataclasses.replace(model, rules=())
    yield "all candidate rules", dataclasses.replace(model, rules=tuple(rule for rule, _ in prepared.candidates))
    flipped = override(config, {"search.subtrees": not config.search.subtrees})
    yield f"search.subtrees={flipped.search.subtrees}", dataclasses.replace(model, config=flipped)

    alone = override(config, {"search.tune": False})
    flipped = override(alone, {"rnn.context": not config.rnn.context})
    yield f"rnn.context={flipped.rnn.context}, no search", complete(prepared, flipped, (), Run())
    for seed in range(config.seed, config.seed + SWARM_SEEDS):
        folder = workdir if seed == config.seed else workdir / f"seed-{seed}"  # both share one descent
        for name, changes in (("with", {}), ("without", {"pso.iterations": 0})):
            variant = override(alone, {"seed": seed, **changes})
            yield f"seed {seed} {name} the swarm, no search", complete(prepared, variant, (), Run(folder))


def _contenders(
    image: Image, model: Model, variants: dict[str, Model], peer: Peer | None
) -> Iterator[tuple[str, np.ndarray, Parse | None]]:
    cells = cell_scores(model.scorer, model.encoder, image, model.config.image.tile)
    scene = make_scene(image, cells, model.config)
    parses = {name: parse_scene(variant, image, scene, variant.rules) for name, variant in variants.items()}
    regions = parses["full"].regions
    yield "cell scores, enlarged", densecrf.enlarge(cells, image.shape).argmax(0), None
    yield "sharpened and cut", np.asarray(scene.graph.prior).argmax(1)[regions], None
    yield "full, before the search", parses["full"].scores.argmax(1)[regions], None
    for name, parse in parses.items():
        yield name, parse.region_labels[regions], parse
    if peer:
        yield "peer, before its CRF", peer.network_labels(image), None
        yield "peer", peer.labels(image), None


def _summary(total: dict[str, Any]) -> dict[str, Any]:
    figures = Metrics(total["confusion"]).summary()
    figures["pixel_accuracy_without_repeats"] = Metrics(total["novel"]).pixel_accuracy
    if total["trees"]:
        figures["tree_coverage"] = total["coverage"] / total["trees"]
    return figures | {key: int(value) for key, value in total.items() if key.startswith("images_")}
