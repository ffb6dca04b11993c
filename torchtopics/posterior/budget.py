"""How long the chains run. That follows from the corpus, so neither the machine nor the clock changes the result."""

from collections.abc import Callable, Iterator

import numpy as np

from torchtopics.ops import Counts
from torchtopics.ops.cpu import aligned_width
from torchtopics.posterior.sampler import Plan

_WORK = 8e10  # of one chain: about half a minute
_SWEEPS = 600, 250_000  # of one chain, whatever the work
_FIRST_SWEEPS = 8000  # at most, unless they are most of the budget
_LEAST_GROWTH = 3  # of a round over the last
_LATER_WARMUP = 12  # draws, which only serve to match the topics' labels


def rounds(
    counts: Counts, n_topics: int, chains: int, draws: int | None, thin: int | None, shortfall: Callable[[], float]
) -> Iterator[Plan]:
    """A plan, and longer ones to go on with until the budget of sweeps is spent. A `thin` that is given gets one.

    `shortfall` says how many times as long the last round should have been, or 0 if it was long enough.
    """
    rows = sum(counts.shape)
    work = (float(counts.lengths.sum()) + 16 * rows) * aligned_width(n_topics)  # of one sweep
    left = float(np.clip(_WORK / work, *_SWEEPS))
    usual = int(min(max(1e8 / (rows * n_topics), 25), 250))
    draws = draws or usual
    first = _FIRST_SWEEPS if left > (1 + _LEAST_GROWTH) * _FIRST_SWEEPS else left
    plan = Plan(chains, draws, max(25, max(draws, usual) // 3), thin or round(first / (usual + max(25, usual // 3))))
    yield plan
    while thin is None and (needed := shortfall()):
        left -= (plan.warmup + draws) * plan.thin
        wanted, most = round(max(needed, _LEAST_GROWTH) * plan.thin), int(left / (_LATER_WARMUP + draws))
        if most < 2 * plan.thin:
            return
        plan = Plan(chains, draws, _LATER_WARMUP, wanted if (1 + _LEAST_GROWTH) * wanted <= most else most)
        yield plan
