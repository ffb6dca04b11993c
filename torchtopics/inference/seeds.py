"""Seeded topics: their word prior, their start, and the reviews that keep each one about its seeds.

A light prior is all that a real theme needs. But a topic whose theme is missing, or small, drifts to whatever else
wants explaining, and no fixed strength suits both. So the prior starts light, and grows only for a topic that strays.
Under a heavy prior a topic can hold little but the prior's words, and the other topics take over the rest.

The topic begins as the words of the documents that hold its seeds, above all those that hold several. The seeds get
pseudo-counts worth 1% of an average topic's tokens, times `seed_strength` (1). There are about nine reviews. The topic
is tested on whether the other words in its seeds' documents belong to it. If a free topic has more of them, the two
change places. If it fails, its prior grows, on the seeds and on the words that often occur with two or more of them.
"""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.sparse import csr_matrix
from torch import Tensor

from torchtopics.errors import warn
from torchtopics.inference.documents import Documents
from torchtopics.inference.revival import DEAD
from torchtopics.inference.themes import ALONE, Theme, capped, companions, context, draw_examples, normalized
from torchtopics.inference.trainer import Extension, Trainer
from torchtopics.models.base import TopicModel
from torchtopics.ops import Counts

_LIGHT, _FIRM, _HEAVY = 0.01, 0.1, 10.0  # weights of a topic's extra prior, over the tokens of an average topic
_GROWTH = 3.0
_CLEAR, _DOUBTFUL, _STRAYED = 0.1, 0.035, 0.01  # of `Seeds._prominence`
_EVIDENT = 0.06  # the seeds' part of a topic's tokens, from which it needs no test
_BENCHMARK_RANK = 30
_PURE = 0.35  # the proportions' variance over its maximum, below which documents count as mixed
_N_REVIEWS, _LEAST_GAP = 9, 6  # a gap is in steps


