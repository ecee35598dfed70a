"""The swarm's fitness at the paper's sizes: beside NumPy and dense JAX, and on one device beside all of them."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh

from sceneparse_jax import optim, regions, rnn
from sceneparse_jax.bench.swarm_peers import dense_margin, numpy_margin
from sceneparse_jax.bench.table import Row
from sceneparse_jax.data import Dataset, generate_scenes
from sceneparse_jax.optim import swarm
from sceneparse_jax.pipeline import network_steps

_FEATURES = 119
_KAPPA = 0.05
_OBJECTIVE = rnn.Objective(_KAPPA)


class _Timing(NamedTuple):
    result: Any
    seconds: float
    cores: float  # how many were busy
    compile_seconds: float


def run(data: Dataset | None, quick: bool) -> list[Row]:
    images, count, hidden, particles = (2, 24, 8, 4) if quick else (16, 128, 100, 100)
    graphs = _graphs(data or generate_scenes(images, seed=0, size=(60, 80) if quick else (240, 320)), images, count)
    key = jax.random.key(0)
    params = rnn.init(key, _FEATURES, hidden, graphs[0].counts.shape[1])
    state = jax.jit(swarm.init, static_argnums=3)(key, *network_steps.MODES["weights"].start(params), particles)
    return _fitness_rows(jax.device_get(state.position), graphs) + _device_rows(jax.device_get(state), graphs)


def _graphs(data: Dataset, images: int, count: int) -> list[rnn.Graph]:
    """True regions and classes. The features are a random layer on colour and place: their values cost no time."""
    projection = np.random.default_rng(0).normal(size=(5, _FEATURES))
    graphs = []
    for example in data.examples[:images]:
        image, mask = example.read()
        cut = regions.superpixels(image, "felzenszwalb", count)
        geometry = regions.describe(cut)
        values = regions.region_means(cut, np.dstack([image / 255, *np.indices(cut.shape) / max(cut.shape)]))
        counts = regions.class_counts(cut, mask, len(data.classes))
        graphs.append(rnn.make_graph(np.tanh((2 * values - 1) @ projection), geometry.adjacency, geometry.area, counts))
    return graphs


def _fitness_rows(positions: rnn.Params, graphs: list[rnn.Graph]) -> list[Row]:
    """The peers score only the first few particles, and their time is scaled up to all."""
    stacked, particles, few = rnn.stack(graphs), len(positions.score), 4
    some = jax.tree.map(lambda x: x[:few], positions)
    ours = _time(optim.compiled(_risks), positions, stacked)
    dense = _time(optim.compiled(_dense_margins), some, stacked)
    each = [rnn.Params(*weights) for weights in zip(*some, strict=True)]
    plain = _time(lambda: np.array([[numpy_margin(p, graph, _KAPPA) for graph in graphs] for p in each]))

    for peer in (plain, dense):
        # Rounding can swap two merges that nearly tie, and the rest of that tree then differs.
        if np.isclose(ours.result.tree[:few], peer.result, rtol=0.01, atol=1e-5).mean() < 0.9:
            raise RuntimeError("the parses disagree on the risk")

    def row(name: str, timing: _Timing, scored: int, compiles: bool = True) -> Row:
        per_particle = timing.seconds * (max(timing.cores, 1) if compiles else 1) / scored
        figures: dict[str, float | str] = {
            "trees per core-second": 2 * len(graphs) / per_particle,
            "times NumPy": plain.seconds / few / per_particle,
        }
        work = f"swarm fitness: {particles} particles, {len(graphs)} images of {np.mean(stacked.size):.0f} regions"
        return Row(
            work, name, timing.seconds * particles / scored, timing.compile_seconds if compiles else None, figures
        )

    return [row("sceneparse", ours, particles), row("dense JAX", dense, few), row("NumPy", plain, few, False)]


def _risks(positions: rnn.Params, graphs: rnn.Graph) -> rnn.Risk:
    chunk = network_steps.at_once(jax.tree.map(lambda x: x[0], positions), graphs, 2 * len(graphs.size))
    return optim.map_devices(
        lambda graphs, params: network_steps.risks(params, graphs, _OBJECTIVE),
        graphs,
        positions,
        chunk,
        optim.device_mesh(),
    )


def _dense_margins(positions: rnn.Params, graphs: rnn.Graph) -> jax.Array:
    return jax.lax.map(lambda p: jax.vmap(lambda graph: dense_margin(p, graph, _KAPPA))(graphs), positions)


def _device_rows(state: swarm.Swarm, graphs: list[rnn.Graph]) -> list[Row]:
    fly, particles, everything = (
        optim.compiled(network_steps.fly, ("mode", "mesh")),
        len(state.real),
        optim.device_mesh(),
    )
    timings = {}
    for mesh in dict.fromkeys([Mesh(everything.devices[:1], everything.axis_names), everything]):
        arguments = swarm.distribute(state, particles, mesh), state.leader, optim.replicate(rnn.stack(graphs), mesh)
        timings[mesh.size] = _time(
            fly, jax.random.key(0), *arguments, None, _OBJECTIVE, swarm.Settings(), "weights", mesh
        )
    one = timings[1]
    if not np.isclose(timings[everything.size].result[1].mean_fitness, one.result[1].mean_fitness, rtol=1e-3):
        raise RuntimeError("the swarm differs between numbers of devices")
    work = f"swarm iteration: {particles} particles, {len(graphs)} images"
    return [
        Row(
            work,
            f"{size} × {jax.default_backend()}",
            t.seconds,
            t.compile_seconds,
            {"times one device": one.seconds / t.seconds, "cores busy": t.cores},
        )
        for size, t in timings.items()
    ]


def _time(function: Callable, *arguments: Any) -> _Timing:
    """The faster of two calls after a first, whose extra time is counted as compilation."""
    runs = []
    for _ in range(3):
        wall, cpu = time.perf_counter(), time.process_time()
        result = jax.block_until_ready(function(*arguments))
        runs.append((time.perf_counter() - wall, time.process_time() - cpu))
    seconds, busy = min(runs[1:])
    return _Timing(result, seconds, busy / seconds, max(runs[0][0] - seconds, 0))
