"""Where training starts."""

import numpy as np
import torch

from torchtopics.inference.documents import Documents
from torchtopics.inference.schedule import Schedule
from torchtopics.models.base import TopicModel


def start(module: TopicModel, documents: Documents, schedule: Schedule, seed: int) -> None:
    """Set the priors that are not fixed, and start each topic as half noise and half one random document."""
    topics, frequencies = module.topics, documents.frequencies
    module.start_priors(schedule, documents.n_tokens / len(documents))
    if "topic_word_prior" not in module.fixed:
        shape = np.maximum(frequencies, frequencies[frequencies > 0].min()) ** schedule.word_prior_power
        topics.prior.copy_(torch.from_numpy(schedule.word_prior_mean * shape / shape.mean()))

    rng = np.random.default_rng(seed)
    table = rng.random((topics.n_words, topics.n_topics), np.float32)
    table *= (2 * (1 - schedule.start_document) * frequencies / topics.n_topics).astype(np.float32)[:, None]
    pool = documents.read(documents.sample(max(1024, 4 * topics.n_topics), seed))
    lengths = pool @ np.ones(topics.n_words)
    # The K least of Exponential / length are a sample by length, without replacement.
    keys = rng.exponential(size=len(lengths)) / np.maximum(lengths, 1e-30)
    chosen = np.argsort(keys)[: min(topics.n_topics, np.count_nonzero(lengths))]
    cells = pool[chosen].tocoo()
    topic_tokens = documents.n_tokens / topics.n_topics
    table[cells.col, cells.row] += schedule.start_document * topic_tokens * cells.data / lengths[chosen][cells.row]
    topics.assign(torch.from_numpy(table).to(module.device).add_(topics.prior[:, None]))
    module.check(lambda size: documents.spaced(size).to(module.device))
