"""The search for a run's first topics: many short fits, pooled and then repaired.

One fit ends in one of many optima, and which one is chance. What most fits share belongs to the corpus.

It runs on a sample of at least 3 million tokens and on the commonest 4,096 words, and both grow with K.

1. Up to 28 fits of LDA, 64 small steps each, from random starts. On the CPU each has a core, on a card they share
   launches, and ranks share them out.
2. Their topics are clustered into K by Ward's method on cosines, without those that the other fits support least. Each
   cluster is added up.
3. Every topic is split in two, or new ones are started, and the cheapest pairs are merged until K are left. A new
   topic stays only if it is worth four times an old one. This finds small themes, and parts two that share a topic. It
   needs over 25 documents to a topic.
4. Topics that hold a part of all the others are unmixed, up to K = 256.

A topic's recurrence is the chance that it has a partner when a random half of the short fits is pooled.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from torchtopics.inference import memory, pooling
from torchtopics.inference.ranks import Ranks
from torchtopics.inference.repair import repair, repair_bytes
from torchtopics.inference.schedule import BATCH_TOKENS_A_TOPIC
from torchtopics.inference.short_fits import Sample
from torchtopics.inference.trainer import Extension, Trainer
from torchtopics.inference.unmixing import shrink_under, unmix

_LEAST_SHRINK = 6.0  # sharper proportions part the topics in fewer steps


class Search(Extension):
    """Starts the topics from the search. `earlier` (V, K) are those of a finished run that gets more effort."""

    def __init__(self, earlier: Tensor | None = None) -> None:
        self.earlier = earlier

    def begin(self, trainer: Trainer) -> None:
        module, documents, schedule, ranks = trainer.module, trainer.documents, trainer.schedule, trainer.ranks
        topics, rng = module.topics, np.random.default_rng(trainer.seed)
        sample = Sample(documents, topics, schedule, trainer.seed, topics.n_topics)
        if not (scale := sample.n_tokens / documents.frequencies[sample.words].sum()):
            return
        if schedule.n_repairs:
            what = f"The repairs of {topics.n_topics:,} topics"
            memory.require(repair_bytes(sample, topics.n_topics), sample.device, what, "an effort of 0.4 or less")
        seeded = topics.table[:, : topics.n_seeded] - topics.extra_prior - topics.prior[:, None]
        seeded = seeded[sample.words].clamp_min(0) * scale
        earlier = [] if self.earlier is None else [self.earlier.to(seeded)[sample.words] * scale]
        found, sketches = pooled_fits(
            sample, topics.n_topics, schedule.n_fits, ranks, seeded, earlier * (schedule.n_fits // 5)
        )
        if schedule.n_repairs and topics.n_topics > max(1, topics.n_seeded):
            found = repair(sample, found, schedule.n_repairs, rng)
        recurrence = pooling.recurrence(pooling.sketch(found), sketches, rng)
        found, prior = unmix(sample, found, rng)
        # Machines may round differently, so all go on from the leader's result.
        changes = ranks.from_leader(
            lambda: (
                {}
                if prior is None
                else {"shrink": shrink_under(prior, schedule.shrink), "prior_total": float(prior.sum())}
            )
        )
        ranks.spread(found := found.contiguous())
        ranks.spread(recurrence)
        if changes:
            trainer.schedule = schedule = replace(schedule, **changes)
            module.follow(schedule)
            module.start_priors(schedule, documents.n_tokens / len(documents))
        order = module.places(found.sum(0))
        found, table = found.gather(1, order.expand_as(found)), topics.pseudo_counts
        torch.outer(torch.from_numpy(documents.frequencies).to(found), found.sum(0) / found.sum(), out=table)
        table[sample.words] = found.div_(scale)
        topics.assign(table.add_(topics.full_prior()))
        topics.recurrence.copy_(recurrence[order.cpu()])
        module.start_weights(lambda size: documents.spaced(size).to(module.device))
        for weight in module.weights():
            ranks.spread(weight.data)


def pooled_fits(
    sample: Sample,
    n_topics: int,
    n_fits: int,
    ranks: Ranks,
    seeded: Tensor | None = None,
    earlier: Sequence[Tensor] = (),
) -> tuple[Tensor, Tensor]:
    """The topics (words, K) on which short fits agree, and the fits' sketches, (fits, K, width).

    Every fit starts its first S topics from `seeded` (words, S). The `earlier` fits are pooled with the new ones.
    """
    schedule, n_seeded = sample.schedule, 0 if seeded is None else seeded.shape[1]
    n_batches = min(sample.n_tokens / n_topics / BATCH_TOKENS_A_TOPIC, sample.counts.shape[0] / 32)
    batches = sample.division(int(max(sample.n_large_batches, n_batches)))

    def start(rng: np.random.Generator) -> Tensor:
        topics = sample.start(n_topics, rng)
        if seeded is not None:
            topics[:, :n_seeded] = seeded
        return topics

    own = [np.random.default_rng([sample.seed, n_topics, number]) for number in range(ranks.rank, n_fits, ranks.size)]
    fits = [
        sample.prior.new_zeros(len(sample.words), n_topics) if ranks.size > 1 else sample.prior for _ in range(n_fits)
    ]
    fits[ranks.rank :: ranks.size] = sample.fits(
        [(partial(start, rng), rng) for rng in own],
        n_topics,
        batches,
        schedule.fit_steps,
        0.75,
        max(_LEAST_SHRINK, schedule.shrink),
    )
    ranks.add(*fits)
    fits = [*earlier, *fits]
    sketches, labels = pooling.sketch_all(fits), torch.arange(n_topics).repeat(len(fits), 1)
    if n_seeded < n_topics:
        labels[:, n_seeded:] = n_seeded + pooling.cluster(sketches[:, n_seeded:], n_topics - n_seeded)
    return pooling.pool(fits, labels, n_topics), sketches
