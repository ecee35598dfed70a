"""Work on many images at once. Threads, since a process must not fork once JAX has started."""

import collections
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import joblib
import psutil

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 16  # past this the interpreter lock is the limit
_BYTES_EACH = 2**31  # a 50-megapixel image with a colour mask takes half of this


def thread_count() -> int:
    """One for each core, as far as memory allows."""
    return max(min(joblib.cpu_count(), _MOST_THREADS, psutil.virtual_memory().total // _BYTES_EACH), 1)


def in_order(
    function: Callable[[Item], Result], items: Iterable[Item], least: int = 1
) -> Generator[Result, None, None]:
    """Yields `function(item)` for each, from at `least` that many threads, computing only a few results ahead."""
    threads = max(thread_count(), least)
    pending: collections.deque[Future[Result]] = collections.deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