class Seeds(Extension):
    """Starts the first S topics of a started model afresh, from `themes`. What it changes is in the model's buffers.

    Attributes:
        anchors: (V, S) each theme's seeds and their companions, summing to 1. The prior grows on these.
        starts: (V, S) the distribution of words around each theme's seeds.
    """

    def __init__(
        self, module: TopicModel, documents: Documents, seed: int, themes: Sequence[Theme], strength: float
    ) -> None:
        self.module, self.documents, self.seed = module, documents, seed
        topics, frequencies = self.module.topics, self.documents.frequencies
        self.themes, self.topic_tokens = themes, self.documents.n_tokens / topics.n_topics
        owners = np.repeat(np.arange(len(themes)), [len(theme.columns) for theme in themes])
        columns = np.array([column for theme in themes for column in theme.columns], np.int64)
        examples, holds, rates = draw_examples(self.documents, columns, self.seed)
        self._keep_evidence(examples, holds, rates, columns, owners)

        priors, anchors, starts = np.zeros((3, topics.n_words, len(themes)), np.float32)
        for k, theme in enumerate(themes):
            seeds, found = columns[owners == k], holds[owners == k]
            if not found.nnz:
                # The prior has to rest on some word, and the rarest takes the fewest tokens from the other topics.
                anchors[seeds if len(seeds) else frequencies.argmin(), k] = 1 / max(1, len(seeds))
                priors[:, k] = _HEAVY * anchors[:, k]
                continue
            weights = np.sqrt(frequencies[seeds])
            priors[seeds, k] = _LIGHT * strength * weights / weights.sum()
            anchor = companions(examples, found, frequencies, theme.n_seeds)
            anchor[seeds] = 0
            anchor[seeds] = (1.5 * anchor.max() or 1) * weights / weights.mean()
            anchors[:, k], starts[:, k] = anchor / anchor.sum(), context(examples, found, frequencies)
        self.anchors, self.starts = self._tensor(anchors), self._tensor(starts)
        self.first_prior = self._tensor(priors) * self.topic_tokens
        topics.extra_prior = self.first_prior.clone()
        self._set_counts(self.starts * self.topic_tokens)

    def _keep_evidence(
        self, examples: csr_matrix, holds: csr_matrix, rates: np.ndarray, columns: np.ndarray, owners: np.ndarray
    ) -> None:
        """Keep what a review reads: each seed's documents without it, and a sample of all documents."""
        n_drawn, device = holds.getnnz(1), self.module.device
        contexts = examples[holds.indices]
        contexts.data[contexts.indices == columns.repeat(n_drawn).repeat(contexts.getnnz(1))] = 0
        means = normalized(csr_matrix((capped(holds), np.arange(holds.nnz), holds.indptr), (len(columns), holds.nnz)))
        rows = self.documents.sample(min(max(1024, 16 * self.module.topics.n_topics), 8192), self.seed)
        sample = self.documents.read(rows)
        self.contexts, self.means, self.sample, self.presence = (
            Counts.of(matrix).to(device) for matrix in (contexts, means, sample, sample.sign().T / sample.shape[0])
        )
        trust = n_drawn / (n_drawn + 3)  # two or three documents can share a topic by chance
        owned = owners[:, None] == np.arange(len(self.themes))
        self.seed_rates = self._tensor((trust**3 * rates)[:, None] * owned)
        self.n_seeds = self._tensor(np.array([theme.n_seeds for theme in self.themes]))

    def finish(self, trainer: Trainer) -> None:
        shares = self.module.topics.shares().tolist()
        pairs = zip(self.themes, shares, strict=False)
        if tiny := [f"{theme.name!r} ({share:.2%})" for theme, share in pairs if share < DEAD / len(shares)]:
            warn(
                f"These seeded topics hold almost none of the tokens: {', '.join(tiny)}. Either the corpus has little "
                "of the theme, or it takes commoner seed words to find it."
            )

    def after_move(self, trainer: Trainer, seed: int) -> None:
        step, schedule = trainer.step, trainer.schedule
        last = int(schedule.averaging_from * schedule.n_steps) - 1
        gap = max(_LEAST_GAP, last // _N_REVIEWS)
        due = min(gap // 2, last) <= step <= last and (last - step) % gap == 0
        if due and len(self.contexts) and self.module.topics.n_topics > 1:
            self._review(step < schedule.priors_from * schedule.n_steps, _HEAVY if step == last else _FIRM)

    def _review(self, may_trade: bool, least: float) -> None:
        """Firm up the prior of the doubtful topics. Restart those that have strayed, under one of `least` or more."""
        topics = self.module.topics
        everywhere, contexts = self.module.proportions(self.sample), self.module.proportions(self.contexts)
        near = self.means.weighted_sum(self.means.values, contexts)
        places = torch.arange(topics.n_seeded, device=near.device)
        if may_trade and topics.n_seeded < topics.n_topics:
            places = self._trade(places, near, everywhere)
        prominence, counts = self._prominence(places, near, everywhere), self._counts()
        # Leaving a seed out of its documents hides the topic itself, if the seeds are much of it.
        untouched = (topics.extra_prior == self.first_prior).all(0)
        evident = untouched & ((counts * (self.first_prior > 0)).sum(0) > _EVIDENT * counts.sum(0))
        prominence = prominence.masked_fill(evident, torch.inf)
        anchored = (counts * (self.anchors > 0)).sum(0) > counts.sum(0) / 2
        strayed, weight = (prominence < _STRAYED) & ~anchored, topics.extra_prior.sum(0) / self.topic_tokens
        wanted = torch.where(strayed, (_GROWTH * weight).clamp(least, _HEAVY), _FIRM * (prominence < _DOUBTFUL))
        topics.extra_prior += self.anchors * ((wanted - weight).clamp_min(0) * self.topic_tokens)
        sizes = self.topic_tokens * (_FIRM / wanted.clamp_min(_FIRM)) ** 2  # each new chance is a smaller one
        self._set_counts(torch.where(strayed, self.starts * sizes, counts))

    def _trade(self, own: Tensor, near: Tensor, everywhere: Tensor) -> Tensor:
        """Give a seeded topic the counts of a free one that has more of its theme. Returns their old places, (S,).

        A theme may split in two, and nothing else makes the seeded topic the main part.
        """
        topics = self.module.topics
        uses = self.seed_rates.T @ (near - everywhere.mean(0))
        best, rivals = uses[:, len(own) :].max(1)
        rivals = rivals + len(own)
        trades = (best > uses.diagonal()) & (self._prominence(rivals, near, everywhere) > _CLEAR)
        trades &= uses[:, rivals].argmax(0) == own  # one taker for each free topic
        places = torch.where(trades, rivals, own)
        ours, theirs = self._counts() + topics.prior[:, None], topics.table[:, places] - topics.prior[:, None]
        topics.table[:, places], topics.totals[places] = ours, ours.sum(0)
        topics.extra_prior.copy_(torch.where(trades, self.first_prior, topics.extra_prior))
        self._set_counts(torch.where(trades, theirs, ours - topics.prior[:, None]).clamp_min(0))
        return places

    def _prominence(self, places: Tensor, near: Tensor, everywhere: Tensor) -> Tensor:
        """(S,) how far the topics at `places` are about the themes: 0.04 to 2 if truly so, and else under 0.01.

        The prior hands a topic its seeds wherever they occur, so their counts in it prove nothing. It earns a seed by
        its share of the other words in the seed's documents, `near` (seeds, K), beyond its share of any document,
        `everywhere` (sample, K). The cube keeps a small part of a common word from counting. What it has earned is
        measured against its 30th word. Both are counted in documents, since one long document would sway the tokens.
        """
        usual = everywhere.mean(0)
        # Where documents mix many topics, even a topic's own words lie in documents that have little more of it.
        purity = everywhere.var(0, correction=0).sum() / (1 - usual @ usual + 1e-6)
        attainable = (1 - usual[places]) * (purity / _PURE).clamp(0.1, 1) + 1e-6
        earned = self.seed_rates * ((near - usual)[:, places] / attainable).clamp(0, 1) ** 3
        agreed = (earned.sqrt().sum(0) ** 2 - (1 - ALONE) * earned.sum(0)) / (self.n_seeds - 1 + ALONE)
        rates = self.presence.weighted_sum(self.presence.values, everywhere[:, places])
        return agreed / rates.topk(min(_BENCHMARK_RANK, 1 + len(rates) // 10), dim=0).values[-1].clamp_min(1e-9)

    def _counts(self) -> Tensor:
        """(V, S) the seeded topics' expected counts."""
        topics = self.module.topics
        return (topics.table[:, : topics.n_seeded] - topics.extra_prior - topics.prior[:, None]).clamp_min(0)

    def _set_counts(self, counts: Tensor) -> None:
        topics = self.module.topics
        table = counts + topics.extra_prior + topics.prior[:, None]
        topics.table[:, : topics.n_seeded], topics.totals[: topics.n_seeded] = table, table.sum(0)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=self.module.device)
