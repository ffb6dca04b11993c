"""The sparse operation: a walk over each document's non-zero counts, with one back end for each kind of device."""

from torchtopics.ops.backends import Backend, backend_for, describe_device, device_of, using
from torchtopics.ops.counts import Counts
from torchtopics.ops.functions import log_mixture, sweep
from torchtopics.ops.threads import fork_safe, kernel_threads

__all__ = [
    "Backend",
    "Counts",
    "backend_for",
    "describe_device",
    "device_of",
    "fork_safe",
    "kernel_threads",
    "log_mixture",
    "sweep",
    "using",
]
