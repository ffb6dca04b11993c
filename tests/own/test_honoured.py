"""What a user's Pyro program says decides the fit."""

import numpy as np
import own_models
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import scipy.special
import torch
from pyro import poutine
from torch import nn
from torch.testing import assert_close

from torchtopics import LDA, Corpus, DataWarning, GammaPoisson
from torchtopics.models.distributions import LogisticNormal, ScaledDirichlet
from torchtopics.models.priors import DirichletPrior, GammaPrior
from torchtopics.models.randomness import seeded

FIT = {"random_state": 0, "device": "cpu"}


def weights(**shapes):
    def start(self, n_topics, n_covariates):
        for name, shape in shapes.items():
            sizes = [{"K": n_topics, "P": n_covariates}[axis] for axis in shape]
            setattr(self, name, nn.Parameter(torch.zeros(sizes)))

    return start


def corpus_of(corpus, doc_topics, length, **columns):
    counts = np.random.default_rng(1).multinomial(length, doc_topics @ corpus.topics)
    return Corpus.from_counts(counts, columns=pd.DataFrame(columns) if columns else None)


def test_the_factor_is_the_marginal_probability_of_whole_counts():
    a, b = torch.tensor([0.02, 0.7, 900.0]), torch.tensor([0.1, 2.0, 30.0])
    n = torch.tensor([[0.0, 0, 0], [1, 4, 0], [30, 2, 7]])
    rising = torch.lgamma(a + n) - torch.lgamma(a)
    total = torch.lgamma(a.sum() + n.sum(1)) - torch.lgamma(a.sum())
    assert_close(DirichletPrior(a).summed_out(n)[0], rising.sum(1) - total, atol=0.01, rtol=0)
    expected = (rising + a * b.log() - (a + n) * b.log1p()).sum(1)
    assert_close(GammaPrior(a, b).summed_out(n)[0], expected, atol=0.01, rtol=0)


@pytest.mark.parametrize("family", [ScaledDirichlet, LogisticNormal])
def test_the_guides_on_the_simplex_have_the_density_of_their_draws(family):
    """The mean of p / q under q is 1, for any density p that q covers."""
    first, second = torch.tensor([[1.5, 2.0, 1.0]]), torch.tensor([[1.0, 1.6, 0.7]])
    guide = family(first, second)
    with seeded(0, torch.device("cpu")):
        draws = guide.sample((200_000,))
    ratios = (dist.Dirichlet(torch.tensor([3.0, 4, 3])).log_prob(draws) - guide.log_prob(draws)).exp()
    assert float(ratios.mean()) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("base", [LDA, GammaPoisson])
def test_a_copy_of_the_model_gives_the_same_fit(own, planted, base):
    def prior(self, _):
        return (
            dist.Dirichlet(self.doc_topic_prior)
            if base is LDA
            else dist.Gamma(self.doc_topic_prior, self.doc_topic_rate).to_event(1)
        )

    counts = planted().counts
    ours, theirs = (kind(5, effort=0.3, **FIT).fit(counts) for kind in (base, own(prior, base)))
    np.testing.assert_allclose(theirs.components_, ours.components_, atol=1e-5)
    np.testing.assert_allclose(theirs.doc_topic_prior_, ours.doc_topic_prior_, rtol=1e-3)


@pytest.mark.parametrize(
    ("base", "prior"),
    [
        (LDA, lambda *_: dist.Dirichlet(torch.full((5,), 1000.0))),
        (LDA, lambda *_: dist.LogisticNormal(torch.zeros(4), torch.full((4,), 0.01))),
        (GammaPoisson, lambda *_: dist.Gamma(torch.full((5,), 1000.0), 60.0).to_event(1)),
        (GammaPoisson, lambda *_: dist.LogNormal(torch.full((5,), 2.8), 0.01).to_event(1)),
    ],
)
def test_a_tight_prior_makes_the_embeddings_nearly_flat(own, planted, base, prior):
    counts = planted().counts
    embeddings = own(prior, base)(5, effort=0.3, **FIT).fit_transform(counts)
    assert np.abs(embeddings / embeddings.sum(1, keepdims=True) - 0.2).max() < 0.02


