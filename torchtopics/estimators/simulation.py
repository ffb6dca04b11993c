"""Corpora drawn from the model."""

import copy
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import scipy.sparse
import torch

from torchtopics.data import Corpus
from torchtopics.errors import InputError
from torchtopics.estimators import checks
from torchtopics.estimators.base import BaseTopicEstimator
from torchtopics.evaluation import predictive
from torchtopics.formats.matrices import take_rows
from torchtopics.models.gamma_poisson import GammaPoissonModel

if TYPE_CHECKING:
    from torchtopics.estimators.posterior import Posterior

_MAX_LENGTH = 2**24  # the last whole number that float32 counts to
_CHECKED_DOCUMENTS = 500


class Simulation(BaseTopicEstimator):
    """Corpora drawn from the model."""

    def simulate(self, n_docs: int, length: Any = None, *, random_state: Any = None) -> Corpus:
        """Draw new documents from the Pyro model, at its fitted topics and priors.

        The corpus has `counts` (n_docs, V) and, in `columns`, each document's true topic scores if the model has any.

        Args:
            length: The tokens in a document, one number or `n_docs` of them. For Gamma-Poisson it is their expected
                number, and may be left out to take that from the priors.
            random_state: A seed. Without one, every call draws another corpus.
        """
        module, n_docs, stretch = self._module, checks.whole_number("n_docs", n_docs, 1), None
        poisson = isinstance(module, GammaPoissonModel)
        lengths = np.asarray(0 if poisson and length is None else length)
        shaped = lengths.dtype.kind in "iuf" and lengths.shape in ((), (n_docs,))
        if not shaped or not ((lengths >= 0) & (lengths <= _MAX_LENGTH) & (lengths == lengths.round())).all():
            raise InputError(f"length must be a whole number from 0 to {_MAX_LENGTH:,}, or {n_docs:,} of them.")
        lengths = np.full(n_docs, lengths, np.int64)
        if isinstance(module, GammaPoissonModel) and length is not None:
            stretch = lengths / float((module.doc_topic_prior / module.doc_topic_rate).sum())
        seed = checks.seed_of(random_state)
        counts, scores = predictive.simulate(module, module.topics.mean(), lengths, seed, stretch)
        columns = (
            pd.DataFrame(index=range(n_docs)) if scores is None else pd.DataFrame(scores, columns=self.topic_names)
        )
        id_column = "id" if "id" not in columns else "id.2"
        columns.insert(0, id_column, np.arange(n_docs))
        return Corpus(
            counts, self.lexicon_.vocabulary, None, self.lexicon_.pipeline, id_column=id_column, _table=columns
        )

    def predictive_check(
        self, data: Any, posterior: "Posterior | None" = None, *, replicates: int = 50, random_state: Any = None
    ) -> pd.DataFrame:
        """Set statistics of up to 500 evenly spaced documents beside those of simulated ones.

        Each replicate takes its topics and priors from another draw of `posterior` or, without one, from the fit.
        Returns `observed`, the replicates' `low`, `median` and `high` (80%), and `p_value`, the share of them above
        the observed value. One near 0 or 1 marks something in the data that the model does not reproduce.
        """
        counts, replicates = self._corpus(data).counts, checks.whole_number("replicates", replicates, 2)
        rows = np.unique(np.linspace(0, counts.shape[0] - 1, _CHECKED_DOCUMENTS).round().astype(int))
        observed = predictive.whole_counts(take_rows(counts, rows), self.weighting_)
        if not observed.nnz:
            raise InputError("These documents have none of the model's words, so there is nothing to check.")
        if posterior is not None and getattr(posterior, "_module", None) is not self.module_:
            raise InputError("posterior must be what this model's sample_posterior returned since its last fit.")
        lengths = (observed @ np.ones(observed.shape[1])).astype(np.int64)
        seed = checks.seed_of(self.random_state if random_state is None else random_state)
        return predictive.check(observed, self._replicates(lengths, posterior, replicates, seed))

    def _replicates(
        self, lengths: np.ndarray, posterior: "Posterior | None", n: int, seed: int
    ) -> Iterator[scipy.sparse.csr_matrix]:
        module, rng = copy.deepcopy(self.module_), np.random.default_rng(seed)
        topics = module.topics.mean().contiguous()
        for _ in range(n):
            if posterior is not None:
                draw = posterior.draw(int(rng.integers(posterior.plan.chains * posterior.plan.draws)))
                topics.copy_(torch.from_numpy(draw["topics"]))
                for name in draw.keys() & module.per_topic:
                    module.get_buffer(name).copy_(torch.from_numpy(draw[name]))
            yield predictive.simulate(module, topics, lengths, int(rng.integers(2**31)))[0]
