"""Fitting, embedding and saving, for every model."""

import math
import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import KW_ONLY, dataclass, fields
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import scipy.sparse
import torch
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError

from torchtopics import storage
from torchtopics.data import Corpus, Lexicon, TextOptions, as_corpus
from torchtopics.errors import DataWarning, InputError
from torchtopics.estimators import checks
from torchtopics.evaluation.completion import Validation, halve, log_likelihood
from torchtopics.inference.documents import Documents, weighted_blocks
from torchtopics.inference.schedule import Schedule
from torchtopics.inference.start import start
from torchtopics.inference.trainer import Callback, Figures, Trainer
from torchtopics.models.base import TopicModel
from torchtopics.models.embedder import Embedder
from torchtopics.ops import Counts, kernel_threads

_BLOCK_FLOATS = 1 << 22  # of embeddings computed at a time


@dataclass(repr=False, eq=False)
class BaseTopicEstimator(TransformerMixin, BaseEstimator):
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

    def fit(self, X: Any, y: Any = None, *, callbacks: Sequence[Callback] = (), checkpoint: Path | None = None) -> Self:
        """Fit to texts, lists of tokens, a count matrix (documents x V) or a `Corpus`.

        Each of `callbacks` is called after every step. If the file `checkpoint` exists, training goes on from it.
        """
        corpus = self._training_corpus(X)
        with kernel_threads(), ExitStack() as stack:
            trainer = self._trainer(corpus, y)
            documents, module = trainer.documents, trainer.module
            if checkpoint is not None and checkpoint.exists():
                storage.read_checkpoint(checkpoint, trainer)
            watchers: list[Callback] = []
            if len(documents.held_out):
                watchers.append(Validation(documents.read(documents.held_out), documents.weighting, module.device))
            if self.log_dir is not None:
                from torchtopics.report.tensorboard import TensorBoardLog

                words = corpus.vocabulary or _numbered(module.topics.n_words)
                log = stack.enter_context(closing(TensorBoardLog(self.log_dir, words, trainer.step)))
                watchers.append(log)
            trainer.run([*watchers, *callbacks])
            module.reorder(module.topic_order())
            self._adopt(module, Lexicon.of(corpus), documents.weighting, trainer.history)
            self.fingerprint_, self.validation_rows_ = corpus.fingerprint(), documents.held_out
            if self.log_dir is not None:
                log.finish(trainer, self._settings(), *self._projected(corpus))
        return self

    def fit_transform(self, X: Any, y: Any = None, **options: Any) -> np.ndarray:
        """Fit, and embed the same documents, whose words are counted once."""
        corpus = self._training_corpus(X)
        return self.fit(corpus, y, **options).transform(corpus)

    def transform(self, X: Any, refine: bool = False) -> np.ndarray:
        """(documents, K) posterior means. `refine` goes on from the encoder's answer until each has converged."""
        counts = self._corpus(X).counts
        self._warn_of_empty(counts)
        return self._embed(counts, refine)

    def score(self, X: Any, y: Any = None, refine: bool = False) -> float:
        """The log likelihood per token of half of each document, given its other half. Higher is better."""
        blocks, rng = self._blocks(self._corpus(X).counts), np.random.default_rng(0)
        with kernel_threads():
            return log_likelihood(self.module_, (halve(block, self.weighting_, rng) for block in blocks), refine)

    def perplexity(self, X: Any, refine: bool = False) -> float:
        """exp(-`score`): held-out perplexity by document completion. Lower is better."""
        return math.exp(-self.score(X, refine=refine))

    def top_words(self, n: int = 10) -> list[list[str]]:
        """Each topic's `n` most probable words. Columns of a matrix with no vocabulary go by their numbers."""
        columns, words = self._module.topics.top_words(checks.whole_number("n", n, 1)).tolist(), self.vocabulary_
        return [[words[v] for v in row] for row in columns]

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
            "arguments": self._settings(),
            "weighting": self.weighting_,
            "topic_names": self.topic_names,
            "history": self._history,
            "lexicon": self.lexicon_.to_json(),
            "fingerprint": self.fingerprint_,
            "validation_rows": self.validation_rows_.tolist(),
            "extra": self._extra_state(),
        }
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
        return pd.DataFrame(self._history).set_index("step")

    def _training_corpus(self, data: Any) -> Corpus:
        return as_corpus(data, TextOptions(**{field.name: getattr(self, field.name) for field in fields(TextOptions)}))

    def _corpus(self, data: Any) -> Corpus:
        """New data, counted in the model's columns."""
        self._check_fitted()
        return self.lexicon_.corpus(data)

    def _new_module(self, n_words: int) -> TopicModel:
        """An untrained model with the priors that the user fixed."""
        module = self.module_class(checks.whole_number("n_topics", self.n_topics, 1, checks.MAX_TOPICS), n_words)
        priors = {name: module.get_buffer(name) for name in module.per_topic} | {
            "topic_word_prior": module.topics.prior
        }
        for name, prior in priors.items():
            if getattr(self, name, None) is not None:
                prior.copy_(checks.prior_values(name, getattr(self, name), len(prior)))
                module.fixed.add(name)
        return module

    def _trainer(self, corpus: Corpus, y: Any = None) -> Trainer:
        """A trainer at its first step. `y` is `fit`'s, for the models that take labels."""
        seed, effort = checks.seed_of(self.random_state), checks.positive_number("effort", self.effort)
        module = self._new_module(corpus.counts.shape[1]).to(checks.device_of(self.device))
        documents = Documents(corpus.counts, self.weighting or corpus.default_weighting, self._held_out(corpus, seed))
        if not documents.n_tokens:
            raise InputError("Every training document is empty. Check the data, or keep more words with min_df=1.")
        topics = module.topics
        schedule = Schedule.plan(len(documents), topics.n_words, documents.n_tokens, topics.n_topics, effort)
        start(module, documents, schedule, seed)
        return Trainer(module, documents, schedule, seed)

    def _held_out(self, corpus: Corpus, seed: int) -> np.ndarray:
        """The validation rows. By default there are some only when they would be logged."""
        if self.validation_docs is None:
            wanted = 0 if self.log_dir is None else min(256, len(corpus) // 20)
        else:
            wanted = checks.whole_number("validation_docs", self.validation_docs, 0, len(corpus) - 1)
        return corpus.validation_rows(wanted, seed) if wanted else np.zeros(0, np.int64)

    def _adopt(self, module: TopicModel, lexicon: Lexicon, weighting: str, history: list[Figures]) -> None:
        """Become fitted."""
        self.module_, self.lexicon_, self.weighting_, self._history = module, lexicon, weighting, history
        self._names = []
        self.n_features_in_ = lexicon.n_words
        self.vocabulary_ = lexicon.vocabulary or _numbered(lexicon.n_words)
        self.components_ = module.topics.mean().numpy(force=True)
        self.token_shares_ = module.topics.shares().numpy(force=True)
        self.topic_word_prior_ = module.topics.prior.numpy(force=True).copy()
        for name in module.per_topic:
            setattr(self, f"{name}_", module.get_buffer(name).numpy(force=True).copy())

    def _extra_state(self) -> dict[str, Any]:
        """JSON values that a subclass saves beside the model. Add to those of `super()`."""
        return {}

    def _restore_extra(self, state: dict[str, Any]) -> None:
        """Take back `_extra_state` on loading, before `_new_module` is called."""

    def _default_names(self) -> list[str]:
        return ["_".join([str(k), *words]) for k, words in enumerate(self.top_words(3))]

    def _warn_of_empty(self, counts: scipy.sparse.csr_matrix) -> None:
        if empty := np.count_nonzero(counts.indptr[1:] == counts.indptr[:-1]):
            message = f"{empty:,} of {counts.shape[0]:,} documents have none of the model's words, and get its prior."
            warnings.warn(message, DataWarning, stacklevel=4)

    def _blocks(self, counts: scipy.sparse.csr_matrix) -> Iterator[scipy.sparse.csr_matrix]:
        return weighted_blocks(counts, self.weighting_, _BLOCK_FLOATS // self.module_.topics.n_topics)

    @torch.no_grad()
    def _embed(self, counts: scipy.sparse.csr_matrix, refine: bool = False) -> np.ndarray:
        module, done = self.module_, 0
        embeddings = np.empty((counts.shape[0], module.topics.n_topics), np.float32)
        with kernel_threads():
            for block in map(Counts.of, self._blocks(counts)):
                embeddings[done : done + len(block)] = module(block.to(module.device), refine).numpy(force=True)
                done += len(block)
        return embeddings

    def _settings(self) -> dict[str, Any]:
        """The arguments that describe the model, not the machine, as plain JSON values."""
        settings = {}
        for name, value in self.get_params(deep=False).items():
            if name in ("device", "log_dir", "tokenizer") or isinstance(
                value, np.random.RandomState | np.random.Generator
            ):
                continue
            value = sorted(value) if isinstance(value, set | frozenset) else value
            settings[name] = value.tolist() if hasattr(value, "tolist") else value
        return settings

    def _projected(self, corpus: Corpus) -> tuple[np.ndarray, pd.DataFrame]:
        """Embeddings and labels of evenly spaced documents, for the projector."""
        from torchtopics.report.tensorboard import PROJECTOR_DOCUMENTS

        shown = corpus[:: math.ceil(len(corpus) / PROJECTOR_DOCUMENTS)]
        return self._embed(shown.counts), shown.columns.iloc[:, :8]


def _numbered(n_words: int) -> list[str]:
    return list(map(str, range(n_words)))
