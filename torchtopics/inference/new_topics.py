"""Where a fitted model's new topics come from: one topic that is cut in two, or a theme that new documents bring.

Both are short fits of a few free topics beside the model's own, which a heavy prior holds in place.

`auto` fits eight spare topics beside the old ones, and so adds at most eight at a time. One is kept if it is in about
eight documents or more, and at least 7% of its tokens are beyond twice what the old topics expect of their words.
Those whose documents have the same such words become one. With a number, the most surprising ones are kept.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from torchtopics.inference.documents import Documents
from torchtopics.inference.repair import merge_costs, split_all
from torchtopics.inference.schedule import BATCH_TOKENS_A_TOPIC, Schedule
from torchtopics.inference.short_fits import Sample
from torchtopics.models.topics import Topics
from torchtopics.ops.reference import TINY

N_CANDIDATES = 8  # beyond those that are asked for, and so the most that "auto" adds at a time
_STEPS, _TRIES = 24, 4
_HELD = 4.0  # the old topics weigh at least this many times the documents
_LEAST_NOVELTY = 0.07  # the part of a new theme's tokens that the old topics do not expect
_LEAST_DOCUMENTS = 8
_ONE_THEME = 0.33  # a cosine


def halve_topic(topics: Topics, topic: int, documents: Documents, schedule: Schedule, seed: int) -> Tensor:
    """(V,) the part of each word of a topic that goes to the larger of its two halves."""
    sample, rng = Sample(documents, topics, schedule, seed, topics.n_topics), np.random.default_rng([seed, topic])
    counts = topics.counts()[sample.words]
    parent, scale = counts[:, topic], sample.n_tokens / (counts.sum() + TINY)
    others = np.delete(np.arange(topics.n_topics), topic)
    halves, children = sample.judged(topics.n_topics), [topic, topics.n_topics + topic]
    starts = [split_all(sample, counts * scale, halves[0], rng)[:, children] for _ in range(_TRIES)]
    fits = _fits_beside(sample, counts[:, others], _HELD * max(1, float(scale)), starts, rng)

    def gain(fit: Tensor) -> float:
        return merge_costs(fit[:, -2:], *(sample.topic_counts(half, fit)[:, -2:] for half in halves))[0, 1]

    pair = max(fits, key=gain)[:, -2:] + TINY
    pair = pair[:, pair.sum(0).argsort(descending=True)]
    usual = pair[:, 0].sum() / pair.sum()
    portions = usual.repeat(topics.n_words)
    doubt = 0.02 * (parent * scale + 1)  # so that a word can still change sides
    portions[sample.words] = (pair[:, 0] + usual * doubt) / (pair.sum(1) + doubt)
    return portions


def new_themes(topics: Topics, documents: Documents, schedule: Schedule, seed: int, wanted: int | None) -> Tensor:
    """(V, n) the counts of the `wanted` newest themes of some documents or, for None, of all that are clearly new."""
    n_old, n_free, rng = topics.n_topics, (wanted or 0) + N_CANDIDATES, np.random.default_rng([seed, 5])
    sample = Sample(documents, topics, schedule, seed, n_old + n_free, (1, topics.n_words))
    old, everything = topics.counts(), sample.batch(np.arange(sample.counts.shape[0]))
    sample.extra_prior = sample.extra_prior[:, :0]
    surprise = _surprise(sample, old, sample.topic_counts(everything, old).sum(0))
    if wanted is None and sample.frequencies @ surprise.numpy(force=True) < _LEAST_NOVELTY * _LEAST_DOCUMENTS:
        return old[:, :0]
    weight = max(1, _HELD * sample.n_tokens / float(old.sum() + TINY))
    (fit,) = _fits_beside(sample, old, weight, [_candidates(sample, surprise, n_free, rng)], rng)
    tokens = sample.topic_counts(everything, fit)
    shares = (tokens[:, n_old:] / (tokens.sum(1, keepdim=True) + TINY)).numpy(force=True)
    around = surprise[:, None] * fit.new_tensor(sample.counts.sign().T @ shares**2)
    parts = [fit[:, n_old:], tokens[:, n_old:], around]
    # Several candidates may have taken one theme. Then their documents have the same surprising words.
    while len(is_new := _is_new(surprise, *parts[:2])) > (wanted or 1):
        directions = normalize(parts[2], dim=0) * is_new
        alike = (directions.T @ directions).triu(1)
        if alike.max() < _ONE_THEME:
            break
        kept, gone = divmod(int(alike.argmax()), len(alike))
        for part in parts:
            part[:, kept] += part[:, gone]
        parts = [part[:, np.delete(np.arange(len(alike)), gone)] for part in parts]
    order = (surprise @ parts[0] + is_new * sample.n_tokens).argsort(descending=True, stable=True)
    return parts[0][:, order[: wanted or int(is_new.sum())]] * (documents.n_tokens / sample.n_tokens)


def _fits_beside(
    sample: Sample, held: Tensor, weight: float, starts: Sequence[Tensor], rng: np.random.Generator
) -> list[Tensor]:
    """For each of the `starts` (words, n), the `held` topics and then the n fitted ones."""
    n_topics = held.shape[1] + starts[0].shape[1]
    sample.extra_prior = weight * (held + sample.prior[:, None]) - sample.prior[:, None]
    n_batches = min(sample.n_tokens / n_topics / BATCH_TOKENS_A_TOPIC, sample.counts.shape[0] / 256)
    batches = sample.division(int(max(1, n_batches)))
    jobs: list[tuple[Callable[[], Tensor], np.random.Generator]] = [
        (partial(torch.cat, [torch.zeros_like(held), start], 1), own)
        for start, own in zip(starts, rng.spawn(len(starts)), strict=True)
    ]
    return sample.fits(jobs, n_topics, batches, _STEPS, 0.75, sample.schedule.shrink)


def _surprise(sample: Sample, old: Tensor, tokens: Tensor) -> Tensor:
    """(words,) the part of each word's tokens beyond twice what the `old` topics expect, given their `tokens` (K,).

    So a theme that has only grown is no surprise, nor is one that the earlier documents had without a topic for it.
    A word in three documents or fewer tells nothing.
    """
    expected = normalize(old + sample.prior[:, None], 1, dim=0) @ tokens
    seen, spread = (old.new_tensor(figures) + TINY for figures in (sample.frequencies, sample.counts.getnnz(0)))
    return (1 - 2 * expected / seen - 3 / spread).clamp_min(0)


def _candidates(sample: Sample, surprise: Tensor, n_topics: int, rng: np.random.Generator) -> Tensor:
    """(words, n) topics, each from the documents most like one surprising document, and unlike those before it."""
    counts, left, columns = sample.counts, surprise.numpy(force=True).astype(np.float64) + 1e-4, []
    present, lengths = counts.sign(), counts.sum(1).A1 + 1
    size = int(np.clip(counts.shape[0] // 200, _LEAST_DOCUMENTS, 64))
    for _ in range(n_topics):
        chances = (present @ left) ** 2 / lengths
        first = present[rng.choice(len(chances), p=chances / chances.sum())].toarray()[0]
        near = np.argsort(-(present @ (first * left)) / np.sqrt(lengths), kind="stable")[:size]
        columns.append(counts[near].sum(0).A1)
        left = left * np.where(present[near].getnnz(0) > 1, 0.1, 1)
    return normalize(surprise.new_tensor(np.stack(columns, 1)), 1, dim=0) * (0.2 * sample.n_tokens / n_topics)


def _is_new(surprise: Tensor, topics: Tensor, tokens: Tensor) -> Tensor:
    """(n,) whether each of some `topics` (words, n) surprises, and has its `tokens` (documents, n) in enough places."""
    weights = tokens / (tokens + 20).sqrt()
    n_documents = weights.sum(0).square() / (weights.square().sum(0) + TINY)
    return (surprise @ topics > _LEAST_NOVELTY * topics.sum(0)) & (n_documents >= _LEAST_DOCUMENTS)
