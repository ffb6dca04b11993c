"""Merging, splitting and following a stream, beside a new fit.

planted: on corpora drawn from LDA, whose true topics are known.
news: on 20 Newsgroups, where one group is kept out of the first documents and comes later.

Times are CPU seconds.
"""

import time
import warnings
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import FILES, parts_parser
from scipy.optimize import linear_sum_assignment
from sklearn.metrics.pairwise import cosine_similarity

from torchtopics import LDA, Corpus, DataWarning

N_TOPICS, N_WORDS, N_NEW_WORDS, BATCH = 10, 2000, 100, 500


def clocked(work: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    began = time.process_time()
    return work(*arguments, **options), time.process_time() - began


def draw(topics: np.ndarray, n_documents: int, rng: np.random.Generator) -> list[list[str]]:
    counts = rng.multinomial(60, rng.dirichlet(np.full(len(topics), 0.1), n_documents) @ topics)
    words = np.array([f"w{v}" for v in range(topics.shape[1])])
    return [words.repeat(row).tolist() for row in counts]


def least_cosine(model: LDA, topics: np.ndarray) -> float:
    """Of a true topic and the fitted one that it is matched to."""
    fitted = np.zeros((model.n_topics_, topics.shape[1]))
    fitted[:, [int(word[1:]) for word in model.vocabulary_]] = model.components_
    cosines = cosine_similarity(topics, fitted)
    return float(cosines[linear_sum_assignment(cosines, maximize=True)].min())


def untouched_cosine(old: LDA, new: LDA, changed: list[int]) -> float:
    return float(cosine_similarity(np.delete(old.components_, changed, 0), new.components_).max(1).min())


def planted(_: Path) -> None:
    for seed in range(3):
        rng = np.random.default_rng(seed)
        topics = np.pad(rng.dirichlet(np.full(N_WORDS, 0.03), N_TOPICS + 1), ((0, 0), (0, N_NEW_WORDS)))
        topics[-1] = np.concatenate([0.3 * topics[-1, :N_WORDS], 0.7 * rng.dirichlet(np.full(N_NEW_WORDS, 0.5))])
        batches = [draw(topics[: N_TOPICS + (number >= 6)], BATCH, rng) for number in range(12)]
        everything, test = [document for batch in batches for document in batch], draw(topics, 1000, rng)
        stream, added, seconds = LDA(N_TOPICS, random_state=seed).fit(batches[0]), [], []
        for batch in batches[1:]:
            seconds.append(clocked(stream.partial_fit, batch, new_topics="auto")[1])
            added.append(len(stream.new_topics_))
        whole, fit_seconds = clocked(LDA(N_TOPICS + 1, random_state=seed).fit, everything)
        shared = set(stream.vocabulary_) & set(whole.vocabulary_)
        test = [[word for word in document if word in shared] for document in test]
        print(
            f"stream {seed}: new topics {added}; perplexity {stream.perplexity(test):.1f} against "
            f"{whole.perplexity(test):.1f}; a batch at most {max(seconds):.2f} s against {fit_seconds:.2f}"
        )
        corpus = whole.record.corpus(everything)
        joined = LDA(N_TOPICS, random_state=seed).fit(corpus)
        pair = int(cosine_similarity(joined.components_, whole.components_).max(1).argmin())
        split, split_seconds = clocked(joined.split_topic, pair, corpus)
        halved = LDA(N_TOPICS + 2, random_state=seed).fit(corpus)
        halves = halved.topic_tree(corpus)["topics"][0]
        merged, merge_seconds = clocked(halved.merge_topics, halves, corpus)
        fit_seconds = clocked(LDA(N_TOPICS + 1, random_state=seed).fit, corpus)[1]
        for name, old, new, changed, spent in (
            ("split", joined, split, [pair], split_seconds),
            ("merge", halved, merged, halves, merge_seconds),
        ):
            print(
                f"{name} {seed}: least cosine to the truth {least_cosine(new, topics):.3f}, of an untouched topic "
                f"{untouched_cosine(old, new, changed):.3f}; {spent:.2f} s against {fit_seconds:.2f}"
            )


def news(data: Path) -> None:
    posts = pd.read_json(data / FILES["20newsgroups"], lines=True).sample(frac=1, random_state=0)
    later = ["rec.sport.hockey", "sci.space", "sci.crypt"]
    usual = posts["text"][~posts["label"].isin(later)].tolist()
    corpus = Corpus.read(pd.DataFrame({"text": usual[:8000]}))
    LDA(20, effort=0.05).fit(corpus[:500])  # compiles
    model, fit_seconds = clocked(LDA(20, random_state=0).fit, corpus)
    print(f"a new fit: {fit_seconds:.2f} s")
    nearest = model.topic_tree(corpus)["topics"][0]
    for work, topics in ((model.merge_topics, nearest), (model.split_topic, 0), (model.drop_topics, [0])):
        new, spent = clocked(work, topics, corpus)
        print(f"{work.__name__}: untouched {untouched_cosine(model, new, np.ravel(topics)):.3f}; {spent:.2f} s")
    for number, groups in enumerate([[], [], [], *([group] for group in later), later]):
        batch = usual[8000 + 1000 * number :][:1000]
        batch += [text for group in groups for text in posts["text"][posts["label"] == group][:100]]
        new, spent = clocked(deepcopy(model).partial_fit, batch, new_topics="auto")
        names = [new.topic_names[k] for k in new.new_topics_]
        print(f"1,000 posts and 100 of each of {groups}: {len(new.new_words_)} words, {names}; {spent:.2f} s")


if __name__ == "__main__":
    parts = {"planted": planted, "news": news}
    arguments = parts_parser(__doc__, parts).parse_args()
    warnings.simplefilter("ignore", DataWarning)
    for part in arguments.parts:
        parts[part](arguments.data)
