"""A test that takes `device` runs on a card if there is one, and otherwise on the CPU under Triton's interpreter.

Without a card, these tests check three things:

- Under the interpreter, each kernel matches the float64 reference in value and gradient, for 1 to 2,000 topics, empty
  and long rows, and offsets past 2^31.
- Each kernel compiles for sm_80 and sm_90 at 100 topics, with no atomics or spilled registers. `compile_kernels.py`
  prints the registers at other sizes.
- On the `meta` device, a training step makes no CPU tensor and reads no value back.
"""

import os
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse
import torch

from torchtopics.inference.documents import Documents
from torchtopics.ops import using

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # read when Triton is first imported


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA card")


@pytest.fixture
def triton():
    pytest.importorskip("triton", "3.6")
    from torchtopics.ops import triton

    return triton


@pytest.fixture(params=["interpreter", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, triton):
    if request.param == "cuda":
        yield torch.device("cuda", 0)
    elif torch.cuda.is_available():
        pytest.skip("the kernels run on the card instead")
    else:
        with using(triton):
            yield torch.device("cpu")


@pytest.fixture(scope="session")
def ragged():
    """Draws counts whose rows have the given numbers of non-zeros."""

    def draw(sizes, n_columns, seed=0):
        rng = np.random.default_rng(seed)
        columns = np.concatenate([[], *(np.sort(rng.choice(n_columns, size, replace=False)) for size in sizes)])
        values = rng.integers(1, 6, len(columns)).astype(np.float32)
        offsets = np.cumsum([0, *sizes])
        return scipy.sparse.csr_matrix((values, columns.astype(np.int32), offsets), shape=(len(sizes), n_columns))

    return draw


@pytest.fixture(scope="session")
def trainer_on():
    """Builds a trainer whose few steps are of every kind. It starts on the CPU, since `meta` holds no values."""
    from torchtopics.inference.revival import Revival
    from torchtopics.inference.schedule import Schedule
    from torchtopics.inference.start import part_topics, start
    from torchtopics.inference.trainer import Trainer

    def build(device, module_class, counts, n_topics=5, covariates=None):
        documents = Documents(counts, "counts", np.zeros(0, np.int64))
        documents.covariates = None if covariates is None else covariates.__getitem__
        schedule = Schedule.plan(*counts.shape, documents.n_tokens, n_topics, 0.3)
        module = module_class.build(
            n_topics, counts.shape[1], {}, None if covariates is None else SimpleNamespace(unknown=0 * covariates[0])
        )
        start(module, documents, schedule)
        part_topics(module, documents, schedule, 0)
        return Trainer(module.to(device), documents, schedule, 0, [Revival(module, documents, 0)])

    return build
