"""Locks that the system frees when their process dies, and the temporary folders that a dead process left."""

import errno
import platform
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

WORK = ".torchtopics-work"  # the part of a temporary folder that its user sees
_SCRATCH = ".*.????????"
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP)
_LOCK = ".torchtopics-scratch"


@contextmanager
def held(path: Path, reentrant: bool = False) -> Iterator[bool]:
    """Lock a file, or raise `TimeoutError`. Gives False, and locks nothing, on a file system that has no locks.

    filelock would fail there, or use a marker file, which outlives a killed run and blocks the next.
    """
    from filelock import FileLock

    if not _has_locks(path.parent):
        yield False
        return
    with FileLock(path, timeout=0, is_singleton=reentrant):
        yield True


def _has_locks(folder: Path) -> bool:
    if sys.platform != "win32":
        import fcntl

        with tempfile.TemporaryFile(prefix=".", dir=folder) as probe:
            try:
                fcntl.flock(probe, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                return error.errno not in _NO_LOCKS
    return True


@contextmanager
def in_use(scratch: Path) -> Iterator[None]:
    """Mark a temporary folder, so that `clear_abandoned` removes it once this process is dead, and no sooner."""
    with held(scratch / _LOCK) as is_locked:
        if is_locked:
            (scratch / _machine_mark()).touch()
        yield


def clear_abandoned(folder: Path) -> None:
    for mark in list(folder.glob(f"{_SCRATCH}/{_machine_mark()}")):
        with suppress(OSError):  # among them the `TimeoutError` of a folder that is in use
            with held(mark.with_name(_LOCK)) as is_abandoned:
                pass
            if is_abandoned:
                shutil.rmtree(mark.parent)


def is_vacant(folder: Path) -> bool:
    """Whether it is absent, or a folder with nothing but temporary folders of ours."""
    return not folder.exists() or (folder.is_dir() and all((path / WORK).is_dir() for path in folder.iterdir()))


def _machine_mark() -> str:
    """Some clusters' locks hold only within one machine, so no other can tell that a process is dead."""
    return f"{_LOCK}-{zlib.crc32(platform.node().encode(errors='replace')):08x}"
