"""Spread the pieces of a job over as many threads as torch is allowed, without importing torch.

Until torch is imported, that is `OMP_NUM_THREADS`, or else the cores that the process may use. Threads cut and count
texts, parse UCI, Matrix Market and 10x files, and check, hash and narrow a matrix or a store. One thread unpacks
files, parses CSV, JSON, LDA-C, SVMlight and folders, chooses the vocabulary, finds base forms, and counts with
phrases, a tokenizer or lists of tokens.
"""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import ContextVar
from functools import lru_cache
from itertools import chain, islice
from typing import Any, TypeVar

_Piece = TypeVar("_Piece")
_Result = TypeVar("_Result")
_is_working = ContextVar("is_working", default=False)

allowed: ContextVar[int] = ContextVar("allowed", default=0)
"""The number of threads while torch's own is held down to one, and otherwise 0."""


def is_worker() -> bool:
    """Whether this thread is at work on a piece, beside others."""
    return _is_working.get()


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
    pool, running = _pool(os.getpid(), size - 1), deque[_Task]()

    def first_result() -> _Result:
        """This thread takes pieces too while it waits. As one thread more, it would be stopped holding the GIL."""
        for task in running:
            if running[0].future.done():
                break
            task.take_back()
        return running.popleft().future.result()

    try:
        for piece in pieces:
            running.append(_Task(pool, work, piece))
            if len(running) > 2 * size:
                yield first_result()
        while running:
            yield first_result()
    finally:
        wait([task.future for task in running if not task.future.cancel()])


class _Task:
    """It lets go of its piece when it runs, since one that was taken back stays in the pool's queue for a while."""

    def __init__(self, pool: ThreadPoolExecutor, work: Callable[[Any], Any], piece: Any) -> None:
        self._work, self._piece = work, [piece]
        self.future: Future[Any] = pool.submit(_as_worker, work, self._piece)

    def take_back(self) -> None:
        """Run it in this thread, unless another has begun to."""
        if self.future.cancel():
            self.future = Future()
            try:
                self.future.set_result(_as_worker(self._work, self._piece))
            except Exception as error:  # an earlier piece's error comes first
                self.future.set_exception(error)


def _as_worker(work: Callable[[_Piece], _Result], piece: list[_Piece]) -> _Result:
    token = _is_working.set(True)
    try:
        return work(piece.pop())
    finally:
        _is_working.reset(token)


@lru_cache(1)
def _pool(process: int, size: int) -> ThreadPoolExecutor:
    """A forked child has none of its parent's threads, so each process has a pool of its own."""
    return ThreadPoolExecutor(size, "torchtopics-data")
