"""Reading topics and documents."""

from collections.abc import Iterator
from itertools import chain
from numbers import Integral, Number, Real
from typing import Any

import numpy as np
import pandas as pd

from torchtopics.analysis.retrieval import hellinger, highest, proportions
from torchtopics.data import Corpus
from torchtopics.data.inputs import NO_DOCUMENTS
from torchtopics.errors import InputError
from torchtopics.estimators import checks
from torchtopics.estimators.base import BaseTopicEstimator
from torchtopics.evaluation import words
from torchtopics.formats.columns import unique_names
from torchtopics.models.gamma_poisson import GammaPoissonModel
from torchtopics.models.lda import LDAModel
from torchtopics.models.unigram_mixture import UnigramMixtureModel

_DISTANCES = 1 << 21  # held at a time


class Reading(BaseTopicEstimator):
    """What each topic means, and which documents belong to it. `data` is anything that `transform` takes."""

    def top_words(self, n: int = 10, by: str = "probability", weight: float | None = None) -> list[list[str]]:
        """Each topic's `n` best words, best first.

        Args:
            by: "probability"; or "relevance" or "frex", which favour the words that other topics lack.
            weight: From 0 to 1. For relevance, the part of probability (0.6); for FREX, that of exclusivity (0.5).
        """
        if by not in ("probability", "relevance", "frex"):
            raise InputError(f"by must be probability, relevance or frex, not {by!r}.")
        if by == "probability":
            if weight is not None:
                raise InputError("A weight applies only to words ranked by relevance or by frex. Choose one of them.")
            return super().top_words(n)
        self._check_fitted()
        if weight is not None and not (isinstance(weight, Real) and 0 <= weight <= 1):
            raise InputError(f"weight must be a number from 0 to 1, not {weight!r}.")
        given = () if weight is None else (weight,)
        topics = self.components_
        scores = words.frex(topics, *given) if by == "frex" else words.relevance(topics, self.token_shares_, *given)
        return [[self.vocabulary_[v] for v in row] for row in words.top_columns(scores, checks.whole_number("n", n, 1))]

    def top_documents(self, topic: int | str, data: Any, n: int = 10, by: str | None = None) -> pd.DataFrame:
        """The `n` documents with most of a topic, given by its number or name. Empty documents are never among them.

        The columns are the id, `row`, `score`, `share`, the documents' other columns and their text. `score` is how
        much of the topic a document holds, in tokens, and `share` is the part of the document that this is. `by` names
        the one to rank by. Left out, it is the one that `transform` gives: the score for Gamma-Poisson, else the share.
        """
        k, corpus = checks.topic_number(topic, self.topic_names), self._corpus(data)
        has_scores = isinstance(self.module_, GammaPoissonModel)
        by = by or ("score" if has_scores else "share")
        if by not in ("score", "share"):
            raise InputError(f"by must be score or share, not {by!r}.")

        def measure(piece: Corpus) -> dict[str, np.ndarray]:
            embeddings = self._embed(piece.counts)
            share = embeddings[:, k] / embeddings.sum(1) if has_scores else embeddings[:, k]
            return {"score": embeddings[:, k] if has_scores else share * self._lengths(piece), "share": share}

        scores = (np.where(_filled(piece), measure(piece)[by], -np.inf)[None] for piece in self._counted_pieces(corpus))
        rows, values = highest(scores, checks.whole_number("n", n, 1))
        rows = rows[values > -np.inf]
        return _documents(corpus[rows], {"row": rows} | measure(corpus[rows]))

    def similar(self, query: Any, data: Any, n: int = 10) -> pd.DataFrame:
        """The `n` documents nearest to a query, by the Hellinger distance between their topic proportions.

        The query is a text, a list of tokens, a row of counts, or the number of a row of `data`, which is then left
        out. The columns are the id, `row`, `distance`, the documents' other columns and their text. Several queries
        can be passed as `data` is, and the column `query` then numbers them.
        """
        corpus, n = self._corpus(data), checks.whole_number("n", n, 1)
        own = checks.whole_number("The query's row", query, 0, len(corpus) - 1) if isinstance(query, Integral) else None
        queries = self._corpus(as_batch(self, query)) if own is None else corpus[own]
        if not len(corpus) or not len(queries):
            raise InputError(NO_DOCUMENTS)
        if not _filled(queries).all():
            which = "The query" if len(queries) == 1 else f"Query {_filled(queries).argmin()}"
            raise InputError(f"{which} has none of the model's words. Use some that are in `vocabulary_`.")
        targets, size = self._embed(queries.counts), max(1, _DISTANCES // len(queries))

        def nearness() -> Iterator[np.ndarray]:
            for piece in chain.from_iterable(part.chunks(size) for part in self._counted_pieces(corpus)):
                yield np.where(_filled(piece), -hellinger(targets, self._embed(piece.counts)), -np.inf)

        rows, values = highest(nearness(), n + (own is not None))
        kept = (values > -np.inf) & (rows != own)
        kept &= kept.cumsum(1) <= n
        numbers = {"query": kept.nonzero()[0]} if len(queries) > 1 else {}
        return _documents(corpus[rows[kept]], numbers | {"row": rows[kept], "distance": -values[kept]})

    def word_topics(self, document: Any) -> pd.DataFrame:
        """The probability of each topic for each distinct word of one text, list of tokens or row of counts.

        The index holds the words, in the order of the text if there is one. Each row sums to 1.
        """
        corpus = self._corpus(as_batch(self, document))
        if len(corpus) != 1:
            raise InputError(f"word_topics takes one document, not {len(corpus):,}. Pass one text or row of counts.")
        columns = corpus.counts.indices
        if corpus.texts is not None:
            columns = pd.unique(np.array([v for _, v in self.lexicon_.tokens(corpus.texts[0])] + list(columns), int))
            columns = columns[np.isin(columns, corpus.counts.indices)]
        self._warn_of_empty(corpus.counts)
        embedding = self._embed(corpus.counts)[0]
        if isinstance(self.module_, UnigramMixtureModel):  # all of a document's words have its one topic
            chances = np.tile(embedding, (len(columns), 1))
        else:
            chances = words.word_topics(embedding, self.components_, columns)
        return pd.DataFrame(chances, pd.Index([self.vocabulary_[v] for v in columns], name="word"), self.topic_names)

    def doc_posterior(self, data: Any, refine: bool = False) -> pd.DataFrame:
        """The parameters of each document's posterior, whose mean `transform` gives. The index holds the ids.

        `frame["concentration"]` is LDA's Dirichlet, and `frame["shape"]` and `frame["rate"]` are Gamma-Poisson's
        Gammas, each documents x K. They are variational, so intervals from them are too narrow.
        """
        corpus, module = self._corpus(data), self.module_
        if not isinstance(module, LDAModel | GammaPoissonModel):
            raise InputError(f"{type(self).__name__} has no Dirichlet or Gamma for each document. Use transform.")
        self._warn_of_empty(corpus.counts)
        shape = self._by_block(corpus.counts, lambda block: module.concentration(block, refine))
        parameters = {"concentration": shape}
        if isinstance(module, GammaPoissonModel):
            parameters = {"shape": shape, "rate": np.broadcast_to(1 / module.gain().numpy(force=True), shape.shape)}
        columns = pd.MultiIndex.from_product([list(parameters), self.topic_names], names=["parameter", "topic"])
        return pd.DataFrame(np.hstack(list(parameters.values())), pd.Index(corpus.ids), columns)

    def cluster(self, data: Any) -> pd.DataFrame:
        """A row a document: its id, its largest `topic`, and that topic's `name` and `share`. Empty ones get -1."""
        corpus, topics, shares = self._corpus(data), [], []
        for piece in self._counted_pieces(corpus):
            parts, filled = proportions(self._embed(piece.counts)), _filled(piece)
            topics.append(np.where(filled, parts.argmax(1), -1))
            shares.append(np.where(filled, parts.max(1), np.nan))
        topic = np.concatenate(topics)
        names = pd.Categorical.from_codes(topic, self.topic_names)
        return _beside(corpus.ids.to_frame(), {"topic": topic, "name": names, "share": np.concatenate(shares)})

    def to_pyldavis(self, data: Any, **options: Any) -> Any:
        """What `pyLDAvis.display` and `save_html` take, with the topics in our order. `options` go to its `prepare`.

        Its page takes 0 to mean no topic, so our topic 0 is its topic 1.
        """
        try:
            import pyLDAvis
        except ImportError as error:
            raise ImportError("to_pyldavis needs pyLDAvis. Run: pip install pyLDAvis") from error
        corpus = self._corpus(data)
        lengths = self._lengths(corpus)
        if len(self.components_) < 2 or not lengths.any():
            raise InputError("pyLDAvis needs at least two topics, and a document with some of the model's words.")
        topics, embeddings = self.components_.astype(np.float64), self._embed(corpus.counts).astype(np.float64)
        return pyLDAvis.prepare(
            proportions(topics.clip(1e-30)),
            proportions(embeddings.clip(1e-30)),
            lengths,
            self.vocabulary_,
            sum(np.asarray(block.sum(0))[0] for block in self._blocks(corpus.counts)),
            **{"sort_topics": False, "n_jobs": 1} | options,
        )


def as_batch(model: BaseTopicEstimator, data: Any) -> Any:
    """The data as `transform` takes it: a lone text, list of tokens or vector of counts becomes one document."""
    model._check_fitted()
    if getattr(data, "ndim", None) == 1 and getattr(data.dtype, "kind", "f") in "biuf":
        return data.to_frame().T if isinstance(data, pd.Series) else data.reshape(1, -1)
    if not isinstance(data, list | tuple) or not data:
        return [data] if isinstance(data, str) else data
    if not all(isinstance(item, str) for item in data):
        return [data] if isinstance(data[0], Number) else data
    if model.lexicon_.pipeline is not None and model.lexicon_.pipeline.source == "tokens":
        return [data]
    # Japanese texts have no spaces either, so a known word must be among them.
    are_words = all(len(item.split()) == 1 for item in data) and not set(data).isdisjoint(model.vocabulary_)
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
