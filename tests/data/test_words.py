import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from torchtopics.data import Lexicon, TextOptions, as_corpus
from torchtopics.errors import InputError
from torchtopics.text import japanese
from torchtopics.text.markup import mask
from torchtopics.text.passages import cut_passages

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)
PIECES = [*"aB7 \n\t\xa0\u3000.,'’-_<>&;:/@#()!é猫\x1c\ud800", "US", "&amp;", "<br />", "http://", "n't", "'s", ".com"]
PIECES += ["ab", "Co", "12", "-\n", "ß", "SS", "ab,cd", "a@b"]
messy_text = st.lists(st.sampled_from(PIECES), max_size=30).map("".join)


def vocabulary(texts, **options):
    return as_corpus(texts, TextOptions(**options)).vocabulary


def reasons(corpus):
    return dict(zip(corpus.removed_words["word"], corpus.removed_words["reason"], strict=True))


def zipf_texts(function_words, n_docs=120):
    rng = np.random.default_rng(0)
    return [
        " ".join([*rng.choice(function_words, 12), *(f"sisalto{n}x" for n in rng.integers(900, size=12))])
        for _ in range(n_docs)
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("H7N9 and COVID-19, in 2020", ["covid-19", "h7n9"]),
        ("The WHO told us who the US and U.S. are", ["US", "WHO", "told"]),
        ("I LOVED IT AND WHO CARES", ["cares", "loved"]),
        ("don't we’ll couldn't've dog's dogs' O'Brien", ["dog", "dogs", "o'brien"]),
        ('<p class="big">caf&eacute;<br />tea&nbsp;time</p><script>var x</script>', ["café", "tea", "time"]),
        ("if price <low and cost> high", ["cost", "high", "low", "price"]),
        ("RT @user_1: #Rain https://t.co/xyz?a=b www.example.org me@example.com bit.ly/abc", ["rain"]),
        ("ＦＵＬＬ ﬁsh Cafe\u0301 STRASSE Straße", ["café", "fish", "full", "straße"]),
        ("C++ and C# beat sci-fi, R&D and 2.5GHz", ["2.5ghz", "beat", "c#", "c++", "r&d", "sci-fi"]),
        ("l'homme qu'elle", ["elle", "homme"]),
        ("हिन्दी किताब", ["किताब", "हिन्दी"]),
        ("From: a@b.org (Ann)\nSubject: Re: rockets\nLines: 3\n\nBo Lee writes:\n> orbit", ["orbit", "rockets"]),
        ("Title: rockets\nAuthor: Ann\n\norbit", ["ann", "author", "orbit", "rockets", "title"]),
        ("begin M9V=G9V<G;WT^AX>'AX MAX>'AX>'AX>'AX H7N9;SARS;MERS;EBOLA", ["begin", "ebola", "h7n9", "mers", "sars"]),
    ],
)
def test_word_rules(text, words):
    assert vocabulary([text]) == words


def test_users_add_and_keep_words():
    texts = ["Apples are not pears, CAN bus can fail", "vitamin D"]
    found = vocabulary(texts, stop_words=["APPLES"], keep_words=["not", "CAN", "D"])
    assert found == ["CAN", "bus", "d", "fail", "not", "pears", "vitamin"]


def test_limits_and_their_reasons():
    texts = ["the apple pear 12", "apple pear fig", "apple plum fig", "apple fig kiwi"]
    corpus = as_corpus(texts, TextOptions(min_df=2, max_df=0.8, max_words=1))
    assert corpus.vocabulary == ["fig"]
    assert reasons(corpus) == {
        "apple": "in more than 3 documents",
        "pear": "beyond the 1 most widespread",
        "the": "stop word",
        "12": "number",
        "plum": "in fewer than 2 documents",
        "kiwi": "in fewer than 2 documents",
    }
    assert "in more than 3 documents): apple" in str(corpus.summary())


def test_default_limits_scale_with_the_corpus():
    texts = [f"rare{n}x shared{n % 150}x ubiquitous" for n in range(300)]
    assert len(vocabulary(texts[:30])) == 61
    assert vocabulary(texts) == sorted(f"shared{n}x" for n in range(150))


