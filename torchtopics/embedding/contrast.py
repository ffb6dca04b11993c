"""Training the words' vectors so that half of a document finds its other half among other documents'.

In 48 steps, the vectors learn to match half of a document's words with its other half, among 512 documents. Where
documents are short, the words hardly move and only one linear map is learned.
"""

from collections.abc import Iterator

import numpy as np
import scipy.sparse
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from torchtopics.inference.adam import Adam
from torchtopics.inference.documents import Documents
from torchtopics.inference.ranks import ALONE
from torchtopics.ops import Counts
from torchtopics.ops.reference import TINY

N_STEPS = 48  # at an effort of 1
_BATCH_DOCUMENTS, _BATCH_ENTRIES = 512, 1 << 17
_TEMPERATURE = 0.4  # sharper, it would part documents of one subject as well
_WORD_RATE, _MAP_RATE = 0.05, 0.004
_TELLING_SIZE = 60  # distinct words, from which either half tells a document's subject


class Contrast:
    """Moves each word's vector, by steps in proportion to its length, and one linear map that follows them all.

    Half of a title may lack the one word that names its subject, so words move little where documents are short.
    """

    def __init__(self, vectors: Tensor, mean_size: float) -> None:
        self.vectors, self.squares = vectors, vectors.new_zeros(len(vectors), 1)
        self.rates = _WORD_RATE * min(1, mean_size / _TELLING_SIZE) ** 2 * vectors.norm(dim=1, keepdim=True)
        self.map = torch.eye(vectors.shape[1], dtype=vectors.dtype, device=vectors.device)
        self.adam, self.n_steps = Adam([self.map], (0.9, 0.999), 1e-8), 0

    def step(self, halves: Counts) -> dict[str, Tensor]:
        """Rows 2d and 2d + 1 of `halves` are those of one document. Returns the figures before the step."""
        with torch.enable_grad():
            sums = halves.weighted_sum(halves.values, self.vectors).requires_grad_()
            linear = self.map.detach().requires_grad_()
            points = normalize(sums @ linear, eps=TINY**0.5)
            scores, own = points[0::2] @ points[1::2].T / _TEMPERATURE, torch.arange(len(sums) // 2, device=sums.device)
            loss = cross_entropy(scores, own)
            for_sums, for_map = torch.autograd.grad(-loss, [sums, linear])
        words, self.n_steps = halves.transposed, self.n_steps + 1
        slopes = words.weighted_sum(words.values, for_sums)
        self.squares += slopes.norm(dim=1, keepdim=True).square()  # Adagrad, with one sum for each word
        self.vectors.addcmul_(slopes, self.rates / (self.squares / self.n_steps + TINY**1.5).sqrt())
        self.adam.step([for_map], self.n_steps, _MAP_RATE, ALONE)
        return {"halves/loss": loss.detach(), "halves/matched": (scores.argmax(1) == own).to(sums).mean()}

    def result(self) -> Tensor:
        """(V, n_components), with no entry above 1, which suits half precision."""
        vectors = self.vectors @ self.map
        return vectors / vectors.abs().amax().clamp_min(TINY)


def halved_batches(documents: Documents, n_steps: int, seed: int) -> Iterator[Counts]:
    """Random documents of two words or more, each as two rows that share no word and are not empty."""
    rng, sizes = np.random.default_rng([seed, 3]), np.diff(documents.counts.indptr)
    rows = np.flatnonzero(sizes > 1)
    rows = rows[documents.trains_on(rows)]
    if len(rows) < 2:
        return
    size = int(min(len(rows), _BATCH_DOCUMENTS, max(64, _BATCH_ENTRIES / sizes[rows].mean())))
    for _ in range(n_steps):
        block = documents.read(np.sort(rng.choice(rows, size, replace=False)))
        owners, sides = np.repeat(np.arange(size), np.diff(block.indptr)), rng.integers(2, size=block.nnz)
        firsts = block.indptr[:-1]
        sides[firsts + 1] ^= np.add.reduceat(sides, firsts) % np.diff(block.indptr) == 0
        yield Counts.of(
            scipy.sparse.csr_matrix((block.data, (2 * owners + sides, block.indices)), (2 * size, block.shape[1]))
        )
