"""Which documents belong to a topic, and which are alike. `data` is anything that `transform` takes."""

from collections.abc import Callable, Iterable, Iterator
from numbers import Integral, Number
from typing import Any, Protocol
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import torch

from torchtopics.analysis.columns import own_topics
from torchtopics.data import Corpus, Lexicon
from torchtopics.data.covariates import as_part
from torchtopics.data.inputs import NO_DOCUMENTS
from torchtopics.errors import InputError, whole_number
from torchtopics.evaluation import words
from torchtopics.fitted import Fitted, warn_of_empty
from torchtopics.formats.columns import unique_names
from torchtopics.ops import Counts, kernel_threads
from torchtopics.ops.reference import TINY

_KEPT_FLOATS = 1 << 27
_last_searched: WeakKeyDictionary[Any, tuple[Any, list[np.ndarray]]] = WeakKeyDictionary()
_DISTANCES = 1 << 21  # held at a time
_WORDS_PART = 0.75  # of a topic profile


class Reader(Protocol):
    """The record of any fit, as far as it counts documents."""

    lexicon: Lexicon

    @property
    def vocabulary(self) -> list[str]: ...
    def corpus(self, data: Any) -> Corpus: ...
    def pieces(self, data: Any) -> Iterator[Corpus]: ...


def top_documents(fitted: Fitted, topic: int | str, data: Any, n: int = 10, by: str | None = None) -> pd.DataFrame:
    """The `n` documents with most of a topic, given by its number or name. Empty ones and copies are left out.

    The columns are the id, `row`, `score`, `share`, the documents' other columns and their text. `score` is how
    much of the topic a document holds, in tokens, and `share` is the part of the document that this is. `by` names
    the one to rank by. Left out, it is the one that `transform` gives: the score for Gamma-Poisson, else the share.
    """
    k, corpus = fitted.topic_number(topic), fitted.corpus(data)
    has_scores = fitted.module.has_scores
    by = by or ("score" if has_scores else "share")
    if by not in ("score", "share"):
        raise InputError(f"by must be score or share, not {by!r}.")

    def measure(piece: Corpus) -> dict[str, np.ndarray]:
        embeddings = fitted.embed(piece)
        share = embeddings[:, k] / embeddings.sum(1) if has_scores else embeddings[:, k]
        return {"score": embeddings[:, k] if has_scores else share * fitted.lengths(piece), "share": share}

    def scores() -> Iterator[np.ndarray]:
        shown, done = _filled(corpus), 0
        shown[corpus.copies()] = False
        for piece in fitted.pieces(corpus):
            yield np.where(shown[done : done + len(piece)], measure(piece)[by], -np.inf)[None]
            done += len(piece)

    rows, values = highest(scores(), whole_number("n", n, 1))
    rows = rows[values > -np.inf]
    return _documents(corpus[rows], {"row": rows} | measure(as_part(corpus[rows])))


def similar(fitted: Fitted, query: Any, data: Any, n: int = 10) -> pd.DataFrame:
    """The `n` documents nearest to a query, by the Hellinger distance between their `topic_profiles`.

    The query is a text, a list of tokens, a row of counts, or the number of a row of `data`, which is then left
    out. The columns are the id, `row`, `distance`, the documents' other columns and their text. Several queries
    can be passed as `data` is, and the column `query` then numbers them.
    """
    return nearest(fitted, topic_profiles(fitted), query, data, n, 0.5)


def topic_profiles(fitted: Fitted) -> Callable[[Corpus], np.ndarray]:
    """Gives the roots, (documents, K), of a blend of the proportions and of the words' mean p(topic | word).

    Inference commits each word to one of several overlapping topics, and documents that are alike may differ in which.
    The words' mean keeps them all. It would also bring back a batch's effect, so there the proportions stand alone.
    """
    part = 0 if fitted.arguments.get("batch") else _WORDS_PART
    with kernel_threads():
        chances = torch.nn.functional.normalize(fitted.module.topics.pseudo_counts, 1, eps=TINY)

    def words_mean(batch: Counts) -> torch.Tensor:
        weights = batch.values.log1p() if fitted.weighting == "counts" else batch.values
        return torch.nn.functional.normalize(batch.weighted_sum(weights, chances), 1, eps=TINY)

    def profiles(corpus: Corpus) -> np.ndarray:
        return np.sqrt((1 - part) * proportions(fitted.embed(corpus)) + part * fitted.by_batch(corpus, words_mean))

    return profiles


