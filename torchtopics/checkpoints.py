"""A run's checkpoint: one safetensors file, with the rest of its state as JSON in the header. See docs/formats.md."""

import json
import os
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from safetensors import safe_open

from torchtopics import storage
from torchtopics.errors import InputError
from torchtopics.inference.ranks import Ranks
from torchtopics.inference.schedule import Schedule
from torchtopics.inference.trainer import Figures, Trainer

_REMEDY = "Restore it from a copy, or remove it to start afresh."


@dataclass(frozen=True)
class Checkpoint:
    """The file in which a fit keeps its state, every `seconds` and at its end."""

    path: Path
    seconds: float = 60.0

    @classmethod
    def of(cls, checkpoint: "Checkpoint | str | os.PathLike[str]") -> "Checkpoint":
        path, seconds = (
            (checkpoint.path, checkpoint.seconds) if isinstance(checkpoint, cls) else (checkpoint, cls.seconds)
        )
        return cls(Path(path), seconds)  # type: ignore[arg-type]

    def lock(self) -> Any:
        return storage.locked(self.path.with_name(f".{self.path.name}{storage.LOCK}"), self.path)

    def record(self) -> dict[str, Any] | None:
        """All but the tensors, or None if nothing is written yet."""
        if not self.path.exists():
            return None
        with storage.refusing(self.path, _REMEDY), safe_open(self.path, "pt") as file:
            return storage.unseal(file.metadata()["run"], self.path)

    def write(self, trainer: Trainer, identity: dict[str, Any]) -> None:
        trainer.check_finite()
        run = {
            "identity": identity,
            "seed": trainer.seed,
            "schedule": asdict(trainer.schedule),
            "step": trainer.step,
            "history": trainer.history,
        }
        tensors = {name: tensor.cpu().contiguous() for name, tensor in trainer.state().items()}
        storage.write_file(self.path, storage.serialize(tensors, {"run": json.dumps(storage.seal(run, tensors))}))

    def restore(self, trainer: Trainer, record: dict[str, Any], ranks: Ranks) -> None:
        """Put a new trainer where the checkpoint's was. Only the leader reads, so machines need share no disk."""

        def read() -> None:
            with storage.refusing(self.path, _REMEDY), safe_open(self.path, "pt") as file:
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
                storage.check_tensors(tensors, record)
                for name, tensor in trainer.state().items():
                    tensor.copy_(tensors[name].view(tensor.shape))

        ranks.from_leader(read)
        for tensor in trainer.state().values() if ranks.size > 1 else ():
            whole = tensor.contiguous()
            ranks.spread(whole)
            tensor.copy_(whole)
        with storage.refusing(self.path, _REMEDY):
            trainer.resume(Schedule(**record["schedule"]), record["step"], record["history"])


class CheckpointWriter:
    """A trainer's last callback. It calls `flush` first, so that no log ends before the checkpoint's step."""

    def __init__(self, checkpoint: Checkpoint, identity: dict[str, Any], flush: Callable[[], None] | None) -> None:
        self.checkpoint, self.identity, self.flush = checkpoint, identity, flush
        self._written: tuple[int, float] = -1, time.monotonic()

    def __call__(self, trainer: Trainer, figures: Figures) -> None:
        if trainer.step == trainer.schedule.n_steps or time.monotonic() - self._written[1] >= self.checkpoint.seconds:
            self.write(trainer)

    def write(self, trainer: Trainer) -> None:
        if trainer.step != self._written[0]:
            if self.flush:
                self.flush()
            self.checkpoint.write(trainer, self.identity)
            self._written = trainer.step, time.monotonic()


def check_same(saved: Mapping[str, Any], given: Mapping[str, Any], whose: object, remedy: str) -> None:
    """Refuse to go on with another run's work, naming each difference. Options newer than `saved` are not compared."""
    differences = [
        f"{name} is {_short(given.get(name))}, but was {_short(value)}"
        for name, value in saved.items()
        if given.get(name) != value and (name in given or value is not None)
    ]
    if differences:
        raise InputError(f"This is not the run of {whose}: {'; '.join(differences)}. {remedy}")


def _short(value: Any) -> str:
    text = "not set" if value is None else str(value)
    return text if len(text) <= 100 else f"{text[:97]}..."
