"""Models and checkpoints on disk: safetensors and JSON, with a format version. Nothing is ever unpickled."""

import json
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor

from torchtopics.errors import InputError
from torchtopics.inference.trainer import Trainer

FORMAT_VERSION = 1
MODEL_JSON, MODEL_TENSORS, CHECKPOINT = "model.json", "model.safetensors", "checkpoint.safetensors"


def _write(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(content)
    partial.replace(path)


def _serialize(tensors: dict[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    return safetensors.torch.save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, metadata)


def write_model(folder: Path, description: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    text = json.dumps({"format_version": FORMAT_VERSION, **description}, ensure_ascii=False)
    folder.mkdir(parents=True, exist_ok=True)
    _write(folder / MODEL_TENSORS, _serialize(tensors))
    _write(folder / MODEL_JSON, text.encode())


def read_model(folder: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    if not (folder / MODEL_JSON).is_file():
        raise InputError(f"{folder} holds no model. Pass the folder of a finished run, or one that `save` wrote.")
    description = json.loads((folder / MODEL_JSON).read_bytes())
    if description["format_version"] > FORMAT_VERSION:
        raise InputError(f"{folder / MODEL_JSON} is of a newer format. Upgrade torchtopics.")
    return description, safetensors.torch.load_file(folder / MODEL_TENSORS)


def write_checkpoint(path: Path, trainer: Trainer) -> None:
    run = {"format_version": FORMAT_VERSION, "step": trainer.step, "history": trainer.history}
    _write(path, _serialize(trainer.state(), {"run": json.dumps(run)}))


def read_checkpoint(path: Path, trainer: Trainer) -> None:
    """Put a trainer where the checkpoint's was."""
    with safetensors.safe_open(path, "pt") as file:
        run = json.loads(file.metadata()["run"])
        for name, tensor in trainer.state().items():
            tensor.copy_(file.get_tensor(name))
    trainer.step, trainer.history = run["step"], run["history"]
