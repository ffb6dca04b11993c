"""Gibbs sampling for LDA and Gamma-Poisson, started from a variational fit.

Each chain starts from its own draw around the fit, with a tenth of the fit's counts and so ten times its variance.
Topics can trade labels between chains and within one, so every draw is matched to the model's topics, by Hellinger
distance. Topics that seed words or unequal fixed priors tell apart keep their labels.

A sweep draws the topics and the documents, and then splits every token among the topics. With short documents and few
topics, the CPU sums both out for most sweeps, which is quicker there and mixes better.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from torchtopics.models.base import TopicModel
from torchtopics.models.priors import Prior
from torchtopics.models.randomness import seeded
from torchtopics.ops import Counts, gibbs, gibbs_collapsed, gibbs_cpu
from torchtopics.ops.cpu import aligned_width
from torchtopics.posterior import hyperpriors
from torchtopics.posterior.draws import Draws, reserve

_START_WEIGHT = 0.1  # of the fit's counts, so that the chains start with ten times its variance
_SWEEPS_PER_PRIOR_STEP = 8  # and four times as many collapsed ones, which are cheap beside it
_SPARSE = 0.25  # a greater word prior means few tokens, where smooth parts make modes that the chains cannot leave
_LEAST_SMOOTH = 0.05  # of the tokens


@dataclass(frozen=True)
class Plan:
    """Each chain discards `warmup` draws and keeps `draws`, with `thin` sweeps from one to the next."""

    chains: int
    draws: int
    warmup: int
    thin: int


class Sampler:
    """Several chains on the model's device. Their randomness comes from the seed alone."""

    def __init__(self, module: TopicModel, prior: Prior, counts: Counts, n_chains: int, seed: int) -> None:
        self.module, self.counts, self.rng = module, counts.to(module.device), np.random.default_rng(seed)
        self.backend = gibbs_cpu if module.device.type == "cpu" else gibbs
        self.lengths = counts.lengths.numpy(force=True).astype(float)
        self.first = dict(zip(module.priors, vars(prior).values(), strict=False))
        self.priors = {
            name: np.tile(part.numpy(force=True).astype(float), (n_chains, 1)) for name, part in self.first.items()
        }
        # A prior that the model works out from other tensors stays as it was fitted.
        self.fixed = module.fixed | {
            name for name, part in self.first.items() if not part.equal(module.get_buffer(name))
        }
        self.words = hyperpriors.WordPrior(np.tile(module.topics.prior.numpy(force=True).astype(float), (n_chains, 1)))
        self.priors["topic_word_prior"] = self.words.eta.mean(1)
        self.sampled = [name for name in self.priors if name not in self.fixed]
        self.chains = self._start(n_chains)
        self._swept = False  # until then, the counts are not whole
        self._push_priors()
        self.pivot = module.topics.mean().sqrt()
        self.barred = self._distinct_labels()

    def run(self, plan: Plan, progress: Callable[[int, int], object]) -> dict[str, Draws]:
        """Warm up, and keep draws. They have their topics in the model's order."""
        (n_docs, n_words), k = self.counts.shape, self.chains.n_topics
        shapes = {"doc_topics": (n_docs, k), "topics": (k, n_words)}
        kept = reserve(plan.chains, plan.draws, shapes | {name: self.priors[name].shape[1:] for name in self.sampled})
        summed, on_trial = torch.zeros_like(self.pivot), "topic_word_prior" in self.sampled
        for step in range(1, plan.warmup + plan.draws + 1):
            self.advance(plan.thin)
            if on_trial:
                self._try_smooth_parts(step, plan.warmup)
            if step > plan.warmup:
                self._keep(kept)
            elif 2 * step > plan.warmup:
                summed += self._aligned_topics()[0].sum(0)
            if step == plan.warmup:  # the posterior's own mean tells similar topics apart better than the fit does
                self.pivot = (summed / summed.sum(1, keepdim=True)).sqrt()
            progress(step, plan.warmup + plan.draws)
        return kept

    def go_on(self, kept: dict[str, Draws], plan: Plan, progress: Callable[[int, int], object]) -> None:
        """Drop every second draw of `kept`, and fill it up again under a `plan` with twice the `thin`."""
        for draws in kept.values():
            draws.halve()
        n_new = plan.draws - plan.draws // 2
        for step in range(1, n_new + 1):
            self.advance(plan.thin)
            self._keep(kept)
            progress(step, n_new)

    def work(self) -> float:
        """Of one chain's sweep, in multiply-adds."""
        k, tokens = self.chains.n_topics, self.lengths.sum()
        return 16 * k * tokens if self._collapsed() else (tokens + 16 * sum(self.counts.shape)) * aligned_width(k)

    def advance(self, n_sweeps: int) -> None:
        """A step on the priors sums theta and phi out, so sweeps must follow it before anything is read."""
        collapsed = self._collapsed()
        stride = _SWEEPS_PER_PRIOR_STEP * (4 if collapsed else 1) if self.sampled else n_sweeps
        sweep = gibbs_collapsed.advance if collapsed else self.backend.advance
        with seeded(int(self.rng.integers(2**63)), self.module.device):
            for done in range(0, n_sweeps, stride):
                if self.sampled and self._swept:
                    self._step_priors()
                sweep(self.counts, self.chains, min(stride, n_sweeps - done))
                self._swept = True

    def draw(self) -> dict[str, np.ndarray]:
        """Where the chains are: doc_topics (C, D, K), topics (C, K, V), and each prior that is sampled."""
        topics, orders = self._aligned_topics()
        k = self.chains.n_topics
        theta = self.chains.theta[..., :k] * self.chains.gain[:, None, :k]
        if "doc_topic_rate" not in self.priors:
            theta /= theta.sum(2, keepdim=True)
        draw = {
            "doc_topics": np.take_along_axis(theta.numpy(force=True), orders[:, None], 2),
            "topics": topics.numpy(force=True),
        }
        for name in self.sampled:
            values = self.priors[name]
            draw[name] = values if values.ndim == 1 else np.take_along_axis(values, orders, 1)
        return draw

    def smooth_shares(self) -> np.ndarray:
        """(C,) the share of the tokens that the topics' smooth parts hold."""
        if self.chains.smooth is None:
            return np.zeros(len(self.chains.phi))
        return self.chains.smooth.counts.sum(1).sum(1).numpy(force=True) / self.lengths.sum()

    def _keep(self, kept: dict[str, Draws]) -> None:
        for name, values in self.draw().items():
            kept[name].append(values)

    def _collapsed(self) -> bool:
        chains = self.chains
        return (
            self.backend is not gibbs and chains.smooth is None and gibbs_collapsed.suits(self.counts, chains.n_topics)
        )

    def _try_smooth_parts(self, step: int, warmup: int) -> None:
        """Give the topics smooth parts early in the warm-up, and take them away unless every chain goes on using them.

        A small Dirichlet prior makes most words all but impossible in a topic. Where that is untrue, a topic's stray
        words would be taken for a little of every other topic in every document. Where the topics are that sparse, the
        smooth parts dwindle, but take too long to vanish, and meanwhile keep the rarest words' intervals off zero.
        """
        chains = self.chains
        if step == warmup // 8 and self.words.scale.mean() < _SPARSE:
            strays, eta = (chains.word_counts == 1).float(), chains.word_prior
            self.chains = replace(chains, smooth=gibbs.Smooth(strays, torch.empty_like(eta), eta.new_ones(len(eta))))
            self._push_priors()
        elif 0.5 <= step / warmup <= 0.75 and self.smooth_shares().min() < _LEAST_SMOOTH:
            self.chains = replace(chains, smooth=None)

    def _start(self, n_chains: int) -> gibbs.Chains:
        topics, (n_docs, n_words) = self.module.topics, self.counts.shape
        k, width = topics.n_topics, aligned_width(topics.n_topics)
        sizes = [(n_chains, n_docs, width), (n_chains, n_words, width)] * 2 + [(n_chains, width)] * 2
        tensors: list[Any] = [topics.table.new_zeros(size) for size in [*sizes, (n_chains, n_words), (n_words, width)]]
        chains = gibbs.Chains(k, *tensors)
        whole_prior = topics.full_prior()
        chains.seeded[:, :k] = (whole_prior - topics.prior[:, None]).clamp_min(0)
        chains.word_counts[..., :k] = _START_WEIGHT * (topics.pseudo_counts - whole_prior).clamp_min(0)
        topic_counts = next(iter(self.module.doc_posterior(self.counts).values())) - self.first["doc_topic_prior"]
        chains.doc_counts[..., :k] = _START_WEIGHT * topic_counts.clamp_min(0)
        return chains

    def _push_priors(self) -> None:
        chains, k = self.chains, self.chains.n_topics
        chains.doc_prior[:, :k] = torch.from_numpy(self.priors["doc_topic_prior"]).float()
        rate = self.priors.get("doc_topic_rate")
        chains.gain[:, :k] = 1 if rate is None else torch.from_numpy(1 / (rate + 1)).float()
        chains.word_prior.copy_(torch.from_numpy(self.words.eta).float())
        if chains.smooth is not None:
            chains.smooth.prior.copy_(torch.from_numpy(self.words.smooth))

    def _step_priors(self) -> None:
        chains, priors, rng, k = self.chains, self.priors, self.rng, self.chains.n_topics
        n_docs, tokens = len(self.counts), chains.doc_counts.sum(1)[:, :k].numpy(force=True).astype(float)
        if "doc_topic_prior" in self.sampled:
            _, drawn = self._drawn(chains.doc_counts, chains.doc_prior[:, None, :k], chains.seeded.new_zeros(()))
            if "doc_topic_rate" in priors:
                priors["doc_topic_prior"] = hyperpriors.gamma_shape(rng, priors["doc_topic_rate"], drawn, n_docs)
            else:
                priors["doc_topic_prior"] = hyperpriors.dirichlet_prior(
                    rng, priors["doc_topic_prior"], drawn, self.lengths
                )
        if "doc_topic_rate" in self.sampled:
            priors["doc_topic_rate"] = hyperpriors.gamma_rate(rng, priors["doc_topic_prior"], tokens, n_docs)
        if "topic_word_prior" in self.sampled:
            self._step_word_prior()
        self._push_priors()

    def _step_word_prior(self) -> None:
        chains, smooth, k = self.chains, self.chains.smooth, self.chains.n_topics

        def part(tally: Tensor, prior: Tensor, extra: Tensor) -> hyperpriors.Part:
            tokens = tally.sum(1)[:, :k].numpy(force=True).astype(float)
            return hyperpriors.Part(self._drawn(tally, prior[..., None], extra)[0], tokens)

        tally = chains.word_counts if smooth is None else chains.word_counts - smooth.counts
        own, other = part(tally, chains.word_prior, chains.seeded[:, :k]), None
        if smooth is not None:
            other = part(smooth.counts, smooth.prior, tally.new_zeros(()))
            weight = smooth.weight[:, None].numpy(force=True).astype(float)
            weight = hyperpriors.smooth_weight(self.rng, weight, other.tokens, own.tokens)
            smooth.weight.copy_(torch.from_numpy(weight[:, 0]))
        self.words.step(self.rng, own, chains.seeded.sum(0)[:k].numpy(force=True), other)
        self.priors["topic_word_prior"] = self.words.eta.mean(1)

    def _drawn(self, tally: Tensor, prior: Tensor, extra: Tensor) -> list[np.ndarray]:
        tally = tally[..., : self.chains.n_topics]
        sums = self.backend.prior_tokens(tally, prior.expand_as(tally), extra.expand_as(tally[0]))
        return [part.numpy(force=True) for part in sums]

    def _distinct_labels(self) -> np.ndarray:
        """(K, K) the pairs of topics that a fixed prior or seed words tell apart, and which so may not trade places."""
        marks = [part[None] for name, part in self.first.items() if name in self.fixed]
        seeds = self.chains.seeded[:, : self.chains.n_topics]
        columns = torch.cat([*marks, seeds[:1], seeds[seeds.any(1)]]).numpy(force=True)
        kinds = np.unique(columns, axis=1, return_inverse=True)[1].ravel()
        return kinds[:, None] != kinds

    def _aligned_topics(self) -> tuple[Tensor, np.ndarray]:
        """The topics (C, K, V) in the orders (C, K) that bring them nearest the pivot's, in Hellinger distance.

        Labels can switch within a chain too, so every draw is aligned afresh.
        """
        topics = self.chains.phi[..., : self.chains.n_topics].mT.contiguous()
        topics /= topics.sum(2, keepdim=True)
        affinities = np.where(self.barred, -np.inf, (self.pivot @ topics.sqrt().mT).numpy(force=True))
        orders = np.stack([linear_sum_assignment(affinity, maximize=True)[1] for affinity in affinities])
        return topics[torch.arange(len(orders))[:, None], torch.from_numpy(orders)], orders
