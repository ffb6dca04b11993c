"""Where training starts."""

import numpy as np
import scipy.sparse
import torch

from torchtopics.inference.documents import Documents
from torchtopics.inference.schedule import Schedule
from torchtopics.models.base import TopicModel


def start(module: TopicModel, documents: Documents, schedule: Schedule) -> None:
    """Set the priors that are not fixed, and start every topic as the whole corpus."""
    topics, frequencies = module.topics, documents.frequencies
    module.start_priors(schedule, documents.n_tokens / len(documents))
    if "topic_word_prior" not in module.fixed:
        topics.prior.copy_(torch.from_numpy(word_prior(frequencies, schedule)))
    topics.assign((torch.from_numpy(frequencies / topics.n_topics).to(topics.prior) + topics.prior)[:, None])


def part_topics(module: TopicModel, documents: Documents, schedule: Schedule, seed: int) -> None:
    """Make each topic noise and one random document, where no search will give them."""
    topics, frequencies = module.topics, documents.frequencies
    pool = documents.read(documents.sample(max(1024, 4 * topics.n_topics), seed))
    table = random_topics(pool, frequencies, topics.n_topics, schedule.start_document, np.random.default_rng(seed))
    topics.assign(torch.from_numpy(table).to(module.device).add_(topics.prior[:, None]))


def word_prior(frequencies: np.ndarray, schedule: Schedule) -> np.ndarray:
    """(V,) eta, which grows with a word's frequency."""
    shape = np.maximum(frequencies, frequencies[frequencies > 0].min()) ** schedule.word_prior_power
    return schedule.word_prior_mean * shape / shape.mean()


def random_topics(
    pool: scipy.sparse.csr_matrix, frequencies: np.ndarray, n_topics: int, part: float, rng: np.random.Generator
) -> np.ndarray:
    """(V, K) counts that add up to about the `frequencies`. A `part` of each topic is one document of the `pool`."""
    table = rng.random((len(frequencies), n_topics), np.float32)
    table *= (2 * (1 - part) * frequencies / n_topics).astype(np.float32)[:, None]
    pool = (
        pool[rng.permutation(pool.shape[0])[: max(1024, 4 * n_topics)]]
        if pool.shape[0] > 8 * max(256, n_topics)
        else pool
    )
    lengths = pool @ np.ones(len(frequencies))
    # The K least of Exponential / length are a sample by length, without replacement.
    keys = rng.exponential(size=len(lengths)) / np.maximum(lengths, 1e-30)
    chosen = np.argsort(keys)[: min(n_topics, np.count_nonzero(lengths))]
    cells = pool[chosen].tocoo()
    table[cells.col, cells.row] += part * frequencies.sum() / n_topics * cells.data / lengths[chosen][cells.row]
    return table
