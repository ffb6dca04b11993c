"""What a model has learned of the documents' columns: each group's wording, the topics' correlations, and labels."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch

from torchtopics.data import Corpus
from torchtopics.data.covariates import note_gaps
from torchtopics.data.structure import Column, Structure
from torchtopics.errors import InputError, whole_number
from torchtopics.evaluation.words import top_columns
from torchtopics.fitted import Fitted, warn_of_empty
from torchtopics.formats.columns import require_column, unique_names
from torchtopics.inference.predicting import blended, log_factors
from torchtopics.ops import Counts, kernel_threads


def components_for(fitted: Fitted, value: Any) -> np.ndarray:
    """(K, V) the topics as one group or period words them. A date or a number goes to the period that holds it.

    For a model with both `content` and `time`, or for a batch, pass a mapping such as {"party": "A", "year": 1990}.
    """
    return _topics_of_cell(fitted, _worded(fitted).cell(value))


def covariates_for(fitted: Fitted, data: Any) -> torch.Tensor | None:
    """(documents, P) their columns as `encoder` and `pyro_model` take them, or None if the model takes none."""
    corpus = fitted.corpus(data)
    read = fitted.documents(corpus).covariates
    return read and torch.as_tensor(read(np.arange(len(corpus))), device=fitted.module.device)


def top_words_by(fitted: Fitted, column: str | None = None, n: int = 10, topics: Any = None) -> pd.DataFrame:
    """Each topic's `n` most probable words in each group of `content`, or in each period of `time`.

    Returns:
        A row for each topic and group: `topic`, `name`, the column, its training `documents`, and a list of `words`.
    """
    structure, n = _worded(fitted), whole_number("n", n, 1)
    role, own = structure.role(column)
    numbers, rows = fitted.topic_numbers(topics, range(fitted.n_topics)), []
    for level, size, chances in zip(own.levels, own.sizes, topics_by(fitted, role), strict=True):
        for k, best in zip(numbers, top_columns(chances[numbers], n), strict=True):
            rows.append((k, fitted.topic_names[k], level, size, [fitted.vocabulary[v] for v in best]))
    names = [
        "topic",
        "name",
        unique_names([own.name], ["topic", "name", "documents", "words"])[0],
        "documents",
        "words",
    ]
    return pd.DataFrame(rows, columns=names).sort_values("topic", kind="stable", ignore_index=True)


def contrast_words(fitted: Fitted, first: Any, second: Any, n: int = 10, topics: Any = None) -> pd.DataFrame:
    """The `n` words of each topic that most tell each of two groups, or periods, from the other.

    A word's `score` is its part in the symmetric Kullback-Leibler divergence between the two wordings, so it is high
    if the word is both common and much commoner on one side. `first` and `second` are as in `components_for`.

    Returns:
        A row a word: `topic`, `name`, the side that it `favours`, `word`, its chances `first` and `second`, `score`.
    """
    one, other, n = components_for(fitted, first), components_for(fitted, second), whole_number("n", n, 1)
    rows = []
    for k in fitted.topic_numbers(topics, range(fitted.n_topics)):
        for side, scores in ((first, leads(one[k], other[k])), (second, leads(other[k], one[k]))):
            rows += [
                (k, fitted.topic_names[k], side, fitted.vocabulary[v], one[k, v], other[k, v], scores[v])
                for v in top_columns(scores[None], n)[0]
                if scores[v] > 1e-7
            ]
    return pd.DataFrame(rows, columns=["topic", "name", "favours", "word", "first", "second", "score"])


def leads(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The scores of `contrast_words`, which are negative for the words that the `other` favours."""
    return (one - other) * np.abs(np.log(one / other))


def topics_by(fitted: Fitted, role: str, places: Iterable[int] | None = None) -> Iterator[np.ndarray]:
    """(K, V) the topics of each group or period of a role, or of those at some `places`."""
    roles = _worded(fitted).roles
    for place in range(len(roles[role].values)) if places is None else places:
        yield _topics_of_cell(fitted, [place if one == role else -1 for one in roles])


