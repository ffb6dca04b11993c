"""Several models on one split: their sizes, times, convergence and held-out perplexity."""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from tqdm import tqdm

from torchtopics.data import Corpus
from torchtopics.errors import InputError
from torchtopics.evaluation.selection import split_rows
from torchtopics.models.base import TopicModel
from torchtopics.models.pachinko import PachinkoModel
from torchtopics.models.plsa import PLSAModel
from torchtopics.models.unigram_mixture import UnigramMixtureModel

SETTLED = 0.02  # the most that twice the steps may lower a converged model's perplexity by


def count_parameters(module: TopicModel, n_documents: int) -> int:
    """The free numbers in the topics and the learned priors. PLSA has each training document's proportions too."""
    n_topics = module.topics.n_topics
    names = {*module.per_topic, *(["super_topic_prior"] if isinstance(module, PachinkoModel) else [])} - module.fixed
    priors = sum(module.get_buffer(name).numel() for name in names)
    if isinstance(module, UnigramMixtureModel):
        priors -= len(names)  # the topics' chances sum to 1
    proportions = n_documents * (n_topics - 1) if isinstance(module, PLSAModel) else 0
    return n_topics * (module.topics.n_words - 1) + priors + proportions


def compare_on_split(
    models: Mapping[str, Any], corpus: Corpus, labels: Any, seed: int, progress: bool = False
) -> pd.DataFrame:
    """Fit a copy of each estimator to one part of `corpus`, and score it on the rest. Returns a row for each name.

    Training follows a fixed schedule, and its ELBO is too noisy to show whether it has levelled off. So each model is
    also fitted with twice the effort, and `doubled` is the relative change in its perplexity.
    """
    if labels is not None and len(labels) != len(corpus):
        raise InputError(f"There are {len(labels):,} labels for {len(corpus):,} documents. Give one for each.")
    train_rows, test_rows = split_rows(corpus, seed)
    train, test = corpus[train_rows], corpus[test_rows]
    known = None if labels is None else np.asarray(labels, object)[train_rows]
    rows = {}
    for name, template in tqdm(models.items(), unit="model", disable=not progress, leave=False):
        # The longer fit goes first, so that the timed one compiles and imports nothing.
        longer = clone(template).set_params(effort=2 * template.effort).fit(train, known).perplexity(test)
        began = time.perf_counter()
        model = clone(template).fit(train, known)
        seconds, perplexity = time.perf_counter() - began, model.perplexity(test)
        rows[name] = {
            "topics": len(model.components_),
            "parameters": count_parameters(model.module_, len(train)),
            "seconds": seconds,
            "steps": int(model.history_.index[-1]),
            "doubled": longer / perplexity - 1,
            "converged": longer >= (1 - SETTLED) * perplexity,
            "perplexity": perplexity,
        }
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")
    table.attrs = {"training_documents": len(train), "test_documents": len(test)}
    return table
