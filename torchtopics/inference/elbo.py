"""The ELBO of a batch of documents, from the Pyro model and guide."""

from typing import Any

from pyro import poutine
from pyro.distributions.util import scale_and_mask
from pyro.poutine.util import prune_subsample_sites
from torch import Tensor
from torch.distributions import kl_divergence

from torchtopics.models.base import TopicModel
from torchtopics.ops import Counts


def elbo_terms(module: TopicModel, batch: Counts) -> tuple[Tensor, Tensor]:
    """The expected log likelihood, at one sample, and the KL divergence. The ELBO is the first less the second.

    It bounds the log probability of the documents given all that they share, such as the topics, with the word
    assignments summed out. This is Pyro's `TraceMeanField_ELBO` on the sites in their plate, kept as tensors so that a
    GPU never waits for the host.
    """
    columns = module.columns_of(batch)
    guide: Any = poutine.trace(module.document_guide).get_trace(batch, **columns)
    given = poutine.condition(module.model, guide.nodes["_RETURN"]["value"])
    model: Any = poutine.trace(poutine.replay(given, guide)).get_trace(batch, lengths=batch.lengths, **columns)
    plate = model.nodes["counts"]["cond_indep_stack"][0].name
    likelihood = divergence = batch.values.new_zeros(())
    model = prune_subsample_sites(model)
    for name, site in model.nodes.items():
        if all(frame.name != plate for frame in site.get("cond_indep_stack", ())):
            continue
        if site["is_observed"]:
            likelihood = likelihood + _total(site, site["fn"].log_prob(site["value"]))
            continue
        drawn = guide.nodes[name]
        try:
            divergence = divergence + _total(site, kl_divergence(drawn["fn"], site["fn"]))
        except NotImplementedError:
            divergence = divergence + _total(
                site, drawn["fn"].log_prob(site["value"]) - site["fn"].log_prob(site["value"])
            )
    return likelihood, divergence


def _total(site: Any, terms: Tensor) -> Tensor:
    return scale_and_mask(terms, site["scale"], site["mask"]).sum()


def per_token(split: str, terms: tuple[Tensor, Tensor], batch: Counts) -> dict[str, Tensor]:
    """The ELBO and its two parts, under the names that they are logged by."""
    likelihood, divergence = (term.detach() / batch.values.sum().clamp_min(1e-6) for term in terms)
    return {f"elbo/{split}": likelihood - divergence, f"likelihood/{split}": likelihood, f"kl/{split}": divergence}
