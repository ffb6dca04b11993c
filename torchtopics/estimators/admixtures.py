"""LDA and Gamma-Poisson factorization."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils.metaestimators import available_if

from torchtopics.analysis import columns
from torchtopics.data import Corpus
from torchtopics.errors import InputError
from torchtopics.estimators.estimator import TopicEstimator, fitted_prior, on_record
from torchtopics.estimators.fitting import Fitting
from torchtopics.fitted import Fitted
from torchtopics.inference.themes import checked_seeds
from torchtopics.models.gamma_poisson import GammaPoissonModel
from torchtopics.models.lda import LDAModel
from torchtopics.models.topics import MAX_TOPICS
from torchtopics.posterior import intervals
from torchtopics.report import views


def _has_prevalence(model: Any) -> bool:
    if model.prevalence is None:
        raise AttributeError('Only a model with labels in its prevalence, such as prevalence="label", can predict.')
    return True


_with_prevalence = available_if(_has_prevalence)  # scikit-learn takes whatever has `predict` for a predictor


@dataclass(repr=False, eq=False, kw_only=True)
class AdmixtureEstimator(TopicEstimator):
    """The arguments of `LDA` and `GammaPoisson`, and their sampler."""

    doc_topic_prior: Any = None
    seed_words: Mapping[str, Sequence[str]] | None = None
    seed_strength: float = 1.0
    covariates: str | Sequence[str] | None = None
    prevalence: str | None = None
    correlated: bool = False
    content: str | None = None
    time: str | None = None
    freq: str | float | None = None
    date_format: str | None = None
    batch: str | None = None

    doc_topic_prior_ = fitted_prior("doc_topic_prior")
    sample_posterior = on_record(intervals.sample_posterior)
    components_for = on_record(columns.components_for)
    covariates_for = on_record(columns.covariates_for)
    top_words_by = on_record(columns.top_words_by)
    contrast_words = on_record(columns.contrast_words)
    topic_correlations_ = property(on_record(columns.topic_correlations))
    plot_wording = on_record(views.plot_wording)
    plot_topic_correlations = on_record(views.plot_topic_correlations)
    predict = _with_prevalence(on_record(columns.predict))
    predict_proba = _with_prevalence(on_record(columns.predict_proba))

    @property
    def classes_(self) -> np.ndarray:
        """The labels of `predict`, in the order of `predict_proba`."""
        try:
            return columns.classes(self.record)
        except InputError as error:
            raise AttributeError(str(error)) from error

    @property
    def covariate_names_(self) -> list[str]:
        """The name of each of the P covariates that the model gets."""
        return self.record.covariates.names if self.record.covariates else []

    def fitting(self, corpus: Corpus, y: Any = None, initial: Fitted | None = None) -> Fitting:
        usual = super().fitting(corpus, y, initial)
        return replace(usual, seeds=checked_seeds(self.seed_words, usual.n_topics or MAX_TOPICS))


@dataclass(repr=False, eq=False, kw_only=True)
class LDA(AdmixtureEstimator):
    """Latent Dirichlet allocation. `transform` gives posterior mean proportions, which sum to 1.

    Args:
        n_topics: K, or "auto" for the most that the data support and that recur.
        doc_topic_prior: Alpha, a number or K of them. Left out, it is learned.
        topic_word_prior: Eta, a number or V of them. Left out, it follows from the word frequencies.
        weighting: "counts", "log", "binary" or "given". Left out, it is "counts", or "binary" for a user-item table.
        effort: Scales the search and the training. At 0.2 it is one quick fit.
        random_state: A seed. One seed gives one result.
        device: "auto", "cpu", "cuda" or any other torch device.
        seed_words: A mapping from topics' names to a few words for each, which steer the first topics.
        seed_strength: Scales how hard the seeds pull.
        prevalence: A formula, such as "party + bs(year, df=8)", of the columns that shape each document's prior.
        correlated: Whether topics may come together.
        content: A column whose groups each word a topic in their own way.
        time: A column of dates or numbers, along which the wording drifts.
        freq, date_format: The length of its periods, and how its dates are written, as in `topic_shares`.
        batch: A column whose groups each scale every word, which is left out of the embeddings.
        covariates: The columns that a Pyro model of your own gets. Left out, it gets all but the id, if it asks.
        log_dir: A folder for TensorBoard's events.
        log_columns: The columns that label the documents in TensorBoard's projector, beside their ids.
        validation_docs: How many documents to keep out of training. Left out, a few are withheld until its end.
        language, stop_words, keep_words, min_df, max_df, max_words, tokenizer, phrases, lemmas, deduplicate,
            word_rules: See `torchtopics.data.TextOptions`.
    """

    module_class = LDAModel


@dataclass(repr=False, eq=False, kw_only=True)
class GammaPoisson(AdmixtureEstimator):
    """Gamma-Poisson factorization. `transform` gives posterior mean scores, in tokens, which do not sum to 1.

    Args:
        doc_topic_prior: The Gamma shape, a number or K of them. Left out, it is learned.
        doc_topic_rate: The Gamma rate, likewise.

    The other arguments are those of `LDA`.
    """

    module_class = GammaPoissonModel

    doc_topic_rate: Any = None

    doc_topic_rate_ = fitted_prior("doc_topic_rate")
