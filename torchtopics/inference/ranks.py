"""The processes that train one model together, on `torch.distributed`.

A step all-reduces the table of expected counts: 4 V W bytes, where W is K rounded up to a multiple of 16. With N
ranks, each sends 2 (N - 1) / N times as much. The priors' statistics and the encoder's gradients add a few numbers a
topic, on some steps.

The rest is an estimate, not a measurement. A step reads a row of the table about five times for each of the
minibatch's n non-zeros: 20 n W bytes. A second GPU saves half of that and costs one all-reduce, so it pays when n >
0.4 V x (memory bandwidth / link bandwidth), whatever K is.
"""

import hashlib
import json
import os
import socket
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from torchtopics.errors import InputError

_PATIENCE = timedelta(minutes=30)  # with a rank that is silent but not dead, such as rank 0 while it writes


class RankLost(ConnectionError):
    """Another rank died, or stopped answering."""


@dataclass(frozen=True)
class Ranks:
    """This process among `size` of them. All must make the same calls in the same order. Alone, none costs anything.

    CPU tensors go through `host_group`, which is Gloo, so that agreeing on something never waits for a GPU.
    """

    rank: int = 0
    size: int = 1
    host_group: Any = None
    # If Gloo's threads were the last to hold these, they would need Python's lock to free them. torch 2.5 keeps that
    # lock while it waits for those threads at the group's end, so the process would hang.
    _last_sent: deque[Tensor] = field(default_factory=lambda: deque(maxlen=4), init=False, repr=False, compare=False)

    @property
    def leads(self) -> bool:
        """Whether this is the rank that logs and writes."""
        return self.rank == 0

    def add(self, *tensors: Tensor) -> None:
        """Replace each tensor with its sum over the ranks. Several travel as one, since each message has its delay."""
        if self.size == 1:
            return
        if len(tensors) == 1 and tensors[0].is_contiguous():
            self._exchange(dist.all_reduce, tensors[0])
            return
        joined = torch.cat([tensor.flatten() for tensor in tensors])
        self.add(joined)
        for tensor, total in zip(tensors, joined.split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(total.view_as(tensor))

    def average(self, *tensors: Tensor) -> None:
        if self.size > 1:
            self.add(*tensors)
            for tensor in tensors:
                tensor.div_(self.size)

    def spread(self, tensor: Tensor) -> None:
        """Give every rank the leader's values of a contiguous tensor."""
        self._exchange(dist.broadcast, tensor, 0)

    def any(self, flag: bool) -> bool:
        if self.size == 1:
            return flag
        votes = torch.tensor([int(flag)], device="cpu")
        self.add(votes)
        return bool(votes)

    def from_leader(self, work: Callable[[], Any]) -> Any:
        """Call `work` on the leader alone. Every rank gets its JSON result, or its `InputError`."""
        if self.size == 1:
            return work()
        text = ""
        if self.leads:
            try:
                text = json.dumps({"result": work()})
            except InputError as error:
                text = json.dumps({"error": str(error)})
        # torch's own way to send an object is to pickle it.
        length = torch.tensor(len(text), device="cpu")
        self.spread(length)
        content = bytearray(text.encode().ljust(int(length)))
        self.spread(torch.frombuffer(content, dtype=torch.uint8))
        answer = json.loads(content)
        if "error" in answer:
            raise InputError(answer["error"])
        return answer["result"]

    def _exchange(self, collective: Callable[..., Any], tensor: Tensor, *arguments: Any) -> None:
        if self.size == 1 or not tensor.numel():
            return
        self._last_sent.append(tensor)
        try:
            collective(tensor, *arguments, group=self.host_group if tensor.is_cpu else None)
        except RuntimeError as error:
            raise _lost(self.rank, error) from error


def _lost(rank: int, error: RuntimeError) -> RankLost:
    cause = str(error).partition("\n")[0].partition(". This is typically")[0]
    return RankLost(f"Rank {rank} has lost another rank, which died or is cut off ({cause}).")


ALONE = Ranks()


@contextmanager
def join(device: Any = "auto") -> Iterator[Ranks]:
    """Join the processes that `torchrun` started, or the process group that exists. With neither, this is `ALONE`.

    On GPUs, "auto" and "cuda" then mean the card of the process's local rank, or the only one that it sees.
    """
    existing = dist.is_available() and dist.is_initialized()
    if not existing and not ("RANK" in os.environ and int(os.environ.get("WORLD_SIZE", 1)) > 1):
        yield ALONE
        return
    on_cards = not existing and torch.cuda.is_available() and str(device).startswith(("auto", "cuda"))
    if not existing:
        if on_cards:
            torch.cuda.set_device(_own_card(device))
        try:
            dist.init_process_group("nccl" if on_cards and dist.is_nccl_available() else "gloo", timeout=_PATIENCE)
        except (RuntimeError, ValueError) as error:
            raise RankLost(f"The ranks could not meet ({error}). Start them with torchrun.") from error
    host_group = None if dist.get_backend() == "gloo" else dist.new_group(backend="gloo", timeout=_PATIENCE)
    ranks, is_in_step = Ranks(dist.get_rank(), dist.get_world_size(), host_group), False
    try:
        if on_cards:
            _check_cards_differ(ranks)
        yield ranks
        is_in_step = True
    except dist.DistBackendError as error:  # NCCL's calls return at once, so its errors come at some later one
        raise _lost(ranks.rank, error) from error
    finally:
        if not (existing or is_in_step or host_group is None):
            _abort()
        elif not existing or host_group is not None:
            dist.destroy_process_group(host_group if existing else None)


def _abort() -> None:
    """To destroy a group, NCCL first waits for its exchanges, and one with a dead rank never ends.

    torch before 2.6 cannot abort a group, and does so itself as the process ends.
    """
    if abort := getattr(dist.distributed_c10d, "_abort_process_group", None):
        with suppress(RuntimeError):
            abort()


def _check_cards_differ(ranks: Ranks) -> None:
    """A rank that sees one card cannot tell by itself whether that is its own."""
    card = socket.gethostname(), str(torch.cuda.get_device_properties(torch.cuda.current_device()).uuid)
    cards = torch.zeros(ranks.size, dtype=torch.int64, device="cpu")
    cards[ranks.rank] = int.from_bytes(hashlib.sha256(repr(card).encode()).digest()[:7])
    ranks.add(cards)
    if len(cards.unique()) < ranks.size:
        raise InputError("Two ranks have the same GPU. Start one rank for each card, as by --nproc-per-node gpu.")


def _own_card(device: Any) -> int:
    card, n_cards = int(os.environ.get("LOCAL_RANK", 0)), torch.cuda.device_count()
    if str(device) not in ("auto", "cuda"):
        raise InputError(f"Each rank needs its own GPU, not {device}. Choose the cards with CUDA_VISIBLE_DEVICES.")
    if n_cards == 1:  # a scheduler may show each task only its own
        return 0
    if card >= n_cards:
        raise InputError(
            f"This machine has {n_cards} GPUs for more ranks. Pass --nproc-per-node {n_cards} to torchrun."
        )
    return card
