"""The topics that every model shares: a table of word-topic pseudo-counts."""

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor, nn

from torchtopics.ops import Counts, backend_for
from torchtopics.ops.cpu import aligned_width


class Topics(nn.Module):
    """The posterior phi_k ~ Dirichlet(table[:, k]), stored word-major.

    Attributes:
        table: (V, W) the word prior plus the expected counts. Columns past K are zero.
        totals: (K,) the table's column sums.
        prior: (V,) eta.
    """

    table: Tensor
    totals: Tensor
    prior: Tensor

    def __init__(self, n_topics: int, n_words: int) -> None:
        super().__init__()
        self.n_topics, self.n_words = n_topics, n_words
        self.register_buffer("table", torch.zeros(n_words, aligned_width(n_topics), dtype=torch.float32))
        self.register_buffer("totals", torch.ones(n_topics, dtype=torch.float32))
        self.register_buffer("prior", torch.ones(n_words, dtype=torch.float32))

    @property
    def pseudo_counts(self) -> Tensor:
        """(V, K) the table without its padding."""
        return self.table[:, : self.n_topics]

    def mean(self) -> Tensor:
        """(K, V) phi at its posterior mean."""
        return (self.pseudo_counts / self.totals).T

    def shares(self) -> Tensor:
        """(K,) each topic's share of the training tokens."""
        tokens = (self.totals - self.prior.sum()).clamp_min(1e-6)
        return tokens / tokens.sum()

    def order(self) -> Tensor:
        """(K,) the topics by falling share."""
        return self.shares().argsort(descending=True, stable=True)

    def top_words(self, n: int) -> Tensor:
        """(K, n) the columns of each topic's most probable words."""
        return self.pseudo_counts.T.contiguous().topk(min(n, self.n_words)).indices

    def model(self) -> Tensor:
        """phi_k ~ Dirichlet(eta), (K, V)."""
        prior = dist.Dirichlet(self.prior.expand(self.n_topics, -1), validate_args=False)
        return pyro.sample("topics", prior.to_event(1))

    def guide(self) -> Tensor:
        """phi at its posterior mean, (K, V)."""
        return pyro.sample("topics", dist.Delta(self.mean(), event_dim=2, validate_args=False))

    def assign(self, pseudo_counts: Tensor) -> None:
        """Replace the table with `pseudo_counts` (V, K)."""
        self.pseudo_counts.copy_(pseudo_counts)
        self.totals.copy_(self.table.sum(0)[: self.n_topics])

    def update(self, batch: Counts, theta: Tensor, step: float, weight: float) -> None:
        """table <- (1 - step) table + step (eta + weight x the batch's expected counts).

        A word's count is shared among the topics in proportion to `theta` (rows, K) times its row of the table.
        """
        self.totals.copy_(backend_for(self.table).update(batch.transposed, theta, self.table, self.prior, step, weight))

    def reorder(self, order: Tensor) -> None:
        self.assign(self.pseudo_counts.index_select(1, order))
