"""LDA and Gamma-Poisson factorization."""

from dataclasses import dataclass
from typing import Any

from torchtopics.estimators.estimator import TopicEstimator
from torchtopics.estimators.sampling import Sampling
from torchtopics.estimators.steering import Steering
from torchtopics.models.gamma_poisson import GammaPoissonModel
from torchtopics.models.lda import LDAModel


@dataclass(repr=False, eq=False, kw_only=True)
class LDA(Steering, Sampling, TopicEstimator):
    """Latent Dirichlet allocation. `transform` gives posterior mean proportions, which sum to 1.

    Args:
        n_topics: K.
        doc_topic_prior: Alpha, a number or K of them. Left out, it is learned.
        topic_word_prior: Eta, a number or V of them. Left out, it follows from the word frequencies.
        weighting: "counts", "log", "binary" or "given". Left out, it is "counts", or "binary" for a user-item table.
        effort: Scales the number of training steps.
        random_state: A seed. One seed gives one result.
        device: "auto", "cpu", "cuda" or any other torch device.
        seed_words: A mapping from topics' names to a few words for each, which steer the first topics.
        seed_strength: Scales how hard the seeds pull.
        log_dir: A folder for TensorBoard's events.
        validation_docs: How many documents to hold out. Left out, 5% and at most 256 with a `log_dir`, else none.
        language, stop_words, keep_words, min_df, max_df, max_words, tokenizer: See `torchtopics.data.TextOptions`.
    """

    module_class = LDAModel

    doc_topic_prior: Any = None


@dataclass(repr=False, eq=False, kw_only=True)
class GammaPoisson(Steering, Sampling, TopicEstimator):
    """Gamma-Poisson factorization. `transform` gives posterior mean scores, in tokens, which do not sum to 1.

    Args:
        doc_topic_prior: The Gamma shape, a number or K of them. Left out, it is learned.
        doc_topic_rate: The Gamma rate, likewise.

    The other arguments are those of `LDA`.
    """

    module_class = GammaPoissonModel

    doc_topic_prior: Any = None
    doc_topic_rate: Any = None
