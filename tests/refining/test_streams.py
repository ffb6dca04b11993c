from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics.pairwise import cosine_similarity

from torchtopics import LDA, Corpus, GammaPoisson, InputError, NaiveBayes, load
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


def test_later_documents_get_the_last_periods_wording(worded):
    model = LDA(4, time="year", freq=1, prevalence="party", **QUICK).fit(worded.corpus[:300])
    counts = np.hstack([worded.corpus.counts[300:400].toarray(), np.full((100, 1), 3)])
    words = [*worded.corpus.vocabulary, "ebola"]
    later, last = (
        Corpus.from_counts(counts, words, {"year": [y] * 100, "party": ["left"] * 100}) for y in (2030, 2005)
    )
    model.partial_fit(later, new_topics=1, half_life=300)
    assert np.array_equal(model.transform(later), model.transform(last))
    assert model.components_for(2005).shape == (5, 151)


@pytest.mark.parametrize("options", [{"new_topics": -1}, {"new_topics": "many"}, {"half_life": 0}])
def test_bad_options_are_refused(first, options):
    with pytest.raises(InputError, match=next(iter(options))):
        first.partial_fit([["w1"]], **options)
