"""Whole steps on the CPU, against the reference: one, many in one call, stacked, and held to the leading topics."""

from copy import deepcopy
from dataclasses import replace
from itertools import pairwise

import joblib
import numpy as np
import pytest
import scipy.sparse
import torch

from torchtopics import LDA
from torchtopics.models.topics import Topics
from torchtopics.ops import Counts, cpu, reference, using
from torchtopics.ops.division import Division, Step
from torchtopics.ops.stacking import stacked_steps

CORRECTIONS = torch.tensor([[1.3, 1.0, 2.0]] * 3)


def setting(corpus, n_seeded=0):
    n_topics, n_words = corpus.topics.shape
    table = torch.zeros(n_words, cpu.aligned_width(n_topics))
    table[:, :n_topics] = 0.02 + 500 * torch.tensor(corpus.topics.T)
    priors = torch.full((n_words,), 0.02), torch.linspace(0, 1, n_words)[:, None].repeat(1, n_seeded)
    step = Step(1.0, torch.linspace(1, 3, n_topics) / n_topics, CORRECTIONS, 4.0, *priors, 0.3, 3)
    return scipy.sparse.csr_matrix(corpus.counts, dtype=np.float32), table, table.sum(0)[:n_topics], step


@pytest.mark.parametrize("n_topics", [3, 20, 50, 70])
def test_many_steps_in_one_call_are_the_references_one_by_one(planted, n_topics):
    counts, table, totals, step = setting(planted(90, 300, n_topics), n_seeded=2)
    division, plan = Division(counts, np.array([0, 20, 21, 90])), np.array([[2, 5, 0], [0, 6, 1], [1, 7, 0], [2, 8, 1]])
    wanted, own, own_totals = torch.zeros_like(table), table.clone(), totals.clone()
    for number, seed, is_summed in plan.tolist():
        reference.step(Counts.of(counts[slice(*division.bounds[number : number + 2])]), own, own_totals, step, seed)
        wanted += is_summed * own
    torch.testing.assert_close(cpu.steps(division, table, totals, step, plan), wanted, rtol=5e-3, atol=1e-3)


@pytest.mark.parametrize("n_topics", [50, 300])
def test_the_number_of_threads_changes_nothing(planted, n_topics):
    counts, table, totals, step = setting(planted(600, 1000, n_topics))
    division, plan = Division(counts, np.array([0, 300, 600])), np.array([[i % 2, i, 1] for i in range(6)])
    before, results = torch.get_num_threads(), []
    for n_threads in 1, 5:
        torch.set_num_threads(n_threads)
        results.append(cpu.steps(division, table.clone(), totals, step, plan))
    torch.set_num_threads(before)
    assert torch.equal(*results)


