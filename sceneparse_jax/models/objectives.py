"""The steps of the network's training. Each is a pure function of B stacked graphs, to `jit` or to `vmap`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, PyTree

from sceneparse_jax import optim, rnn
from sceneparse_jax.optim import gradient, swarm
from sceneparse_jax.rnn import Graph, Objective, Params, Quality

TRUSTS = (0.0, 0.25, 0.5, 0.75, 1.0)


class Seen(NamedTuple):
    """What a network made of B images: enough to judge other weights for its labels without parsing again."""

    prior: Float[Array, "B N K"]
    correction: Float[Array, "B N K"]  # what the network adds to the prior
    counts: Float[Array, "B N K"]
    coverage: Float[Array, " B"]

    def quality(self, trust: ArrayLike = 1.0, offsets: ArrayLike = 0.0) -> Quality:
        return rnn.quality(self.prior + trust * self.correction + offsets, self.coverage, self.counts)


def see(params: Params, graphs: Graph, mesh: Mesh | None = None) -> Seen:
    logits, coverage = optim.map_devices(rnn.observe, params, graphs, at_once(params, graphs), mesh)
    return Seen(jnp.asarray(graphs.prior), logits - graphs.prior, jnp.asarray(graphs.counts), coverage)


def judge(seen: Seen) -> Quality:
    """The quality at each of `TRUSTS`."""
    return jax.lax.map(seen.quality, jnp.array(TRUSTS))


def closed_form(params: Params, graphs: Graph) -> Params:
    return rnn.solve_labels(params, jax.vmap(rnn.leaf_vectors, (None, 0))(params, graphs), jnp.asarray(graphs.counts))


class Schedule(NamedTuple):
    method: str
    risk: str
    steps: int
    learning_rate: float
    dropout: float

    def optimiser(self) -> optax.GradientTransformation:
        return gradient.lbfgs() if self.method == "lbfgs" else gradient.adamw(self.learning_rate, self.steps)


def descend(
    key: PRNGKeyArray,
    descent: gradient.Descent,
    graphs: Graph,
    objective: Objective,
    schedule: Schedule,
    mesh: Mesh | None,
) -> tuple[gradient.Descent, gradient.StepInfo]:
    """One gradient step on the risk, with the images split over the devices."""
    if schedule.dropout:
        images, regions, features = graphs.features.shape
        chance, _ = swarm.uniform_pairs(jax.random.bits(key, (images, 2), jnp.uint32), (regions, features))
        graphs = graphs._replace(features=graphs.features * (chance > schedule.dropout) / (1 - schedule.dropout))

    def risk(shared: tuple[Params, Objective], graph: Graph) -> rnn.Risk:
        return rnn.RISKS[schedule.risk](shared[0], graph, shared[1])

    def loss(params: Params) -> Array:
        # L-BFGS takes every image at once: parsing each twice keeps its memory at one chunk's.
        each = jax.checkpoint(risk) if schedule.method == "lbfgs" else risk
        losses = optim.map_devices(each, (params, objective), graphs, at_once(params, graphs, 2), mesh)
        return rnn.total(losses, params, objective)

    return gradient.step(descent, loss, schedule.optimiser())


def risks(params: Params, graphs: Graph, objective: Objective) -> rnn.Risk:
    """The paper's risk of each image, which its swarm minimises."""
    return optim.map_chunks(lambda g: rnn.margin_risk(params, g, objective), graphs, at_once(params, graphs, 2))


class Mode(NamedTuple):
    """What a swarm searches."""

    start: Callable[[Params], tuple[PyTree, PyTree]]  # the particles' centre, and their spread
    network: Callable[[Params, PyTree], Params]  # the network that a position stands for
    fitness: Callable[[Params, PyTree, Any, Objective], Array]  # of a position, on graphs or on what was `Seen` of them


def _weights_start(params: Params) -> tuple[Params, Params]:
    inputs = [max(weights.shape[-2], 1) if weights.ndim > 1 else len(params.score) for weights in params]
    return params, Params(*(count**-0.5 for count in inputs))


def _reweighted(params: Params, position: tuple[Array, Array]) -> Params:
    return params._replace(score=position[0] * params.score, cues=position[1])


def _shifted(params: Params, position: tuple[Array, Array]) -> Params:
    params = rnn.trusted(params, position[0])
    return params._replace(label_bias=params.label_bias + position[1])


MODES = {
    # The trust in the network's labels and an offset for each class, against accuracy and mean IoU.
    "labels": Mode(
        lambda params: ((np.float32(1), 0 * params.label_bias), 0.5),
        _shifted,
        lambda params, position, seen, objective: -seen.quality(*position).merit,
    ),
    # The weights of the network's merge score and of each cue, against coverage too.
    "tree": Mode(
        lambda params: ((np.float32(1), params.cues), 0.5),
        _reweighted,
        lambda params, position, graphs, objective: -see(_reweighted(params, position), graphs).quality().merit,
    ),
    # Every weight, against the risk: the paper's swarm.
    "weights": Mode(
        _weights_start,
        lambda params, position: position,
        lambda params, position, graphs, objective: rnn.total(risks(position, graphs, objective), position, objective),
    ),
}


def fly(
    key: PRNGKeyArray,
    state: swarm.Swarm,
    params: Params,
    batch: Graph | Seen,
    rescore: ArrayLike | None,
    objective: Objective,
    settings: swarm.Settings,
    mode: str,
    mesh: Mesh | None,
) -> tuple[swarm.Swarm, swarm.StepInfo]:
    """One iteration of the swarm, with the particles split over the devices."""

    def score(position: PyTree) -> Array:
        return MODES[mode].fitness(params, position, batch, objective)

    chunk = at_once(params, batch, 2 * len(batch.counts))
    return swarm.step(key, state, score, settings, rescore=rescore, chunk=chunk, mesh=mesh)


def at_once(params: Params, batch: Graph | Seen, trees_each: int = 1) -> int:
    """How many items of `trees_each` trees to work on at once."""
    regions, classes = batch.counts.shape[1:]
    return optim.chunk_size(trees_each * rnn.footprint(regions, len(params.score), classes))
