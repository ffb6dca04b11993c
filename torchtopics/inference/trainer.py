"""The SVI loop."""

import time
from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor

from torchtopics.errors import InputError
from torchtopics.inference.batches import Minibatches
from torchtopics.inference.documents import Documents
from torchtopics.inference.elbo import elbo_terms, per_token, seeded
from torchtopics.inference.revival import revive
from torchtopics.inference.schedule import Schedule
from torchtopics.models.base import Move, TopicModel
from torchtopics.ops import Counts

Figures = dict[str, float]
Callback = Callable[["Trainer", Figures], None]
"""Called after every step. On the steps that take the ELBO it gets their figures, and may add to them."""

_SEED_STRIDE = 0x9E3779B1  # between the draws of one rank and the next
_RESCALE = "The counts or the fixed priors are too large or too small for 32-bit floats: rescale them."


class Stopped(Exception):
    """A callback called `Trainer.stop`. The trainer stands between two steps."""


class Trainer:
    """Takes a started model through a schedule. Each step's randomness comes from the seed and its number alone.

    With several ranks, each moves its own table by its share of the minibatch. The move is linear in the counts, so
    the mean of the tables is the move of the whole minibatch, and every rank holds the same state after each step.
    """

    def __init__(self, module: TopicModel, documents: Documents, schedule: Schedule, seed: int) -> None:
        self.module, self.documents, self.ranks, self.seed = module, documents, documents.ranks, seed
        self._follow(schedule)
        self.step = 0
        self.history: list[Figures] = []
        self.weights = list(module.parameters())
        self.moments = [weight.new_zeros(2, *weight.shape) for weight in self.weights]
        self.summed_table = torch.zeros_like(module.topics.table)
        self._stopping = False

    def _follow(self, schedule: Schedule) -> None:
        documents, device, ranks = self.documents, self.module.device, self.ranks
        self.schedule = schedule
        n_topics = self.module.topics.n_topics
        self.batches = Minibatches(documents, schedule, self.seed, device, ranks.rank, ranks.size, n_topics)
        # The encoder has a handful of weights, so one small sample serves them, and its ELBOs are comparable.
        self.encoder_batch = Counts.of(documents.sample(schedule.encoder_documents, self.seed + 1)).to(device)
        self.revival_batch = Counts.of(documents.sample(max(384, n_topics), self.seed + 2)).to(device)
        self._step_seeds = np.random.default_rng(self.seed).integers(2**31, size=schedule.n_steps).tolist()

    def resume(self, schedule: Schedule, step: int, history: list[Figures]) -> None:
        """Take a checkpoint's place in its own schedule. The caller fills `state`."""
        if schedule != self.schedule:
            self._follow(schedule)
        self.step, self.history = step, history

    def stop(self) -> None:
        """Make `run` raise `Stopped` after this step's callbacks, on every rank."""
        self._stopping = True

    def run(self, callbacks: Iterable[Callback] = ()) -> None:
        """Take the remaining steps, and leave the model with the average of the last steps' topics."""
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

    @torch.no_grad()
    def take_step(self) -> dict[str, Tensor]:
        """One minibatch. Returns the ELBO per token and its parts, on the steps that take it."""
        module, schedule, step, ranks = self.module, self.schedule, self.step, self.ranks
        batch, seed = self.batches.at(step), self._step_seeds[step]
        own_seed = (seed + ranks.rank * _SEED_STRIDE) % 2**31
        move = Move(schedule.step_size(step), schedule.n_batches * ranks.size, schedule.shrink, own_seed)
        topic_counts = module.move_topics(batch, move)
        if ranks.size > 1:
            ranks.average(module.topics.table)
            module.topics.assign(module.topics.pseudo_counts)
        self._after_move(step, seed)
        if schedule.updates_priors(step):
            statistics = module.prior_statistics(batch, topic_counts)
            ranks.add(statistics)
            module.update_priors(statistics)
        if schedule.is_averaged(step):
            self.summed_table += module.topics.table
        self.step += 1
        if self.step == schedule.n_steps:
            module.topics.assign(self.summed_table[:, : module.topics.n_topics] / self._count(schedule.is_averaged))
        return self._train_encoder(own_seed) if schedule.trains_encoder(step) else {}

    def _after_move(self, step: int, seed: int) -> None:
        if self.schedule.revives(step):
            revive(self.module, self.revival_batch, seed)

    def _train_encoder(self, seed: int) -> dict[str, Tensor]:
        with torch.enable_grad(), seeded(seed, self.module.device):
            likelihood, divergence = elbo_terms(self.module, self.encoder_batch)
            gradients = torch.autograd.grad(likelihood - divergence, self.weights) if self.weights else ()
        gradients = tuple(gradient.nan_to_num(0, 0, 0) for gradient in gradients)  # a draw may underflow
        terms = torch.stack([likelihood, divergence])
        self.ranks.average(terms, *gradients)
        # Adam, written out: torch.optim imports the compiler stack, which takes longer than most fits.
        n = self._count(self.schedule.trains_encoder)
        for weight, gradient, (mean, square) in zip(self.weights, gradients, self.moments, strict=True):
            mean.lerp_(gradient, 0.3)
            square.lerp_(gradient**2, 0.1)
            weight.addcdiv_(
                mean / (1 - 0.7**n), (square / (1 - 0.9**n)).sqrt() + 1e-3, value=self.schedule.learning_rate
            )
        return per_token("train", (terms[0], terms[1]), self.encoder_batch)

    def _count(self, kind: Callable[[int], bool]) -> int:
        """How many of the steps so far were of a kind."""
        return sum(map(kind, range(self.step)))

    def state(self) -> dict[str, Tensor]:
        """Views of the tensors that, with `step` and `history`, are all of the run's state. None has padding."""
        topics = self.module.topics
        return {
            **{f"module.{name}": tensor for name, tensor in self.module.state_dict().items()},
            "module.topics.table": topics.pseudo_counts,
            "sum": self.summed_table[:, : topics.n_topics],
            **{f"moments.{i}": moments for i, moments in enumerate(self.moments)},
        }

    def check_finite(self) -> None:
        for name, tensor in self.state().items():
            if not tensor.sum().isfinite():
                raise InputError(f"Training is not finite at step {self.step}, in {name}. {_RESCALE}")
