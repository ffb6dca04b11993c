"""Corpora drawn from the Pyro model, and the predictive check that sets them beside the real one.

The check simulates documents at their own lengths or, for Gamma-Poisson, at drawn ones. A p-value near 0 or 1
suggests:

- for the spread of lengths, that Gamma-Poisson's scores do not explain the lengths;
- for a document's distinct words, the count of its commonest word, or the documents that hold each of the 50 commonest
  words, that words repeat more than topics explain, as in most real text;
- for the correlation between common words, that there are too few topics, or that they are correlated;
- for the words used in the corpus, that the word prior is too heavy or too light.
"""

import copy
from collections.abc import Iterable, Iterator
from typing import Any, Protocol

import numpy as np
import pandas as pd
import scipy.sparse
import torch
from pyro import poutine
from torch import Tensor

from torchtopics.data import Corpus
from torchtopics.errors import InputError, whole_number
from torchtopics.fitted import Fitted
from torchtopics.formats.matrices import as_counts, take_rows, weigh
from torchtopics.models.base import TopicModel
from torchtopics.models.randomness import seed_of, seeded
from torchtopics.ops import Counts
from torchtopics.posterior.sampler import Plan

# Drawn at a time. glibc returns blocks of over 32 MiB to the system, while smaller ones pile up between the results.
_DENSE_FLOATS = 10_000_000
_COMMON_WORDS = 50
_MAX_LENGTH = 2**24  # the last whole number that float32 counts to
_CHECKED_DOCUMENTS = 500
_TOGETHER = 50  # replicates


class Draws(Protocol):
    """What a predictive check needs of a `Posterior`."""

    fitted: Fitted
    plan: Plan

    def draw(self, index: int) -> dict[str, np.ndarray]: ...


def whole_counts(counts: scipy.sparse.csr_matrix, weighting: str) -> scipy.sparse.csr_matrix:
    """What the model sees of `counts`, which must be whole numbers."""
    counts = counts if weighting == "counts" else weigh(counts, weighting)
    if (counts.data != np.rint(counts.data)).any():
        raise InputError(
            f'Sampling works on whole tokens, but under weighting="{weighting}" these counts are fractions. '
            'Fit the model to raw counts, with weighting="counts" or "binary".'
        )
    return counts


def simulate(fitted: Fitted, n_docs: int, length: Any = None, *, random_state: Any = None) -> Corpus:
    """Draw new documents from the Pyro model, at its fitted topics and priors.

    The corpus has `counts` (n_docs, V) and, in `columns`, each document's true topic scores if the model has any.

    Args:
        length: The tokens in a document, one number or `n_docs` of them. For Gamma-Poisson it is their expected
            number, and may be left out to take that from the priors.
        random_state: A seed. Without one, every call draws another corpus.
    """
    module, n_docs = fitted.module, whole_number("n_docs", n_docs, 1)
    lengths = np.asarray(0 if module.has_scores and length is None else length)
    shaped = lengths.dtype.kind in "iuf" and lengths.shape in ((), (n_docs,))
    if not shaped or not ((lengths >= 0) & (lengths <= _MAX_LENGTH) & (lengths == lengths.round())).all():
        raise InputError(f"length must be a whole number from 0 to {_MAX_LENGTH:,}, or {n_docs:,} of them.")
    lengths = np.full(n_docs, lengths, np.int64)
    stretch = module.has_scores and length is not None
    counts, scores = _draw(module, module.topics.mean(), lengths, seed_of(random_state), stretch=stretch)
    columns = pd.DataFrame(index=range(n_docs)) if scores is None else pd.DataFrame(scores, columns=fitted.topic_names)
    id_column = "id" if "id" not in columns else "id.2"
    columns.insert(0, id_column, np.arange(n_docs))
    return Corpus(counts, fitted.lexicon.vocabulary, None, fitted.lexicon.pipeline, id_column=id_column, _table=columns)


