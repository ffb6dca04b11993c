"""The whole family of models on one corpus."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import pandas as pd

import torchtopics
from torchtopics.errors import InputError
from torchtopics.estimators import checks
from torchtopics.evaluation.comparison import compare_on_split
from torchtopics.inference.labels import sorted_classes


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
        models = [name for name in torchtopics.MODELS if labels is not None or name != "naive-bayes"]
    if not models or not set(models) <= torchtopics.MODELS.keys():
        raise InputError(f"models must be a list of some of these: {', '.join(torchtopics.MODELS)}.")
    if "naive-bayes" in models:
        sorted_classes(labels, arguments.get("unlabelled"))  # fail now, not after the other fits
    checks.positive_number("effort", arguments.get("effort", 1))
    seed, estimators, unused = checks.seed_of(random_state), {}, set(arguments)
    for name in models:
        kind = getattr(torchtopics, torchtopics.MODELS[name])
        names = {field.name for field in fields(kind)} - ({"topic_word_prior"} if name == "plsa" else set())
        estimators[name] = kind(n_topics, random_state=seed, **{key: arguments[key] for key in names & set(arguments)})
        unused -= names
    if unused:
        raise InputError(f"{min(unused)} applies to none of these models: {', '.join(models)}. Leave it out.")
    return compare_on_split(estimators, estimators[models[0]]._training_corpus(data), labels, seed, progress)
