"""The topics that every model shares: a table of word-topic pseudo-counts."""

from functools import partial
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor, nn

from torchtopics.models.resizing import Resizing
from torchtopics.ops import Counts, backend_for, cpu
from torchtopics.ops.cpu import aligned_width, new_table
from torchtopics.ops.cpu_lag import Lag
from torchtopics.ops.division import Step
from torchtopics.ops.reference import add_extra_prior
from torchtopics.ops.threads import by_rows

MAX_TOPICS = 10_000
CONJUGATE: Any = {"conjugate": True}  # marks the sites that `Topics.update` is the inference for


class Topics(nn.Module):
    """The posterior phi_k ~ Dirichlet(table[:, k]), stored word-major.

    Attributes:
        table: (V, W) the word prior plus the expected counts. Columns past K are zero.
        totals: (K,) the table's column sums.
        prior: (V,) eta.
        extra_prior: (V, S) an addition to eta for the first S topics, which keep their places. Assign a tensor on the
            table's device to change S, which is 0 at first.
        recurrence: (K,) the chance that each topic comes back in another fit, or -1 if no search has told.
    """

    _lag: Lag | None = None
    totals: Tensor
    prior: Tensor
    extra_prior: Tensor
    recurrence: Tensor

    def __init__(self, n_topics: int, n_words: int) -> None:
        super().__init__()
        self.n_topics, self.n_words = n_topics, n_words
        self.register_buffer("table", new_table(n_words, aligned_width(n_topics), torch.get_default_device()))
        self.register_buffer("totals", torch.ones(n_topics, dtype=torch.float32))
        self.register_buffer("prior", torch.ones(n_words, dtype=torch.float32))
        self.register_buffer("extra_prior", torch.zeros(n_words, 0, dtype=torch.float32))
        self.register_buffer("recurrence", torch.full((n_topics,), -1, dtype=torch.float32))

    @property
    def table(self) -> Tensor:
        """Rows that a `step` has left behind catch up before anything reads them."""
        if "table" not in self._buffers:
            raise AttributeError("table")  # as `register_buffer` requires
        self.catch_up()
        return self._buffers["table"]  # type: ignore[return-value]

    @table.setter
    def table(self, table: Tensor) -> None:
        self._buffers["table"] = table

    @property
    def n_seeded(self) -> int:
        """S."""
        return self.extra_prior.shape[1]

    @property
    def pseudo_counts(self) -> Tensor:
        """(V, K) the table without its padding."""
        return self.table[:, : self.n_topics]

    def full_prior(self) -> Tensor:
        """(V, K) each topic's word prior. It may be a view, so do not write to it."""
        if not self.n_seeded:
            return self.prior[:, None].expand(-1, self.n_topics)
        return self.prior[:, None] + self._padded(self.extra_prior)

    def mean(self) -> Tensor:
        """(K, V) phi at its posterior mean."""
        return (self.pseudo_counts / self.totals).T

    def stand_in(self) -> Tensor:
        """(K, V) not a number, in place of phi, which takes V x K to work out. The likelihoods read its `source`."""
        topics: Any = self.totals.new_full((), torch.nan).expand(self.n_topics, self.n_words)
        topics.source = self
        return topics

    def counts(self) -> Tensor:
        """(V, K) the table less eta."""
        return (self.pseudo_counts - self.prior[:, None]).clamp_min_(0)

    def word_counts(self) -> Tensor:
        """(V,) the training tokens of each word."""
        return (self.pseudo_counts - self.full_prior()).sum(1).clamp_min(0)

    def shares(self) -> Tensor:
        """(K,) each topic's share of the training tokens."""
        tokens = (self.totals - self.prior.sum() - self._padded(self.extra_prior.sum(0))).clamp_min(1e-6)
        return tokens / tokens.sum()

    def order(self) -> Tensor:
        """(K,) the first S topics as they stand, and then the others by falling share."""
        keys = self.shares()
        keys[: self.n_seeded] = torch.inf
        return keys.argsort(descending=True, stable=True)

    def top_words(self, n: int) -> Tensor:
        """(K, n) the columns of each topic's most probable words."""
        return self.pseudo_counts.T.contiguous().topk(min(n, self.n_words)).indices

    def model(self) -> Tensor:
        """phi_k ~ Dirichlet(eta), (K, V)."""
        prior = dist.Dirichlet(self.full_prior().T, validate_args=False)
        return pyro.sample("topics", prior.to_event(1), infer=CONJUGATE.copy())

    def guide(self) -> Tensor:
        """phi at its posterior mean, (K, V)."""
        return pyro.sample("topics", dist.Delta(self.mean(), event_dim=2, validate_args=False), infer=CONJUGATE.copy())

    def assign(self, pseudo_counts: Tensor) -> None:
        """Replace the table with `pseudo_counts` (V, K)."""
        self.pseudo_counts.copy_(pseudo_counts)
        self.totals.copy_(self.table.sum(0)[: self.n_topics])

    def update(self, batch: Counts, theta: Tensor, step: float, weight: float) -> None:
        """table <- (1 - step) table + step (eta + weight x the batch's expected counts).

        A word's count is shared among the topics in proportion to `theta` (rows, K) times its row of the table.
        """
        self.totals.copy_(backend_for(self.table).update(batch.transposed, theta, self.table, self.prior, step, weight))
        add_extra_prior(self.table, self.totals, self.extra_prior, step)

    def step(self, batch: Counts, settings: Step, seed: int, coming: Counts | None) -> Tensor:
        """`Backend.step`. On the CPU, words that are in neither the `batch` nor the `coming` one may lag."""
        if self.n_seeded or backend_for(self.totals) is not cpu:
            return backend_for(self.table).step(batch, self.table, self.totals, settings, seed)
        if self._lag is None:
            self._lag = Lag(self.table, self.prior, self.n_topics)
        return self._lag.step(batch, self.totals, settings, seed, coming)

    def join(self, average: Tensor, weight: float) -> None:
        """Move a running `average` by a `weight` toward the table. It may be read after `catch_up`."""
        if self._lag is None:
            by_rows(partial(Tensor.lerp_, weight=weight), average, self.table)
        else:
            self._lag.join(average, weight)

    def catch_up(self) -> None:
        if self._lag is not None:
            self._lag.catch_up()
            self._lag = None

    def blend(self, expected: Tensor, step: float, weight: float) -> None:
        """The move of `update`, toward expected counts (V, K) that the caller has worked out."""
        self.assign(self.pseudo_counts.lerp(self.full_prior().add(expected, alpha=weight), step))

    def reorder(self, order: Tensor) -> None:
        """Make topic `order[k]` topic k. S grows if a topic with an extra prior moves past it."""
        by_rows(lambda rows: rows.copy_(rows.gather(1, order.expand_as(rows))), self.pseudo_counts)
        self.totals.copy_(self.totals[order])
        self.recurrence.copy_(self.recurrence[order])
        if self.n_seeded:
            last = int((order < self.n_seeded).nonzero().max())
            self.extra_prior = self._padded(self.extra_prior).index_select(1, order[: last + 1])

    def resize(self, resizing: Resizing) -> None:
        """A new word gets the prior of a middling old one, which is rare too, and a changed topic has no recurrence."""
        counts = resizing.by_word(resizing.counts((self.pseudo_counts - self.full_prior()).clamp_min_(0)))
        seeded = [new for new, group in enumerate(resizing.groups) if group and min(group) < self.n_seeded]
        extra = resizing.counts(self._padded(self.extra_prior)) if seeded else self.extra_prior
        self.extra_prior = resizing.by_word(extra[:, : max(seeded, default=-1) + 1])
        self.prior = resizing.by_word(self.prior).masked_fill_(resizing.is_new, self.prior.median())
        known, self.recurrence = self.recurrence, self.recurrence.new_full((resizing.n_topics,), -1)
        self.recurrence[list(resizing.untouched)] = known[list(resizing.untouched.values())]
        self.n_words, self.n_topics = counts.shape
        self.table = new_table(self.n_words, aligned_width(self.n_topics), counts.device)
        self.totals = counts.new_ones(self.n_topics)
        self.assign(counts.add_(self.full_prior()))

    def _padded(self, seeded: Tensor) -> Tensor:
        """(..., S) to (..., K), with zeros."""
        return nn.functional.pad(seeded, (0, self.n_topics - self.n_seeded))

    def _apply(self, *arguments: Any, **options: Any) -> Any:
        self.catch_up()
        return super()._apply(*arguments, **options)

    def _save_to_state_dict(self, *arguments: Any) -> None:
        self.catch_up()
        super()._save_to_state_dict(*arguments)

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *arguments: Any) -> None:
        """Take S from the state. That of format 1 has no recurrence."""
        self.catch_up()
        state_dict.setdefault(f"{prefix}recurrence", self.recurrence)
        saved = state_dict.setdefault(f"{prefix}extra_prior", self.extra_prior)
        if saved.ndim == 2 and self.n_seeded != saved.shape[1] <= self.n_topics:
            self.extra_prior = self.extra_prior.new_zeros(self.n_words, saved.shape[1])
        super()._load_from_state_dict(state_dict, prefix, *arguments)