def predictive_check(
    fitted: Fitted, data: Any, posterior: Draws | None = None, *, replicates: int = 50, random_state: Any = None
) -> pd.DataFrame:
    """Set statistics of up to 500 evenly spaced documents beside those of simulated ones.

    Each replicate takes its topics and priors from another draw of `posterior` or, without one, from the fit.
    Returns `observed`, the replicates' `low`, `median` and `high` (80%), and `p_value`, the share of them above
    the observed value. One near 0 or 1 marks something in the data that the model does not reproduce.
    """
    corpus, replicates = fitted.corpus(data), whole_number("replicates", replicates, 2)
    rows = np.unique(np.linspace(0, len(corpus) - 1, _CHECKED_DOCUMENTS).round().astype(int))
    observed = whole_counts(take_rows(corpus.counts, rows), fitted.weighting)
    if not observed.nnz:
        raise InputError("These documents have none of the model's words, so there is nothing to check.")
    if posterior is not None and getattr(posterior, "fitted", None) is not fitted:
        raise InputError("posterior must be what this model's sample_posterior returned since its last fit.")
    lengths = (observed @ np.ones(observed.shape[1])).astype(np.int64)
    seed = seed_of(fitted.arguments.get("random_state") if random_state is None else random_state)
    covariates = fitted.documents(corpus).batch(rows).covariates
    return check(observed, _replicates(fitted, lengths, covariates, posterior, replicates, seed))


def _replicates(
    fitted: Fitted, lengths: np.ndarray, covariates: Tensor | None, posterior: Draws | None, n: int, seed: int
) -> Iterator[scipy.sparse.csr_matrix]:
    """Those that share their topics are drawn together, so that a group's wording is worked out once for them all."""
    module, rng = copy.deepcopy(fitted.module), np.random.default_rng(seed)
    topics, together = module.topics.mean().contiguous(), _TOGETHER if posterior is None else 1
    for first in range(0, n, together):
        if posterior is not None:
            draw = posterior.draw(int(rng.integers(posterior.plan.chains * posterior.plan.draws)))
            topics.copy_(torch.from_numpy(draw["topics"]))
            for name in draw.keys() & module.priors:
                module.get_buffer(name).copy_(torch.from_numpy(draw[name]))
        size = min(together, n - first)
        known = None if covariates is None else covariates.repeat_interleave(size, 0)
        counts = _draw(module, topics, lengths.repeat(size), int(rng.integers(2**31)), known)[0]
        yield from (counts[start::size] for start in range(size))


@torch.no_grad()
def _draw(
    module: TopicModel,
    topics: Tensor,
    lengths: np.ndarray,
    seed: int,
    covariates: Tensor | None = None,
    stretch: bool = False,
) -> tuple[scipy.sparse.csr_matrix, np.ndarray | None]:
    """Counts (documents, V) from `module.model` at `topics` (K, V), and its `doc_topics` (documents, K) if it has any.

    What all documents share is drawn once, from the guide. `stretch` scales the drawn `doc_topics` to the `lengths`
    on average, which is how a model with Poisson counts is given a length.
    """
    blocks, scores, given = [], [], {"topics": topics}
    size = max(1, _DENSE_FLOATS // max(topics.shape[1], int(lengths.max())))
    with seeded(seed, module.device):
        for first in range(0, len(lengths), size):
            part = torch.from_numpy(lengths[first : first + size]).to(module.device)
            known = None if covariates is None else covariates[first : first + size]
            nothing = Counts.of(scipy.sparse.csr_matrix((len(part), topics.shape[1])), known).to(module.device)
            columns = module.columns_of(nothing)
            given = module.shared_latents(nothing) | given
            own = dict(given)
            if stretch:
                drawn = _trace(module, given, counts=nothing, **columns)["doc_topics"]["value"]
                prior = module.shared_prior()
                mean = drawn.sum(1).mean() if prior is None else prior.mean().sum()
                own["doc_topics"] = drawn * (part[:, None] / mean)
            sites = _trace(module, own, lengths=part, **columns)
            blocks.append(Counts.of(sites["counts"]["value"]).to_scipy())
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
