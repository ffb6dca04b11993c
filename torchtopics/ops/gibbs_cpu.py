"""`ops.gibbs` in numba. A thread takes a whole chain, so many sweeps run with no return to Python."""

from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import types
from torch import Tensor

from torchtopics.ops.counts import Counts
from torchtopics.ops.cpu_draws import mix
from torchtopics.ops.gibbs import LEAST_LOG, LEAST_WEIGHT, OWN_PRIOR, Chains
from torchtopics.ops.simd import (
    LANES,
    address,
    counting_from,
    exp,
    floats,
    if_less,
    inlined,
    intrinsic,
    lane,
    load,
    log,
    maximum,
    offset,
    prefetch,
    scratch,
    shuffle,
    splat,
    sqrt,
    store,
    to_float,
)
from torchtopics.ops.threads import claim, kernel, launch

_AHEAD = 6  # non-zeros


@intrinsic
def _running_sum(_: Any, vector: Any) -> Any:
    """Lane i becomes the sum of lanes 0 to i."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        x = args[0]
        for shift in (1, 2, 4, 8):
            # Shifting zeros in compiles to an instruction that waits for its last result on AMD, so rotate and mask.
            rotated = shuffle(builder, x, x, [(i - shift) % LANES for i in range(LANES)])
            kept = builder.fmul(rotated, x.type([float(i >= shift) for i in range(LANES)]), flags=("contract",))
            x = builder.fadd(x, kept, flags=("contract",))
        return x

    return floats(floats), generate


@intrinsic
def _count_less(_: Any, x: Any, y: Any) -> Any:
    """The number of lanes in which x < y."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        mask = builder.bitcast(builder.fcmp_ordered("<", *args), ir.IntType(LANES))
        return builder.ctpop(builder.zext(mask, ir.IntType(64)))

    return types.int64(floats, floats), generate


@inlined
def _uniform(state: Any) -> Any:
    """The next state of Knuth's 64-bit congruential generator, and its leading bits as a number in [0, 1)."""
    state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return state, np.float32(np.int64(state >> np.uint64(40))) * np.float32(2.0**-24)


@inlined
def uniforms(state: Any) -> Any:
    """The next state, and its hash as sixteen numbers strictly between 0 and 1."""
    state = _uniform(state)[0]
    keys = mix(mix(counting_from(state >> np.uint64(32))) ^ state)
    return state, (to_float(keys >> 9) + 0.5) * 2.0**-23


@inlined
def _normals(state: Any) -> Any:
    """Box and Muller's transform, with the sine's series on half a turn."""
    state, first = uniforms(state)
    state, second = uniforms(state)
    x = (second - 0.5) * np.pi
    z = x * x
    sine = x * (1 - z * (1 / 6 - z * (1 / 120 - z * (1 / 5040 - z * (1 / 362880 - z * (1 / 39916800))))))
    return state, sqrt(-2 * log(first)) * sine


@inlined
def _gammas(state: Any, shape: Any) -> Any:
    """Gamma(shape + 1) by Marsaglia and Tsang's rejection, times U^(1/shape). A lane of shape 0 gives 0."""
    centre = shape + 2 / 3
    spread, draws = 1 / sqrt(9 * centre), if_less(0, shape, -1, 0)
    while _count_less(draws, splat(0)):
        state, x = _normals(state)
        state, u = uniforms(state)
        root = maximum(1 + spread * x, 1e-12)
        cube, z = root * root * root, x * x
        # The squeeze z^2 keeps large shapes right, where float32 loses the exact bound to cancellation.
        squeezed = if_less(u, 1 - 0.0331 * z * z, centre * cube, -1)
        accepted = if_less(log(u), 0.5 * z + centre * (1 - cube + log(cube)), centre * cube, squeezed)
        draws = if_less(draws, 0, accepted, draws)
    state, u = uniforms(state)
    return state, draws * exp(maximum(log(u) / shape, LEAST_LOG))


@inlined
def _draw_topics(state: Any, tally: Any, prior: Any, seeded: Any, used: Any, phi: Any, sums: Any) -> Any:
    """Draw `phi` and its column `sums`, and empty the `tally`."""
    width = phi.shape[1]
    for k in range(0, width, LANES):
        store(sums, k, splat(0))
    for v in range(len(phi)):
        for k in range(0, width, LANES):
            at = v * width + k
            shape = (load(address(tally), at) + load(address(seeded), at) + prior[v]) * load(used, k)
            state, draws = _gammas(state, shape)
            store(address(phi), at, draws)
            store(address(tally), at, splat(0))
            store(sums, k, load(sums, k) + draws)
    return state


