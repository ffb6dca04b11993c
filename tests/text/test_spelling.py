import pytest

from torchtopics.data import Lexicon, TextOptions, as_corpus
from torchtopics.text import counting


@pytest.mark.parametrize(
    ("texts", "words"),
    [
        (["Buße", "Busse", "Maße", "Masse"], "busse buße masse maße"),
        (["Straße", "STRASSE", "GROẞE", "große"], "große straße"),
        (["IŞIK ışık", "İSTANBUL İstanbul YAĞI", "IAŞI Iaşi"], "iaşi istanbul yağı ışık"),
        (["a flight to new_york", "New_York _hotels_ __init__ 1_000"], "flight hotels init new_york"),
        (["the eco-\nnomic outlook", "an economic outlook"], "economic outlook"),
        (["eco- \r\n  nomic", "ECO-\nNOMIC", "eco\u00ad\nnomic", "eco\u2010\nnomic", "e-\nco-\nnomic"], "economic"),
        (["well-\nknown", "well-known", "Bundes-\nregierung", "эконо-\nмика"], "bundesregierung well-known экономика"),
        (["EU-\nKommission", "covid-\n19", "Jean-\nPaul"], "covid-19 eu-kommission jean-paul"),
        (["pre-\nand post-war", "dem-\nand demand"], "demand post-war pre"),
        (["apples -\npears", "plums-\n\nfigs", "kiwis--\nlimes"], "apples figs kiwis limes pears plums"),
    ],
)
@pytest.mark.parametrize("scanned", [False, True])
def test_words_are_spelled_as_a_reader_would(texts, words, scanned, count, monkeypatch):
    monkeypatch.setattr(counting, "SCAN_FROM_CHARACTERS", 0 if scanned else 10**9)
    corpus = count(texts)
    assert corpus.vocabulary == words.split()
    lexicon = Lexicon.from_json(Lexicon.of(corpus).to_json())
    assert lexicon.corpus(texts).fingerprint() == corpus.fingerprint()
    for text, row in zip(texts, corpus.counts, strict=True):
        assert {column for _, column in lexicon.tokens(text)} - {-1} == set(row.indices)


def test_later_text_is_spelled_like_the_corpus(count, bags):
    lexicon = Lexicon.of(count(["Straße well-known economic"]))
    assert bags(lexicon.corpus(["STRASSE well-\nknown eco-\nnomic"])) == [{"economic": 1, "straße": 1, "well-known": 1}]
    assert lexicon.tokens("an eco-\n  nomic!") == [("an ", -1), ("eco-\n  nomic", 0), ("!", -1)]


def test_two_spellings_in_a_document_count_as_one_document():
    corpus = as_corpus(["eco-\nnomic economic tea", "tea"], TextOptions(min_df=2))
    assert corpus.removed_words.values.tolist() == [["economic", 2, 1, "in fewer than 2 documents"]]


@pytest.mark.parametrize("language", ["tr", "auto"])
def test_turkish_has_two_letters_i(language, count):
    texts = ["IŞIK ve ışık bu KADIN için daha çok bir kadın gibi", "İSTANBUL İstanbul'da Iphone ile SINIR da SİNİR"]
    corpus = count(texts, language=language, lemmas=False)
    assert corpus.vocabulary == ["iphone", "istanbul", "kadın", "sinir", "sınır", "ışık"]
    assert Lexicon.of(corpus).word_ids("KADIN") == [2]


def test_punctuation_from_a_tokenizer_is_not_a_word(count):
    text = "猫|，|。|...|--|$|+|“|``|\n|c++|😀|:)|3.5"
    assert count([text], tokenizer=lambda text: text.split("|")).vocabulary == ["3.5", "c++", "猫", "😀"]
    assert count([text.split("|")], keep_words=[":)"]).vocabulary == ["3.5", ":)", "c++", "猫", "😀"]
