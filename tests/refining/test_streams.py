from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics.pairwise import cosine_similarity

from torchtopics import LDA, Corpus, DataWarning, GammaPoisson, InputError, NaiveBayes, load
from torchtopics.inference.trainer import Stopped

pytestmark = pytest.mark.filterwarnings("ignore:.*outside the model's vocabulary")
QUICK = {"effort": 0.05, "random_state": 0, "device": "cpu"}
TEXTS = ["flu fever cough clinic", "diet sugar weight clinic", "flu cough winter", "diet weight sleep"] * 30


@pytest.fixture(scope="module")
def first(themes, draw_tokens):
    return LDA(5, **QUICK | {"effort": 0.5}).fit(draw_tokens(themes[:5], 300, 0)).set_params(effort=0.05)


def test_a_stream_gains_one_topic_for_its_new_theme(first, themes, draw_tokens):
    batches = [draw_tokens(themes[: 5 + (number >= 6)], 300, number) for number in range(12)]
    stream, added = deepcopy(first), []
    for batch in batches[1:]:
        added.append(stream.partial_fit(batch, new_topics="auto").new_topics_)
    assert added == [[]] * 5 + [[5]] + [[]] * 5 and stream.topic_names[:5] == first.topic_names
    columns = [int(word[1:]) for word in stream.vocabulary_]
    assert cosine_similarity(stream.components_[5:], themes[5:, columns]) > 0.98
    whole = LDA(6, random_state=0, device="cpu").fit([document for batch in batches for document in batch])
    shared = set(stream.vocabulary_) & set(whole.vocabulary_)
    test = [[word for word in document if word in shared] for document in draw_tokens(themes, 500, 99)]
    assert stream.perplexity(test) < 1.03 * whole.perplexity(test)


def test_a_theme_that_only_grows_is_not_new_and_two_new_ones_are_two(first, themes, draw_tokens):
    assert deepcopy(first).partial_fit(draw_tokens(themes[:1], 300, 1), new_topics="auto").new_topics_ == []
    topics = np.pad(themes, ((0, 1), (0, 40)))
    topics[-1, -40:] = 1 / 40
    assert deepcopy(first).partial_fit(draw_tokens(topics, 300, 1), new_topics="auto").new_topics_ == [5, 6]


def test_a_growing_run_resumes_and_saves(first, themes, draw_tokens, tmp_path):
    batch, options = draw_tokens(themes, 200, 1), {"new_topics": 2, "half_life": 500}
    expected, model = deepcopy(first).partial_fit(batch, **options), deepcopy(first)
    with pytest.raises(Stopped):
        stop = [lambda trainer, _: trainer.step == 9 and trainer.stop()]
        model.partial_fit(batch, **options, checkpoint=tmp_path / "state", callbacks=stop)
    assert model.vocabulary_ == first.vocabulary_
    with pytest.raises(InputError, match="new_topics is 1, but was 2"):
        model.partial_fit(batch, **options | {"new_topics": 1}, checkpoint=tmp_path / "state")
    model.partial_fit(batch, **options, checkpoint=tmp_path / "state").save(tmp_path / "model")
    loaded = load(tmp_path / "model", "cpu")
    np.testing.assert_allclose(loaded.components_, expected.components_, atol=1e-6)
    assert (loaded.n_topics, loaded.new_topics_, loaded.new_words_) == (7, [5, 6], expected.new_words_)


@pytest.mark.parametrize("form", [list, lambda texts: Corpus.read(pd.DataFrame({"text": texts}))])
def test_a_word_in_most_of_a_batch_is_taken_in_and_a_misprint_is_not(form):
    model = LDA(2, **QUICK).fit(TEXTS)
    old, batch = model.vocabulary_, [f"The Ebola {text}" for text in TEXTS[:100]] + ["flu feverr"]
    assert deepcopy(model).partial_fit(form(batch), new_words=False).vocabulary_ == old
    model.partial_fit(form(batch))
    assert model.vocabulary_ == [*old, "ebola"] and model.new_words_ == ["ebola"] and model.unknown_tokens_ == 1
    assert model.module_.topics.word_counts()[-1] == pytest.approx(100, rel=0.1)


def test_max_words_bounds_the_vocabulary_and_the_rarest_word_goes():
    model = GammaPoisson(2, max_words=10, keep_words=["rash"], min_df=1, **QUICK).fit([*TEXTS, "rash", "mumps flu"][2:])
    old = model.vocabulary_
    model.partial_fit(["ebola zika flu"] * 100 + ["ebola"] * 9)
    changed = {was: now for was, now in zip(old, model.vocabulary_, strict=True) if was != now}
    assert sorted(changed.values()) == ["ebola", "zika"] and "rash" in model.vocabulary_ and "flu" not in changed


def test_a_half_life_fades_the_old_counts(first, themes, draw_tokens):
    model, tokens = deepcopy(first), float(first.module_.topics.word_counts().sum())
    batch = model.record.corpus(draw_tokens(themes[:5], 200, 1))
    model.partial_fit(batch, half_life=100)
    assert model.module_.topics.word_counts().sum() == pytest.approx(tokens / 4 + batch.counts.sum(), rel=0.02)


