"""LDA's simpler relatives, and Pachinko allocation."""

import math
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, NoReturn, Self, cast

import numpy as np
import pandas as pd
import torch
from sklearn.utils import ClassifierTags

from torchtopics.data import Corpus, Lexicon
from torchtopics.errors import InputError
from torchtopics.estimators import checks
from torchtopics.estimators.estimator import TopicEstimator
from torchtopics.inference import labels
from torchtopics.inference.continuation import Continuation
from torchtopics.inference.documents import Documents
from torchtopics.inference.schedule import MAX_BATCH_DOCUMENTS, MAX_BATCH_TOKENS, Schedule
from torchtopics.inference.trainer import Figures, Trainer
from torchtopics.models.base import TopicModel
from torchtopics.models.naive_bayes import NaiveBayesModel
from torchtopics.models.pachinko import PachinkoModel
from torchtopics.models.plsa import N_KEPT, PLSAModel
from torchtopics.models.unigram_mixture import UnigramMixtureModel
from torchtopics.ops import Counts


@dataclass(repr=False, eq=False, kw_only=True)
class UnigramMixture(TopicEstimator):
    """One topic for each whole document. `transform` gives each topic's exact posterior probability.

    Args:
        doc_topic_prior: K weights, the topics' chances, or a number to make them equal. Left out, they are learned.

    The other arguments are those of `LDA`.
    """

    module_class = UnigramMixtureModel
    # Heavier than LDA's: a document cannot borrow a word from another topic, so each topic must allow for every word.
    _word_prior_mean = 0.3

    doc_topic_prior: Any = None

    def _new_module(self, n_words: int) -> TopicModel:
        module = super()._new_module(n_words)
        chances = module.get_buffer("doc_topic_prior")
        chances /= chances.sum()
        return module

    def _plan(self, corpus: Corpus, weighting: str, module: TopicModel, seed: int) -> tuple[Documents, Schedule]:
        documents, schedule = super()._plan(corpus, weighting, module, seed)
        return documents, replace(schedule, word_prior_mean=self._word_prior_mean, n_prior_steps=schedule.n_steps)


