"""Per-image work on all cores."""

import collections
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import joblib
from tqdm.auto import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_THREADS = 16  # past this the interpreter lock is the limit, and each thread holds an image


def thread_map(function: Callable[[Item], Result], items: Collection[Item], description: str) -> Iterator[Result]:
    """Yields `function(item)` in order, with a progress bar, computing only a few results ahead.

    Threads rather than processes: a process must not fork once JAX has started, and the array work releases the lock.
    """
    workers = min(joblib.cpu_count(), MAX_THREADS)
    pending: collections.deque[Future[Result]] = collections.deque()
    pool = ThreadPoolExecutor(workers)
    try:
        with tqdm(total=len(items), desc=description, unit="image", disable=None, leave=False) as bar:
            for item in items:
                pending.append(pool.submit(function, item))
                if len(pending) > 2 * workers:
                    yield pending.popleft().result()
                    bar.update()
            while pending:
                yield pending.popleft().result()
                bar.update()
    finally:
        pool.shutdown(cancel_futures=True)
