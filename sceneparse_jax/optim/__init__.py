"""Swarm and gradient steps over any pytree, a closed-form layer, and the devices they run on."""

from sceneparse_jax.optim import closed_form, gradient, swarm
from sceneparse_jax.runtime.devices import (
    chunk_size,
    compiled,
    describe_devices,
    device_mesh,
    map_chunks,
    map_devices,
    replicate,
    use_all_cores,
)

__all__ = [
    "chunk_size",
    "closed_form",
    "compiled",
    "describe_devices",
    "device_mesh",
    "gradient",
    "map_chunks",
    "map_devices",
    "replicate",
    "swarm",
    "use_all_cores",
]
