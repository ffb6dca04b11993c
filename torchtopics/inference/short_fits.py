"""Short fits of LDA on a sample of the documents and their commonest words. The search is made of them."""

from copy import copy

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from torchtopics.formats.matrices import as_counts, take_rows
from torchtopics.inference.documents import Documents, halve
from torchtopics.inference.schedule import Schedule
from torchtopics.inference.start import random_topics
from torchtopics.models.topics import Topics
from torchtopics.ops import Counts, backend_for

_LEAST_TOKENS, _TOKENS_A_TOPIC = 3_000_000, 25_000  # of the sample
_LEAST_WORDS, _WORDS_A_TOPIC = 4096, 16
_LEAST_JUDGED, _JUDGED_A_TOPIC = 4096, 24  # documents
_CORRECTION = (1.3, 1.0, 2.0)  # the encoder's p, a and c, between each two of four sweeps


class Sample:
    """Topics here are expected counts in the sample, (words, K), without their prior.

    Attributes:
        words: The columns that are kept, rising.
        extra_prior: (words, S) that of the first S topics, which are seeded and keep their places.
    """

    def __init__(
        self, documents: Documents, topics: Topics, schedule: Schedule, seed: int, n_topics: int, n_words: int = 0
    ) -> None:
        """It is large enough for `n_topics`, has at least `n_words`, and takes its word priors from `topics`."""
        self.device, self.schedule, self.seed = topics.table.device, schedule, seed
        part = min(1, max(_LEAST_TOKENS, _TOKENS_A_TOPIC * n_topics) / documents.n_tokens)
        counts = documents.read(documents.sample(max(1, round(part * len(documents))), seed + 3))
        worth = np.where(topics.extra_prior.any(1).numpy(force=True), np.inf, documents.frequencies)
        self.words = np.sort(np.argsort(-worth, kind="stable")[: max(_LEAST_WORDS, _WORDS_A_TOPIC * n_topics, n_words)])
        self.weighting = documents.weighting
        self._hold(as_counts(counts[:, self.words]))
        self.prior = topics.prior[self.words]
        self.extra_prior = topics.extra_prior[self.words] * float(counts.data.sum() / documents.n_tokens)
        self.corrections = self.prior.new_tensor([_CORRECTION] * 3)

    def _hold(self, counts: scipy.sparse.csr_matrix) -> None:
        self.counts, self.frequencies = counts, counts.T @ np.ones(counts.shape[0])
        self.n_tokens, self.n_large_batches = (
            float(self.frequencies.sum()),
            min(self.schedule.n_batches, 16, counts.shape[0]),
        )
        self._divisions: dict[int, list[Counts]] = {}

    def split(self, fold: int) -> tuple["Sample", tuple[Counts, Counts]]:
        """The sample without a fifth of its documents, or 3,000 of them, and the two halves of those."""
        rows, rest = np.random.default_rng([self.seed, 2]).permutation(self.counts.shape[0]), copy(self)
        size = min(len(rows) // 5, 3000)
        rest._hold(take_rows(self.counts, np.sort(np.delete(rows, slice(fold * size, (fold + 1) * size)))))
        return rest, self._halves(rows[fold * size : (fold + 1) * size])

    def division(self, n_batches: int) -> list[Counts]:
        if n_batches not in self._divisions:
            order = np.random.default_rng([self.seed, n_batches]).permutation(self.counts.shape[0])
            batches = [self.batch(order[first::n_batches]) for first in range(n_batches)]
            self._divisions[n_batches] = [batch for batch in batches if batch.transposed is not None]
        return self._divisions[n_batches]

    def batch(self, rows: np.ndarray) -> Counts:
        return Counts.of(take_rows(self.counts, np.sort(rows))).to(self.device)

    def start(self, n_topics: int, rng: np.random.Generator) -> Tensor:
        table = random_topics(self.counts, self.frequencies, n_topics, self.schedule.start_document, rng)
        return torch.from_numpy(table).to(self.device)

    def fit(
        self,
        start: Tensor,
        batches: list[Counts],
        n_steps: int,
        step: float,
        shrink: float,
        rng: np.random.Generator,
        prior: Tensor | None = None,
    ) -> Tensor:
        """Take some steps from the topics at `start`. Returns the mean of the last quarter."""
        topics, n_topics = self.topics(start), start.shape[1]
        prior, kernels = self.doc_prior(n_topics) if prior is None else prior, backend_for(topics.table)
        step *= min(1, max(0.3, (len(batches[0]) / n_topics) ** 0.5))  # or it would forget topics that a batch lacks
        order = np.concatenate([rng.permutation(len(batches)) for _ in range(-(-n_steps // len(batches)))])
        averaged, total = range(n_steps - 1, 3 * n_steps // 4 - 1, -2), torch.zeros_like(topics.table)
        for number, seed in enumerate(rng.integers(2**31, size=n_steps).tolist()):
            batch = batches[order[number]]
            _, theta = kernels.sample(batch, topics.table, 1 / topics.totals, prior, self.corrections, shrink, seed)
            topics.update(batch, theta, step, len(batches))
            if number in averaged:
                total += topics.table
        return (total[:, :n_topics] / len(averaged) - topics.full_prior()).clamp_min_(0)

    def topic_counts(self, batch: Counts, counts: Tensor, prior: Tensor | None = None) -> Tensor:
        """(documents, K) the tokens that each of the topics `counts` explains."""
        topics, prior = self.topics(counts), self.doc_prior(counts.shape[1]) if prior is None else prior
        return backend_for(topics.table).encode(batch, topics.table, 1 / topics.totals, prior, self.corrections)

    def topics(self, counts: Tensor) -> Topics:
        with self.device:
            topics = Topics(counts.shape[1], len(self.words))
        topics.prior, topics.extra_prior = self.prior, self.extra_prior
        topics.assign(counts + topics.full_prior())
        return topics

    def doc_prior(self, n_topics: int) -> Tensor:
        return self.prior.new_full((n_topics,), self.schedule.prior_total / n_topics)

    def judged(self, n_topics: int) -> tuple[Counts, Counts]:
        """Two random halves of each of enough documents to compare `n_topics` by."""
        rows = np.random.default_rng([self.seed, 1]).permutation(self.counts.shape[0])
        return self._halves(rows[: max(_LEAST_JUDGED, _JUDGED_A_TOPIC * n_topics)])

    def _halves(self, rows: np.ndarray) -> tuple[Counts, Counts]:
        batch = Counts.of(take_rows(self.counts, np.sort(rows)))
        first, second = halve(batch, self.weighting, np.random.default_rng(self.seed))
        return first.to(self.device), second.to(self.device)
