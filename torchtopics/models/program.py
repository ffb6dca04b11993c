"""Running a model's Pyro program on a minibatch. Whatever it says is honoured, or refused by name."""

from collections.abc import Callable
from contextvars import ContextVar
from inspect import signature
from typing import Any, NoReturn

import pyro.distributions as dist
import torch
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample
from torch import Tensor

from torchtopics.errors import InputError
from torchtopics.models.base import TopicModel
from torchtopics.models.priors import Prior
from torchtopics.models.topics import CONJUGATE
from torchtopics.ops import Counts

running: ContextVar["Program | None"] = ContextVar("running", default=None)


class Program(Messenger):
    """A module's `guide` and `model` on one batch, with the words' side left to the kernels. Run it under `seeded`.

    For an `embedding`, each latent is at its guide's centre, and what is observed below `doc_topics` is left out.

    Attributes:
        latents: The values that the module's own guide drew, by site.
        family: The distribution of `doc_topics`.
        prior: That distribution as the kernels take it, if it is the conjugate one and has no guide of the module's.
        given: (documents, K) `doc_topics`, if the module's own guide settles it.
        observes: Whether a document has sites below `doc_topics` beside its words.
        plate: The name of the documents' plate.
        topic_counts: (documents, K) what the module's own guide was told of the words.
        swept, drawn: (documents, K) the topic counts and the theta of a training step, where later work needs them.
        learning: Whether it runs for the gradients of the weights and priors.
        is_idle: Whether the batch only stands in for one with no documents.
    """

    def __init__(self, module: TopicModel, batch: Counts, conjugate: type[Prior], embedding: bool = False) -> None:
        super().__init__()
        self.module, self.batch, self.conjugate, self.embedding = module, batch, conjugate, embedding
        self.latents: dict[str, Tensor] = {}
        self.family: Any = None
        self.prior: Prior | None = None
        self.given: Tensor | None = None
        self.topic_counts: Tensor | None = None
        self.swept: Tensor | None = None
        self.drawn: Tensor | None = None
        self.observes, self.is_idle, self.learning, self.plate = False, False, False, ""
        self.topics: Tensor | None = None
        self._seen: set[str] | None = None  # the model's sites so far, while it runs

    def guide(self) -> None:
        """Draw the latents of the module's own guide."""
        self.latents = {}
        if self.module.has_latents:
            columns = self.module.columns_of(self.batch)
            wanted = signature(self.module.guide).parameters.values()
            takes = any(one.name == "covariates" or one.kind is one.VAR_KEYWORD for one in wanted)
            self._call(self.module.guide, columns if takes else {})

    def model(self, doc_topics: Tensor | None = None, words: Callable[[], Tensor] | None = None) -> None:
        """Run the model at the guide's latents.

        Args:
            doc_topics: Its value, where the guide has none. A conjugate site is hidden, since it is summed out.
            words: Gives the factor, (documents,), that stands in for the site `counts`. Without it, that is hidden.
        """
        if self.topics is None:
            self.topics = self.module.topics.stand_in()
        seen: set[str] = set()
        self._value, self._words, self._seen = doc_topics, words, seen
        self._call(self.module.model, self.module.columns_of(self.batch))
        for name in sorted({"counts", *self.latents} - seen):
            self.refuse(name, "is missing from the model")

    def refuse(self, site: str, reason: str) -> NoReturn:
        raise InputError(f"In {type(self.module).__name__}, the site {site!r} {reason}.")

    def is_local(self, site: Any) -> bool:
        return any(frame.name == self.plate for frame in site["cond_indep_stack"])

    def _call(self, method: Callable[..., Any], columns: dict[str, Tensor]) -> None:
        token = running.set(self)
        try:
            with self:
                method(self.batch, lengths=self.batch.lengths, **columns)
        finally:
            running.reset(token)
            self._words = self._seen = None

    def _pyro_param(self, msg: Any) -> None:
        self.refuse(msg["name"], "is in Pyro's global store, which is neither saved nor trained. Use an nn.Parameter")

    def _pyro_sample(self, msg: Any) -> None:
        name = msg["name"]
        if site_is_subsample(msg):
            if msg["fn"].subsample_size not in (None, msg["fn"].size):
                self.refuse(name, "is a plate with a subsample. The trainer makes the minibatches, so leave that out")
            return
        if msg["infer"].get("enumerate"):
            self.refuse(name, "asks for enumeration, which is not supported. Sum it out, or draw it in the guide")
        if name == "topics":
            self._check_whole(msg)
            if msg["infer"] != CONJUGATE or msg["is_observed"] or msg["cond_indep_stack"]:
                self.refuse(name, "must be that of self.topics, outside any plate. Set its prior by topic_word_prior")
            msg["stop"] = True
        if self._seen is None:
            self._guide_site(msg)
        else:
            self._model_site(msg, self._seen)

    def _guide_site(self, msg: Any) -> None:
        if msg["name"] != "topics" and not msg["is_observed"]:
            if msg["value"] is None:
                msg["value"] = _centre(msg["fn"]) if self.embedding else msg["fn"]()
            if not msg["infer"].get("is_auxiliary"):
                self.latents[msg["name"]] = msg["value"]

    def _model_site(self, msg: Any, seen: set[str]) -> None:
        name = msg["name"]
        if name in self.latents and not msg["is_observed"]:
            msg["value"] = self.latents[name]
        if name == "topics":
            msg["value"] = self.topics
        elif name == "doc_topics":
            self._doc_topics(msg)
        elif name == "counts":
            self._counts(msg)
        elif msg["value"] is None:
            self.refuse(name, "is latent, so it needs a site of the same name in `guide`")
        elif "doc_topics" in seen and self.is_local(msg) and not msg["infer"].get("_deterministic"):
            self.observes, msg["stop"] = True, self.embedding
        seen.add(name)

    def _doc_topics(self, msg: Any) -> None:
        self.family, self.given, frames = msg["fn"], msg["value"], msg["cond_indep_stack"]
        shape = len(self.batch), self.module.topics.n_topics
        if len(frames) != 1 or (self.family.batch_shape, self.family.event_shape) != (shape[:1], shape[1:]):
            self.refuse("doc_topics", "must stand in one plate over the documents, with an event of K values for each")
        self.plate = frames[0].name
        if self.given is None:
            self._check_whole(msg)
            self.prior = self.conjugate.read(self.family)
            if self._value is None:
                self._value = self.module.topics.totals.new_full((), 1 / shape[1]).expand(shape)
            msg["value"], msg["is_observed"], msg["stop"] = self._value, True, self.prior is not None
        self._value = msg["value"]

    def _counts(self, msg: Any) -> None:
        self._check_whole(msg)
        fn, likelihood = msg["fn"], self.conjugate.likelihood
        if type(fn) is not likelihood or msg["value"] is not self.batch or not self.is_local(msg):
            self.refuse("counts", f"must be a {likelihood.__name__} with obs=counts, in the plate of 'doc_topics'")
        if fn.topics is not self.topics or fn.doc_topics is not self._value:
            self.refuse("counts", "must take the values of the sites 'topics' and 'doc_topics' as they are")
        if self._words is None:
            msg["stop"] = True
        else:
            msg["fn"] = dist.Unit(self._words(), has_rsample=False)
            msg["value"] = msg["fn"].sample()

    def _check_whole(self, msg: Any) -> None:
        if isinstance(msg["scale"], Tensor) or msg["scale"] != 1 or msg["mask"] is not None:
            self.refuse(msg["name"], "is under poutine.scale or poutine.mask, which the kernels cannot follow")


class Scaled(Messenger):
    """Scales the sites of a program's documents from a minibatch to the corpus."""

    def __init__(self, program: Program, weight: float) -> None:
        super().__init__()
        self.program, self.weight = program, weight

    def _pyro_sample(self, msg: Any) -> None:
        if self.program.is_local(msg):
            msg["scale"] = msg["scale"] * self.weight


def _centre(fn: Any) -> Tensor:
    """The mean; for a transformed distribution, the transform of its base's; and for a discrete one, the mode."""
    if isinstance(fn, torch.distributions.Independent):
        return _centre(fn.base_dist)
    if isinstance(fn, torch.distributions.TransformedDistribution):
        return torch.distributions.ComposeTransform(fn.transforms)(_centre(fn.base_dist))
    return fn.mode if fn.has_enumerate_support or isinstance(fn, torch.distributions.Poisson) else fn.mean
