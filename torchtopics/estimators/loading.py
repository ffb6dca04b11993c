"""A saved model back into an estimator."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

import torchtopics
from torchtopics import storage
from torchtopics.data import Lexicon
from torchtopics.errors import InputError
from torchtopics.estimators.checks import device_of
from torchtopics.estimators.fitted import UNSAVED
from torchtopics.formats.matrices import WEIGHTINGS
from torchtopics.ops import kernel_threads


@torch.inference_mode(False)  # its tensors could take no part in gradients later
def load(folder: str | os.PathLike[str], device: Any = "auto", tokenizer: Callable[[str], Any] | None = None) -> Any:
    """Open a run's folder, or one that `save` wrote. Code is never saved, so pass the model's own `tokenizer` again."""
    folder, place = Path(folder), device_of(device)
    with kernel_threads():
        description, tensors = storage.read_model(folder)
        # Anyone can compute a checksum, so a file that passes it is not yet trusted.
        with storage.refusing(folder / storage.MODEL_JSON):
            model = _estimator(description, device, tokenizer)
            lexicon = Lexicon.from_json(description["lexicon"], tokenizer)
            module = _module(model, lexicon.n_words, tensors)
            history, rows = list(description["history"]), np.array(description["validation_rows"], np.int64)
        model._adopt(module.to(place), lexicon, description["weighting"], history)
        model._keep_arguments()
        with storage.refusing(folder / storage.MODEL_JSON):
            model.topic_names = description["topic_names"]
            model.fingerprint_, model.validation_rows_ = description["fingerprint"], rows
    return model


def _estimator(description: dict[str, Any], device: Any, tokenizer: Callable[[str], Any] | None) -> Any:
    if description["model"] not in torchtopics.MODELS.values():
        raise InputError(f"Its kind of model, {description['model']!r}, is unknown. Upgrade torchtopics.")
    if description["weighting"] not in WEIGHTINGS or description["arguments"].keys() & set(UNSAVED):
        raise ValueError("it has settings that are never saved")
    model = getattr(torchtopics, description["model"])(**description["arguments"], device=device, tokenizer=tokenizer)
    model._restore_extra(description["extra"])
    return model


def _module(model: Any, n_words: int, tensors: dict[str, Tensor]) -> Any:
    """The kernels check no bounds, so every shape is checked here."""
    table = tensors["topics.table"]
    if table.ndim != 2 or len(table) != n_words or not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise ValueError("its tensors are not finite, or do not fit its vocabulary")
    module = model._new_module(n_words)
    if table.shape[1] != module.topics.n_topics:
        raise ValueError("its tensors have another number of topics")
    padding = module.topics.table.shape[1] - module.topics.n_topics
    module.load_state_dict(tensors | {"topics.table": torch.nn.functional.pad(table, (0, padding))})
    return module