@pytest.mark.parametrize("first", [-3.0, 0.0, 1.0])
def test_a_parameter_learns_a_planted_concentration(own, planted, first):
    def start(self, *_):
        self.log_alpha = nn.Parameter(torch.tensor(first))

    kind = own(lambda self, _: dist.Dirichlet(self.log_alpha.exp().expand(5)), start=start)
    model = kind(5, **FIT).fit(planted(2000, prior=0.3).counts)
    assert model.module_.log_alpha.exp().item() == pytest.approx(0.3, rel=0.2)
    assert (np.diff(model.token_shares_) <= 0).all()


def test_parameters_learn_a_planted_gamma(own, planted):
    def prior(self, _):
        return dist.Gamma(self.log_shape.exp(), (self.log_shape - self.log_mean - 2).exp()).to_event(1)

    corpus = planted(2000, prior=0.3, rate=np.array([0.01, 0.02, 0.01, 0.03, 0.02]))
    model = own(prior, GammaPoisson, weights(log_shape="K", log_mean="K"))(5, **FIT).fit(corpus.counts)
    order, module = corpus.match(model.components_)[0], model.module_.requires_grad_(False)
    np.testing.assert_allclose(module.log_shape.exp(), 0.3, rtol=0.2)
    np.testing.assert_allclose((module.log_mean + 2).exp()[order], [30, 15, 30, 10, 15], rtol=0.2)


def test_the_usual_prior_is_learned_wherever_it_stands(own, planted):
    model = own(lambda self, _: dist.Dirichlet(self.doc_topic_prior / 2))(5, **FIT).fit(planted(2000, prior=0.3).counts)
    np.testing.assert_allclose(model.doc_topic_prior_ / 2, 0.3, rtol=0.2)


def test_topics_keep_the_places_that_a_prior_gives_them(own, planted):
    alpha = torch.tensor([0.1, 0.2, 3.0, 0.1, 0.1])
    model = own(lambda *_: dist.Dirichlet(alpha))(5, **FIT).fit(planted(prior=alpha.numpy()).counts)
    assert model.token_shares_.argmax() == 2


def test_a_global_latent_is_weighed_against_the_whole_corpus(own, planted):
    """A Normal mean of 2,000 observations has a known posterior, whatever the minibatches are."""
    values = np.random.default_rng(0).normal(2, 1, 2000)

    def guide(self, counts, lengths=None):
        pyro.sample("mean", dist.Normal(self.loc, self.log_scale.exp() / 10))

    kind = own(
        lambda self, _: dist.Dirichlet(self.doc_topic_prior),
        start=weights(loc="", log_scale=""),
        above=lambda self: pyro.sample("mean", dist.Normal(0.0, 2000**-0.5)),
        below=lambda self, _, x: pyro.sample("value", dist.Normal(self.above, 1.0), obs=x[:, 0]),
        guide=guide,
    )
    module = (
        kind(5, validation_docs=0, **FIT)
        .fit(Corpus.from_counts(planted(2000).counts, columns=pd.DataFrame({"x": values})))
        .module_
    )
    assert module.loc.item() == pytest.approx(values.mean() / 2, abs=0.03)
    assert 0.5 < module.log_scale.exp().item() / 10 / 4000**-0.5 < 2


def test_a_discrete_latent_of_each_document_is_learned(own, planted):
    """A mixture of two Dirichlets, whose guide has no reparameterized draw."""
    corpus, rng = planted(n_topics=4), np.random.default_rng(0)
    kinds = rng.random(2000) < 0.3
    theta = np.where(kinds[:, None], rng.dirichlet([3, 3, 0.05, 0.05], 2000), rng.dirichlet([0.05, 0.05, 3, 3], 2000))

    def start(self, n_topics, _):
        self.log_alpha, self.gate = nn.Parameter(0.3 * torch.randn(2, n_topics)), nn.Linear(n_topics, 2)

    def guide(self, counts, lengths=None):
        with pyro.plate("documents", len(counts)):
            pyro.sample("kind", dist.Categorical(logits=self.gate(self.topic_counts(counts).sqrt() / 3)))

    def prior(self, _):
        return dist.Dirichlet(self.log_alpha.exp()[pyro.sample("kind", dist.Categorical(torch.ones(2)))])

    data = corpus_of(corpus, theta, 60)
    model = own(prior, start=start, guide=guide)(4, effort=3, **FIT).fit(data)
    drawn = poutine.trace(model.pyro_guide).get_trace(data.counts).nodes["kind"]["fn"].probs.argmax(1).numpy()
    assert abs(np.mean(drawn == kinds) - 0.5) > 0.47
    alpha = model.module_.log_alpha.exp().sort().values
    assert alpha[:, :2].max() < 0.3 and alpha[:, 2:].min() > 1


