"""Corpora drawn from the Pyro model, and the predictive check that sets them beside the real one."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import torch
from pyro import poutine
from torch import Tensor

from torchtopics.errors import InputError
from torchtopics.formats.matrices import as_counts, weigh
from torchtopics.inference.elbo import seeded
from torchtopics.models.base import TopicModel
from torchtopics.ops import Counts

# Drawn at a time. glibc returns blocks of over 32 MiB to the system, while smaller ones pile up between the results.
_DENSE_FLOATS = 10_000_000
_COMMON_WORDS = 50


def whole_counts(counts: scipy.sparse.csr_matrix, weighting: str) -> scipy.sparse.csr_matrix:
    """What the model sees of `counts`, which must be whole numbers."""
    counts = counts if weighting == "counts" else weigh(counts, weighting)
    if (counts.data != np.rint(counts.data)).any():
        raise InputError(
            f'Sampling works on whole tokens, but under weighting="{weighting}" these counts are fractions. '
            'Fit the model to raw counts, with weighting="counts" or "binary".'
        )
    return counts


@torch.no_grad()
def simulate(
    module: TopicModel, topics: Tensor, lengths: np.ndarray, seed: int, stretch: np.ndarray | None = None
) -> tuple[scipy.sparse.csr_matrix, np.ndarray | None]:
    """Counts (documents, V) from `module.model` at `topics` (K, V), and its `doc_topics` (documents, K) if it has any.

    `stretch` (documents,) scales the drawn `doc_topics`, which is how a model with Poisson counts is given a length.
    """
    blocks, scores = [], []
    size = max(1, _DENSE_FLOATS // max(topics.shape[1], int(lengths.max())))
    with seeded(seed, module.device):
        for first in range(0, len(lengths), size):
            part = torch.from_numpy(lengths[first : first + size]).to(module.device)
            given = {"topics": topics}
            if stretch is not None:
                nothing = Counts.of(scipy.sparse.csr_matrix((len(part), topics.shape[1]))).to(module.device)
                drawn = _trace(module, given, counts=nothing)["doc_topics"]["value"]
                given["doc_topics"] = drawn * torch.from_numpy(stretch[first : first + size, None]).to(drawn)
            sites = _trace(module, given, lengths=part)
            blocks.append(Counts.of(sites["_RETURN"]["value"]).to_scipy())
            if "doc_topics" in sites:
                scores.append(sites["doc_topics"]["value"].numpy(force=True))
    return as_counts(scipy.sparse.vstack(blocks, "csr")), np.concatenate(scores) if scores else None


def _trace(module: TopicModel, given: dict[str, Tensor], **arguments: Any) -> Any:
    return poutine.trace(poutine.condition(module.model, given)).get_trace(**arguments).nodes


def statistics(counts: scipy.sparse.csr_matrix, common: np.ndarray) -> dict[str, float]:
    """What a topic model does not fit directly. `common` holds the columns of the words whose pairs are compared."""
    lengths, distinct = counts @ np.ones(counts.shape[1]), np.diff(counts.indptr)
    present = (counts[:, common] > 0).toarray().astype(float)
    centred = present - present.mean(0)
    scaled = centred / np.linalg.norm(centred, axis=0).clip(1e-9)
    correlations = (scaled.T @ scaled)[np.triu_indices(len(common), 1)]
    return {
        "spread of document lengths": lengths.std(),
        "distinct words in a document": distinct.mean(),
        "count of a document's commonest word": counts.max(1).sum() / len(lengths),
        "documents that hold a common word": present.mean(),
        "correlation between common words": np.sqrt(np.square(correlations).sum() / max(1, len(correlations))),
        "words used in the corpus": len(np.unique(counts.indices)),
    }


def check(observed: scipy.sparse.csr_matrix, replicates: Iterable[scipy.sparse.csr_matrix]) -> pd.DataFrame:
    """Each statistic's `observed` value, its 80% range over the `replicates`, and the share of them above it."""
    common = np.argsort(-(observed.T @ np.ones(observed.shape[0])), kind="stable")[:_COMMON_WORDS]
    real = pd.Series(statistics(observed, common))
    drawn = pd.DataFrame([statistics(counts, common) for counts in replicates])
    low, median, high = np.quantile(drawn, [0.1, 0.5, 0.9], axis=0, method="weibull")
    p_value = (drawn.gt(real).mean() + drawn.ge(real).mean()) / 2
    table = pd.DataFrame({"observed": real, "low": low, "median": median, "high": high, "p_value": p_value})
    return table.rename_axis("statistic")
