"""The inherited guide where theta cannot be summed out: under a prior of another family, or with sites below it.

Both take Newton steps in log theta. The program's gradient there is in tokens, and adds to the words' counts.
"""

from collections.abc import Callable

import torch
from pyro import poutine
from torch import Tensor

from torchtopics.models.base import gradients
from torchtopics.models.program import Program
from torchtopics.ops import sweep
from torchtopics.ops.reference import TINY, shrunk

_PROPOSALS = 3
_LEAST_LOG = -50.0  # of a score over its mode, which a float must hold


def tilt(program: Program, shape: Tensor, gain: Tensor | float) -> Tensor:
    """(documents, K) the gain that takes in the sites below `doc_topics`, for a posterior of some `shape`."""
    scores, _ = _ascend(program, shape, gain, lambda scores: shape, 1)
    return gain * scores / shape


def laplace(program: Program, start: Tensor, shrink: Tensor | float, n_steps: int) -> tuple[Tensor, Tensor]:
    """The mode and the deviation of log theta, each (documents, K), from the scores at `start` (Wang and Blei 2013)."""
    scores, curvature = _ascend(program, start, 1.0, lambda at: shrunk(_topic_counts(program, at), shrink), n_steps)
    return scores.log(), curvature.rsqrt()


def skewed_draw(program: Program, mode: Tensor, deviation: Tensor) -> Tensor:
    """(documents, K) theta, for the weights to learn from, around a result of `laplace`.

    A log-normal draw would never make a sparse prior's unused topics small enough. So the density of each log score,
    less its mode, is exp(a u - b e^u - s u^2 / 2): a Gamma's times a Normal's. The words give whole tokens to a, and
    `_shape_of_prior` gives the rest. Either factor then proposes, and the other accepts.
    """
    scores, drawn = mode.exp(), deviation * torch.randn_like(mode)
    counts, theta, pull = _topic_counts(program, scores), program.conjugate.theta(scores), _pull(program, scores)
    far = (mode + _log_gamma(deviation**-2).clamp_min(_LEAST_LOG)).exp()
    total, stiffness = _shape_of_prior(program, scores, far, pull - _pull(program, far))
    rate = theta * (total + (1 if program.module.has_scores else counts.sum(1, keepdim=True))) + TINY
    shape = ((counts + torch.rand_like(counts)).floor() + pull + total * theta).maximum(0.01 * rate)
    is_gamma = shape * shape.clamp_max(1) > stiffness
    for _ in range(_PROPOSALS):
        normal = (shape - rate) / stiffness + torch.randn_like(mode) * stiffness.rsqrt()
        u = torch.where(is_gamma, _log_gamma(shape) + (shape / rate).log(), normal)
        cost = torch.where(is_gamma, stiffness * u**2 / 2, rate * (u.expm1() - u))
        drawn = u.where(torch.rand_like(u).log() < -cost, drawn)
    return program.conjugate.theta((mode + drawn.clamp_min(_LEAST_LOG)).exp())


def _shape_of_prior(program: Program, near: Tensor, far: Tensor, fall: Tensor) -> tuple[Tensor, Tensor]:
    """(documents, 1) A and s, if the program's pull falls by A theta + s log theta from `near` to `far` scores.

    A Dirichlet or a Gamma has only the first term, and a Normal only the second. They are found by least squares.
    """
    linear, logs = program.conjugate.theta(far) - program.conjugate.theta(near), (far / near).clamp_min(TINY).log()
    logs = logs if program.module.has_scores else logs - logs.mean(1, keepdim=True)
    pairs = (linear, linear), (linear, logs), (logs, logs), (linear, fall), (logs, fall)
    xx, xy, yy, xf, yf = ((one.double() * other).sum(1, keepdim=True) for one, other in pairs)
    stiffness = ((yf * xx - xf * xy) / (1.0001 * xx * yy - xy * xy + TINY)).clamp_min(0)
    total = ((xf - stiffness * xy) / (xx + TINY)).clamp_min(0)
    return total.to(fall), ((yf - total * xy) / (yy + TINY)).clamp_min(1e-6).to(fall)


def _topic_counts(program: Program, scores: Tensor) -> Tensor:
    topics = program.module.topics
    theta = scores / topics.totals
    return theta * sweep(program.batch, theta, topics.table)


def _log_gamma(shape: Tensor) -> Tensor:
    """The log of a Gamma(shape, shape) draw, whose mode is 0. The draw itself may underflow."""
    boosted = torch.distributions.Gamma(shape + 1, shape, validate_args=False).sample()
    return boosted.log() + torch.rand_like(shape).log() / shape


def _ascend(
    program: Program, scores: Tensor, gain: Tensor | float, counts_at: Callable[[Tensor], Tensor], n_steps: int
) -> tuple[Tensor, Tensor]:
    """Raise sum_k n_k log theta_k plus the program's log density, where theta follows from `scores` x `gain`.

    Returns the scores, and the curvature in their logs. The program's own is one number for each document, which the
    steps measure. A step that overshoots is cut back.
    """
    pull = _pull(program, scores * gain)
    bent = travelled = scores.new_full((len(scores), 1), 1e-3)
    for _ in range(n_steps):
        counts = counts_at(scores)
        expected = program.conjugate.theta(scores) * (1 if program.module.has_scores else counts.sum(1, keepdim=True))
        stiffness = bent / travelled if program.prior is None else TINY
        step = ((counts + pull.clamp_min(0) + stiffness) / (expected - pull.clamp_max(0) + stiffness)).log()
        if program.prior is not None:  # far out theta saturates, where a secant sees no overshoot
            step /= (step.amax(1, keepdim=True) - step.amin(1, keepdim=True)).clamp_min(1)
        later = _pull(program, scores * step.exp() * gain)
        slope, bend, own, length = (
            (term * step).sum(1, keepdim=True).clamp_min(0)
            for term in (counts - expected + pull, pull - later, torch.minimum(counts, expected) * step, step)
        )
        part = (slope / (bend + own + TINY)).clamp_max(1)
        scores, pull = scores * (part * step).exp(), pull.lerp(later, part)
        bent, travelled = bent + bend, travelled + length
    return scores, torch.maximum(counts, expected) + (bent / travelled).clamp_min(0.01)


@torch.enable_grad()
def _pull(program: Program, scores: Tensor) -> Tensor:
    """(documents, K) the gradient for log `scores` of all in the model that is not summed out."""
    scores = scores.detach().requires_grad_()
    theta = program.conjugate.theta(scores)
    density = poutine.trace(program.model).get_trace(theta).log_prob_sum()
    if program.prior is None:
        density = density + theta.log().sum()  # the Jacobian
    return scores.detach() * gradients(density, [scores])[0].nan_to_num(0, 0, 0)
