"""Coherence: how often a topic's top words occur together in a reference corpus (Röder, Both and Hinneburg 2015)."""

from typing import Self

import numpy as np
import scipy.sparse

from torchtopics.inference.documents import weighted_blocks

_EPSILON = 1e-12  # added to the probability of a pair, as in gensim and Palmetto
_CELLS = 1 << 24  # of words x documents, held at a time


class Cooccurrence:
    """Counts the documents that hold each pair of a topic's words, block by block, and scores the topics from them.

    Attributes:
        pairs: (K, n, n) the documents that hold both words. The diagonal has those that hold each one.
        n_documents: All that were added, empty ones too.
    """

    def __init__(self, top_columns: np.ndarray) -> None:
        self.words, self._places = np.unique(top_columns, return_inverse=True)
        self.pairs = np.zeros((*self._places.shape, self._places.shape[1]), np.int64)
        self.n_documents = 0

    def add(self, counts: scipy.sparse.csr_matrix) -> Self:
        """Count the documents of `counts` (documents, V), which may be memory-mapped."""
        slots = np.full(counts.shape[1], -1, np.int32)
        slots[self.words] = np.arange(len(self.words))
        for block in weighted_blocks(counts, "given", max(64, _CELLS // self._places.size)):
            found = slots.take(block.indices)
            wanted = np.flatnonzero((found >= 0) & (block.data > 0))
            rows = np.repeat(np.arange(block.shape[0]), np.diff(np.searchsorted(wanted, block.indptr)))
            present = np.zeros((len(self.words), -(-block.shape[0] // 64) * 64), bool)
            present[found[wanted], rows] = True
            # With a bit for each document, one AND and one population count compare two words in 64 of them.
            bits = np.packbits(present, axis=1).view(np.uint64)[self._places]
            for i in range(bits.shape[1]):
                self.pairs[:, i] += np.bitwise_count(bits[:, i, None] & bits).sum(2, dtype=np.int64)
        self.n_documents += counts.shape[0]
        return self

    def npmi(self) -> np.ndarray:
        """(K,) the mean over pairs of log(p(i, j) / p(i) p(j)) / -log p(i, j), from -1 to 1."""
        return _mean_over_pairs(self._pair_npmi())

    def umass(self) -> np.ndarray:
        """(K,) the mean of log p(i | j), where j is the higher word of each pair. It is at most 0."""
        joint, single = self._probabilities()
        return _mean_over_pairs(np.log(joint / single[:, None, :]))

    def c_v(self) -> np.ndarray:
        """(K,) the mean cosine between a word's vector of NPMIs with the topic's words, and the sum of those."""
        vectors = self._pair_npmi()
        total = vectors.sum(1, keepdims=True)
        norms = np.linalg.norm(vectors, axis=2) * np.linalg.norm(total, axis=2)
        return ((vectors * total).sum(2) / np.maximum(norms, _EPSILON)).mean(1)

    def _probabilities(self) -> tuple[np.ndarray, np.ndarray]:
        """p(i, j), (K, n, n), and p(i), (K, n). A word that never occurs is scored as if it did once, alone."""
        joint = np.maximum(self.pairs, np.eye(self.pairs.shape[1])) / max(self.n_documents, 1)
        return joint + _EPSILON, joint.diagonal(axis1=1, axis2=2)

    def _pair_npmi(self) -> np.ndarray:
        joint, single = self._probabilities()
        scores = np.log(joint / (single[:, :, None] * single[:, None, :])) / -np.log(joint)
        return np.where(joint < 1, scores.clip(-1, 1), 1)  # 0 / 0 for two words that are in every document


def _mean_over_pairs(scores: np.ndarray) -> np.ndarray:
    """(K,) from (K, n, n), below the diagonal. A single word has no pair, and scores 0."""
    lower, higher = np.tril_indices(scores.shape[1], -1)
    return scores[:, lower, higher].sum(1) / max(len(lower), 1)


def npmi(top_columns: np.ndarray, counts: scipy.sparse.csr_matrix) -> np.ndarray:
    """(K,) the NPMI of each topic's top words (K, n), by the documents of `counts` (documents, V) that they share."""
    return Cooccurrence(top_columns).add(counts).npmi()
