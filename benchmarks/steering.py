"""Seeded topics on 20 Newsgroups.

python benchmarks/steering.py DATA_FOLDER
"""

import sys
import time
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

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


if __name__ == "__main__":
    warnings.simplefilter("ignore", DataWarning)
    path = Path(sys.argv[1], "20newsgroups/20newsgroups.jsonl.gz")
    posts = pd.read_json(path, lines=True, dtype=False)
    seeds(posts, Corpus.read(path))
