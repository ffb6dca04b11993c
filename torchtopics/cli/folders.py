"""A run's folder: taking it, telling how far its run got, and giving it up."""

import argparse
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from torchtopics import storage
from torchtopics.cli.config import RESOLVED, write_config
from torchtopics.errors import InputError
from torchtopics.formats.files import staged
from torchtopics.formats.outputs import REPORT

EMBEDDINGS, RESULT = "embeddings.parquet", "result.json"


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def new(cls, name: str) -> "RunFolder":
        """A folder under runs/ that no other run has."""
        for number in count(1):
            path = Path("runs", name if number == 1 else f"{name}-{number}")
            try:
                path.mkdir(parents=True)
            except FileExistsError:
                continue
            except OSError as error:
                raise InputError(f"{path} cannot be made: {error.strerror}. Choose a place with --out.") from error
            break
        return cls(path)

    @property
    def checkpoint(self) -> Path:
        return self.path / storage.CHECKPOINT

    def check_usable(self, resume: bool) -> None:
        """Refuse a folder that holds anything but the run to go on with."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Name a folder as --out.")
        names = self._names()
        is_run = bool(names & {storage.CHECKPOINT, RESULT}) or (RESOLVED in names and storage.MODEL_JSON not in names)
        if names and not is_run:
            raise InputError(f"{self.path} is not empty, and holds no run to go on with. Choose another --out.")
        if names and not resume:
            raise InputError(
                f"{self.path} holds a run already. Choose another --out, or add --resume to go on with it."
            )

    def result(self) -> dict[str, Any] | None:
        """What `finish` wrote, or None if the run has not finished."""
        if not (self.path / RESULT).exists():
            return None
        with storage.refusing(self.path / RESULT, "Remove it, and the run will be finished again."):
            result = json.loads((self.path / RESULT).read_bytes())
            return result | {"identity": dict(result["identity"])}

    @contextmanager
    def taken(self, resume: bool, is_new: bool = False) -> Iterator[None]:
        """Be the folder's only writer. A new run that fails before its first checkpoint leaves nothing behind."""
        made = [path for path in (self.path, *self.path.parents) if not path.exists() or (is_new and path == self.path)]
        with ExitStack() as unlocked, storage.locked(self.path / storage.LOCK, self.path):
            self.check_usable(resume)
            was_empty = not self._names()
            for name in RESOLVED, EMBEDDINGS, REPORT:  # also those that were killed before they could mark theirs
                storage.clear_leftovers(self.path / name)
            try:
                yield
            except Exception:
                if was_empty and not self.checkpoint.exists():
                    self._remove(RESOLVED, "events.out.tfevents.*", f".{storage.CHECKPOINT}{storage.LOCK}")
                    unlocked.callback(self._give_up, made)
                raise

    def save_config(self, arguments: argparse.Namespace) -> None:
        with staged(self.path / RESOLVED) as stage:
            write_config(stage, arguments)
            storage.sync(stage)

    def finish(self, result: dict[str, Any]) -> None:
        """Mark the run as finished. This is its last write."""
        for path in self._outputs():
            storage.sync(path)
        storage.write_file(self.path / RESULT, json.dumps(result, indent=1).encode())

    def check_outputs(self) -> None:
        """A full disk or a broken copy leaves empty files. One that is gone may have been removed on purpose."""
        for path in self._outputs():
            if not path.stat().st_size:
                command = "embed" if path.name == EMBEDDINGS else "report"
                raise InputError(f"{path} is empty. Remove it, and write it again with `torchtopics {command}`.")

    def _outputs(self) -> list[Path]:
        return [path for path in (self.path / EMBEDDINGS, self.path / REPORT) if path.exists()]

    def _names(self) -> set[str]:
        """Hidden files do not count: they are locks and unfinished writes."""
        return {path.name for path in self.path.glob("[!.]*")}

    def _remove(self, *patterns: str) -> None:
        with suppress(OSError):
            for pattern in patterns:
                for path in self.path.glob(pattern):
                    path.unlink()

    def _give_up(self, made: list[Path]) -> None:
        """Remove the lock, which Windows allows only once it is free, and the run's new folders if they are empty."""
        self._remove(storage.LOCK)
        with suppress(OSError):
            for folder in made:
                folder.rmdir()
