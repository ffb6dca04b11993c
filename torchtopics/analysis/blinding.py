"""Topics as they would be had the fit not known the columns of `prevalence`, or of a user's own model.

A word that is by chance common in a group is drawn into the topics that are by chance common there. So the fitted
topics remember the columns, and even under the population's prior a random one would pass a test twice too often.
"""

from copy import deepcopy
from dataclasses import replace

import torch
from torch import Tensor

from torchtopics.data import Corpus
from torchtopics.data.covariates import as_part
from torchtopics.fitted import Fitted
from torchtopics.inference.documents import Documents
from torchtopics.inference.schedule import Schedule
from torchtopics.models.base import Move, TopicModel
from torchtopics.models.encoder import SweepEncoder

_LEAST_STEPS, _STEP, _LEAST_SEEN = 64, 0.6, 0.05


def blinded(fitted: Fitted, corpus: Corpus) -> Fitted:
    """A copy whose topics have forgotten the columns of a counted corpus. If it is a user's model, it takes none.

    The fit goes on twice, with the same random numbers: with the columns and without. The difference is their doing.
    """
    is_users = fitted.module.asks_for_covariates()
    blind = replace(fitted, covariates=None if is_users else fitted.covariates)
    if not (is_users or fitted.arguments.get("prevalence")) or (seen := fitted.share_seen(corpus)) < _LEAST_SEEN:
        return blind
    part = as_part(corpus)  # its gaps are in columns that may not be among the covariates
    own, population = fitted.documents(part), blind.documents(part, "population")
    blind.module = module = deepcopy(fitted.module)
    change = _settled(fitted, module, population) - _settled(fitted, module, own)
    module.topics.assign(torch.maximum(fitted.module.topics.pseudo_counts + seen * change, module.topics.full_prior()))
    return blind


def _settled(fitted: Fitted, module: TopicModel, documents: Documents) -> Tensor:
    """(V, K) the mean topics of further steps from the fit. Its counts stand in for documents that are not at hand."""
    topics, start, n_tokens = module.topics, fitted.module.topics, documents.n_tokens
    plan = Schedule.plan(len(documents), topics.n_words, n_tokens, topics.n_topics, 1)
    counts = (start.pseudo_counts - start.full_prior()).clamp_min(0)
    part = min(1, n_tokens / float(counts.sum()))
    shrink = next((float(one.shrink) for one in module.children() if isinstance(one, SweepEncoder)), plan.shrink)
    n_batches = max(1, plan.least_batches, plan.n_batches // 2)
    n_steps, mean = n_batches * max(2, _LEAST_STEPS // n_batches), torch.zeros_like(counts)
    weight = n_batches * part * float(counts.sum()) / n_tokens
    topics.assign(start.pseudo_counts)
    for step in range(n_steps):
        batch = documents.batch(documents.part(step % n_batches, n_batches, 0)).to(module.device)
        module.move_topics(batch, Move(_STEP, weight, shrink, step))
        topics.assign(topics.pseudo_counts.add(counts, alpha=_STEP * (1 - part)))
        if step >= n_steps // 2:
            mean += topics.pseudo_counts
    return mean / (n_steps - n_steps // 2)
