"""New documents for a fitted model, by streaming variational Bayes: its posterior is their prior."""

from dataclasses import replace

import torch
from torch.nn.functional import normalize

from torchtopics.inference.documents import Documents
from torchtopics.inference.schedule import Schedule
from torchtopics.inference.trainer import Extension, Trainer
from torchtopics.models.base import Move, TopicModel
from torchtopics.models.encoder import SweepEncoder

_DRAWS = 4
_NO_STEP = 2.0**-30
_SETTLING_STEPS = 48
_NEGLIGIBLE = 0.02  # a part of the tokens
_SAME = 0.97  # a cosine


class Continuation(Extension):
    """The old documents keep a part of their expected counts, and the new ones add theirs. No topic is restarted.

    All else leaves its old values by the new documents' share of the tokens, so a few documents move a large model
    only a little.
    """

    def __init__(self, module: TopicModel, documents: Documents, kept: float = 1.0) -> None:
        self.kept = kept
        self.old_counts = (module.topics.pseudo_counts - module.topics.full_prior()).clamp_min_(0).mul_(kept)
        self.old_totals = self.old_counts.sum(0)
        self.old_share = 1 - documents.n_tokens / (documents.n_tokens + float(self.old_totals.sum()))
        self.old = {id(tensor): tensor.detach().clone() for tensor in (*module.learned_priors(), *module.parameters())}

    def after_move(self, trainer: Trainer, seed: int) -> None:
        topics, step = trainer.module.topics, trainer.schedule.step_size(trainer.step)
        topics.pseudo_counts.add_(self.old_counts, alpha=step)
        topics.totals.add_(self.old_totals, alpha=step)

    def after_learning(self, trainer: Trainer) -> None:
        self._hold_back([*trainer.module.learned_priors(), *trainer.encoder_adam.weights])

    def finish(self, trainer: Trainer) -> None:
        """Adam's steps are small, so the weights would get nowhere if they were held back after each."""
        self._hold_back(trainer.weight_adam.weights)

    @torch.no_grad()
    def _hold_back(self, tensors: list[torch.Tensor]) -> None:
        for tensor in tensors:
            tensor.lerp_(self.old[id(tensor)], self.old_share)


class Settling(Continuation):
    """Fits a model whose topics were changed. The `untouched` ones take up what they can without losing their words."""

    def __init__(self, module: TopicModel, documents: Documents, kept: float, untouched: list[int]) -> None:
        super().__init__(module, documents, kept)
        self.untouched, self.before = untouched, module.topics.mean().T[:, untouched]

    def begin(self, trainer: Trainer) -> None:
        """If the documents are only some of the model's, it gives up their own counts, or they would count twice."""
        if self.kept < _NEGLIGIBLE:
            return
        topics, schedule = trainer.module.topics, trainer.schedule
        start, n_steps = topics.pseudo_counts.clone(), min(schedule.n_steps, max(_DRAWS, schedule.n_batches))
        rest = start.clone()
        for step in range(n_steps):
            trainer.module.move_topics(trainer.batches.at(step), Move(1.0, schedule.n_batches, schedule.shrink, step))
            rest.sub_(topics.pseudo_counts, alpha=1 / n_steps)
            topics.assign(start)
        self.old_counts = rest.clamp_min_(0).mul_(self.old_totals.sum() / rest.sum().clamp_min(1e-30))
        self.old_totals = self.old_counts.sum(0)

    def after_last_move(self, trainer: Trainer) -> None:
        """One that has strayed goes back along the line to where it was, until their cosine is `_SAME`."""
        topics, before = trainer.module.topics, self.before
        table, direction = topics.pseudo_counts.clone(), normalize(before, dim=0)
        after = table[:, self.untouched] / topics.totals[self.untouched]
        along = (after * direction).sum(0)
        across, slope = (after - along * direction).norm(dim=0), (1 - _SAME**2) ** 0.5 / _SAME
        excess = (across - slope * along).clamp_min(0)
        back = excess / (excess + slope * before.norm(dim=0))
        table[:, self.untouched] = after.lerp(before, back) * topics.totals[self.untouched]
        topics.assign(table)


def settling_schedule(usual: Schedule, module: TopicModel, effort: float) -> Schedule:
    """A few small steps, under the guide that the model was trained with."""
    n_steps = max(12, round(_SETTLING_STEPS * usual.brevity * effort**0.5))
    step = min(0.3, usual.settling_step) if usual.n_batches > 1 else usual.settling_step
    return replace(
        usual,
        n_steps=n_steps,
        shrink=next((float(part.shrink) for part in module.children() if isinstance(part, SweepEncoder)), usual.shrink),
        exploring_step=step,
        settling_step=step,
        averaging_from=0.3,
        averaging_power=1.0,
        n_averaged=n_steps // 3,
        priors_from=0.0,
        n_prior_steps=8,
        weights_from=0.0,
        n_weight_steps=n_steps // 3,
        n_encoder_steps=1,
        learning_rate=0.0,
    )


class Withheld(Extension):
    """Gives a finished model the expected counts of the documents that its validation curve was taken on."""

    @torch.no_grad()
    def finish(self, trainer: Trainer) -> None:
        # A step that forgets nothing, toward the mean of several draws, as the table is a mean over steps.
        batch = trainer.documents.batch(trainer.documents.withheld.repeat(_DRAWS)).to(trainer.module.device)
        trainer.module.move_topics(batch, Move(_NO_STEP, 1 / _NO_STEP / _DRAWS, trainer.schedule.shrink, trainer.seed))
