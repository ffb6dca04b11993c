import pytest

from torchtopics import LDA, Corpus
from torchtopics.data import as_corpus


@pytest.fixture(scope="session")
def sampled(planted):
    """A small planted corpus with words and ids, its LDA under the true priors, and the posterior."""
    truth = planted(n_docs=60, n_words=40, n_topics=3, length=60, prior=0.5)
    words = ["=1+1", "null", "$\\frac$", *(f"w{v}" for v in range(3, 40))]
    truth.corpus = Corpus(as_corpus(truth.counts).counts, words)
    truth.model = LDA(3, doc_topic_prior=0.5, topic_word_prior=0.05, random_state=0, device="cpu", effort=0.2)
    truth.posterior = truth.model.fit(truth.corpus).sample_posterior(truth.corpus)
    return truth
