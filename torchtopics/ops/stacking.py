"""Several fits in the same launches. Their tables stand one below another, as the words of one taller table."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from torchtopics.ops.backends import backend_for
from torchtopics.ops.division import Division, Step
from torchtopics.ops.reference import add_extra_prior


def visits(n_batches: int, n_steps: int, rng: np.random.Generator) -> np.ndarray:
    """(steps,) each pass takes the minibatches in a new order."""
    return np.concatenate([rng.permutation(n_batches) for _ in range(-(-n_steps // n_batches))])[:n_steps]


def stacked_steps(
    batches: Division, tables: Tensor, step: Step, summed: np.ndarray, rng: np.random.Generator
) -> Tensor:
    """Train `tables` (fits, V, W), and return the sum of what they were after the steps that `summed` marks.

    The minibatches are dealt out to a few stacks, with one for each place in a stack. After a round of the stacks, each
    table moves on to the next place, so that every fit sees other minibatches than its neighbours do.
    """
    n_fits, n_topics, kernels, total = len(tables), len(step.prior), backend_for(tables), torch.zeros_like(tables)
    n_stacks, word_prior = -(-len(batches) // n_fits), step.word_prior.repeat(n_fits)
    stacks, totals = batches.stacks(n_stacks, n_fits, tables.device), tables[..., :n_topics].sum(1)
    ones = tables.new_ones(len(summed), n_topics)  # stand in for the totals of the whole stack
    for number, (place, is_summed) in enumerate(zip(visits(n_stacks, len(summed), rng), summed, strict=True)):
        if n_fits > 1 and number and number % n_stacks == 0:
            tables, totals = tables.roll(1, 0), totals.roll(1, 0)
            total = total.roll(1, 0) if summed[:number].any() else total
        (batch, owners), table, seed = stacks[place], tables.flatten(0, 1), int(rng.integers(2**31))
        if n_fits == 1:
            kernels.step(batch, table, totals[0], step, seed)
        else:
            own = replace(step, gain=totals.reciprocal()[owners], word_prior=word_prior, extra_prior=table[:, :0])
            kernels.step(batch, table, ones[number], own, seed)
            totals = tables[..., :n_topics].sum(1)
            add_extra_prior(tables, totals, step.extra_prior, step.size)
        if is_summed:
            total += tables
    return total
