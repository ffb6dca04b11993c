"""LDA's simpler relatives, and Pachinko allocation."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd
import torch
from sklearn.utils import ClassifierTags

from torchtopics.data import Corpus
from torchtopics.errors import InputError, whole_number
from torchtopics.estimators.admixtures import LDA, GammaPoisson
from torchtopics.estimators.estimator import TopicEstimator, fitted_prior, from_record
from torchtopics.estimators.fitting import Fitting
from torchtopics.fitted import Fitted
from torchtopics.inference import labels
from torchtopics.inference.ranks import ALONE
from torchtopics.models.naive_bayes import NaiveBayesModel
from torchtopics.models.pachinko import PachinkoModel
from torchtopics.models.plsa import PLSAModel
from torchtopics.models.ranking import held_topics
from torchtopics.models.topics import MAX_TOPICS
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

    doc_topic_prior: Any = None

    doc_topic_prior_ = fitted_prior("doc_topic_prior")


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

    unlabelled: Any = None

    classes_ = from_record("classes")

    def fit(self, X: Any, y: Any = None, *, classes: Any = None, **options: Any) -> Self:
        """Fit to documents and their labels `y`. `classes` may name more than occur yet, for `partial_fit`."""
        self.record_ = self.fitting(
            self.training_corpus(X, options.get("checkpoint"), options.get("ranks", ALONE)), y, None, classes
        ).run(**options)
        return self

    def partial_fit(self, X: Any, y: Any = None, **options: Any) -> Self:
        """Add documents to the model. If all have labels, it is as if they had been fitted with the first."""
        if hasattr(self, "record_"):
            options.pop("classes", None)
        return super().partial_fit(X, y, **options)

    def fitting(self, corpus: Corpus, y: Any = None, initial: Fitted | None = None, classes: Any = None) -> Fitting:
        classes = (
            initial.classes if initial else labels.sorted_classes(y if classes is None else classes, self.unlabelled)
        )
        n_topics = whole_number("The number of classes", len(classes), 1, MAX_TOPICS)
        return replace(super().fitting(corpus, y, initial), n_topics=n_topics, labels=y, classes=classes)

    def predict(self, X: Any) -> np.ndarray:
        """(documents,) the most probable class."""
        best = [embeddings.argmax(1) for _, embeddings in self.record.embedded(X)]
        return self.classes_[np.concatenate(best)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """(documents, K) the probability of each of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """(documents, K) its logarithm, which stays finite where the probability underflows."""
        return _by_piece(self.record, X, self.module_.log_posterior)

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


@dataclass(repr=False, eq=False, kw_only=True)
class PLSA(TopicEstimator):
    """Probabilistic latent semantic analysis. `transform` folds documents in: it gives their likeliest proportions.

    It has no priors. The other arguments are those of `LDA`.
    """

    module_class = PLSAModel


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

    doc_topic_prior_ = fitted_prior("doc_topic_prior")
    super_topic_prior_ = fitted_prior("super_topic_prior")

    @property
    def super_components_(self) -> np.ndarray:
        """(S, K) each super-topic's mean proportions."""
        return self.doc_topic_prior_ / self.doc_topic_prior_.sum(1, keepdims=True)

    def super_topics(self, min_held: float = 0.25) -> pd.DataFrame:
        """Which topics each super-topic holds: a row for each pair, by falling `weight` within a `super_topic`.

        `share` is the super-topic's share of an average document, `weight` the topic's share of the super-topic, and
        `held` the super-topic's share of the topic. A topic is listed where it is held most, and wherever `held` is at
        least `min_held`.
        """
        table = pd.DataFrame(held_topics(self.super_topic_prior_, self.doc_topic_prior_, min_held))
        table.insert(3, "name", np.array(self.topic_names, object)[table["topic"]])
        return table

    def transform_super(self, X: Any) -> np.ndarray:
        """(documents, S) posterior mean proportions of the super-topics."""
        return _by_piece(self.record, X, self.module_.super_topics)


def _by_piece(fitted: Fitted, data: Any, compute: Callable[[Counts], torch.Tensor]) -> np.ndarray:
    return np.concatenate([fitted.by_batch(piece, compute) for piece in fitted.pieces(data)])


ESTIMATORS: dict[str, type[TopicEstimator]] = {
    "lda": LDA,
    "gamma-poisson": GammaPoisson,
    "unigram-mixture": UnigramMixture,
    "naive-bayes": NaiveBayes,
    "plsa": PLSA,
    "pachinko": Pachinko,
}
