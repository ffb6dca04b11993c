"""The SVI loop.

A step has four parts:

1. The Pyro model is traced as far as `doc_topics`, which gives each document's prior. A prior that all documents share
   is kept until a parameter moves.
2. The topics move toward the expected counts at a *draw* from the guide, scaled to the corpus. This is stochastic
   online EM: the form of SVI's natural-gradient step, without the bias of mean-field. The draw comes from a hash and a
   cube-root approximation to the Gamma, so that every device draws the same. The sweeps, the draw and the move are one
   kernel, which a test holds equal to the guide and the model.
3. The priors and a model's own weights follow the ELBO's gradient. With theta summed out, the words are one factor of
   their topic counts. alpha and beta take Minka's multiplicative steps, and weights take Adam's.
4. On about a dozen steps of a default fit the ELBO is logged, and on some of those Adam moves the encoder.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from torchtopics.errors import InputError
from torchtopics.inference.adam import Adam
from torchtopics.inference.batches import Minibatches
from torchtopics.inference.documents import Documents
from torchtopics.inference.elbo import elbo_terms, per_token
from torchtopics.inference.schedule import Schedule
from torchtopics.models.base import Move, TopicModel, gradients
from torchtopics.models.randomness import seeded
from torchtopics.ops.cpu import new_table

Figures = dict[str, float]
Callback = Callable[["Trainer", Figures], None]
"""Called after every step. On the steps that take the ELBO it gets their figures, and may add to them."""

_SEED_STRIDE = 0x9E3779B1  # between the draws of one rank and the next
_RESCALE = (
    "The counts or the fixed priors are too large or too small for 32-bit floats: rescale them. In a model of your "
    "own, keep each parameter within its distribution's range, as exp() does."
)


class Stopped(Exception):
    """A callback called `Trainer.stop`. The trainer stands between two steps."""


class Extension:
    """Work that a run does on its topics beside the gradual steps."""

    def begin(self, trainer: "Trainer") -> None:
        """Called before the first step, and so not when a run is resumed."""

    def after_move(self, trainer: "Trainer", seed: int) -> None:
        """Called when a step has moved the topics, on every rank alike."""

    def after_last_move(self, trainer: "Trainer") -> None:
        """Called within the last step, when the topics are the average of the run's."""

    def after_learning(self, trainer: "Trainer") -> None:
        """Called when a step has moved the priors or the encoder."""

    def finish(self, trainer: "Trainer") -> None:
        """Called after the last step and its checkpoint, so also when a finished run is resumed."""


