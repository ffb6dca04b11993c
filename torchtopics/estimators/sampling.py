"""Posterior draws."""

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import torch

from torchtopics.errors import DataWarning, InputError
from torchtopics.estimators import checks
from torchtopics.estimators.base import BaseTopicEstimator
from torchtopics.evaluation.predictive import whole_counts
from torchtopics.models.admixture import Admixture
from torchtopics.ops import Counts, kernel_threads

if TYPE_CHECKING:
    from torchtopics.estimators.posterior import Posterior

_HOPELESS_R_HAT = 1.5  # the chains are in different modes, which a few times the sweeps will not mend
_MAX_TALLY = 2**24  # the last whole number that float32 counts to


class Sampling(BaseTopicEstimator):
    """Posterior draws."""

    @torch.no_grad()
    def sample_posterior(
        self,
        data: Any,
        *,
        chains: int = 4,
        draws: int | None = None,
        thin: int | None = None,
        random_state: Any = None,
        progress: Callable[[int, int], object] | None = None,
    ) -> "Posterior":
        """Sample the topics, the documents and the priors that are not fixed, given `data`, on the model's device.

        The fit is only where the chains start, so pass the documents that it was fitted on. The model is unchanged.

        Args:
            chains: How many.
            draws: How many each chain keeps, after a warm-up. By default 250, and fewer on a large corpus.
            thin: The sweeps from one draw to the next. By default it follows from the size of the corpus, and on a
                small one the chains go on with a larger `thin` if they have nearly converged.
            random_state: A seed. By default, the model's.
            progress: Called after each draw with the number done and the number in this round, warm-up included.
        """
        from torchtopics.estimators.posterior import Posterior
        from torchtopics.inference.sampler import Sampler, plans

        chains = checks.whole_number("chains", chains, 1, 1000)
        draws = draws if draws is None else checks.whole_number("draws", draws, 8)
        thin = thin if thin is None else checks.whole_number("thin", thin, 1)
        seed = checks.seed_of(self.random_state if random_state is None else random_state)
        corpus, module = self._corpus(data), cast(Admixture, self.module_)
        counts = self._sampled_counts(corpus.counts)
        with kernel_threads():
            sampler = Sampler(module, counts, chains, seed)
            for plan in plans(counts, module.topics.n_topics, chains, draws, thin):
                posterior = Posterior(self, corpus.ids, plan, sampler.run(plan, progress or (lambda *_: None)))
                if posterior.converged or posterior.diagnostics["r_hat"].max() > _HOPELESS_R_HAT:
                    break
        if not posterior.converged:
            warnings.warn(posterior.verdict, DataWarning, stacklevel=3)
        return posterior

    def _sampled_counts(self, matrix: Any) -> Counts:
        matrix = whole_counts(matrix, self.weighting_)
        tokens, topics = matrix.data.sum(dtype=float), self.module_.topics
        if not tokens:
            raise InputError("These documents have none of the model's words. Pass those that it was fitted on.")
        if tokens > _MAX_TALLY and max(matrix.sum(0, float).max(), matrix.sum(1, float).max()) > _MAX_TALLY:
            raise InputError(f"A word or a document has over {_MAX_TALLY:,} tokens, which is the sampler's limit.")
        if 2 * tokens < (fitted := float(topics.totals.sum() - topics.full_prior().sum())):
            message = (
                f"The topics are sampled afresh from these {tokens:,.0f} tokens, not from the {fitted:,.0f} that the "
                "model was fitted on. For intervals on new documents, pass them together with the training documents."
            )
            warnings.warn(message, DataWarning, stacklevel=4)
        self._warn_of_empty(matrix)
        return Counts.of(matrix)
