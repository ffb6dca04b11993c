"""Fitting, for every model."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import fields
from typing import Any, Self

import numpy as np

from torchtopics import storage
from torchtopics.checkpoints import Checkpoint
from torchtopics.data import Corpus, Lexicon, TextOptions, as_corpus
from torchtopics.errors import DataWarning, InputError
from torchtopics.estimators import checks
from torchtopics.estimators.fitted import FittedModel, count_empty
from torchtopics.estimators.training import Training
from torchtopics.inference.continuation import Continuation
from torchtopics.inference.documents import Documents
from torchtopics.inference.memory import check_memory
from torchtopics.inference.ranks import ALONE, Ranks
from torchtopics.inference.schedule import Schedule
from torchtopics.inference.start import start
from torchtopics.inference.trainer import Callback, Trainer
from torchtopics.models.base import TopicModel

_MOSTLY_USED = 0.8


class BaseTopicEstimator(FittedModel):
    """A subclass changes how training is set up through `_plan`, `_trainer` and `_continuation`."""

    _ranks = ALONE  # but while a trainer is being built for several

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        callbacks: Sequence[Callback] = (),
        checkpoint: Checkpoint | str | os.PathLike[str] | None = None,
        ranks: Ranks = ALONE,
    ) -> Self:
        """Fit to texts, lists of tokens, a count matrix (documents x V) or a `Corpus`.

        Args:
            callbacks: Each is called after every step.
            checkpoint: A file that keeps the run's state. If it exists, training goes on from it.
            ranks: The processes that fit together, from `torchtopics.inference.ranks.join`.
        """
        corpus = self._training_corpus(X)
        training = Training(self, corpus, lambda: self._identity(corpus, y), callbacks, checkpoint, ranks)
        with training.run(lambda: self._trainer(corpus, y)) as trainer:
            trainer.module.reorder(trainer.module.topic_order())
            self._adopt(trainer.module, Lexicon.of(corpus), trainer.documents.weighting, trainer.history)
            self.fingerprint_, self.validation_rows_ = corpus.fingerprint(), trainer.documents.held_out
            self._keep_arguments()
            self.unknown_tokens_ = 0
        if (used := self.n_topics_in_use_) < _MOSTLY_USED * (n_topics := len(self.components_)):
            message = f"Only {used:,} of {n_topics:,} topics are in use. The rest are tiny or repeats: ask for fewer."
            warnings.warn(message, DataWarning, stacklevel=2)
        return self

    def partial_fit(self, X: Any, y: Any = None, **options: Any) -> Self:
        """Add new documents to the model, or `fit` if there is none yet. The `options` are `fit`'s.

        The topics keep their numbers and names, and the vocabulary stays. `unknown_tokens_` is the number of tokens
        that fell outside it.
        """
        if not hasattr(self, "module_"):
            return self.fit(X, y, **options)
        corpus, names, history = self._corpus(X), self.topic_names, self._history
        if not corpus.counts.nnz:
            raise InputError("These documents have none of the model's words, so there is nothing to add.")
        if unknown := corpus.unknown_tokens:
            total = unknown + corpus.counts.data.sum(dtype=np.float64)
            message = f"{unknown:,} of {total:,.0f} tokens ({unknown / total:.1%}) are outside the model's vocabulary."
            warnings.warn(message, DataWarning, stacklevel=2)
        before = int(history[-1]["step"]) if history else 0
        training = Training(
            self, corpus, lambda: self._identity(corpus, y, continued=True), earlier_steps=before, **options
        )
        with training.run(lambda: self._continuation(corpus, y)) as trainer:
            later = [figures | {"step": before + figures["step"]} for figures in trainer.history]
            self._adopt(trainer.module, self.lexicon_, self.weighting_, history + later)
            self.fingerprint_, self.validation_rows_ = corpus.fingerprint(), trainer.documents.held_out
            self._names = names
            self.unknown_tokens_ = unknown
        return self

    def fit_transform(self, X: Any, y: Any = None, **options: Any) -> np.ndarray:
        """Fit, and embed the same documents, whose words are counted once."""
        corpus = self._training_corpus(X)
        # Not by `transform`: under `set_output` it would give a frame that has lost the index of X.
        return self.fit(corpus, y, **options)._all_embedded(corpus)

    def _training_corpus(self, data: Any) -> Corpus:
        return as_corpus(data, TextOptions(**{field.name: getattr(self, field.name) for field in fields(TextOptions)}))

    def _trainer(self, corpus: Corpus, y: Any = None) -> Trainer:
        """A trainer at its first step. `y` is `fit`'s, for the models that take labels."""
        return Trainer(*self._started(corpus))

    def _started(self, corpus: Corpus) -> tuple[TopicModel, Documents, Schedule, int]:
        """A new model at its start, with its documents, schedule and seed."""
        seed, device = checks.seed_of(self.random_state), checks.device_of(self.device)
        check_memory(corpus.counts, self._n_topics(), device)
        module = self._new_module(corpus.counts.shape[1]).to(device)
        documents, schedule = self._plan(corpus, self.weighting or corpus.default_weighting, module, seed)
        start(module, documents, schedule, seed)
        return module, documents, schedule, seed

    def _continuation(self, corpus: Corpus, y: Any = None) -> Trainer:
        """`partial_fit`'s trainer, at its first step."""
        seed = checks.seed_of(self.random_state)
        return Continuation(self.module_, *self._plan(corpus, self.weighting_, self.module_, seed), seed)

    def _plan(self, corpus: Corpus, weighting: str, module: TopicModel, seed: int) -> tuple[Documents, Schedule]:
        effort, topics = checks.positive_number("effort", self.effort), module.topics
        documents = Documents(corpus.counts, weighting, self._held_out(corpus, seed), self._ranks)
        if not documents.n_tokens:
            raise InputError("Every training document is empty. Check the data, or keep more words with min_df=1.")
        sizes = len(documents), topics.n_words, documents.n_tokens, topics.n_topics
        return documents, Schedule.plan(*sizes, effort, count_empty(corpus.counts))

    def _identity(self, corpus: Corpus, y: Any = None, continued: bool = False) -> dict[str, Any]:
        """What makes a run the same run, as JSON values under the names that an error gives them."""
        (n_documents, n_words), fingerprint = corpus.counts.shape, corpus.fingerprint()
        return {
            "the data": f"{n_documents:,} documents x {n_words:,} words with the fingerprint {fingerprint}",
            "the labels' fingerprint": None if y is None else storage.json_digest(list(map(str, y)))[:32],
            "the model": type(self).__name__,
            "the initial model": storage.tensor_digest(self.module_.state_dict())[:32] if continued else None,
            **self._settings(),
        }

    def _held_out(self, corpus: Corpus, seed: int) -> np.ndarray:
        """The validation rows. By default there are some only when they would be logged."""
        if self.validation_docs is None:
            wanted = 0 if self.log_dir is None else min(256, len(corpus) // 20)
        else:
            wanted = checks.whole_number("validation_docs", self.validation_docs, 0, len(corpus) - 1)
        return corpus.validation_rows(wanted, seed) if wanted else np.zeros(0, np.int64)
