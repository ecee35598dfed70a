"""The C allocator's settings, for a process that is ours alone."""

import ctypes
import os
import platform

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8  # from glibc's malloc.h
_KEPT_BYTES = 2**29


def keep_freed_memory() -> None:
    """Has glibc reuse large blocks, unless the user has tuned it. Call it before any thread starts.

    XLA takes its scratch memory anew in every call. By default glibc maps each such block and unmaps it again, and
    faulting those pages in takes a good part of a training step.
    """
    if platform.libc_ver()[0] == "glibc" and not any(name.startswith("MALLOC_") for name in os.environ):
        for option, value in {_MMAP_MAX: 0, _ARENA_MAX: 1, _TRIM_THRESHOLD: _KEPT_BYTES}.items():
            ctypes.CDLL(None).mallopt(option, value)
