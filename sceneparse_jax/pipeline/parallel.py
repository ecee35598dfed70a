"""Per-image work on all cores, and on all of this host's accelerators."""

import collections
import itertools
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import joblib
from tqdm.auto import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_THREADS = 16  # past this the interpreter lock is the limit, and each thread holds an image


def accelerators() -> list[Any]:
    """The devices that take images in turn. A CPU's are left out: they share its cores, and each would compile anew."""
    return [device for device in jax.local_devices() if device.platform != "cpu"]


def thread_map(function: Callable[[Item], Result], items: Collection[Item], description: str) -> Iterator[Result]:
    """Yields `function(item)` in order, with a progress bar, computing only a few results ahead.

    Threads rather than processes: a process must not fork once JAX has started, and the array work releases the lock.
    """
    devices = accelerators()
    workers = max(min(joblib.cpu_count(), MAX_THREADS), len(devices))

    def work(item: Item, device: Any) -> Result:
        with jax.default_device(device):  # for this thread alone
            return function(item)

    pending: collections.deque[Future[Result]] = collections.deque()
    pool = ThreadPoolExecutor(workers)
    try:
        with tqdm(total=len(items), desc=description, unit="image", disable=None, leave=False) as bar:
            for item, device in zip(items, itertools.cycle(devices or [None])):
                pending.append(pool.submit(work, item, device))
                if len(pending) > 2 * workers:
                    yield pending.popleft().result()
                    bar.update()
            while pending:
                yield pending.popleft().result()
                bar.update()
    finally:
        pool.shutdown(cancel_futures=True)
