"""Which topics the sampler vouches for, and that their intervals then hold."""

import numpy as np
import pytest
import torch

from torchtopics import LDA, DataWarning
from torchtopics.posterior import budget, draws
from torchtopics.posterior.sampler import Sampler

rough = pytest.mark.filterwarnings("ignore:The chains have not converged")


def started_at(topics, counts, **priors):
    model = LDA(len(topics), random_state=0, device="cpu", effort=0.05, **priors).fit(counts)
    with torch.no_grad():
        model.module_.topics.assign(torch.tensor(topics.T * counts.sum() / len(topics)).float() + 0.05)
    return model


def test_topics_whose_chains_sit_in_different_modes_are_named(monkeypatch):
    # Three topics for four groups of documents. Topic 0 has its own, and either of the others may take the last.
    rng, blocks = np.random.default_rng(0), np.kron(np.eye(4), np.full(10, 0.1))
    counts = rng.multinomial(60, blocks[np.repeat(range(4), [80, 30, 30, 15])])
    model = started_at(blocks[:3], counts, doc_topic_prior=0.1, topic_word_prior=0.1)
    start = Sampler._start

    def apart(self, n_chains):
        chains = start(self, n_chains)
        chains.word_counts[:2, 30:, 1] = chains.word_counts[2:, 30:, 2] = 100
        chains.doc_counts[:, 140:] = 0
        return chains

    monkeypatch.setattr(Sampler, "_start", apart)
    with pytest.warns(DataWarning, match=r"on 2 of 3 topics, whose intervals are rough: 1 \(1_.*\), 2 \(2_.*other 1"):
        posterior = model.sample_posterior(counts, thin=4)
    assert posterior.vouched.tolist() == [True, False, False] and not posterior.converged
    assert posterior.topic_diagnostics["r_hat"][1:].min() > 1.5
    for table in posterior.doc_topics_table(), posterior.topic_words_table():
        assert table["vouched"].tolist() == (table["topic"] == 0).tolist()
    for figure in posterior.plot_doc_topics(), posterior.plot_topic_words():
        assert [panel.get_title().endswith("(rough)") for panel in figure.axes] == [False, True, True]


@rough
@pytest.mark.parametrize("floor", [0, 0.15])
def test_intervals_hold_whether_or_not_topics_have_stray_words(floor):
    rng = np.random.default_rng(0)
    phi = (1 - floor) * rng.dirichlet([0.05] * 1500, 6) + floor * rng.dirichlet([2] * 1500, 6)
    theta = rng.dirichlet([0.15] * 6, 400)
    counts = rng.multinomial(100, theta @ phi)
    posterior = started_at(phi, counts).sample_posterior(counts, chains=2, thin=4)
    assert posterior.smooth_share == pytest.approx(floor, rel=0.2)
    assert posterior.priors(0.5)["doc_topic_prior"].mean() == pytest.approx(0.15, rel=0.15)
    for table in posterior.doc_topics_table(truth=theta), posterior.topic_words_table(truth=phi):
        assert table["true"].between(table["low"], table["high"]).mean() == pytest.approx(0.8, abs=0.05)


def test_chains_go_on_until_they_converge(sampled, monkeypatch):
    monkeypatch.setattr(budget, "_FIRST_SWEEPS", 250)
    rounds = []
    posterior = sampled.model.sample_posterior(sampled.corpus, progress=lambda *counts: rounds.append(counts))
    totals = [total for done, total in rounds if done == total]
    assert posterior.converged and len(totals) > 1 and set(totals[1:]) == {125}
    assert posterior.plan.thin == 2 ** len(totals)


def test_chains_stop_when_their_budget_is_spent(sampled, monkeypatch):
    monkeypatch.setattr(budget, "_MOST_SWEEPS", 2400)
    monkeypatch.setattr(budget, "_FIRST_SWEEPS", 500)
    monkeypatch.setattr("torchtopics.posterior.verdict.MIN_ESS", 1e6)
    with pytest.warns(DataWarning, match="on 3 of 3 topics"):
        plan = sampled.model.sample_posterior(sampled.corpus).plan
    assert (plan.draws, plan.thin) == (250, 8)


@pytest.mark.parametrize(("n", "expected"), [(4, [1, 3, 4, 5]), (5, [2, 4, 5, 6, 7])])
@pytest.mark.parametrize("in_memory", [0, 1 << 20])
def test_going_on_keeps_every_second_draw(n, expected, in_memory, monkeypatch):
    monkeypatch.setattr(draws, "IN_MEMORY", in_memory)
    values, kept = np.random.default_rng(0).random((8, 2, 3), np.float32), draws.Draws(2, n, (3,))
    for index, draw in enumerate(values[: expected[-1] + 1]):
        if index == n:
            kept.halve()
        kept.append(draw)
    assert np.array_equal(kept.cells(np.arange(3)), values[expected].swapaxes(0, 1))
