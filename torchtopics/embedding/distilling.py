"""From the pool's descriptions of documents to a vector for each word, so that embedding is one sparse product.

Each word's vector is the mean description of its documents. It is longer if the word is rare, if its documents agree,
and if they hold many other words. Words in a twentieth of the documents are then corrected by ridge regression. A
large corpus is sampled so that every word is still met.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from torchtopics.embedding.pool import Pool, inverse_frequencies, unit_rows
from torchtopics.formats.matrices import take_rows
from torchtopics.inference.documents import Documents, row_blocks
from torchtopics.ops import Counts
from torchtopics.ops.reference import TINY

_EVIDENCE = 4000  # other words in a word's documents, at which its vector has 0.7 of its full length
_ENOUGH = 64  # of a word's tokens, where a large corpus is sampled
_COMMON, _LEAST_HOLDING = 0.05, 50  # a common word is in this part of the documents, and in this many
_REGRESSED_DOCUMENTS, _MOST_REGRESSED, _RIDGE = 6000, 2048, 0.1
_BLOCK_FLOATS = 1 << 23


def distil(pool: Pool, documents: Documents, weighted: Documents, seed: int) -> tuple[Tensor, Tensor]:
    """The words' vectors, (V, n_components), and their expected counts in the topics of the pool's first fit, (V, K).

    `weighted` are the `documents` with the weights by which their words' vectors are added.

    A word points to the mean description of its documents. It is long if it is rare (IDF), if those documents agree,
    and if they hold many other words: a word that is alone in its documents has only been told its own story.
    """
    device, n_words, (width, n_components) = pool.sample.device, documents.counts.shape[1], pool.axes.shape
    sums = torch.zeros(n_words, n_components + 1, device=device, dtype=torch.float32)
    topics, facts = sums.new_zeros(n_words, pool.fits[0].shape[1]), sums.new_zeros(n_words, 2)
    part = pool.sample.counts.shape[0] / len(documents)
    for rows, chances in _covering_sample(documents, part, _BLOCK_FLOATS // width, seed):
        counts, weights = documents.batch(rows), sums.new_tensor(1 / chances)[:, None]
        described, proportions = pool.describe(counts)
        words = unit_rows(weighted.batch(rows).to(device)).transposed
        sizes, ones = counts.offsets.diff().to(weights)[:, None], torch.ones_like(words.values)
        sums += words.weighted_sum(words.values, torch.hstack([described, torch.ones_like(sizes)]) * weights)
        topics += words.weighted_sum(ones, proportions * weights)
        facts += words.weighted_sum(ones, torch.hstack([weights, sizes * weights]))
    means, (holding, evidence) = sums[:, :-1] / sums[:, -1:].clamp_min(TINY), facts.T
    evidence = evidence - holding + 1
    lengths = (
        inverse_frequencies(holding, len(documents)) * (means.norm(dim=1) * evidence / (evidence + _EVIDENCE)).sqrt()
    )
    topics[pool.sample.words] = pool.fits[0] / part
    vectors = means * lengths[:, None]
    _fit_common_words(vectors, pool, documents, weighted, seed)
    return vectors, topics


def _fit_common_words(vectors: Tensor, pool: Pool, documents: Documents, weighted: Documents, seed: int) -> None:
    """Correct the commonest words' vectors by ridge regression on what the means miss of the descriptions.

    A word that many documents hold, as cells do most genes, tells by how often it comes. A mean is blind to that.
    """
    rows = documents.sample(_REGRESSED_DOCUMENTS, seed + 4)
    counts = weighted.read(rows)
    holding = np.bincount(counts.indices, minlength=len(vectors))
    common = np.argsort(-holding, kind="stable")[:_MOST_REGRESSED]
    common = common[holding[common] >= max(_COMMON * len(rows), _LEAST_HOLDING)]
    if not len(common):
        return
    batch, described = Counts.of(counts).to(vectors.device), pool.describe(documents.batch(rows))[0]
    sums = batch.weighted_sum(batch.values, vectors)
    lengths = sums.norm(dim=1, keepdim=True)
    usual = lengths[lengths > 0].quantile(0.05) if lengths.any() else 1  # or a few short documents would decide
    design = torch.from_numpy(counts[:, common].toarray()).to(vectors) / lengths.clamp_min(usual)
    gram = design.T @ design
    gram.diagonal().mul_(1 + _RIDGE).add_(TINY)
    missed = design.T @ (described - normalize(sums))
    vectors[common] += torch.linalg.solve(gram.cpu(), missed.cpu()).to(vectors)


def _covering_sample(
    documents: Documents, part: float, max_rows: int, seed: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Blocks of rows, with the chance that each had: at least `part`, and enough that every word is met."""
    rng, needs = np.random.default_rng([seed, 2]), _ENOUGH / np.maximum(documents.frequencies, 1)
    for block in row_blocks(documents.counts, max(1, int(max_rows / part**0.5))):
        counts, rows = take_rows(documents.counts, block), np.arange(block.start, block.stop)
        filled = np.diff(counts.indptr) > 0
        chances = np.maximum.reduceat(needs[counts.indices], counts.indptr[:-1][filled]).clip(part, 1)
        kept = np.flatnonzero((rng.random(len(chances)) < chances) & documents.trains_on(rows[filled]))
        for first in range(0, len(kept), max_rows):
            yield rows[filled][kept[first : first + max_rows]], chances[kept[first : first + max_rows]]
