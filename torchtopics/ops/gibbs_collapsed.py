"""Collapsed Gibbs sweeps (Griffiths and Steyvers 2004), for short documents and few topics.

There the blocked sweep spends its time on drawing theta and phi, which then hold each token to its topic. A collapsed
sweep must finish one token before the next, so its vectors run across chains: sixteen take no longer than one.
"""

from typing import Any

import numpy as np
import torch

from torchtopics.ops import gibbs_cpu
from torchtopics.ops.counts import Counts
from torchtopics.ops.gibbs import LEAST_WEIGHT, Chains
from torchtopics.ops.gibbs_cpu import chain_seeds, uniforms
from torchtopics.ops.simd import LANES, address, if_less, inlined, load, maximum, offset, scratch, splat, store
from torchtopics.ops.threads import claim, kernel, launch


def suits(counts: Counts, n_topics: int) -> bool:
    """Whether a sweep of four chains is about as quick as a blocked one, or quicker."""
    return float(counts.lengths.sum()) * n_topics <= 50 * sum(counts.shape)


@inlined
def _move(state: Any, running: Any, width: int, token: Any, tallies: Any) -> Any:
    """Draw a `token`'s topic by its `running` weights, and move it there in its three rows of `tallies`.

    A token is one for its topic and zero for the others. Every row is K x LANES floats, which is `width`.
    """
    state, u = uniforms(state)
    target, passed = u * load(running, width - LANES), splat(0)
    for k in range(0, width, LANES):
        reached = if_less(load(running, k), target, 0, 1)
        change = reached - (passed + load(token, k))
        store(token, k, reached - passed)
        store(tallies[0], k, load(tallies[0], k) + change)
        store(tallies[1], k, load(tallies[1], k) + change)
        store(tallies[2], k, load(tallies[2], k) + change)
        passed = reached
    return state


@kernel
def _sweeps(queue: Any, seeds: Any, n_sweeps: int, rows: Any, columns: Any, counts: Any, given: Any) -> None:
    (doc_counts, word_counts, topics), (theta, phi, doc_prior, gain, word_prior, mass) = counts, given
    width = doc_prior[0].size
    running, totals = scratch(width), scratch(width)
    g, last = claim(queue, 1, len(seeds))
    while g < last:
        state, tokens = seeds[g], address(topics[g])
        documents, words, scores, table = address(doc_counts[g]), address(word_counts[g]), theta[g], phi[g]
        alpha, gains, eta, masses = address(doc_prior[g]), address(gain[g]), address(word_prior[g]), address(mass[g])
        for k in range(0, width, LANES):
            store(totals, k, splat(0))
        # The counts do not say which token has which topic, so the first pass draws that from theta and phi.
        for sweep in range(1 + n_sweeps):
            for i in range(len(rows)):
                d, v, token, total = rows[i] * width, columns[i] * width, offset(tokens, i * width), splat(0)
                for k in range(0, width, LANES):
                    if sweep:  # only the division waits for the last token, so it comes last
                        own = load(token, k)
                        score = load(documents, d + k) - own + load(alpha, k)
                        weight = load(words, v + k) - own + load(eta, v + k)
                        norm = load(totals, k) - own + load(masses, k)
                    else:
                        score, weight, norm = load(address(scores), d + k), load(address(table), v + k), splat(1)
                    total = total + maximum(score * load(gains, k), LEAST_WEIGHT) * maximum(weight, LEAST_WEIGHT) / norm
                    store(running, k, total)
                state = _move(state, running, width, token, (offset(documents, d), offset(words, v), totals))
        g, last = claim(queue, 1, len(seeds))


def _zeros(*shape: int) -> np.ndarray:
    """torch aligns them with the cache lines, and numpy does not."""
    return torch.zeros(shape, dtype=torch.float32, device="cpu").numpy()


def _across(values: np.ndarray) -> np.ndarray:
    """(C, ...) to (groups, ..., LANES). Spare lanes repeat the last chain."""
    lanes = _zeros(-(-len(values) // LANES), *values.shape[1:], LANES)
    for g, group in enumerate(lanes):
        part = np.moveaxis(values[g * LANES : (g + 1) * LANES], 0, -1)
        group[...] = part[..., -1:]
        group[..., : part.shape[-1]] = part
    return lanes


def advance(counts: Counts, chains: Chains, n_sweeps: int) -> None:
    """One sweep of `gibbs_cpu.advance`, which draws theta and phi, and then the rest with those summed out."""
    if chains.smooth is not None:
        raise ValueError("the topics must have no smooth parts")
    gibbs_cpu.advance(counts, chains, 1)
    tensors = chains.doc_counts, chains.word_counts, chains.theta, chains.phi, chains.doc_prior, chains.gain
    *tallies, theta, phi, alpha, gain = (tensor.numpy()[..., : chains.n_topics] for tensor in tensors)
    eta = chains.word_prior.numpy()[..., None] + chains.seeded.numpy()[:, : chains.n_topics]
    given = tuple(map(_across, (theta, phi / phi.sum(1, keepdims=True), alpha, gain, eta, eta.sum(1))))
    rows, columns = (part.numpy().repeat(counts.values.long().numpy()) for part in (counts.rows, counts.columns))
    drawn = tuple(_zeros(len(given[0]), size, chains.n_topics, LANES) for size in (*counts.shape, len(rows)))
    work = n_sweeps * len(rows) * given[2].size if len(given[2]) > 1 else 0
    launch(_sweeps, work, chain_seeds(len(given[2])), n_sweeps - 1, rows, columns, drawn, given)
    for tally, lanes in zip(tallies, drawn[:2], strict=True):
        for c, chain in enumerate(tally):
            chain[...] = lanes[c // LANES, ..., c % LANES]
