"""How long the chains run. That follows from the corpus, so neither the machine nor the clock changes the result.

A small corpus gets 4,000 sweeps or more at first, doubled until the chains converge, up to 500,000. A larger one gets
as many as the budget buys, and 600 past about 100 million tokens x K. The first round warms up for a quarter of its
draws. Each later one doubles `thin`, keeps every second draw, and fills up again. A `thin` that you give gets one
round, and no budget.
"""

import math
from dataclasses import replace

from torchtopics.posterior.sampler import Plan, Sampler

_WORK = 8e10  # of one chain. Four take about a minute on two cores.
_LEAST_SWEEPS, _MOST_SWEEPS = 600, 500_000  # of one chain, whatever the work
_FIRST_SWEEPS = 4000  # a budget that allows twice as many is spent in rounds


def first_plan(sampler: Sampler, draws: int | None, thin: int | None) -> Plan:
    """Fill in what is left out, so that the last plan that `doubled` allows spends the budget."""
    n_chains, sweeps = len(sampler.chains.phi), _sweeps(sampler)
    usual = int(min(max(1e8 / (sum(sampler.counts.shape) * sampler.chains.n_topics), 25), 250))
    growth = 2 ** int(math.log2(max(1, sweeps / _FIRST_SWEEPS)))
    draws, thin = draws or usual, thin or round(sweeps / (_warmup(usual) + growth * usual))
    return Plan(n_chains, draws, _warmup(max(draws, usual)), thin)


def doubled(sampler: Sampler, plan: Plan) -> Plan | None:
    """The plan for chains that are twice as long, if the budget allows it."""
    longer = replace(plan, warmup=plan.warmup // 2, thin=2 * plan.thin)
    return longer if (longer.warmup + longer.draws) * longer.thin <= 1.1 * _sweeps(sampler) else None  # thin is rounded


def _warmup(draws: int) -> int:
    return max(25, draws // 3)


def _sweeps(sampler: Sampler) -> float:
    return min(max(_WORK / sampler.work(), _LEAST_SWEEPS), _MOST_SWEEPS)
