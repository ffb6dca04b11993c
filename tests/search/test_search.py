"""The search: its parts against planted truth, and what a fit gains from it."""

import numpy as np
import pytest
import torch

from torchtopics import LDA, PLSA, GammaPoisson, load, match_topics
from torchtopics.inference import pooling
from torchtopics.inference.documents import Documents
from torchtopics.inference.repair import repair
from torchtopics.inference.schedule import Schedule
from torchtopics.inference.short_fits import Sample
from torchtopics.models.topics import Topics
from torchtopics.ops import kernel_threads


def test_sketches_keep_cosines():
    topics = torch.from_numpy(np.random.default_rng(0).dirichlet([0.05] * 3000, 8).T).float()
    topics = torch.cat([topics, topics[:, :4] + topics[:, 4:]], 1)
    units, sketches = torch.nn.functional.normalize(topics, dim=0), pooling.sketch(topics)
    assert sketches.shape == (12, 512) and (sketches @ sketches.T - units.T @ units).abs().max() < 0.15


def test_pooling_outvotes_each_fits_mistakes():
    rng = np.random.default_rng(0)
    true, fits = torch.from_numpy(rng.dirichlet([0.05] * 300, 10).T).float(), []
    for _ in range(16):
        fit = true[:, rng.permutation(10)].clone()
        fit[:, 0], fit[:, 1] = fit[:, 0] + fit[:, 1], torch.from_numpy(rng.dirichlet([0.05] * 300)) / 10
        fits.append(fit)
    sketches = torch.stack(list(map(pooling.sketch, fits)))
    pooled = pooling.sketch(pooling.pool(fits, pooling.cluster(sketches, 10), 10))
    assert (pooling.sketch(true) @ pooled.T).amax(1).min() > 0.9
    stranger = pooling.sketch(fits[0][:, 1:2])
    chances = pooling.recurrence(torch.cat([pooled[:9], stranger]), sketches, rng)
    assert chances[:9].min() > 0.6 and chances[9] < 0.1


def test_repair_parts_a_merged_pair_and_leaves_sound_topics_alone(planted):
    corpus = planted(1500, 400, 8, prior=0.1)
    documents = Documents(corpus.counts.astype(np.float32), "counts", np.zeros(0, int))
    topics = Topics(8, 400)
    topics.prior.fill_(0.05)
    sample = Sample(documents, topics, Schedule.plan(1500, 400, documents.n_tokens, 8, 1), 0, 8)
    true = 15_000 * torch.from_numpy(corpus.topics.T).float()
    wrong = torch.cat([true[:, :1] + true[:, 1:2], true[:, 2:3] / 2, true[:, 2:3] / 2, true[:, 3:]], 1)
    with torch.no_grad(), kernel_threads():
        mended, kept = (repair(sample, start, 4, np.random.default_rng(0)) for start in (wrong, true))
    assert corpus.match((mended / mended.sum(0)).T)[1].max() < 0.15
    assert torch.equal(mended[:, 3:], wrong[:, 3:]) and torch.equal(kept, true)


@pytest.mark.parametrize("kind", [LDA, GammaPoisson])
def test_every_planted_topic_is_found_from_any_seed(planted, kind):
    corpus = planted(3000, 1500, 30, prior=0.05 * np.exp(np.linspace(-1, 1, 30)))
    first, second = (kind(30, random_state=seed).fit(corpus.counts) for seed in (0, 1))
    assert corpus.match(first.components_)[1].max() < 0.3
    assert match_topics(first, second)["similarity"].min() > 0.95 and first.topic_recurrence_.mean() > 0.85


def test_the_number_of_threads_changes_nothing(planted):
    counts, before, fits = planted().counts, torch.get_num_threads(), []
    try:
        for n_threads in (1, 3):
            torch.set_num_threads(n_threads)
            fits.append(LDA(5, effort=0.5, random_state=0, device="cpu").fit(counts).components_)
    finally:
        torch.set_num_threads(before)
    np.testing.assert_array_equal(*fits)


def test_recurrence_predicts_what_refits_find(planted, tmp_path):
    """Three large themes always get a topic. Twelve small ones share the other three, by chance."""
    corpus = planted(1500, 600, 15, prior=[0.6] * 3 + [0.04] * 12)
    model = LDA(6, effort=0.3, random_state=0).fit(corpus.counts)
    found = model.stability(corpus.counts, 4)["recurs"] / 4
    assert np.abs(model.topic_recurrence_ - found).mean() < 0.25 and found.min() < 0.6 < found.max()
    model.save(tmp_path)
    np.testing.assert_array_equal(load(tmp_path).topic_recurrence_, model.topic_recurrence_)
    assert np.isnan(PLSA(3, effort=0.05, random_state=0).fit(corpus.counts).topic_recurrence_).all()


@pytest.mark.filterwarnings("ignore:.*none of the model")
@pytest.mark.parametrize("shape", [0.05, 0.3, 1.5, 5])
def test_planted_shapes_come_out_within_a_quarter(planted, shape):
    corpus = planted(3000, prior=shape, rate=shape / 20, seed=1)
    model = GammaPoisson(5, random_state=0).fit(corpus.counts)
    np.testing.assert_allclose(model.doc_topic_prior_, shape, rtol=0.25)
    assert corpus.match(model.components_)[1].max() < 0.1


def test_a_large_dirichlet_comes_out_too(planted):
    model = LDA(5, random_state=0).fit(planted(3000, length=120, prior=2.0).counts)
    np.testing.assert_allclose(model.doc_topic_prior_, 2, rtol=0.25)


@pytest.mark.parametrize("n_topics", [3, 17])
def test_auto_finds_the_planted_number(planted, n_topics, tmp_path):
    counts = planted(150 * n_topics + 300, 100 * n_topics, n_topics, prior=0.1, seed=2).counts
    model = LDA("auto", effort=0.2, random_state=0).fit(counts)
    assert model.n_topics_ == n_topics and f"Chose {n_topics} topics" in model.n_topics_reason_
    model.save(tmp_path)
    assert (load(tmp_path).n_topics_reason_, load(tmp_path).n_topics) == (model.n_topics_reason_, "auto")


@pytest.mark.parametrize("n_docs", [3, 300])
def test_auto_takes_one_topic_for_noise(n_docs):
    counts = np.random.default_rng(0).poisson(0.05, (n_docs, 400))
    assert LDA("auto", effort=0.2, random_state=0).fit(counts).n_topics_ == 1
