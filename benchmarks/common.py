"""What the benchmarks share: the corpora, their splits, and a clock."""

import argparse
import os
import statistics
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from torchtopics import Corpus
from torchtopics.evaluation.completion import halve
from torchtopics.evaluation.selection import split
from torchtopics.ops import Counts

CORES = os.cpu_count() or 1
FILES = {
    "20newsgroups": "20newsgroups/20newsgroups.jsonl.gz",
    "imdb": "imdb/imdb.jsonl.gz",
    "ap": "ap/ap.dat.gz",
    "kos": "kos/docword.kos.txt.gz",
    "stackoverflow": "stackoverflow/stackoverflow.jsonl.gz",
    "livedoor": "livedoor/livedoor.jsonl.gz",
}


class Split(NamedTuple):
    """Integer CSR matrices over the words that occur in training. The test documents are cut in two by a fair coin."""

    train: Any
    observed: Any
    held_out: Any
    labels: np.ndarray | None


def read_split(data: Path, name: str) -> Split:
    corpus = Corpus.read(data / FILES[name])
    train, test = split(corpus[corpus.counts.sum(1).A1 >= 5])
    seen = train.counts.sum(0).A1 > 0
    halves = halve(Counts.of(test.counts[:, seen]), "counts", np.random.default_rng(0))
    matrices = train.counts[:, seen], *(type(train.counts)(half.to_scipy()) for half in halves)
    labels = train.columns["label"].to_numpy(str) if "label" in train.columns else None
    return Split(*(matrix.astype(np.int32) for matrix in matrices), labels)


def token_lists(counts: Any) -> list[list[str]]:
    return [np.repeat(row.indices, row.data).astype(str).tolist() for row in counts]


def timed(work: Callable[[], Any], repeats: int = 1) -> tuple[Any, float]:
    """The last result, and the median seconds. The first of several runs may compile."""
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - began)
    return result, statistics.median(seconds)


def sample_topics(peer: Any, counts: Any, n_topics: int, sweeps: int = 500) -> tuple[np.ndarray, float]:
    """Train a tomotopy model. Returns the sum of five samples of its topics from the last quarter, and the seconds."""
    for tokens in token_lists(counts):
        peer.add_doc(tokens)
    topics = np.zeros((n_topics, counts.shape[1]))

    def sample() -> None:
        peer.train(sweeps * 3 // 4, workers=CORES)
        for _ in range(5):
            peer.train(sweeps // 20, workers=CORES)
            topics[:, np.array(list(peer.used_vocabs), int)] += [peer.get_topic_word_dist(k) for k in range(n_topics)]

    return topics, timed(sample)[1]


def parts_parser(description: str, parts: Collection[str], flag: str = "--parts") -> argparse.ArgumentParser:
    """Takes the data folder, and which of a script's parts to run."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument(flag, nargs="+", choices=parts, default=list(parts))
    return parser
