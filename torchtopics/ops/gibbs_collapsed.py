"""Collapsed Gibbs sweeps (Griffiths and Steyvers 2004), for short documents and few topics.

There the blocked sweep spends its time on drawing theta and phi, which then hold each token to its topic.
"""

from typing import Any

import numpy as np

from torchtopics.ops import gibbs_cpu
from torchtopics.ops.counts import Counts
from torchtopics.ops.gibbs import LEAST_WEIGHT, Chains
from torchtopics.ops.gibbs_cpu import chain_seeds, uniform
from torchtopics.ops.simd import inlined, scratch
from torchtopics.ops.threads import claim, kernel, launch

_LEAST, _ONE = np.float32(LEAST_WEIGHT), np.float32(1)


def suits(counts: Counts, n_topics: int) -> bool:
    """Whether a sweep costs at most about twice a blocked one. It moves two or three times as far."""
    return float(counts.lengths.sum()) * n_topics <= 50 * sum(counts.shape)


@inlined
def _choose(state: Any, running: Any, n_topics: int) -> Any:
    state, u = uniform(state)
    target, topic = u * running[n_topics - 1], 0
    for k in range(n_topics - 1):
        topic += running[k] <= target
    return state, np.uint32(topic)


@kernel
def _sweeps(queue: Any, seeds: Any, n_sweeps: int, n_topics: int, rows: Any, columns: Any, chains: Any) -> None:
    doc_counts, word_counts, theta, phi, doc_prior, gain, word_prior, seeded = chains
    running, totals, topics = scratch(n_topics), scratch(n_topics), np.empty(len(rows), np.uint32)
    c, last = claim(queue, 1, len(seeds))
    while c < last:
        state, documents, words, alpha, gains = seeds[c], doc_counts[c], word_counts[c], doc_prior[c], gain[c]
        eta = seeded + word_prior[c].reshape(-1, 1)
        mass, scale = eta.sum(0), gains / np.maximum(phi[c].sum(0), _LEAST)
        documents[:], words[:] = 0, 0
        for k in range(n_topics):
            totals[k] = 0
        # The counts do not say which token has which topic, so the first pass draws that from theta and phi.
        for sweep in range(1 + n_sweeps):
            for i in range(len(rows)):
                d, v, topic, total = rows[i], columns[i], topics[i], np.float32(0)
                if sweep:
                    documents[d, topic] -= _ONE
                    words[v, topic] -= _ONE
                    totals[topic] -= _ONE
                    for k in range(n_topics):
                        weight = (documents[d, k] + alpha[k]) * gains[k] * (words[v, k] + eta[v, k])
                        total = running[k] = total + weight / (totals[k] + mass[k])
                else:
                    for k in range(n_topics):
                        weight = max(theta[c, d, k] * scale[k], _LEAST) * max(phi[c, v, k], _LEAST)
                        total = running[k] = total + weight
                state, topic = _choose(state, running, n_topics)
                topics[i] = topic
                documents[d, topic] += _ONE
                words[v, topic] += _ONE
                totals[topic] += _ONE
        c, last = claim(queue, 1, len(seeds))


def advance(counts: Counts, chains: Chains, n_sweeps: int) -> None:
    """One sweep of `gibbs_cpu.advance`, which draws theta and phi, and then the rest with those summed out."""
    if chains.smooth is not None:
        raise ValueError("the topics must have no smooth parts")
    gibbs_cpu.advance(counts, chains, 1)
    n_topics, *tensors, _ = vars(chains).values()
    repeats, n_chains = counts.values.numpy().astype(np.int64), len(chains.phi)
    rows, columns = (part.numpy().astype(np.uint32).repeat(repeats) for part in (counts.rows, counts.columns))
    work, arrays = 16 * n_chains * n_sweeps * n_topics * len(rows), tuple(tensor.numpy() for tensor in tensors)
    launch(_sweeps, work, chain_seeds(n_chains), n_sweeps - 1, n_topics, rows, columns, arrays)
