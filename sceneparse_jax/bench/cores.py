"""Work that is held to one core for each device. Within one process, XLA moves any device's work to any core."""

import multiprocessing
import os
import socket
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

import jax
import psutil
import threadpoolctl

from sceneparse_jax.runtime import hosts

Result = TypeVar("Result")


def free_cores() -> int:
    """How many cores `on_cores` can hold work to. Only Linux lets it, and only on a CPU does it matter."""
    return len(os.sched_getaffinity(0)) if jax.default_backend() == "cpu" and hasattr(os, "sched_setaffinity") else 0


def on_cores(count: int, function: Callable[..., Result], *arguments: Any) -> Result:
    """Calls `function` in `count` new processes, joined over loopback, each with one core as its device."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    with ProcessPoolExecutor(count, multiprocessing.get_context("spawn")) as pool:
        calls = [pool.submit(_held, address, count, number, function, *arguments) for number in range(count)]
        return [call.result() for call in calls][0]  # noqa: RUF015  # any of them may have failed


def _held(address: str, count: int, number: int, function: Callable[..., Result], *arguments: Any) -> Result:
    core = sorted(os.sched_getaffinity(0))[-1 - number]
    for thread in psutil.Process().threads():  # those that start later inherit it
        os.sched_setaffinity(thread.id, [core])
    threadpoolctl.threadpool_limits(1)
    jax.config.update("jax_num_cpu_devices", 1)
    jax.config.update("jax_enable_compilation_cache", False)
    if count > 1:
        hosts.join(address, count, number)
    result = function(*arguments)
    jax.distributed.shutdown()
    return result
