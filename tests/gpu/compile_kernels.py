"""Compile every launch that the Triton back end makes, with no card, and print a line of JSON for each.

python tests/gpu/compile_kernels.py --topics 1 100 500 2000 --targets 80 90
"""

import argparse
import json
import re
import subprocess
import tempfile
from dataclasses import replace
from itertools import product
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import torch
import triton
from triton.backends.compiler import GPUTarget

from torchtopics.ops import Counts
from torchtopics.ops import triton as backend
from torchtopics.ops.division import Step


def launches(n_topics):
    """The kernel and the arguments of each launch."""
    found = []
    with torch.device("meta"), patch.object(backend, "_launch", lambda *call: found.append(call)):
        counts = Counts(torch.empty(9, dtype=torch.int64), torch.empty(999, dtype=torch.int32), torch.empty(999), 50)
        theta, table = torch.empty(8, n_topics), torch.empty(50, backend.aligned_width(n_topics))
        sweeps = counts, table, theta[0], theta[0], torch.empty(3, 3)
        backend.walk(counts, theta, table)
        backend.curvature(counts, theta, table, theta)
        backend.encode(*sweeps)
        backend.sample(*sweeps, 3.0, 1)
        short = replace(counts, longest=200)
        backend.encode(short, *sweeps[1:])
        backend.sample(short, *sweeps[1:], 3.0, 1)
        for most_swept, gain in (n_topics, 1.0), (0, 1.0), (n_topics, theta):
            with patch.object(backend, "_MOST_SWEPT", most_swept):
                backend.step(short, table, theta[0], Step(gain, *sweeps[3:], 3.0, table[:, 0], table[:, :0], 0.5, 2), 1)
        backend.update(counts.transposed, theta, table, table[:, 0], 0.5, 2)
    return [(kernel, backend.block_shape(kernel, right.shape[1]), rest) for kernel, _, right, *rest in found]


def resources(compiled):
    with tempfile.TemporaryDirectory() as folder:
        cubin = Path(folder, "kernel.cubin")
        cubin.write_bytes(compiled.asm["cubin"])
        usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", cubin], text=True)
    registers, stack = map(int, re.search(r"REG:(\d+) STACK:(\d+)", usage).groups())
    ptx = compiled.asm["ptx"]
    return {
        "registers": registers,
        "spilled_bytes": stack,
        "shared_bytes": compiled.metadata.shared,
        "wide_loads": len(re.findall(r"ld\.global\S*\.v4", ptx)),
        "atomics": len(re.findall(r"\b(atom|red)\.", ptx)),
    }


def variants(topics, targets):
    """Each distinct kernel, specialised by Triton's own launcher, under a driver that only names a target."""
    seen = set()
    for target, n_topics in product(targets, topics):
        triton.runtime.driver.set_active(
            SimpleNamespace(
                get_current_device=lambda target=target: target,
                get_current_stream=lambda device: 0,
                get_current_target=lambda target=target: GPUTarget("cuda", target, 32),
            )
        )
        for kernel, shape, arguments in launches(n_topics):
            compiled = kernel.warmup(*arguments, grid=(1,), **shape)
            if compiled.hash not in seen:
                seen.add(compiled.hash)
                yield {"kernel": kernel.__name__, "K": n_topics, "sm": compiled.metadata.target.arch}, compiled


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--topics", type=int, nargs="+", default=[100])
    parser.add_argument("--targets", type=int, nargs="+", default=[80, 90])
    options = parser.parse_args()
    for name, compiled in variants(options.topics, options.targets):
        print(json.dumps(name | resources(compiled)), flush=True)
