"""The variational bound of Blei, Ng and Jordan (2003), by which their paper and many libraries report perplexity."""

import torch
from torch import Tensor

from torchtopics.models.priors import Prior
from torchtopics.models.topics import Topics
from torchtopics.ops import Counts, backend_for

_TOLERANCE = 1e-4  # of a document's tokens, moved between topics in one sweep
_SWEEPS_A_ROUND, _MAX_ROUNDS = 8, 125


@torch.no_grad()
def variational_bound(topics: Topics, prior: Prior, counts: Counts) -> Tensor:
    """(documents,) the mean-field lower bound on the log probability of each one's words, in float64 on the CPU.

    The topics are fixed at their posterior mean. Each document's parameters come from the paper's own iteration, not
    from the encoder. Gamma-Poisson also draws a document's length, so its bound pays for that too.
    """
    shape = _mean_field(topics, prior, counts)
    value = _sweep(topics, prior, counts, shape)[0].cpu().double()
    shape, alpha, lengths = (x.cpu().double() for x in (shape, prior.shape, counts.lengths))
    # `_sweep` took digamma(shape) for E[log theta], and the family's terms have the rest.
    value += ((alpha - shape) * shape.digamma() + shape.lgamma() - alpha.lgamma()).sum(1)
    return value + prior.bound_terms(shape, lengths)


def _sweep(topics: Topics, prior: Prior, counts: Counts, shape: Tensor) -> tuple[Tensor, Tensor]:
    """sum_v x_dv log(exp(E[log theta_d]) . phi_v), (documents,), and the next `shape`, (documents, K)."""
    logs = shape.digamma()
    top = logs.amax(1, keepdim=True)
    # Under a small prior most of these underflow, and arithmetic on subnormal floats is very slow.
    theta = (logs - top).clamp_min(-40).exp() * (prior.gain / topics.totals)
    value, gradient = backend_for(topics.table).walk(counts, theta, topics.table)
    return value + top[:, 0] * counts.lengths, prior.shape + theta * gradient


def _mean_field(topics: Topics, prior: Prior, counts: Counts) -> Tensor:
    """(documents, K) the fixed point, from equal topic counts. A document drops out when it has converged."""
    shapes = prior.shape + counts.lengths[:, None] / topics.n_topics
    active, matrix = torch.arange(len(counts), device=topics.table.device), counts.to_scipy()
    for _ in range(_MAX_ROUNDS):
        shape = shapes[active]
        for _ in range(_SWEEPS_A_ROUND):
            last, shape = shape, _sweep(topics, prior, counts, shape)[1]
        shapes[active] = shape
        active = active[(shape - last).abs().sum(1) > _TOLERANCE * counts.lengths]
        if not len(active):
            break
        counts = Counts.of(matrix[active.cpu().numpy()]).to(topics.table.device)
    return shapes
