"""Topic models of several sizes, joined into one short description of each document.

One fit must choose among overlapping topics, and which it takes is chance. Documents that are alike share topics in
most fits. The words' leading singular vectors stand beside them, since they keep the commonest words apart.

Eight short fits of LDA run on a sample of the documents and their 16,384 commonest words. Their sizes go from a
quarter of `n_components` to twice it, taking it to be between 16 and 128. Each describes a document by the roots of
the mean of its proportions and of its words' TF-IDF-weighted p(topic | word). These are joined with the document's
place on the leading singular vectors, at half the weight, and reduced to `n_components` by PCA.
"""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from torchtopics.formats.matrices import as_counts
from torchtopics.inference.documents import Documents
from torchtopics.inference.ranks import ALONE
from torchtopics.inference.schedule import Schedule
from torchtopics.inference.search import pooled_fits
from torchtopics.inference.short_fits import Sample
from torchtopics.inference.start import word_prior
from torchtopics.models.topics import Topics
from torchtopics.ops import Counts
from torchtopics.ops.reference import TINY
from torchtopics.ops.threads import side_by_side

_MIDDLE_SIZES = 16, 128  # the limits of the number of topics that the fits' sizes lie around
_N_FITS = 8  # at an effort of 1
_SINGULAR_WEIGHT = 0.5  # beside 1 for all the topics
_N_DOCUMENTS = 2000  # at least, however long they are, since the axes come from them
_N_WORDS = 16_384  # of the fits. A rare word helps little in finding topics, but much in placing its document.
_POWER_STEPS = 2
_AXES_DOCUMENTS = 6000


def middle_size(n_components: int) -> int:
    return min(max(n_components, _MIDDLE_SIZES[0]), _MIDDLE_SIZES[1])


def sizes(n_components: int, effort: float) -> list[int]:
    """The fits' numbers of topics: the middle size, and others from a quarter of it to twice it. All differ."""
    middle = middle_size(n_components)
    others = np.geomspace(2 * middle, middle / 4, max(2, round(_N_FITS * effort) - 1)).round().astype(int)
    return list(dict.fromkeys([middle, *others.tolist()]))


def inverse_frequencies(n_holding: Tensor, n_documents: float) -> Tensor:
    """(words,) the smoothed IDF, given how many documents hold each word."""
    return 1 + ((1 + n_documents) / (1 + n_holding)).log()


class Pool:
    """Short fits on a sample of the documents and their commonest words, `sample.words`.

    Attributes:
        fits: Each one's expected counts in the sample, (words, K). The first is of the middle size.
        axes: (all topics + singular vectors, n_components) the principal axes of the joined descriptions.
    """

    def __init__(self, documents: Documents, n_components: int, effort: float, seed: int, device: torch.device) -> None:
        n_topics, n_words = sizes(n_components, effort), documents.counts.shape[1]
        schedule = Schedule.plan(len(documents), n_words, documents.n_tokens, n_topics[0], 1)
        schedule = schedule.searching(effort, documents, n_topics[0])
        topics = Topics(1, n_words)
        topics.prior.copy_(torch.from_numpy(word_prior(documents.frequencies, schedule)))
        least = max(_N_DOCUMENTS, 4 * n_components), _N_WORDS
        self.sample = sample = Sample(documents, topics.to(device), schedule, seed, 2 * n_topics[0], least)
        self.each = side_by_side if device.type == "cpu" else lambda work, items: list(map(work, items))
        self.fits = self.each(lambda size: pooled_fits(sample, size, 1, ALONE)[0], n_topics)
        self.word_topics = [normalize(fit + sample.prior[:, None], 1) for fit in self.fits]

        rng, n_rows = np.random.default_rng([seed, 1]), sample.counts.shape[0]
        holding = np.bincount(sample.counts.indices, minlength=len(sample.words))
        self.idf = inverse_frequencies(torch.from_numpy(holding).to(sample.prior), n_rows)
        rows = rng.permutation(np.flatnonzero(np.diff(sample.counts.indptr)))
        batch = sample.batch(rows[: max(_AXES_DOCUMENTS, 8 * n_components)])
        self.singular = singular_vectors(self._tf_idf(batch), n_components, rng)
        joined = self._joined(batch)[0]
        self.centre = joined.mean(0)
        self.axes = principal_axes(joined - self.centre, n_components)

    def describe(self, counts: Counts) -> tuple[Tensor, Tensor]:
        """Unit vectors (documents, n_components), and the first fit's proportions, of counts over all the words.

        Both are zero for a document that has none of the sample's words.
        """
        batch = Counts.of(as_counts(counts.to_scipy()[:, self.sample.words])).to(self.sample.device)
        joined, proportions = self._joined(batch)
        known = (batch.lengths > 0)[:, None]
        return normalize((joined - self.centre) @ self.axes) * known, proportions * known

    def _tf_idf(self, batch: Counts) -> Counts:
        weights = (batch.values.log1p() if self.sample.weighting == "counts" else batch.values) * self.idf[
            batch.columns
        ]
        return unit_rows(replace(batch, values=weights))

    def _joined(self, batch: Counts) -> tuple[Tensor, Tensor]:
        weights = self._tf_idf(batch)

        def proportions(number: int) -> Tensor:
            own = normalize(self.sample.topic_counts(batch, self.fits[number]), 1, eps=TINY)
            return (own + normalize(batch.weighted_sum(weights.values, self.word_topics[number]), 1, eps=TINY)) / 2

        parts = self.each(proportions, range(len(self.fits)))
        singular = normalize(batch.weighted_sum(weights.values, self.singular))
        return torch.hstack([torch.hstack(parts).div_(len(parts)).sqrt_(), _SINGULAR_WEIGHT * singular]), parts[0]


def unit_rows(counts: Counts) -> Counts:
    lengths = counts.sum_rows(counts.values.square()).sqrt().clamp_min(TINY)
    return replace(counts, values=counts.values / lengths[counts.rows])


def singular_vectors(matrix: Counts, n: int, rng: np.random.Generator) -> Tensor:
    """(columns, n) about the leading right singular vectors, by subspace iteration (Halko et al. 2011)."""
    words = matrix.transposed
    basis = matrix.values.new_tensor(rng.standard_normal((matrix.n_columns, math.ceil(1.25 * n))))
    for _ in range(_POWER_STEPS + 1):
        basis = words.weighted_sum(words.values, matrix.weighted_sum(matrix.values, basis))
        basis = torch.linalg.qr(basis.cpu())[0].to(basis).contiguous()  # not every device has it
    return basis @ principal_axes(matrix.weighted_sum(matrix.values, basis), n)


def principal_axes(points: Tensor, n: int) -> Tensor:
    """(width, n) the directions in which `points` (rows, width) reach furthest. Any past `width` are zero."""
    axes = torch.linalg.eigh((points.T @ points).cpu().double())[1].flip(1)[:, :n]
    axes = axes * axes.gather(0, axes.abs().argmax(0, keepdim=True)).sign()  # libraries differ in the signs
    return pad(axes, (0, n - axes.shape[1])).to(points).contiguous()
