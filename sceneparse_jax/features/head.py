"""A small network from a cell's features to class scores. S samples, C channels, K classes."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Key
from tqdm.auto import tqdm

BATCH = 512
STEPS_PER_CALL = 25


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
    return _forward(head, (features - head.mean) * head.scale)


def fit(
    key: Key[Array, ""],
    features: Float[np.ndarray, "S C"],
    shares: Float[np.ndarray, "S K"],
    rows: np.ndarray,
    steps: int,
    settings: Settings,
) -> Head:
    """Trains on `rows` of the samples. They stay on the host and go to the device a few batches at a time."""
    start_key, order_key, noise_key = jax.random.split(key, 3)
    generator = np.random.default_rng(np.asarray(jax.random.key_data(order_key)))
    probe = features[generator.choice(rows, 4096)].astype(np.float32)
    channels, classes = features.shape[1], shares.shape[1]
    head = Head(
        mean=jnp.asarray(probe.mean(0)),
        scale=jnp.asarray(1 / (probe.std(0) + 0.01)),
        hidden=jax.random.normal(start_key, (channels, settings.hidden)) / channels**0.5,
        hidden_bias=jnp.zeros(settings.hidden),
        output=jnp.zeros((settings.hidden, classes)),
        output_bias=jnp.zeros(classes),
    )
    calls = -(-steps // STEPS_PER_CALL)
    order = np.resize(generator.permutation(rows), (calls, STEPS_PER_CALL, BATCH))
    progress = np.linspace(0, 1, calls * STEPS_PER_CALL, dtype=np.float32).reshape(calls, -1)
    rates = settings.learning_rate * np.minimum(progress / 0.05, (1 - progress) / 0.95)
    moments = optax.scale_by_adam().init(head)
    for call, batches in enumerate(tqdm(order, "cell scorer", unit_scale=STEPS_PER_CALL, disable=None, leave=False)):
        inputs = (features[batches], shares[batches], rates[call])
        head, moments = _steps(jax.random.fold_in(noise_key, call), head, moments, inputs, settings)
        jax.block_until_ready(head)  # or the batches would queue up in memory
    return head


def _forward(head: Head, standard: Float[Array, "*S C"]) -> Float[Array, "*S K"]:
    hidden = jax.nn.relu(standard @ head.hidden + head.hidden_bias)
    return jax.nn.log_softmax(hidden @ head.output + head.output_bias)


@functools.partial(jax.jit, static_argnames="settings")
def _steps(
    key: Key[Array, ""], head: Head, moments: optax.OptState, inputs: tuple[Array, ...], settings: Settings
) -> tuple[Head, optax.OptState]:
    # Batches differ from step to step, so one draw of noise serves them all at a fraction of the cost.
    noise = settings.noise * 3**0.5 * jax.random.uniform(key, inputs[0].shape[1:], minval=-1)

    def step(carry: tuple[Head, optax.OptState], batch: tuple[Array, ...]) -> tuple[tuple[Head, optax.OptState], None]:
        head, moments = carry
        features, shares, rate = batch
        standard = (features - head.mean) * head.scale + noise
        gradient = jax.grad(lambda head: -(shares * _forward(head, standard)).sum(-1).mean())(head)
        update, moments = optax.scale_by_adam().update(gradient, moments)
        moved = jax.tree.map(lambda weight, up: weight - rate * (up + settings.weight_decay * weight), head, update)
        return (moved._replace(mean=head.mean, scale=head.scale), moments), None

    return jax.lax.scan(step, (head, moments), inputs)[0]