def lagging(counts, table, step, looks=(), knows_the_next=True):
    """Twelve steps, all but two on a few documents. Returns the topics, their average, and the rows as they lie."""
    topics, average = Topics(len(step.prior), len(table)), torch.zeros_like(table)
    topics.assign(table[:, : topics.n_topics])
    topics.prior.copy_(step.word_prior)
    batches, lying = [Counts.of(counts[first :: 1 if first in (8, 9) else 30]) for first in range(13)], []
    for number, (batch, coming) in enumerate(pairwise(batches)):
        topics.step(batch, replace(step, size=0.3 / (1 + number // 5)), number, coming if knows_the_next else None)
        lying.append(dict(topics.named_buffers())["table"].clone())
        if number % 3:
            topics.join(average, 1 / number)
        if number in looks:
            topics.state_dict()
    topics.catch_up()
    return topics, average, lying


@pytest.mark.parametrize("n_topics", [5, 40, 170])
def test_words_that_lag_end_with_the_same_bits_whenever_they_catch_up(planted, n_topics):
    counts, table, _, step = setting(planted(90, 2000, n_topics, length=20))
    topics, average, lying = lagging(counts, table, step)
    for options in {"looks": (1, 4, 5, 9)}, {"knows_the_next": False}:
        other, its_average, _ = lagging(counts, table, step, **options)
        assert other.table.equal(topics.table) and other.totals.equal(topics.totals) and its_average.equal(average)
    torch.testing.assert_close(topics.totals, topics.pseudo_counts.sum(0), rtol=1e-4, atol=0)
    assert not topics.table[:, n_topics:].any() and not average[:, n_topics:].any()
    touched = np.flatnonzero((lying[5] != lying[4]).any(1))
    assert len(touched) > 0 and set(touched) <= {*counts[5::30].indices, *counts[6::30].indices}


def test_words_that_lag_catch_up_before_the_table_is_cast_or_loaded(planted):
    counts, table, _, step = setting(planted(90, 2000, 5, length=20))
    topics = lagging(counts, table, step)[0]
    earlier = deepcopy(topics.state_dict())
    topics.step(Counts.of(counts[:3]), step, 0, Counts.of(counts[3:6]))
    cast, loaded = deepcopy(topics).double(), deepcopy(topics)
    loaded.load_state_dict(earlier)
    assert cast.table.equal(topics.table.double()) and loaded.table.equal(earlier["table"])


def test_a_model_that_has_taken_more_documents_embeds_from_read_only_memory(planted, tmp_path):
    counts = planted(300).counts
    model = LDA(4, effort=0.1, random_state=0, device="cpu").fit(counts[:100]).partial_fit(counts[100:])
    joblib.dump(model, tmp_path / "model")
    np.testing.assert_array_equal(joblib.load(tmp_path / "model", "r").transform(counts), model.transform(counts))


def test_words_that_lag_move_as_the_references_do(planted):
    counts, table, _, step = setting(planted(90, 2000, 5, length=20))
    ours, average, _ = lagging(counts, table, step)
    with using(reference):
        theirs, its_average, _ = lagging(counts, table, step)
    torch.testing.assert_close(ours.table, theirs.table, rtol=5e-3, atol=1e-4)
    torch.testing.assert_close(average, its_average, rtol=5e-3, atol=1e-4)


def test_the_leading_topics_explain_a_document_as_all_do(planted):
    counts, table, totals, step = setting(planted(200, 3000, 400, prior=0.01))
    batch, ours, theirs = Counts.of(counts), table.clone(), table.clone()
    found, wanted = cpu.step(batch, ours, totals.clone(), step, 1), reference.step(batch, theirs, totals, step, 1)
    torch.testing.assert_close(found.sum(1), batch.lengths, rtol=1e-3, atol=0)
    assert (found - wanted).abs().sum() < 0.15 * wanted.sum()
    torch.testing.assert_close(ours.sum(1), theirs.sum(1), rtol=1e-3, atol=0)  # no token is lost
    assert (ours - theirs).abs().sum() < 0.15 * (theirs - 0.7 * table).sum()


@pytest.mark.parametrize("weight", [1, 0.1])
def test_documents_of_one_word_lose_no_token_among_many_topics(planted, weight):
    counts, table, totals, step = setting(planted(500, 1000, 200, length=1))
    before, step = table.clone(), replace(step, prior=step.prior / 10)
    cpu.step(Counts.of(weight * counts), table, totals, step, 1)
    added = (table - 0.7 * before).double().sum() - 0.3 * 0.02 * 1000 * 200
    assert float(added) == pytest.approx(0.3 * 3 * 500 * weight, rel=0.005)


def test_stacked_fits_keep_to_their_own_tables(planted):
    corpus = planted(300, 200, 5)
    counts, table, _, step = setting(corpus, n_seeded=1)
    orders = [[0, 1, 2, 3, 4], [4, 3, 2, 1, 0], [1, 2, 3, 4, 0]]
    tables = torch.stack([table[:, [*order, *range(5, 16)]] for order in orders])
    division, last = Division(counts, np.array([0, 100, 200, 300])), np.arange(6) == 5
    found = stacked_steps(division, tables, step, last, np.random.default_rng(0))[..., :5]
    matches = [corpus.match((one / one.sum(0)).T) for one in found]
    assert sorted(np.argsort(order).tolist() for order, _ in matches) == sorted(orders)
    assert max(distances.max() for _, distances in matches) < 0.1
    torch.testing.assert_close(found.sum((1, 2)), torch.full((3,), (1 - 0.7**6) * (24_000 + 120.0)), rtol=0.03, atol=0)


def test_the_search_of_a_card_finds_the_planted_topics(planted):
    corpus = planted(400, n_topics=8)
    with using(reference):
        model = LDA(8, effort=0.45, random_state=0, device="cpu").fit(corpus.counts)
    assert corpus.match(model.components_)[1].max() < 0.1 and model.topic_recurrence_.min() > 0.8
