"""Probabilistic latent semantic analysis (Hofmann 1999): LDA's likelihood, with no priors.

Training is EM on the whole corpus at once, or on batches of 2 million tokens if it is larger. A document is folded in
by 24 over-relaxed EM sweeps with the topics fixed, or 400 when it is refined. Counts have a floor of 1e-6, because EM
could never leave a zero.

It has no distribution for a new document's proportions, so `simulate` draws them from 512 training documents', which
are saved with the model.
"""

from collections.abc import Callable
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from torchtopics.models.base import Move, Plan, TopicModel, document_lengths, normalized
from torchtopics.models.distributions import SparseMultinomial
from torchtopics.models.resizing import Resizing
from torchtopics.ops import Counts, backend_for

# The least count of a word in a topic, and of a topic in a document. EM multiplies, so it could never leave a zero.
FLOOR = 1e-6
N_KEPT = 512
_POWER = 1.7  # of the gradient. At 1 a sweep is EM's; below 2 it has the same fixed point, and gets there sooner.
_TRAINING_SWEEPS, _SWEEPS, _REFINING_SWEEPS = 6, 24, 400


class PLSAModel(TopicModel):
    """Topics and proportions are maximum-likelihood estimates. Nothing is latent, so the ELBO is the log likelihood.

    Attributes:
        kept: (`N_KEPT`, K) the proportions of some training documents. The model has no distribution for a new
            document's, so it draws documents by picking one of these.
    """

    kept: Tensor
    has_word_prior = False

    def __init__(self, n_topics: int, n_words: int) -> None:
        super().__init__(n_topics, n_words)
        self.register_buffer("kept", torch.full((N_KEPT, n_topics), 1 / n_topics, dtype=torch.float32))
        self.topics.prior.fill_(FLOOR)
        self.fixed.add("topic_word_prior")

    def model(self, counts: Any = None, lengths: Tensor | None = None) -> Any:
        lengths = document_lengths(counts, lengths)
        topics = self.topics.guide()
        with pyro.plate("documents", len(lengths), device=str(self.device)):
            if counts is None:
                picks = dist.Categorical(self.kept.new_ones(N_KEPT), validate_args=False)
                doc_topics = pyro.deterministic("doc_topics", self.kept[pyro.sample("source", picks)], event_dim=1)
            else:
                doc_topics = self(Counts.of(counts))
            return pyro.sample("counts", SparseMultinomial(lengths, doc_topics, topics), obs=counts)

    def forward(self, counts: Counts, refine: bool = False) -> Tensor:
        return normalized(self._fold_in(counts, _REFINING_SWEEPS if refine else _SWEEPS))

    def count_parameters(self, n_documents: int) -> int:
        return super().count_parameters(n_documents) + n_documents * (self.topics.n_topics - 1)

    def recipe(self, usual: Plan) -> dict[str, Any]:
        """As near to plain EM as memory allows. With no prior, a topic forgets the rare words that a batch lacks."""
        n_batches = min(usual.least_batches, usual.n_batches)
        n_steps, step = max(8, usual.n_steps * min(n_batches, 4) // 4), max(1 / n_batches, 0.1)
        return {"n_steps": n_steps, "n_batches": n_batches, "exploring_step": step, "settling_step": step}

    def move_topics(self, batch: Counts, move: Move) -> Tensor:
        topic_counts = self._fold_in(batch, _TRAINING_SWEEPS)
        self.topics.update(batch, topic_counts / self.topics.totals, move.step, move.weight)
        return topic_counts

    def finish(self, spaced: Callable[[int], Counts]) -> None:
        super().finish(spaced)
        self.kept.copy_(self(spaced(N_KEPT)))

    def resize(self, resizing: Resizing, arguments: dict[str, Any]) -> dict[str, Any]:
        self.kept = normalized(resizing.priors(self.kept) + FLOOR)
        return super().resize(resizing, arguments)

    def _fold_in(self, counts: Counts, n_sweeps: int) -> Tensor:
        """(documents, K) the tokens that each topic explains, by EM from equal proportions with the topics fixed."""
        table, scale = self.topics.table, 1 / self.topics.totals
        corrections = table.new_tensor([_POWER, FLOOR, 0]).expand(n_sweeps - 1, -1)
        return backend_for(table).encode(counts, table, scale, torch.ones_like(scale), corrections) + FLOOR
