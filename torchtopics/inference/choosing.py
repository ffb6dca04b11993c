"""The number of topics: the most that the data support, and that recur.

1. It searches for 5, 10, 20 and more topics, on a sample without a fifth of its documents.
2. At each size it merges or drops topics, as long as that costs those documents less than an eighth of an average
   topic's gain in log likelihood. The rest are supported. One that fewer than about six documents hold counts as not
   recurring, since any fit finds a long document again.
3. It stops at the first size with a tenth of its topics to spare, or from 80 on when no more topics recur than before.
4. On a small corpus it lowers the choice while fewer topics predict better over five splits, and to 1 unless some
   number beats one topic.
"""

import numpy as np
import torch
from torch import Tensor

from torchtopics.inference import pooling
from torchtopics.inference.documents import Documents
from torchtopics.inference.ranks import ALONE
from torchtopics.inference.repair import merge_costs
from torchtopics.inference.schedule import Schedule
from torchtopics.inference.search import pooled_fits
from torchtopics.inference.short_fits import Sample
from torchtopics.inference.start import word_prior
from torchtopics.models.topics import Topics
from torchtopics.ops import Counts, backend_for

SIZES = (5, 10, 20, 40, 80, 160)
_FITS = 16
_SEED = 0  # not the run's, so that every seed fits the same number of topics
_WORTH = 0.12  # of the average topic's gain in held-out likelihood, below which a topic is not supported
_LEAST_DOCUMENTS = 6  # of a topic
_TRIED_PAIRS = 3
_FULL = 0.9  # the part of a size's topics that must be supported for the next size to be tried
_ENOUGH_TOKENS, _FOLDS = 5_000, 5  # with fewer held out, the choice is checked on several splits


def choose_n_topics(documents: Documents, device: torch.device) -> tuple[int, str]:
    """K, and why. It searches at rising sizes, and merges each one's topics while held-out documents allow."""
    n_words, middle = documents.counts.shape[1], SIZES[3]
    plan = Schedule.plan(len(documents), n_words, documents.n_tokens, middle, 1).searching(1, documents, middle)
    topics = Topics(1, n_words)
    topics.prior.copy_(torch.from_numpy(word_prior(documents.frequencies, plan)))
    whole = Sample(documents, topics.to(device), plan, _SEED, SIZES[-1])
    sample, held_out = whole.split(0)
    best, reason = 1, "The documents are too few to tell topics apart."
    for size in (size for size in SIZES if 2 * size <= sample.counts.shape[0] and len(held_out[1].values)):
        rng = np.random.default_rng([_SEED, size])
        found, sketches = pooled_fits(sample, size, _FITS, ALONE)
        for _ in range(2):  # once the others have settled, a topic that held their leftovers is no longer needed
            found = sample.fit(found, sample.division(sample.n_large_batches), 12, 0.5, plan.shrink, rng)
            if (found := _supported(sample, found, held_out)).shape[1] == size:
                break
        supported = found.shape[1]
        recurs = pooling.recurrence(pooling.sketch(found), sketches, rng) > 0.5
        is_shared = _documents_of(sample, found, len(documents)) >= min(_LEAST_DOCUMENTS, len(documents) / 10)
        recurring = int((recurs & is_shared).sum())
        # Where the data run out of topics, the few that fail to recur in so short a search are real ones too.
        number = supported if supported < _FULL * size and recurring >= 0.8 * supported else recurring
        grew = number > 1.1 * best
        if number >= best:
            best = max(1, number)
            reason = (
                f"Of {size} tried, {supported} help to predict held-out documents, and {recurring} of those span "
                "several documents and are likely to recur."
            )
        if supported < _FULL * size or (size >= SIZES[4] and not grew):
            break
    else:
        reason += " More may recur: ask for them by number." * (best > SIZES[-2])
    if 2 * SIZES[0] <= sample.counts.shape[0] and 0 < held_out[1].values.sum() < _ENOUGH_TOKENS:
        wanted, best = best, _cross_validated(whole, max(2, best))
        if best != wanted:
            reason += f" In so small a corpus that may be chance, and over {_FOLDS} splits {best} predicted best."
    return best, f"Chose {best} topic{'s' * (best > 1)}. {reason}"


def _documents_of(sample: Sample, topics: Tensor, n_documents: int) -> Tensor:
    """(K,) about how many documents hold each topic: as many as would, if they had equal parts of it.

    A long document counts for no more than two usual ones, or it would hide all the others that hold its topics.
    """
    counts = sample.topic_counts(sample.judged(topics.shape[1])[0], topics).cpu()
    lengths = counts.sum(1, keepdim=True)
    counts = counts * (2 * lengths[lengths > 0].median() / lengths).clamp_max(1)
    return counts.sum(0).square() / counts.square().sum(0) * (n_documents / len(counts))


def _supported(sample: Sample, topics: Tensor, held_out: tuple[Counts, Counts]) -> Tensor:
    """Merge the cheapest pairs of topics, or drop the smallest, until each would cost held-out documents too much."""
    base, score = (_log_likelihood(sample, one, held_out) for one in (topics.sum(1, keepdim=True), topics))
    counts = [sample.topic_counts(half, topics) for half in sample.judged(topics.shape[1])]
    while (n_topics := topics.shape[1]) > 2:
        costs = torch.from_numpy(merge_costs(topics, *counts)) + torch.full((n_topics, n_topics), torch.inf).tril()
        pairs = [divmod(place, n_topics) for place in costs.flatten().argsort()[:_TRIED_PAIRS].tolist()]
        for pair in [*pairs, (None, int(topics.sum(0).argmin()))]:
            merged = _merged(topics, *pair)
            new = _log_likelihood(sample, merged, held_out)
            if score - new < _WORTH * abs(score - base) / n_topics:
                topics, score, counts = merged, new, [_merged(one, *pair) for one in counts]
                break
        else:
            break
    return topics


def _merged(columns: Tensor, kept: int | None, gone: int) -> Tensor:
    result = torch.cat([columns[:, :gone], columns[:, gone + 1 :]], 1)
    if kept is not None:
        result[:, kept] += columns[:, gone]
    return result


def _cross_validated(whole: Sample, n_topics: int) -> int:
    """Go down from `n_topics` while fewer predict better, and to 1 unless some number beats one topic."""
    best, most = 1, 0.0
    while n_topics > 1:
        gain = sum(_gain(*whole.split(fold), n_topics) for fold in range(_FOLDS))
        if gain > most:
            best, most = n_topics, gain
        elif best > 1:
            break
        n_topics = 2 * n_topics // 3
    return best


def _gain(sample: Sample, held_out: tuple[Counts, Counts], n_topics: int) -> float:
    """The held-out log likelihood of some topics, less that of one."""
    found = pooled_fits(sample, n_topics, _FITS // 2, ALONE)[0]
    return _log_likelihood(sample, found, held_out) - _log_likelihood(sample, found.sum(1, keepdim=True), held_out)


def _log_likelihood(sample: Sample, counts: Tensor, halves: tuple[Counts, Counts]) -> float:
    """Of the second half of each document, given its first."""
    table, scale = sample.factors(counts)
    theta = sample.topic_counts(halves[0], counts) + 4 * counts.sum(0) / counts.sum()
    theta = theta / theta.sum(1, keepdim=True) * scale
    return float(backend_for(table).walk(halves[1], theta, table)[0].cpu().double().sum())
