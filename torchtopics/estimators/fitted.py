"""An estimator's arguments, and all that it does once it is fitted: embedding, scoring and saving."""

import math
import os
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from operator import itemgetter
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import scipy.sparse
import torch
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError

from torchtopics import storage
from torchtopics.data import Corpus, Lexicon
from torchtopics.errors import DataWarning
from torchtopics.estimators import checks
from torchtopics.evaluation.completion import Halves, halve, log_likelihood
from torchtopics.inference.documents import row_blocks, weighted_blocks
from torchtopics.inference.revival import in_use
from torchtopics.inference.trainer import Figures
from torchtopics.models.base import TopicModel
from torchtopics.models.embedder import Embedder
from torchtopics.ops import Counts, kernel_threads

_BLOCK_FLOATS = 1 << 22  # of embeddings computed at a time
UNSAVED = ("device", "log_dir", "tokenizer")  # the arguments that belong to one machine, or are code
_PER_CALL = ("effort", "random_state", "validation_docs", "unlabelled")  # all that `partial_fit` reads anew


@dataclass(repr=False, eq=False)
class FittedModel(TransformerMixin, BaseEstimator):
    """The arguments and fitted attributes are described in docs/api.md."""

    module_class: ClassVar[type[TopicModel]]

    n_topics: int = 20
    _: KW_ONLY
    topic_word_prior: Any = None
    weighting: str | None = None
    effort: float = 1.0
    random_state: Any = None
    device: Any = "auto"
    log_dir: str | os.PathLike[str] | None = None
    validation_docs: int | None = None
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

    def transform(self, X: Any, refine: bool = False) -> np.ndarray:
        """(documents, K) posterior means. `refine` goes on from the encoder's answer until each has converged."""
        return self._all_embedded(X, refine)

    def score(self, X: Any, y: Any = None, refine: bool = False) -> float:
        """The log likelihood per token of half of each document, given its other half. Higher is better."""
        with kernel_threads():
            return log_likelihood(self._module, self._halves(X), refine)

    def perplexity(self, X: Any, refine: bool = False) -> float:
        """exp(-`score`): held-out perplexity by document completion. Lower is better."""
        return math.exp(-self.score(X, refine=refine))

    def top_words(self, n: int = 10) -> list[list[str]]:
        """Each topic's `n` most probable words. Columns of a matrix with no vocabulary go by their numbers."""
        with kernel_threads():
            columns = self._module.topics.top_words(checks.whole_number("n", n, 1)).tolist()
        return [[self.vocabulary_[v] for v in row] for row in columns]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array(self.topic_names, object)

    @property
    def topic_names(self) -> list[str]:
        """By default each topic's number and top words. Set K names, or a mapping from some numbers to theirs."""
        self._check_fitted()
        self._names: list[str] = self._names or self._default_names()
        return list(self._names)

    @topic_names.setter
    def topic_names(self, names: Sequence[str] | Mapping[int, str]) -> None:
        self._names = checks.topic_names(names, self.topic_names)

    @property
    def encoder(self) -> torch.nn.Module:
        """Counts (documents, V) in, as a tensor of any layout; the embeddings of `transform` out, on its device."""
        return Embedder(self._module, self.weighting_)

    @property
    def pyro_model(self) -> Callable[..., Any]:
        return self._module.model

    @property
    def pyro_guide(self) -> Callable[..., Any]:
        return self._module.guide

    def to(self, device: Any) -> Self:
        """Move the fitted model to a device."""
        self._module.to(checks.device_of(device))
        self.device = device
        return self

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the model into a folder, for `torchtopics.load`."""
        tensors = self._module.state_dict()
        tensors["topics.table"] = self.module_.topics.pseudo_counts
        description = {
            "model": type(self).__name__,
            "arguments": self._settings() | self._fitted_arguments,
            "weighting": self.weighting_,
            "topic_names": self.topic_names,
            "history": self._history,
            "lexicon": self.lexicon_.to_json(),
            "fingerprint": self.fingerprint_,
            "validation_rows": self.validation_rows_.tolist(),
            "extra": self._extra_state(),
        }
        with kernel_threads():
            storage.write_model(Path(folder), description, tensors)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _check_fitted(self) -> None:
        if not hasattr(self, "module_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit, or load a saved model.")

    @property
    def _module(self) -> TopicModel:
        self._check_fitted()
        return self.module_

    @property
    def history_(self) -> pd.DataFrame:
        """The ELBO per token and the other logged figures, by step."""
        self._check_fitted()
        return pd.DataFrame(self._history).set_index("step")

    @property
    def n_topics_in_use_(self) -> int:
        """How many topics hold a tenth of an even share of the tokens, and do not repeat a larger one."""
        with kernel_threads():
            return int(in_use(self._module.topics).sum())

    def _corpus(self, data: Any) -> Corpus:
        """New data, counted in the model's columns."""
        self._check_fitted()
        return self.lexicon_.corpus(data)

    def _counted_pieces(self, data: Any) -> Iterator[Corpus]:
        """`_corpus` in consecutive pieces. A `Corpus` is counted a piece at a time, since it may not fit in memory."""
        self._check_fitted()
        if isinstance(data, Corpus) and len(data):
            for rows in row_blocks(data.counts, self._block_rows):
                yield self._corpus(data if len(rows) == len(data) else data[rows.start : rows.stop])
        else:
            yield self._corpus(data)

    def _embedded(self, data: Any, refine: bool = False) -> Iterator[tuple[Corpus, np.ndarray]]:
        """Each of `_counted_pieces` with its embeddings."""
        empty = total = 0
        for piece in self._counted_pieces(data):
            empty, total = empty + count_empty(piece.counts), total + len(piece)
            yield piece, self._embed(piece.counts, refine)
        _warn_of_empty(empty, total, stacklevel=6)

    def _all_embedded(self, data: Any, refine: bool = False) -> np.ndarray:
        parts = list(map(itemgetter(1), self._embedded(data, refine)))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _halves(self, data: Any) -> Iterator[Halves]:
        """The observed and held-out halves of each block, the same ones each time."""
        rng = np.random.default_rng(0)
        for piece in self._counted_pieces(data):
            yield from (halve(block, self.weighting_, rng) for block in self._blocks(piece.counts))

    def _n_topics(self) -> int:
        """K of the next fit."""
        return checks.whole_number("n_topics", self.n_topics, 1, checks.MAX_TOPICS)

    def _new_module(self, n_words: int) -> TopicModel:
        """An untrained model with the priors that the user fixed."""
        module = self.module_class(self._n_topics(), n_words)
        priors = {name: module.get_buffer(name) for name in module.per_topic} | {
            "topic_word_prior": module.topics.prior
        }
        for name, prior in priors.items():
            if getattr(self, name, None) is not None:
                prior.copy_(checks.prior_values(name, getattr(self, name), len(prior)))
                module.fixed.add(name)
        return module

    def _adopt(self, module: TopicModel, lexicon: Lexicon, weighting: str, history: list[Figures]) -> None:
        """Become fitted."""
        self.module_, self.lexicon_, self.weighting_, self._history = module, lexicon, weighting, history
        self._names = []
        self.n_features_in_ = lexicon.n_words
        self.vocabulary_ = lexicon.vocabulary or list(map(str, range(lexicon.n_words)))
        self.components_ = module.topics.mean().numpy(force=True)
        self.token_shares_ = module.topics.shares().numpy(force=True)
        self.topic_word_prior_ = module.topics.prior.numpy(force=True).copy()
        for name in module.per_topic:
            setattr(self, f"{name}_", module.get_buffer(name).numpy(force=True).copy())

    def _keep_arguments(self) -> None:
        """Note the arguments that shaped the fitted model, since `set_params` may change them and leave it as it is."""
        self._fitted_arguments = {name: value for name, value in self._settings().items() if name not in _PER_CALL}

    def _extra_state(self) -> dict[str, Any]:
        """JSON values that a subclass saves beside the model. Add to those of `super()`."""
        return {}

    def _restore_extra(self, state: dict[str, Any]) -> None:
        """Take back `_extra_state` on loading, before `_new_module` is called."""

    def _default_names(self) -> list[str]:
        return ["_".join([str(k), *words]) for k, words in enumerate(self.top_words(3))]

    def _warn_of_empty(self, counts: scipy.sparse.csr_matrix) -> None:
        _warn_of_empty(count_empty(counts), counts.shape[0], stacklevel=4)

    @property
    def _block_rows(self) -> int:
        return _BLOCK_FLOATS // self.module_.topics.n_topics

    def _blocks(self, counts: scipy.sparse.csr_matrix) -> Iterator[scipy.sparse.csr_matrix]:
        return weighted_blocks(counts, self.weighting_, self._block_rows)

    def _lengths(self, corpus: Corpus) -> np.ndarray:
        """(documents,) their tokens, under the model's weighting."""
        sums = (block @ np.ones(block.shape[1]) for block in self._blocks(corpus.counts))
        return np.concatenate([np.zeros(0), *sums])

    def _embed(self, counts: scipy.sparse.csr_matrix, refine: bool = False) -> np.ndarray:
        return self._by_block(counts, lambda block: self.module_(block, refine))

    @torch.no_grad()
    def _by_block(self, counts: scipy.sparse.csr_matrix, compute: Callable[[Counts], torch.Tensor]) -> np.ndarray:
        """The rows that `compute` gives for each weighted block on the model's device. No documents give (0, K)."""
        rows, done = np.empty((0, self.module_.topics.n_topics), np.float32), 0
        with kernel_threads():
            for block in map(Counts.of, self._blocks(counts)):
                part = compute(block.to(self.module_.device)).numpy(force=True)
                if not done:
                    rows = np.empty((counts.shape[0], *part.shape[1:]), part.dtype)
                rows[done : done + len(block)] = part
                done += len(block)
        return rows

    def _settings(self) -> dict[str, Any]:
        """The arguments that describe the model, not the machine, as plain JSON values."""
        return {
            name: _plain(value)
            for name, value in self.get_params(deep=False).items()
            if name not in UNSAVED and not isinstance(value, np.random.RandomState | np.random.Generator)
        }


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Collection) and not isinstance(value, str):
        return list(map(_plain, sorted(value) if isinstance(value, set | frozenset) else value))
    return value


def count_empty(counts: scipy.sparse.csr_matrix) -> int:
    return int(np.count_nonzero(counts.indptr[1:] == counts.indptr[:-1]))


def _warn_of_empty(empty: int, total: int, stacklevel: int) -> None:
    if empty:
        message = f"{empty:,} of {total:,} documents have none of the model's words, and get its prior."
        warnings.warn(message, DataWarning, stacklevel)
