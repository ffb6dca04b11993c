"""Sweeps of blocked Gibbs sampling: their state, and their statement in plain torch, for any device."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from torchtopics.ops.counts import Counts

LEAST_LOG = -80.0  # of the factor U^(1/shape) in a Gamma draw, which float32 must hold
LEAST_WEIGHT = 1e-16  # of theta and of phi in a split, so that their product is never a slow, subnormal float
OWN_PRIOR = 10.0  # a smooth part's share of its topic is Beta(Smooth.weight, OWN_PRIOR)
_GATHERED = 1 << 22  # floats at a time


class Smooth(NamedTuple):
    """Makes each topic a mixture of two Dirichlet draws: its own part, under the word prior, and a smooth part."""

    counts: Tensor  # (C, V, W) those of `word_counts` that came from the smooth parts
    prior: Tensor  # (C, V) their Dirichlet's parameter
    weight: Tensor  # (C,) see OWN_PRIOR


@dataclass(frozen=True)
class Chains:
    """The state of C chains, in contiguous float32 tensors of aligned width W. Columns past K mean nothing.

    A sweep draws theta and phi given the counts, and then splits every token among the topics to give new counts.
    With `smooth` parts, it ends by splitting each word count between the topic's two parts.
    """

    n_topics: int
    doc_counts: Tensor  # (C, D, W) the tokens that each topic holds
    word_counts: Tensor  # (C, V, W)
    theta: Tensor  # (C, D, W) Gamma(doc_prior + doc_counts, 1)
    phi: Tensor  # (C, V, W) whose columns are in proportion to the topics
    doc_prior: Tensor  # (C, W)
    gain: Tensor  # (C, W) theta's scale: 1 / (rate + 1) for Gamma-Poisson, and 1 for LDA
    word_prior: Tensor  # (C, V)
    seeded: Tensor  # (V, W) what seed words add to the word prior
    smooth: Smooth | None = None


def gamma(shape: Tensor) -> Tensor:
    """Gamma(a, 1) = Gamma(a + 1, 1) U^(1/a)."""
    draws = torch.distributions.Gamma(shape + 1, torch.ones_like(shape), validate_args=False).sample()
    return draws * (torch.rand_like(shape).log() / shape).clamp_min(LEAST_LOG).exp()


def _tokens(ends: Tensor, size: int) -> list[tuple[int, int]]:
    """All the tokens as (first, last) pieces of at most `size`, given where each cell's tokens end."""
    n_tokens = int(ends[-1])
    return [(first, min(first + size, n_tokens)) for first in range(0, n_tokens, size)]


def _draw_topics(chains: Chains) -> Tensor | float:
    """Draw `phi`, and return how much of it the smooth parts are, (C, V, K)."""
    k, smooth = chains.n_topics, chains.smooth
    borrowed = torch.zeros_like(chains.phi[:, :1, :k]) if smooth is None else smooth.counts[..., :k]
    kept = chains.word_counts[..., :k] - borrowed
    own = chains.phi[..., :k].copy_(gamma(chains.word_prior[..., None] + chains.seeded[:, :k] + kept))
    if smooth is None:
        return 0.0
    odds = gamma(smooth.weight[:, None] + borrowed.sum(1)) / gamma(OWN_PRIOR + kept.sum(1))
    parts = gamma(smooth.prior[..., None] + borrowed).clamp_min(LEAST_WEIGHT)
    parts *= (own.sum(1) * odds / parts.sum(1)).clamp_min(LEAST_WEIGHT)[:, None]
    own += parts
    return parts


def advance(counts: Counts, chains: Chains, n_sweeps: int) -> None:
    """Take `n_sweeps` sweeps in place, with torch's own generator."""
    (n_chains, _, width), k = chains.theta.shape, chains.n_topics
    theta, phi = chains.theta[..., :k], chains.phi[..., :k]
    ends = counts.values.long().cumsum(0)
    pieces = _tokens(ends, max(1, _GATHERED // (n_chains * k)))
    for _ in range(n_sweeps):
        theta.copy_(gamma(chains.doc_prior[:, None, :k] + chains.doc_counts[..., :k]))
        parts = _draw_topics(chains)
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
        if chains.smooth is not None:
            chains.smooth.counts[..., :k] = torch.binomial(chains.word_counts[..., :k], parts / phi)


def prior_tokens(tally: Tensor, prior: Tensor, extra: Tensor) -> tuple[Tensor, Tensor]:
    """A draw of how many tokens of `tally` (C, rows, K) came from `prior`, not from one another: (C, rows) and (C, K).

    The i-th token of a cell does so with probability prior / (prior + extra + i). `prior` has the shape of `tally`,
    and `extra` is (rows, K). Both may be expanded views.
    """
    chain, row, topic = tally.nonzero(as_tuple=True)
    sizes = tally[chain, row, topic].long()
    ends = sizes.cumsum(0)
    by_row, by_topic = (sizes.new_zeros(len(tally), size) for size in tally.shape[1:])
    for first, last in _tokens(ends, _GATHERED // 8):
        tokens = torch.arange(first, last, device=ends.device)
        cells = torch.searchsorted(ends, tokens, right=True)
        c, r, k = chain[cells], row[cells], topic[cells]
        chances = prior[c, r, k] / (prior[c, r, k] + extra[r, k] + (tokens - ends[cells] + sizes[cells]))
        drawn = (torch.rand_like(chances) < chances).long()
        by_row.index_put_((c, r), drawn, accumulate=True)
        by_topic.index_put_((c, k), drawn, accumulate=True)
    return by_row, by_topic
