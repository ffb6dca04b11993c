"""What the command does to its own process to start and end well. A program that calls `main` keeps its own ways."""

import atexit
import gc
import os
import pickle
import signal
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from types import ModuleType
from typing import Any

_owned = False
_ENDINGS = ("SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGXCPU", "SIGBREAK")


def run_as_own(command: Callable[[], int]) -> int:
    """Run a command in a process that exists only for it, and that will exit with its status."""
    global _owned
    _owned = True
    # By default, each of the copies of OpenBLAS keeps every core spinning for 0.1 s after it is loaded or used.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    gc.set_threshold(*gc.get_threshold()[:2], 200)  # full collections would be a quarter of the time to import
    for code in ending_signals():
        signal.signal(code, _unwind)
    statuses: list[int] = []
    atexit.register(_leave, statuses)  # first, so that it runs after the libraries' own handlers
    statuses.append(command())
    return statuses[0]


def ending_signals() -> list[int]:
    """Those by which a scheduler or a closed terminal ends a job, less any that it was told to ignore, as by nohup."""
    codes = (getattr(signal, name) for name in _ENDINGS if hasattr(signal, name))
    return [code for code in codes if signal.getsignal(code) not in (signal.SIG_IGN, None)]


def _unwind(code: int, frame: Any) -> None:
    """Leave by an exception, so that temporary files are removed. A launcher may send the signal twice."""
    signal.signal(code, signal.SIG_IGN)
    raise SystemExit(128 + code)


def _leave(statuses: list[int]) -> None:
    """Spare the interpreter taking torch's and SciPy's modules apart, which takes half as long as importing torch."""
    with suppress(OSError, ValueError):  # the usual exit reports a stream that cannot be written
        for stream in filter(None, [sys.stdout, sys.stderr]):
            stream.flush()
        if statuses:
            os._exit(statuses[0])


def can_fork() -> bool:
    """Only on Linux: the system's libraries on macOS do not survive a fork, and Windows has none."""
    return _owned and hasattr(os, "memfd_create")


@contextmanager
def uncollected() -> Iterator[None]:
    """For imports. They leave a million objects that live to the end, which the collector would search many times."""
    if not _owned:
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def put_off(name: str) -> Iterator[None]:
    """Within the block, `import name` loads nothing, though a use of the module does.

    It is for a submodule that its package loads on first use, as SciPy does.
    """
    if not _owned or name in sys.modules:
        yield
        return

    def withdraw() -> None:
        if sys.modules.get(name) is stand_in:
            del sys.modules[name]

    def load(attribute: str) -> Any:
        withdraw()
        return getattr(import_module(name), attribute)

    stand_in = sys.modules[name] = ModuleType(name)
    vars(stand_in)["__getattr__"] = load
    try:
        yield
    finally:
        withdraw()


@contextmanager
def forked(work: Callable[[], Any]) -> Iterator[Callable[[], Any]]:
    """Start `work` in a copy of this process. Gives a function that waits for its result, which is None if it failed.

    Work that has not ended with the block is interrupted.
    """
    with os.fdopen(os.memfd_create("torchtopics"), "w+b") as file:
        running = [_fork(work, file)]

        def wait() -> None:
            with suppress(ChildProcessError):  # a launcher may have told the system to discard children
                os.waitpid(running[0], 0)
            running.clear()

        def result() -> Any:
            wait()
            with file, suppress(EOFError, pickle.UnpicklingError):
                file.seek(0)
                return pickle.load(file)

        try:
            yield result
        finally:
            if running:
                with suppress(ProcessLookupError):
                    os.kill(running[0], signal.SIGINT)
                wait()


def _fork(work: Callable[[], Any], file: Any) -> int:
    parent = os.getpid()
    try:
        # The only other threads are the idle pools of OpenBLAS and Arrow, which prepare for a fork themselves.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            child = os.fork()
        if not child:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
            signal.signal(signal.SIGINT, signal.default_int_handler)
            pickle.dump(work(), file, pickle.HIGHEST_PROTOCOL)
            file.flush()
        return child
    finally:
        if os.getpid() != parent:
            os._exit(0)
