import json
import pickle

import numpy as np
import pytest

from torchtopics import LDA, Corpus, load
from torchtopics.data import Lexicon, TextOptions, prepare
from torchtopics.errors import InputError
from torchtopics.text import counting

GERMAN = ["Die Kinder spielen in den Häusern", "Das Kind spielte im Haus mit den Daten", "Es gibt eine linke Partei"]


def test_phrases_are_learned_and_their_words_stay(news, count, bags):
    corpus = count(news, phrases=True)
    assert set(corpus.pipeline.phrases.values()) == {"white house", "secretary of state", "white paint"}
    named = [{word for word in bag if not word.startswith("word")} for bag in bags(corpus)[:5]]
    assert named == [{"white house"}, {"secretary of state"}, {"white", "house"}, {"house"}, {"white paint"}]


def test_words_that_only_share_a_subject_make_no_phrase(count):
    rng = np.random.default_rng(0)
    texts = [" ".join(f"theme{n % 60}{letter}" for letter in rng.choice(list("abcd"), 12)) for n in range(1200)]
    corpus = count(texts, phrases=True)
    assert (corpus.pipeline.phrases, corpus.notes) == ({}, ["Learned 0 phrases."])


def test_given_phrases_are_found_longest_first(count, bags):
    phrases = ["New York", "new york times", "St. Louis", "state of the union", "times square"]
    texts = ["The New\nYork Times square", "new_york, New York's new. York", "St. Louis, St Louis: State of the Union"]
    assert bags(count(texts, phrases=phrases)) == [
        {"new york times": 1, "square": 1},
        {"new york": 2, "new": 1, "york": 1},
        {"st louis": 2, "state of the union": 1},
    ]


def test_an_entry_of_several_words_means_the_phrase(count, bags):
    texts = ["Health care costs", "good health", "take care of The Who", "who cares"]
    corpus = count(texts, stop_words=["health care"], keep_words=["the who"])
    assert bags(corpus) == [{"costs": 1}, {"good": 1, "health": 1}, {"care": 1, "the who": 1}, {"cares": 1}]
    later = Lexicon.of(corpus).corpus(["health care and care"])
    assert (bags(later), later.unknown_tokens) == ([{"care": 1}], 0)


def test_phrases_in_tokens_and_in_scripts_without_spaces(count, bags):
    tokens = [["New", "York", "New", ",", "York"], ["New York"]]
    corpus = count(tokens, phrases=["New York"])
    assert bags(corpus) == [{"New York": 1, "New": 1, "York": 1}, {"New York": 1}]
    assert count(["深度学习需要学习数学"], phrases=["深度学习"]).vocabulary == ["学习", "数学", "深度学习", "需要"]
    assert count(["東京大学の学生と東京の大学"], stop_words=["東京の大学"], language="ja").vocabulary == [
        "学生",
        "東京大学",
    ]


def test_lemmas_are_the_default_for_german_but_not_for_english(count, bags):
    assert bags(count(GERMAN, language="de")) == [
        {"haus": 1, "kind": 1, "spielen": 1},
        {"daten": 1, "haus": 1, "kind": 1, "spielen": 1},
        {"linke": 1, "partei": 1},
    ]
    assert "häusern" in count(GERMAN, language="de", lemmas=False).vocabulary
    assert count(["mice and dogs", "a mouse"]).vocabulary == ["dogs", "mice", "mouse"]
    assert count(["mice and dogs", "a mouse"], lemmas=True).vocabulary == ["dog", "mouse"]


@pytest.mark.parametrize(
    ("language", "text", "words"),
    [
        ("de", "Die Arbeit im Land und der Krieg, die Kriege", "arbeit krieg land"),
        ("de", "die arbeit im land und der krieg, die kriege", "arbeit krieg land"),
        ("de", "Ein Link für die linke Seite und den linken Rand", "link linke rand seite"),
        ("es", "El estado y los estados, las mujeres", "estado mujer"),
        ("fr", "Les femmes à Paris ont fait un pari en été", "fait femme pari paris été"),
        ("en", "He saw the windows of Windows and of Windows", "saw windows"),
        ("ru", "Он писал о войне и войнах в России", "война писать россия"),
    ],
)
def test_a_base_form_never_takes_a_noun_or_a_name_away(language, text, words, count):
    assert count([text], language=language, lemmas=True).vocabulary == words.split()


def test_entries_under_lemmas(count):
    corpus = count(GERMAN, language="de", stop_words=["Haus"], keep_words=["Kinder"], phrases=["linke Parteien"])
    assert corpus.vocabulary == ["daten", "kind", "kinder", "linke parteien", "spielen"]


