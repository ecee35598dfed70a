"""One recipe beside the peer and beside itself with parts taken away, all trained and scored on the same images."""

import collections
import dataclasses
import functools
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from sceneparse_jax.bench import densecrf, unet
from sceneparse_jax.config import settings_read, variant
from sceneparse_jax.config.values import trainer_seed
from sceneparse_jax.data import Dataset, Example, Image, Mask
from sceneparse_jax.data.dataset import unknown_mask
from sceneparse_jax.decide import Smoothing
from sceneparse_jax.errors import InputError
from sceneparse_jax.experiments.compare_report import RESULT
from sceneparse_jax.experiments.peer import fit_peer
from sceneparse_jax.metrics import Metrics, confusion_matrix
from sceneparse_jax.models import Model
from sceneparse_jax.models.network_model import NetworkModel
from sceneparse_jax.models.plan import Plan, claim, make_plan, scoring_identity
from sceneparse_jax.pipeline.evaluate import tree_coverage
from sceneparse_jax.pipeline.fit import fit
from sceneparse_jax.pipeline.parse import parse_segmented
from sceneparse_jax.regions import resize_nearest
from sceneparse_jax.regions.boundaries import boundary_f1, boundary_matches
from sceneparse_jax.results import Parse
from sceneparse_jax.rnn.layers import CUES
from sceneparse_jax.rules import Rule, broken, learn_rules, observe
from sceneparse_jax.runtime import files
from sceneparse_jax.runtime.parallel import thread_map
from sceneparse_jax.runtime.run import locked

SWARM_SEEDS = 3


def thinned(data: Dataset, count: int, seed: int) -> Dataset:
    """Returns the test images, and `count` of the others at random. The rest lose their masks, and are unlabelled."""
    test = [example for example in data.examples if example.split == "test"]
    pool = [dataclasses.replace(example, split="train") for example in data.examples if example.split != "test"]
    order = np.random.default_rng(seed).permutation(len(pool))
    bare = [dataclasses.replace(pool[i], read=functools.partial(_without_mask, pool[i])) for i in sorted(order[count:])]
    return Dataset(data.classes, (*(pool[i] for i in sorted(order[:count])), *test), (*data.unlabelled, *bare))


def _without_mask(example: Example) -> tuple[Image, Mask]:
    image, _ = example.read()
    return image, unknown_mask(image)


def compare(data: Dataset, config: ConfigDict, workdir: Path, ablate: bool, peers: Sequence[str]) -> None:
    """Writes each contender's figures on the test images to comparison.json, unless they are there."""
    test = [example for example in data.examples if example.split == "test"]
    if not test:
        raise InputError("The data has no test images. Give --fold or --splits.")
    with locked(workdir):
        plan = make_plan(data, config)
        claim(workdir, plan, ablate=ablate, peers=sorted(peers), **scoring_identity(test))
        if not (workdir / RESULT).exists():
            files.write_json(workdir / RESULT, _measure(data, plan, test, workdir, ablate, peers))
            shutil.rmtree(workdir / "prepared", ignore_errors=True)


def available_peers(config: ConfigDict) -> list[str]:
    """Returns the peers that are installed. The dense CRF's needs a recipe with a pretrained backbone."""
    return ["unet"] * unet.installed() + ["crf"] * (
        densecrf.installed() and "features.backbone" in settings_read(config)
    )


