"""The memory that a fit needs, and the memory that a device has."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import scipy.sparse
import torch

from torchtopics.errors import InputError
from torchtopics.inference.schedule import Schedule
from torchtopics.ops.counts import PIECE
from torchtopics.ops.cpu import aligned_width
from torchtopics.ops.division import FEW
from torchtopics.ops.reference import GATHERED_ON_CARD

# How many of each are alive at a step's peak.
_TABLES = 3  # (V, W): the table, its running mean, and a copy while the topics are started or put in order
_DOCUMENT_TABLES = 6  # (rows, W): topic counts, and the terms of the priors' step
_BYTES_PER_ENTRY = 64  # a minibatch, its transpose, and the sort between them
_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def training_bytes(counts: scipy.sparse.csr_matrix, n_batches: int, n_topics: int, device: torch.device) -> int:
    """The peak on the device, apart from the corpus, which can stay elsewhere."""
    n_words, n_entries = counts.shape[1], int(counts.indptr[-1])
    rows = math.ceil(counts.shape[0] / n_batches)
    entries = min(n_entries, n_entries // n_batches + n_words)  # with room for one very long document
    floats = aligned_width(n_topics) * (_TABLES * n_words + _DOCUMENT_TABLES * rows + entries // PIECE)
    # What plain torch gathers, or the leading topics of Triton.
    gathered = 0 if device.type == "cpu" else max(3 * min(GATHERED_ON_CARD, entries * n_topics), FEW * entries)
    return 4 * (floats + gathered) + _BYTES_PER_ENTRY * entries


def available_bytes(device: torch.device) -> float:
    """What a card has free, or all that the host has, since it can page other things out. Infinite if unknown."""
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    if device.type == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
    limit = math.inf
    if device.type == "cpu":
        with suppress(AttributeError, ValueError, OSError):  # Windows does not say
            limit = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        for path in _limit_files():
            with suppress(ValueError, OSError):  # the file may say "max"
                limit = min(limit, int(path.read_bytes()))
    return limit


def _limit_files() -> Iterator[Path]:
    """Those of this process's cgroup and of each above it, in either version. A scheduler limits a job by one."""
    with suppress(ValueError, OSError):
        for line in os.fsdecode(_OWN_GROUPS.read_bytes()).splitlines():
            _, controllers, name = line.split(":", 2)
            group = Path(name.lstrip("/"))
            for folder in (group, *group.parents):
                if not controllers:
                    yield _GROUPS / folder / "memory.max"
                elif "memory" in controllers.split(","):
                    yield _GROUPS / controllers / folder / "memory.limit_in_bytes"


def check_memory(counts: scipy.sparse.csr_matrix, n_topics: int, device: torch.device) -> None:
    """Refuse a fit that the device cannot hold. Call it before the model is built."""
    # Tokens are not yet counted. Taking the non-zeros for them errs toward larger minibatches.
    n_documents, n_words = counts.shape
    n_batches = Schedule.plan(n_documents, n_words, max(1, int(counts.indptr[-1])), n_topics, 1).n_batches
    needed = training_bytes(counts, n_batches, n_topics, device)
    require(needed, device, f"{n_topics:,} topics over {n_words:,} words", "keep fewer words with max_words")


def require(n_bytes: int, device: torch.device, what: str, remedy: str) -> None:
    if n_bytes > (available := available_bytes(device)):
        elsewhere = "a machine with more memory" if device.type == "cpu" else "the device cpu"
        raise InputError(
            f"{what} need about {n_bytes / 1e9:,.1f} GB on {device}, which has {available / 1e9:,.1f} GB for them. "
            f"Choose fewer topics, {remedy}, or use {elsewhere}."
        )
