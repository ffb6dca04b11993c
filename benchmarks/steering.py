"""Seeded topics on 20 Newsgroups, and the error rates of the tests of effects.

python benchmarks/steering.py DATA_FOLDER
"""

import sys
import tempfile
import time
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse

from torchtopics import LDA, Corpus, DataWarning, GammaPoisson
from torchtopics.evaluation.selection import split

SEEDS = {
    "sci.space": ["space", "nasa", "orbit"],
    "rec.sport.hockey": ["hockey", "nhl", "playoffs"],
    "sci.med": ["doctor", "disease", "patients"],
    "rec.motorcycles": ["bike", "motorcycle", "ride"],
    "sci.crypt": ["encryption", "clipper", "key"],
}
RARE_SEEDS = {
    "sci.space": ["comet", "astronaut", "lunar"],
    "rec.sport.hockey": ["puck", "goalie", "penalty"],
    "sci.med": ["symptoms", "diagnosis", "infection"],
    "rec.motorcycles": ["helmet", "harley", "yamaha"],
    "sci.crypt": ["cipher", "wiretap", "escrow"],
}
ABSENT = {"cooking": ["recipe", "oven", "cooking"], "weather": ["rain", "snow", "storm"]}
N_LABELLINGS = 100


def seeded(title, model, corpus):
    """Fit, and print how many groups use their own topic most, and the sizes of the themes that the corpus lacks."""
    began = time.perf_counter()
    model.fit(corpus)
    seconds = time.perf_counter() - began
    leading = model.topic_shares(corpus, "label").sort_values("share").groupby("label")["name"].last()
    absent = [
        f"{name} {share:.2%}"
        for name, share in zip(model.topic_names, model.token_shares_, strict=True)
        if name in ABSENT
    ]
    print(f"{title:44} {sum(leading[name] == name for name in SEEDS)} of 5 lead  {seconds:4.1f} s", *absent, sep="  ")
    return model


def seeds(posts, corpus):
    train, test = split(corpus)
    for kind, n_topics in ((LDA, 20), (LDA, 50), (GammaPoisson, 20)):
        # One fit's perplexity varies by a percent or two with its start, so compare the means of three.
        fits = [kind(n_topics, seed_words=SEEDS, random_state=seed) for seed in range(3)]
        ours = [seeded(f"{kind.__name__}, K = {n_topics}", model, train).perplexity(test) for model in fits]
        theirs = [model.set_params(seed_words=None).fit(train).perplexity(test) for model in fits]
        print(f"  perplexity {np.round(ours)}, unseeded {np.round(theirs)}: {np.mean(ours) / np.mean(theirs) - 1:+.2%}")

    model = LDA(20, seed_words=RARE_SEEDS | ABSENT, random_state=0)
    seeded("Rare seeds", model, train)
    seeded(
        "300 posts of the five groups, K = 10",
        LDA(10, seed_words=SEEDS | ABSENT, random_state=0),
        posts[posts["label"].isin(SEEDS)].sample(300, random_state=0),
    )
    rng = np.random.default_rng(0)
    large = replace(corpus, texts=None)[rng.integers(len(corpus), size=300_000)]
    large.counts.data[:] = rng.binomial(large.counts.data.astype(int), 0.4)
    large.counts.eliminate_zeros()
    seeded(
        "300,000 thinned copies of posts, K = 20",
        model.set_params(seed_words=SEEDS | ABSENT),
        large,
    )


def rejections(title, model, corpus, part=0.5, **options):
    """Give a part of the sources a label at random, many times."""
    rng, sources = np.random.default_rng(0), pd.factorize(corpus.ids)[0]
    labellings = (rng.permutation(sources.max() + 1)[sources] < part * sources.max() for _ in range(N_LABELLINGS))
    # Bonferroni's correction finds something in a table just when Holm's does, and is far quicker in statsmodels.
    tables = [model.topic_effects(corpus, labels, correction="bonferroni", **options) for labels in labellings]
    corrected = np.mean([table["significant"].any() for table in tables])
    single = np.mean([table["p_value"] < 0.05 for table in tables])
    print(f"{title:58} {single:5.1%} of tests reject; corrected, {corrected:.1%} of tables")


def false_positives(posts):
    sample = posts.sample(1000, random_state=0)
    long = posts[posts["text"].str.len().between(5_000, 20_000)].sample(150, random_state=0)
    with tempfile.TemporaryDirectory() as folder:
        for frame, name in ((sample, "sample.parquet"), (long, "long.parquet")):
            frame.to_parquet(Path(folder, name))
        documents = Corpus.read(Path(folder, "sample.parquet"))
        passages = Corpus.read(Path(folder, "long.parquet"), passage_words=100)
    model = LDA(20, random_state=0).fit(documents)
    rejections("1,000 documents, in halves", model, documents)
    rejections("1,000 documents, a twentieth against the rest", model, documents, 0.05)
    model.fit(passages)
    rejections(f"150 sources in {len(passages):,} passages, in halves", model, passages)
    rejections("  a fifth against the rest", model, passages, 0.2)
    rejections("  in halves, with the passages taken as independent", model, passages, cluster=False)


def planted(length):
    """Ten topics, of which the first has 10% in one group of 500 documents and 15% in another."""
    found, estimates, errors = 0, [], []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        topics = rng.dirichlet(np.full(1000, 0.05), 10)
        means = np.array([[share, *[(1 - share) / 9] * 9] for share in (0.10, 0.15)])
        shares = np.concatenate([rng.dirichlet(3 * mean, 500) for mean in means])
        counts = scipy.sparse.csr_matrix(rng.multinomial(length, shares @ topics))
        model = LDA(10, random_state=seed).fit(counts)
        row = model.topic_effects(counts, np.repeat(["a", "b"], 500)).iloc[(model.components_ @ topics[0]).argmax()]
        found, estimates = found + row["significant"], [*estimates, 100 * row["estimate"]]
        errors.append(100 * abs(row["estimate"] - shares[500:, 0].mean() + shares[:500, 0].mean()))
    print(
        f"5 points planted, {length} tokens a document: found in {found} of 10, estimated at {np.mean(estimates):.1f}, "
        f"and at most {max(errors):.1f} from the difference that was drawn"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", DataWarning)
    path = Path(sys.argv[1], "20newsgroups/20newsgroups.jsonl.gz")
    posts = pd.read_json(path, lines=True, dtype=False)
    seeds(posts, Corpus.read(path))
    false_positives(posts)
    for length in (200, 50):
        planted(length)