@dataclass(repr=False, eq=False, kw_only=True)
class NaiveBayes(UnigramMixture):
    """Multinomial naive Bayes. Its topics are the classes, in sorted order, so `n_topics` is ignored.

    Args:
        topic_word_prior: The smoothing, `alpha` in scikit-learn's `MultinomialNB`.
        doc_topic_prior: K weights, the classes' chances, or a number to make them equal. Left out, they are counted.
        unlabelled: A label that marks a row as having none, such as -1. None, NaN and blank labels always do.
        validation_docs: How many documents to hold out. By default none, even with a `log_dir`.

    The other arguments are those of `LDA`.
    """

    module_class = NaiveBayesModel
    _word_prior_mean = 0.15

    unlabelled: Any = None

    def fit(self, X: Any, y: Any = None, *, classes: Any = None, **options: Any) -> Self:
        """Fit to documents and their labels `y`. `classes` may name more than occur yet, for `partial_fit`."""
        self._classes = labels.sorted_classes(y if classes is None else classes, self.unlabelled)
        return super().fit(X, y, **options)

    def partial_fit(self, X: Any, y: Any = None, **options: Any) -> Self:
        """Add documents to the model. If all have labels, it is as if they had been fitted with the first."""
        if hasattr(self, "module_"):
            self._classes = self.classes_
            options.pop("classes", None)
        return super().partial_fit(X, y, **options)

    def predict(self, X: Any) -> np.ndarray:
        """(documents,) the most probable class."""
        best = [embeddings.argmax(1) for _, embeddings in self._embedded(X)]
        return self.classes_[np.concatenate(best)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """(documents, K) the probability of each of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """(documents, K) its logarithm, which stays finite where the probability underflows."""
        return _by_piece(self, X, cast(NaiveBayesModel, self._module).log_posterior)

    def score(self, X: Any, y: Any = None, refine: bool = False) -> float:
        """With labels `y`, the accuracy on the rows that have one. Without, the held-out log likelihood per token."""
        if y is None:
            return super().score(X)
        predicted, known = self.predict(X), labels.known_labels(y, self.unlabelled)
        if len(y) != len(predicted) or known.empty:
            raise InputError(f"Give one label for each of the {len(predicted):,} documents, not all of them missing.")
        return float(np.mean(predicted[known.index].astype(object) == known.to_numpy(object)))

    def select(self, *arguments: Any, **options: Any) -> NoReturn:
        raise InputError("Naive Bayes has one topic for each class, so there is no number of topics to choose.")

    def stability(self, *arguments: Any, **options: Any) -> NoReturn:
        raise InputError("Naive Bayes takes its topics from the labels, so every random start gives the same ones.")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.classifier_tags, tags.target_tags.required = "classifier", ClassifierTags(), True
        return tags

    def _n_topics(self) -> int:
        return checks.whole_number("The number of classes", len(self._classes), 1, checks.MAX_TOPICS)

    def _trainer(self, corpus: Corpus, y: Any = None) -> Trainer:
        module, documents, schedule, seed = self._started(corpus)
        module.topics.assign(module.topics.full_prior())
        return Trainer(module, *self._observe(module, documents, schedule, y), seed)

    def _continuation(self, corpus: Corpus, y: Any = None) -> Trainer:
        seed, module = checks.seed_of(self.random_state), deepcopy(self.module_)
        documents, schedule = self._plan(corpus, self.weighting_, module, seed)
        y = [None] * len(corpus) if y is None else y
        return Continuation(module, *self._observe(module, documents, schedule, y), seed)

    def _observe(self, module: Any, documents: Documents, schedule: Schedule, y: Any) -> tuple[Documents, Schedule]:
        """Count the labelled rows into the model. Returns what is left for SVI."""
        topics = module.topics
        codes = labels.label_codes(y, self._classes, documents.counts.shape[0], self.unlabelled)
        others = (codes == labels.MISSING) & (np.diff(documents.counts.indptr) > 0)
        codes[documents.held_out], others[documents.held_out] = labels.MISSING, False
        word_counts = labels.class_word_counts(documents, codes, topics.n_topics)
        sizes = np.bincount(codes[codes != labels.MISSING], minlength=topics.n_topics)
        module.observe(torch.from_numpy(word_counts), torch.from_numpy(sizes), int(others.sum()))
        if not others.any():  # one step that moves nothing, for the history, the log and the checkpoint
            return documents, replace(schedule, n_steps=1, exploring_step=0.0, settling_step=0.0, priors_from=1.0)
        rest = labels.SomeDocuments(documents, others, np.maximum(documents.frequencies - word_counts.sum(1), 0))
        plan = Schedule.plan(len(rest), topics.n_words, rest.n_tokens, topics.n_topics, self.effort)
        # The labels have placed the topics, so there is nothing to explore, and large steps would only add noise.
        n_steps, step = max(8, plan.n_steps // 3), min(1, max(0.1, 2 / plan.n_batches))
        return rest, replace(plan, n_steps=n_steps, n_prior_steps=n_steps, exploring_step=step, settling_step=step)

    def _held_out(self, corpus: Corpus, seed: int) -> np.ndarray:
        return np.zeros(0, np.int64) if self.validation_docs is None else super()._held_out(corpus, seed)

    def _adopt(self, module: TopicModel, lexicon: Lexicon, weighting: str, history: list[Figures]) -> None:
        super()._adopt(module, lexicon, weighting, history)
        self.classes_: np.ndarray = self._classes

    def _default_names(self) -> list[str]:
        return list(map(str, self.classes_.tolist()))

    def _extra_state(self) -> dict[str, Any]:
        return super()._extra_state() | {"classes": self.classes_.tolist()}

    def _restore_extra(self, state: dict[str, Any]) -> None:
        super()._restore_extra(state)
        self._classes = np.array(state["classes"])


@dataclass(repr=False, eq=False, kw_only=True)
class PLSA(TopicEstimator):
    """Probabilistic latent semantic analysis. `transform` folds documents in: it gives their likeliest proportions.

    It has no priors. The other arguments are those of `LDA`.
    """

    module_class = PLSAModel

    def fit(self, X: Any, y: Any = None, **options: Any) -> Self:
        """Fit as any model does, and keep the proportions of evenly spaced documents for `simulate`."""
        corpus = self._training_corpus(X)
        super().fit(corpus, y, **options)
        filled = np.flatnonzero(np.diff(corpus.counts.indptr))
        rows = filled[np.arange(N_KEPT) * len(filled) // N_KEPT]
        self.module_.get_buffer("kept").copy_(torch.from_numpy(self._embed(corpus[rows].counts)))
        return self

    def _new_module(self, n_words: int) -> TopicModel:
        if self.topic_word_prior is not None:
            raise InputError("PLSA has no priors. Leave topic_word_prior out, or fit LDA, which is PLSA with priors.")
        return super()._new_module(n_words)

    def _plan(self, corpus: Corpus, weighting: str, module: TopicModel, seed: int) -> tuple[Documents, Schedule]:
        """As near to plain EM as memory allows. With no prior, a topic forgets the rare words that a batch lacks."""
        documents, schedule = super()._plan(corpus, weighting, module, seed)
        needed = math.ceil(max(documents.n_tokens / MAX_BATCH_TOKENS, len(documents) / MAX_BATCH_DOCUMENTS))
        n_batches = min(needed, schedule.n_batches)
        n_steps, step = max(8, schedule.n_steps * min(n_batches, 4) // 4), max(1 / n_batches, 0.1)
        schedule = replace(schedule, n_steps=n_steps, n_batches=n_batches, exploring_step=step, settling_step=step)
        return documents, schedule


@dataclass(repr=False, eq=False, kw_only=True)
class Pachinko(TopicEstimator):
    """Four-level Pachinko allocation: super-topics hold topics that occur together. `transform` is as for `LDA`.

    Args:
        n_super_topics: S, at most K. Left out, it is the square root of K.
        super_topic_prior: The Dirichlet over the super-topics, a number or S of them. Left out, it is learned.
        doc_topic_prior: Each super-topic's Dirichlet over the topics: a number, K of them, or S x K. Left out, it is
            learned, and it is what says which topics each super-topic holds.

    The other arguments are those of `LDA`.
    """

    module_class = PachinkoModel

    n_super_topics: int | None = None
    super_topic_prior: Any = None
    doc_topic_prior: Any = None

    def super_topics(self, min_held: float = 0.25) -> pd.DataFrame:
        """Which topics each super-topic holds: a row for each pair, by falling `weight` within a `super_topic`.

        `share` is the super-topic's share of an average document, `weight` the topic's share of the super-topic, and
        `held` the super-topic's share of the topic. A topic is listed where it is held most, and wherever `held` is at
        least `min_held`.
        """
        names, shares = np.array(self.topic_names, object), self.super_topic_prior_ / self.super_topic_prior_.sum()
        held = shares[:, None] * self.super_components_
        held /= held.sum(0)
        supers, topics = np.nonzero((held >= min_held) | (held == held.max(0)))
        pairs = {"super_topic": supers, "share": shares[supers], "topic": topics, "name": names[topics]}
        table = pd.DataFrame(pairs | {"weight": self.super_components_[supers, topics], "held": held[supers, topics]})
        return table.sort_values(["super_topic", "weight"], ascending=[True, False], ignore_index=True)

    def transform_super(self, X: Any) -> np.ndarray:
        """(documents, S) posterior mean proportions of the super-topics."""
        return _by_piece(self, X, cast(PachinkoModel, self._module).super_topics)

    def _new_module(self, n_words: int) -> TopicModel:
        n_topics = self._n_topics()
        wanted = round(math.sqrt(n_topics)) if self.n_super_topics is None else self.n_super_topics
        module = PachinkoModel(n_topics, n_words, checks.whole_number("n_super_topics", wanted, 1, n_topics))
        priors = {name: module.get_buffer(name) for name in ("super_topic_prior", "doc_topic_prior")}
        for name, prior in (priors | {"topic_word_prior": module.topics.prior}).items():
            if (value := getattr(self, name)) is not None:
                shaped = np.array(value, object)
                flat, size = (
                    (shaped.ravel(), prior.numel()) if shaped.shape == prior.shape else (value, prior.shape[-1])
                )
                values = checks.prior_values(name, flat, size)
                prior.copy_(values.view(-1, prior.shape[-1]).squeeze(0) if len(values) > 1 else values)
                module.fixed.add(name)
        return module

    def _plan(self, corpus: Corpus, weighting: str, module: TopicModel, seed: int) -> tuple[Documents, Schedule]:
        """The tree takes more steps than LDA's priors. Strong shrinkage would merge the topics of one group."""
        documents, schedule = super()._plan(corpus, weighting, module, seed)
        return documents, replace(schedule, n_prior_steps=48, shrink=schedule.shrink / 10)

    def _trainer(self, corpus: Corpus, y: Any = None) -> Trainer:
        """The topics are grouped after two passes over the documents, or after a third of the prior steps."""
        trainer = super()._trainer(corpus, y)
        schedule = trainer.schedule
        n_prior_steps = sum(map(schedule.updates_priors, range(schedule.n_steps)))
        trainer.module.get_buffer("until_grouping").fill_(max(1, min(2 * schedule.n_batches, n_prior_steps // 3)))
        return trainer

    def _adopt(self, module: TopicModel, lexicon: Lexicon, weighting: str, history: list[Figures]) -> None:
        super()._adopt(module, lexicon, weighting, history)
        alpha = module.get_buffer("doc_topic_prior")
        self.super_topic_prior_ = module.get_buffer("super_topic_prior").numpy(force=True).copy()
        self.super_components_ = (alpha / alpha.sum(1, keepdim=True)).numpy(force=True)


def _by_piece(estimator: TopicEstimator, data: Any, compute: Callable[[Counts], torch.Tensor]) -> np.ndarray:
    return np.concatenate([estimator._by_block(piece.counts, compute) for piece in estimator._counted_pieces(data)])
