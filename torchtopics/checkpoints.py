"""A run's checkpoint: one safetensors file, with its other state as JSON in the header. See docs/reference.md."""

import json
import os
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor

from torchtopics import storage
from torchtopics.errors import InputError
from torchtopics.inference.ranks import Ranks
from torchtopics.inference.schedule import Schedule
from torchtopics.inference.trainer import Figures, Trainer

OTHER_RUN = "Use the same data and settings, or start a new run in another place."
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
            record = storage.unseal(file.metadata()["run"], self.path)
            return (
                _from_version_1(record, file.get_slice("sum").get_shape()[1])
                if record["format_version"] == 1
                else record
            )

    def topic_counts(self, ranks: Ranks, n_words: int, n_topics: int) -> Tensor:
        """(V, K) the expected counts of its topics. Only the leader reads."""
        counts = torch.zeros(n_words, n_topics, dtype=torch.float32)
        if ranks.leads:
            with storage.refusing(self.path, _REMEDY), safe_open(self.path, "pt") as file:
                counts += file.get_tensor("module.topics.table") - file.get_tensor("module.topics.prior")[:, None]
        ranks.spread(counts)
        return counts.clamp_min_(0)

    def write(self, trainer: Trainer, facts: dict[str, Any]) -> None:
        """`facts` are all else that is needed to go on, the run's identity among them."""
        trainer.check_finite()
        run = {
            **facts,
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
                if record["format_version"] == 1:  # it summed the averaged steps, and had no recurrence
                    n_summed = sum(map(Schedule(**record["schedule"]).is_averaged, range(record["step"])))
                    tensors["average"] = tensors["sum"] / max(1, n_summed)
                    tensors["module.topics.recurrence"] = trainer.module.topics.recurrence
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

    def __init__(self, checkpoint: Checkpoint, facts: dict[str, Any], flush: Callable[[], None] | None) -> None:
        self.checkpoint, self.facts, self.flush = checkpoint, facts, flush
        self._written: tuple[int, float] = -1, time.monotonic()

    def __call__(self, trainer: Trainer, figures: Figures) -> None:
        if trainer.step == trainer.schedule.n_steps or time.monotonic() - self._written[1] >= self.checkpoint.seconds:
            self.write(trainer)

    def write(self, trainer: Trainer) -> None:
        if trainer.step != self._written[0]:
            if self.flush:
                self.flush()
            self.checkpoint.write(trainer, self.facts)
            self._written = trainer.step, time.monotonic()


def _from_version_1(record: dict[str, Any], n_topics: int) -> dict[str, Any]:
    """It held documents out by its seed, if it scored any."""
    scored = record["identity"].get("validation_docs") or any("elbo/validation" in one for one in record["history"])
    facts: dict[str, Any] = {
        "n_topics": n_topics,
        "reason": "",
        "earlier": [],
        "validation_seed": record["seed"] if scored else None,
    }
    return record | facts | {"word_rules": 1}


def wants_more(saved: Mapping[str, Any], given: Mapping[str, Any]) -> bool:
    """Whether a run's effort has been raised."""
    return given["effort"] > saved.get("effort", given["effort"])


def check_checkpoint(record: Mapping[str, Any], given: Mapping[str, Any], whose: object) -> bool:
    """Refuse another run's checkpoint. Returns whether it is of a finished run that is now given more effort."""
    again = record["step"] == record["schedule"]["n_steps"] and wants_more(record["identity"], given)
    check_same(record["identity"] | ({"effort": given["effort"]} if again else {}), given, whose, OTHER_RUN)
    return again


def check_same(saved: Mapping[str, Any], given: Mapping[str, Any], whose: object, remedy: str) -> None:
    """Refuse to go on with another run's work, naming each difference. Options newer than `saved` are not compared."""
    if "word_rules" not in saved:  # of version 1, whose effort may be given on its scale or on the smaller one of today
        saved = {name: value for name, value in saved.items() if name != "effort" or wants_more(saved, given)}
        if saved.get("the data") != given.get("the data"):
            remedy += " Version 0.1.0 began it, and read some files otherwise: the changelog gives the flags for that."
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
