"""Which documents an `Embedding` finds alike, and why."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch.nn.functional import normalize

from torchtopics.analysis.documents import as_batch, nearest
from torchtopics.embedding.record import Distilled
from torchtopics.errors import InputError
from torchtopics.ops import kernel_threads

_SHOWN = 8


@dataclass(frozen=True, repr=False)
class Explanation:
    """The cosine of two documents, shared out in two ways. Each table's `contribution` adds up to `similarity`.

    Attributes:
        words: A row for each word of either document, the highest first: `word`, `contribution`, and its counts in the
            `first` and the `second`. A word counts for as much as it draws its document toward the other.
        topics: A row a topic, the highest first: `topic`, `name`, `contribution`, and its share of the `first` and of
            the `second`. A topic has the contributions of its words.
    """

    similarity: float
    words: pd.DataFrame
    topics: pd.DataFrame

    def __repr__(self) -> str:
        tables = (
            table[:_SHOWN].to_string(index=False, float_format="{:.3g}".format) for table in (self.words, self.topics)
        )
        return "\n\n".join([f"Cosine similarity {self.similarity:.3f}", *tables])


def similar(distilled: Distilled, query: Any, data: Any, n: int = 10) -> pd.DataFrame:
    """The `n` documents nearest to a query. `distance` is 1 less their cosine; the rest is as in `LDA.similar`."""
    return nearest(distilled, distilled.embed, query, data, n, 1)


@kernel_threads()
def explain(distilled: Distilled, first: Any, second: Any) -> Explanation:
    """The words and topics that make two documents alike. Each is a text, a list of tokens or a row of counts."""
    pair = [distilled.corpus(as_batch(distilled, document)) for document in (first, second)]
    if any(len(corpus) != 1 for corpus in pair):
        raise InputError("explain takes two single documents. Pass a text or a row of counts for each.")
    columns = np.union1d(*(corpus.counts.indices for corpus in pair)).astype(np.int64)
    counts = np.vstack([corpus.counts[:, columns].toarray() for corpus in pair])
    weights = torch.zeros(counts.shape, dtype=torch.float64)
    for row, corpus in zip(weights, pair, strict=True):
        batch = next(distilled.batches(corpus))
        row[np.searchsorted(columns, batch.columns.numpy())] = batch.values.double()
    vectors = distilled.vectors[columns].cpu().double()
    sums = weights @ vectors
    lengths = sums.norm(dim=1, keepdim=True)
    if not lengths.all():
        which = "second" if lengths[0] else "first"
        raise InputError(f"The {which} document has none of the model's words. Use some that are in `vocabulary_`.")
    parts = weights * (sums.flip(0) @ vectors.T) / (2 * lengths.prod())  # (2, words); each row has half the cosine

    chances = normalize(distilled.topics[columns].double() + 1e-9, 1)  # p(topic | word)
    shares = normalize(weights @ chances, 1)
    by_topic = (shares * ((parts / (shares @ chances.T)) @ chances)).sum(0)  # under p(topic | word, document)
    words = {"word": [distilled.vocabulary[v] for v in columns], "contribution": parts.sum(0).numpy()}
    topics = {"topic": np.arange(len(by_topic)), "name": distilled.topic_names, "contribution": by_topic.numpy()}
    return Explanation(float(parts.sum()), _table(words, counts), _table(topics, shares.numpy()))


def _table(columns: dict[str, Any], sides: np.ndarray) -> pd.DataFrame:
    table = pd.DataFrame(columns | {"first": sides[0], "second": sides[1]})
    return table.sort_values("contribution", ascending=False, kind="stable", ignore_index=True)