def test_a_prior_of_another_family_needs_no_guide(own, planted):
    corpus, loc = planted(n_topics=3), np.array([1.0, 2.5, 3.5])
    scores = np.random.default_rng(0).lognormal(loc, 1, (2000, 3))
    counts = np.random.default_rng(1).poisson(scores @ corpus.topics)

    def prior(self, _):
        return dist.LogNormal(self.loc + 2, self.log_scale.exp()).to_event(1)

    model = own(prior, GammaPoisson, weights(loc="K", log_scale="K"))(3, **FIT).fit(counts[counts.any(1)])
    order, distances = corpus.match(model.components_)
    assert distances.max() < 0.2
    np.testing.assert_allclose(model.module_.loc.detach()[order] + 2, loc, atol=0.5)
    embeddings = model.transform(counts[counts.any(1)])[:, order]
    assert np.corrcoef(embeddings.ravel(), scores[counts.any(1)].ravel())[0, 1] > 0.97


@pytest.mark.parametrize("noise", [0.1, 0.001])
def test_an_observed_site_places_the_topics(own, planted, noise):
    """Nothing but the site says that topic 3 is the first planted one. A tiny noise must not throw the step off."""
    corpus = planted(1000)

    def below(self, doc_topics, covariates):
        pyro.sample("measured", dist.Normal(doc_topics[:, 3], noise), obs=covariates[:, 0])

    data = Corpus.from_counts(corpus.counts, columns=pd.DataFrame({"x": corpus.doc_topics[:, 0]}))
    for seed in range(2):
        model = own(lambda self, _: dist.Dirichlet(self.doc_topic_prior), below=below)(
            5, effort=0.5, random_state=seed
        ).fit(data)
        order, distances = corpus.match(model.components_)
        assert order[0] == 3 and distances.max() < 0.1


def test_a_scale_on_an_observed_site_is_followed(own, planted):
    def fitted(scale):
        def below(self, doc_topics, covariates):
            pyro.sample("one", dist.Normal(self.loc, 1.0), obs=torch.ones(len(doc_topics)))
            with poutine.scale(scale=scale):
                pyro.sample("zero", dist.Normal(self.loc, 1.0), obs=torch.zeros(len(doc_topics)))

        kind = own(lambda self, _: dist.Dirichlet(self.doc_topic_prior), start=weights(loc=""), below=below)
        return kind(5, effort=0.5, **FIT).fit(planted().counts).module_.loc.item()

    assert [fitted(1.0), fitted(3.0)] == pytest.approx([1 / 2, 1 / 4], abs=0.01)


def test_each_example_is_short():
    assert len(own_models.SOURCES) == 3 and max(source.count("\n") for source in own_models.SOURCES) < 35


def test_the_authors_priors_are_recovered(planted):
    corpus, rng = planted(), np.random.default_rng(0)
    alpha, authors = 0.3 * np.exp(rng.normal(0, 1, (8, 5))), rng.integers(8, size=3000)
    theta = np.array([rng.dirichlet(alpha[author]) for author in authors])
    data = corpus_of(corpus, theta, 60, author=[f"a{author}" for author in authors])
    model = own_models.AuthorLDA(5, **FIT).fit(data)
    order = corpus.match(model.components_)[0]
    learned = (model.doc_topic_prior_ * model.module_.leanings.exp().detach().numpy())[:, order]
    assert model.covariate_names_ == [f"author=a{author}" for author in range(8)]
    assert np.corrcoef(np.log(learned).ravel(), np.log(alpha).ravel())[0, 1] > 0.98
    assert np.median(np.abs(np.log(learned / alpha))) < 0.2

    nothing = Corpus.from_counts(np.zeros((2, 200)), columns=pd.DataFrame({"author": ["a3", "stranger"]}))
    with pytest.warns(DataWarning) as caught:
        priors = model.transform(nothing)[:, order]
    assert "1 of 2 documents have no 'author'" in str(caught[0].message)
    expected = np.array([learned[3], model.doc_topic_prior_[order]])
    np.testing.assert_allclose(priors, expected / expected.sum(1, keepdims=True), rtol=1e-4)


