"""Each step of a sweep against its closed form, in numba and in plain torch."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from torchtopics.models.randomness import seeded
from torchtopics.ops import Counts, gibbs, gibbs_collapsed, gibbs_cpu
from torchtopics.ops.cpu import aligned_width

backends = pytest.mark.parametrize("backend", [gibbs_cpu, gibbs], ids=["numba", "torch"])


def swept(backend, counts, prior, n_chains=1, n_sweeps=1, gain=1.0, smooth=False):
    (n_docs, n_words), k, width = counts.shape, len(prior), aligned_width(len(prior))
    sizes = [(n_chains, n_docs, width), (n_chains, n_words, width)] * 2 + [(n_chains, width)] * 2
    chains = gibbs.Chains(k, *map(torch.zeros, sizes), torch.ones(n_chains, n_words), torch.zeros(n_words, width))
    chains.doc_prior[:, :k], chains.gain[:, :k] = torch.as_tensor(prior), torch.as_tensor(gain)
    if smooth:
        parts = gibbs.Smooth(torch.zeros_like(chains.phi), 3 * chains.word_prior, torch.full((n_chains,), 5.0))
        chains = replace(chains, smooth=parts)
    with seeded(0, torch.device("cpu")):
        backend.advance(Counts.of(torch.as_tensor(counts)), chains, n_sweeps)
    return chains


@backends
def test_gamma_draws_are_exact_and_independent(backend):
    shapes = [0.08, 0.7, 1.0, 2.5, 40.0, 3e3, 1e6]
    draws = swept(backend, np.eye(30_000, 1), shapes).theta[0, :, :7].double().numpy()
    levels = stats.gamma.cdf(draws, shapes)
    assert stats.kstest(levels, "uniform").pvalue.min() > 1e-3
    neighbours = np.corrcoef(np.hstack([levels[1:], levels[:-1]]).T) - np.eye(14)
    assert np.abs(neighbours).max() < 0.025


@backends
@pytest.mark.parametrize("n_topics", [3, 16, 37])
def test_tokens_are_split_in_proportion_to_theta_times_phi(backend, n_topics):
    gain = torch.linspace(0.5, 1, n_topics)
    chains = swept(backend, np.array([[20_000, 0, 30_000]]), [5.0] * n_topics, gain=gain)
    theta, phi = chains.theta[0, 0, :n_topics].double(), chains.phi[0, :, :n_topics].double()
    for word, count in (0, 20_000), (2, 30_000):
        weights = theta * gain * phi[word] / phi.sum(0)
        assert (
            stats.chisquare(chains.word_counts[0, word, :n_topics].double(), count * weights / weights.sum())[1] > 1e-3
        )


@backends
@pytest.mark.parametrize("n_topics", [1, 20])
def test_smooth_parts_keep_their_prior_when_the_counts_say_nothing(backend, n_topics):
    # With one word, both parts of every topic are the same.
    chains = swept(backend, np.array([[3], [2]]), [1.0] * n_topics, n_chains=4000, n_sweeps=8, smooth=True)
    assert (chains.smooth.counts <= chains.word_counts).all()
    assert chains.smooth.counts.sum() / (5 * 4000) == pytest.approx(5 / (5 + gibbs.OWN_PRIOR), abs=0.012)


@pytest.mark.parametrize("backend", [gibbs_cpu, gibbs, gibbs_collapsed], ids=["numba", "torch", "collapsed"])
@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    counts=arrays(np.int64, st.tuples(st.integers(1, 5), st.integers(1, 6)), elements=st.integers(0, 9)).filter(np.any),
    n_topics=st.integers(1, 35),
    prior=st.sampled_from([1e-4, 0.1, 50.0]),
)
def test_every_token_has_one_topic(backend, counts, n_topics, prior):
    chains = swept(backend, counts, [prior] * n_topics, n_chains=2, n_sweeps=3)
    documents, words = chains.doc_counts[..., :n_topics], chains.word_counts[..., :n_topics]
    assert (documents.sum(2).numpy() == counts.sum(1)).all()
    assert (words.sum(2).numpy() == counts.sum(0)).all()
    assert torch.equal(documents.sum(1), words.sum(1))
    assert (chains.theta[..., :n_topics] > 0).all() and chains.theta.isfinite().all()


def test_a_count_larger_than_a_piece_is_split_whole(monkeypatch):
    monkeypatch.setattr(gibbs, "_GATHERED", 64)
    chains = swept(gibbs, np.array([[100, 1], [0, 45]]), [1.0, 1.0])
    assert chains.doc_counts[0].sum(1).tolist() == [101, 45]


@backends
def test_tokens_from_the_prior_have_their_expected_number(backend):
    tally, prior, extra = torch.tensor([0.0, 1, 7, 30]), torch.tensor([1, 0.2, 0.5, 3]), torch.tensor([0.0, 0, 2, 0])
    with seeded(0, torch.device("cpu")):
        by_row, drawn = backend.prior_tokens(*(x.expand(2, 5000, 4) for x in (tally, prior)), extra.expand(5000, 4))
    expected = prior * (torch.digamma(prior + extra + tally) - torch.digamma(prior + extra))
    np.testing.assert_allclose(drawn.sum(0) / 10_000, expected, rtol=0.025)
    assert torch.equal(by_row.sum(1), drawn.sum(1))
