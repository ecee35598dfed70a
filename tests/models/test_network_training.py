"""Training the network on small random graphs."""

import jax
import numpy as np
import pytest
from twins import graphs

from sceneparse_jax import optim, rnn
from sceneparse_jax.config.schema import resolve
from sceneparse_jax.errors import InputError
from sceneparse_jax.models import objectives as network_steps
from sceneparse_jax.models.network_training import train_network
from sceneparse_jax.optim import gradient, swarm
from sceneparse_jax.runtime import run

GRAPHS = [graphs.graph(seed, 1 + 7 * seed % 32) for seed in range(32)]
TRAIN, VALIDATION = GRAPHS[:24], GRAPHS[24:]
SMALL = {"rnn.hidden": 4, "gradient.learning_rate": 0.05, "pso.particles": 7, "pso.iterations": 10}


def trained(changes=(), train=TRAIN, validation=VALIDATION, workdir=None, seed=0):
    config, record = resolve(SMALL | dict(changes)), run.Run(workdir)
    return *train_network(jax.random.key(seed), train, validation, config, record), record.history


def accuracy(logits_of, among=VALIDATION):
    right = sum(np.take_along_axis(g.counts, np.argmax(logits_of(g), axis=1)[:, None], 1).sum() for g in among)
    return right / sum(g.counts.sum() for g in among)


def test_it_starts_at_the_prior_learns_and_reports_the_network_that_it_returns():
    params, figures, history = trained()
    assert figures["accuracy_start"] == pytest.approx(accuracy(lambda g: g.prior))
    assert figures["accuracy_after_swarm"] == pytest.approx(accuracy(lambda g: rnn.predict(params, g).leaf_logits))
    assert figures["accuracy_after_swarm"] > figures["accuracy_start"] + 0.05
    assert figures["coverage_after_swarm"] > figures["coverage_start"]
    best = [line["best_fitness"] for line in history if line["stage"] == "swarm"]
    assert len(best) == 10
    assert best == sorted(best, reverse=True)


def test_misleading_training_images_cannot_lower_validation_accuracy():
    params, figures, _ = trained(train=[g._replace(counts=np.roll(g.counts, 1, axis=1)) for g in TRAIN])
    assert accuracy(lambda g: rnn.predict(params, g).leaf_logits) >= figures["accuracy_start"] - 1e-6


def test_the_swarm_undoes_a_bias_in_the_prior():
    biased = [g._replace(prior=g.prior + np.float32([1.5, 0, 0])) for g in GRAPHS]
    _, figures, _ = trained({"gradient.method": "none"}, biased[:24], biased[24:])
    assert figures["mean_iou_after_swarm"] > figures["mean_iou_before_swarm"] + 0.05


@pytest.mark.parametrize("stage", ["adam", "swarm"])
def test_an_interrupted_run_resumes_to_the_same_network(stage, tmp_path, monkeypatch):
    record = run.Run._record

    def interrupt(self, lines):
        if lines and (lines[0]["stage"], lines[0]["step"]) == (stage, 5):
            raise KeyboardInterrupt
        record(self, lines)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(run, "CHECKPOINT_SECONDS", 0)
        patch.setattr(run.Run, "_record", interrupt)
        trained(workdir=tmp_path)
    jax.tree.map(np.testing.assert_array_equal, trained(workdir=tmp_path)[:2], trained()[:2])


def test_another_seed_gives_another_network():
    assert not np.allclose(trained(seed=1)[0].leaf, trained()[0].leaf)


def test_no_validation_images_and_no_known_pixel_give_a_finite_network():
    blank = [g._replace(counts=0 * g.counts) for g in TRAIN]
    params, figures, _ = trained(train=blank, validation=[])
    assert all(np.isfinite(weights).all() for weights in params)
    assert set(figures.values()) == {0}


@pytest.mark.parametrize(
    "changes",
    [
        {"gradient.method": "lbfgs", "gradient.risk": "margin", "gradient.steps": 15, "pso.iterations": 0},
        {"gradient.method": "none", "pso.mode": "weights", "pso.images_per_step": 8, "pso.iterations": 40},
        {"gradient.method": "none", "pso.iterations": 0, "rnn.closed_form": True},
    ],
    ids=["lbfgs", "swarm", "closed form"],
)
def test_the_papers_network_learns_with_no_prior(changes):
    flat = [g._replace(prior=0 * g.prior) for g in GRAPHS]
    params, figures, _ = trained(changes | {"rnn.guided": False, "rnn.context": False}, flat[:24], flat[24:])
    assert accuracy(lambda g: rnn.predict(params, g).leaf_logits, flat[24:]) > figures["accuracy_start"] + 0.1


def test_the_swarm_improves_a_poor_tree():
    params = jax.device_get(rnn.init(jax.random.key(0), 6, 4, 3, guided=True))._replace(cues=np.zeros(5, np.float32))
    mode, stacked = network_steps.MODES["tree"], rnn.stack(TRAIN)
    state, best = jax.jit(swarm.init, static_argnums=3)(jax.random.key(0), *mode.start(params), 6), []
    fly = optim.compiled(network_steps.fly, ("mode", "mesh"), brief=True)
    for key in jax.random.split(jax.random.key(1), 4):
        state, info = fly(key, state, params, stacked, None, rnn.Objective(), swarm.Settings(4), "tree", None)
        best.append(state.best_fitness[0] if not best else info.best_fitness)  # the first particle starts at `params`
    assert best[-1] < best[0] - 0.02


def test_the_steps_lower_for_accelerators_at_full_precision():
    key, stacked, objective = jax.random.key(0), rnn.stack(TRAIN[:2]), rnn.Objective()
    schedule, mesh = network_steps.Schedule("adam", "merge", 10, 0.1, 0.1), optim.device_mesh()

    def both():
        params = rnn.init(key, 6, 4, 3, guided=True, context=True)
        state = swarm.init(key, params, 1.0, 2 * mesh.size)
        return (
            network_steps.descend(key, gradient.init(params, schedule.optimiser()), stacked, objective, schedule, mesh),
            network_steps.fly(key, state, params, stacked, True, objective, swarm.Settings(), "weights", mesh),
        )

    program = jax.export.export(jax.jit(lambda: jax.tree.leaves(both())), platforms=["cuda", "tpu"])().mlir_module()
    products = [line for line in program.splitlines() if "dot_general " in line]
    assert products
    assert all("HIGHEST" in line for line in products)


@pytest.mark.parametrize(
    ("name", "value"),
    [("pso.particles", 0), ("pso.iterations", -1), ("pso.mode", "all"), ("rnn.dropout", 1.0), ("rnn.kappa", np.nan)],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(InputError, match=name):
        trained({name: value})
