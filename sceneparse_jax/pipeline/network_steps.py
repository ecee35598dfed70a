"""The steps of the network's training. Each is a pure function of stacked graphs, to `jit` or to `vmap`."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.sharding import Mesh
from jaxtyping import Array, ArrayLike, Float, Key, PyTree

from sceneparse_jax import optim, rnn
from sceneparse_jax.optim import gradient, swarm
from sceneparse_jax.rnn import Graph, Objective, Params, Quality

TRUSTS = (0.0, 0.25, 0.5, 0.75, 1.0)


class Schedule(NamedTuple):
    method: str
    steps: int
    learning_rate: float
    dropout: float

    def optimiser(self) -> optax.GradientTransformation:
        return gradient.lbfgs() if self.method == "lbfgs" else gradient.adamw(self.learning_rate, self.steps)


class Tuning(NamedTuple):
    """The small subspace that a swarm searches around a trained network. All zeros leaves the network as it is."""

    cues: Float[Array, " cues"]
    score: Float[Array, ""]  # the change in the weight of the network's own merge score


def judge(params: Params, graphs: Graph, mesh: Mesh) -> Quality:
    """The network's quality at each of `TRUSTS`."""
    logits, coverages = optim.map_devices(rnn.observe, params, graphs, _trees_at_once(params, graphs), mesh)
    at_trust = lambda trust: rnn.quality(graphs.prior + trust * (logits - graphs.prior), coverages, graphs.counts)  # noqa: E731
    return jax.lax.map(at_trust, jnp.array(TRUSTS))


def descend(
    key: Key, descent: gradient.Descent, graphs: Graph, objective: Objective, schedule: Schedule, mesh: Mesh
) -> tuple[gradient.Descent, gradient.StepInfo]:
    """One gradient step on the risk, with the images split over the devices."""
    if schedule.dropout:
        images, regions, features = graphs.features.shape
        chance, _ = swarm.uniform_pairs(jax.random.bits(key, (images, 2), jnp.uint32), (regions, features))
        graphs = graphs._replace(features=graphs.features * (chance > schedule.dropout) / (1 - schedule.dropout))

    def risk(params: Params, graph: Graph) -> rnn.Risk:
        return rnn.risk(params, graph, objective.kappa)

    def loss(params: Params) -> Array:
        # L-BFGS takes every image at once: parsing each twice keeps its memory at one chunk's.
        each = jax.checkpoint(risk) if schedule.method == "lbfgs" else risk
        return rnn.total(
            optim.map_devices(each, params, graphs, _trees_at_once(params, graphs, 2), mesh), params, objective
        )

    return gradient.step(descent, loss, schedule.optimiser())


def fitness(params: Params, graphs: Graph, objective: Objective) -> Float[Array, ""]:
    """The paper's fitness of one particle: the regularised risk of its greedy trees."""
    chunk = _trees_at_once(params, graphs, 2)
    return rnn.total(
        optim.map_chunks(lambda graph: rnn.risk(params, graph, objective.kappa), graphs, chunk), params, objective
    )


def tuned(params: Params, tuning: Tuning) -> Params:
    return params._replace(cues=params.cues + tuning.cues, score=params.score * (1 + tuning.score))


def search_space(params: Params, mode: str) -> tuple[PyTree, PyTree]:
    """Where the swarm starts, and how far it spreads in each coordinate."""
    if mode == "tune":
        return Tuning(jnp.zeros_like(params.cues), jnp.float32(0)), 1.0
    spreads = [1 / max(weights.shape[-2] if weights.ndim > 1 else len(params.score), 1) ** 0.5 for weights in params]
    return params, Params(*spreads)


def fly(
    key: Key,
    state: swarm.Swarm,
    params: Params,
    graphs: Graph,
    rescore: ArrayLike,
    objective: Objective,
    settings: swarm.Settings,
    mode: str,
    mesh: Mesh | None,
) -> tuple[swarm.Swarm, swarm.StepInfo]:
    """One iteration of the swarm, with the particles split over the devices.

    In mode "weights" a particle is a whole network and the fitness is the paper's. In mode "tune" it is a `Tuning`
    of `params`, and the fitness is the merit itself, negated.
    """

    def score(position: PyTree) -> Array:
        if mode == "weights":
            return fitness(position, graphs, objective)
        candidate = tuned(params, position)
        seen = optim.map_chunks(lambda graph: rnn.observe(candidate, graph), graphs, _trees_at_once(params, graphs))
        return -rnn.quality(*seen, graphs.counts).merit

    chunk = _trees_at_once(params, graphs, 2 * len(graphs.size))
    return swarm.step(key, state, score, settings, rescore=rescore, chunk=chunk, mesh=mesh)


@jax.jit
def closed_form(params: Params, graphs: Graph) -> Params:
    return rnn.solve_labels(params, jax.vmap(rnn.leaf_vectors, (None, 0))(params, graphs), graphs.counts)


def _trees_at_once(params: Params, graphs: Graph, trees_each: int = 1) -> int:
    return optim.chunk_size(trees_each * rnn.footprint(params, graphs))
