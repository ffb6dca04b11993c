"""Sweeps of blocked Gibbs sampling: their state, and their statement in plain torch, for any device."""

from dataclasses import dataclass

import torch
from torch import Tensor

from torchtopics.ops.counts import Counts

LEAST_LOG = -80.0  # of the factor U^(1/shape) in a Gamma draw, which float32 must hold
LEAST_WEIGHT = 1e-16  # of theta and of phi in a split, so that their product is never a slow, subnormal float
_GATHERED = 1 << 22  # floats at a time


@dataclass(frozen=True)
class Chains:
    """The state of C chains, in contiguous float32 tensors of aligned width W. Columns past K mean nothing.

    A sweep draws theta and phi given the counts, and then splits every token among the topics to give new counts.
    """

    n_topics: int
    doc_counts: Tensor  # (C, D, W) the tokens that each topic holds
    word_counts: Tensor  # (C, V, W)
    theta: Tensor  # (C, D, W) Gamma(doc_prior + doc_counts, 1)
    phi: Tensor  # (C, V, W) Gamma(word_prior + seeded + word_counts, 1), whose columns are in proportion to the topics
    doc_prior: Tensor  # (C, W)
    gain: Tensor  # (C, W) theta's scale: 1 / (rate + 1) for Gamma-Poisson, and 1 for LDA
    word_prior: Tensor  # (C, V)
    seeded: Tensor  # (V, W) what seed words add to the word prior


def gamma(shape: Tensor) -> Tensor:
    """Gamma(a, 1) = Gamma(a + 1, 1) U^(1/a)."""
    draws = torch.distributions.Gamma(shape + 1, torch.ones_like(shape), validate_args=False).sample()
    return draws * (torch.rand_like(shape).log() / shape).clamp_min(LEAST_LOG).exp()


def _tokens(ends: Tensor, size: int) -> list[tuple[int, int]]:
    """All the tokens as (first, last) pieces of at most `size`, given where each cell's tokens end."""
    n_tokens = int(ends[-1])
    return [(first, min(first + size, n_tokens)) for first in range(0, n_tokens, size)]


def advance(counts: Counts, chains: Chains, n_sweeps: int) -> None:
    """Take `n_sweeps` sweeps in place, with torch's own generator."""
    (n_chains, _, width), k = chains.theta.shape, chains.n_topics
    theta, phi = chains.theta[..., :k], chains.phi[..., :k]
    ends = counts.values.long().cumsum(0)
    pieces = _tokens(ends, max(1, _GATHERED // (n_chains * k)))
    for _ in range(n_sweeps):
        theta.copy_(gamma(chains.doc_prior[:, None, :k] + chains.doc_counts[..., :k]))
        phi.copy_(gamma(chains.word_prior[..., None] + chains.seeded[:, :k] + chains.word_counts[..., :k]))
        weights = (theta * (chains.gain[:, :k] / phi.sum(1).clamp_min(LEAST_WEIGHT))[:, None]).clamp_min(LEAST_WEIGHT)
        chains.doc_counts.zero_()
        chains.word_counts.zero_()
        for first, last in pieces:
            cells = torch.searchsorted(ends, torch.arange(first, last, device=ends.device), right=True)
            rows, columns = counts.rows[cells], counts.columns[cells].long()
            running = (weights[:, rows] * phi[:, columns].clamp_min(LEAST_WEIGHT)).cumsum(2)
            targets = torch.rand_like(running[..., -1:]) * running[..., -1:]
            topics = (running[..., :-1] <= targets).sum(2)
            # Whole numbers add up exactly, so the order of a GPU's atomic additions does not matter.
            for tally, places in (chains.doc_counts, rows), (chains.word_counts, columns):
                tally.view(n_chains, -1).scatter_add_(1, places * width + topics, torch.ones_like(targets[..., 0]))


def prior_tokens(tally: Tensor, prior: Tensor, extra: Tensor) -> Tensor:
    """(C, K) a draw of how many of the tokens in `tally` (C, rows, K) came from `prior`, and not from one another.

    The i-th token of a cell does so with probability prior / (prior + extra + i). `prior` has the shape of `tally`,
    and `extra` is (rows, K). Both may be expanded views.
    """
    n_chains, _, k = tally.shape
    chain, row, topic = tally.nonzero(as_tuple=True)
    sizes = tally[chain, row, topic].long()
    ends, drawn = sizes.cumsum(0), sizes.new_zeros(n_chains * k)
    for first, last in _tokens(ends, _GATHERED // 8):
        tokens = torch.arange(first, last, device=ends.device)
        cells = torch.searchsorted(ends, tokens, right=True)
        c, r, t = chain[cells], row[cells], topic[cells]
        chances = prior[c, r, t] / (prior[c, r, t] + extra[r, t] + (tokens - ends[cells] + sizes[cells]))
        drawn.index_add_(0, c * k + t, (torch.rand_like(chances) < chances).long())
    return drawn.view(n_chains, k)
