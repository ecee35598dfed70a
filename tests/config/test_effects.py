"""A setting changes what training or the search does exactly where the schema says that it is read."""

import dataclasses
import functools

import numpy as np
import pytest
from twins import vit

import sceneparse_jax as sp
from sceneparse_jax.config import flatten, override, resolve, settings_read
from sceneparse_jax.config.schema import SETTINGS
from sceneparse_jax.runtime.fingerprint import fingerprint
from sceneparse_jax.runtime.run import Run

pytestmark = pytest.mark.slow

DATA = sp.generate_scenes(14, seed=0, size=(48, 64))
DATA = dataclasses.replace(DATA, unlabelled=sp.generate_scenes(2, seed=1, size=(48, 64)).examples)
SMALL = {"features.kind": "bank", "features.cells": 48, "scorer.hidden": 8, "scorer.min_steps": 25, "scorer.folds": 2}
SMALL |= {"scorer.epochs": 40.0, "scorer.rounds": 2, "regions.count": 24, "rnn.hidden": 4, "gradient.steps": 4}
SMALL |= {"pso.particles": 4, "pso.iterations": 6, "scorer.kind": "head", "regions.sharpening": 1.0}
DECODER = SMALL | {"scorer.kind": "decoder", "scorer.epochs": 0.1, "scorer.min_steps": 4, "scorer.views": 400}
UNITS = {"gradient.method": "none", "pso.mode": "units", "pso.passes": 2, "rnn.start": "comparing", "rnn.guided": False}
BASES = {  # each setting is tried on the first of these that reads it
    "network": SMALL,
    "paper": SMALL | {"gradient.method": "none", "pso.mode": "weights", "pso.images_per_step": 4},
    "beam": SMALL | {"model": "beam", "regions.method": "slic", "scorer.kind": "boost"},
    "units": SMALL | UNITS,
    "decoder": DECODER,
    "dinov2": DECODER | {"features.kind": "dinov2"},
}
CHANGES = {  # any other number is halved, and a truth value turned over
    "seed": 1,
    "trainer_seed": 1,
    "trainer": sp.optim.adam(0.01, 3, 8),
    "validation_fraction": 0.3,
    "image.max_pixels": 30 * 40,
    "image.tile": 40,
    "features.kind": "texture",
    "features.descriptor": lambda image: image[::8, ::8] / 255,
    "features.tuning_steps": 1,
    "scorer.kind": "closed_form",
    "scorer.learning_rate": 1e-3,
    "scorer.noise": 0.5,
    "scorer.self_training": 0.5,
    "scorer.samples": 300,
    "scorer.views": 30,
    "scorer.folds": 3,
    "scorer.fold_effort": 2.0,
    "scorer.min_steps": 100,
    "regions.method": "felzenszwalb",
    "regions.emphasis": 2.0,
    "rnn.start": "comparing",
    "gradient.method": "none",
    "gradient.risk": "margin",
    "gradient.max_epochs": 1,
    "pso.mode": "tree",
    "pso.images_per_step": 6,
    "search.solver": "relaxed",
    "beam.color": 0.5,
    "beam.location": 0.5,
    "beam.pairwise": 0.5,
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("effects")
    for seed in (0, 1):
        vit.write_checkpoint(folder / f"weights{seed}", seed=seed)
    return folder


def base_config(base, folder):
    return resolve(BASES[base] | {"features.backbone": folder / "weights0"})


def changed(name, config, folder):
    value = dict(flatten(config))[name]
    special = CHANGES | {"model": "network", "features.backbone": folder / "weights1"}
    return special[name] if name in special else not value if isinstance(value, bool) else type(value)(value / 2)


def behaviour(config, folder=None):
    """Returns a hash of every step's figures, the model, and all that the search is given for one image."""
    seen, record = [], Run._record

    def solve(*arrays, settings, seed):
        solver, problem = settings, sp.LabellingProblem(*arrays)
        seen.append(fingerprint({name: vars(solver)[name] for name in READ_BY[solver.solver]}, seed))
        seen.append(fingerprint(problem if solver.solver == "beam" else problem._replace(groups=None)))
        return sp.crf.Result(np.zeros(len(problem.unary), np.int32), 0.0, True)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sceneparse_jax.pipeline.fit.refuse_unread", lambda config: None)
        patch.setattr(sp.crf, "solve", solve)
        patch.setattr(
            Run,
            "_record",
            lambda run, lines: seen.extend(str(x) for x in lines if x["stage"] != "cell scorer") or record(run, lines),
        )
        model = sp.fit(DATA, config, shared=folder)
        names = DATA.classes.names
        sp.parse(model, DATA.examples[0].read()[0], rules=[(a, "with", b) for a in names for b in names if a < b])
    return fingerprint(sorted(seen), model.contents()[0], model.figures)


READ_BY = {"beam": ["solver", "patience"], "paper": ["solver", "width", "starts"], "relaxed": ["solver"]}


@functools.cache
def unchanged(base, folder):
    return behaviour(base_config(base, folder), folder)


@pytest.mark.parametrize("name", SETTINGS)
def test_each_setting_changes_something(name, folder):
    base = "beam" if name == "model" else next(x for x in BASES if name in settings_read(base_config(x, folder)))
    config = base_config(base, folder)
    assert behaviour(override(config, {name: changed(name, config, folder)}), folder) != unchanged(base, folder)


@pytest.mark.parametrize("name", [name for name in settings_read(resolve(DECODER)) if name.startswith("scorer.")])
def test_each_setting_of_the_scorer_changes_the_decoder(name, folder):
    config = base_config("decoder", folder)
    assert behaviour(override(config, {name: changed(name, config, folder)}), folder) != unchanged("decoder", folder)


@pytest.mark.parametrize("base", ["network", "paper", "beam", "decoder"])
def test_the_settings_that_are_not_read_change_nothing(base, folder):
    config = base_config(base, folder)
    unread = {name: changed(name, config, folder) for name in SETTINGS.keys() - settings_read(config).keys()}
    assert unread
    assert behaviour(override(config, unread)) == unchanged(base, folder)
