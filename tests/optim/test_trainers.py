"""One contract for every trainer, then the swarm against the paper's equations."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from sceneparse_jax import optim
from sceneparse_jax.optim import gradient, swarm

KEY, STEPS = jax.random.key(0), 150
START = {"matrix": np.zeros((2, 2), np.float32), "pair": (np.float32(0), np.zeros(0, np.float32))}
TARGET = {"matrix": np.float32([[0.5, -0.3], [0.2, 0.8]]), "pair": (np.float32(-0.6), np.zeros(0, np.float32))}
new_swarm = functools.partial(optim.compiled(swarm.init, ("particles",), brief=True), KEY)


def bowl(params, wall):
    """Least at TARGET, and NaN where the first coordinate passes `wall`."""
    squares = jax.tree.map(lambda x, target: jnp.sum((x - target) ** 2), params, TARGET)
    return sum(jax.tree.leaves(squares)) + 0 * jnp.sqrt(wall - params["matrix"][0, 0])


@functools.cache
def trainer(name):
    """Its first state, its compiled step, how to read its answer, and a list that grows with each trace."""
    optimiser, traces = gradient.lbfgs() if name == "lbfgs" else gradient.adamw(0.1, STEPS), []

    def step(state, wall):
        traces.append(name)
        loss = functools.partial(bowl, wall=wall)
        if name != "swarm":
            return gradient.step(state, loss, optimiser)[0]
        return swarm.step(jax.random.fold_in(KEY, state.iteration), state, loss, swarm.Settings(STEPS, 1.5, 1.5))[0]

    if name == "swarm":
        return new_swarm(START, 1.0, 20), optim.compiled(step, brief=True), lambda state: state.leader, traces
    first = optim.compiled(gradient.init, ("optimiser",), brief=True)(START, optimiser)
    return first, optim.compiled(step, brief=True), lambda state: state.params, traces


def train(name, wall=np.float32(100), through_host=False):  # noqa: B008
    state, step, answer, _ = trainer(name)
    for _ in range(STEPS):
        state = step(jax.device_put(jax.device_get(state)) if through_host else state, wall)
    return answer(state)


@pytest.mark.parametrize("name", ["swarm", "adamw", "lbfgs"])
class TestEveryTrainer:
    def test_finds_the_minimum_and_compiles_once(self, name):
        jax.tree.map(functools.partial(np.testing.assert_allclose, atol=0.01), train(name), TARGET)
        assert trainer(name)[3] == [name]

    def test_its_state_is_all_in_its_arrays(self, name):
        jax.tree.map(np.testing.assert_array_equal, train(name), train(name, through_host=True))

    def test_nan_never_reaches_the_answer(self, name):
        found = train(name, wall=np.float32(0.3))
        assert bowl(found, 100) < bowl(START, 100)


@pytest.mark.parametrize("power", [1.0, 2.5])
def test_inertia_follows_the_papers_curve(power):
    t, high, low = np.arange(501), 0.95, 0.4
    early = np.abs(1 - t / 250) ** power * (high - low) / 2 + (high + low) / 2
    late = (1 - (t - 250) / 250) ** (1 / power) * (high - low) / 2 + low
    found = jax.jit(swarm.inertia)(t, swarm.Settings(inertia_power=power))
    np.testing.assert_allclose(found, np.where(t <= 250, early, late), atol=1e-5)
    np.testing.assert_allclose(np.asarray(found)[[0, 250, 500]], [high, 0.675, low], atol=1e-4)


@pytest.mark.parametrize("chunk", [1, 3, None])
def test_the_step_matches_numpy_as_the_fitness_changes(chunk):
    settings = swarm.Settings(6, c1=1.3, c2=1.9, inertia_start=0.7, inertia_end=0.7, max_speed=0.4)

    def step(key, state, target, rescore):
        moved = swarm.step(key, state, lambda x: jnp.abs(x - target).sum(), settings, rescore=rescore, chunk=chunk)
        return *moved, swarm.draw(key, jnp.arange(7), state.leader)

    state = new_swarm(np.zeros(5, np.float32), 2.0, 7)
    x, v, own = (np.array(part) for part in state[:3])
    for index, target in enumerate([1.0, 1.0, 1.0, -1.0, -1.0, -1.0]):
        state, info, (r1, r2) = optim.compiled(step, brief=True)(jax.random.key(index), state, target, index == 3)
        own = np.where((np.abs(x - target).sum(1) < np.abs(own - target).sum(1))[:, None], x, own)
        best = np.abs(own - target).sum(1)
        v = np.clip(0.7 * v + 1.3 * np.array(r1) * (own - x) + 1.9 * np.array(r2) * (own[best.argmin()] - x), -0.8, 0.8)
        x = x + v
        for found, expected in zip((*state[:4], info.best_fitness), (x, v, own, best, best.min()), strict=True):
            np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("bad", [np.nan, -np.inf, np.inf])
def test_a_fitness_that_is_not_finite_never_wins(bad):
    state = new_swarm(np.zeros(5, np.float32), 2.0, 7)
    step = jax.jit(lambda: swarm.step(KEY, state, lambda x: jnp.where(x[0] >= 0, bad, x[0]), swarm.Settings()))
    moved, info = step()
    assert info.best_fitness == moved.leader[0] == state.position[:, 0].min() < 0


def test_random_numbers_are_uniform_and_unrelated():
    first, second = map(np.asarray, jax.jit(swarm.draw)(KEY, np.arange(20), np.zeros(5000)))
    assert min(stats.kstest(numbers.ravel(), "uniform").pvalue for numbers in (first, second)) > 0.001
    rows = np.concatenate([first[:, 1:], second[:, 1:], first[:, :-1]])
    assert np.abs(np.corrcoef(rows) - np.eye(60)).max() < 5 / 5000**0.5


def test_a_sweep_of_coefficients_is_a_vmap():
    state = new_swarm(np.zeros(5, np.float32), 2.0, 7)

    def moved(c2, inertia):
        return swarm.step(KEY, state, jnp.sum, swarm.Settings(c2=c2, inertia_start=inertia, max_speed=9.0))[0].position

    pairs = np.float32([[0.5, 0.9], [2.0, 0.4]])
    together = jax.jit(jax.vmap(moved))(*pairs.T)
    np.testing.assert_allclose(together, [jax.jit(moved)(*pair) for pair in pairs], atol=1e-5)
    assert np.abs(together[0] - together[1]).max() > 0.1
