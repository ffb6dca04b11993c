import copy

import numpy as np
import pytest
import scipy.integrate
import scipy.stats
import torch
from pyro import poutine
from pyro.infer import MCMC, NUTS, Predictive, TraceMeanField_ELBO
from torch.testing import assert_close

from torchtopics import LDA, DataWarning, GammaPoisson
from torchtopics.inference.elbo import elbo_terms
from torchtopics.inference.revival import in_use, revive
from torchtopics.models.distributions import SparseMultinomial, SparsePoisson
from torchtopics.models.encoder import SweepEncoder
from torchtopics.models.gamma_poisson import GammaPoissonModel
from torchtopics.models.lda import LDAModel
from torchtopics.models.randomness import seeded
from torchtopics.ops import Counts, reference

CPU = torch.device("cpu")
TOPICS = torch.tensor([[0.6, 0.3, 0.08, 0.02], [0.03, 0.07, 0.3, 0.6]])
both_modules = pytest.mark.parametrize("kind", [LDAModel, GammaPoissonModel])
both_estimators = pytest.mark.parametrize("estimator", [LDA, GammaPoisson])


def tiny(kind):
    module = kind(2, 4)
    module.topics.assign(100 * TOPICS.T)
    module.doc_topic_prior.copy_(torch.tensor([1.5, 2.0]))
    if kind is GammaPoissonModel:
        module.doc_topic_rate.copy_(torch.tensor([0.2, 0.5]))
    return module


def elbo(module, counts, seed=0):
    with torch.no_grad(), seeded(seed, CPU):
        likelihood, divergence = elbo_terms(module, counts)
    return float(likelihood - divergence)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_likelihoods_match_dense_distributions(dtype):
    counts = torch.tensor([[3, 0, 1, 0], [0, 0, 0, 0], [0, 40, 2, 7]], dtype=dtype)
    logits = torch.tensor([[0.3, -1], [2, 0], [-2, 1]], dtype=dtype, requires_grad=True)
    topic_logits = TOPICS.to(dtype).log().requires_grad_()
    topics, scores, proportions = topic_logits.softmax(1), logits.exp(), logits.softmax(1)
    multinomial = torch.distributions.Multinomial(probs=proportions @ topics, validate_args=False)
    for sparse, expected in [
        (SparseMultinomial(counts.sum(1), proportions, topics), multinomial.log_prob(counts)),
        (SparsePoisson(scores, topics), torch.distributions.Poisson(scores @ topics).log_prob(counts).sum(1)),
    ]:
        actual = sparse.log_prob(counts.to_sparse())
        assert_close(actual, expected, rtol=1e-5, atol=1e-4)
        gradients = (
            torch.autograd.grad(x.sum(), (logits, topic_logits), retain_graph=True) for x in (actual, expected)
        )
        assert_close(*gradients, rtol=1e-4, atol=1e-4)


@both_modules
def test_elbo_is_below_and_near_the_log_evidence(kind):
    document, topics = np.array([7, 3, 2, 4]), TOPICS.double().numpy()
    if kind is LDAModel:
        t = np.linspace(0, 1, 2001)[1:-1]
        chances = np.stack([t, 1 - t], 1) @ topics
        joint = scipy.stats.beta(1.5, 2).pdf(t) * scipy.stats.multinomial.pmf(
            document, 16, chances / chances.sum(1)[:, None]
        )
        evidence = scipy.integrate.simpson(joint, x=t)
    else:
        t = np.linspace(1e-6, 45, 400)
        first, second = np.meshgrid(t, t)
        joint = scipy.stats.poisson.pmf(document, np.stack([first, second], -1) @ topics).prod(-1)
        joint *= scipy.stats.gamma(1.5, scale=5).pdf(first) * scipy.stats.gamma(2, scale=2).pdf(second)
        evidence = scipy.integrate.simpson(scipy.integrate.simpson(joint, x=t), x=t)
    copies = 20_000
    bound = elbo(tiny(kind), Counts.of(torch.tensor(document).repeat(copies, 1))) / copies
    assert np.log(evidence) - 0.2 < bound < np.log(evidence)


