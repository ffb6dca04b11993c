"""The sparse operation in plain torch, for any device and precision. The other back ends are tested against it."""

from collections.abc import Callable

import torch
from torch import Tensor

from torchtopics.ops.counts import Counts
from torchtopics.ops.division import Step

NAME = "torch"
TINY = 1e-20  # guards a logarithm or a division, and is far from zero in float32
# Floats gathered at a time, so that nothing grows to non-zeros x K. A card takes more, since launches are what it pays.
_GATHERED, GATHERED_ON_CARD = 1 << 22, 1 << 24


def _dots(counts: Counts, theta: Tensor, table: Tensor) -> Tensor:
    """theta_d . table_v at each non-zero."""
    size = max(1, (_GATHERED if table.is_cpu else GATHERED_ON_CARD) // table.shape[1])
    pieces = zip(counts.rows.split(size), counts.columns.split(size), strict=True)
    return torch.cat([(theta[rows] * table[columns]).sum(1) for rows, columns in pieces])


def walk(counts: Counts, theta: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
    table = table[:, : theta.shape[1]]
    rates = _dots(counts, theta, table).clamp_min(TINY**1.5)
    return counts.sum_rows(counts.values * rates.log()), counts.weighted_sum(counts.values / rates, table)


def curvature(counts: Counts, theta: Tensor, table: Tensor, direction: Tensor) -> Tensor:
    table = table[:, : theta.shape[1]]
    rates = _dots(counts, theta, table).clamp_min(TINY**1.5)
    return -counts.weighted_sum(counts.values / rates * (_dots(counts, direction, table) / rates), table)


def shrunk(topic_counts: Tensor, shrink: Tensor | float) -> Tensor:
    """n^2 / (n + c): about n - c for a large count and nothing for a small one, which leaves out a word's own count."""
    return topic_counts * topic_counts / (topic_counts + (shrink + TINY))


def unroll(gradient: Callable[[Tensor], Tensor], lengths: Tensor, prior: Tensor, corrections: Tensor) -> Tensor:
    """The encoder's sweeps from theta = prior, given the likelihood's `gradient` at theta. Returns (rows, K)."""
    theta = prior.expand(lengths.shape[0], -1)  # `len` would fix the number of rows in a trace
    for power, trust, shrink in map(Tensor.unbind, corrections.unbind()):
        # The guards are clamps, since ONNX's optimizer takes a tiny term for zero and drops it.
        topic_counts = theta * (power * gradient(theta).clamp_min(TINY).log()).exp()
        topic_counts = topic_counts * (lengths[:, None] / topic_counts.sum(1, keepdim=True).clamp_min(TINY))
        theta = trust * prior + shrunk(topic_counts.clamp_min(TINY**0.5), shrink)
    return theta * gradient(theta)


def encode(counts: Counts, table: Tensor, scale: Tensor, prior: Tensor, corrections: Tensor) -> Tensor:
    return unroll(lambda theta: walk(counts, theta * scale, table)[1] * scale, counts.lengths, prior, corrections)


def _mix(x: Tensor) -> Tensor:
    """A 32-bit integer hash, in int64."""
    x = x & 0xFFFFFFFF
    x = ((x ^ (x >> 16)) * 0x21F0AAAD) & 0xFFFFFFFF
    x = ((x ^ (x >> 15)) * 0x735A2D97) & 0xFFFFFFFF
    return x ^ (x >> 15)


def gamma(shape: Tensor, seed: int) -> Tensor:
    """Near-Gamma(shape, 1) draws, (rows, K), each a smooth function of its shape and a hash of (seed, row, topic).

    Gamma(a) = Gamma(a + 1) U^(1/a), and Gamma(a + 1) is close to the cube of a normal, whose quantile is close to
    Tukey's lambda at 0.14. With no rejection and no generator, every device draws the same.
    """
    rows, topics = (torch.arange(size, device=shape.device) for size in shape.shape)
    key = _mix(_mix(rows + seed)[:, None] ^ (topics * 0x9E3779B9))
    first, second = (((bits >> 9).to(shape.dtype) + 0.5) / 2**23 for bits in (key, _mix(key + 1)))
    normal = 4.91 * (first**0.14 - (1 - first) ** 0.14)
    centre = shape + 2 / 3
    root = (1 + normal / (9 * centre).sqrt()).clamp_min(0.05)
    return centre * root**3 * (second.log() / shape).clamp_min(-20).exp()


def sample(
    counts: Counts, table: Tensor, scale: Tensor, prior: Tensor, corrections: Tensor, shrink: float, seed: int
) -> tuple[Tensor, Tensor]:
    topic_counts = encode(counts, table, scale, prior, corrections)
    return topic_counts, scale * gamma(prior + shrunk(topic_counts, shrink), seed)


def update(words: Counts, theta: Tensor, table: Tensor, prior: Tensor, step: float, weight: float) -> Tensor:
    topics = table[:, : theta.shape[1]]
    expected = topics * walk(words, topics, theta)[1]
    return topics.lerp_(prior[:, None] + weight * expected, step).sum(0)


def step(counts: Counts, table: Tensor, totals: Tensor, settings: Step, seed: int) -> Tensor:
    scale = settings.gain / totals
    found, theta = sample(counts, table, scale, settings.prior, settings.corrections, settings.shrink, seed)
    totals.copy_(update(counts.transposed, theta, table, settings.word_prior, settings.size, settings.weight))
    add_extra_prior(table, totals, settings.extra_prior, settings.size)
    return found


def add_extra_prior(table: Tensor, totals: Tensor, extra_prior: Tensor, step: float) -> None:
    if n_seeded := extra_prior.shape[1]:
        table[..., :n_seeded].add_(extra_prior, alpha=step)
        totals[..., :n_seeded].add_(extra_prior.sum(0), alpha=step)