def own_topics(fitted: Fitted, corpus: Corpus) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rows of a counted corpus that share a wording, and their topics (K, V)."""
    structure = fitted.covariates
    if not isinstance(structure, Structure) or not structure.roles:
        yield np.arange(len(corpus)), fitted.components
        return
    cells, places = np.unique(structure.places(corpus), axis=0, return_inverse=True)
    for place, cell in enumerate(cells.tolist()):
        yield np.flatnonzero(places == place), _topics_of_cell(fitted, cell)


def wording_of(fitted: Fitted, topic: int | str, words: Any, column: str | None, n: int) -> tuple[str, pd.DataFrame]:
    """A column's role, and a topic's chance of some words (columns) in its periods or largest groups (rows).

    With no `words`, they are the `n` whose chances differ most.
    """
    k, (role, own) = fitted.topic_number(topic), _worded(fitted).role(column)
    places = np.sort(np.argsort(own.sizes)[::-1][: None if role == "time" else 10]).tolist()
    chances = np.array([topics[k] for topics in topics_by(fitted, role, places)])
    if words is None:
        best = top_columns(leads(chances.max(0), chances.min(0))[None], whole_number("n", n, 1, 100))[0]
        columns = best[np.argsort((chances[:, best] / chances[:, best].sum(0)).T @ np.arange(len(chances)))].tolist()
    else:
        known, words = (
            {word: v for v, word in enumerate(fitted.vocabulary)},
            [words] if isinstance(words, str) else words,
        )
        if lacking := [word for word in words if word not in known]:
            raise InputError(f"The model has no word {lacking[0]!r}. Choose among its vocabulary_.")
        columns = [known[word] for word in words]
    names = [fitted.vocabulary[v] for v in columns]
    return role, pd.DataFrame(chances[:, columns], pd.Index(own.levels, name=own.name)[places], names)


@torch.no_grad()
def _topics_of_cell(fitted: Fitted, cell: list[int]) -> np.ndarray:
    module: Any = fitted.module
    with kernel_threads():
        own = module.structure.wording.of_cell(module.topics, torch.tensor(cell, device=module.device))
        return torch.nn.functional.normalize(own * module.topics.mean(), 1).numpy(force=True)


@torch.no_grad()
def topic_correlations(fitted: Fitted) -> np.ndarray:
    """(K, K) the correlations of the topics' proportions under the prior, beyond what the columns explain."""
    if not isinstance(fitted.covariates, Structure) or not fitted.covariates.correlated:
        raise AttributeError("Only a model that is fitted with correlated=True has topic_correlations_.")
    module: Any = fitted.module
    prior = module.shared_prior()
    with kernel_threads():
        return module.structure.prevalence.correlations(prior.mean(), prior.shape.sum()).numpy(force=True)


def classes(fitted: Fitted, column: str | None = None) -> np.ndarray:
    """The labels of `predict`, in the order of `predict_proba`."""
    return np.array(_labels(fitted, column)[1].values, object if column else None)


def predict_proba(fitted: Fitted, data: Any, column: str | None = None) -> np.ndarray:
    """(documents, labels) the chance of each group of a column of `prevalence`, given a document's words.

    It is Bayes's rule on each group's usual topics and on its chance given the formula's other columns, which are read
    from `data`. It is calibrated on the validation documents. The columns are in the order of `classes_`.

    Args:
        column: Needed only if the formula has several columns of groups.
    """
    structure, labels = _labels(fitted, column)
    corpus = fitted.corpus(data)
    values, done = structure.values(corpus), 0
    values[:, structure.columns.index(labels)] = 0
    note_gaps(structure.prior_gaps(corpus, values), len(corpus))
    warn_of_empty(corpus.counts)

    def chances(batch: Counts) -> torch.Tensor:
        nonlocal done
        own, done = values[done : done + len(batch)], done + len(batch)
        groups = np.broadcast_to(np.arange(len(labels.sizes)), (len(own), len(labels.sizes)))
        before, logs = log_factors(fitted.module, structure, labels, batch, own, groups)
        return (before + labels.sharpness * blended(logs, labels.exact_part)).softmax(1)

    return fitted.by_batch(corpus, chances, "population").reshape(len(corpus), len(labels.values))


def predict(fitted: Fitted, data: Any, column: str | None = None) -> np.ndarray:
    """(documents,) the likeliest group of a column of `prevalence`. See `predict_proba`."""
    return classes(fitted, column)[predict_proba(fitted, data, column).argmax(1)]


def _labels(fitted: Fitted, name: str | None) -> tuple[Structure, Column]:
    structure = fitted.covariates
    if not isinstance(structure, Structure) or not (
        groups := {one.name: one for one in structure.columns if one.kind == "groups"}
    ):
        raise InputError(
            'Only a model whose prevalence has a column of groups can predict. Fit it with prevalence="label", or '
            '"C(label)" if the labels are numbers.'
        )
    if name is None and len(groups) > 1:
        raise InputError(f"Say which of {', '.join(groups)} to predict, as column=.")
    return structure, groups[require_column(list(groups), name or next(iter(groups)), "predict")]


def _worded(fitted: Fitted) -> Structure:
    if not isinstance(fitted.covariates, Structure) or not fitted.covariates.roles:
        raise InputError("This model words its topics in one way. Fit it with content, time or batch.")
    return fitted.covariates
