"""A small network from a cell's features to class scores. S samples, C channels, K classes."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh
from jaxtyping import Array, Float, Key
from tqdm.auto import tqdm, trange

from sceneparse_jax.buckets import pad_to
from sceneparse_jax.optim import closed_form, map_devices

BATCH = 512
STEPS_PER_CALL = 25

_PROBE = 4096  # samples in the estimate of the inputs' scale, and in one batch of the closed form
_RIDGE = 0.01
_DAMPING = 0.4  # the closed form takes the classes for Gaussians, which makes its logits too sure


class Head(NamedTuple):
    mean: Float[Array, " C"]
    scale: Float[Array, " C"]
    hidden: Float[Array, "C H"]
    hidden_bias: Float[Array, " H"]
    output: Float[Array, "H K"]
    output_bias: Float[Array, " K"]


class Settings(NamedTuple):
    hidden: int = 192
    learning_rate: float = 2e-3
    weight_decay: float = 0.1
    noise: float = 1.0  # added to the standardised inputs in training


@jax.jit
def log_probabilities(head: Head, features: Float[Array, "*S C"]) -> Float[Array, "*S K"]:
    return _forward(head, _standard(head, features))


def fit(
    key: Key[Array, ""],
    features: Float[np.ndarray, "S C"],
    shares: Float[np.ndarray, "S K"],
    rows: np.ndarray,
    steps: int,
    settings: Settings,
    mesh: Mesh | None = None,
) -> Head:
    """Trains on `rows` of the samples. They stay on the host, and go to the devices a few batches at a time."""
    start_key, order_key, noise_key = jax.random.split(key, 3)
    generator = np.random.default_rng(np.asarray(jax.random.key_data(order_key)))
    head = _start(start_key, features[generator.choice(rows, _PROBE)], settings.hidden, shares.shape[1])
    calls = -(-steps // STEPS_PER_CALL)
    order = np.resize(generator.permutation(rows), (calls, STEPS_PER_CALL, BATCH))
    progress = np.linspace(0, 1, calls * STEPS_PER_CALL, dtype=np.float32).reshape(calls, -1)
    rates = settings.learning_rate * np.minimum(progress / 0.05, (1 - progress) / 0.95)
    moments = optax.scale_by_adam().init(head)
    for call, batches in enumerate(tqdm(order, "cell scorer", unit_scale=STEPS_PER_CALL, disable=None, leave=False)):
        inputs = (features[batches], shares[batches], rates[call])
        head, moments = _steps(jax.random.fold_in(noise_key, call), head, moments, inputs, settings, mesh)
        jax.block_until_ready(head)  # or the batches would queue up in memory
    return head


def solve(
    key: Key[Array, ""],
    features: Float[np.ndarray, "S C"],
    shares: Float[np.ndarray, "S K"],
    rows: np.ndarray,
    hidden: int,
) -> Head:
    """Trains with no gradient: the hidden layer stays random, and the output layer is solved in closed form."""
    head = _start(key, features[rows[:: -(-len(rows) // _PROBE)]], hidden, shares.shape[1])

    def moments(first: int) -> closed_form.Moments:
        batch = (pad_to(x[rows[first : first + _PROBE]], (_PROBE,)) for x in (features, shares))
        return jax.device_get(_moments(head, *batch))

    each = map(moments, trange(0, len(rows), _PROBE, desc="cell scorer", disable=None, leave=False))
    output, bias = closed_form.solve(functools.reduce(functools.partial(jax.tree.map, np.add), each), _RIDGE)
    return head._replace(output=_DAMPING * output, output_bias=_DAMPING * bias)


def _start(key: Key[Array, ""], probe: Float[np.ndarray, "S C"], hidden: int, classes: int) -> Head:
    """A random hidden layer, on inputs that are standardised as in `probe`."""
    probe, channels = probe.astype(np.float32), probe.shape[1]
    return Head(
        mean=jnp.asarray(probe.mean(0)),
        scale=jnp.asarray(1 / (probe.std(0) + 0.01)),
        hidden=jax.random.normal(key, (channels, hidden)) / channels**0.5,
        hidden_bias=jnp.zeros(hidden),
        output=jnp.zeros((hidden, classes)),
        output_bias=jnp.zeros(classes),
    )


def _standard(head: Head, features: Float[Array, "*S C"]) -> Float[Array, "*S C"]:
    return (features - head.mean) * head.scale


def _hidden(head: Head, standard: Float[Array, "*S C"]) -> Float[Array, "*S H"]:
    return jax.nn.relu(standard @ head.hidden + head.hidden_bias)


def _forward(head: Head, standard: Float[Array, "*S C"]) -> Float[Array, "*S K"]:
    return jax.nn.log_softmax(_hidden(head, standard) @ head.output + head.output_bias)


@jax.jit
def _moments(head: Head, features: Float[Array, "S C"], shares: Float[Array, "S K"]) -> closed_form.Moments:
    return closed_form.moments(_hidden(head, _standard(head, features)), shares)


@functools.partial(jax.jit, static_argnames=("settings", "mesh"))
def _steps(
    key: Key[Array, ""],
    head: Head,
    moments: optax.OptState,
    inputs: tuple[Array, ...],
    settings: Settings,
    mesh: Mesh | None = None,
) -> tuple[Head, optax.OptState]:
    # Batches differ from step to step, so one draw of noise serves them all at a fraction of the cost.
    noise = settings.noise * 3**0.5 * jax.random.uniform(key, inputs[0].shape[1:], minval=-1)

    def loss(head: Head, sample: tuple[Array, Array]) -> Array:
        standard, shares = sample
        return -(shares * _forward(head, standard)).sum()

    def step(carry: tuple[Head, optax.OptState], batch: tuple[Array, ...]) -> tuple[tuple[Head, optax.OptState], None]:
        head, moments = carry
        features, shares, rate = batch
        samples = _standard(head, features) + noise, shares
        gradient = jax.grad(lambda head: map_devices(loss, head, samples, BATCH, mesh).mean())(head)
        update, moments = optax.scale_by_adam().update(gradient, moments)
        moved = jax.tree.map(lambda weight, up: weight - rate * (up + settings.weight_decay * weight), head, update)
        return (moved._replace(mean=head.mean, scale=head.scale), moments), None

    return jax.lax.scan(step, (head, moments), inputs)[0]
