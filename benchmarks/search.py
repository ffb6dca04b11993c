"""How often topics come back, how far LDA and Gamma-Poisson agree, and what a model of one's own costs.

python benchmarks/search.py DATA_FOLDER [--parts recurrence agreement own families]
"""

import inspect
import re
import warnings
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import torch
from common import parts_parser, read_split, timed
from scipy.optimize import linear_sum_assignment
from sklearn.metrics.pairwise import cosine_similarity

from torchtopics import LDA, Corpus, GammaPoisson
from torchtopics.models.distributions import LogisticNormal, SparseMultinomial
from torchtopics.models.lda import LDAModel

CASES = [("20newsgroups", 50), ("ap", 30), ("imdb", 30), ("livedoor", 30)]
EXAMPLES = Path(__file__).parents[1] / "docs" / "adding-a-model.md"


def shared(first: LDA, second: LDA) -> float:
    """The part of the topics that, paired one to one, have a cosine over 0.8."""
    cosines = cosine_similarity(first.components_, second.components_)
    return float((cosines[linear_sum_assignment(cosines, maximize=True)] > 0.8).mean())


def recurrence(data: Path) -> None:
    """Each of six fits has its own seed, and its own 95% of the documents."""
    for name, n_topics in CASES:
        counts = read_split(data, name).train
        parts = [np.random.default_rng(s).permutation(counts.shape[0])[: counts.shape[0] * 19 // 20] for s in range(6)]
        for effort in (0.2, 1, 5):
            fits = [LDA(n_topics, effort=effort, random_state=s).fit(counts[rows]) for s, rows in enumerate(parts)]
            found = np.mean([shared(*pair) for pair in combinations(fits, 2)])
            foreseen = np.mean([fit.topic_recurrence_ for fit in fits])
            print(f"{name}, K = {n_topics}, effort {effort}: {found:.2f} recur, {foreseen:.2f} foreseen", flush=True)


def agreement(data: Path) -> None:
    for name, n_topics in CASES[:2]:
        counts = read_split(data, name).train
        first, other = (LDA(n_topics, random_state=seed).fit(counts) for seed in (0, 1))
        same, apart = (shared(first, GammaPoisson(n_topics, random_state=seed).fit(counts)) for seed in (0, 1))
        print(
            f"{name}: Gamma-Poisson {same:.2f}, from another seed {apart:.2f}; LDA from it {shared(first, other):.2f}"
        )


def own(data: Path) -> None:
    """The manual's examples, with the newsgroup as their column."""
    names: dict = {}
    first, *others = re.findall(r"^```python\n(.*?)^```", EXAMPLES.read_text(), re.S | re.M)
    imports = re.findall(r"^(?:import|from) .*", first, re.M)
    exec("\n".join([*imports, *(block for block in others if block.startswith("class "))]), names)
    split = read_split(data, "20newsgroups")
    corpus = Corpus.from_counts(split.train, columns=pd.DataFrame({"group": split.labels}))
    for kind in (kind for kind in names.values() if isinstance(kind, type) and issubclass(kind, LDA)):
        reads = "covariates" in inspect.signature(kind.module_class.model).parameters
        model = kind(50, random_state=0, covariates=["group"] if reads and kind is not LDA else None)
        seconds = timed(lambda model=model: model.fit(corpus), 3)[1]
        print(f"{kind.__name__}: {seconds:.2f} s", flush=True)


def unguided(family) -> type[LDA]:
    """LDA whose proportions have a `family` of one learned spread for each topic, and no guide of their own."""

    class Model(LDAModel):
        def __init__(self, n_topics, n_words):
            super().__init__(n_topics, n_words)
            self.log_spread = torch.nn.Parameter(torch.zeros(n_topics))

        def model(self, counts=None, lengths=None):
            topics = self.topics.model()
            with pyro.plate("documents", len(lengths)):
                doc_topics = pyro.sample("doc_topics", family(self.log_spread.exp()))
                return pyro.sample("counts", SparseMultinomial(lengths, doc_topics, topics), obs=counts)

    return type("Unguided", (LDA,), {"module_class": Model})


def families(data: Path) -> None:
    """What is learned of a planted spread, on 2,000 documents of 120 words and 20 topics, and the time on posts."""

    def normal(scale):
        return LogisticNormal(0 * scale, scale)

    def mixture(shape):
        return dist.MixtureSameFamily(dist.Categorical(torch.ones(1)), dist.Dirichlet(shape[None]))

    rng = np.random.default_rng(0)
    phi = rng.dirichlet(np.full(400, 0.05), 20)
    for family, spreads in (normal, (0.7, 1.5, 3.0)), (mixture, (0.05, 0.2, 1.0)):
        for spread in spreads:
            torch.manual_seed(0)
            rates = family(torch.full((20,), spread)).sample((2000,)).numpy() @ phi
            model = unguided(family)(20, random_state=0).fit(rng.multinomial(120, rates / rates.sum(1, keepdims=True)))
            print(f"{family.__name__}: {spread} gives {model.module_.log_spread.exp().median():.2f}", flush=True)
    counts = read_split(data, "20newsgroups").train
    ours, plain = (
        timed(lambda kind=kind: kind(50, random_state=0).fit(counts), 3)[1] for kind in (unguided(normal), LDA)
    )
    print(f"with no guide: {ours:.2f} s, and LDA {plain:.2f} s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (recurrence, agreement, own, families)}
    arguments = parts_parser(__doc__, parts).parse_args()
    warnings.simplefilter("ignore")
    for part in arguments.parts:
        parts[part](arguments.data)