def _measure(
    data: Dataset, plan: Plan, test: list[Example], workdir: Path, ablate: bool, peers: Sequence[str]
) -> dict[str, Any]:
    classes, resumed = len(plan.classes), (workdir / "model").exists()
    model, seconds = _timed(lambda: fit(data, plan.config, workdir=workdir / "model", shared=workdir))
    timings = {} if resumed else {"full": seconds}
    observed = sum(thread_map(lambda example: observe(example.read()[1], classes), plan.train, "rules"))
    candidates = [rule for rule, _ in learn_rules(np.asarray(observed), len(plan.train), plan.classes.names)]
    variants = {"full": model} | (dict(_ablations(data, model, plan.config, candidates, workdir)) if ablate else {})
    others: dict[str, Callable[[Image], np.ndarray]] = {}
    if "unet" in peers:
        logits, timings["U-Net"] = _timed(
            lambda: unet.fit_unet(plan.train + plan.validation, classes, plan.config.seed)
        )
        others["U-Net"] = lambda image: logits(image).argmax(axis=-1)
    if "crf" in peers:
        peer = fit_peer(plan)
        others |= {"peer, before its CRF": peer.network_labels, "peer": peer.labels}

    def score(example: Example) -> tuple[bool, dict[str, dict[str, Any]]]:
        image, truth = example.read()
        figures: dict[str, dict[str, Any]] = {}
        for name, labels, parse in _contenders(image, variants, others):
            figures[name] = {"confusion": confusion_matrix(truth, labels, classes)}
            if name in ("full", "full, before the search", "peer", "U-Net"):
                found = broken(labels, list(dict.fromkeys([*model.rules, *candidates])), plan.classes.names)
                figures[name]["images_breaking_rules"] = np.int64(any(rule in model.rules for rule in found))
                figures[name]["images_breaking_candidate_rules"] = np.int64(bool(found))
                figures[name]["outlines"] = boundary_matches(truth, labels, classes)
            if parse and parse.tree is not None and (truth >= 0).any():
                figures[name] |= {"coverage": tree_coverage(parse, truth), "trees": 1}
        return example.digest().image in model.trained_on, figures

    totals: dict[str, collections.Counter] = collections.defaultdict(collections.Counter)
    repeats = 0
    for repeated, figures in thread_map(score, test, "scoring"):
        repeats += repeated
        for name, values in figures.items():
            for key, value in (values | {"novel": values["confusion"] * (not repeated)}).items():
                totals[name][key] += value
    return {
        "training_images": len(plan.train) + len(plan.validation),
        "test_images": len(test),
        "repeated_test_images": repeats,
        "rules": len(model.rules),
        "candidate_rules": len(candidates),
        "smoothing": model.smoothing._asdict(),
        "choices": model.choices(),
        "validation": model.figures,
        "contenders": {
            name: _summary(total) | {"training_seconds": timings.get(name)} for name, total in totals.items()
        },
    }


def _timed(train: Callable[[], Any]) -> tuple[Any, float]:
    start = time.process_time()
    return train(), time.process_time() - start


def _ablations(
    data: Dataset, model: Model, config: ConfigDict, candidates: list[Rule], workdir: Path
) -> Iterator[tuple[str, Model]]:
    """Yields the model with each part that it has taken away or added."""
    read = settings_read(config)

    def reconfigured(changes: dict[str, Any]) -> Model:
        return dataclasses.replace(model, config=variant(config, changes))

    def retrained(changes: dict[str, Any]) -> Model:
        return fit(data, variant(config, {"search.tune": False, **changes}), shared=workdir)

    if read.get("search.tune"):
        yield "no smoothing", dataclasses.replace(model, smoothing=Smoothing())
        yield "no learned rules", dataclasses.replace(model, rules=())
    yield "all candidate rules", dataclasses.replace(model, rules=tuple(candidates))
    for name in ("beam.color", "beam.location", "beam.pairwise"):
        if name in read:
            yield f"{name}=0", reconfigured({name: 0})
    if "search.subtrees" in read:
        yield (
            f"search.subtrees={not read['search.subtrees']}",
            reconfigured({"search.subtrees": not read["search.subtrees"]}),
        )
    if isinstance(model, NetworkModel) and read["rnn.guided"]:
        untrained = model.network._replace(score=0 * model.network.score, cues=np.eye(len(CUES), dtype=np.float32)[0])
        yield "tree by the scores alone", dataclasses.replace(model, network=untrained)
    if "rnn.context" in read:
        yield f"rnn.context={not read['rnn.context']}, no search", retrained({"rnn.context": not read["rnn.context"]})
    for seed in range(trainer_seed(config), trainer_seed(config) + SWARM_SEEDS) if read.get("pso.iterations") else ():
        yield f"seed {seed} with the swarm, no search", retrained({"trainer_seed": seed})
        yield f"seed {seed} without the swarm, no search", retrained({"trainer_seed": seed, "pso.iterations": 0})


def _contenders(
    image: Image, variants: dict[str, Model], others: dict[str, Callable[[Image], np.ndarray]]
) -> Iterator[tuple[str, np.ndarray, Parse | None]]:
    segmented = variants["full"].segment(image, scale="fit")
    parses = {name: parse_segmented(model, image, segmented) for name, model in variants.items()}
    if (full := parses["full"]).scorer_labels is not None:
        yield "scorer alone", resize_nearest(full.scorer_labels, image.shape), None
    yield "full, before the search", full.paint(full.scores.argmax(axis=1)), None
    for name, parse in parses.items():
        yield name, parse.mask, parse
    for name, label in others.items():
        yield name, label(image), None


def _summary(total: dict[str, Any]) -> dict[str, Any]:
    figures = Metrics(total["confusion"]).summary()
    figures["pixel_accuracy_without_repeats"] = Metrics(total["novel"]).pixel_accuracy
    if "outlines" in total and (f1s := [f1 for f1 in boundary_f1(total["outlines"]) if f1 is not None]):
        figures["boundary_f1"] = float(np.mean(f1s))
    if total["trees"]:
        figures["tree_coverage"] = total["coverage"] / total["trees"]
    return figures | {key: int(value) for key, value in total.items() if key.startswith("images_")}
