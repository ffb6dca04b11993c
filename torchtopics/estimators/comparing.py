"""Comparing models: the whole family on one split, and the topics of two."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from tqdm import tqdm

from torchtopics.analysis import matching
from torchtopics.data import Corpus
from torchtopics.errors import InputError, positive_number
from torchtopics.estimators.estimator import TopicEstimator
from torchtopics.estimators.family import ESTIMATORS
from torchtopics.evaluation.selection import split_rows
from torchtopics.inference.labels import sorted_classes
from torchtopics.models.randomness import seed_of
from torchtopics.ops import fork_safe

_LEAST_EFFORT = 0.02  # below it, twice the effort may be no more steps
SETTLED = 0.02  # the most that twice the steps may lower a converged model's perplexity by


@fork_safe()
def compare(
    data: Any,
    n_topics: int = 20,
    labels: Any = None,
    *,
    models: Sequence[str] | None = None,
    random_state: Any = 0,
    progress: bool = False,
    **arguments: Any,
) -> pd.DataFrame:
    """Fit several models on one split of `data`, which is anything that `fit` takes.

    Args:
        labels: One for each document, for naive Bayes. Only the training documents' are used.
        models: Names from `torchtopics.MODELS`. By default all, less naive Bayes if there are no labels.
        arguments: The estimators' own. Each goes to the models that have it.

    Returns:
        A row for each model: `topics`, `parameters`, `seconds`, `steps`, held-out `perplexity`, its relative change
        when the steps are `doubled`, and whether by that measure the fit had `converged`.
    """
    if models is None:
        models = [name for name in ESTIMATORS if labels is not None or name != "naive-bayes"]
    if not models or not set(models) <= ESTIMATORS.keys():
        raise InputError(f"models must be a list of some of these: {', '.join(ESTIMATORS)}.")
    if "naive-bayes" in models:
        sorted_classes(labels, arguments.get("unlabelled"))  # fail now, not after the other fits
    positive_number("effort", arguments.get("effort", 1))
    seed, estimators, unused = seed_of(random_state), {}, set(arguments)
    for name in models:
        kind = ESTIMATORS[name]
        names = {field.name for field in fields(kind)} - (
            set() if kind.module_class.has_word_prior else {"topic_word_prior"}
        )
        estimators[name] = kind(n_topics, random_state=seed, **{key: arguments[key] for key in names & set(arguments)})
        unused -= names
    if unused:
        raise InputError(f"{min(unused)} applies to none of these models: {', '.join(models)}. Leave it out.")
    return compare_on_split(estimators, estimators[models[0]].training_corpus(data), labels, seed, progress)


def compare_on_split(
    models: Mapping[str, TopicEstimator], corpus: Corpus, labels: Any, seed: int, progress: bool = False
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
        longer = (
            clone(template)
            .set_params(effort=max(2 * template.effort, _LEAST_EFFORT))
            .fit(train, known)
            .perplexity(test)
        )
        began = time.perf_counter()
        model = clone(template).fit(train, known)
        seconds, perplexity = time.perf_counter() - began, model.perplexity(test)
        rows[name] = {
            "topics": len(model.components_),
            "parameters": model.module_.count_parameters(len(train)),
            "seconds": seconds,
            "steps": int(model.history_.index[-1]),
            "doubled": longer / perplexity - 1,
            "converged": longer >= (1 - SETTLED) * perplexity,
            "perplexity": perplexity,
        }
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")
    table.attrs = {"training_documents": len(train), "test_documents": len(test)}
    return table


@fork_safe()
def match_topics(a: TopicEstimator, b: TopicEstimator) -> pd.DataFrame:
    """Pair the topics of two fitted models, one to one, for the greatest total similarity.

    Similarity is the cosine of two topics' word probabilities. Words are matched by spelling, and a word that one
    vocabulary lacks has no probability there.

    Returns:
        A row for each topic of `a`, in order, and then for each of `b` that is left over: `topic_a`, `name_a`,
        `topic_b`, `name_b`, `similarity`, and `shared_words`, which are among the ten top words of both. A topic with
        no partner has missing values for it.
    """
    if not all(isinstance(model, TopicEstimator) and hasattr(model, "record_") for model in (a, b)):
        raise InputError("match_topics takes two fitted topic models. Fit them, or open saved ones with load.")
    return matching.match_topics(a.record, b.record)