@both_modules
def test_elbo_is_pyros(kind):
    module, counts = tiny(kind), torch.tensor([[3.0, 0, 1, 0], [0, 4, 2, 7]])
    model = poutine.block(poutine.condition(module.model, {"topics": module.topics.mean()}), hide=["topics"])
    with seeded(1, CPU):
        expected = -TraceMeanField_ELBO().differentiable_loss(
            model, poutine.block(module.guide, hide=["topics"]), counts
        )
    with seeded(1, CPU):
        likelihood, divergence = elbo_terms(module, Counts.of(counts))
    assert_close(likelihood - divergence, expected)
    weights = list(module.parameters())
    assert_close(torch.autograd.grad(likelihood - divergence, weights), torch.autograd.grad(expected, weights))


@both_estimators
def test_a_training_step_draws_from_the_guide_and_follows_the_model(estimator, planted):
    """The trainer's own step, against a draw from the guide's distribution and the model's gradient for log phi."""
    counts, before = planted(n_docs=40, n_words=12, n_topics=2, length=9).counts, []

    def compare(trainer, figures):
        if trainer.step == 4:
            before.append(copy.deepcopy(trainer.module))
        if trainer.step != 5:
            return
        module, batch, schedule = before[0], trainer.batches.at(4), trainer.schedule
        posterior = poutine.trace(module.guide).get_trace(batch).nodes["doc_topics"]["fn"]
        posterior = getattr(posterior, "base_dist", posterior)
        theta = reference.gamma(posterior.concentration.detach(), trainer._step_seeds[4])
        theta = theta / posterior.rate if estimator is GammaPoisson else theta / theta.sum(1, keepdim=True)
        topics = module.topics.mean().clone().requires_grad_()
        trace = poutine.trace(poutine.condition(module.model, {"topics": topics, "doc_topics": theta})).get_trace(batch)
        (gradient,) = torch.autograd.grad(trace.nodes["counts"]["fn"].log_prob(batch).sum(), topics)
        target = module.topics.full_prior() + schedule.n_batches * (topics * gradient).T
        expected = module.topics.pseudo_counts.lerp(target, schedule.step_size(4))
        assert_close(trainer.module.topics.pseudo_counts, expected, rtol=1e-3, atol=1e-4)
        before.append("compared")

    estimator(2, effort=0.1, random_state=0, device="cpu").fit(counts, callbacks=[compare])
    assert before[1:] == ["compared"]


@both_modules
def test_predictive_draws_have_the_models_mean(kind):
    module = tiny(kind)
    model = poutine.condition(module.model, {"topics": TOPICS})
    with seeded(0, CPU):
        counts = Predictive(model, num_samples=4)(lengths=torch.full((1000,), 12))["counts"]
    mean = 12 * torch.tensor([1.5, 2]) / 3.5 if kind is LDAModel else torch.tensor([7.5, 4])
    assert_close(counts.mean((0, 1)), mean @ TOPICS, rtol=0.05, atol=0)


@both_estimators
def test_nuts_on_the_pyro_model_agrees_with_the_embedding(estimator, planted):
    corpus = planted(n_docs=200, n_words=30, n_topics=2, prior=1.0, rate=None if estimator is LDA else 0.02)
    model = estimator(2, random_state=0, device="cpu").fit(corpus.counts)
    counts = torch.tensor(corpus.counts[:2].toarray())
    given = poutine.condition(model.pyro_model, {"topics": torch.tensor(model.components_)})
    with seeded(0, CPU):
        chain = MCMC(NUTS(given, max_tree_depth=3), num_samples=80, warmup_steps=40, disable_progbar=True)
        chain.run(counts)
    expected = model.transform(counts)
    means = chain.get_samples()["doc_topics"].mean(0).numpy()
    np.testing.assert_allclose(means, expected, atol=0.06 * expected.sum(1).max())