def test_frequency_limits_see_base_forms(count):
    assert count(["dogs dog cats", "dog mice", "mouse"], lemmas=True, min_df=2).vocabulary == ["dog", "mouse"]
    assert count([["Dogs", "mice"], ["mouse"]], lemmas=True, language="en").vocabulary == ["dog", "mouse"]


def test_a_lexicon_reads_phrases_and_forms_in_new_text(news, count, bags):
    lexicon = Lexicon.of(count([*news, "dogs and mice"], phrases=True, lemmas=True))
    text, column = "A mouse in the White  House, and Dogs; white houses", lexicon.vocabulary.index
    for copy in (Lexicon.from_json(json.loads(json.dumps(lexicon.to_json()))), pickle.loads(pickle.dumps(lexicon))):
        assert bags(copy.corpus([text, "housed"])) == [{"mouse": 1, "white house": 2, "dog": 1}, {"house": 1}]
        pieces = copy.tokens(text)
        assert "".join(piece for piece, _ in pieces) == text
        assert [piece for piece, found in pieces if found >= 0] == ["mouse", "White  House", "Dogs", "white houses"]
        assert copy.word_ids("White House") == copy.word_ids("white_house") == [column("white house")]
        assert copy.word_ids("mice") == [column("mouse")]


def test_copies_count_once_and_keep_their_rows(news, count):
    texts = [*news, *(f"RT buy cheap pills http://t.co/{n}" for n in range(30))]
    assert len(count(texts, phrases=True).pipeline.phrases) > 3
    corpus = count(texts, phrases=True, deduplicate=True, min_df=2)
    assert (len(corpus), len(corpus.pipeline.phrases), corpus.deduplicate) == (130, 3, True)
    assert "pills" not in corpus.vocabulary
    corpus = count(texts[90:], deduplicate=True, max_df=0.5)
    assert "pills" in corpus.vocabulary
    assert corpus.copies().tolist() == list(range(11, 40))


@pytest.mark.parametrize("kind", ["texts", "tokens", "late chinese"])
def test_a_store_counts_like_the_corpus_in_memory(kind, news, tmp_path, monkeypatch):
    monkeypatch.setattr("torchtopics.formats.records.BATCH_DOCUMENTS", 7)
    monkeypatch.setattr(counting, "BATCH_DOCUMENTS", 11)
    documents = [*news, *news[:9], *["Dogs and a dog met eco-\nnomic mice"] * 2, "economic"]
    documents += ["我们的经济在增长"] * 20 * (kind == "late chinese")
    if kind == "tokens":
        documents = [None] * 7 + [text.split() for text in documents]
    (tmp_path / "a.jsonl").write_text("\n".join(json.dumps({"text": text}) for text in documents))
    options = {"phrases": True, "lemmas": True, "deduplicate": True, "min_df": 1, "text_column": "text"}
    options |= {"language": "en"} if kind == "tokens" else {}
    direct, stored = (
        Corpus.read(tmp_path / "a.jsonl", **options),
        prepare(tmp_path / "a.jsonl", tmp_path / "s", **options),
    )
    assert (stored.fingerprint(), Lexicon.of(stored)) == (direct.fingerprint(), Lexicon.of(direct))
    assert stored.deduplicate and stored.pipeline.phrases
    assert Lexicon.of(stored).corpus(documents).fingerprint() == direct.fingerprint()


@pytest.mark.filterwarnings("ignore:These seeded topics hold almost none")  # its share is near the threshold
def test_a_model_keeps_its_phrases_and_takes_them_as_seeds(news, tmp_path):
    seeds = {"politics": ["white house", "secretary of state", "Houses"]}
    model = LDA(2, phrases=True, lemmas=True, deduplicate=True, seed_words=seeds, effort=0.1, random_state=0).fit(news)
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert "white house" in loaded.vocabulary_
    assert loaded.lexicon_ == model.lexicon_ and loaded.lexicon_.corpus(news).deduplicate
    np.testing.assert_array_equal(loaded.transform(news), model.transform(news))


@pytest.mark.parametrize(
    "options", [{"phrases": "white house"}, {"phrases": [3]}, {"lemmas": "de"}, {"deduplicate": 2}, {"word_rules": 3}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        TextOptions(**options)


def test_lemmas_need_a_language_with_a_dictionary(count):
    with pytest.raises(InputError, match="no dictionary of base forms for the language 'none'"):
        count([["dogs"]], lemmas=True)
