import pickle
import sys

import numpy as np
import pytest
import torch
from scipy.signal import lfilter

from torchtopics import LDA, DataWarning, InputError
from torchtopics.ops import Counts
from torchtopics.posterior import draws
from torchtopics.posterior.sampler import Sampler

rough = pytest.mark.filterwarnings("ignore:The chains have not converged")


def test_quantiles_are_ordered_and_in_the_models_topic_order(sampled):
    posterior, model = sampled.posterior, sampled.model
    theta, phi = posterior.doc_topics(), posterior.topic_words()
    assert posterior.converged and "have converged" in repr(posterior)
    assert (theta.shape, phi.shape) == ((3, 60, 3), (3, 3, 40))
    assert (np.diff(theta, axis=0) > 0).all() and (np.diff(phi, axis=0) >= 0).all()
    np.testing.assert_allclose(phi[1], model.components_, atol=0.05)
    np.testing.assert_allclose(theta[1], model.transform(sampled.corpus), atol=0.12)
    assert np.array_equal(pickle.loads(pickle.dumps(posterior)).doc_topics(0.5), theta[1])
    assert posterior.priors() == {}


@torch.no_grad()
def test_chains_start_apart_and_switched_labels_are_undone(sampled):
    model = LDA(3, random_state=0, device="cpu", effort=0.1).fit(sampled.counts)
    sampler = Sampler(model.module_, model.module_.shared_prior(), Counts.of(sampled.corpus.counts), 2, 0)
    sampler.advance(1)
    start = sampler.draw()["doc_topics"]
    sampler.advance(50)
    before = sampler.draw()
    assert start.std(0).mean() > 1.5 * before["doc_topics"].std(0).mean()
    for tensor in sampler.chains.theta, sampler.chains.phi:
        tensor[1, :, :3] = tensor[1, :, :3].roll(1, 1)
    sampler.priors["doc_topic_prior"] = np.stack(
        [before["doc_topic_prior"][0], np.roll(before["doc_topic_prior"][1], 1)]
    )
    for name, values in sampler.draw().items():
        np.testing.assert_allclose(values, before[name], rtol=1e-5)


@rough
def test_one_seed_gives_one_result_and_changes_nothing(sampled):
    model, state, threads = sampled.model, torch.get_rng_state(), torch.get_num_threads()
    table = model.module_.topics.table.clone()

    def medians(n_threads, **options):
        torch.set_num_threads(n_threads)
        try:
            return model.sample_posterior(sampled.corpus, draws=8, thin=20, **options).doc_topics(0.5)
        finally:
            torch.set_num_threads(threads)

    assert np.array_equal(medians(1), medians(3))
    assert not np.array_equal(medians(1), medians(1, random_state=1))
    assert torch.equal(state, torch.get_rng_state()) and torch.equal(table, model.module_.topics.table)


def test_a_short_run_says_so(sampled):
    with pytest.warns(DataWarning, match="have not converged") as caught:
        posterior = sampled.model.sample_posterior(sampled.corpus, draws=10, thin=1)
    assert not posterior.converged and posterior.plan.thin == 1 and caught[0].filename == __file__
    assert "not converged" in posterior.plot_topic_words().legends[0].get_title().get_text()


def test_diagnostics_match_closed_forms():
    noise = np.random.default_rng(0).normal(size=(4, 250, 100))
    r_hat, ess = draws.diagnose(np.exp(5 * lfilter([1], [1, -0.6], noise, axis=1)).astype(np.float32))
    assert r_hat.max() < 1.05 and ess.mean() == pytest.approx(1000 * 0.4 / 1.6, rel=0.1)
    noise[0] += 1.5
    assert draws.diagnose(noise.astype(np.float32))[0].min() > 1.1
    assert np.isnan(draws.diagnose(np.ones((2, 10, 1), np.float32))).all()


@pytest.mark.parametrize("in_memory", [0, 1 << 20])
def test_draws_read_the_same_from_disk_in_blocks(in_memory, monkeypatch):
    monkeypatch.setattr(draws, "IN_MEMORY", in_memory)
    monkeypatch.setattr(draws, "_BLOCK", 100)
    values, kept = np.random.default_rng(0).random((9, 3, 5, 7), np.float32), draws.Draws(3, 9, (5, 7))
    for draw in values:
        kept.append(draw)
    levels, places = np.array([0, 0.1, 0.5, 0.93, 1]), np.array([[34, 2], [2, 17]])
    np.testing.assert_allclose(kept.quantiles(levels), np.quantile(values, levels, (0, 1), method="weibull"), rtol=1e-5)
    assert np.array_equal(kept.cells(places), values.reshape(9, 3, 35)[..., places].swapaxes(0, 1))
    assert np.array_equal(kept.draw(7), values[2, 1])


