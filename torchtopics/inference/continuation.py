"""New documents for a fitted model, by streaming variational Bayes: its posterior is their prior."""

from copy import deepcopy

from torch import Tensor

from torchtopics.inference.documents import Documents
from torchtopics.inference.schedule import Schedule
from torchtopics.inference.trainer import Trainer
from torchtopics.models.base import TopicModel


class Continuation(Trainer):
    """Trains a copy of `fitted`. The old documents keep their expected counts, and the new ones add theirs.

    Nothing is forgotten, and a few documents move a large model only a little.
    """

    def __init__(self, fitted: TopicModel, documents: Documents, schedule: Schedule, seed: int) -> None:
        super().__init__(deepcopy(fitted), documents, schedule, seed)
        self.fitted = fitted
        self.old_counts = (fitted.topics.pseudo_counts - fitted.topics.full_prior()).clamp_min_(0)
        self.old_totals = self.old_counts.sum(0)
        self.new_share = documents.n_tokens / (documents.n_tokens + float(self.old_totals.sum()))

    def _after_move(self, step: int, seed: int) -> None:
        """No topic is restarted, since users know each by its number."""
        self.module.topics.pseudo_counts.add_(self.old_counts, alpha=self.schedule.step_size(step))
        self.module.topics.totals.add_(self.old_totals, alpha=self.schedule.step_size(step))

    def take_step(self) -> dict[str, Tensor]:
        """The document priors and the encoder leave their old values by the new documents' share of the tokens."""
        measured = super().take_step()
        if measured or self.schedule.updates_priors(self.step - 1):
            old = self.fitted.state_dict()
            for name, value in self.module.state_dict().items():
                if not name.startswith("topics.") and value.is_floating_point():
                    value.lerp_(old[name], 1 - self.new_share)
        return measured
