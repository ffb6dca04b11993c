"""The sampler against importance sampling, Pyro's NUTS and planted values."""

import numpy as np
import pytest
import torch
from pyro.infer import MCMC, NUTS
from scipy.special import softmax
from scipy.stats import chi2

from torchtopics import LDA, GammaPoisson
from torchtopics.models.randomness import seeded
from torchtopics.ops import gibbs, gibbs_collapsed
from torchtopics.posterior import hyperpriors, sampler

TINY = np.array([[3, 0, 1], [0, 2, 0]])
pytestmark = pytest.mark.filterwarnings("ignore:The chains have not converged")


def fitted(kind, counts, n_topics=2, device="cpu", **priors):
    return kind(n_topics, random_state=0, device=device, effort=0.05, **priors).fit(counts)


def all_draws(posterior):
    draws = [posterior.draw(i) for i in range(posterior.plan.chains * posterior.plan.draws)]
    return {name: np.stack([draw[name] for draw in draws]) for name in draws[0]}


def label_free(draws):
    """Bounded summaries, (draws, N), that do not depend on the topics' order."""
    means, theta = draws["doc_topics"] @ draws["topics"], draws["doc_topics"]
    priors = [values.reshape(len(theta), -1) for name, values in sorted(draws.items()) if "_topic_" in f"_{name}"]
    columns = [means.reshape(len(theta), -1), theta.max(2), draws["topics"].max((1, 2))[:, None]]
    return np.hstack([x / (1 + x) for x in columns] + [(x / (1 + x)).mean(1, keepdims=True) for x in priors])


def dirichlet(rng, eta):
    """By logs, since draws of a tiny shape underflow."""
    return softmax(np.log(rng.gamma(eta + 1)) - rng.exponential(size=eta.shape) / (eta + 1e-300), 2)


def importance_sampled(model, smooth, n=200_000):
    """Draws from the hyperpriors and the priors, weighted by the likelihood of TINY."""
    rng, topics = np.random.default_rng(0), model.module_.topics
    shape = rng.exponential(size=(n, 1, 1)) ** -2
    weights = rng.gamma(shape, 1 / shape, (n, 1, 3))
    eta = rng.exponential(size=(n, 1, 1)) * weights
    alpha = rng.exponential(size=(n, 2))
    if isinstance(model, LDA):
        alpha *= rng.chisquare(1, (n, 1)) / alpha.mean(1, keepdims=True)
    draws = {"doc_topic_prior": alpha, "topic_word_prior": eta.mean((1, 2))}
    phi = dirichlet(rng, eta + (topics.full_prior() - topics.prior[:, None]).numpy().T)
    if smooth:
        share = rng.beta(rng.exponential(size=(n, 1, 1)), gibbs.OWN_PRIOR, (n, 2, 1))
        phi += share * (dirichlet(rng, hyperpriors._SMOOTH_SCALE * weights.repeat(2, 1)) - phi)
    if isinstance(model, GammaPoisson):
        draws["doc_topic_rate"] = 1 / rng.random((n, 2)) - 1
        theta = (rng.gamma(alpha[:, None], size=(n, 2, 2)) + 1e-300) / draws["doc_topic_rate"][:, None]
    else:
        theta = dirichlet(rng, alpha[:, None].repeat(2, 1))
    draws |= {"doc_topics": theta, "topics": phi}
    means = theta @ draws["topics"]
    return np.average(label_free(draws), 0, (means**TINY * np.exp(-means)).prod((1, 2)))


@pytest.mark.parametrize(
    ("kind", "backend", "seeds"),
    [
        (LDA, "numba", False),
        (LDA, "collapsed", True),
        (LDA, "numba smooth", True),
        (GammaPoisson, "collapsed", False),
        (GammaPoisson, "torch", True),
        (GammaPoisson, "torch smooth", False),
    ],
)
def test_full_bayes_agrees_with_importance_sampling(kind, backend, seeds, monkeypatch):
    model = fitted(kind, TINY)
    if seeds:
        model.module_.topics.extra_prior = torch.tensor([[2.0], [0], [0]])
    if smooth := "smooth" in backend:
        monkeypatch.setattr(sampler, "_SPARSE", np.inf)
        monkeypatch.setattr(sampler, "_LEAST_SMOOTH", 0)
    monkeypatch.setattr(gibbs_collapsed, "suits", lambda *_: backend == "collapsed")
    if "torch" in backend:
        monkeypatch.setattr(sampler, "gibbs_cpu", gibbs)
    posterior = model.sample_posterior(TINY, chains=400 if smooth else 200, draws=150, thin=3)
    assert (posterior.smooth_share > 0) == smooth
    draws = all_draws(posterior)
    np.testing.assert_allclose(label_free(draws).mean(0), importance_sampled(model, smooth), atol=0.015)


