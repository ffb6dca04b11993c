"""The checks on a Pyro program that need its values. They run once, before training."""

from typing import Any

import torch
from pyro import poutine
from pyro.infer.enum import get_importance_trace
from torch import Tensor
from torch.distributions import constraints

from torchtopics.errors import InputError
from torchtopics.models.program import Program
from torchtopics.models.randomness import seeded


def check_program(program: Program, other: Program) -> None:
    """Run one model on two batches: under Pyro's own validation, and then with phi not a number, as in training."""
    module = program.module
    program.topics = module.topics.mean()
    try:
        with seeded(0, module.device, validate=True):
            theta = program.conjugate.theta(torch.rand(len(program.batch), module.topics.n_topics) + 0.1)
            trace = get_importance_trace("flat", torch.inf, lambda: program.model(theta), program.guide, (), {})[0]
    except (ValueError, TypeError, AttributeError) as error:
        if isinstance(error.__cause__ or error, InputError):  # Pyro's traces raise it anew, with a table of shapes
            raise error.__cause__ or error from None
        lacks = module.asks_for_covariates() and module.unknown_covariates is None
        hint = " Its covariates are None, since the data has no columns." if lacks else ""
        raise InputError(f"{type(module).__name__} fails in Pyro.{hint} {type(error).__name__}: {error}") from error
    _check_support(program)
    shared = {name for name, site in trace.nodes.items() if site["type"] == "sample" and not program.is_local(site)}
    with seeded(1, module.device):
        other.guide()
        other.latents |= {name: program.latents[name] for name in shared & program.latents.keys()}
        again = _totals(other, poutine.trace(other.model).get_trace())
    for name, total in _totals(program, trace).items():
        if not total.isfinite():
            program.refuse(name, "is not finite at the start")
        if again[name].isnan():
            program.refuse(name, "depends on 'topics', which move by the expected counts of the words alone")
        if name in shared and not torch.allclose(total, again[name], rtol=1e-4):
            program.refuse(name, f"depends on the documents, so it must stand in their plate, {program.plate!r}")


def _check_support(program: Program) -> None:
    has_scores = program.module.has_scores
    if program.given is not None:
        if program.given.min() < 0 or not (has_scores or ((program.given.sum(1) - 1).abs() < 1e-3).all()):
            program.refuse("doc_topics", "must be positive" + " and sum to 1" * (not has_scores))
    elif program.prior is None:
        support = program.family.support
        while hasattr(support, "base_constraint"):  # of an event, or of a mixture's components
            support = support.base_constraint
        if support not in ([constraints.positive, constraints.nonnegative] if has_scores else [constraints.simplex]):
            program.refuse("doc_topics", f"has the support {support}, so it needs a site of its own in `guide`")


def _totals(program: Program, trace: Any) -> dict[str, Tensor]:
    """A number for each site that is finite if the site is sound."""
    trace.compute_log_prob()
    totals = {name: site["log_prob_sum"] for name, site in trace.nodes.items() if site["type"] == "sample"}
    if program.given is not None:
        totals["doc_topics"] = program.given.sum()
    elif program.prior is not None:
        totals["doc_topics"] = (program.prior.shape * program.prior.gain).log().sum()
    return totals
