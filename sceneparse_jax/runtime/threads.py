"""Work on many images at once. Threads, since a process must not fork once JAX has started."""

import collections
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import joblib

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 16  # past this the interpreter lock is the limit
_PIXELS_AT_ONCE = 40_000_000  # in the images of all threads, each pixel of which takes some 25 bytes at most

_reserved: dict[int, int] = {}  # by thread, for those that are working for `in_order`
_freed = threading.Condition()


def thread_count() -> int:
    return min(joblib.cpu_count(), _MOST_THREADS)


def reserve_pixels(count: int) -> None:
    """Waits until an image of this size fits in memory beside those that other threads of `in_order` work on.

    The room is held until this thread's item is done. A thread that holds some never waits, and nor does one alone.
    """
    thread = threading.get_ident()
    with _freed:
        if thread in _reserved:
            _freed.wait_for(
                lambda: _reserved[thread] or not (held := sum(_reserved.values())) or held + count <= _PIXELS_AT_ONCE
            )
            _reserved[thread] = max(_reserved[thread], count)


def _with_reservation(function: Callable[[Item], Result], item: Item) -> Result:
    with _freed:
        _reserved[threading.get_ident()] = 0
    try:
        return function(item)
    finally:
        with _freed:
            del _reserved[threading.get_ident()]
            _freed.notify_all()


def in_order(
    function: Callable[[Item], Result], items: Iterable[Item], least: int = 1
) -> Generator[Result, None, None]:
    """Yields `function(item)` for each, from at `least` that many threads, computing only a few results ahead."""
    threads = max(thread_count(), least)
    pending: collections.deque[Future[Result]] = collections.deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(_with_reservation, function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