def test_a_stop_list_is_found_or_named():
    texts = zipf_texts(["der", "die", "und", "nicht", "ist", "auch", "einem", "werden"])
    assert as_corpus(texts).pipeline.language == "de"
    assert vocabulary(["der Hund und die Katze"], language="German") == ["hund", "katze"]
    assert vocabulary(["the dog"], language="none") == ["dog", "the"]


@pytest.mark.parametrize("language", ["auto", "cy"])
def test_function_words_go_without_a_stop_list(language):
    function_words = ["yr", "yn", "mae", "ei", "eu", "gyda", "hefyd", "wedi"]
    corpus = as_corpus(zipf_texts(function_words), TextOptions(language=language, max_df=1.0))
    assert {word for word, reason in reasons(corpus).items() if reason == "function word"} == set(function_words)


def test_text_that_was_cleaned_already_loses_nothing():
    corpus = as_corpus(zipf_texts(["game", "team", "car", "people", "space"]), TextOptions(max_df=1.0, min_df=1))
    assert reasons(corpus) == {}


def test_own_tokens_and_tokenizer_are_taken_as_they_are():
    assert vocabulary([["New York", "a"], [], None, ["a"]]) == ["New York", "a"]
    assert vocabulary(["我|喜欢|X"], tokenizer=lambda text: text.split("|"), stop_words=["我"]) == ["X", "喜欢"]


def test_japanese_base_forms_at_any_length():
    corpus = as_corpus(["猫が走った。ｽﾏﾎとiPhone4を30歳で買いました。", "美しい犬" * 6000])
    assert corpus.vocabulary == ["iphone4", "スマホ", "犬", "猫", "美しい", "買う", "走る"]
    assert corpus.counts[1].sum() == 12000
    lexicon = Lexicon.of(corpus)
    assert lexicon.tokens("ｽﾏﾎを買った") == [("ｽﾏﾎ", 1), ("を", -1), ("買っ", 5), ("た", -1)]
    with ThreadPoolExecutor(4) as pool:
        totals = pool.map(lambda n: lexicon.corpus(["猫が走る。" * n]).counts.sum(), range(100, 120))
    assert list(totals) == list(range(200, 240, 2))


def test_japanese_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "sudachipy", None)
    japanese._dictionary.cache_clear()
    with pytest.raises(InputError, match=r"extra `ja`.*pip install"):
        as_corpus(["猫が走った。"])


@pytest.mark.parametrize("text", ["ຂ້ອຍມັກຮຽນພາສາລາວ", "ฉันชอบเรียนภาษาไทย"])
def test_other_unspaced_scripts_need_a_tokenizer(text):
    with pytest.raises(InputError, match="tokenizer"):
        as_corpus([text])
    corpus = as_corpus(["green tea"] * 9 + [text])
    assert corpus.vocabulary == ["green", "tea"]
    assert "1 of 10 documents" in corpus.notes[0]


@seeded
@given(messy_text)
def test_tokens_join_back_to_the_text(text):
    lexicon = Lexicon.of(as_corpus([text, "plain words", *[""] * 9, *["tea"] * 9], TextOptions(language="en")))
    pieces = lexicon.tokens(text)
    assert len(mask(text)) == len(text)
    assert "".join(surface for surface, _ in pieces) == text
    assert {column for _, column in pieces} - {-1} <= set(lexicon.corpus([text]).counts.indices)


def test_long_documents_point_to_passages():
    text = " ".join(f"word{n % 40}x" for n in range(1_100))
    assert "1,100 counted words on average" in (note := as_corpus([text] * 200).notes[-1])
    assert "--passage-words 200" in note
    assert as_corpus([text[:4_000]] * 200).notes == []


def test_passages_end_at_paragraphs_then_sentences():
    sentence = "One two three four. "
    assert cut_passages(sentence * 2 + "\n\n" + sentence * 7, 12) == [sentence * 2 + "\n\n", sentence * 3, sentence * 4]
    assert cut_passages("猫が走った。" * 4, 6) == ["猫が走った。" * 2] * 2


@seeded
@given(st.lists(st.sampled_from(["word ", "end. ", "break\n\n"]), max_size=200).map("".join), st.integers(1, 40))
def test_passages_lose_nothing(text, size):
    passages = cut_passages(text, size)
    assert "".join(passages) == text
    assert all(size // 2 <= len(passage.split()) <= 1.5 * size for passage in passages) or len(passages) == 1