def test_the_correlations_are_recovered(planted):
    corpus, rng = planted(n_topics=6, n_words=300), np.random.default_rng(0)
    logits = rng.normal(0, 1.5, (3000, 3)).repeat(2, 1) + rng.normal(0, 1.5, (3000, 6))
    model = own_models.CorrelatedLDA(6, **FIT).fit(corpus_of(corpus, scipy.special.softmax(logits, 1), 150))
    (order, distances), module = corpus.match(model.components_), model.module_.requires_grad_(False)
    assert distances.max() < 0.1
    centre = np.eye(6) - 1 / 6  # the softmax forgets a common shift
    learned = module.prior().covariance_matrix.numpy()[order][:, order]
    learned, true = (centre @ one @ centre for one in (learned, np.cov(logits.T)))
    learned, true = (one / np.sqrt(np.outer(one.diagonal(), one.diagonal())) for one in (learned, true))
    np.testing.assert_allclose(learned, true, atol=0.15)


def test_the_labels_are_recovered_and_never_enter_an_embedding(planted):
    corpus, rng = planted(3000), np.random.default_rng(0)
    logits = 8 * corpus.doc_topics[:, :3]
    labels = np.array(list("abc"), object)[(logits + rng.gumbel(size=logits.shape)).argmax(1)]
    given = np.where(np.arange(3000) % 5, labels, None)
    data = Corpus.from_counts(corpus.counts, columns=pd.DataFrame({"label": given}))
    with pytest.warns(DataWarning, match="500 of 2,500 documents have no 'label'"):
        model = own_models.LabelLDA(5, **FIT).fit(data[:2500])
    embeddings = model.transform(corpus.counts[2500:])
    np.testing.assert_array_equal(model.transform(data[2500:]), embeddings)
    predicted = model.module_.classify(torch.from_numpy(embeddings)).argmax(1).numpy()
    best = np.mean(logits[2500:].argmax(1) == pd.factorize(labels, sort=True)[0][2500:])
    assert np.mean(np.array(list("abc"))[predicted] == labels[2500:]) > best - 0.03
    learned = 4 * model.module_.coefficients.detach().numpy()[corpus.match(model.components_)[0]]
    true = 8 * np.eye(5, 3)
    np.testing.assert_allclose(*(one - one.mean(1, keepdims=True) for one in (learned, true)), atol=1.5)


def of_family(kind, family):
    """An estimator whose `doc_topics` has the `family` of one learned spread, which the kernels cannot sum out."""

    class Model(kind.module_class):
        def __init__(self, n_topics, n_words):
            super().__init__(n_topics, n_words)
            self.log_spread = nn.Parameter(torch.zeros(n_topics))

        def model(self, counts=None, lengths=None):
            topics = self.topics.model()
            with pyro.plate("documents", len(lengths)):
                doc_topics = pyro.sample("doc_topics", family(self.log_spread.exp()))
                given = (doc_topics, topics) if kind is GammaPoisson else (lengths, doc_topics, topics)
                return pyro.sample("counts", self.conjugate.likelihood(*given), obs=counts)

    return type("Estimator", (kind,), {"module_class": Model})(4, **FIT)


def alone(component):
    return dist.MixtureSameFamily(dist.Categorical(torch.ones(1)), component)


@pytest.mark.parametrize(
    ("kind", "family", "spread"),
    [
        (LDA, lambda spread: alone(dist.Dirichlet(spread[None])), 0.1),
        (LDA, lambda spread: LogisticNormal(0 * spread, spread), 3.0),
        (GammaPoisson, lambda spread: alone(dist.Gamma(spread[None], spread[None] / 20).to_event(1)), 0.4),
    ],
)
def test_a_sparse_prior_of_another_family_is_recovered(kind, family, spread, planted):
    with seeded(0, torch.device("cpu")):
        doc_topics = family(torch.full((4,), spread)).sample((1500,)).double().numpy()
    rates, rng = doc_topics @ planted(n_topics=4).topics, np.random.default_rng(0)
    counts = rng.poisson(rates) if kind is GammaPoisson else rng.multinomial(80, rates / rates.sum(1, keepdims=True))
    learned = of_family(kind, family).fit(counts).module_.log_spread.exp().mean().item()
    assert learned == pytest.approx(spread, rel=0.25)
