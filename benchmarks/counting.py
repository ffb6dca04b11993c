"""Time text to counts beside scikit-learn's CountVectorizer, on all threads and on one, and at two sizes.

python benchmarks/counting.py FILE [--times 10] [--repeats 5]
"""

import argparse
import time
from collections.abc import Callable

import torch
from sklearn.feature_extraction.text import CountVectorizer

from torchtopics.data import Corpus, Lexicon, as_corpus


def best_seconds(work: Callable[[], object], repeats: int) -> float:
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="any file of texts that Corpus.read takes")
    parser.add_argument("--times", type=int, default=10, help="compare all the texts with one in this many")
    parser.add_argument("--repeats", type=int, default=5, help="report the quickest of this many runs")
    args = parser.parse_args()
    corpus = Corpus.read(args.file)
    if corpus.texts is None:
        parser.error(f"{args.file} holds counts, not texts")
    texts, lexicon = list(corpus.texts), Lexicon.of(corpus)

    ours = best_seconds(lambda: as_corpus(texts), args.repeats)
    peer = best_seconds(lambda: CountVectorizer(stop_words="english", min_df=5).fit_transform(texts), args.repeats)
    print(f"{len(texts):,} texts: torchtopics {ours:.2f} s, CountVectorizer {peer:.2f} s, ratio {peer / ours:.1f}")

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    alone = best_seconds(lambda: as_corpus(texts), args.repeats)
    torch.set_num_threads(threads)
    print(f"on one thread {alone:.2f} s, so {threads} threads are {alone / ours:.2f} times as fast")
    print(f"in a model's vocabulary: {best_seconds(lambda: lexicon.corpus(texts), args.repeats):.2f} s")

    # A true subset, since copies of the same texts would bring no new words and flatter the larger run.
    part = best_seconds(lambda: as_corpus(texts[:: args.times]), args.repeats)
    print(f"{args.times} times the texts take {ours / part:.1f} times as long")

    short = [" ".join(words[:150]) for words in map(str.split, texts) if len(words) >= 150][:1000]
    if short:
        each = best_seconds(lambda: [lexicon.corpus([text]) for text in short], 1) / len(short)
        print(f"one new text of 150 words: {each * 1000:.2f} ms")


if __name__ == "__main__":
    main()
