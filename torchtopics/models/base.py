"""What the trainer and the analyses ask of a model."""

from collections.abc import Callable
from dataclasses import dataclass
from inspect import signature
from typing import Any, Protocol, Self

import numpy as np
import torch
from torch import Tensor, nn

from torchtopics.data.covariates import Covariates
from torchtopics.data.structure import Structure
from torchtopics.errors import InputError
from torchtopics.models.encoder import SweepEncoder
from torchtopics.models.priors import Prior
from torchtopics.models.resizing import Resizing
from torchtopics.models.topics import Topics
from torchtopics.ops import Counts, backend_for

PRIOR_RANGE = (1e-3, 1e3)


@dataclass(frozen=True)
class Move:
    """How one minibatch moves the topics."""

    step: float  # the part of the way that they go
    weight: float  # scales the minibatch to the corpus
    shrink: float  # c in n^2 / (n + c), applied to a document's topic counts before its draw
    seed: int
    coming: Counts | None = None  # the next step's minibatch, if it is at hand


class TopicModel(nn.Module):
    """A Pyro model and guide over `topics`, with its recipe for training. Its `state_dict` is all that it has learned.

    Attributes:
        priors: The buffers that hold document priors. Each is learned, unless the estimator's argument of its name
            puts it in `fixed`.
        per_topic: The buffers whose last axis runs over the topics.
        rates: Those of them that are averaged, not added, when topics merge.
        has_word_prior: Whether the word prior can be set.
        has_scores: Whether embeddings are in tokens. Otherwise they sum to 1.
        mixes_topics: Whether each word of a document has a topic of its own.
        searches: Whether the topics may start from the search, which takes them all to be alike.
        learning_rate: Adam's first rate for `weights`.
        unknown_covariates: (P,) the covariates of a document that has no columns, if the model takes any.
    """

    priors: tuple[str, ...] = ()
    per_topic: tuple[str, ...] = ()
    rates: tuple[str, ...] = ()
    has_word_prior, has_scores, mixes_topics = True, False, True
    searches, learning_rate = False, 0.1
    unknown_covariates: Tensor | None

    def __init__(self, n_topics: int, n_words: int) -> None:
        super().__init__()
        self.topics = Topics(n_topics, n_words)
        self.fixed: set[str] = set()
        self.register_buffer("unknown_covariates", None, persistent=False)

    @property
    def device(self) -> torch.device:
        return self.topics.totals.device

    def model(self, counts: Any = None, lengths: Tensor | None = None) -> Any:
        """The generative story. It observes `counts` (documents, V), or draws documents of `lengths` (documents,)."""
        raise NotImplementedError

    def guide(self, counts: Any, lengths: Tensor | None = None) -> None:
        """The approximate posterior of the topics, and of the documents in `counts`."""
        self.topics.guide()

    def whole_guide(self, *arguments: Any, **options: Any) -> None:
        """`guide`, with the sites that it leaves to the class that it inherits from."""
        self.guide(*arguments, **options)

    def document_guide(self, counts: Counts, **columns: Tensor) -> dict[str, Tensor]:
        """`whole_guide`. It may leave out sites that all documents share, and return their values instead."""
        self.whole_guide(counts, counts.lengths, **columns)
        return {}

    def forward(self, counts: Counts, refine: bool = False) -> Tensor:
        """(documents, K) embeddings."""
        raise NotImplementedError

    def proportions(self, counts: Counts) -> Tensor:
        """(documents, K) the embeddings, scaled so that each row sums to 1."""
        return normalized(self(counts))

    def log_predictive(self, embeddings: Tensor, held_out: Counts) -> Tensor:
        """(documents,) the log probability of further tokens, one by one, given the documents' `embeddings`."""
        theta = normalized(embeddings) / self.topics.totals
        return backend_for(self.topics.table).walk(held_out, theta, self.topics.table)[0]

    def shared_prior(self) -> Prior | None:
        """The Dirichlet or Gamma that is every document's prior, if there is one."""
        return None

    @property
    def is_plain(self) -> bool:
        """Whether the model is a `shared_prior` and the words, and nothing else."""
        return False

    def shared_latents(self, batch: Counts) -> dict[str, Tensor]:
        """One draw from the guide of each latent, beside the topics, that all documents share."""
        return {}

    def doc_posterior(self, counts: Counts, refine: bool = False) -> dict[str, Tensor]:
        """The parameters of each document's Dirichlet or Gamma, each (documents, K)."""
        raise InputError("This model has no Dirichlet or Gamma for each document. Use transform.")

    def count_parameters(self, n_documents: int) -> int:
        """The free numbers in the topics, the learned priors and the weights."""
        learned = [*self.learned_priors(), *self.weights()]
        return self.topics.n_topics * (self.topics.n_words - 1) + sum(map(torch.numel, learned))

    def columns_of(self, batch: Counts) -> dict[str, Tensor]:
        """The keyword argument that gives `model` a batch's covariates, if it takes any."""
        if batch.covariates is not None:
            return {"covariates": batch.covariates}
        unknown = self.unknown_covariates
        return {} if unknown is None else {"covariates": unknown.expand(len(batch), -1)}

    @classmethod
    def is_users(cls, name: str) -> bool:
        """Whether a method was written outside this package."""
        return not next(kind for kind in cls.__mro__ if name in vars(kind)).__module__.startswith("torchtopics.")

    @property
    def has_latents(self) -> bool:
        """Whether the guide may have sites beside the topics and `doc_topics`."""
        return self.is_users("guide")

    @classmethod
    def asks_for_covariates(cls) -> bool:
        return cls.is_users("model") and "covariates" in signature(cls.model).parameters

    # The recipe, in the order in which a fit calls it.

    @classmethod
    def build(
        cls, n_topics: int, n_words: int, arguments: dict[str, Any], columns: Covariates | Structure | None
    ) -> Self:
        """An untrained model. Its constructor gets `n_covariates` and the estimator's `arguments` that it names."""
        unknown = columns.unknown if columns else None
        offered = arguments | {"n_covariates": 0 if unknown is None else len(unknown)}
        named = list(signature(cls).parameters)[2:]
        module = cls(n_topics, n_words, **{name: offered[name] for name in named if name in offered}).float()
        module.unknown_covariates = None if unknown is None else torch.from_numpy(unknown)
        if isinstance(columns, Structure):
            module.use_structure(columns)
        for name in (*module.priors, "topic_word_prior"):
            if arguments.get(name) is not None:
                module.fix(name, arguments[name])
        return module

    def use_structure(self, structure: Structure) -> None:
        """Called on a model that has just been built."""
        raise InputError(f"{type(self).__name__} cannot use the documents' columns. LDA and GammaPoisson can.")

    def fix(self, name: str, value: Any) -> None:
        """Set one of `priors`, or "topic_word_prior", to a user's value."""
        if name == "topic_word_prior" and not self.has_word_prior:
            raise InputError("This model has no priors. Leave topic_word_prior out, or fit LDA, which has.")
        prior = self.topics.prior if name == "topic_word_prior" else self.get_buffer(name)
        remedy = f"{name} must be a number above 0, or a vector of {prior.shape[-1]} of them."
        try:
            values = np.array(value, np.float32, ndmin=1)
        except (TypeError, ValueError) as error:
            raise InputError(remedy) from error
        if values.shape not in ((1,), prior.shape[-1:], prior.shape) or not (np.isfinite(values) & (values > 0)).all():
            raise InputError(f"{remedy} Leave it out to take it from the corpus.")
        prior.copy_(torch.from_numpy(values))
        self.fixed.add(name)

    def recipe(self, usual: "Plan") -> dict[str, Any]:
        """The fields in which the model's schedule differs from the usual one."""
        return {}

    def start_priors(self, plan: "Plan", mean_length: float) -> None:
        """Set the document priors that are not fixed, so that they weigh as much as `plan.prior_total` tokens."""

    def follow(self, plan: "Plan") -> None:
        """Make the guide the one that a schedule draws from."""
        for part in self.children():
            if isinstance(part, SweepEncoder):
                part.shrink_by(plan.shrink)

    def check(self, spaced: Callable[[int], Counts]) -> None:
        """Refuse a program that training would not honour. `spaced(n)` gives n evenly spaced training documents."""
        if (self.is_users("model") or self.is_users("guide")) and not self.is_users("move_topics"):
            raise InputError(
                f"{type(self).__name__} has its own model or guide, which its training would not follow. Subclass "
                "LDAModel or GammaPoissonModel."
            )

    def starts_from_search(self, spaced: Callable[[int], Counts]) -> bool:
        return self.searches

    def places(self, sizes: Tensor) -> Tensor:
        """(K,) which of the search's topics, of some `sizes`, goes to each place."""
        return torch.arange(len(sizes), device=sizes.device)

    def start_weights(self, spaced: Callable[[int], Counts]) -> None:
        """Called when the search has given the topics."""

    def move_topics(self, batch: Counts, move: Move) -> Any:
        """Move the topics toward the batch's expected counts. Returns what the methods below need of the batch."""
        raise NotImplementedError

    def weights(self) -> list[nn.Parameter]:
        """The parameters that `weight_gradients` trains. The others are trained on one small sample of documents."""
        return []

    def weight_gradients(self, found: Any, move: Move) -> list[Tensor]:
        """The gradients of the corpus's ELBO for `weights`, as one minibatch tells them."""
        return []

    def learned_priors(self) -> list[Tensor]:
        return [self.get_buffer(name) for name in self.priors if name not in self.fixed]

    def prior_statistics(self, batch: Counts, found: Any, move: Move) -> Tensor:
        """Sums over the batch's documents, for `update_priors`."""
        return self.topics.totals.new_zeros(0)

    def update_priors(self, statistics: Tensor) -> None:
        """Take one step on the document priors that are not fixed."""

    def finish(self, spaced: Callable[[int], Counts]) -> None:
        """Number the topics as users see them."""
        self.reorder(self.topics.order())

    def reorder(self, order: Tensor) -> None:
        """Renumber the topics, so that topic `order[k]` becomes topic k."""
        self.topics.reorder(order)
        for name in self.per_topic:
            self.get_buffer(name).copy_(self.get_buffer(name)[..., order])

    @torch.no_grad()
    def resize(self, resizing: Resizing, arguments: dict[str, Any]) -> dict[str, Any]:
        """Give the tensors other topics or words. Returns those of the estimator's `arguments` that must change."""
        changes: dict[str, Any] = {}
        if resizing.n_topics != self.topics.n_topics:
            changes["n_topics"] = resizing.n_topics
        self.topics.resize(resizing)
        for name in self.per_topic:
            is_one_number = name in self.fixed and np.size(arguments.get(name, 1)) == 1
            rule = resizing.means if is_one_number or name in self.rates else resizing.priors
            setattr(self, name, rule(self.get_buffer(name)))
        for name in self.fixed:
            if np.size(arguments.get(name, 1)) > 1:
                changes[name] = (self.topics.prior if name == "topic_word_prior" else self.get_buffer(name)).tolist()
        return changes


