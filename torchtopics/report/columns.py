"""What a model has learned of its columns, for the page."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from torchtopics.analysis.columns import leads, topic_correlations, topics_by
from torchtopics.data import Corpus
from torchtopics.data.structure import Structure
from torchtopics.errors import InputError
from torchtopics.evaluation.words import top_columns
from torchtopics.fitted import Fitted
from torchtopics.report.breakdowns import groups_of, labels

_WORDS, _MOST_GROUPS, _MOST_LISTS = 8, 24, 4000
_LEAST_RATIO = 1.2  # of a word's chance in a group to its shared one
_PARTNERS, _LEAST_CORRELATION = 5, 0.03


def own_groups(fitted: Fitted, corpus: Corpus, freq: Any, date_format: str | None) -> pd.DataFrame:
    """As `groups_of`, for those of the model's own columns that the corpus has and the page can show."""
    structure, tables = fitted.covariates, [pd.DataFrame()]
    if not isinstance(structure, Structure):
        return groups_of(corpus, (), freq, date_format)
    time = structure.roles.get("time")
    for column in {one.name: one for one in (*structure.columns, *structure.roles.values())}.values():
        own = column.freq if column is time else fitted.arguments["freq"]
        lengths = [freq] if freq else [own, None]  # new data may span too many of the model's periods
        written = date_format or structure.date_format if column.kind == "dates" else None
        for length in lengths if column is time or column.kind == "dates" else [None]:
            with suppress(InputError):
                tables.append(groups_of(corpus, [column.name], length, written, column.kind != "groups"))
                break
    table = pd.concat(tables, axis=1)
    table.attrs["axes"] = {name: cut for one in tables for name, cut in one.attrs.get("axes", {}).items()}
    return table


def wordings(fitted: Fitted) -> list[dict[str, Any]]:
    """For `content` and `time`, the groups' labels, and two lists of words for each topic and group."""
    roles, cards = fitted.roles, []
    for role, column in roles.items():
        if role == "batch":
            continue
        size, kind = len(column.values), "period" if role == "time" else "group"
        most = min(size, _MOST_GROUPS, max(2, _MOST_LISTS // fitted.n_topics))
        spaced, largest = np.linspace(0, size - 1, most).round(), np.sort(np.argsort(column.sizes)[::-1][:most])
        places = (spaced if role == "time" else largest).astype(int).tolist()
        note = f"This topic’s top words in each {kind}, and those that the {kind} uses more than the others do."
        note += f" These are {most} of {size:,}." * (most < size)
        lists = [_word_lists(fitted, own) for own in topics_by(fitted, role, places)]
        names = labels(pd.Series([column.levels[place] for place in places]))
        cards.append({"column": column.name, "note": note, "labels": names, "words": list(zip(*lists, strict=True))})
    return cards


def partners(fitted: Fitted) -> list[list[tuple[int, float]]] | None:
    """For each topic, those that it is most correlated with, if the model has correlations."""
    if not isinstance(fitted.covariates, Structure) or not fitted.covariates.correlated:
        return None
    table = topic_correlations(fitted) - 2 * np.eye(fitted.n_topics)
    return [
        [(k, round(float(row[k]), 2)) for k in best if row[k] >= _LEAST_CORRELATION]
        for row, best in zip(table, top_columns(table, _PARTNERS).tolist(), strict=True)
    ]


def _word_lists(fitted: Fitted, own: np.ndarray) -> list[list[str]]:
    scores = np.where(own > _LEAST_RATIO * fitted.components, leads(own, fitted.components), 0)
    return [
        [", ".join(fitted.vocabulary[v] for v in columns) for columns in (top, more[row[more] > 0])]
        for top, more, row in zip(top_columns(own, _WORDS), top_columns(scores, _WORDS), scores, strict=True)
    ]