@pytest.mark.parametrize("seed", range(3))
@both_estimators
@pytest.mark.filterwarnings("ignore:.*none of the model")
def test_planted_topics_are_recovered(estimator, planted, seed):
    corpus = planted(1000, 400, 10, prior=0.1, rate=None if estimator is LDA else 0.0125, seed=seed)
    model = estimator(10, random_state=seed, device="cpu").fit(corpus.counts)
    order, distances = corpus.match(model.components_)
    assert distances.max() < 0.1
    assert np.corrcoef(model.transform(corpus.counts)[:, order].ravel(), corpus.doc_topics.ravel())[0, 1] > 0.97


def test_lda_recovers_an_asymmetric_prior(planted):
    alpha = np.array([0.8, 0.4, 0.2, 0.1, 0.05])
    corpus = planted(3000, prior=alpha)
    model = LDA(5, random_state=0, device="cpu").fit(corpus.counts)
    order, _ = corpus.match(model.components_)
    assert list(order) == [0, 1, 2, 3, 4]
    np.testing.assert_allclose(model.doc_topic_prior_, alpha, rtol=0.25)


def test_gamma_poisson_recovers_unequal_shapes_and_rates(planted):
    shapes, rates = np.array([0.2, 0.4, 0.8, 0.6, 0.3]), np.array([0.01, 0.04, 0.02, 0.04, 0.005])
    corpus = planted(3000, prior=shapes, rate=rates)
    model = GammaPoisson(5, random_state=0, device="cpu").fit(corpus.counts)
    order, _ = corpus.match(model.components_)
    np.testing.assert_allclose(model.doc_topic_prior_[order], shapes, rtol=0.25)
    np.testing.assert_allclose(model.doc_topic_rate_[order], rates, rtol=0.25)


@both_estimators
def test_training_raises_the_encoders_elbo(estimator, planted):
    corpus = planted(1000, 400, 40, prior=0.05, length=100)
    trained = estimator(40, random_state=0, device="cpu").fit(corpus.counts[:800]).module_
    untrained = copy.deepcopy(trained)
    untrained.encoder = SweepEncoder()
    untrained.encoder.log_shrink = trained.encoder.log_shrink
    unseen = Counts.of(corpus.counts[800:])
    gains = [elbo(trained, unseen, seed) - elbo(untrained, unseen, seed) for seed in range(5)]
    assert min(gains) > 0
    assert np.mean(gains) / 200 > 0.5  # nats a document


def test_a_repeated_topic_is_restarted_on_the_merged_one(planted):
    corpus = planted(n_topics=5)
    first, second, third, fourth, fifth = torch.tensor(corpus.topics, dtype=torch.float32)
    module = LDAModel(5, 200)
    module.topics.prior.fill_(0.05)
    module.doc_topic_prior.fill_(0.2)
    before = 0.05 + 9600 * torch.stack([first + second, 0.6 * third, 0.4 * third, fourth, fifth], 1)
    module.topics.assign(before)
    assert in_use(module.topics).tolist() == [True, True, False, True, True]
    with torch.no_grad():
        revive(module, Counts.of(corpus.counts), seed=0)
    assert (module.topics.pseudo_counts != before).any(0).tolist() == [False, False, True, False, False]
    assert (module.topics.mean()[2] - module.topics.mean()[0]).abs().sum() / 2 < 0.25


def test_the_user_is_told_when_k_is_too_large(planted):
    counts = planted(n_topics=5).counts
    assert LDA(5, random_state=0).fit(counts).n_topics_in_use_ == 5
    with pytest.warns(DataWarning, match="of 30 topics are in use"):
        assert 5 <= LDA(30, random_state=0).fit(counts).n_topics_in_use_ <= 12