def nearest(
    fitted: Reader, points: Callable[[Corpus], np.ndarray], query: Any, data: Any, n: int, power: float
) -> pd.DataFrame:
    """The table of `similar`, for the distance (1 - the cosine of two documents' `points`) ** `power`."""
    corpus, n = fitted.corpus(data), whole_number("n", n, 1)
    own = whole_number("The query's row", query, 0, len(corpus) - 1) if isinstance(query, Integral) else None
    queries = fitted.corpus(as_batch(fitted, query)) if own is None else corpus[own]
    if not len(corpus) or not len(queries):
        raise InputError(NO_DOCUMENTS)
    if not _filled(queries).all():
        which = "The query" if len(queries) == 1 else f"Query {_filled(queries).argmin()}"
        raise InputError(f"{which} has none of the model's words. Use some that are in `vocabulary_`.")
    if own is not None or queries.columns.shape[1] == 1:  # a bare text is not expected to have columns
        queries = as_part(queries)
    targets, size = _directions(points(queries)), max(1, _DISTANCES // len(queries))

    def nearness() -> Iterator[np.ndarray]:
        for block in _searched_points(fitted, points, corpus):
            for part in np.split(block, range(size, len(block), size)):
                yield np.nan_to_num(targets @ _directions(part).T, copy=False, nan=-np.inf)

    rows, values = highest(nearness(), n + (own is not None))
    kept = (values > -np.inf) & (rows != own)
    kept &= kept.cumsum(1) <= n
    numbers = {"query": kept.nonzero()[0]} if len(queries) > 1 else {}
    distances = np.maximum(1 - values[kept], 0) ** power
    return _documents(corpus[rows[kept]], numbers | {"row": rows[kept], "distance": distances})


def _directions(points: np.ndarray) -> np.ndarray:
    rows = points.astype(np.float64)
    return rows / np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]


def _searched_points(fitted: Reader, points: Callable[[Corpus], np.ndarray], corpus: Corpus) -> Iterator[np.ndarray]:
    """In blocks, with NaN for empty documents. A model keeps those of its last corpus, unless they are too many."""
    columns = getattr(fitted, "covariates", None)
    key, blocks = (corpus.fingerprint(), columns and columns.fingerprint(corpus)), []
    if (last := _last_searched.get(fitted)) and last[0] == key:
        yield from last[1]
        return
    is_kept = True
    for piece in fitted.pieces(corpus):
        block = np.where(_filled(piece)[:, None], points(piece), np.float32("nan"))
        is_kept = len(corpus) * block.shape[1] <= _KEPT_FLOATS
        blocks += [block] * is_kept
        yield block
    if is_kept:
        _last_searched[fitted] = key, blocks


def word_topics(fitted: Fitted, document: Any) -> pd.DataFrame:
    """The probability of each topic for each distinct word of one text, list of tokens or row of counts.

    The index holds the words, in the order of the text if there is one. Each row sums to 1.
    """
    corpus = fitted.corpus(as_batch(fitted, document))
    if len(corpus) != 1:
        raise InputError(f"word_topics takes one document, not {len(corpus):,}. Pass one text or row of counts.")
    columns = corpus.counts.indices
    if corpus.texts is not None:
        columns = pd.unique(np.array([v for _, v in fitted.lexicon.tokens(corpus.texts[0])] + list(columns), int))
        columns = columns[np.isin(columns, corpus.counts.indices)]
    warn_of_empty(corpus.counts)
    embedding = fitted.embed(corpus)[0]
    if not fitted.module.mixes_topics:
        chances = np.tile(embedding, (len(columns), 1))
    else:
        chances = words.word_topics(embedding, next(own_topics(fitted, corpus))[1], columns)
    return pd.DataFrame(chances, pd.Index([fitted.vocabulary[v] for v in columns], name="word"), fitted.topic_names)