class Trainer:
    """Takes a started model through a schedule. Each step's randomness comes from the seed and its number alone.

    With several ranks, each moves its own table by its share of the minibatch. The move is linear in the counts, so
    the mean of the tables is the move of the whole minibatch, and every rank holds the same state after each step.
    """

    def __init__(
        self,
        module: TopicModel,
        documents: Documents,
        schedule: Schedule,
        seed: int,
        extensions: Sequence[Extension] = (),
    ) -> None:
        self.module, self.documents, self.ranks, self.seed = module, documents, documents.ranks, seed
        self.extensions = extensions
        self._follow(schedule)
        self.step = 0
        self.history: list[Figures] = []
        own = module.weights()
        others = [one for one in module.parameters() if one.requires_grad and not any(one is w for w in own)]
        self.encoder_adam, self.weight_adam = Adam(others, (0.7, 0.9), 1e-3), Adam(own, (0.8, 0.95), 1e-6)
        self._average = new_table(len(module.topics.table), module.topics.table.shape[1], module.device)
        self._stopping = False

    @property
    def average(self) -> Tensor:
        """(V, W) the running average of the table."""
        self.module.topics.catch_up()
        return self._average

    def _follow(self, schedule: Schedule) -> None:
        documents, device, ranks = self.documents, self.module.device, self.ranks
        self.schedule = schedule
        self.module.follow(schedule)
        n_topics = self.module.topics.n_topics
        self.batches = Minibatches(documents, schedule, self.seed, device, ranks.rank, ranks.size, n_topics)
        # The encoder has a handful of weights, so one small sample serves them, and its ELBOs are comparable.
        self.encoder_batch = documents.batch(documents.sample(schedule.encoder_documents, self.seed + 1)).to(device)
        self._step_seeds = np.random.default_rng(self.seed).integers(2**31, size=schedule.n_steps).tolist()

    def resume(self, schedule: Schedule, step: int, history: list[Figures]) -> None:
        """Take a checkpoint's place in its own schedule. The caller has filled `state`."""
        self._follow(schedule)
        self.step, self.history = step, history

    def stop(self) -> None:
        """Make `run` raise `Stopped` after this step's callbacks, on every rank."""
        self._stopping = True

    def run(self, callbacks: Iterable[Callback] = ()) -> None:
        """Take the remaining steps, and leave the model with the average of the last steps' topics."""
        with torch.no_grad():
            for extension in self.extensions if self.step == 0 else ():
                extension.begin(self)
        clock = self.step, time.perf_counter()
        while self.step < self.schedule.n_steps:
            measured = self.take_step()
            figures: Figures = {}
            if measured:
                figures = {
                    "step": self.step,
                    **dict(zip(measured, torch.stack([*measured.values()]).tolist(), strict=True)),
                }
                if not np.isfinite(figures["elbo/train"]):
                    raise InputError(f"The ELBO is {figures['elbo/train']} at step {self.step}. {_RESCALE}")
                tokens = (self.step - clock[0]) * self.documents.n_tokens / self.schedule.n_batches
                figures["speed/tokens_per_second"] = tokens / (time.perf_counter() - clock[1])
                clock = self.step, time.perf_counter()
                self.history.append(figures)
            for callback in callbacks:
                callback(self, figures)
            if self.ranks.any(self._stopping):
                raise Stopped
        for extension in self.extensions:
            extension.finish(self)
        self.module.topics.catch_up()

    @torch.no_grad()
    def take_step(self) -> dict[str, Tensor]:
        """One minibatch. Returns the ELBO per token and its parts, on the steps that take it."""
        module, schedule, step, ranks = self.module, self.schedule, self.step, self.ranks
        batch, seed = self.batches.at(step), self._step_seeds[step]
        own_seed = (seed + ranks.rank * _SEED_STRIDE) % 2**31
        coming = self.batches.at_hand(step + 1)
        move = Move(schedule.step_size(step), schedule.n_batches * ranks.size, schedule.shrink, own_seed, coming)
        found = module.move_topics(batch, move)
        if ranks.size > 1:
            ranks.average(module.topics.table)
            module.topics.assign(module.topics.pseudo_counts)
        if self.weight_adam.weights and schedule.trains_weights(step):
            slopes, number = module.weight_gradients(found, move), sum(map(schedule.trains_weights, range(step + 1)))
            self.weight_adam.step(slopes, number, module.learning_rate * schedule.remaining(step), ranks)
        for extension in self.extensions:
            extension.after_move(self, seed)
        if schedule.updates_priors(step):
            statistics = module.prior_statistics(batch, found, move)
            ranks.add(statistics)
            module.update_priors(statistics)
        if schedule.is_averaged(step):
            module.topics.join(self._average, schedule.averaging_weight(step))
        self.step += 1
        if self.step == schedule.n_steps:
            module.topics.assign(self.average[:, : module.topics.n_topics])
            for extension in self.extensions:
                extension.after_last_move(self)
        measured = {}
        if schedule.takes_elbo(step):
            with self.averaged():
                measured = self._take_elbo(own_seed)
        for extension in self.extensions if measured or schedule.updates_priors(step) else ():
            extension.after_learning(self)
        return measured

    @contextmanager
    def averaged(self) -> Iterator[TopicModel]:
        """The model that a run would give if it ended here, for a while."""
        topics = self.module.topics
        table, totals = topics.table, topics.totals
        if self.step < self.schedule.n_steps and any(map(self.schedule.is_averaged, range(self.step))):
            topics.table, topics.totals = self.average, self.average.sum(0)[: topics.n_topics]
        try:
            yield self.module
        finally:
            topics.table, topics.totals = table, totals

    def _take_elbo(self, seed: int) -> dict[str, Tensor]:
        number, since = divmod(len(self.history), self.schedule.encoder_every)
        trains = not since and (self.step < self.schedule.n_steps or self.schedule.encoder_every == 1)
        with torch.set_grad_enabled(trains), seeded(seed, self.module.device):
            likelihood, divergence = elbo_terms(self.module, self.encoder_batch)
            slopes = gradients(likelihood - divergence, self.encoder_adam.weights) if trains else []
        terms = torch.stack([likelihood, divergence])
        self.ranks.average(terms)
        if trains:
            self.encoder_adam.step(slopes, number + 1, self.schedule.learning_rate, self.ranks)
        return per_token("train", (terms[0], terms[1]), self.encoder_batch)

    def state(self) -> dict[str, Tensor]:
        """Views of the tensors that, with `step` and `history`, are all of the run's state. None has padding."""
        topics = self.module.topics
        return {
            **{f"module.{name}": tensor for name, tensor in self.module.state_dict().items()},
            "module.topics.table": topics.pseudo_counts,
            "average": self.average[:, : topics.n_topics],
            **{
                f"moments.{i}": moments
                for i, moments in enumerate(self.encoder_adam.moments + self.weight_adam.moments)
            },
        }

    def check_finite(self) -> None:
        for name, tensor in self.state().items():
            if not tensor.sum().isfinite():
                raise InputError(f"Training is not finite at step {self.step}, in {name}. {_RESCALE}")
