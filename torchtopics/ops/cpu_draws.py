"""What the numba kernels do to a document's topic counts: correct them between sweeps, and draw from them."""

from typing import Any

import numpy as np

from torchtopics.ops.reference import TINY
from torchtopics.ops.simd import (
    LANES,
    called,
    counting_from,
    exp,
    inlined,
    lane,
    load,
    log,
    maximum,
    splat,
    sqrt,
    store,
    to_float,
    totals,
)


@inlined
def _shrunk(topic_counts: Any, shrink: float) -> Any:
    return topic_counts * topic_counts / (topic_counts + (shrink + TINY))


@inlined
def mix(x: Any) -> Any:
    x = (x ^ (x >> 16)) * 0x21F0AAAD
    x = (x ^ (x >> 15)) * 0x735A2D97
    return x ^ (x >> 15)


@inlined
def _gamma(shape: Any, key: Any) -> Any:
    first, second = (to_float(key >> 9) + 0.5) * 2.0**-23, (to_float(mix(key + 1) >> 9) + 0.5) * 2.0**-23
    normal = 4.91 * (exp(0.14 * log(first)) - exp(0.14 * log(1 - first)))
    centre = shape + 2 / 3
    root = maximum(1 + normal / sqrt(9 * centre), 0.05)
    return centre * root * root * root * exp(maximum(log(second) / shape, -20))


@called
def correct(theta: Any, slopes: Any, scales: Any, priors: Any, correction: Any, width: int) -> None:
    """The next sweep's theta, in place, by the p, a and c at `correction`. It overwrites the `slopes`."""
    length = corrected = splat(0)
    for k in range(0, width, LANES):
        plain = load(theta, k) * load(slopes, k)
        n = plain * exp((correction[0] - 1) * log(load(slopes, k) * load(scales, k) + TINY))
        store(slopes, k, n)
        length, corrected = length + plain, corrected + n
    sums = totals((length, corrected))
    rescale = splat(lane(sums, 0)) / (splat(lane(sums, 1)) + TINY)
    for k in range(0, width, LANES):
        n = _shrunk(load(slopes, k) * rescale, correction[2])
        store(theta, k, (correction[1] * load(priors, k) + n) * load(scales, k))


@called
def draw(counts: Any, scales: Any, priors: Any, shrink: np.float32, seed: int, width: int, out: Any) -> None:
    row = mix(counting_from(0) * 0 + seed)
    for k in range(0, width, LANES):
        shape = load(priors, k) + _shrunk(load(counts, k), shrink)
        store(out, k, _gamma(shape, mix(row ^ (counting_from(k) * 0x9E3779B9))) * load(scales, k))