class Plan(Protocol):
    """What a recipe may read of the schedule. The fields are described there."""

    @property
    def n_steps(self) -> int: ...
    @property
    def n_batches(self) -> int: ...
    @property
    def least_batches(self) -> int: ...
    @property
    def shrink(self) -> float: ...
    @property
    def prior_total(self) -> float: ...
    @property
    def brevity(self) -> float: ...
    @property
    def word_prior_power(self) -> float: ...
    def updates_priors(self, step: int) -> bool: ...


def document_lengths(counts: Any, lengths: Tensor | None) -> Tensor:
    """(documents,) from the arguments of `TopicModel.model`."""
    if counts is not None:
        return Counts.of(counts).lengths
    if lengths is None:
        raise TypeError("Pass counts to observe them, or lengths to draw documents.")
    return torch.as_tensor(lengths)


def normalized(scores: Tensor) -> Tensor:
    return scores / scores.sum(-1, keepdim=True)


def move_halfway(prior: Tensor, target: Tensor, limits: tuple[float, float] = PRIOR_RANGE) -> None:
    """Move a prior in place to its geometric mean with `target`, which one minibatch gives only roughly."""
    prior.copy_((prior * torch.where(target.isfinite(), target, prior).clamp(*limits)).sqrt())


def gradients(value: Any, tensors: list[Any]) -> list[Tensor]:
    """They are zero for the tensors that `value` does not depend on."""
    if not (tensors and isinstance(value, Tensor) and value.requires_grad):
        return list(map(torch.zeros_like, tensors))
    return list(torch.autograd.grad(value, tensors, retain_graph=True, materialize_grads=True))
