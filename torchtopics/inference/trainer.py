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


class Trainer:
    """Takes a started model through a schedule. Each step's randomness comes from the seed and its number alone."""

    def __init__(self, module: TopicModel, documents: Documents, schedule: Schedule, seed: int) -> None:
        self.module, self.documents, self.schedule, self.seed = module, documents, schedule, seed
        self.batches = Minibatches(documents, schedule, seed, module.device)
        # The encoder has a handful of weights, so one small sample serves them, and its ELBOs are comparable.
        self.encoder_batch = Counts.of(documents.sample(schedule.encoder_documents, seed + 1)).to(module.device)
        self.step = 0
        self.history: list[Figures] = []
        self.weights = list(module.parameters())
        self.moments = [torch.zeros(2, *weight.shape, device=module.device) for weight in self.weights]
        self.summed_table = torch.zeros_like(module.topics.table)
        self._step_seeds = np.random.default_rng(seed).integers(2**31, size=schedule.n_steps).tolist()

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
                    raise InputError(
                        f"The ELBO is {figures['elbo/train']} at step {self.step}. The counts or the fixed priors are "
                        "too large or too small for 32-bit floats: rescale them."
                    )
                tokens = (self.step - clock[0]) * self.documents.n_tokens / self.schedule.n_batches
                figures["speed/tokens_per_second"] = tokens / (time.perf_counter() - clock[1])
                clock = self.step, time.perf_counter()
                self.history.append(figures)
            for callback in callbacks:
                callback(self, figures)

    @torch.no_grad()
    def take_step(self) -> dict[str, Tensor]:
        """One minibatch. Returns the ELBO per token and its parts, on the steps that take it."""
        module, schedule, step = self.module, self.schedule, self.step
        batch, seed = self.batches.at(step), self._step_seeds[step]
        topic_counts = module.move_topics(
            batch, Move(schedule.step_size(step), schedule.n_batches, schedule.shrink, seed)
        )
        revive(module, self.documents, schedule, step, seed)
        if schedule.updates_priors(step):
            module.update_priors(module.prior_statistics(batch, topic_counts))
        if schedule.is_averaged(step):
            self.summed_table += module.topics.table
        self.step += 1
        if self.step == schedule.n_steps:
            module.topics.assign(self.summed_table[:, : module.topics.n_topics] / self._count(schedule.is_averaged))
        return self._train_encoder(seed) if schedule.trains_encoder(step) else {}

    def _train_encoder(self, seed: int) -> dict[str, Tensor]:
        with torch.enable_grad(), seeded(seed, self.module.device):
            likelihood, divergence = terms = elbo_terms(self.module, self.encoder_batch)
            gradients = torch.autograd.grad(likelihood - divergence, self.weights) if self.weights else ()
        # Adam, written out: torch.optim imports the compiler stack, which takes longer than most fits.
        n = self._count(self.schedule.trains_encoder)
        for weight, gradient, (mean, square) in zip(self.weights, gradients, self.moments, strict=True):
            gradient = gradient.nan_to_num(0, 0, 0)  # the derivative of a draw that underflowed
            mean.lerp_(gradient, 0.3)
            square.lerp_(gradient**2, 0.1)
            weight.addcdiv_(
                mean / (1 - 0.7**n), (square / (1 - 0.9**n)).sqrt() + 1e-3, value=self.schedule.learning_rate
            )
        return per_token("train", terms, self.encoder_batch)

    def _count(self, kind: Callable[[int], bool]) -> int:
        """How many of the steps so far were of a kind."""
        return sum(map(kind, range(self.step)))

    def state(self) -> dict[str, Tensor]:
        """The live tensors that, with `step` and `history`, are all of the run's state."""
        state = {f"module.{name}": tensor for name, tensor in self.module.state_dict().items()}
        return state | {f"moments.{i}": moments for i, moments in enumerate(self.moments)} | {"sum": self.summed_table}
