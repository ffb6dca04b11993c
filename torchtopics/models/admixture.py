"""What LDA and Gamma-Poisson share: inference that follows the Pyro model, with the kernels as its inner loop."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, ClassVar

import numpy as np
import pyro
import torch
from pyro import poutine
from pyro.infer import Trace_ELBO
from torch import Tensor, nn

from torchtopics.data.structure import Structure
from torchtopics.errors import InputError
from torchtopics.models.base import Move, Plan, TopicModel, gradients, move_halfway, normalized
from torchtopics.models.checking import check_program
from torchtopics.models.corrections import laplace, skewed_draw, tilt
from torchtopics.models.encoder import SweepEncoder
from torchtopics.models.priors import Prior
from torchtopics.models.program import Program, Scaled, running
from torchtopics.models.randomness import seeded
from torchtopics.models.resizing import Resizing
from torchtopics.models.structured import Structured
from torchtopics.models.topics import Topics
from torchtopics.models.wording import Tall
from torchtopics.ops import Counts, backend_for, log_mixture
from torchtopics.ops.collapsed import refine as converge
from torchtopics.ops.division import Step
from torchtopics.ops.reference import TINY, shrunk

_CHECKED_DOCUMENTS = 61, 13  # unlike the usual numbers of topics, so that a tensor with its axes mixed up fails
_NEWTON_STEPS, _LEARNING_STEPS = 2, 4  # for the topics' draw, and for that of the weights, which must reach the mode
_STARTING_DOCUMENTS = 2048
_WEIGHT_STEPS, _STRUCTURE_RATE = 40, 0.35  # few and large, since each takes as long as several without weights
_EMBEDDING_STEPS, _REFINING_STEPS = 12, 60
_SLIGHT_SHRINK, _LEARNING_SHRINK = 0.25, 0.6  # the schedule's suits the topics, but would bias embeddings and weights


@dataclass(frozen=True)
class _Reading:
    """What a `Program` found on two made-up documents, while the module's tensors had some `versions`."""

    versions: list[Any]
    prior: Prior | None  # if all documents share it
    observes: bool
    plate: str