def doc_posterior(fitted: Fitted, data: Any, refine: bool = False) -> pd.DataFrame:
    """The parameters of each document's posterior, whose mean `transform` gives. The index holds the ids.

    `frame["concentration"]` is LDA's Dirichlet, and `frame["shape"]` and `frame["rate"]` are Gamma-Poisson's
    Gammas, each documents x K. They are variational, so intervals from them are too narrow.
    """
    corpus, names = fitted.corpus(data), list[str]()

    def parameters(batch: Counts) -> torch.Tensor:
        found = fitted.module.doc_posterior(batch, refine)
        names[:] = found
        return torch.hstack(list(found.values()))

    values = fitted.by_batch(corpus, parameters)
    warn_of_empty(corpus.counts)
    columns = pd.MultiIndex.from_product([names, fitted.topic_names], names=["parameter", "topic"])
    return pd.DataFrame(values[:, : len(columns)], pd.Index(corpus.ids), columns)


def cluster(fitted: Fitted, data: Any) -> pd.DataFrame:
    """A row a document: its id, its largest `topic`, and that topic's `name` and `share`. Empty ones get -1."""
    corpus, topics, shares = fitted.corpus(data), [], []
    for piece in fitted.pieces(corpus):
        parts, filled = proportions(fitted.embed(piece)), _filled(piece)
        topics.append(np.where(filled, parts.argmax(1), -1))
        shares.append(np.where(filled, parts.max(1), np.nan))
    topic = np.concatenate(topics)
    names = pd.Categorical.from_codes(topic, fitted.topic_names)
    return _beside(corpus.ids.to_frame(), {"topic": topic, "name": names, "share": np.concatenate(shares)})


def as_batch(fitted: Reader, data: Any) -> Any:
    """The data as `transform` takes it: a lone text, list of tokens or vector of counts becomes one document."""
    if getattr(data, "ndim", None) == 1 and getattr(data.dtype, "kind", "f") in "biuf":
        return data.to_frame().T if isinstance(data, pd.Series) else data.reshape(1, -1)
    if not isinstance(data, list | tuple) or not data:
        return [data] if isinstance(data, str) else data
    if not all(isinstance(item, str) for item in data):
        return [data] if isinstance(data[0], Number) else data
    if fitted.lexicon.pipeline is not None and fitted.lexicon.pipeline.source == "tokens":
        return [data]
    # Japanese texts have no spaces either, so a known word must be among them.
    are_words = all(len(item.split()) == 1 for item in data) and not set(data).isdisjoint(fitted.vocabulary)
    return [data] if are_words else data


def _filled(corpus: Corpus) -> np.ndarray:
    return np.diff(corpus.counts.indptr) > 0


def _beside(own: pd.DataFrame, found: dict[str, Any]) -> pd.DataFrame:
    """The user's columns, with those `found` after the first. One of the user's that has the same name is numbered."""
    own = own.set_axis(unique_names(list(own.columns), list(found)), axis=1).reset_index(drop=True)
    return pd.concat([own.iloc[:, :1], pd.DataFrame(found), own.iloc[:, 1:]], axis=1)


def _documents(corpus: Corpus, found: dict[str, Any]) -> pd.DataFrame:
    parts = [corpus.ids.to_frame(), corpus.columns.drop(columns=corpus.id_column)]
    if corpus.texts is not None:
        parts.append(pd.DataFrame({corpus.text_column or "text": list(corpus.texts)}, dtype=object))
    return _beside(pd.concat(parts, axis=1), found)


def proportions(embeddings: np.ndarray) -> np.ndarray:
    """(documents, K) embeddings scaled to sum to 1."""
    return embeddings / embeddings.sum(1, keepdims=True)


def highest(scores: Iterable[np.ndarray], n: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows and the values, each (queries, n), of the highest scores, which come in blocks (queries, documents)."""
    rows, values, done = None, None, 0
    for block in scores:
        numbers = np.broadcast_to(done + np.arange(block.shape[1]), block.shape)
        done += block.shape[1]
        if rows is not None and values is not None:
            numbers, block = np.hstack([rows, numbers]), np.hstack([values, block])
        best = words.top_columns(block, n)
        rows, values = np.take_along_axis(numbers, best, 1), np.take_along_axis(block, best, 1)
    assert rows is not None and values is not None
    return rows, values
