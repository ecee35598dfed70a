"""Several processes as one run. All of them run the same code, and the first one writes.

Every process must call these in the same order. With one process, each does the obvious thing.
"""

import hashlib
import json
import os
import re
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jaxtyping import PyTree

from sceneparse_jax.errors import InputError
from sceneparse_jax.runtime import devices

_MESSAGE_BYTES = 1024


def join(coordinator: str, processes: int, process_id: int) -> None:
    """Waits for all processes. Call it before any work with JAX. The first listens on `coordinator`, and only there."""
    if not ((port := re.fullmatch(r".+:(\d{1,5})", coordinator)) and 0 < int(port[1]) < 2**16):
        raise InputError(
            f"--coordinator is {coordinator!r}. Give the first process's host and a port, as in node1:8476."
        )
    if not 0 <= process_id < processes:
        raise InputError(f"--process_id is {process_id}. Number the {processes} processes from 0.")
    jax.distributed.initialize(
        coordinator, processes, process_id, cluster_detection_method="deactivate", coordinator_bind_address=coordinator
    )
    _connect()


def join_slurm() -> None:
    """Joins the tasks that `srun` started. Each takes one GPU."""
    if "SLURM_STEP_NODELIST" not in os.environ:
        raise InputError("--slurm joins the tasks that srun starts, and this is not one. Put srun before the command.")
    jax.distributed.initialize(cluster_detection_method="slurm")
    _connect()


def lost_contact(error: Exception) -> bool:
    """Whether an error comes from the link to another process. JAX gives those no type of their own."""
    return not _alone() and bool(re.search(r"gloo.*(closed|reset|broken pipe)|nccl.*remote", str(error), re.IGNORECASE))


def is_first() -> bool:
    return _alone() or jax.process_index() == 0


def on_first(action: Callable[[], Any]) -> None:
    """The first process acts and the others wait. If it is refused, all are."""
    if _alone():
        action()
        return
    message = b""
    try:
        if is_first():
            action()
    except (InputError, OSError) as error:
        message = str(error).encode(errors="replace")
    sent = np.frombuffer(message[:_MESSAGE_BYTES].ljust(_MESSAGE_BYTES), np.uint8)
    if refusal := _from_each(sent)[0].tobytes().decode(errors="replace").strip():
        raise InputError(refusal)


def agree(choice: bool) -> bool:
    """The first process's choice, for one that rests on a clock or a file and so may differ."""
    return choice if _alone() else bool(_from_each(np.array([choice]))[0, 0])


def require_same(value: Any, problem: str) -> None:
    """Refuses, in every process, a JSON value that differs between them."""
    if not _alone():
        digests = _from_each(np.frombuffer(hashlib.sha256(json.dumps(value).encode()).digest(), np.uint8))
        if (digests != digests[0]).any():
            raise InputError(problem)


def fetch(tree: PyTree) -> PyTree:
    """`jax.device_get`, also for arrays of which other processes hold parts."""

    def whole(leaf: Any) -> Any:
        spread = isinstance(leaf, jax.Array) and not (leaf.is_fully_addressable or leaf.is_fully_replicated)
        return multihost_utils.process_allgather(leaf, tiled=True) if spread else leaf

    return jax.device_get(jax.tree.map(whole, tree))


def _connect() -> None:
    """Opens the links between all devices now. Later the hosts may be further apart than a link waits to open."""
    mesh = devices.device_mesh()
    total = jax.shard_map(
        lambda x: jax.lax.psum(x, devices.AXIS), mesh=mesh, in_specs=devices.SPLIT, out_specs=devices.WHOLE
    )
    jax.block_until_ready(jax.jit(total)(np.ones(mesh.size)))
    agree(True)


def _alone() -> bool:
    return not jax.distributed.is_initialized()


def _from_each(array: np.ndarray) -> np.ndarray:
    return multihost_utils.process_allgather(array)
