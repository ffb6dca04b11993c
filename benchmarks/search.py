"""How often topics come back, how far LDA and Gamma-Poisson agree, and what a model of one's own costs.

python benchmarks/search.py DATA_FOLDER [--parts recurrence agreement own]
"""

import inspect
import re
import warnings
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from common import parts_parser, read_split, timed
from scipy.optimize import linear_sum_assignment
from sklearn.metrics.pairwise import cosine_similarity

from torchtopics import LDA, Corpus, GammaPoisson

CASES = [("20newsgroups", 50), ("ap", 30), ("imdb", 30), ("livedoor", 30)]
EXAMPLES = Path(__file__).parents[1] / "docs" / "adding-a-model.md"


def shared(first: LDA, second: LDA) -> float:
    """The part of the topics that, paired one to one, have a cosine over 0.8."""
    cosines = cosine_similarity(first.components_, second.components_)
    return float((cosines[linear_sum_assignment(cosines, maximize=True)] > 0.8).mean())


def recurrence(data: Path) -> None:
    """Each of three fits has its own seed, and its own 95% of the documents."""
    for name, n_topics in CASES:
        counts = read_split(data, name).train
        parts = [np.random.default_rng(s).permutation(counts.shape[0])[: counts.shape[0] * 19 // 20] for s in range(3)]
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


if __name__ == "__main__":
    parts = {part.__name__: part for part in (recurrence, agreement, own)}
    arguments = parts_parser(__doc__, parts).parse_args()
    warnings.simplefilter("ignore")
    for part in arguments.parts:
        parts[part](arguments.data)
