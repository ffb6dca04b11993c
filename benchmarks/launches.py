"""The kernel launches and torch operations that a default fit would give a card, counted without one.

    python benchmarks/launches.py DATA [--topics 50] [--effort 1]

The fit runs on the CPU, along the paths that a card takes. Each call of a kernel is repeated by the Triton back end on
the `meta` device, where its launches and operations are counted. So is every other torch operation that computes,
although some of those would stay on the host. Only the clustering of the search, which always does, is left out.
"""

import argparse
import sys
from collections import Counter
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch
from weakref import WeakKeyDictionary

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from torchtopics import LDA, Corpus
from torchtopics.inference import batches, pooling
from torchtopics.ops import Counts, cpu, triton, using
from torchtopics.ops.division import Step

FREE = {"empty", "new_empty", "empty_like", "lift_fresh", "_unsafe_view", "scalar_tensor", "set_"}
PARTS = ("_take_elbo", "prior_statistics", "move_topics", "repair", "pooled_fits", "begin", "take_step")


def part_of_fit():
    frame = sys._getframe()
    while frame and frame.f_code.co_name not in PARTS:
        frame = frame.f_back
    return frame.f_code.co_name if frame else "other"


class Tally(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.counts, self.is_paused, self.copies = Counter(), False, WeakKeyDictionary()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if not operation.is_view and operation.overloadpacket.__name__ not in FREE:
            self.add()
        return operation(*args, **kwargs or {})

    def add(self):
        self.counts[part_of_fit()] += not self.is_paused

    @contextmanager
    def paused(self):
        before, self.is_paused = self.is_paused, True
        yield
        self.is_paused = before

    def on_meta(self, value, is_transposed=False):
        """A batch is counted once for being transposed, cut from the corpus, or uploaded."""
        if isinstance(value, Step):
            return replace(value, **{one.name: self.on_meta(getattr(value, one.name)) for one in fields(value)})
        if isinstance(value, Counts) and value not in self.copies:
            with self.paused():
                own = self.copies[value] = value.to(torch.device("meta"))
            if is_transposed:
                _ = replace(own).transposed
            elif part_of_fit() == "move_topics":
                own.take(own.offsets[1:], len(own.values))
            else:
                own.map(torch.clone)
        with self.paused():
            return (
                self.copies[value]
                if isinstance(value, Counts)
                else value.to("meta")
                if torch.is_tensor(value)
                else value
            )

    def kernel(self, name):
        def call(*arguments):
            getattr(triton, name)(*(self.on_meta(argument, name == "update") for argument in arguments))
            with self.paused():
                return getattr(cpu, name)(*arguments)

        return call


def count(counts, **options):
    """By part of the fit."""
    tally, threads = Tally(), torch.get_num_threads()
    card = SimpleNamespace(
        **{name: tally.kernel(name) for name in ("walk", "curvature", "encode", "sample", "update", "step")}
    )
    on_host = {name: tally.paused()(getattr(pooling, name)) for name in ("cluster", "recurrence")}
    torch.set_num_threads(1)
    with (
        patch.object(triton, "_launch", lambda kernel, n_programs, *_: n_programs and tally.add()),
        patch.multiple(pooling, **on_host),
        patch.object(batches, "_CARDS", ("cpu",)),
        using(card),
        tally,
    ):
        LDA(random_state=0, device="cpu", **options).fit(counts)
    torch.set_num_threads(threads)
    return tally.counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="A corpus, in any format.")
    parser.add_argument("--topics", type=int, default=50)
    parser.add_argument("--effort", type=float, default=1)
    arguments = parser.parse_args()
    found = count(Corpus.read(arguments.data), n_topics=arguments.topics, effort=arguments.effort)
    for part, number in [*found.most_common(), ("in all", found.total())]:
        print(f"{part:20}{number:8,}")
