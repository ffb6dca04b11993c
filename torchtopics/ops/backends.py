"""The interface that every back end serves, and the choice between them."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.torch_version import TorchVersion

from torchtopics.errors import InputError
from torchtopics.ops import cpu, reference
from torchtopics.ops.counts import Counts
from torchtopics.ops.division import Step


class Backend(Protocol):
    """Kernels on the non-zeros x of a batch. `reference` states each one in plain torch.

    A `table` is word-major, (V, W) with W >= K. Its columns past K are zero, and exist so that rows are aligned.
    The topics are `table[:, :K] * scale`, so that a step never has to normalise the table. The scale also holds the
    documents' gain. It and their `prior` are each (K,), or (rows, K) where documents differ.
    """

    NAME: str

    def walk(self, counts: Counts, theta: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
        """f_d = sum_v x_dv log(theta_d . table_v), (rows,), and its gradient for theta, (rows, K)."""

    def curvature(self, counts: Counts, theta: Tensor, table: Tensor, direction: Tensor) -> Tensor:
        """The Hessian of f_d times `direction`, (rows, K)."""

    def encode(self, counts: Counts, table: Tensor, scale: Tensor, prior: Tensor, corrections: Tensor) -> Tensor:
        """Each document's topic counts, (rows, K), after one sweep more than `corrections` (S, 3) has rows."""

    def sample(
        self, counts: Counts, table: Tensor, scale: Tensor, prior: Tensor, corrections: Tensor, shrink: float, seed: int
    ) -> tuple[Tensor, Tensor]:
        """The topic counts n of `encode`, and `scale` times a draw from Gamma(prior + n^2 / (n + shrink), 1)."""

    def update(self, words: Counts, theta: Tensor, table: Tensor, prior: Tensor, step: float, weight: float) -> Tensor:
        """Move `table` in place by `step` toward `prior` (V,) + `weight` x the expected counts at `theta` (rows, K).

        `words` is the transposed batch. Returns the table's new column sums, (K,).
        """

    def step(self, counts: Counts, table: Tensor, totals: Tensor, settings: Step, seed: int) -> Tensor:
        """`sample` and `update` in one, which keeps the `totals` (K,) too. Returns the topic counts.

        Among hundreds of topics, it may hold a document to its leading ones after the first sweep.
        """


_OLDEST_TRITON = "3.6"
_chosen: ContextVar[Backend | None] = ContextVar("backend", default=None)


def backend_for(table: Tensor) -> Backend:
    """The fastest back end for a tensor's device and type."""
    if chosen := _chosen.get():
        return chosen
    if table.dtype != torch.float32:
        return reference
    return cpu if table.is_cpu else _accelerated(table.device)


def device_of(name: Any) -> torch.device:
    """ "auto" is a CUDA card if there is one. A device that was asked for is never replaced by another."""
    try:
        device = torch.device(("cuda" if torch.cuda.is_available() else "cpu") if name == "auto" else name)
    except (RuntimeError, TypeError) as error:
        raise InputError(f"device must be auto, cpu, cuda, cuda:N or mps, not {name!r}.") from error
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise InputError("Device mps was asked for, but this torch finds no Apple GPU. Choose the device cpu instead.")
    if device.type == "cuda":
        if (device.index or 0) >= torch.cuda.device_count():
            cause = "finds no such GPU" if torch.version.cuda else "was built without CUDA"
            raise InputError(f"Device {name} was asked for, but this torch {cause}. Choose the device cpu instead.")
        return torch.device("cuda", torch.cuda.current_device() if device.index is None else device.index)
    return device


def describe_device(device: torch.device) -> str:
    """A device and the back end that a fit on it uses, such as "cuda:0 (NVIDIA H100, triton kernels)"."""
    card = f"{torch.cuda.get_device_name(device)}, " if device.type == "cuda" else ""
    return f"{device} ({card}{backend_for(torch.empty(0, dtype=torch.float32, device=device)).NAME} kernels)"


@contextmanager
def using(backend: Backend) -> Iterator[None]:
    """Have this thread use one back end for every tensor, to compare it with another."""
    token = _chosen.set(backend)
    try:
        yield
    finally:
        _chosen.reset(token)


@cache
def _accelerated(device: torch.device) -> Backend:
    if device.type not in ("cuda", "meta") or find_spec("triton") is None:
        return reference
    # Triton may be installed and still not run: it needs a recent card, and a C compiler for its launcher. What it
    # raises then is of many kinds.
    try:
        if TorchVersion(version := import_module("triton").__version__) < _OLDEST_TRITON:
            raise ImportError(f"the kernels need Triton {_OLDEST_TRITON} or newer, and this is {version}.")
        triton: Backend = import_module("torchtopics.ops.triton")
        one = torch.ones(1, 1, dtype=torch.float32, device=device)
        triton.walk(Counts(torch.arange(2, device=device), one[0].int() - 1, one[0], 1), one, one)
    except Exception as error:
        message = f"Triton cannot run on {device}, so the slower torch kernels are used. The cause: {error}"
        warnings.warn(message, RuntimeWarning, stacklevel=3)
        return reference
    return triton
