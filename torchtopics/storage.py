"""Models on disk: safetensors and JSON, with a format version and checksums. See docs/reference.md.

Nothing is ever unpickled, and a file is replaced whole or not at all.

Saving over a model leaves a whole one at every moment. The new tensors are written as `model.safetensors.HASH.new`,
then `model.json` is replaced, and then the tensors take their final name. If that last step never came, `load` finds
them by the hash. The empty `.lock` files may be removed when nothing is writing.

Checksums find accidents, not forgeries, so loading also checks the kind of model, the arguments, the shapes and that
every value is finite.

To change the format of models or checkpoints, raise `FORMAT_VERSION`, keep reading the older versions, and run
tests/fixtures/make_formats.py once.
"""

import glob
import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from safetensors import SafetensorError

from torchtopics.errors import InputError
from torchtopics.formats.files import staged
from torchtopics.formats.locks import held
from torchtopics.formats.outputs import quoted

if TYPE_CHECKING:
    from torch import Tensor

FORMAT_VERSION = 2
MODEL_JSON, MODEL_TENSORS, CHECKPOINT, LOCK = "model.json", "model.safetensors", "checkpoint.safetensors", ".lock"
_RESTORE = "Restore it from a copy."


@contextmanager
def locked(path: Path, what: Path) -> Iterator[None]:
    """Be the only writer of `what`, by a lock on the file `path`. The system frees it when a process dies."""
    with ExitStack() as stack:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(held(path.resolve(), reentrant=True))
        except TimeoutError as error:
            raise InputError(f"Another run is writing to {what}. Let it end, or choose another place.") from error
        except OSError as error:
            raise InputError(f"{what} cannot be written: {error.strerror}. Choose another place.") from error
        yield


def write_file(path: Path, content: bytes) -> None:
    """Replace a file, so that a power cut leaves the old one or the new. The caller holds a lock."""
    clear_leftovers(path)
    with staged(path) as stage:
        stage.write_bytes(content)
        sync(stage)
    with suppress(OSError):  # not every system can sync a folder
        sync(path.parent)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def clear_leftovers(path: Path) -> None:
    """Remove the hidden folders in which a process was staging `path` when it was killed."""
    for leftover in path.parent.glob(f".{glob.escape(path.name)}.????????"):
        shutil.rmtree(leftover, ignore_errors=True)


def serialize(tensors: Mapping[str, "Tensor"], metadata: dict[str, str] | None = None) -> bytes:
    import safetensors.torch

    return safetensors.torch.save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, metadata)


def tensor_digest(tensors: Mapping[str, Any]) -> str:
    """The SHA-256 of each tensor's name, type, shape and bytes, in the order of the names."""
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        array = tensor if isinstance(tensor, np.ndarray) else tensor.numpy(force=True)
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(array.ravel().data)
    return digest.hexdigest()


def json_digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def seal(record: dict[str, Any], tensors: Mapping[str, "Tensor"]) -> dict[str, Any]:
    """The record with the format version, the tensors' checksum, and its own."""
    # The checksum is of what a reader will see, to whom every key is a string.
    record = json.loads(json.dumps({"format_version": FORMAT_VERSION, **record}))
    record["tensors_sha256"] = tensor_digest(tensors)
    return record | {"sha256": json_digest(record)}


def unseal(text: str | bytes, path: Path) -> dict[str, Any]:
    """The record that `seal` made. Call it within `refusing`."""
    record = json.loads(text)
    if record["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} is of a newer format, version {record['format_version']}, and this torchtopics reads up to "
            f"version {FORMAT_VERSION}. Upgrade torchtopics."
        )
    if record.pop("sha256") != json_digest(record):
        raise ValueError("its checksum does not match")
    return record


def check_tensors(tensors: Mapping[str, "Tensor"], record: dict[str, Any]) -> None:
    if tensor_digest(tensors) != record["tensors_sha256"]:
        raise ValueError("the checksum of its tensors does not match")


@contextmanager
def refusing(path: Path, remedy: str = _RESTORE) -> Iterator[None]:
    """Turn whatever a damaged file makes its reader raise into an error that names the file."""
    try:
        yield
    except InputError as error:
        if str(path) in str(error):
            raise
        raise InputError(f"{path} cannot be used. {error}") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}. {remedy}") from error
    except (SafetensorError, ValueError, LookupError, TypeError, AttributeError, RuntimeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())[:200]
        raise InputError(f"{path} is truncated or altered ({cause}). {remedy}") from error


def write_model(folder: Path, description: dict[str, Any], tensors: Mapping[str, "Tensor"]) -> None:
    """The new tensors wait beside the old ones until the JSON is replaced, so the folder always has a whole model."""
    record = seal(description, tensors)
    waiting = _waiting(folder, record)
    with locked(folder / LOCK, folder):
        write_file(waiting, serialize(tensors))
        write_file(folder / MODEL_JSON, json.dumps(record, ensure_ascii=False).encode(errors="backslashreplace"))
        waiting.replace(folder / MODEL_TENSORS)
        for stale in folder.glob(f"{MODEL_TENSORS}.*.new"):
            stale.unlink()


def read_model(folder: Path, library: Literal["torch", "numpy"] = "torch") -> tuple[dict[str, Any], dict[str, Any]]:
    """The description and the tensors, which are those of `library`. Only that one is imported."""
    path = folder / MODEL_JSON
    if not path.is_file():
        if (folder / CHECKPOINT).is_file():
            raise InputError(f"The run in {folder} has not finished. Go on with it by --resume --out {quoted(folder)}.")
        raise InputError(f"{folder} holds no {MODEL_JSON}. Pass a finished run's folder, or one that `save` wrote.")
    with refusing(path):
        text = path.read_bytes()
        record = unseal(text, path)
        waiting = _waiting(folder, record)
    try:
        with refusing(folder / MODEL_TENSORS):
            try:
                content = waiting.read_bytes()
            except FileNotFoundError:
                content = (folder / MODEL_TENSORS).read_bytes()
            tensors = import_module(f"safetensors.{library}").load(content)
            check_tensors(tensors, record)
    except InputError:
        if path.read_bytes() == text:
            raise
        return read_model(folder, library)  # it was saved anew between the two reads
    return record, tensors


def model_damage(folder: Path) -> str | None:
    """What is wrong with a model's files, or None. A newer format is no damage, and is refused."""
    if not (folder / MODEL_JSON).is_file():
        return f"{folder / MODEL_JSON} is missing"
    try:
        read_model(folder)
    except InputError as error:
        if error.__cause__ is None:
            raise
        return str(error).removesuffix(f". {_RESTORE}")
    return None


def _waiting(folder: Path, record: dict[str, Any]) -> Path:
    return folder / f"{MODEL_TENSORS}.{bytes.fromhex(record['tensors_sha256'])[:8].hex()}.new"
