"""New documents for a fitted model, by streaming variational Bayes: its posterior is their prior."""

import torch

from torchtopics.inference.documents import Documents
from torchtopics.inference.trainer import Extension, Trainer
from torchtopics.models.base import Move, TopicModel

_DRAWS = 4
_NO_STEP = 2.0**-30


class Continuation(Extension):
    """The old documents keep their expected counts, and the new ones add theirs. No topic is restarted.

    Nothing is forgotten. All else leaves its old values by the new documents' share of the tokens, so a few documents
    move a large model only a little.
    """

    def __init__(self, module: TopicModel, documents: Documents) -> None:
        self.old_counts = (module.topics.pseudo_counts - module.topics.full_prior()).clamp_min_(0)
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


class Withheld(Extension):
    """Gives a finished model the expected counts of the documents that its validation curve was taken on."""

    @torch.no_grad()
    def finish(self, trainer: Trainer) -> None:
        # A step that forgets nothing, toward the mean of several draws, as the table is a mean over steps.
        batch = trainer.documents.batch(trainer.documents.withheld.repeat(_DRAWS)).to(trainer.module.device)
        trainer.module.move_topics(batch, Move(_NO_STEP, 1 / _NO_STEP / _DRAWS, trainer.schedule.shrink, trainer.seed))