@pytest.mark.parametrize("kind", [LDA, GammaPoisson])
def test_agrees_with_nuts_on_the_pyro_model(kind):
    # Unequal priors name the topics, so neither sampler's draws are relabelled.
    rate = {"doc_topic_rate": [0.5, 1.0]} if kind is GammaPoisson else {}
    counts = np.array([[9, 0, 1], [1, 6, 2]])
    model = fitted(kind, counts, doc_topic_prior=[4.0, 1.5], topic_word_prior=2.0, **rate)
    with seeded(0, torch.device("cpu")):
        nuts = MCMC(NUTS(model.pyro_model, max_tree_depth=3), 300, 40, disable_progbar=True)
        nuts.run(torch.from_numpy(counts).float())
    ours = all_draws(model.sample_posterior(counts, thin=10))
    for name, theirs in nuts.get_samples().items():
        spread = ours[name].std(0)
        assert np.abs((theirs.mean(0).numpy() - ours[name].mean(0)) / spread).max() < 0.3
        assert (theirs.std(0).numpy() / spread).mean() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("kind", [LDA, GammaPoisson])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_intervals_cover_planted_values(kind, device, planted):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA card")
    rate, covered = {"doc_topic_rate": 0.03} if kind is GammaPoisson else {}, []
    for seed in range(4):
        truth = planted(
            n_docs=80, n_words=60, n_topics=4, length=60, prior=0.5, rate=rate.get("doc_topic_rate"), seed=seed
        )
        model = fitted(kind, truth.counts, 4, device, doc_topic_prior=0.5, topic_word_prior=0.05, **rate)
        posterior = model.sample_posterior(truth.counts, chains=2, draws=150, thin=10)
        order = truth.match(posterior.topic_words(0.5))[0]
        theta, phi = posterior.doc_topics([0.1, 0.9])[..., order], posterior.topic_words([0.1, 0.9])[:, order]
        pairs = (theta, truth.doc_topics), (phi, truth.topics)
        covered.append([((low <= true) & (true <= high)).mean() for (low, high), true in pairs])
    np.testing.assert_allclose(np.mean(covered, 0), 0.8, atol=0.045)


def test_sampled_priors_find_the_planted_ones(planted):
    shapes, rates = np.array([0.3, 1.0, 0.6]), np.array([0.02, 0.03, 0.05])
    truth = planted(n_docs=400, n_words=100, n_topics=3, prior=shapes, rate=rates)
    model = GammaPoisson(3, topic_word_prior=0.05, random_state=0, device="cpu", effort=0.2).fit(truth.counts)
    priors = model.sample_posterior(truth.counts, chains=2, draws=100, thin=2).priors([0, 1])
    order = truth.match(model.components_)[0]
    assert priors.keys() == {"doc_topic_prior", "doc_topic_rate"}
    for (low, high), true in zip(priors.values(), (shapes, rates), strict=True):
        assert ((low[order] < true) & (true < high[order]) & (high[order] < 2.2 * low[order])).all()


def test_a_corpus_that_says_nothing_of_alpha_leaves_its_mean_at_the_hyperprior_whatever_the_topics():
    """A document of one token is as likely under any total, so no number of topics may push that up."""
    rng = np.random.default_rng(0)
    for n_topics in (1, 3, 20):
        alpha = np.ones((4000, n_topics))
        for _ in range(400):
            drawn = rng.multinomial(1, alpha / alpha.sum(1, keepdims=True))
            alpha = hyperpriors.dirichlet_prior(rng, alpha, drawn, np.ones(1))
        np.testing.assert_allclose(chi2(1).cdf(np.quantile(alpha.mean(1), [0.1, 0.5, 0.9])), [0.1, 0.5, 0.9], atol=0.03)
