"""Columns as other files write them, labels that must stay hidden, and saved models that do not fit together."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch

from torchtopics import LDA, Corpus, InputError, load
from torchtopics.data.structure import Structure
from torchtopics.report.breakdowns import breakdowns, groups_of


def documents(**columns):
    table = pd.DataFrame(columns)
    return Corpus.from_counts(np.ones((len(table), 2)), ["a", "b"], table)


@pytest.fixture(scope="module")
def model(draw_worded):
    corpus = draw_worded(content=0.5, n_docs=300).corpus
    return LDA(4, prevalence="party", content="party", effort=0.1, random_state=0).fit(corpus), corpus


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y"])
def test_new_dates_are_in_the_order_of_the_training_dates(form):
    days = pd.date_range("2020-01-01", periods=200)
    structure = Structure.learn(
        documents(date=days.strftime(form)), {"time": "date", "freq": "month", "prevalence": "date"}
    )
    for written in (days[62].strftime(form), days[63].strftime(form), "2020-03-04", days[63]):
        assert structure.places(documents(date=[written, None])).tolist() == [[2], [-1]]
        assert structure.values(documents(date=[written]))[0, 0] == pytest.approx(50.17, abs=0.01)


def test_booleans_match_as_any_file_spells_them():
    structure = Structure.learn(documents(treated=[True, False] * 2), {"content": "treated"})
    assert structure.places(documents(treated=["TRUE", "false"])).tolist() == [[1], [0]]


def test_groups_of_an_expression_are_refused():
    corpus = documents(**{"day (n)": range(50)})
    with pytest.raises(InputError, match="only a column's name"):
        Structure.learn(corpus, {"prevalence": "C(`day (n)` % 7)"})
    assert Structure.learn(corpus, {"prevalence": "C(`day (n)`)"}).columns[0].values == list(range(50))


def test_a_label_plays_no_part_in_its_own_prediction(model):
    model, corpus = model
    swapped = Corpus.from_counts(corpus.counts, corpus.vocabulary, corpus.columns.assign(party=model.classes_[0]))
    np.testing.assert_array_equal(model.predict_proba(swapped), model.predict_proba(corpus))


@pytest.mark.parametrize(
    "damage",
    [
        lambda one, _: one.pairs.add_(10**6),
        lambda one, _: one.pairs.copy_(one.pairs.flip(0)),
        lambda one, _: one.counts.neg_(),
        lambda one, _: one.strengths.fill_(1),
        lambda _, structure: structure.spans.pop(),
        lambda _, structure: structure.columns[0].values.pop(),
        lambda _, structure: vars(structure).update(formula="party + open('made', 'w')"),
    ],
)
def test_an_inconsistent_saved_model_is_refused(model, damage, tmp_path):
    broken = copy.deepcopy(model[0])
    damage(broken.module_.structure.wording["content"], broken.record.covariates)
    broken.save(tmp_path / "model")
    with pytest.raises(InputError, match=r"altered|cannot be used"):
        load(tmp_path / "model")


@pytest.mark.parametrize(
    ("years", "promised", "excused"), [([1, 2, 3], False, True), ([1, 1, 2], True, True), ([1, 1, 2, 2], True, False)]
)
def test_a_chart_promises_only_the_intervals_that_it_has(model, years, promised, excused):
    model, few = model[0], model[1][: len(years)]
    few = Corpus.from_counts(few.counts, few.vocabulary, few.columns.assign(year=years))
    (chart,) = breakdowns(model.record, few, groups_of(few, ["year"], None, None))
    assert ("confidence interval" in chart["note"], "no interval" in chart["note"]) == (promised, excused)


def test_one_groups_wording_is_the_same_alone_and_among_others(model):
    one = copy.deepcopy(model[0].module_.structure.wording["content"])
    one.strengths.copy_(torch.tensor([1, 1, 0.6]))
    groups, words, chances = torch.tensor([-1, 0, 1]), one.words[:1].expand(3), torch.full((3, 4), 0.01)
    alone = torch.cat([one(groups[[i]], words[[i]], chances[[i]]) for i in range(3)])
    torch.testing.assert_close(alone, one(groups, words, chances))
    assert (alone[0] == 1).all() and (alone[1] != alone[2]).any()


@pytest.mark.parametrize("n_groups", [4, 40])
def test_labels_that_the_topics_have_memorised_are_not_predicted_surely(n_groups, tmp_path):
    """The labels are random, and the words are rare enough to be remembered by them."""
    rng = np.random.default_rng(0)
    counts, labels = rng.multinomial(8, np.full(1500, 1 / 1500), 2600), rng.integers(n_groups, size=2600).astype(str)
    corpus = Corpus.from_counts(counts, columns={"label": np.char.add("g", labels)})
    model = LDA(8, prevalence="label", effort=0.3, validation_docs=500, random_state=0).fit(corpus[:2000])
    chances = model.predict_proba(counts[2000:])
    assert model.record.covariates.columns[0].sharpness < 0.5
    assert chances.max(1).mean() < 1 / n_groups + 0.12
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").predict_proba(counts[2000:]), chances)


def test_stray_words_do_not_rule_out_a_group():
    """Each new document has its group's topic for 70% of its words, and a few of every topic of the broad group."""
    rng = np.random.default_rng(0)
    topics, labels = rng.dirichlet(np.full(400, 0.05), 8), rng.integers(2, size=1200)
    broad, narrow = rng.dirichlet([0.02, *[0.5] * 7], 1200), rng.dirichlet([5, *[0.02] * 7], 1200)
    counts = rng.multinomial(200, np.where(labels[:, None], narrow, broad) @ topics)
    corpus = Corpus.from_counts(counts, columns={"label": np.array(["broad", "narrow"])[labels]})
    model = LDA(8, prevalence="label", effort=0.3, random_state=0).fit(corpus)
    new = rng.multinomial(200, np.array([0.7, *[0.3 / 7] * 7]) @ topics, 100)
    assert np.mean(model.predict(new) == "narrow") > 0.9


def test_a_prediction_uses_the_other_columns_and_does_without_them(draw_worded, tmp_path):
    truth, rng = draw_worded(gap=0.3, n_docs=2000), np.random.default_rng(0)
    columns = truth.corpus.columns.assign(age=50 + 10 * rng.normal(2 * truth.party))
    corpus = Corpus.from_counts(truth.corpus.counts, columns=columns)
    LDA(4, prevalence="party + age", effort=0.3, random_state=0).fit(corpus[:1500]).save(tmp_path)
    model, labels = load(tmp_path), columns["party"][1500:]
    chances = model.predict_proba(corpus[1500:])
    with pytest.warns(UserWarning, match="no 'age'"):
        from_words = np.mean(model.predict(corpus.counts[1500:]) == labels)
    from_both = np.mean(model.classes_[chances.argmax(1)] == labels)
    assert 0.65 < from_words < 0.84 < from_both  # the ages alone tell 84%
    assert chances.max(1).mean() == pytest.approx(from_both, abs=0.04)
