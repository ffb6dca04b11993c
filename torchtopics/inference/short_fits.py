"""Short fits of LDA on a sample of the documents and their commonest words. The search is made of them."""

from collections.abc import Callable, Sequence
from copy import copy

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from torchtopics.formats.matrices import as_counts, take_rows
from torchtopics.inference.documents import Documents, halve
from torchtopics.inference.schedule import LEAST_WORDS, WORDS_A_TOPIC, Schedule
from torchtopics.inference.start import random_topics
from torchtopics.models.topics import Topics
from torchtopics.ops import Counts, backend_for, cpu
from torchtopics.ops.division import Division, Step
from torchtopics.ops.stacking import stacked_steps, visits
from torchtopics.ops.threads import side_by_side

_LEAST_TOKENS, _TOKENS_A_TOPIC = 3_000_000, 25_000  # of the sample
_LEAST_JUDGED, _JUDGED_A_TOPIC = 4096, 24  # documents
_STACKED_FLOATS = 1 << 27  # of the tables that share launches
_CORRECTION = (1.3, 1.0, 2.0)  # the encoder's p, a and c, between each two of four sweeps


class Sample:
    """Topics here are expected counts in the sample, (words, K), without their prior.

    Attributes:
        words: The columns that are kept, rising.
        extra_prior: (words, S) that of the first S topics, which are seeded and keep their places.
    """

    def __init__(
        self,
        documents: Documents,
        topics: Topics,
        schedule: Schedule,
        seed: int,
        n_topics: int,
        least: tuple[int, int] = (1, 0),
    ) -> None:
        """It is large enough for `n_topics`, has about the `least` documents and words or more, and takes its word
        priors from `topics`.
        """
        self.device, self.schedule, self.seed = topics.table.device, schedule, seed
        part = min(1, max(_LEAST_TOKENS, _TOKENS_A_TOPIC * n_topics) / documents.n_tokens)
        counts = documents.read(documents.sample(max(least[0], round(part * len(documents))), seed + 3))
        worth = np.where(topics.extra_prior.any(1).numpy(force=True), np.inf, documents.frequencies)
        self.words = np.sort(np.argsort(-worth, kind="stable")[: max(LEAST_WORDS, WORDS_A_TOPIC * n_topics, least[1])])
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
        self._divisions: dict[int, Division] = {}

    def split(self, fold: int) -> tuple["Sample", tuple[Counts, Counts]]:
        """The sample without a fifth of its documents, or 3,000 of them, and the two halves of those."""
        rows, rest = np.random.default_rng([self.seed, 2]).permutation(self.counts.shape[0]), copy(self)
        size = min(len(rows) // 5, 3000)
        rest._hold(take_rows(self.counts, np.sort(np.delete(rows, slice(fold * size, (fold + 1) * size)))))
        return rest, self._halves(rows[fold * size : (fold + 1) * size])

    def division(self, n_batches: int) -> Division:
        if n_batches not in self._divisions:
            order = np.random.default_rng([self.seed, n_batches]).permutation(self.counts.shape[0])
            parts = [np.sort(order[first::n_batches]) for first in range(n_batches)]
            bounds = np.cumsum([0, *map(len, parts)])
            self._divisions[n_batches] = Division(take_rows(self.counts, np.concatenate(parts)), bounds)
        return self._divisions[n_batches]

    def batch(self, rows: np.ndarray) -> Counts:
        return Counts.of(take_rows(self.counts, np.sort(rows))).to(self.device)

    def start(self, n_topics: int, rng: np.random.Generator) -> Tensor:
        table = random_topics(self.counts, self.frequencies, n_topics, self.schedule.start_document, rng)
        return torch.from_numpy(table).to(self.device)

    def fit(
        self,
        start: Tensor,
        batches: Division,
        n_steps: int,
        step: float,
        shrink: float,
        rng: np.random.Generator,
        prior: Tensor | None = None,
    ) -> Tensor:
        """Take some steps from the topics at `start`. Returns the mean of the last quarter."""
        return self.fits([(lambda: start, rng)], start.shape[1], batches, n_steps, step, shrink, prior)[0]

    def fits(
        self,
        starts: Sequence[tuple[Callable[[], Tensor], np.random.Generator]],
        n_topics: int,
        batches: Division,
        n_steps: int,
        step: float,
        shrink: float,
        prior: Tensor | None = None,
    ) -> list[Tensor]:
        """`fit` from each of some `starts`. On the CPU each has a core, and on a card they share its launches."""
        prior = self.doc_prior(n_topics) if prior is None else prior
        step *= min(1, max(0.3, (batches.bounds[1] / n_topics) ** 0.5))  # or it would forget topics that a batch lacks
        settings = Step(
            1.0,
            prior,
            self.corrections[: self.schedule.fit_sweeps - 1],
            shrink,
            self.prior,
            self.extra_prior,
            step,
            len(batches),
        )
        averaged = np.isin(np.arange(n_steps), range(n_steps - 1, 3 * n_steps // 4 - 1, -2))

        def mean(total: Tensor) -> Tensor:
            counts = total.div_(averaged.sum()).sub_(self.prior[:, None])[..., :n_topics]
            counts[..., : self.extra_prior.shape[1]] -= self.extra_prior
            return counts.clamp_min_(0)

        def alone(job: tuple[Callable[[], Tensor], np.random.Generator]) -> Tensor:
            table, rng = self._table(job[0]()), job[1]
            plan = np.column_stack([visits(len(batches), n_steps, rng), rng.integers(2**31, size=n_steps), averaged])
            return mean(cpu.steps(batches, table, table.sum(0)[:n_topics], settings, plan))

        if backend_for(self.prior) is cpu:
            batches.words  # noqa: B018  made once, before the threads ask for it
            return side_by_side(alone, starts)
        size, found = max(1, _STACKED_FLOATS // (len(self.words) * n_topics)), list[Tensor]()
        for first in range(0, len(starts), size):
            tables = self._table(torch.stack([start() for start, _ in starts[first : first + size]]))
            found += mean(stacked_steps(batches, tables, settings, averaged, starts[first][1]))
        return found

    def topic_counts(self, batch: Counts, counts: Tensor, prior: Tensor | None = None) -> Tensor:
        """(documents, K) the tokens that each of the topics `counts` explains."""
        (table, scale), prior = self.factors(counts), self.doc_prior(counts.shape[1]) if prior is None else prior
        return backend_for(table).encode(batch, table, scale, prior, self.corrections)

    def factors(self, counts: Tensor) -> tuple[Tensor, Tensor]:
        """The kernels' table and scale."""
        table = self._table(counts)
        return table, table.sum(0)[: counts.shape[1]].reciprocal()

    def _table(self, counts: Tensor) -> Tensor:
        """(..., words, W) with the priors."""
        n_topics, width = counts.shape[-1], cpu.aligned_width(counts.shape[-1])
        table = cpu.new_table(counts.numel() // n_topics, width, self.device).view(*counts.shape[:-1], width)
        torch.add(counts, self.prior[:, None], out=table[..., :n_topics])
        if n_seeded := self.extra_prior.shape[1]:
            table[..., :n_seeded] += self.extra_prior
        return table

    def doc_prior(self, n_topics: int) -> Tensor:
        return self.prior.new_full((n_topics,), self.schedule.prior_total / n_topics)

    def judged(self, n_topics: int) -> tuple[Counts, Counts]:
        """Two random halves of each of enough documents to compare `n_topics` by."""
        rows = np.random.default_rng([self.seed, 1]).permutation(self.counts.shape[0])
        return self._halves(rows[: self.n_judged(n_topics)])

    def n_judged(self, n_topics: int) -> int:
        return min(self.counts.shape[0], max(_LEAST_JUDGED, _JUDGED_A_TOPIC * n_topics))

    def _halves(self, rows: np.ndarray) -> tuple[Counts, Counts]:
        batch = Counts.of(take_rows(self.counts, np.sort(rows)))
        first, second = halve(batch, self.weighting, np.random.default_rng(self.seed))
        return first.to(self.device), second.to(self.device)
