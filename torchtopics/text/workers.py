"""Processes that cut long stretches of Japanese, Chinese or other non-ASCII text, for which Python holds the GIL.

Each runs this module and nothing of the user's program, unlike the workers of `multiprocessing`.
"""

import os
import pickle
import subprocess
import sys
from collections import deque
from contextlib import suppress
from typing import Any, Self

from torchtopics.formats.threads import is_worker
from torchtopics.text.cutting import Cutter

WORKERS_FROM_BYTES = 200_000  # less is cut before a process has started


class Workers:
    """At most a process for each thread that calls `spell`. They start when they are needed and end with the block."""

    def __init__(self, cutter: Cutter) -> None:
        self._cutter, self._idle = cutter, deque[Any]()
        self._can_start = bool(sys.executable) and not hasattr(sys, "frozen")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._idle:
            _end(self._idle.pop())

    def spell(self, chunks: list[bytes]) -> list[bytes]:
        """`Cutter.spell`. If a process fails the work is done here, where any error of the text's is raised again."""
        if self._can_start and is_worker() and sum(map(len, chunks)) >= WORKERS_FROM_BYTES:
            process = None
            try:
                process = self._take()
                pickle.dump((self._cutter, chunks), process.stdin)
                process.stdin.flush()
                words = pickle.load(process.stdout)
            except (OSError, EOFError, pickle.UnpicklingError):
                self._can_start = False
                if process is not None:
                    _end(process)
            else:
                self._idle.append(process)
                return words
        return self._cutter.spell(chunks)

    def _take(self) -> Any:
        with suppress(IndexError):
            return self._idle.pop()
        return subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        )


def _end(process: Any) -> None:
    process.kill()
    with suppress(OSError), process:  # closes the pipes, and waits
        pass


def _serve() -> None:
    """Answer until the other end is closed. Whatever a library prints must not get among the answers."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        cutter, chunks = pickle.load(sys.stdin.buffer)
        pickle.dump(cutter.spell(chunks), answers)
        answers.flush()


if __name__ == "__main__":
    _serve()
