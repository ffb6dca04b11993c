"""What every estimator has: the way from data to counts, the run's arguments, and the record of its fit."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, fields
from functools import wraps
from operator import attrgetter
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError

from torchtopics.checkpoints import Checkpoint
from torchtopics.data import Corpus, TextOptions, as_corpus
from torchtopics.inference.ranks import ALONE, Ranks
from torchtopics.ops import fork_safe
from torchtopics.saving import UNSAVED

_Record = TypeVar("_Record")
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def on_record(
    function: Callable[Concatenate[_Record, _Arguments], _Result],
) -> Callable[Concatenate["DocumentEstimator[_Record]", _Arguments], _Result]:
    """The method that calls a function of the fitted record. It has the function's signature and docstring."""

    @wraps(function)
    def method(
        self: "DocumentEstimator[_Record]", /, *arguments: _Arguments.args, **options: _Arguments.kwargs
    ) -> _Result:
        with fork_safe():
            return function(self.record, *arguments, **options)

    return method


def from_record(name: str) -> Any:
    return property(attrgetter(f"record.{name}"))


@dataclass(repr=False, eq=False, kw_only=True)
class DocumentEstimator(TransformerMixin, BaseEstimator, Generic[_Record]):
    """`fit` sets `record_`. The arguments are described with `LDA`."""

    weighting: str | None = None
    effort: float = 1.0
    random_state: Any = None
    device: Any = "auto"
    log_dir: str | os.PathLike[str] | None = None
    log_columns: Sequence[str] = ()
    language: str = "auto"
    stop_words: Sequence[str] | None = None
    keep_words: Sequence[str] | None = None
    min_df: int | float | None = None
    max_df: int | float | None = None
    max_words: int | None = None
    tokenizer: Callable[[str], Any] | None = None
    phrases: bool | Sequence[str] | None = None
    lemmas: bool | None = None
    deduplicate: bool | None = None
    word_rules: int | None = None

    vocabulary_ = from_record("vocabulary")
    n_features_in_ = from_record("lexicon.n_features")
    lexicon_ = from_record("lexicon")
    weighting_ = from_record("weighting")
    _history = from_record("history")

    @property
    def record(self) -> _Record:
        """All that the last fit gave."""
        if not hasattr(self, "record_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit, or load a saved model.")
        return self.record_

    @property
    def history_(self) -> pd.DataFrame:
        """The logged figures, such as the ELBO per token, by step."""
        return pd.DataFrame(self._history or {"step": []}).set_index("step")

    def training_corpus(self, data: Any, checkpoint: Any = None, ranks: Ranks = ALONE) -> Corpus:
        """The data with a vocabulary of its own, by the word options and by the rules that a checkpoint had."""
        options = {field.name: getattr(self, field.name) for field in fields(TextOptions)}
        if checkpoint is not None and self.word_rules is None:
            options["word_rules"] = (ranks.from_leader(Checkpoint.of(checkpoint).record) or {}).get("word_rules")
        return as_corpus(data, TextOptions(**options))

    def settings(self) -> dict[str, Any]:
        """The arguments that describe the model, not the machine, as plain JSON values."""
        return {
            name: _plain(value)
            for name, value in self.get_params(deep=False).items()
            if name not in UNSAVED and not isinstance(value, np.random.RandomState | np.random.Generator)
        }

    def __copy__(self) -> Self:
        """It shares the fitted arrays, but not the record, which renaming a topic changes."""
        other = object.__new__(type(self))
        other.__dict__ = {name: copy(value) if name == "record_" else value for name, value in vars(self).items()}
        return other

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Collection) and not isinstance(value, str):
        return list(map(_plain, sorted(value) if isinstance(value, set | frozenset) else value))
    return value
