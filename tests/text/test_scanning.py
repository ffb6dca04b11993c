"""The compiled path counts exactly as the plain rules do, on any number of threads."""

import random
import subprocess
import sys
from contextvars import ContextVar

import pytest

from torchtopics.data import Lexicon, TextOptions, as_corpus
from torchtopics.formats import threads
from torchtopics.text import counting, workers
from torchtopics.text.wordlists import WordList
from torchtopics.text.words import Pipeline

LETTERS = [*"abswABIS07 \n.,'-_:/@#+<>&=!$*(", "  ", "ab", "Co", "AB", "12", "'s", "n't", "US", "IT", "WHO", " IT "]
LINKS = ["http://", "www.", ".com", ".Org", ".io", "a@b", "c++", "u.s.", "&amp;", "1.5", "2nd", "averyverylongword"]
MARKUP = ["<br />", "<a b=c>", "</p>", "<p", "/>", "<!--", "-->", "<script>", "</script>", "<?xml", "\t", "'S", " US"]
LINES = ["-\n", "- \r\n ", "-\r", "-\n\f", " writes:", "wrote:", "In article <", "x" * 95, "\x1c", "\0", "\n"]
HEADERS = ["From: me\n", "Subject: ", "Subject: US tea\n", "X-From: you\n", " more\n", "\t\n", "a" * 61 + ":\n", "1:\n"]
FOREIGN = [*"é’\xa0\u3000ß\ud800ﷺ\u00ad"]


def messy_texts(n_texts, seed=0):
    rng, texts = random.Random(seed), []
    for _ in range(n_texts):
        parts = LETTERS + rng.choice([[], LINKS, MARKUP, LINES, MARKUP + LINES, FOREIGN])
        parts = rng.choice([parts, rng.sample(parts, 8)])
        head = rng.choices(HEADERS + HEADERS[:3], k=rng.choice([0, 0, 3, 5]))
        texts.append("".join(head + rng.choices(parts, k=rng.randrange(30))))
    return texts


@pytest.fixture
def scan(monkeypatch):
    def start(n_threads, size):
        monkeypatch.setattr(threads, "allowed", ContextVar("allowed", default=n_threads))
        monkeypatch.setattr(counting, "SCAN_FROM_CHARACTERS", 0)
        monkeypatch.setattr(counting, "_PIECE_CHARACTERS", size)

    return start


@pytest.mark.parametrize(
    ("n_threads", "options"),
    [(1, {}), (5, {"keep_words": ["A"]}), (2, {"word_rules": 1}), (3, {"language": "tr", "lemmas": False})],
)
def test_the_scanner_counts_like_the_plain_path(n_threads, options, scan):
    texts, later = messy_texts(400 if "language" in options else 2_000, n_threads), messy_texts(300, 9)
    options = TextOptions(**{"language": "en", "min_df": 2} | options)
    plain = as_corpus(texts, options)
    plain_later = Lexicon.of(plain).corpus(later)
    scan(n_threads, 9_000)
    scanned, scanned_later = as_corpus(texts, options), Lexicon.of(plain).corpus(later)
    assert scanned.fingerprint() == plain.fingerprint()
    assert scanned.removed_words.equals(plain.removed_words)
    assert scanned_later.fingerprint() == plain_later.fingerprint()
    assert scanned_later.unknown_tokens == plain_later.unknown_tokens > 0


def test_tables_grow_and_a_chunk_may_hold_many_words(scan):
    scan(2, 5_000)
    words = [f"w{number}" for number in range(3_000)]
    corpus = as_corpus(["", "tea " * 2_000, *[",".join(words)] * 9, " ".join(words)], TextOptions(min_df=1))
    assert corpus.vocabulary == sorted(["tea", *words])
    assert corpus.counts.sum(axis=1).A1.tolist() == [0, 2_000, *[3_000] * 10]
    assert Lexicon.of(corpus).corpus(["", " ", "..."]).counts.shape == (3, 3_001)


@pytest.mark.parametrize("source", ["rules", "tokens"])
def test_many_words_have_the_reasons_that_each_has(source):
    words = [
        "",
        " ",
        "a",
        "é",
        "猫",
        "the",
        "12",
        "1st",
        "1-s",
        "3d",
        "1é",
        "٣",
        "...",
        "www",
        "x" * 61,
        "\ud800",
        "tea",
    ]
    words = [*words, "elephants", "elephant", "elephantine", "a\0", "(text without spaces)"] * 20
    pipeline = Pipeline(source=source, stop_words=frozenset({"the", "12"}))
    reasons = pipeline.reasons_to_remove(WordList.of(words))
    found = [next((reason for reason in reasons if reasons[reason][place]), None) for place in range(len(words))]
    assert found == list(map(pipeline.reason_to_remove, words))
    assert list(WordList.of(words).take(WordList.of(words).order())) == sorted(words)


@pytest.mark.parametrize("can_start", [True, False])
def test_japanese_is_cut_by_processes_that_end_with_the_count(can_start, scan, monkeypatch, tmp_path):
    texts = [f"猫が{number}匹、庭で走った。東京の天気は晴れ{number}です" for number in range(40)]
    plain, started, start = as_corpus(texts), [], subprocess.Popen
    scan(2, 300)
    monkeypatch.setattr(workers, "WORKERS_FROM_BYTES", 0)
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: started.append(process := start(*a, **k)) or process)
    monkeypatch.setattr(workers.Cutter, "words", None if can_start else workers.Cutter.words)
    monkeypatch.setattr(sys, "executable", sys.executable if can_start else str(tmp_path / "absent"))
    assert as_corpus(texts, TextOptions(language="ja")).fingerprint() == plain.fingerprint()
    assert [process.returncode is not None for process in started] in ([[True], [True, True]] if can_start else [[]])
