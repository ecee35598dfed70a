"""The swarm's own step on a cheap function, the sum of squares, beside pyswarms and evosax."""

import importlib.util
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np

from sceneparse_jax.bench.table import Row
from sceneparse_jax.data import Dataset
from sceneparse_jax.optim import swarm
from sceneparse_jax.runtime import devices

_INERTIA, _PULL = 0.6, 1.2

# Given the starting positions, a contender yields after each step its best fitness, and a call for that position.
Steps = Iterator[tuple[float, Callable[[], np.ndarray]]]


def run(data: Dataset | None, quick: bool) -> list[Row]:
    particles, dimensions, steps = (10, 100, 10) if quick else (100, 33_000, 30)
    start = np.random.default_rng(0).uniform(-1, 1, (particles, dimensions)).astype(np.float32)
    work = f"swarm step: {particles} particles, {dimensions:,} dimensions"
    rows = [_measure(work, "sceneparse", _ours(start), start, steps)]
    for name, peer in {"evosax": _evosax, "pyswarms": _pyswarms}.items():
        found = importlib.util.find_spec(name)
        rows.append(_measure(work, name, peer(start), start, steps) if found else Row(work, name, None, None, {}))
    return rows


def _measure(work: str, name: str, contender: Steps, start: np.ndarray, steps: int) -> Row:
    """Their random numbers differ, so each is held to a true report of a point better than any at the start."""
    seconds, held = [], []
    for _ in range(steps):
        began = time.perf_counter()
        fitness, position = next(contender)
        seconds.append(time.perf_counter() - began)
        held.append(sum(array.nbytes for array in jax.live_arrays()))
    if not (np.isclose(fitness, np.sum(position() ** 2), rtol=1e-3) and fitness < np.sum(start**2, axis=1).min()):
        raise RuntimeError(f"{name} did not lower the sum of squares")
    steady = float(np.median(seconds[2:]))
    figures: dict[str, float | str] = {"best fitness": fitness}
    if name == "pyswarms":
        return Row(work, name, steady, None, figures)
    return Row(work, name, steady, sum(seconds[:2]) - 2 * steady, figures | {"MB gained": (held[-1] - held[2]) / 1e6})


def _squares(position: jax.Array) -> jax.Array:
    return jnp.sum(position * position, axis=-1)


def _ours(start: np.ndarray) -> Steps:
    mesh, settings = devices.device_mesh(), swarm.Settings(1, _PULL, _PULL, _INERTIA, _INERTIA, max_speed=np.inf)

    def step(state: swarm.Swarm) -> tuple[swarm.Swarm, swarm.StepInfo]:
        return swarm.step(jax.random.fold_in(jax.random.key(0), state.iteration), state, _squares, settings, mesh=mesh)

    compiled = devices.compiled(step, donate=("state",))
    state = jax.jit(swarm.init, static_argnums=3)(jax.random.key(0), start[0], 1.0, len(start))
    state = swarm.distribute(state._replace(position=start.copy(), velocity=0 * start), len(start), mesh)
    while True:
        state, info = jax.block_until_ready(compiled(state))
        yield float(info.best_fitness), lambda leader=state.leader: np.asarray(leader)  # type: ignore[misc]


def _evosax(start: np.ndarray) -> Steps:
    """It draws two random numbers for each particle, where the others draw two for each coordinate."""
    from evosax.algorithms import PSO

    method, key = PSO(len(start), start[0]), jax.random.key(0)
    params = method.default_params.replace(inertia_coeff=_INERTIA, cognitive_coeff=_PULL, social_coeff=_PULL)

    def step(state: Any) -> Any:
        step_key = jax.random.fold_in(key, state.generation_counter)
        population, state = method.ask(step_key, state, params)
        return method.tell(step_key, population, _squares(population), state, params)[0]

    compiled = devices.compiled(step, donate=("state",))
    state = jax.tree.map(jnp.copy, method.init(key, start, _squares(jnp.asarray(start)), params))
    while True:
        state = jax.block_until_ready(compiled(state))
        yield float(state.best_fitness), lambda best=state.best_solution: np.asarray(best)  # type: ignore[misc]


def _pyswarms(start: np.ndarray) -> Steps:
    # Unless given a logging config, pyswarms takes over the root logger and writes report.log to the working folder.
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, LOG_CFG=f"{folder}/logging.yaml"):
        Path(os.environ["LOG_CFG"]).write_text("{version: 1, incremental: true}", encoding="utf-8")
        from pyswarms import backend

        star, limits = backend.topology.Star(), backend.handlers.VelocityHandler("unmodified")

    state = backend.Swarm(start.copy(), 0 * start, options={"w": _INERTIA, "c1": _PULL, "c2": _PULL})
    state.pbest_cost = np.full(len(start), np.inf)
    while True:
        state.current_cost = np.einsum("pd,pd->p", state.position, state.position)
        state.pbest_pos, state.pbest_cost = backend.compute_pbest(state)
        state.best_pos, state.best_cost = star.compute_gbest(state)
        state.velocity = star.compute_velocity(state, None, limits)
        state.position = state.position + state.velocity
        yield float(state.best_cost), lambda: state.best_pos
