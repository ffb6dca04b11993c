"""What torchtopics 0.1.0 saved goes on cutting text as it did, and `word_rules=1` counts as it did."""

import json
from pathlib import Path

import pytest

from torchtopics import Corpus, DataWarning
from torchtopics.data import Lexicon, TextOptions, as_corpus
from torchtopics.text import counting

CASES = json.loads((Path(__file__).parents[1] / "fixtures/words-v1/expected.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("scanned", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_a_saved_lexicon_cuts_as_it_did(name, scanned, monkeypatch):
    monkeypatch.setattr(counting, "SCAN_FROM_CHARACTERS", 0 if scanned else 10**9)
    case = CASES[name]
    saved = Lexicon.from_json(case["lexicon"])
    for lexicon in (saved, Lexicon.from_json(json.loads(json.dumps(saved.to_json())))):
        corpus = lexicon.corpus(case["later"])
        assert (corpus.counts.toarray().tolist(), corpus.unknown_tokens) == (case["counts"], case["unknown"])
        texts = [text for text in case["later"] if isinstance(text, str)]
        assert [list(map(list, lexicon.tokens(text))) for text in texts] == case["tokens"]
        assert lexicon.item_kind == "words"


@pytest.mark.parametrize("name", [name for name in CASES if "documents" in CASES[name]])
def test_the_first_rules_give_the_same_corpus(name):
    case = CASES[name]
    options = TextOptions(**case["options"], word_rules=1)
    corpus = as_corpus(case["documents"], options)
    assert corpus.fingerprint() == case["fingerprint"] != as_corpus(case["documents"]).fingerprint()
    assert corpus.pipeline.to_json().items() >= case["lexicon"]["pipeline"].items()
    assert as_corpus(corpus, options) is corpus


def test_a_corpus_in_memory_goes_back_to_the_first_rules():
    case = CASES["two languages"]
    corpus = as_corpus(case["documents"], TextOptions(**case["options"]))
    assert as_corpus(corpus, TextOptions(word_rules=1)).fingerprint() == case["fingerprint"]


def test_under_the_first_rules_counts_keep_their_columns():
    counts = Corpus(as_corpus([[1, 2], [0, 3]]).counts, ["a", "b"])
    with pytest.warns(DataWarning, match="min_df went unused"):
        assert as_corpus(counts, TextOptions(min_df=2, word_rules=1)).fingerprint() == counts.fingerprint()