@inlined
def _draw_mixed_topics(
    state: Any, tally: Any, prior: Any, seeded: Any, used: Any, phi: Any, sums: Any, smooth: Any, factors: Any
) -> Any:
    """`_draw_topics` with `smooth` parts, whose values take the place of their counts."""
    (counts, smooth_prior, weight), (n_words, width) = smooth, phi.shape
    parts = address(counts)
    for k in range(0, width, LANES):
        kept = borrowed = summed = splat(0)
        for v in range(n_words):
            at = v * width + k
            count = load(parts, at)
            store(address(tally), at, load(address(tally), at) - count)
            kept, borrowed = kept + load(address(tally), at), borrowed + count
            state, draws = _gammas(state, (count + smooth_prior[v]) * load(used, k))
            store(parts, at, maximum(draws, LEAST_WEIGHT))
            summed = summed + load(parts, at)
        state, above = _gammas(state, borrowed + weight)
        state, below = _gammas(state, kept + OWN_PRIOR)
        store(factors, k, above / below / summed * load(used, k))
    state = _draw_topics(state, tally, prior, seeded, used, phi, sums)
    for k in range(0, width, LANES):
        factor, summed = maximum(load(factors, k) * load(sums, k), LEAST_WEIGHT), load(sums, k)
        for at in range(k, n_words * width, width):
            store(parts, at, load(parts, at) * factor)
            store(address(phi), at, load(address(phi), at) + load(parts, at))
            summed = summed + load(parts, at)
        store(sums, k, summed)
    return state


@inlined
def _count_smooth(state: Any, smooth: Any, phi: Any, tally: Any, size: int) -> Any:
    """Turn the parts in `smooth` into binomial draws of how many tokens of `tally` came from them."""
    for at in range(0, size, LANES):
        left, drawn = load(tally, at), splat(0)
        chance = load(smooth, at) / load(phi, at)
        while _count_less(splat(0), left):
            state, u = uniforms(state)
            drawn, left = drawn + if_less(u, if_less(0, left, chance, 0), 1, 0), left - 1
        store(smooth, at, drawn)
    return state


@inlined
def _split(
    state: Any, cells: Any, weights: Any, phi: Any, width: int, n_topics: int, running: Any, tallies: Any
) -> Any:
    """Give each token of a document's `cells` a topic in proportion to `weights` x its word's row of `phi`."""
    columns, values, first, last = cells
    for i in range(first, last):
        at, ahead, total = columns[i] * width, columns[min(i + _AHEAD, last - 1)] * width, splat(0)
        for k in range(0, width, LANES):
            prefetch(phi, ahead + k)
            prefetch(tallies[1], ahead + k)
            part = _running_sum(load(weights, k) * maximum(load(phi, at + k), LEAST_WEIGHT))
            store(running, k, total + part)
            total = total + lane(part, LANES - 1)
        for _ in range(int(values[i])):
            state, u = _uniform(state)
            topic = 0
            for k in range(0, width, LANES):
                topic += _count_less(load(running, k), total * u)
            topic = min(topic, n_topics - 1)
            tallies[0][topic] += np.float32(1)
            tallies[1][at + topic] += np.float32(1)
    return state


@inlined
def _split_narrow(state: Any, cells: Any, weights: Any, phi: Any, units: Any, tallies: Any) -> Any:
    """`_split` for at most sixteen topics, whose counts stay in registers. Row k of `units` is a token of topic k."""
    columns, values, first, last = cells
    summed = splat(0)
    for i in range(first, last):
        at, split = columns[i] * LANES, splat(0)
        running = _running_sum(weights * maximum(load(phi, at), LEAST_WEIGHT))
        total = splat(lane(running, LANES - 1))
        for _ in range(max(1, int(values[i]))):  # a loop that is known to run compiles to less
            state, u = _uniform(state)
            split = split + load(units, LANES * _count_less(running, total * u))
        store(tallies[1], at, load(tallies[1], at) + split)
        summed = summed + split
    store(tallies[0], 0, summed)
    return state


