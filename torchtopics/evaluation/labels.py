"""How much embeddings say about documents' known labels."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from torchtopics.analysis.documents import proportions
from torchtopics.data import Corpus
from torchtopics.data.variables import variables
from torchtopics.errors import InputError

_FOLDS = 5
_MAX_LABELS = 1000


def label_codes(corpus: Corpus, rows: np.ndarray, labels: Any) -> np.ndarray:
    """A number for the label of each of `rows`, or -1 for none, from a column's name or a label for each document."""
    if isinstance(labels, str):  # only the rows are read, since the corpus may be larger than memory
        values = variables(corpus[rows], labels, "labels").iloc[:, 0]
    else:
        if np.ndim(labels) != 1 or len(labels) != len(corpus):
            raise InputError(f"labels must name a column, or hold a label for each of the {len(corpus):,} documents.")
        values = variables(corpus, {"labels": labels}, "labels").iloc[rows, 0]
    return pd.factorize(values.astype(str).where(values.notna()))[0]


def without_labels(corpus: Corpus, codes: np.ndarray) -> Corpus:
    """The corpus less the columns that give most of the `codes` away, which a model of columns would read."""
    names = [name for name, values in corpus.columns.items() if name != corpus.id_column and _tells(values, codes)]
    return replace(corpus, _table=corpus.columns.drop(columns=names))


def _tells(values: pd.Series, codes: np.ndarray) -> bool:
    """Whether the commonest label of each value makes under a fifth of the errors that the commonest of all does."""
    known = values.notna().to_numpy() & (codes >= 0)
    pairs = pd.DataFrame({"value": values[known].map(str).to_numpy(), "code": codes[known]})
    if not 0 < 2 * pairs["value"].nunique() <= len(pairs):
        return False
    errors = len(pairs) - pairs.value_counts().groupby(level="value").max().sum()
    return 5 * errors < len(pairs) - pairs["code"].value_counts().max()


def label_scores(embeddings: np.ndarray, codes: np.ndarray) -> dict[str, float]:
    """The NMI of `codes` (documents,) with the largest topics, and a linear classifier's cross-validated accuracy."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import normalized_mutual_info_score
    from sklearn.model_selection import KFold

    sizes = np.unique(codes, return_counts=True)[1]
    if len(codes) < _FOLDS or not 2 <= len(sizes) <= min(_MAX_LABELS, len(codes) / 2):
        raise InputError(
            f"The {len(codes):,} documents with a label and some words have {len(sizes):,} different labels. Scoring "
            f"takes {_FOLDS} documents or more in 2 to {_MAX_LABELS:,} classes, not ids or measurements. "
            "Choose another column."
        )
    # Roots of proportions have about equal variance, so one penalty suits all topics.
    features, predicted = np.sqrt(proportions(embeddings)), np.empty_like(codes)
    features -= features.mean(0)
    for train, test in KFold(_FOLDS, shuffle=True, random_state=0).split(features):
        if np.ptp(codes[train]):
            classifier = LogisticRegression(C=10, max_iter=1000).fit(features[train], codes[train])
            predicted[test] = classifier.predict(features[test])
        else:
            predicted[test] = codes[train][0]
    return {
        "nmi": float(normalized_mutual_info_score(codes, embeddings.argmax(1))),
        "accuracy": float((predicted == codes).mean()),
        "majority_accuracy": float(sizes.max() / len(codes)),
    }
