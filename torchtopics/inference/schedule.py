"""Batch size, step size and stopping. They follow from the corpus and K alone, never from the machine.

After the search, a typical fit is 144 small steps on all the words, over 16 minibatches that are visited in a new
order on each pass. The model is a running average of those steps, and the priors are learned along the way. Short
documents get up to twice the steps, and large corpora get more minibatches. eta has a mean of 0.07, or less where few
tokens fall to each topic, and grows with a word's frequency.

At an effort of 0.2 there are 2 or 4 short fits with two sweeps a step, no repair, and about 90 larger steps: fewer
where topics have many tokens, and more where the search left many out. At 1 there are up to 28 fits, up to 6 rounds of
repair and 144 steps, and at 5 up to 140, up to 13 and 480. With seed words, or weights of its own to learn, a model
takes at least 240 steps from an effort of 0.2 up.

A model that does not search takes 240 steps at an effort of 1. Each topic starts as noise and one random document. In
the first 70%, large steps explore with a flat prior, and topics that are dead or repeat another restart as half of a
broad one. Then small steps are averaged. Its priors learn in the last 25%; any earlier, one topic would swallow the
corpus.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from torchtopics.inference.documents import Documents

QUICK = 0.2  # the effort of one quick fit, for the models that search
BATCH_TOKENS_A_TOPIC = 900  # in a short fit, unless the run's own minibatches have fewer
MAX_BATCH_TOKENS = 2_000_000
MAX_BATCH_DOCUMENTS = 65_536
LEAST_WORDS, WORDS_A_TOPIC = 4096, 16  # of the search
_AFTER_SEARCH = 0.6  # the part of a plain fit's steps that follow a search
_USUAL_LEFT_OUT = 0.18  # the part of the tokens that are of other words
_AMPLE_TOKENS = 22_000  # of a topic
_TOKENS_A_LOOK = 10_000_000  # a long run takes the ELBO more often, since that then costs nothing beside its steps


@dataclass(frozen=True)
class Schedule:
    """After a search, small steps are averaged while the priors are learned. Without one, large steps come first."""

    n_steps: int
    n_batches: int  # in one pass
    shrink: float
    prior_total: float  # of the document prior, at the start
    word_prior_mean: float
    encoder_documents: int
    exploring_step: float
    settling_step: float
    averaging_from: float  # this and `priors_from` are fractions of the run
    n_averaged: int
    n_revivals: int
    word_prior_power: float  # of a word's frequency
    start_document: float  # the part of a topic's start that is one document
    priors_from: float = 0.75
    n_encoder_steps: int = 20  # that take the ELBO, and the first
    encoder_every: int = 1  # of those, trains the encoder by it
    n_prior_steps: int = 16
    learning_rate: float = 0.3  # of the encoder
    least_batches: int = 1  # that keep a minibatch within its limits
    weights_from: float = 0.5  # a fraction of the run. Priors that learn too early let one topic swallow the corpus.
    n_weight_steps: int = 0  # or, if 0, all from there on
    averaging_power: float = 0.0  # an averaged step weighs as its number to this power
    brevity: float = 1.0  # from 1 for long documents to 2 for titles
    n_fits: int = 0  # of the search
    fit_steps: int = 0
    fit_sweeps: int = 4
    n_repairs: int = 0

    @classmethod
    def plan(
        cls, n_documents: int, n_words: int, n_tokens: float, n_topics: int, effort: float, n_empty: int = 0
    ) -> "Schedule":
        """The `n_empty` documents take room in a minibatch, and count for nothing else."""
        n_rows, n_documents = n_documents, max(1, n_documents - n_empty)
        mean_length = max(n_tokens / n_documents, 1)
        # A short document says little about each of its words, so titles and tweets get more steps, larger
        # minibatches, a longer average, a smoother start and a sparser document prior.
        brevity = min(2, max(1, 30 / mean_length))
        # A small corpus is cut in few parts, lest one part say nothing about a topic. In a large one the minibatch
        # grows as the root of the corpus, so the number of passes falls, in the end to below one.
        few = min(16 // brevity if n_topics > 1 else 1, n_documents // 32, max(4, n_tokens // 8_000))
        batch_tokens = min(125 * math.sqrt(n_tokens), MAX_BATCH_TOKENS)
        n_batches = int(min(n_documents, max(1, few, n_tokens / batch_tokens, n_rows / MAX_BATCH_DOCUMENTS)))
        # A step must not forget a topic just because the minibatch is too small to hold it.
        step = 0.75 * min(1, max(0.3, math.sqrt(n_documents / n_batches / n_topics)))
        return cls(
            n_steps=max(8, round(effort * min(240 * brevity, max(240, 60 * n_batches)))),
            n_batches=n_batches,
            shrink=3 + 65 / mean_length,
            prior_total=min(max(4, n_topics / 60), mean_length / 14 * min(1, mean_length / 10)),
            # Where few tokens fall to each cell of the table, a heavy prior drowns the small topics.
            word_prior_mean=min(0.07, 0.07 * math.sqrt(n_tokens / (n_words * n_topics))),
            encoder_documents=max(32, min(128, 6400 // n_topics)),
            exploring_step=step,
            settling_step=step * min(0.7, max(0.4, 4 / n_batches)),
            averaging_from=1 - 0.3 * math.sqrt(brevity),
            n_averaged=round(24 * brevity),
            n_revivals=max(6, min(12, 3000 // n_topics)),  # each costs K^2
            word_prior_power=0.35 / math.sqrt(brevity),
            start_document=0.5 / brevity**2,
            brevity=brevity,
            least_batches=math.ceil(max(n_tokens / MAX_BATCH_TOKENS, n_rows / MAX_BATCH_DOCUMENTS)),
        )

    def searching(
        self, effort: float, documents: Documents, n_topics: int, learns: bool = False, seeded: bool = False
    ) -> "Schedule":
        """The schedule that starts from a search, given this one at an effort of 1 as the measure of cost.

        A model that `learns` its weights at every step keeps all of this one's steps, at any effort from `QUICK` up. So
        does a `seeded` one, whose topics are reviewed before the average and the priors begin.
        """
        pace = self._pace(effort)
        if effort < 1:
            # Topics with many tokens each settle sooner, and the words that the search left out take longer.
            ease = min(1, max(0.75, math.sqrt(_AMPLE_TOKENS * n_topics / documents.n_tokens)))
            left_out = np.sort(documents.frequencies)[: -max(LEAST_WORDS, WORDS_A_TOPIC * n_topics)].sum()
            if left_out:  # with so few words that it saw them all, a step costs too little to save
                ease *= min(1.2, max(0.8, float(left_out) / documents.n_tokens / _USUAL_LEFT_OUT)) ** (2 - self.brevity)
            pace *= ease ** min(1, (1 - effort) / (1 - QUICK))
        keeps_steps = seeded or (learns and not self.n_weight_steps)
        n_steps = max(8, round(min(effort / QUICK, max(keeps_steps, _AFTER_SEARCH * pace)) * self.n_steps))
        # A quick fit has further to go from its search, so its steps are larger.
        haste = min(1.8, max(1, effort**-0.4))
        step = min(0.25 * haste, self.exploring_step * 2 / 3) * min(1, math.sqrt(200 / n_steps))
        # With few documents to a topic, which ones belong together is chance, and no repair can be judged.
        plenty = min(1, len(documents) / n_topics / 64)
        tokens = n_steps * documents.n_tokens / self.n_batches
        # A word's repeats, beyond those of chance, are no new evidence.
        repeats = min(0.2, max(0, documents.repetition - 0.05))
        return replace(
            self,
            n_steps=n_steps,
            shrink=self.shrink + 25 * repeats * plenty,
            exploring_step=step,
            settling_step=step,
            averaging_from=0.6 * seeded,
            priors_from=0.6 * seeded,
            weights_from=0.0,
            n_weight_steps=round(self.n_weight_steps * max(effort, QUICK) ** 0.4),
            n_averaged=min(n_steps // 3, 64),
            averaging_power=2 * (2 - self.brevity),  # short documents gain from a longer average
            n_revivals=0,
            # A run that is cut short needs the last of its curve, to tell that it was.
            n_encoder_steps=round(min(24, max(4 if effort < QUICK else 2, 12 * effort, tokens / _TOKENS_A_LOOK))),
            encoder_every=max(1, round(3 * min(1, effort**0.7))),
            encoder_documents=max(32, round(self.encoder_documents * min(1, effort**0.43))),
            learning_rate=0.7,  # its steps are few
            n_prior_steps=max(8, round(self.n_prior_steps * min(1, pace**2))),
            **self._search(effort, n_topics, documents.n_tokens, plenty),
        )

    def passes_after_search(self, effort: float) -> float:
        """About how often `searching` would read the corpus. It is known before the words are counted."""
        return min(effort / QUICK, _AFTER_SEARCH * self._pace(effort)) * self.n_steps / self.n_batches

    def _pace(self, effort: float) -> float:
        return effort ** (0.3 / self.brevity if effort < 1 else 0.75)

    def _search(self, effort: float, n_topics: int, n_tokens: float, plenty: float) -> dict[str, Any]:
        """The fields that size the search."""
        fit_steps, is_quick = max(4, round(64 * min(1, math.sqrt(effort / QUICK)))), effort <= 2 * QUICK
        cost = fit_steps * min(1, BATCH_TOKENS_A_TOPIC * n_topics * self.n_batches / n_tokens) / 240
        is_short = self.brevity > 1.5  # half of such a document is too little to judge a repair by
        budget = 2.0 if n_topics > 64 else 3.2 if is_short else 3.5  # in plain fits; less where the rest takes longer
        n_fits = min(28, budget / cost, 4096 / n_topics / (2 - plenty), 190 / math.sqrt(n_topics))
        n_fits = min(max(effort, effort ** (0.72 / self.brevity**0.3)) * n_fits, 28 * effort**1.2)
        if is_quick and n_fits >= 4 and not is_short:  # each of several fits can be rougher
            fit_steps = round(0.7 * fit_steps)
        return {
            "n_fits": 2 * max(1, int(n_fits / 2 + 0.01)),  # two halves of them tell how surely they agree
            "fit_steps": max(4, round(fit_steps * min(1, max(0.5, n_fits / 2)))),
            "fit_sweeps": 2 if is_quick else 4,  # two predict as well, but miss more of the small topics
            "n_repairs": 0 if is_quick or is_short or plenty <= 0.4 else round(6 * math.sqrt(effort)),
        }

    def averaging_weight(self, step: int) -> float:
        """The part of the running average that an averaged step takes."""
        return (self.averaging_power + 1) / (sum(map(self.is_averaged, range(step + 1))) + self.averaging_power)

    def step_size(self, step: int) -> float:
        return self.exploring_step if step < self.averaging_from * self.n_steps else self.settling_step

    def remaining(self, step: int) -> float:
        """What is left, before a step, of the part of the run in which weights learn. It is 0 until then."""
        start = self.weights_from
        return (self.n_steps - step) / (self.n_steps * (1 - start)) if step >= start * self.n_steps else 0.0

    def trains_weights(self, step: int) -> bool:
        return self.remaining(step) > 0 and self._is_among(step, self.n_weight_steps or self.n_steps, self.weights_from)

    def takes_elbo(self, step: int) -> bool:
        return step == 0 or self._is_among(step, self.n_encoder_steps, 0)

    def revives(self, step: int) -> bool:
        """The last restart comes before the priors move, which leaves its topics time to settle."""
        every = max(12, int(self.priors_from * self.n_steps / (self.n_revivals + 2)))
        return (
            step % every == 0
            and 0 < step // every <= self.n_revivals
            and step + every < self.priors_from * self.n_steps
        )

    def updates_priors(self, step: int) -> bool:
        return self._is_among(step, self.n_prior_steps, self.priors_from)

    def is_averaged(self, step: int) -> bool:
        return self._is_among(step, self.n_averaged, self.averaging_from)

    def _is_among(self, step: int, count: int, start: float) -> bool:
        """Whether a step is one of about `count`, evenly spaced from the fraction `start` of the run to its last."""
        span = self.n_steps * (1 - start)
        remaining = self.n_steps - 1 - step
        return remaining < span and remaining % max(1, round(span / count)) == 0
