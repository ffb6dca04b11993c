"""The ELBO of a batch of documents, from the Pyro model and guide."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from pyro import poutine
from pyro.poutine.util import prune_subsample_sites
from torch import Tensor
from torch.distributions import kl_divergence

from torchtopics.models.base import TopicModel
from torchtopics.ops import Counts

_pyro_lock = threading.RLock()


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Run Pyro from a seed. Its handler stack and torch's generators are global, so both are borrowed and put back."""
    cards = [device] if device.type == "cuda" else []
    with _pyro_lock, torch.random.fork_rng(cards, device_type="cuda"):
        torch.default_generator.manual_seed(seed)
        for card in cards:
            torch.cuda.default_generators[card.index].manual_seed(seed)
        yield


def elbo_terms(module: TopicModel, batch: Counts) -> tuple[Tensor, Tensor]:
    """The expected log likelihood, at one sample, and the KL divergence. The ELBO is the first less the second.

    It bounds log p(counts | topics), at the topics' posterior mean and with the word assignments summed out. This is
    Pyro's `TraceMeanField_ELBO` with the topic site hidden, kept as tensors so that a GPU never waits for the host.
    """
    guide: Any = poutine.trace(module.guide).get_trace(batch)
    model: Any = prune_subsample_sites(poutine.trace(poutine.replay(module.model, guide)).get_trace(batch))
    likelihood = divergence = batch.values.new_zeros(())
    for name, site in model.iter_stochastic_nodes():
        if name != "topics":
            divergence = divergence + kl_divergence(guide.nodes[name]["fn"], site["fn"]).sum()
    for name in model.observation_nodes:
        likelihood = likelihood + model.nodes[name]["fn"].log_prob(model.nodes[name]["value"]).sum()
    return likelihood, divergence


def per_token(split: str, terms: tuple[Tensor, Tensor], batch: Counts) -> dict[str, Tensor]:
    """The ELBO and its two parts, under the names that they are logged by."""
    likelihood, divergence = (term.detach() / batch.values.sum().clamp_min(1e-6) for term in terms)
    return {f"elbo/{split}": likelihood - divergence, f"likelihood/{split}": likelihood, f"kl/{split}": divergence}
