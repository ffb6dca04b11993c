import numpy as np
import pytest
from sklearn.decomposition import NMF

from torchtopics import PLSA, InputError


@pytest.fixture(scope="module")
def corpus(planted):
    return planted(n_docs=300, n_words=80, n_topics=4, length=100)


@pytest.fixture(scope="module")
def model(corpus):
    return PLSA(4, random_state=0).fit(corpus.counts)


def log_likelihood(counts, rates):
    cells = counts.tocoo()
    return cells.data @ np.log((rates / rates.sum(1, keepdims=True))[cells.row, cells.col]) / cells.data.sum()


def test_it_finds_planted_topics(model, corpus):
    order, distances = corpus.match(model.components_)
    assert distances.max() < 0.06
    assert np.abs(model.transform(corpus.counts)[:, order] - corpus.doc_topics).mean() < 0.03


def test_it_reaches_the_likelihood_of_nmf(planted):
    """Under the KL loss, NMF maximises the same likelihood. Most words are rare, which small batches would forget."""
    corpus = planted(n_docs=300, n_words=3000, n_topics=4, length=30)
    model = PLSA(4, random_state=0).fit(corpus.counts)
    peer = NMF(4, beta_loss="kullback-leibler", solver="mu", init="nndsvda", max_iter=500, random_state=0)
    best = log_likelihood(corpus.counts, peer.fit_transform(corpus.counts.astype(float)) @ peer.components_)
    assert log_likelihood(corpus.counts, model.transform(corpus.counts) @ model.components_) > best - 0.003


def test_folding_in_ends_where_plain_em_does(model, corpus):
    counts, topics = corpus.counts[:30].toarray(), model.components_.astype(float)
    theta = np.full((30, 4), 0.25)
    for _ in range(3000):
        theta *= (counts / (theta @ topics)) @ topics.T / counts.sum(1, keepdims=True)
    np.testing.assert_allclose(model.transform(counts, refine=True), theta, atol=1e-4)
    np.testing.assert_allclose(model.transform(counts), theta, atol=5e-3)


def test_no_prior_pulls_a_short_document(model, corpus):
    np.testing.assert_allclose(model.transform(corpus.counts[:30] * 50), model.transform(corpus.counts[:30]), atol=1e-4)


def test_a_prior_is_refused(corpus):
    with pytest.raises(InputError, match="no priors"):
        PLSA(4, topic_word_prior=0.1).fit(corpus.counts)
