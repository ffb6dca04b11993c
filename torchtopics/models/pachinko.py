"""Four-level Pachinko allocation (Li and McCallum 2006): a root, super-topics, topics and words.

Each document draws proportions over S super-topics, r_d ~ Dirichlet(a), and for each super-topic, proportions over the
topics, w_ds ~ Dirichlet(alpha_s). Its topic proportions are theta_d = sum_s r_ds w_ds. The learned alpha says which
topics each super-topic holds.

Training starts as LDA. When the topics have settled, they are clustered by how often they share a document, and the
priors start from those clusters' moments and take fixed-point steps. A step costs little more than LDA's, since the
words see only theta.
"""

from typing import Any

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from torchtopics.errors import InputError, whole_number
from torchtopics.models.base import Move, Plan, TopicModel, document_lengths, move_halfway, normalized
from torchtopics.models.distributions import SparseMultinomial
from torchtopics.models.encoder import SweepEncoder
from torchtopics.models.priors import prior_draws
from torchtopics.models.resizing import Resizing
from torchtopics.ops import Counts, backend_for, sweep
from torchtopics.ops.reference import gamma, shrunk

_SWEEPS, _REFINING_SWEEPS = 3, 50
_SHRINK = 0.5  # at which the sweeps' fixed point is close to collapsed inference's
_ROUTING_ROUNDS = 3
_OUTSIDE = 0.05  # a super-topic's first weight on a topic of another group, against 1 on its own