def test_draws_that_the_disk_cannot_hold_are_refused(sampled):
    with pytest.raises(InputError, match="TMPDIR"):
        sampled.model.sample_posterior(sampled.corpus, draws=10**13)


def test_tables_match_the_truth_in_any_order(sampled):
    posterior = sampled.posterior
    order = np.argsort(sampled.match(sampled.model.components_)[0])
    documents = posterior.doc_topics_table(truth=sampled.doc_topics[:, ::-1] * 7)
    np.testing.assert_allclose(documents["true"], sampled.doc_topics[:, order].ravel())
    np.testing.assert_allclose(documents["low"], posterior.doc_topics(0.1).ravel(), rtol=1e-6)
    assert posterior.doc_topics_table(n_topics=1)["topic"].tolist() == posterior.doc_topics(0.5).argmax(1).tolist()
    words = posterior.topic_words_table(0.5, n_words=1, truth=sampled.topics[order[:2]])
    assert words["word"].tolist() == [top[0] for top in sampled.model.top_words(1)]
    assert words["name"].tolist() == sampled.model.topic_names
    assert words["true"].isna().tolist() == [False, False, True]


def test_plots_draw_the_tables_numbers(sampled):
    figure = sampled.posterior.plot_doc_topics(sampled.doc_topics, topics=[2], rows=range(5))
    expected = np.sort(sampled.posterior.doc_topics(0.5)[:5, 2])[::-1]
    np.testing.assert_allclose(figure.axes[0].lines[0].get_ydata(), expected)
    assert [line.get_label() for line in figure.axes[0].lines] == ["median", "true value"]


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
def test_export_to_arviz(sampled):
    arviz = pytest.importorskip("arviz")
    posterior = sampled.posterior
    exported = posterior.to_arviz(rows=[0, 7], words=["w5"])
    theta = exported.posterior["doc_topics"]
    assert theta.dims == ("chain", "draw", "document", "topic") and theta["document"].values.tolist() == [0, 7]
    np.testing.assert_allclose(theta.median(("chain", "draw")), posterior.doc_topics(0.5)[[0, 7]], rtol=1e-5)
    ours = posterior.diagnostics["ess"][posterior.diagnostics["row"].isin([7])]
    np.testing.assert_allclose(ours, arviz.ess(exported)["doc_topics"][1], rtol=0.2)


@rough
def test_edges_of_the_corpus(sampled):
    counts = np.array([[2, 1, 0], [0, 0, 0], [1, 4, 0]])
    model = LDA(1, weighting="binary", topic_word_prior=1, random_state=0, device="cpu", effort=0.05).fit(counts)
    with pytest.warns(DataWarning, match="none of the model's words"):
        posterior = model.sample_posterior(counts, chains=1, draws=600, thin=1)
    assert (posterior.doc_topics() == 1).all()
    assert posterior.topic_words(0.5)[0, 2] == pytest.approx(1 - 0.5 ** (1 / 6), abs=0.02)  # Beta(1, 6)
    with pytest.warns(DataWarning, match="together with the training documents"):
        sampled.model.sample_posterior(sampled.corpus[:3], draws=8, thin=1)


@pytest.mark.parametrize(("weighting", "scale"), [("log", 1), ("given", 0.5)])
def test_fractions_are_refused(sampled, weighting, scale):
    model = LDA(2, weighting=weighting, random_state=0, device="cpu", effort=0.05).fit(sampled.counts * scale)
    for method in model.sample_posterior, model.predictive_check:
        with pytest.raises(InputError, match="whole tokens"):
            method(sampled.counts * scale)


def test_bad_arguments_are_refused(sampled, monkeypatch):
    model, posterior = sampled.model, sampled.posterior
    for call, message in [
        (lambda: model.sample_posterior(sampled.corpus, chains=0), "chains"),
        (lambda: model.sample_posterior(sampled.corpus, draws=2), "draws"),
        (lambda: model.sample_posterior(np.zeros((2, 40))), "none of the model's words"),
        (lambda: model.sample_posterior(np.full((2, 40), 1e7)), "limit"),
        (lambda: posterior.doc_topics([10, 90]), "from 0 to 1"),
        (lambda: posterior.topic_words_table(80), "level"),
        (lambda: posterior.plot_doc_topics(sampled.topics), "60 documents"),
        (lambda: posterior.plot_doc_topics(rows=[60]), "rows"),
        (lambda: posterior.plot_topic_words(topics=[3]), "topic's number"),
        (lambda: monkeypatch.setitem(sys.modules, "arviz", None) or posterior.to_arviz(), "pip install"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
