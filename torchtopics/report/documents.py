"""Each topic's top documents, found for all topics in one pass over the corpus."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from torchtopics.analysis.documents import highest, proportions
from torchtopics.data import Corpus
from torchtopics.evaluation.words import word_topics
from torchtopics.fitted import Fitted
from torchtopics.models.ranking import top_columns
from torchtopics.report.breakdowns import labels
from torchtopics.report.excerpts import Piece, count_pieces, text_pieces

_MOST_OF_TOPIC, _MOST_OF_ALL = 6, 1500
_SPARE = 3  # times as many candidates, since copies of a document are shown once
_LEAST_QUOTED = 8  # words
_MIXED_TOPICS, _LEAST_MIXED = 4, 0.04


@dataclass(frozen=True)
class TopDocuments:
    rows: list[list[int]]  # for each topic, best first
    leads: np.ndarray  # (K,) the documents in which each topic is the largest


def find_top_documents(fitted: Fitted, corpus: Corpus) -> TopDocuments:
    """The documents that `top_documents` would rank first, without empty ones and copies."""
    n_topics = fitted.n_topics
    n, leads = min(_MOST_OF_TOPIC, max(1, _MOST_OF_ALL // n_topics)), np.zeros(n_topics, np.int64)

    def scores() -> Iterator[np.ndarray]:
        for piece in fitted.pieces(replace(corpus, texts=None)):  # so that no text is copied
            embeddings, filled = fitted.embed(piece), np.diff(piece.counts.indptr) > 0
            leads[:] += np.bincount(embeddings.argmax(1)[filled], minlength=n_topics)
            embeddings[~filled] = -np.inf
            yield np.ascontiguousarray(embeddings.T)

    def are_copies(one: set[Any], other: set[Any]) -> bool:
        # A reply that quotes a post is as good as a copy. Rows of counts may well be alike without being copies.
        shared = len(one & other) if corpus.texts is not None else 0
        return one == other or shared > max(_LEAST_QUOTED, 0.6 * min(len(one), len(other)))

    def distinct(rows: np.ndarray) -> list[int]:
        kept: dict[int, set[tuple[int, float]]] = {}
        for row in rows.tolist():
            span = slice(*corpus.counts.indptr[row : row + 2])
            entries = set(zip(corpus.counts.indices[span].tolist(), corpus.counts.data[span].tolist(), strict=True))
            if not any(are_copies(entries, other) for other in kept.values()):
                kept[row] = entries
            if len(kept) == n:
                break
        return list(kept)

    best, values = highest(scores(), _SPARE * n)
    return TopDocuments([distinct(rows[found > 0]) for rows, found in zip(best, values, strict=True)], leads)


class Cards:
    """What the page shows of the documents at some `rows`.

    That is a document's id, its length, its main topics, its `groups` in the columns that the user named, and with
    `text` an excerpt. `places` gives the number, in the page's own list of words, of each column that is in it.
    """

    def __init__(
        self,
        fitted: Fitted,
        corpus: Corpus,
        rows: Sequence[int],
        groups: pd.DataFrame,
        text: bool,
        places: dict[int, int],
    ) -> None:
        self.fitted, self.texts, self.text, self.places = fitted, corpus.texts, text, places
        self.at = {row: place for place, row in enumerate(rows)}
        shown = replace(corpus, texts=None)[list(rows)]
        self.counts, self.embeddings, self.sizes = shown.counts, fitted.embed(shown), fitted.lengths(shown)
        self.shares = proportions(self.embeddings)
        ids = zip(rows, labels(shown.ids), strict=True)
        self.ids = [f"Row {row}" if label in ("", str(row)) else label for row, label in ids]
        self.groups = {name: labels(values.iloc[list(rows)]) for name, values in groups.items()}

    def card(self, row: int, topic: int, words: Sequence[str]) -> dict[str, Any]:
        """The document at `row`, as one of a `topic` whose best `words` the excerpt should show."""
        at = self.at[row]
        shares = self.shares[at]
        mix = [k for k in top_columns(shares[None], _MIXED_TOPICS)[0].tolist() if shares[k] >= _LEAST_MIXED]
        card = {
            "id": self.ids[at],
            "details": [f"{name}: {values[at]}" for name, values in self.groups.items() if values[at]],
            "size": float(self.sizes[at]),
            "value": float(f"{self.embeddings[at, topic]:.4g}"),
            "mix": [[k, round(float(shares[k]), 3)] for k in (mix if topic in mix else [*mix, topic])],
        }
        if not self.text:
            return card
        if self.texts is None:
            found = count_pieces(self.counts[at], self.fitted.vocabulary, self.fitted.components[topic])
        else:
            found = text_pieces(self.texts[row], words, self.fitted.lexicon)
        return card | {"pieces": self._coloured(found, self.embeddings[at])}

    def _coloured(self, found: list[Piece], embedding: np.ndarray) -> list[Any]:
        """Plain text, or a word's text, its likeliest topic in this document and its place in the page's list."""
        columns = np.array([column for _, column in found if column >= 0], int)
        topics = iter(word_topics(embedding, self.fitted.components, columns).argmax(1).tolist())
        return [text if column < 0 else [text, next(topics), self.places.get(column)] for text, column in found]
