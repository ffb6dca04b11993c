"""How the embeddings respond to a change in the true proportions, and how uncertain the topics leave that.

An embedding t is drawn toward the prior, and fitted topics are a little purer or more mixed than the true ones. But a
posterior draw of the proportions stands to the words as the truth does. So the regression of t on such draws gives the
response R in t - centre = (theta - centre) R, whatever causes it. Its inverse restores an effect, and its spread over
the draws is the fit's own uncertainty. It knows nothing of the covariates, so it cannot make an effect out of none.

Short Gibbs chains start at the fit, and give 16 draws of the topics and proportions. The regression is made in up to
five bands of length, and documents of over 160 tokens a topic stay as they are. The spread that is added to each
variance grows with the effect, so the tests of random columns keep their level. The chains run on the CPU, on a sample
of about a million tokens, and take a second or a few. The result is kept for the next call on the same documents, and
has no random seed to set.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import numpy as np
import torch

from torchtopics.analysis.blinding import blinded
from torchtopics.data import Corpus
from torchtopics.fitted import Fitted
from torchtopics.formats.matrices import take_rows, weigh
from torchtopics.models.lda import LDAModel
from torchtopics.models.priors import DirichletPrior
from torchtopics.ops import Counts, kernel_threads
from torchtopics.posterior.sampler import Sampler

MAX_TOPICS = 500
# These tell the topics well enough, if the fit had more.
_LEAST_TOKENS, _TOKENS_A_TOPIC, _DOCUMENTS_A_TOPIC = 1_000_000, 10_000, 50
_MOST_CELLS = 1e8  # tokens x K in the sample
_WORK, _SWEEPS, _DRAWS = 3e9, (96, 384), 16
_MOST_BANDS, _BAND_RATIO = 5, 1.3
_LEAST_RESPONSE = 0.2
_DOUBT = 0.08  # the deviation of the correction itself, as a part of it: R is linear, and its draws know of no groups
_LONG = 80, 160  # tokens a topic, from which a document is very long in part, and wholly
_CHANGED_SIZE = 1.25, 1.6  # the ratios at which a topic's own slopes count in full, and not at all

_last: WeakKeyDictionary[Fitted, tuple[object, Fitted | None, "Response"]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Response:
    """Short documents are shrunk more, so each band of lengths has a response of its own. By default there is none.

    Attributes:
        centre: (K,) the mean embedding.
        edges: (bands - 1,) the least length in each band but the first.
        inverses: (bands, K, K).
        errors: (draws, bands, K, K) what each draw of the topics adds to restored proportions, less the centre.
        shifts: (draws, K) what it adds to the centre.
    """

    centre: np.ndarray
    edges: np.ndarray = field(default_factory=lambda: np.zeros(0))
    inverses: np.ndarray = field(default_factory=lambda: np.zeros(0))
    errors: np.ndarray = field(default_factory=lambda: np.zeros(0))
    shifts: np.ndarray = field(default_factory=lambda: np.zeros(0))

    @property
    def n_draws(self) -> int:
        return len(self.errors)

    def drifts(self, parts: np.ndarray) -> np.ndarray:
        """(any, 1 + P, K) their squares sum to the variance of coefficients, given by band and less the centre."""
        if not self.n_draws:
            return np.zeros((0, *parts.shape[1:]))
        drifts = (parts @ self.errors).sum(1)
        drifts[:, 0] += self.shifts
        correction = (parts - parts @ np.linalg.inv(self.inverses)).sum(0)
        return np.vstack([drifts / np.sqrt(self.n_draws - 1), _DOUBT * correction[None]])

    def bands(self, lengths: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.edges, lengths, "right")

    def restore(self, proportions: np.ndarray, bands: np.ndarray) -> np.ndarray:
        """(documents, K) in place. Their means are unbiased, so single ones may lie outside 0 to 1."""
        for band, inverse in enumerate(self.inverses):
            proportions[bands == band] = self.centre + (proportions[bands == band] - self.centre) @ inverse
        return proportions


def calibrated(fitted: Fitted, corpus: Corpus, lengths: np.ndarray) -> tuple[Fitted, Response]:
    """The model that embeds a counted corpus, and its response. The last are kept, for further questions."""
    module, columns = fitted.module, fitted.covariates
    key = corpus.fingerprint(), columns and columns.fingerprint(corpus), module.topics.totals.tolist(), module.device
    if fitted not in _last or _last[fitted][0] != key:
        with torch.inference_mode(False), torch.no_grad(), kernel_threads():
            blind = blinded(fitted, corpus)
            # A record that held itself here would never be freed.
            _last[fitted] = key, None if blind is fitted else blind, _measure(blind, corpus, lengths)
    return _last[fitted][1] or fitted, _last[fitted][2]


def _measure(fitted: Fitted, corpus: Corpus, lengths: np.ndarray) -> Response:
    module, n_topics, none = fitted.module, fitted.n_topics, Response(np.zeros(fitted.n_topics))
    if not (module.mixes_topics and "doc_topic_prior" in module.priors and 1 < n_topics <= MAX_TOPICS):
        return none
    enough = max(_LEAST_TOKENS, n_topics * max(_TOKENS_A_TOPIC, _DOCUMENTS_A_TOPIC * lengths.mean()))
    rows = np.flatnonzero(lengths > 0)
    rows = rows[np.argsort(corpus.hashes[rows], kind="stable")]  # at random, and whatever their order
    rows = rows[: max(2, np.searchsorted(lengths[rows].cumsum(), min(enough, _MOST_CELLS / n_topics)) + 1)]
    # With no columns, so that the embeddings and the draws both read them in the population's wording.
    counts = Counts.of(weigh(take_rows(corpus.counts, rows), fitted.weighting))
    if len(rows) < 2 or not counts.values.equal(counts.values.round()):
        return none
    embeddings, lengths = module.proportions(counts.to(module.device)).numpy(force=True).astype(float), lengths[rows]
    missing = 1 - min(1, lengths.sum() / min(enough, max(1, float(module.topics.word_counts().sum()))))

    edges, centre = _edges(lengths, n_topics), embeddings.mean(0)
    bands = [np.searchsorted(edges, lengths, "right") == band for band in range(len(edges) + 1)]
    slopes, means = [], []
    # Left free, plain LDA would give each batch topics of its own.
    for theta in _draws(fitted, counts, missing**2 if fitted.arguments.get("batch") is None else 1):
        slopes.append([_slopes(theta[band], embeddings[band], centre) for band in bands])
        means.append(theta.mean(0))
    mean_slopes, sizes = np.mean(slopes, 0), np.mean(means, 0)
    bounded = np.array(
        [_bounded(own, embeddings[band], centre, sizes) for own, band in zip(mean_slopes, bands, strict=True)]
    )
    # Very long documents are hardly shrunk, so there the fit is believed, and the draws only widen the intervals.
    belief = np.interp([lengths[band].mean() / n_topics for band in bands], _LONG, (0, 1))[:, None, None]
    bounded += belief * (np.eye(n_topics) - bounded)
    inverses = np.linalg.inv(bounded)
    inverses -= (inverses.sum(2, keepdims=True) - 1) * centre  # so that shares still sum to 1
    # Where an estimate keeps to the fit, an interval of two standard errors reaches as far as the draws' own mean.
    errors, shifts = ((bounded + mean_slopes) / 2 - np.array(slopes)) @ inverses, np.array(means) - (sizes + centre) / 2
    return Response(centre, edges, inverses, errors.astype(np.float32), shifts)


def _draws(fitted: Fitted, counts: Counts, held: float) -> Iterator[np.ndarray]:
    """(documents, K) draws of the proportions under LDA, by short chains that start at the fitted topics.

    The part `held` of the fit's own counts is added to the topics' prior, and stands in for documents not at hand.
    """
    topics, stand_in = fitted.module.topics, LDAModel(fitted.n_topics, counts.n_columns)
    stand_in.topics.prior.copy_(topics.prior)
    stand_in.topics.assign(topics.pseudo_counts.cpu())
    stand_in.topics.extra_prior = (
        topics.full_prior().lerp(topics.pseudo_counts, held).cpu() - topics.prior.cpu()[:, None]
    )
    stand_in.doc_topic_prior.copy_(fitted.module.get_buffer("doc_topic_prior").view(-1, fitted.n_topics).mean(0))
    n_chains = 4 if float(counts.values.sum()) * fitted.n_topics < 1e6 else 2
    sampler = Sampler(stand_in, DirichletPrior(stand_in.doc_topic_prior), counts, n_chains, 0)
    # The sampler starts its chains apart, at a tenth of the counts, and these should start alike.
    sampler.chains.word_counts.mul_(10)
    sampler.chains.doc_counts.mul_(10)
    n_sweeps = int(np.clip(_WORK / n_chains / sampler.work(), *_SWEEPS))
    sampler.advance(n_sweeps // 3)
    for _ in range(n_draws := _DRAWS // n_chains):
        sampler.advance(2 * n_sweeps // 3 // n_draws)
        yield from sampler.draw()["doc_topics"].astype(float)


def _edges(lengths: np.ndarray, n_topics: int) -> np.ndarray:
    """Bands of about equal size, each with enough documents for its K x K slopes, and unlike the last in length."""
    least, ordered = max(100, 10 * n_topics), np.sort(lengths)
    edges, first = list[float](), 0
    for edge in np.quantile(ordered, np.arange(1, _MOST_BANDS) / _MOST_BANDS, method="higher"):
        place = int(np.searchsorted(ordered, edge))
        below, above = ordered[first:place], ordered[place:]
        if min(len(below), len(above)) >= least and above.mean() > _BAND_RATIO * below.mean():
            edges, first = [*edges, edge], place
    return np.array(edges)


def _slopes(theta: np.ndarray, embeddings: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """(K, K) row k is how the embeddings move with theta_k.

    They are not linear in it, so it matters which documents an effect moves. The instrument is log theta, the score of
    a change in a Dirichlet prior. A few imagined documents, on which all topics respond alike, steady the small topics.
    """
    scores = np.log(theta + 0.01 / len(centre))
    scores -= scores.mean(0)
    scores -= scores @ centre[:, None]
    moved, seen = (centre[:, None] * (scores.T @ values) for values in (theta, embeddings))
    typical = np.trace(seen) / max(np.trace(moved), 1e-12)
    imagined = (len(centre) + 4) / len(theta) * max(np.trace(moved), 1e-12) / len(centre) * np.eye(len(centre))
    return np.linalg.solve(moved + imagined, seen + typical * imagined)


def _bounded(slopes: np.ndarray, embeddings: np.ndarray, centre: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The slopes as far as they can be trusted, given the topics' `sizes` in the draws.

    A topic that has changed much in size is no longer the user's, as when two halves of a theme have merged, so it gets
    the typical response. And no direction is magnified far more than the others, or than documents of one topic each
    would explain: draws that wander from the fit respond little, and that is uncertainty, not shrinkage.
    """
    roots = np.sqrt(centre + 1e-12)
    slopes = slopes * roots[:, None] / roots
    least = max(_LEAST_RESPONSE, 0.8 * embeddings.var(0).sum() / max(1 - (embeddings.mean(0) ** 2).sum(), 1e-12))
    typical = max(least, float(np.median(np.linalg.svd(slopes, compute_uv=False))))
    trust = np.interp(np.abs(np.log((sizes + 1e-12) / roots**2)), np.log(_CHANGED_SIZE), (1, 0))
    plain = typical * np.eye(len(centre))
    left, gains, right = np.linalg.svd(plain + np.minimum.outer(trust, trust) * (slopes - plain))
    return (left * gains.clip(max(least, typical / 2), 2 * typical)) @ right * roots / roots[:, None]