def test_a_bare_matrix_keeps_its_width_and_named_counts_grow(planted):
    counts, words = planted(100).counts, [f"w{v}" for v in range(200)]
    with pytest.raises(InputError, match="expecting 150 features"):
        LDA(2, **QUICK).fit(counts[:, :150]).partial_fit(counts)
    model = NaiveBayes(**QUICK).fit(Corpus.from_counts(counts[:, :150], words[:150]), [0, 1] * 50)
    model.partial_fit(Corpus.from_counts(counts, words), [0, 1] * 50)
    assert set(model.new_words_) == {words[v] for v in counts.indices if v >= 150}


def test_later_documents_get_a_period_of_their_own(worded):
    model = LDA(4, time="year", freq=1, prevalence="party", **QUICK).fit(worded.corpus[:300])
    counts = np.hstack([worded.corpus.counts[300:400].toarray(), np.full((100, 1), 3)])
    words = [*worded.corpus.vocabulary, "ebola"]
    later = Corpus.from_counts(counts, words, {"year": [2030] * 100, "party": ["left"] * 100})
    model.partial_fit(later, new_topics=1, half_life=300)
    table = model.top_words_by(topics=0)
    assert table["year"].tolist() == [*range(2000, 2006), 2030]
    assert (table["documents"].sum(), table["documents"].iloc[-1]) == (400, 100)
    assert model.components_for(2030)[:, -1].sum() > model.components_for(2000)[:, -1].sum()
    assert np.array_equal(model.components_for(2050), model.components_for(2030))
    assert model.components_for(2005).shape == (5, 151)


@pytest.mark.parametrize("options", [{"new_topics": -1}, {"new_topics": "many"}, {"half_life": 0}])
def test_bad_options_are_refused(first, options):
    with pytest.raises(InputError, match=next(iter(options))):
        first.partial_fit([["w1"]], **options)


@pytest.mark.parametrize(
    ("first", "later", "freq", "added"),
    [
        (["2020-01-15", "2020-03-02"], ["2020-02-29", "2019-12-31"], "month", ["2019-12-01", "2020-02-01"]),
        (["2018-01-01", "2019-01-01"], ["2019-07-04", "2021-03-03"], None, ["2019-07-04", "2021-03-03"]),
        (
            pd.date_range("2020-01-01", periods=70, freq="9D").tolist(),
            ["2022-03-03", "2022-03-20"],
            None,
            ["2022-03-01"],
        ),
        (list(range(0, 280, 4)), [283, 281], None, [280]),
        (["13/01/2020", "03/02/2020"], ["04/03/2020", "05/03/2020"], "month", ["2020-03-01"]),
        ([2020, 2022], [2023, 2022], None, [2023]),
        ([0.5, 1.0], [1.6, None], None, [1.6]),
        ([1, 8], [14, 15], 7, [14]),
    ],
)
def test_new_periods_are_as_long_as_the_old_ones(worded, first, later, freq, added):
    def dated(values):
        return Corpus.from_counts(worded.corpus.counts[:140], worded.corpus.vocabulary, {"day": (values * 70)[:140]})

    model = LDA(2, time="day", freq=freq, **QUICK).fit(dated(first))
    old = model.record.covariates.roles["time"]
    new = model.record.covariates.grown(dated(later)).roles["time"]
    assert new.values == sorted([*old.values, *added])
    assert sum(new.sizes) == 280 - 70 * later.count(None)


def test_a_new_period_learns_its_wording_and_the_old_ones_keep_theirs(draw_worded, tmp_path):
    truth = draw_worded(time=0.4, n_docs=2400)
    years = truth.corpus.column("year").to_numpy()
    model = LDA(4, time="year", **QUICK | {"effort": 0.3}).fit(truth.corpus[np.flatnonzero(years < 2004)])
    order = truth.order(model)

    def error(year):
        return np.abs(model.components_for(2000 + year)[order] - truth.topics(0, year)).sum(1).mean() / 2

    before = error(3), error(5)
    model.partial_fit(truth.corpus[np.flatnonzero(years >= 2004)]).save(tmp_path)
    assert error(3) < 1.25 * before[0] and error(5) < 0.5 * before[1]
    assert np.array_equal(load(tmp_path).components_for(2005), model.components_for(2005))


def test_a_new_batch_is_corrected_and_is_no_new_theme(draw_worded):
    truth = draw_worded(batch=0.7, n_docs=1200)
    third = draw_worded(batch=0.0, n_docs=1200)  # the same topics and proportions, in no lab
    added = Corpus.from_counts(third.corpus.counts[600:], third.corpus.vocabulary, {"lab": ["C"] * 600})
    model = LDA(4, batch="lab", **QUICK | {"effort": 0.3}).fit(truth.corpus[:600])
    with pytest.warns(DataWarning, match="no 'lab' that the model knows"):
        before = model.perplexity(added)
    model.partial_fit(added, new_topics="auto")
    assert (model.new_topics_, model.record.covariates.roles["batch"].values) == ([], ["A", "B", "C"])
    assert model.perplexity(added) < 0.99 * before
    assert np.abs(model.transform(added)[:, truth.order(model)] - third.doc_topics[600:]).mean() < 0.04


def test_a_stream_with_a_period_for_each_document_goes_on_with_those_it_has(worded):
    model = LDA(2, time="year", **QUICK).fit(worded.corpus[:30])
    later = Corpus.from_counts(worded.corpus.counts[:50], worded.corpus.vocabulary, {"year": 2010 + np.arange(50)})
    with pytest.warns(DataWarning, match="gains none"):
        model.partial_fit(later)
    assert model.top_words_by(topics=0)["year"].max() == 2005
