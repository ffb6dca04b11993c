"""Compile numba kernels, and run them on as many cores as torch is allowed.

numba's `parallel=True` resets torch's thread count and does not survive a fork. Kernels here release the GIL and
claim blocks of rows from a shared counter, so the result never depends on the number of threads.
"""

import ctypes
import hashlib
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext, suppress
from contextvars import copy_context
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
import torch
from threadpoolctl import ThreadpoolController

from torchtopics.formats.threads import allowed
from torchtopics.ops.simd import fetch_add, give_way, inlined, njit, peek

_WORK_PER_THREAD = 200_000  # multiply-adds; less is done before another thread has woken
_FLOATS_PER_THREAD = 1 << 18
_IMPORTED_BY = os.getpid()
_DONE = 16  # the place in a queue that counts finished items, on another cache line than the claims


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, and keep the machine code between runs where a folder is writable.

    numba drops that code only when the kernel's own file changes, though the code also holds functions and constants
    from the rest of this package. So their source joins the file's stamp.
    """
    compiled = njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    with suppress(RuntimeError):
        compiled.enable_caching()
        index = compiled._cache._cache_file
        index._source_stamp = index._source_stamp, _source_digest()
    return compiled


def awaits_caching(compiled: Any) -> bool:
    """Whether a `kernel` has a place to keep its machine code, and nothing current there."""
    index = getattr(compiled._cache, "_cache_file", None)
    return index is not None and not index._load_index()


@cache
def _source_digest() -> str:
    sources = (file.read_bytes() for file in files("torchtopics.ops").iterdir() if file.name.endswith(".py"))
    return hashlib.sha256(b"".join(sorted(sources))).hexdigest()


@inlined
def claim(queue: Any, size: int, n_rows: int) -> tuple[int, int]:
    """The next `size` rows that no thread has taken, as (first, last). They are empty when the work is done."""
    first = fetch_add(queue, 0, size)
    return first, min(first + size, n_rows)


@inlined
def finish_item(queue: Any) -> int:
    """Count an item as done, and claim the next. A kernel whose items come in stages takes the first by `claim`."""
    fetch_add(queue, _DONE, 1)
    return fetch_add(queue, 0, 1)


@inlined
def await_items(queue: Any, n_items: int) -> None:
    """Only items that a thread is working on are waited for, so a thread that starts late holds nobody up."""
    while peek(queue, _DONE) < n_items:
        give_way()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """A forked child has none of its parent's threads, so each process has a pool of its own."""
    return ThreadPoolExecutor(os.cpu_count(), "torchtopics")


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


@cache
def _limit_mkl() -> Callable[[int], int]:
    """Sets this thread's limit in the MKL inside torch, which threadpoolctl misses, and returns the last."""
    return getattr(ctypes.CDLL(torch._C.__file__), "MKL_Set_Num_Threads_Local", lambda _: 0)


@contextmanager
def kernel_threads() -> Iterator[None]:
    """Give the cores to the kernels: torch's own operations in this thread run serially meanwhile.

    After each parallel operation OpenMP's workers spin for milliseconds, on the cores that the next kernel needs.
    They also hang in a forked child. The limit is local to the calling thread.
    """
    token = allowed.set(allowed.get() or torch.get_num_threads())
    before = _limit_mkl()(1)
    try:
        with _openmp().limit(limits=1):
            yield
    finally:
        _limit_mkl()(before)
        allowed.reset(token)


@contextmanager
def fork_safe() -> Iterator[None]:
    """`kernel_threads` in a forked child, where OpenMP would wait for its parent's threads. Elsewhere, nothing."""
    with nullcontext() if os.getpid() == _IMPORTED_BY else kernel_threads():
        yield


def launch(function: Callable[..., None], work: int, *arguments: Any, awaits: bool = False) -> None:
    """Call `function(queue, *arguments)` on as many threads as `work` multiply-adds can keep busy.

    A function that `awaits` its items returns only when all are done, which is quicker than waking for the others.
    """
    n_threads = min(allowed.get() or torch.get_num_threads(), work // _WORK_PER_THREAD)
    queue = np.zeros(_DONE + 1, np.int64)
    others = [_pool(os.getpid()).submit(function, queue, *arguments) for _ in range(n_threads - 1)]
    function(queue, *arguments)
    for other in others:
        if not other.cancel() and not awaits:
            other.result()


def side_by_side(work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """`work` on each item, with a core for each. Small kernels gain more from that than from sharing their rows out.

    Items that are too few to go round get several cores each.
    """
    items, n_threads = list(items), allowed.get() or torch.get_num_threads()
    if min(len(items), n_threads) <= 1:
        return list(map(work, items))
    n_last, places, results = len(items) % n_threads, iter(range(len(items))), [None] * len(items)

    def take_items() -> None:
        with kernel_threads(), torch.no_grad():
            for place in places:
                allowed.set(n_threads // n_last if place >= len(items) - n_last else 1)
                results[place] = work(items[place])

    pool = _pool(os.getpid())
    others = [pool.submit(copy_context().run, take_items) for _ in range(min(n_threads, len(items)) - 1)]
    try:
        copy_context().run(take_items)
    finally:
        deque(places, 0)  # after an error or an interruption, the other threads take no more
        begun = [other for other in others if not other.cancel()]
        wait(begun)
    for other in begun:
        other.result()
    return results


def by_rows(work: Callable[..., Any], *tensors: torch.Tensor) -> None:
    """`work` in place, on the same rows of some tensors. Large ones on the host are shared out among the cores."""
    n_parts = min(allowed.get() or 1, tensors[0].numel() // _FLOATS_PER_THREAD) if tensors[0].is_cpu else 1
    if n_parts <= 1:
        work(*tensors)
    else:
        side_by_side(
            lambda parts: work(*parts), zip(*(tensor.tensor_split(n_parts) for tensor in tensors), strict=True)
        )