class PachinkoModel(TopicModel):
    """Each document has proportions over the S super-topics, and for each of those, proportions over the K topics.

    A word's likelihood depends on their product alone, so the kernels are LDA's. The rest is products of
    documents x S and documents x K matrices, and only the Pyro sites hold documents x S x K.

    Attributes:
        super_topic_prior: (S,) the root's Dirichlet, a.
        doc_topic_prior: (S, K) each super-topic's Dirichlet, alpha.
        pairs: (K, K) how often two tokens of one document had each pair of topics, before the grouping.
        until_grouping: () the prior steps that remain before the topics are first grouped. Until then all
            super-topics are the same, and the model is LDA.
    """

    super_topic_prior: Tensor
    doc_topic_prior: Tensor
    pairs: Tensor
    until_grouping: Tensor
    searches = True
    priors, per_topic = ("doc_topic_prior", "super_topic_prior"), ("doc_topic_prior",)

    def __init__(self, n_topics: int, n_words: int, n_super_topics: int | None = None) -> None:
        super().__init__(n_topics, n_words)
        wanted = round(n_topics**0.5) if n_super_topics is None else n_super_topics
        n_super_topics = whole_number("n_super_topics", wanted, 1, n_topics)
        self.encoder = SweepEncoder()
        self.register_buffer("super_topic_prior", torch.ones(n_super_topics, dtype=torch.float32))
        self.register_buffer("doc_topic_prior", torch.ones(n_super_topics, n_topics, dtype=torch.float32))
        self.register_buffer("pairs", torch.zeros(n_topics, n_topics, dtype=torch.float32))
        self.register_buffer("until_grouping", torch.ones((), dtype=torch.float32))

    def model(self, counts: Any = None, lengths: Tensor | None = None) -> Any:
        lengths = document_lengths(counts, lengths)
        topics = self.topics.model()
        with pyro.plate("documents", len(lengths), device=str(self.device)):
            supers = pyro.sample("doc_super_topics", dist.Dirichlet(self.super_topic_prior, validate_args=False))
            within = pyro.sample("within", dist.Dirichlet(self.doc_topic_prior, validate_args=False).to_event(1))
            doc_topics = (supers[..., None] * within).sum(-2)
            # `pyro.deterministic`, less its validation, which would wait for a GPU.
            point = dist.Delta(doc_topics, event_dim=1, validate_args=False).mask(False)
            pyro.sample("doc_topics", point, obs=doc_topics, infer={"_deterministic": True})
            return pyro.sample("counts", SparseMultinomial(lengths, doc_topics, topics), obs=counts)

    def guide(self, counts: Any, lengths: Tensor | None = None) -> None:
        topic_counts = self.encoder.sharp(Counts.of(counts), *self._through_topics())
        gains, priors = self._route(topic_counts)
        routed = gains[:, :, None] * self.doc_topic_prior * (topic_counts / priors)[:, None]
        self.topics.guide()
        with pyro.plate("documents", len(routed), device=str(self.device)):
            pyro.sample("doc_super_topics", dist.Dirichlet(self.super_topic_prior + routed.sum(2), validate_args=False))
            pyro.sample("within", dist.Dirichlet(self.doc_topic_prior + routed, validate_args=False).to_event(1))

    def forward(self, counts: Counts, refine: bool = False) -> Tensor:
        return normalized(self._weights(self._topic_counts(counts, refine)))

    def super_topics(self, counts: Counts, refine: bool = False) -> Tensor:
        """(documents, S) posterior mean proportions of the super-topics."""
        topic_counts = self._topic_counts(counts, refine)
        return normalized(self.super_topic_prior + self._super_counts(topic_counts, *self._route(topic_counts)))

    def move_topics(self, batch: Counts, move: Move) -> Tensor:
        table, scale, flat_prior = self._through_topics()
        topic_counts = backend_for(table).encode(batch, table, scale, flat_prior, self.encoder.corrections())
        theta = gamma(self._weights(shrunk(topic_counts, move.shrink)), move.seed)
        self.topics.update(batch, theta * scale, move.step, move.weight)
        return topic_counts

    def recipe(self, usual: Plan) -> dict[str, Any]:
        """The tree takes more steps than LDA's priors. Strong shrinkage would merge the topics of one group."""
        return {"n_prior_steps": 48, "shrink": usual.shrink / 10}

    def start_priors(self, plan: Plan, mean_length: float) -> None:
        """With a_s = sum_k alpha_sk, the proportions of the topics are exactly Dirichlet(sum_s alpha_s).

        The topics are grouped after two passes over the documents, or after a third of the prior steps.
        """
        n_prior_steps = sum(map(plan.updates_priors, range(plan.n_steps)))
        self.until_grouping.fill_(max(1, min(2 * plan.n_batches, n_prior_steps // 3)))
        if "doc_topic_prior" not in self.fixed:
            self.doc_topic_prior.fill_(plan.prior_total / self.doc_topic_prior.numel())
        if "super_topic_prior" not in self.fixed:
            self.super_topic_prior.copy_(self.doc_topic_prior.sum(1))

    def prior_statistics(self, batch: Counts, topic_counts: Tensor, move: Move) -> Tensor:
        """The two sides of Minka's update for alpha, (S, K) and (S,), and for a, (S,) and (1,); then the pairs."""
        alpha, root = self.doc_topic_prior, self.super_topic_prior
        gains, priors = self._route(topic_counts)
        super_counts = self._super_counts(topic_counts, gains, priors)
        # A topic's tokens mostly take one path together, so a small c_ds is a small chance of a larger count.
        used = self._super_counts(topic_counts.clamp_max(1), gains, priors).clamp(1e-9, 1)
        sides = [
            alpha * (gains.T @ (_draws(priors, topic_counts) / priors)),
            (used * _draws(alpha.sum(1), super_counts / used)).sum(0) / alpha.sum(1),
            (used * _draws(root, super_counts / used)).sum(0),
            prior_draws(root.sum(0, keepdim=True), batch.lengths[:, None]) / root.sum(),
        ]
        pairs = topic_counts.T @ (topic_counts / batch.lengths[:, None].clamp_min(1))
        pairs.diagonal().sub_((topic_counts.square() / topic_counts.clamp_min(1)).T @ (1 / batch.lengths.clamp_min(1)))
        return torch.cat([part.flatten() for part in (*sides, pairs)])

    def update_priors(self, statistics: Tensor) -> None:
        alpha, root = self.doc_topic_prior, self.super_topic_prior
        sizes = [alpha.numel(), len(root), len(root), 1, self.pairs.numel()]
        draws, chances, root_draws, root_chances, pairs = statistics.split(sizes)
        if "doc_topic_prior" not in self.fixed:
            if self.until_grouping > 0:
                self.pairs += pairs.view_as(self.pairs)
                self.until_grouping -= 1
                if self.until_grouping == 0:
                    self._group()
                return
            move_halfway(alpha, draws.view_as(alpha) / chances[:, None])
        if "super_topic_prior" not in self.fixed:
            move_halfway(root, root_draws / root_chances)

    def reorder(self, order: Tensor) -> None:
        """Learned super-topics are numbered by falling share too."""
        super().reorder(order)
        if not self.fixed & {"doc_topic_prior", "super_topic_prior"}:
            supers = self.super_topic_prior.argsort(descending=True, stable=True)
            self.super_topic_prior.copy_(self.super_topic_prior[supers])
            self.doc_topic_prior.copy_(self.doc_topic_prior[supers])

    def resize(self, resizing: Resizing, arguments: dict[str, Any]) -> dict[str, Any]:
        if (n_supers := len(self.super_topic_prior)) > resizing.n_topics:
            raise InputError(f"This model has {n_supers} super-topics, so it needs at least that many topics.")
        self.pairs = resizing.amounts(resizing.amounts(self.pairs).T)
        return super().resize(resizing, arguments) | {"n_super_topics": n_supers}

    def _through_topics(self) -> tuple[Tensor, Tensor, Tensor]:
        """The encoder's arguments. Its prior is the Dirichlet with the same mean and summed variance as the tree."""
        root, totals = self.super_topic_prior, self.doc_topic_prior.sum(1)
        means = self.doc_topic_prior / totals[:, None]
        mean = root @ means / root.sum()
        # The chance that two tokens of a document have the same topic, by one super-topic or by two.
        same = torch.eye(root.shape[0], dtype=root.dtype, device=root.device)
        paths = root * (root[:, None] + same) / (root.sum() * (root.sum() + 1))
        overlaps = means @ means.T
        overlaps = overlaps + same * (1 - overlaps) / (totals + 1)
        return self.topics.table, 1 / self.topics.totals, _dirichlet(mean, (paths * overlaps).sum())

    def _topic_counts(self, counts: Counts, refine: bool) -> Tensor:
        """(documents, K) the encoder's answer, after more sweeps in which each document has its own prior."""
        table, scale, flat_prior = self._through_topics()
        topic_counts = self.encoder(counts, table, scale, flat_prior)
        for _ in range(_REFINING_SWEEPS if refine else _SWEEPS):
            theta = self._weights(shrunk(topic_counts, _SHRINK)) * scale
            topic_counts = theta * sweep(counts, theta, table)
        return topic_counts

    def _route(self, topic_counts: Tensor) -> tuple[Tensor, Tensor]:
        """Share each topic's tokens among the super-topics, in proportion to gain_ds alpha_sk.

        With c_ds tokens, a super-topic's gain is (a_s + c_ds) / (sum_k alpha_sk + c_ds). Returns the gains
        (documents, S), and what they make of each document's prior for the topics, gains @ alpha, (documents, K).
        """
        alpha, root = self.doc_topic_prior, self.super_topic_prior
        totals = alpha.sum(1)
        gains = (root / totals).expand(topic_counts.shape[0], -1)
        priors, present = gains @ alpha, topic_counts.clamp_max(1)
        for _ in range(_ROUTING_ROUNDS):
            used = self._super_counts(present, gains, priors).clamp(1e-9, 1.0)
            size = self._super_counts(topic_counts, gains, priors) / used
            gains = torch.lerp(root / totals, (root + size) / (totals + size), used)
            priors = gains @ alpha
        return gains, priors

    def _super_counts(self, topic_counts: Tensor, gains: Tensor, priors: Tensor) -> Tensor:
        """(documents, S) c_ds."""
        return gains * ((topic_counts / priors) @ self.doc_topic_prior.T)

    def _weights(self, topic_counts: Tensor) -> Tensor:
        """(documents, K) sum_s gain_ds (alpha_sk + c_dsk), which is in proportion to the posterior mean of theta."""
        gains, priors = self._route(topic_counts)
        return priors + topic_counts * (gains.square() @ self.doc_topic_prior) / priors

    def _group(self) -> None:
        """Give each super-topic a cluster of topics that occur together. From equal ones, EM would never part them."""
        from sklearn.cluster import AgglomerativeClustering

        alpha = self.doc_topic_prior
        if len(alpha) == 1:
            return
        pairs = (self.pairs + 1e-9) / (self.pairs + 1e-9).sum()
        mean = pairs.sum(0)
        excess = (pairs / mean.outer(mean)).sqrt().fill_diagonal_(1) - 1
        values, vectors = torch.linalg.eigh(excess.cpu())
        profiles = torch.nn.functional.normalize((vectors * values.clamp_min(1e-6))[:, -len(alpha) :])
        groups = torch.from_numpy(AgglomerativeClustering(len(alpha)).fit_predict(profiles.numpy()))
        members = torch.nn.functional.one_hot(groups).T.to(alpha)
        together = ((members @ pairs) * members).sum(1)
        weights = mean * members.clamp_min(_OUTSIDE / len(alpha))
        alpha.copy_(_dirichlet(weights / weights.sum(1, keepdim=True), members @ pairs.diagonal() / together))
        if "super_topic_prior" not in self.fixed:
            self.super_topic_prior.copy_(_dirichlet(members @ mean, together.sum()))


def _dirichlet(mean: Tensor, repeats: Tensor) -> Tensor:
    """The Dirichlet (..., n) with a `mean` (..., n), under which two draws agree with the chance `repeats` (...)."""
    total = (1 - repeats) / (repeats - mean.square().sum(-1)).clamp_min(1e-9)
    return total.clamp(0.05, 10.0 * mean.shape[-1])[..., None] * mean


def _draws(prior: Tensor, counts: Tensor) -> Tensor:
    """`prior_draws` for each document apart."""
    return prior_draws(prior, counts[None])
