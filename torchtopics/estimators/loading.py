"""A saved model back into an estimator."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

import torchtopics
from torchtopics import storage
from torchtopics.data import Lexicon
from torchtopics.errors import InputError
from torchtopics.estimators.checks import device_of


def load(folder: str | os.PathLike[str], device: Any = "auto", tokenizer: Callable[[str], Any] | None = None) -> Any:
    """Open a run's folder, or one that `save` wrote. Code is never saved, so pass the model's own `tokenizer` again."""
    description, tensors = storage.read_model(Path(folder))
    if description["model"] not in torchtopics.MODELS.values():
        raise InputError(f"{folder} holds a model of an unknown kind, {description['model']!r}. Upgrade torchtopics.")
    model = getattr(torchtopics, description["model"])(**description["arguments"], device=device, tokenizer=tokenizer)
    lexicon = Lexicon.from_json(description["lexicon"], tokenizer)
    model._restore_extra(description["extra"])
    module = model._new_module(lexicon.n_words)
    padding = module.topics.table.shape[1] - module.topics.n_topics
    module.load_state_dict(tensors | {"topics.table": torch.nn.functional.pad(tensors["topics.table"], (0, padding))})
    model._adopt(module.to(device_of(device)), lexicon, description["weighting"], description["history"])
    model._names = description["topic_names"]
    model.fingerprint_ = description["fingerprint"]
    model.validation_rows_ = np.array(description["validation_rows"], np.int64)
    return model
