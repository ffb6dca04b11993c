"""Whether topic_effects finds a planted effect, covers it, and rejects random columns one time in twenty.

planted  Corpora drawn and fitted anew. One topic has 10% of one group and 25% of the other.
real     Random columns on real text.
"""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse
from common import FILES, parts_parser
from scipy.optimize import linear_sum_assignment

from torchtopics import LDA, Corpus, DataWarning, GammaPoisson

# Documents, their mean length, K, and the number of words.
CORPORA = {
    "1,000 x 8": (1000, 8, 5, 300),
    "5,000 x 8": (5000, 8, 10, 1000),
    "300 x 100": (300, 100, 5, 500),
    "2,000 x 100": (2000, 100, 10, 1000),
}
RANDOM = "coin + die + bs(day, df=6)"
FORMULA = f"group + {RANDOM}"
MODELS = {
    "LDA": (LDA, None),
    "LDA with prevalence": (LDA, FORMULA),
    "Gamma-Poisson": (GammaPoisson, None),
    "Gamma-Poisson with prevalence": (GammaPoisson, FORMULA),
}


def random_columns(rng, sources):
    size = sources.max() + 1
    columns = {"coin": rng.integers(2, size=size), "die": rng.choice(list("abcdef"), size), "day": rng.random(size)}
    return pd.DataFrame(columns).iloc[sources].reset_index(drop=True)


def rejected(table):
    """The part of the topics for which each random term is rejected."""
    terms = {"coin": "coin", "die": "factor", "bs(day, df=6)": "spline"}
    return (table["p_joint"] < 0.05).groupby(table["covariate"].map(terms)).mean().to_dict()


def trial(corpus_name, model_name, seed):
    """One corpus and one fit. Gamma-Poisson's documents vary in length as that model has it."""
    (n_docs, length, n_topics, n_words), (kind, prevalence) = CORPORA[corpus_name], MODELS[model_name]
    rng, groups = np.random.default_rng([seed, list(MODELS).index(model_name)]), np.arange(n_docs) % 2
    topics = rng.dirichlet(np.full(n_words, 0.1), n_topics)
    means = np.array([[share, *[(1 - share) / (n_topics - 1)] * (n_topics - 1)] for share in (0.10, 0.25)])
    scores = rng.gamma(2 * means[groups]) + 1e-30
    lengths = rng.poisson(scores.sum(1) * length / 2) if kind is GammaPoisson else length
    counts = scipy.sparse.csr_matrix(rng.multinomial(lengths, scores / scores.sum(1, keepdims=True) @ topics))
    corpus = Corpus.from_counts(counts, columns=random_columns(rng, np.arange(n_docs)).assign(group=groups))
    model = kind(n_topics, prevalence=prevalence, random_state=seed).fit(corpus)
    order = linear_sum_assignment(np.sqrt(topics) @ np.sqrt(model.components_).T, maximize=True)[1]

    def covers(rows, truth):
        return (rows["low"].to_numpy()[order] < truth) & (truth < rows["high"].to_numpy()[order])

    table, plain = (model.topic_effects(corpus, FORMULA, as_fitted=given) for given in (False, True))
    shares, gaps = model.topic_effects(corpus, FORMULA, over={"group": 1}), means[1] - means[0]
    return {
        "estimate": table["estimate"][order[0]],
        "covered": covers(table, gaps)[0],
        "others": covers(table, gaps)[1:].mean(),
        "shares": covers(shares, means[1]).mean(),
        **rejected(table),
        "as fitted": plain["estimate"][order[0]],
        "its cover": covers(plain, gaps)[0],
    }


def planted(arguments):
    trials = {
        (corpus, model): pd.DataFrame([trial(corpus, model, seed) for seed in range(arguments.repeats)]).mean()
        for corpus in CORPORA
        for model in MODELS
    }
    print((100 * pd.DataFrame(trials).T).round(1).to_string())


def rejections(title, model, corpus, repeats, refit=False, **options):
    """Give the sources random columns, many times. To `refit` is to fit anew each time, with them in the prior."""
    rng, sources, found = np.random.default_rng(0), pd.factorize(corpus.ids)[0], []
    for _ in range(repeats):
        columns = random_columns(rng, sources).assign(source=sources)
        labelled = Corpus.from_counts(corpus.counts, corpus.vocabulary, columns)
        if refit:
            model = LDA(model.n_topics, prevalence=RANDOM, random_state=len(found)).fit(labelled)
        table = model.topic_effects(labelled, RANDOM, **{"cluster": "source"} | options)
        corrected = (table["p_joint_adjusted"] < 0.05).groupby(table["covariate"]).any().mean()
        found.append(rejected(table) | {"any, corrected": corrected})
    print(f"{title:52}", *(f"{name} {rate:5.1%}" for name, rate in pd.DataFrame(found).mean().items()), sep="  ")


def real(arguments):
    posts, repeats = pd.read_json(arguments.data / FILES["20newsgroups"], lines=True, dtype=False), arguments.repeats
    titles = pd.read_json(arguments.data / FILES["stackoverflow"], lines=True, dtype=False)
    long = posts[posts["text"].str.len().between(5_000, 20_000)]
    with tempfile.TemporaryDirectory() as folder:
        for title, frame, size, options in (
            ("1,000 posts", posts, 1000, {}),
            ("2,000 titles", titles, 2000, {}),
            ("150 long posts in passages", long, 150, {"passage_words": 100}),
        ):
            frame.sample(size, random_state=0).to_parquet(path := Path(folder, f"{size}.parquet"))
            corpus = Corpus.read(path, **options)
            model = LDA(20, random_state=0).fit(corpus)
            rejections(title, model, corpus, repeats)
            if options:
                rejections("  with the passages taken as independent", model, corpus, repeats, cluster=False)
            else:
                rejections("  fitted anew with the columns in the prior", model, corpus, repeats // 4, refit=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", DataWarning)
    parts = {"planted": planted, "real": real}
    parser = parts_parser(__doc__, parts)
    parser.add_argument("--repeats", type=int, default=100)
    arguments = parser.parse_args()
    for part in arguments.parts:
        parts[part](arguments)
