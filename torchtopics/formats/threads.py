"""Spread the pieces of a job over as many threads as torch is allowed, without importing torch."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import ContextVar
from functools import lru_cache
from itertools import chain, islice
from typing import TypeVar

_Piece = TypeVar("_Piece")
_Result = TypeVar("_Result")
_NAME = "torchtopics-data"

allowed: ContextVar[int] = ContextVar("allowed", default=0)
"""The number of threads while torch's own is held down to one, and otherwise 0."""


def is_worker() -> bool:
    """Whether this thread is one of several that `in_threads` runs."""
    return threading.current_thread().name.startswith(_NAME)


def n_threads() -> int:
    """`torch.get_num_threads()`. Until torch is loaded, it is `OMP_NUM_THREADS`, or else this process's cores."""
    if is_worker():  # a worker that waited for the others could wait for ever
        return 1
    if allowed.get():
        return allowed.get()
    if ask := getattr(sys.modules.get("torch"), "get_num_threads", None):
        return int(ask())
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    given = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, int(given) or cores) if given.isdecimal() else cores


def in_threads(work: Callable[[_Piece], _Result], pieces: Iterable[_Piece]) -> Iterator[_Result]:
    """`map`, for work that releases the GIL. Results come in order, and only two pieces a thread are under way."""
    pieces = iter(pieces)
    first = list(islice(pieces, 2))
    size, pieces = n_threads() if len(first) > 1 else 1, chain(iter(first), pieces)
    del first
    if size == 1:
        yield from map(work, pieces)
        return
    pool, running = _pool(os.getpid(), size), deque[Future[_Result]]()
    try:
        for piece in pieces:
            running.append(pool.submit(work, piece))
            if len(running) > 2 * size:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        wait([future for future in running if not future.cancel()])


@lru_cache(1)
def _pool(process: int, size: int) -> ThreadPoolExecutor:
    """A forked child has none of its parent's threads, so each process has a pool of its own."""
    return ThreadPoolExecutor(size, _NAME)
