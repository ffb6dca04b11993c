"""The part of LDA or Gamma-Poisson that uses the documents' columns. In a plain model it holds and does nothing."""

from collections.abc import Callable
from typing import Any, TypeVar

import pyro
from torch import Tensor, nn

from torchtopics.data.structure import Structure
from torchtopics.models.prevalence import Prevalence
from torchtopics.models.priors import Prior
from torchtopics.models.resizing import Resizing
from torchtopics.models.topics import Topics
from torchtopics.models.wording import Worded, Wording

_Prior = TypeVar("_Prior", bound=Prior)


class Structured(nn.Module):
    """`covariates` are laid out as `Structure` says. Those that end early leave out the wording, or the prior too."""

    def __init__(self, n_topics: int = 0, columns: Structure | None = None) -> None:
        super().__init__()
        self.prevalence: Prevalence | None = None
        self.wording: Wording | None = None
        self.is_used = columns is not None
        self.may_correlate = columns is not None and columns.correlated
        self.is_correlated = self.may_correlate and n_topics > 1
        if columns and (columns.formula or columns.correlated):
            self.prevalence = Prevalence(n_topics, len(columns.centres), self.is_correlated)
        if columns and columns.roles:
            sizes = {role: len(column.values) for role, column in columns.roles.items()}
            self.wording = Wording(n_topics, sizes, 1 + len(columns.centres))

    def tilts(self, covariates: Tensor | None) -> bool:
        """Whether documents have priors of their own."""
        return self.prevalence is not None and covariates is not None and covariates.shape[1] > 0

    def own_prior(self, covariates: Any) -> Callable[[_Prior], _Prior]:
        """Call it outside the documents' plate. Within it, the result turns the population's prior into theirs."""
        if (prevalence := self.prevalence) is None or not self.tilts(covariates):
            return lambda prior: prior
        prevalence.model()
        return lambda prior: prior.times(*prevalence.tilt(prior.mean(), covariates))

    def guide(self, prior: Tensor, topic_counts: Callable[[], Tensor], covariates: Any) -> None:
        if self.prevalence is not None and self.is_correlated and self.tilts(covariates):
            with pyro.plate("documents", len(covariates), device=str(covariates.device)):
                self.prevalence.guide(prior, topic_counts(), covariates)

    def worded(self, topics: Topics, covariates: Tensor | None) -> Worded | None:
        """The documents' own wording of the `topics`, if they have any."""
        if self.wording is None or covariates is None or covariates.shape[1] <= self.wording.first:
            return None
        return Worded(self.wording, topics, covariates[:, self.wording.first :].long())

    def regroup(self, old: Structure, new: Structure) -> None:
        """Follow the roles' columns, which have grown."""
        for role, variation in zip(old.roles, self.wording.variations if self.wording else (), strict=True):
            places = variation.pairs.new_tensor(new.roles[role].places_of(old.roles[role]))
            variation.regroup(places, len(new.roles[role].values))

    def reorder(self, order: Tensor) -> None:
        for part in (self.prevalence, self.wording):
            if part is not None:
                part.reorder(order)

    def resize(self, resizing: Resizing) -> None:
        if self.prevalence is not None:
            self.prevalence.resize(resizing, self.may_correlate and resizing.n_topics > 1)
        for variation in self.wording.variations if self.wording else ():
            variation.resize(resizing)
