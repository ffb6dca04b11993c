"""Each topic's top documents, found for all topics in one pass over the corpus."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from torchtopics.analysis.documents import highest, proportions
from torchtopics.data import Corpus
from torchtopics.data.covariates import as_part
from torchtopics.evaluation.words import word_topics
from torchtopics.fitted import Fitted
from torchtopics.models.ranking import top_columns
from torchtopics.report.breakdowns import labels, own_values
from torchtopics.report.excerpts import Piece, count_pieces, text_pieces

_MOST_OF_TOPIC, _MOST_OF_ALL = 6, 1500
_SPARE = 3  # times as many candidates, since copies of a document are shown once
_LEAST_QUOTED = 8  # words
_TITLE = re.compile(r"(?i)(?:.*[ _.])?(?:title|headline)|subject|titel|titre|t[ií]tulo|タイトル|見出し|題名|标题")
_KEY = re.compile(r"(?i:.*[ _.-]id|docid|docno|pmid|doi|uuid|url|file(?:_?name)?)|.*[a-z]I[dD]")
_MIXED_TOPICS, _LEAST_MIXED = 4, 0.04


@dataclass(frozen=True)
class TopDocuments:
    rows: list[list[int]]  # for each topic, best first
    leads: np.ndarray  # (K,) the documents in which each topic is the largest


def find_top_documents(fitted: Fitted, corpus: Corpus, n: int = 0) -> TopDocuments:
    """The documents that `top_documents` would rank first, without empty ones and copies.

    Each topic gets `n`, or else as many as the page has room for.
    """
    n_topics = fitted.n_topics
    n, leads = n or min(_MOST_OF_TOPIC, max(1, _MOST_OF_ALL // n_topics)), np.zeros(n_topics, np.int64)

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


def _naming_column(corpus: Corpus) -> Any:
    """For documents whose ids are only numbers: a column of titles, or else one of keys such as `tweet_id`.

    There is none if the user asked for no ids.
    """
    if corpus.ids.dtype.kind not in "iu" or (corpus.layout and corpus.layout.options().get("id_column") == "none"):
        return None
    others = corpus.columns.drop(columns=corpus.id_column)
    titles = (name for name in others if _TITLE.fullmatch(str(name).strip()))
    keys = (name for name in others if _KEY.fullmatch(str(name).strip()))
    # A value that many documents share, such as a job's title or a writer's id, names none of them.
    sources = corpus.ids.nunique()
    return next((name for name in (*titles, *keys) if others[name].astype(str).nunique() > 0.8 * sources), None)


class Cards:
    """What the page shows of the documents at some `rows`.

    That is a document's id, its length, its main topics, its `groups` in the columns that the user named, and with
    `text` a title and an excerpt.
    `places` gives the number, in the page's own list of words, of each column that is in it.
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
        shown = as_part(replace(corpus, texts=None)[list(rows)])
        self.counts, self.embeddings, self.sizes = shown.counts, fitted.embed(shown), fitted.lengths(shown)
        self.shares = proportions(self.embeddings)
        ids = ["" if label == str(row) else label for row, label in zip(rows, labels(shown.ids), strict=True)]
        self.groups = {name: labels(values.iloc[list(rows)]) for name, values in own_values(corpus, groups).items()}
        column = _naming_column(corpus) if text else None
        titles = [""] * len(rows) if column is None else labels(shown.columns[column])
        self.ids = [title.strip() or label or f"Row {row}" for title, label, row in zip(titles, ids, rows, strict=True)]
        if column is not None:
            self.groups = {corpus.id_column: ids} | self.groups
        if text and "passage" in shown.columns:  # or a source's passages would look alike
            self.groups |= {"passage": labels(shown.columns["passage"])}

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
