"""A fitted model as a layer of a larger network."""

from collections.abc import Callable
from contextlib import ExitStack
from copy import copy, deepcopy
from dataclasses import replace
from typing import Any, Self, TypeVar

import torch
from torch import Tensor, nn
from torch.autograd.graph import saved_tensors_hooks

from torchtopics.data.covariates import Covariates
from torchtopics.data.structure import Structure
from torchtopics.errors import InputError, warn
from torchtopics.models.admixture import Admixture
from torchtopics.models.base import TopicModel
from torchtopics.ops import Counts, dense, kernel_threads, reference, using

_Module = TypeVar("_Module", bound=nn.Module)


def _is_exporting() -> bool:
    """An older torch tells an export from a compilation only where it goes without Dynamo."""
    if hasattr(torch.compiler, "is_exporting"):
        return torch.compiler.is_exporting()
    return torch.compiler.is_compiling() and not torch.compiler.is_dynamo_compiling()


class Embedder(nn.Module):
    """Counts (documents, V) to embeddings (documents, K), by a copy of a model.

    It runs on the kernels. While it is traced or exported, it runs as dense products instead. Topics hold numbers far
    outside half precision, so a cast below 32 bits changes only the type of the embeddings.

    Attributes:
        topic_shifts: (V, K) added to the logs of the topics. It is zero, and gets gradients only on request.
        result: Nothing, in the type of the embeddings.
    """

    result: Tensor
    prior_shape: Any  # this and `prior_gain` are those of the prior that all documents share, or None
    prior_gain: Any

    @torch.inference_mode(False)
    @torch.no_grad()
    def __init__(self, module: TopicModel, weighting: str, columns: Covariates | Structure | None) -> None:
        super().__init__()
        self.module, self.weighting = deepcopy(module), weighting
        self.n_covariates = len(columns.names) if columns else 0
        self.reads_columns = isinstance(columns, Structure) and bool(columns.formula or columns.roles)
        self.topic_shifts = nn.Parameter(torch.zeros_like(module.topics.pseudo_counts), requires_grad=False)
        self.register_buffer("result", module.topics.totals.new_zeros(0), persistent=False)
        # Only sweeps under one prior can be stated without Pyro. A trial shows whether that is all the model does.
        prior = self.module.shared_prior() if isinstance(module, Admixture) else None
        self.register_buffer("prior_shape", None if prior is None else prior.shape.clone())
        self.register_buffer("prior_gain", None if prior is None else prior.gain * torch.ones_like(prior.shape))
        if isinstance(module, Admixture):
            self.is_traceable = prior is not None and not module.is_users("forward")
        else:
            self.is_traceable = type(module).__module__.startswith("torchtopics.")
        if self.is_traceable and prior is not None:
            topics = module.topics.mean()[:3]
            trial = Counts.of((5 * topics / topics.amax(1, keepdim=True)).round())
            with kernel_threads():
                self.is_traceable = torch.allclose(
                    self._swept(trial, self.module.encoder), self.module(trial), 1e-3, 1e-6
                )

    def train_topics(self, mode: bool = True) -> Self:
        """Let gradients reach the topics, through `topic_shifts`. Memory then grows with the non-zeros times K."""
        self.topic_shifts.requires_grad_(mode)
        return self

    def topics(self) -> Tensor:
        """(K, V) the topics as they now are."""
        return self._shifted().topics.mean()

    def forward(self, counts: Any, covariates: Tensor | None = None) -> Tensor:
        if covariates is None and self.reads_columns and not torch.compiler.is_dynamo_compiling():
            warn(
                "The model reads columns, but the encoder got none, so every document has the population's prior and "
                "wording. For the result of transform, also pass model.covariates_for(data)."
            )
        is_plain = self.is_traceable and self.prior_shape is not None and covariates is None and torch.is_tensor(counts)
        if torch.jit.is_tracing() or _is_exporting() or (is_plain and torch.compiler.is_compiling()):
            return self._by_products(counts, covariates).to(self.result.dtype)
        by_kernels = torch.compiler.disable(self._by_kernels) if torch.compiler.is_compiling() else self._by_kernels
        return by_kernels(counts, covariates).to(self.result.dtype)

    def _by_products(self, counts: Tensor, covariates: Tensor | None) -> Tensor:
        if not self.is_traceable or covariates is not None:
            raise InputError(
                "This encoder cannot be traced or exported, since its embeddings depend on columns, on correlations "
                "or on a program of your own. Run it as it is, or export that of a model without them, or an Embedding."
            )
        batch = dense.DenseCounts(self._weighted(counts if counts.layout == torch.strided else counts.to_dense()))
        with self._full_precision() as stack:
            if self.prior_shape is not None:
                return self._swept(batch, self._dense_sweeps)
            stack.enter_context(using(dense))  # type: ignore[arg-type]
            if torch.jit.is_tracing():  # it checks a trace against one without gradients, whose code must be the same
                stack.enter_context(torch.enable_grad())
            return self._shifted()(batch)

    @kernel_threads()
    def _by_kernels(self, counts: Any, covariates: Tensor | None) -> Tensor:
        n_words = self.module.topics.n_words
        if len(counts.shape) != 2 or counts.shape[1] != n_words:
            raise InputError(f"The encoder takes counts of shape (documents, {n_words}), not {tuple(counts.shape)}.")
        if covariates is not None and covariates.shape != (shape := (counts.shape[0], self.n_covariates)):
            raise InputError(
                f"The covariates must have the shape {shape}, as model.covariates_for(data) gives them, not "
                f"{tuple(covariates.shape)}."
            )
        batch = Counts.of(counts).to(self.module.device)
        batch = Counts.of(replace(batch, values=self._weighted(batch.values.detach())), covariates)
        learns = self.topic_shifts.requires_grad and torch.is_grad_enabled()
        with self._full_precision() as stack:
            if learns:
                stack.enter_context(using(reference))
            if learns and covariates is not None:  # the groups' wording is worked out in place
                stack.enter_context(saved_tensors_hooks(lambda kept: kept.detach().clone(), lambda kept: kept))
            is_swept = self.is_traceable and self.prior_shape is not None and batch.covariates is None
            embeddings = self._swept(batch, self.module.encoder) if is_swept else self._shifted()(batch)
        if learns and not embeddings.requires_grad:
            raise InputError("This model's inference passes no gradient to its topics. Call train_topics(False).")
        return embeddings

    def _swept(self, counts: Any, sweeps: Any) -> Tensor:
        """The embeddings under the shared prior."""
        module: Any = self.module
        table, totals = self._table()
        return module.conjugate.theta(
            (self.prior_shape + sweeps(counts, table, self.prior_gain / totals, self.prior_shape)) * self.prior_gain
        )

    def _dense_sweeps(self, counts: dense.DenseCounts, table: Tensor, scale: Tensor, prior: Tensor) -> Tensor:
        encoder: Any = self.module.encoder
        return dense.encode(counts, table, scale, prior, torch.cat([encoder.corrections(), encoder.settling]))

    def _weighted(self, counts: Tensor) -> Tensor:
        values = counts.to(self.topic_shifts.dtype)
        return values.log1p() if self.weighting == "log" else values.sign() if self.weighting == "binary" else values

    def _table(self) -> tuple[Tensor, Tensor]:
        """The shifted topics' table and totals."""
        topics = self.module.topics
        shifted = topics.pseudo_counts * self.topic_shifts.exp()
        totals = topics.totals * (shifted.sum(0) / topics.pseudo_counts.contiguous().sum(0))
        return torch.cat([shifted, topics.table[:, topics.n_topics :]], 1), totals

    def _shifted(self) -> TopicModel:
        """The model with the shifted topics. It shares all else, and changes nothing that another thread may read."""
        module, topics = _shallow(self.module), _shallow(self.module.topics)
        topics.table, topics.totals = self._table()
        module.topics = topics
        return module

    def _full_precision(self) -> ExitStack:
        stack, kind = ExitStack(), self.module.device.type
        if torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind):
            stack.enter_context(torch.autocast(kind, enabled=False))
        return stack

    def _apply(self, change: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        def kept(tensor: Tensor) -> Tensor:
            changed = change(tensor)
            is_narrowed = changed.is_floating_point() and changed.itemsize < 4 and tensor.itemsize >= 4
            return tensor.to(changed.device, torch.float32) if is_narrowed else changed

        result = change(self.result)
        super()._apply(kept, recurse)
        self.result = result
        return self


def _shallow(module: _Module) -> _Module:
    """A copy whose buffers and parts can be replaced."""
    twin = copy(module)
    twin._buffers, twin._modules = dict(module._buffers), dict(module._modules)
    return twin