class Admixture(TopicModel):
    """Each word of a document has a topic of its own. A subclass writes `model`, and the fit follows it.

    Attributes:
        conjugate: The family of `doc_topics` that can be summed out.
        doc_topic_prior: (K,) its concentration or shape. It also starts the sweeps under any other family.
    """

    conjugate: ClassVar[type[Prior]]
    doc_topic_prior: Tensor
    priors: tuple[str, ...] = ("doc_topic_prior",)
    per_topic = priors
    searches = True

    def __init__(self, n_topics: int, n_words: int) -> None:
        super().__init__(n_topics, n_words)
        self.encoder = SweepEncoder()
        self.register_buffer("doc_topic_prior", torch.ones(n_topics, dtype=torch.float32))
        self._read_last: _Reading | None = None
        self.structure = Structured()

    def use_structure(self, structure: Structure) -> None:
        if self.is_users("model") or self.is_users("guide"):
            raise InputError(
                f"{type(self).__name__} has its own model or guide, which would not follow prevalence, correlated, "
                "content, time or batch. Write what the columns do in the model, from its `covariates`."
            )
        self.structure, self.learning_rate = Structured(self.topics.n_topics, structure).float(), _STRUCTURE_RATE

    @property
    def has_latents(self) -> bool:
        return super().has_latents or self.structure.is_correlated

    def guide(self, counts: Any, lengths: Tensor | None = None, covariates: Tensor | None = None) -> None:
        """The topics at their mean, and `doc_topics` given the words. A subclass need only draw its own latents."""
        if running.get() is None:  # or else the program that runs this guide draws these two last
            program = Program(self, Counts.of(counts, covariates), self.conjugate)
            poutine.block(program.guide, hide_fn=lambda _: self.is_users("guide"))()
            self.topics.guide()
            self._finish_guide(program)
        else:
            self.structure.guide(self.doc_topic_prior, lambda: self._unshrunk(running.get()), covariates)

    def whole_guide(self, counts: Any, lengths: Tensor | None = None, covariates: Tensor | None = None) -> None:
        self.topics.guide()
        self.document_guide(Counts.of(counts, covariates))

    def document_guide(self, counts: Counts, **columns: Tensor) -> dict[str, Tensor]:
        program = Program(self, counts, self.conjugate)
        program.guide()
        self._finish_guide(program)
        return {"topics": self.topics.stand_in()}

    def topic_counts(self, counts: Any) -> Tensor:
        """(documents, K) the tokens that each topic explains under `doc_topic_prior`, for a subclass's own guide.

        For the draw that moves the topics they are shrunk, as those of the inherited guide are.
        """
        program = running.get()
        if program is None or program.batch is not counts:
            return self.encoder.sharp(*self._through(Counts.of(counts), self.doc_topic_prior.detach()))
        found = self._unshrunk(program)
        return found if program.embedding or program.learning else shrunk(found, self.encoder.shrink)

    def forward(self, counts: Counts, refine: bool = False) -> Tensor:
        program = self._for_embedding(counts)
        if program.given is not None:
            return program.given
        if program.prior is not None:
            scores = self._concentration(counts, program.prior, refine) * program.prior.gain
            worded = self.structure.worded(self.topics, counts.covariates)
            return self.conjugate.theta(scores if worded is None else scores / worded.depths)
        with seeded(0, self.device):
            loc, _ = self._laplace(program, _SLIGHT_SHRINK, _REFINING_STEPS if refine else _EMBEDDING_STEPS)
        return self.conjugate.theta(loc.exp())

    def doc_posterior(self, counts: Counts, refine: bool = False) -> dict[str, Tensor]:
        prior = self._for_embedding(counts).prior
        if prior is None:
            return super().doc_posterior(counts)
        return prior.parameters(self._concentration(counts, prior, refine))

    def log_predictive(self, embeddings: Tensor, held_out: Counts) -> Tensor:
        if (worded := self.structure.worded(self.topics, held_out.covariates)) is None:
            return super().log_predictive(embeddings, held_out)
        return worded.log_mixture(held_out, normalized(embeddings * worded.depths), self.topics.mean())

    def evidence(self, counts: Counts) -> Callable[[Tensor], Tensor]:
        """Gives (documents, 2) how well the words' topics suit the priors of any covariates, in `predicting`'s ways.

        The words are shared among the topics under the `counts`' own covariates.
        """
        prior: Any = self._for_embedding(counts).prior
        found, prevalence = self._concentration(counts, prior, False) - prior.shape, self.structure.prevalence
        shared, lengths = self.shared_prior(), found.sum(1, keepdim=True).clamp_min(TINY)
        assert prevalence is not None and shared is not None
        roots, shares = (found.clamp_min(0) / lengths).sqrt() * lengths.log1p(), normalized(shared.mean())

        def scores(covariates: Tensor) -> Tensor:
            factors, gain = prevalence.marginal(shares, covariates)
            likeness = (roots * (shares * factors).sqrt()).sum(1)
            return torch.stack([likeness, shared.times(factors, gain).summed_out(found)[0]], 1)

        return scores

    def shared_prior(self) -> Prior | None:
        return self._reading().prior

    @property
    def is_plain(self) -> bool:
        return not self.structure.is_used and self.shared_prior() is not None and not self._reading().observes

    def shared_latents(self, batch: Counts) -> dict[str, Tensor]:
        program = Program(self, batch, self.conjugate)
        sites = poutine.trace(program.guide).get_trace().nodes
        program.model()
        return {name: value for name, value in program.latents.items() if not program.is_local(sites[name])}

    def recipe(self, usual: Plan) -> dict[str, Any]:
        """A flatter word prior predicts short documents better, though not under a mixture."""
        flatter = {"word_prior_power": usual.word_prior_power / usual.brevity}
        return flatter if self.structure.prevalence is None else flatter | {"n_weight_steps": _WEIGHT_STEPS}

    def start_priors(self, plan: Plan, mean_length: float) -> None:
        if not isinstance(self.encoder, SweepEncoder):
            raise InputError(f"{type(self).__name__} replaces self.encoder, which training needs. Use another name.")
        self.encoder.settle_for(mean_length)
        if self.structure.prevalence is not None:
            self.structure.prevalence.settle_for(mean_length)
        if "doc_topic_prior" not in self.fixed:
            self.doc_topic_prior.fill_(plan.prior_total / self.topics.n_topics)

    @torch.no_grad()
    def check(self, spaced: Callable[[int], Counts]) -> None:
        if self.is_users("model") or self.is_users("guide"):
            check_program(*(Program(self, spaced(size), self.conjugate) for size in _CHECKED_DOCUMENTS))

    @torch.no_grad()
    def starts_from_search(self, spaced: Callable[[int], Counts]) -> bool:
        """Not if the program says which topic is which. Weights can learn to suit any order, so they say nothing."""
        if not self.searches or self.is_plain or self.structure.is_used:
            return self.searches
        program = self._traced(Program(self, spaced(_CHECKED_DOCUMENTS[0]), self.conjugate), 0)
        if program.prior is not None and not program.latents:
            if any((part.amax(-1) > 1.5 * part.amin(-1)).any() for part in vars(program.prior).values()):
                return False
            if not program.observes:
                return True
        return bool(self.weights())

    def places(self, sizes: Tensor) -> Tensor:
        """The largest goes where the prior's mean is. Seeded topics stay."""
        order, prior, first = super().places(sizes), self.shared_prior(), self.topics.n_seeded
        if prior is not None:
            order[first + prior.mean()[first:].argsort(stable=True)] = first + sizes[first:].argsort(stable=True)
        return order

    def start_weights(self, spaced: Callable[[int], Counts]) -> None:
        if self.structure.prevalence is not None and self.structure.is_correlated:
            arguments = self._through(spaced(_STARTING_DOCUMENTS), self.doc_topic_prior)
            self.structure.prevalence.start_from(self.encoder.swept(*arguments))

    def move_topics(self, batch: Counts, move: Move) -> Program:
        """Share each word among the topics at one draw from the guide."""
        program = Program(self, batch if len(batch) else self._probe(), self.conjugate)
        if not self._take_shared(program):
            self._traced(program, move.seed)
        program.is_idle, topics = not len(batch), self.topics
        if (prior := program.prior) is not None and len(batch) and not program.observes:
            sweeps = prior.gain, prior.shape, self.encoder.kept_corrections(), move.shrink
            settings = Step(*sweeps, topics.prior, topics.extra_prior, move.step, move.weight)
            program.swept = topics.step(batch, settings, move.seed, move.coming)
            return program
        if program.prior is not None:
            with seeded(move.seed ^ 1, self.device):
                gain = self._gain(program)
            program.swept, theta = backend_for(self.topics.table).sample(
                *self._through(program.batch, program.prior.shape, gain),
                self.encoder.corrections(),
                move.shrink,
                move.seed,
            )
            program.drawn = self.conjugate.theta(theta * self.topics.totals) if program.observes else None
        elif program.given is not None:
            theta = program.given / self.topics.totals
        else:
            with seeded(move.seed ^ 1, self.device):
                theta = self._posterior(program).sample() / self.topics.totals
        self.topics.update(batch, theta[: len(batch)], move.step, move.weight)
        return program

    def draw(self, tall: Tall, table: Tensor, totals: Tensor, shrink: float, seed: int) -> Tensor:
        """(documents, K) the guide's draw of theta over the `totals`, for documents in their own wording."""
        program = Program(self, tall.batch, self.conjugate)
        prior: Any = (program if self._take_shared(program) else self._traced(program, seed)).prior
        arguments = prior.gain / totals, prior.shape, self.encoder.corrections(), shrink, seed
        return backend_for(table).sample(tall.counts, table, *arguments)[1]

    def weights(self) -> list[nn.Parameter]:
        named = self.named_parameters()
        return [weight for name, weight in named if weight.requires_grad and not name.startswith("encoder.")]

    @torch.enable_grad()
    def weight_gradients(self, found: Program, move: Move) -> list[Tensor]:
        return gradients(self._elbo(found, move)[0], self.weights())

    @torch.enable_grad()
    def prior_statistics(self, batch: Counts, found: Program, move: Move) -> Tensor:
        """(2, priors, K) the two sides of Minka's update, wherever the model uses its priors."""
        if not self.is_users("model") and (shared := self.shared_prior()) is not None and found.swept is not None:
            return shared.minka_sides(found.swept[: len(batch)])  # under `prevalence`, these are the population's
        priors = [self.get_buffer(name).requires_grad_() for name in self.priors]
        try:
            slopes, costs = (torch.stack(gradients(value, priors)) for value in self._elbo(found, move))
        finally:
            for prior in priors:
                prior.requires_grad_(False)
        return torch.stack([slopes + costs, costs])

    def update_priors(self, statistics: Tensor) -> None:
        if "doc_topic_prior" not in self.fixed:
            move_halfway(self.doc_topic_prior, self.doc_topic_prior * self._ratios(statistics)[0])

    def finish(self, spaced: Callable[[int], Counts]) -> None:
        """The topics keep their numbers if the program tells them apart by tensors that cannot be renumbered."""
        if not self.is_users("model") and not self.is_users("guide"):
            return super().finish(spaced)
        if not self.is_plain or (prior := self.shared_prior()) is None:
            return None
        order = self.topics.order()
        wanted = [part[order] for part in vars(prior).values()]
        self.reorder(order)
        if not all(map(torch.allclose, wanted, vars(self.shared_prior()).values())):
            self.reorder(order.argsort())
        return None

    def reorder(self, order: Tensor) -> None:
        super().reorder(order)
        self.structure.reorder(order)

    def resize(self, resizing: Resizing, arguments: dict[str, Any]) -> dict[str, Any]:
        """Seeded topics that merge pool their seed words, under the first one's name."""
        self.structure.resize(resizing)
        changes, seeds = super().resize(resizing, arguments), list((arguments.get("seed_words") or {}).items())
        groups = [[seeds[k] for k in group if k < len(seeds)] for group in resizing.groups]
        if seeds and any(group != [seed] for group, seed in zip_longest(groups[: len(seeds)], seeds)):
            pooled = {own[0][0]: [v for _, words in own for v in np.ravel(words).tolist()] for own in groups if own}
            changes["seed_words"] = pooled or None
        return changes

    def _has_tilt(self, batch: Counts) -> bool:
        return self.structure.tilts(self.columns_of(batch).get("covariates"))

    def _unshrunk(self, program: Any) -> Tensor:
        if program.topic_counts is None:
            arguments = self._through(program.batch, self.doc_topic_prior.detach())
            program.topic_counts = (self.encoder if program.embedding else self.encoder.swept)(*arguments)
        return program.topic_counts

    @staticmethod
    def _ratios(statistics: Tensor) -> Tensor:
        """A prior that costs nothing is not that of a Dirichlet or a Gamma, and stays as it is."""
        return torch.where(statistics[1] > 0, statistics[0] / statistics[1], 1)

    def _elbo(self, found: Program, move: Move) -> tuple[Tensor, Tensor]:
        """The corpus's ELBO as a minibatch tells it, and the cost of `Prior.summed_out`."""
        program, costs = copy(found), [self.topics.totals.new_zeros(1)]
        weight, program.learning = 0 if found.is_idle else move.weight, True

        def words() -> Tensor:
            if program.given is not None:
                theta = program.given / self.topics.totals
                return log_mixture(program.batch, theta, self.topics.table) - program.given.sum(1)
            if program.prior is None or found.swept is None:
                return self.topics.totals.new_zeros(len(program.batch))
            factor, costs[0] = program.prior.summed_out(found.swept)
            return factor

        # The latents are those that the topic counts were swept under.
        with seeded(move.seed if found.prior is not None else move.seed ^ 2, self.device):
            if found.prior is None and found.given is None:
                program.drawn = skewed_draw(found, *self._laplace(found, _LEARNING_SHRINK, _LEARNING_STEPS))
            with Scaled(program, weight):
                elbo = -Trace_ELBO().differentiable_loss(lambda: program.model(program.drawn, words), program.guide)
        return elbo, weight * costs[0].sum()

    def _reading(self) -> _Reading:
        """A shared prior is read again only when a tensor has changed, so plain LDA pays nothing for Pyro."""
        last = self._read_last
        if last is None or (last.prior is not None and last.versions != self._versions()):
            with torch.inference_mode(False), torch.no_grad():
                probe = self._probe()
                probe = Counts.of(probe, probe.values.new_zeros(2, 0)) if self.structure.is_used else probe
                program = self._traced(Program(self, probe, self.conjugate), 0)
            parts = [] if program.prior is None or program.latents else list(vars(program.prior).values())
            shared = self.conjugate(*map(Tensor.detach, parts)) if parts and max(map(Tensor.dim, parts)) == 1 else None
            last = _Reading(self._versions(), shared, program.observes, program.plate)
            self._read_last = last
        return last

    def _take_shared(self, program: Program) -> bool:
        if self._has_tilt(program.batch):
            return False
        reading = self._reading()
        if reading.prior is not None:
            program.prior, program.observes, program.plate = reading.prior, reading.observes, reading.plate
        return reading.prior is not None

    def _for_embedding(self, batch: Counts) -> Program:
        program = Program(self, batch, self.conjugate, embedding=True)
        return program if self._take_shared(program) else self._traced(program, 0)

    def _traced(self, program: Program, seed: int) -> Program:
        with seeded(seed, self.device):
            program.guide()
            program.model()
        return program

    def _finish_guide(self, program: Program) -> None:
        with poutine.block():
            if not self._take_shared(program):
                program.model()
            plate = pyro.plate(program.plate, len(program.batch), device=str(self.device))
            posterior = self._posterior(program) if program.given is None else None
        if posterior is not None:
            with plate:
                pyro.sample("doc_topics", posterior)

    def _posterior(self, program: Program) -> Any:
        """The inherited guide's distribution for `doc_topics`."""
        if program.prior is None:
            return self.conjugate.log_normal(*self._laplace(program, self.encoder.shrink, _NEWTON_STEPS))
        prior, gain = program.prior.shape, self._gain(program)
        return self.conjugate.posterior(prior + self.encoder.sharp(*self._through(program.batch, prior, gain)), gain)

    @torch.no_grad()
    def _gain(self, program: Program) -> Tensor | float:
        """That of the program's conjugate prior, with the pull of the sites below."""
        prior: Any = program.prior
        if not program.observes:
            return prior.gain
        counts = self.encoder.sharp(*self._through(program.batch, prior.shape, prior.gain))
        return tilt(program, prior.shape + counts, prior.gain)

    @torch.no_grad()
    def _laplace(self, program: Program, shrink: Tensor | float, n_steps: int) -> tuple[Tensor, Tensor]:
        counts = self.encoder.swept(*self._through(program.batch, self.doc_topic_prior))
        return laplace(program, self.doc_topic_prior + shrunk(counts, shrink), shrink, n_steps)

    def _concentration(self, counts: Counts, prior: Prior, refine: bool) -> Tensor:
        """(documents, K) the prior's shape plus the tokens that each topic explains."""
        arguments = self._through(counts, prior.shape, prior.gain)
        topic_counts = self.encoder(*arguments)
        return prior.shape + (converge(*arguments, topic_counts) if refine else topic_counts)

    def _through(
        self, batch: Counts, shape: Tensor, gain: Tensor | float = 1.0
    ) -> tuple[Counts, Tensor, Tensor, Tensor]:
        """The kernels' counts, table, scale and prior."""
        if (worded := self.structure.worded(self.topics, batch.covariates)) is None:
            return batch, self.topics.table, gain / self.topics.totals, shape
        tall = Tall.of(batch, worded)
        table, totals = worded.wording.table(self.topics, tall)
        return tall.counts, table, gain / totals, shape

    def _versions(self) -> list[Any]:
        """It changes when any tensor does that a prior could be made of."""
        tensors = [*self.buffers(recurse=False), *self.parameters(recurse=False)]
        for part in self.children():
            tensors += (
                () if isinstance(part, Topics | SweepEncoder | Structured) else (*part.buffers(), *part.parameters())
            )
        return [(tensor.device, tensor.data_ptr(), tensor._version) for tensor in tensors]

    def _probe(self) -> Counts:
        """Two documents of one word."""
        offsets = torch.arange(3, device=self.device)
        return Counts(offsets, (0 * offsets[1:]).int(), offsets[1:].to(self.topics.totals), self.topics.n_words)
