"""A saved model back into an estimator."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from torchtopics import storage
from torchtopics.embedding.record import Distilled
from torchtopics.errors import InputError
from torchtopics.estimators.embedding import Embedding
from torchtopics.estimators.estimator import TopicEstimator
from torchtopics.estimators.family import ESTIMATORS
from torchtopics.inference.schedule import QUICK
from torchtopics.ops import device_of, kernel_threads
from torchtopics.saving import restore

_Kind = type[TopicEstimator] | type[Embedding]


@torch.inference_mode(False)  # its tensors could take no part in gradients later
def load(
    folder: str | os.PathLike[str],
    device: Any = "auto",
    tokenizer: Callable[[str], Any] | None = None,
    estimator: _Kind | None = None,
) -> Any:
    """Open a run's folder, or one that `save` wrote.

    Code is never saved, nor imported by name. So pass the model's own `tokenizer` again, and your own `estimator`
    class, which may also stand second.
    """
    if isinstance(device, type):
        device, estimator = "auto", device
    folder, place = Path(folder), device_of(device)
    with kernel_threads():
        description, tensors = storage.read_model(folder)
        with storage.refusing(folder / storage.MODEL_JSON):
            kind = _kind(description["model"], description.get("own_class", False), estimator)
            record: Any
            if issubclass(kind, Embedding):
                record = Distilled.restore(description, tensors, tokenizer)
            else:
                record = restore(description, tensors, kind.module_class, tokenizer)
                if description["format_version"] == 1 and kind.module_class.searches:
                    record.arguments["effort"] *= QUICK  # what one quick fit was
            model = kind(**record.arguments, device=device, tokenizer=tokenizer)
        model.record_ = record
        model.to(place).device = device
    return model


def _kind(name: str, is_users: bool, given: _Kind | None) -> _Kind:
    ours: dict[str, _Kind] = {kind.__name__: kind for kind in (*ESTIMATORS.values(), Embedding)}
    if given is None and is_users:
        raise InputError(f"Its class, {name!r}, is your own. Open it in Python: load(folder, estimator=the class).")
    if given is None and name not in ours:
        raise InputError(f"Its kind of model, {name!r}, is unknown. Pass its class to load, or upgrade torchtopics.")
    if given is not None and (getattr(given, "__name__", None) != name or (is_users and given in ours.values())):
        raise InputError(f"It was saved by {'your own class' if is_users else 'the class'} {name!r}, not by {given!r}.")
    return given or ours[name]
