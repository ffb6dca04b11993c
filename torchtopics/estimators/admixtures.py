"""LDA and Gamma-Poisson factorization."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from torchtopics.data import Corpus
from torchtopics.estimators.estimator import TopicEstimator, fitted_prior, on_record
from torchtopics.estimators.fitting import Fitting
from torchtopics.fitted import Fitted
from torchtopics.inference.themes import checked_seeds
from torchtopics.models.gamma_poisson import GammaPoissonModel
from torchtopics.models.lda import LDAModel
from torchtopics.models.topics import MAX_TOPICS
from torchtopics.posterior import intervals


@dataclass(repr=False, eq=False, kw_only=True)
class AdmixtureEstimator(TopicEstimator):
    """The arguments of `LDA` and `GammaPoisson`, and their sampler."""

    doc_topic_prior: Any = None
    seed_words: Mapping[str, Sequence[str]] | None = None
    seed_strength: float = 1.0
    covariates: str | Sequence[str] | None = None

    doc_topic_prior_ = fitted_prior("doc_topic_prior")
    sample_posterior = on_record(intervals.sample_posterior)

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
