"""How much a column changes the wording: as much as lets each half of the documents best predict the other."""

import torch
from torch import Tensor

from torchtopics.models.wording import NONE, Variation, add_at, multipliers, neighbours

_STRENGTHS = (NONE, 64, 16, 8, 4, 2, 1, 0.5, 0.25)
_DECAYS = (0.0, 0.2, 0.4, 0.6, 0.8, 0.9)
_JUDGED_CELLS, _LEAST_JUDGED_WORDS = 200_000, 200
_LEAST_GAIN = 5e-4  # in log likelihood a token; less is chance, or not worth the noise of more passes


def best_strengths(one: Variation, halves: Tensor, prior: Tensor, role: str) -> Tensor:
    """`Variation.strengths`, from the `halves` (2, pairs, K) and the word `prior`, on a sample of the words."""
    n_words, n_groups, n_topics = len(prior), one.n_groups, halves.shape[2]
    words, groups = one.words, one.groups
    every = max(1, n_words // max(_LEAST_JUDGED_WORDS, _JUDGED_CELLS // (2 * n_groups * n_topics)))
    judged = add_at(prior.new_zeros(n_words), words, halves.sum((0, 2))).argsort(stable=True)[every // 2 :: every]
    places = torch.full_like(prior, -1, dtype=torch.int64).index_put_((judged,), torch.arange(len(judged)).to(judged))
    kept = places[words] >= 0
    counts = halves.new_zeros(2, len(judged), n_groups, n_topics)
    counts[:, places[words[kept]], groups[kept]] = halves[:, kept]
    totals = torch.stack([one.by_group(half) for half in halves])[:, None]
    chances = (counts.sum(2, keepdim=True) + prior[judged, None, None]) / (totals.sum(2, keepdim=True) + prior.sum())
    others, rates = counts.flip(0), chances * totals.flip(0)

    def score(for_words: float, for_topics: float, decay: float) -> float:
        if decay not in smoothed:
            smoothed.clear()  # with many periods, each entry is large
            weights = neighbours(n_groups, decay, halves.device)
            near, near_totals = (weights @ counts, weights @ totals) if decay else (counts, totals)
            smoothed[decay] = near, chances * near_totals
        factors = multipliers(*smoothed[decay], for_words, for_topics)
        return float((others * factors.log() - rates * (factors - 1)).sum())

    smoothed: dict[float, tuple[Tensor, Tensor]] = {}
    best = [NONE, NONE, 0.4 * (role == "time")]
    grids = [_STRENGTHS, _STRENGTHS[: 1 if role == "batch" else None], _DECAYS[: None if role == "time" else 1]]
    for place in (1, 0, 2, 1) if role == "time" else (1, 0):
        best = max(([*best[:place], value, *best[place + 1 :]] for value in grids[place]), key=lambda own: score(*own))
    return halves.new_tensor(best if score(*best) > _LEAST_GAIN * float(counts.sum()) else [NONE, NONE, 0.0])
