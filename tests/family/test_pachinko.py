from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from torchtopics import LDA, InputError, Pachinko
from torchtopics.models.pachinko import PachinkoModel


def draw(sizes, n_docs=800, length=100, seed=0):
    """Groups of topics, of the given sizes."""
    rng, groups = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    topics = rng.dirichlet(np.full(250, 0.05), len(groups))
    alpha = np.where(groups == np.arange(len(sizes))[:, None], 0.8, 0.01)
    supers = rng.dirichlet(np.full(len(sizes), 0.3), n_docs)
    doc_topics = np.einsum("ds,sdk->dk", supers, [rng.dirichlet(row, n_docs) for row in alpha])
    counts = rng.multinomial(length, doc_topics @ topics)
    return SimpleNamespace(counts=counts, topics=topics, groups=groups, alpha=alpha, supers=supers, theta=doc_topics)


@pytest.fixture(scope="module", params=[(3, 3, 3), (4, 2, 3, 3)])
def tree(request):
    corpus = draw(request.param)
    corpus.model = Pachinko(len(corpus.groups), n_super_topics=len(request.param), random_state=0).fit(corpus.counts)
    distances = cdist(corpus.topics, corpus.model.components_, "cityblock") / 2
    corpus.order = linear_sum_assignment(distances)[1]
    corpus.distances = distances[:, corpus.order].diagonal()
    return corpus


def test_planted_groups_are_recovered(tree):
    assert tree.distances.max() < 0.15
    table = tree.model.super_topics()
    assert sorted(table["topic"]) == list(range(len(tree.groups)))
    assert adjusted_rand_score(tree.groups, table.set_index("topic")["super_topic"][tree.order]) == 1
    assert table["held"].min() > 0.85
    assert table["name"].tolist() == [tree.model.topic_names[k] for k in table["topic"]]
    assert table["share"].is_monotonic_decreasing
    np.testing.assert_allclose(tree.model.super_topic_prior_, 0.3, atol=0.25)


def test_documents_get_their_super_topics(tree):
    firsts = tree.order[np.unique(tree.groups, return_index=True)[1]]
    supers = tree.model.transform_super(tree.counts)[:, tree.model.super_components_[:, firsts].argmax(0)]
    assert np.corrcoef(supers.ravel(), tree.supers.ravel())[0, 1] > 0.96


def test_a_few_words_raise_the_rest_of_their_group(tree):
    model, first, sibling, stranger = tree.model, *tree.order[[0, 1, -1]]
    counts = np.zeros((1, 250))
    counts[0, (model.components_[first] - np.delete(model.components_, first, 0).max(0)).argmax()] = 5
    embedding = model.transform(counts)[0]
    assert embedding[sibling] > 2 * embedding[stranger]


def test_the_posterior_mean_is_close_to_importance_sampling():
    corpus, prior = draw((3, 3), n_docs=20, length=8), draw((3, 3), n_docs=40_000, length=1)
    weights = np.exp(corpus.counts @ np.log(prior.theta @ corpus.topics + 1e-30).T)
    model = Pachinko(6, n_super_topics=2, super_topic_prior=0.3, doc_topic_prior=corpus.alpha, effort=0.01)
    model.fit(corpus.counts).module_.topics.assign(torch.tensor(corpus.topics.T) + 1e-12)
    model.module_.doc_topic_prior.copy_(torch.tensor(corpus.alpha))
    exact = weights @ prior.theta / weights.sum(1, keepdims=True)
    assert np.abs(model.transform(corpus.counts, refine=True) - exact).mean() < 0.012


def test_the_encoders_prior_has_the_trees_moments():
    corpus, module = draw((2, 4), n_docs=30_000, length=1), PachinkoModel(6, 250, 2)
    module.super_topic_prior.fill_(0.3)
    module.doc_topic_prior.copy_(torch.tensor(corpus.alpha))
    flat = torch.distributions.Dirichlet(module._through_topics()[2])
    np.testing.assert_allclose(flat.mean, corpus.theta.mean(0), atol=0.005)
    assert float(flat.variance.sum()) == pytest.approx(corpus.theta.var(0).sum(), rel=0.02)


def test_one_super_topic_is_lda(labelled):
    settings = {"doc_topic_prior": 0.2, "effort": 0.3, "random_state": 0}
    tree, flat = Pachinko(4, n_super_topics=1, **settings).fit(labelled.counts), LDA(4, **settings).fit(labelled.counts)
    assert tree.perplexity(labelled.counts) == pytest.approx(flat.perplexity(labelled.counts), rel=0.02)


@pytest.mark.parametrize("prior", [0.5, [1, 2, 3], [[1, 2, 3], [4, 5, 6]]])
def test_fixed_priors_stay(labelled, prior):
    model = Pachinko(3, n_super_topics=2, doc_topic_prior=prior, super_topic_prior=[1, 2], effort=0.05)
    model.fit(labelled.counts)
    np.testing.assert_array_equal(np.sort(model.doc_topic_prior_), np.broadcast_to(prior, (2, 3)))
    assert model.super_topic_prior_.tolist() == [1, 2]


@pytest.mark.parametrize(
    "arguments",
    [{"n_super_topics": 0}, {"n_super_topics": 4}, {"super_topic_prior": [1, 2, 3]}, {"doc_topic_prior": [[1, 2]] * 3}],
)
def test_bad_arguments_are_refused(labelled, arguments):
    with pytest.raises(InputError, match=next(iter(arguments))):
        Pachinko(3, **arguments).fit(labelled.counts)