@kernel
def _advance(queue: Any, seeds: Any, n_sweeps: int, n_topics: int, counts: Any, chains: Any, parts: Any) -> None:
    offsets, columns, values = counts
    doc_counts, word_counts, theta, phi, doc_prior, gain, word_prior, seeded = chains
    smooth, smooth_prior, weight = parts
    width = theta.shape[2]
    sums, weights, running, used = scratch(width), scratch(width), scratch(width), scratch(width)
    units = scratch(LANES * LANES)
    for k in range(width):
        used[k] = k < n_topics
    for i in range(LANES * LANES):
        units[i] = i % LANES == min(i // LANES, n_topics - 1)
    c, last = claim(queue, 1, len(seeds))
    while c < last:
        state, table, word_tally = seeds[c], address(phi[c]), address(word_counts[c])
        doc_tally, scores, priors, gains = address(doc_counts[c]), address(theta[c]), doc_prior[c], gain[c]
        for _ in range(n_sweeps):
            if len(smooth):
                mixed = smooth[c], smooth_prior[c], weight[c]
                state = _draw_mixed_topics(
                    state, word_counts[c], word_prior[c], seeded, used, phi[c], sums, mixed, running
                )
            else:
                state = _draw_topics(state, word_counts[c], word_prior[c], seeded, used, phi[c], sums)
            for d in range(len(offsets) - 1):
                tally = offset(doc_tally, d * width)
                for k in range(0, width, LANES):
                    state, draws = _gammas(state, (load(tally, k) + load(address(priors), k)) * load(used, k))
                    store(scores, d * width + k, draws)
                    scaled = draws * load(address(gains), k) / maximum(load(sums, k), LEAST_WEIGHT)
                    store(weights, k, maximum(scaled, LEAST_WEIGHT) * load(used, k))
                    store(tally, k, splat(0))
                cells = address(columns), address(values), offsets[d], offsets[d + 1]
                if width == LANES:
                    state = _split_narrow(state, cells, load(weights, 0), table, units, (tally, word_tally))
                elif width == 2 * LANES:  # a width that the compiler knows unrolls the loops
                    state = _split(state, cells, weights, table, 2 * LANES, n_topics, running, (tally, word_tally))
                else:
                    state = _split(state, cells, weights, table, width, n_topics, running, (tally, word_tally))
            if len(smooth):
                state = _count_smooth(state, address(smooth[c]), table, word_tally, phi[c].size)
        c, last = claim(queue, 1, len(seeds))


@kernel
def _prior_tokens(queue: Any, seeds: Any, tally: Any, prior: Any, extra: Any, by_row: Any, by_topic: Any) -> None:
    c, last = claim(queue, 1, len(seeds))
    while c < last:
        state = seeds[c]
        for row in range(tally.shape[1]):
            for k in range(tally.shape[2]):
                part, whole, n = prior[c, row, k], prior[c, row, k] + extra[row, k], 0
                for i in range(int(tally[c, row, k])):
                    state, u = _uniform(state)
                    n += u * (whole + np.float32(i)) < part
                by_row[c, row] += n
                by_topic[c, k] += n
        c, last = claim(queue, 1, len(seeds))


def chain_seeds(n_chains: int) -> np.ndarray:
    return torch.randint(2**63 - 1, (n_chains,), device="cpu").numpy().view(np.uint64)


def advance(counts: Counts, chains: Chains, n_sweeps: int) -> None:
    """See `gibbs.advance`. The kernel is seeded from torch's generator, and `counts` must store no zeros."""
    n_topics, *tensors, smooth = vars(chains).values()
    (n_chains, n_docs, width), n_words = chains.theta.shape, chains.phi.shape[1]
    if counts.shape != (n_docs, n_words) or width % LANES or not all(tensor.is_contiguous() for tensor in tensors):
        raise ValueError("the chains must be contiguous, of aligned width, and of the counts' shape")
    arrays = counts.offsets.numpy(), counts.columns.numpy(), counts.values.numpy()
    work = n_chains * n_sweeps * width * (len(counts.values) + n_docs + n_words)
    parts = smooth or (chains.phi[:0], chains.word_prior[:0], chains.word_prior[0, :0])
    state = (tuple(tensor.numpy() for tensor in group) for group in (tensors, parts))
    launch(_advance, work, chain_seeds(n_chains), n_sweeps, n_topics, arrays, *state)


def prior_tokens(tally: Tensor, prior: Tensor, extra: Tensor) -> tuple[Tensor, Tensor]:
    """See `gibbs.prior_tokens`."""
    by_row, by_topic = (np.zeros((len(tally), size), np.int64) for size in tally.shape[1:])
    arrays = tally.numpy(), prior.numpy(), extra.numpy()
    launch(_prior_tokens, LANES * tally.numel(), chain_seeds(len(tally)), *arrays, by_row, by_topic)
    return torch.from_numpy(by_row), torch.from_numpy(by_topic)
