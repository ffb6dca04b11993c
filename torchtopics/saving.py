"""The fitted record in a folder, and back. See docs/reference.md."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchtopics import storage
from torchtopics.data import Lexicon
from torchtopics.data.covariates import Covariates
from torchtopics.data.membership import Membership
from torchtopics.data.structure import Structure
from torchtopics.fitted import Fitted
from torchtopics.formats.matrices import WEIGHTINGS
from torchtopics.models.base import TopicModel
from torchtopics.models.randomness import seeded
from torchtopics.models.wording import Variation
from torchtopics.ops import kernel_threads

UNSAVED = ("device", "log_dir", "log_columns", "tokenizer")  # the arguments that belong to one machine, or are code


def save(folder: Path, fitted: Fitted, arguments: dict[str, Any], is_users: bool) -> None:
    """`is_users` says that the estimator's class is not one of ours, whatever its name."""
    description = {
        "model": fitted.kind,
        "own_class": is_users,
        "arguments": arguments,
        "weighting": fitted.weighting,
        "topic_names": fitted.topic_names,
        "history": fitted.history,
        "lexicon": fitted.lexicon.to_json(),
        **(fitted.covariates.to_json() if fitted.covariates else {}),
        "fingerprint": fitted.fingerprint,
        "validation_rows": fitted.validation_rows.tolist(),
        "seen": list(map(vars, fitted.seen)),
        "reason": fitted.reason,
        "added": {"words": fitted.new_words, "topics": fitted.new_topics},
        "extra": {} if fitted.classes is None else {"classes": fitted.classes.tolist()},
    }
    with kernel_threads():
        tensors = fitted.module.state_dict() | {"topics.table": fitted.module.topics.pseudo_counts}
        storage.write_model(folder, description, tensors)


def restore(
    description: dict[str, Any],
    tensors: dict[str, Tensor],
    module_class: type[TopicModel],
    tokenizer: Callable[[str], Any] | None,
) -> Fitted:
    """Call it within `storage.refusing`. Anyone can compute a checksum, and the kernels check no bounds."""
    arguments, weighting, table = description["arguments"], description["weighting"], tensors["topics.table"]
    if weighting not in WEIGHTINGS or arguments.keys() & set(UNSAVED):
        raise ValueError("it has settings that are never saved")
    lexicon = Lexicon.from_json(description["lexicon"], tokenizer)
    if table.ndim != 2 or len(table) != lexicon.n_words or not all(one.isfinite().all() for one in tensors.values()):
        raise ValueError("its tensors are not finite, or do not fit its vocabulary")
    classes = np.array(description["extra"]["classes"]) if description["extra"] else None
    if (
        table.shape[1] != (arguments["n_topics"] if classes is None else len(classes))
        and arguments["n_topics"] != "auto"
    ):
        raise ValueError("its tensors have another number of topics")
    covariates = Structure.from_json(description) or Covariates.from_json(description)
    with seeded(0, torch.device("cpu")):
        module = module_class.build(table.shape[1], len(table), arguments, covariates)
    padding = module.topics.table.shape[1] - table.shape[1]
    module.load_state_dict(tensors | {"topics.table": torch.nn.functional.pad(table, (0, padding))})
    if not all(part.is_sound(len(table)) for part in module.modules() if isinstance(part, Variation)):
        raise ValueError("its groups' wording is out of range")
    facts = list(description["history"]), description["fingerprint"], np.array(description["validation_rows"], np.int64)
    fitted = Fitted(
        description["model"], arguments, module.eval(), lexicon, weighting, covariates, *facts, classes=classes
    )
    fitted.seen = [Membership(**one) for one in description.get("seen", ())]
    fitted.reason = str(description.get("reason", ""))
    added = description.get("added", {})
    fitted.new_words, fitted.new_topics = list(added.get("words", ())), list(added.get("topics", ()))
    fitted.rename(description["topic_names"])
    return fitted
