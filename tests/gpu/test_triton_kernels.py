"""The Triton kernels against the reference, which is taken in float64 on the CPU."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

from torchtopics.ops import Counts, log_mixture, reference, sweep
from torchtopics.ops.counts import PIECE
from torchtopics.ops.cpu import aligned_width
from torchtopics.ops.division import Step

# K, and the non-zeros of each row. Long rows start on and off a slot's edge, side by side, and end the batch.
SHAPES = {
    "one topic": (1, [0, 5, 1, 0]),
    "edges of pieces": (3, [PIECE + 1, 0, PIECE - 1, PIECE, 2, 2 * PIECE]),
    "no padding": (16, [17, 0, 0, 16]),
    "one past a power of two": (33, [3, PIECE + 9]),
    "a hundred topics": (100, [0, 5, 40]),
    "two thousand topics": (2000, [5, 0, 3]),
    "only empty rows": (5, [0, 0]),
    "no rows": (5, []),
}
CORRECTIONS = torch.tensor([[1.7, 0.6, 3.0], [0.8, 1.2, 0.5]])


def close(got, expected, rtol=2e-4):
    expected = expected.detach()
    atol = 1e-6 * float(expected.abs().max()) if expected.numel() else 0
    torch.testing.assert_close(got.detach().cpu().double(), expected, rtol=rtol, atol=atol)


def exact(x):
    if isinstance(x, Counts):
        return Counts(x.offsets, x.columns, x.values.double(), x.n_columns)
    return x.double() if torch.is_tensor(x) else x


def factors(counts, n_topics):
    """Theta, a padded table, a scale and a prior."""
    draw = partial(torch.rand, generator=torch.Generator().manual_seed(0))
    table = torch.zeros(counts.n_columns, aligned_width(n_topics))
    table[:, :n_topics] = draw(counts.n_columns, n_topics) ** 4 + 1e-3
    return draw(len(counts), n_topics) + 0.01, table, 1 / table.sum(0)[:n_topics], draw(n_topics) + 0.05


def agree(triton, device, name, *arguments, rtol=2e-4):
    """Compare one kernel's results, and its arguments afterwards, with the reference's."""
    theirs = [exact(x) for x in arguments]
    ours = [x.to(device) if hasattr(x, "to") else x for x in arguments]
    got, expected = getattr(triton, name)(*ours), getattr(reference, name)(*theirs)
    if torch.is_tensor(got):
        got, expected = [got], [expected]
    for one, other in zip([*got, *ours], [*expected, *theirs], strict=True):
        if torch.is_tensor(one):
            close(one, other, rtol)


@pytest.fixture(params=SHAPES)
def case(request, ragged):
    n_topics, sizes = SHAPES[request.param]
    counts = Counts.of(ragged(sizes, max([6, *sizes])))
    return counts, *factors(counts, n_topics)


def test_triton_walk(triton, device, case):
    counts, theta, table, _, _ = case
    agree(triton, device, "walk", counts, theta, table)


def test_triton_curvature(triton, device, case):
    counts, theta, table, _, _ = case
    agree(triton, device, "curvature", counts, theta, table, theta.flip(1) - 0.1)


def test_triton_sample(triton, device, case):
    counts, _, table, scale, prior = case
    agree(triton, device, "sample", counts, table, scale, prior, CORRECTIONS[:1], 3.5, 2**31 - 1, rtol=1e-3)


@pytest.mark.parametrize("by_row", ["prior", "scale", "both"])
def test_triton_rows_have_their_own_priors_and_gains(triton, device, ragged, by_row):
    counts = Counts.of(ragged([4, 0, 5, PIECE + 3], 300))
    theta, table, scale, prior = factors(counts, 7)
    scale, prior = scale if by_row == "prior" else scale * theta.flip(0), prior if by_row == "scale" else prior + theta
    agree(triton, device, "sample", counts, table, scale, prior, CORRECTIONS[:1], 3.5, 7, rtol=1e-3)


@pytest.mark.parametrize("n_corrections", [0, 2])
@pytest.mark.parametrize("longest", [PIECE + 3, None], ids=["one launch", "by pieces"])
def test_triton_encode(triton, device, ragged, n_corrections, longest):
    counts = replace(Counts.of(ragged([0, 5, PIECE + 3], 300)), longest=longest)
    agree(triton, device, "encode", counts, *factors(counts, 7)[1:], CORRECTIONS[:n_corrections])


@pytest.mark.parametrize("longest", [PIECE + 3, None], ids=["one launch", "by pieces"])
@pytest.mark.parametrize("has_gain", [False, True])
def test_triton_step(triton, device, ragged, longest, has_gain):
    counts = replace(Counts.of(ragged([4, 0, 9], 9)), longest=longest)
    theta, table, scale, prior = factors(counts, 7)
    parts = theta if has_gain else 1.0, prior, CORRECTIONS[:1], 3.5, table[:, 0].clone(), table[:, :2].clone(), 0.4, 3
    ours, theirs = (
        [x.to(device) if torch.is_tensor(x) else x for x in (table, 1 / scale)],
        [table.double(), 1 / scale.double()],
    )
    settings = Step(*(x.to(device) if torch.is_tensor(x) else x for x in parts))
    close(
        triton.step(counts.to(device), *ours, settings, 7),
        reference.step(exact(counts), *theirs, Step(*map(exact, parts)), 7),
    )
    for one, other in zip(ours, theirs, strict=True):
        close(one, other, 1e-3)


def leading_counts(x, table, scale, prior, corrections):
    """One document's topic counts in dense float64: a sweep of all topics, and the rest on 31 and their remainder."""
    slopes = x / (table @ (prior * scale)) @ table
    first = prior * scale * slopes
    leads = torch.zeros_like(first, dtype=torch.bool).index_fill(0, (first * slopes * scale).topk(31).indices, True)
    others = (table * scale)[:, ~leads] @ prior[~leads] / prior[~leads].sum()
    small, priors = (
        torch.column_stack([(table * scale)[:, leads], others]),
        torch.cat([prior[leads], prior[~leads].sum()[None]]),
    )
    theta = priors
    for power, trust, shrink in corrections:
        counts = theta * (x / (small @ theta) @ small) ** power
        theta = trust * priors
        theta[:31] += reference.shrunk(counts * x.sum() / counts.sum(), shrink)[:31]
    counts = theta * (x / (small @ theta) @ small)
    return (first * counts[31] / first[~leads].sum()).masked_scatter(leads, counts[:31])


@pytest.mark.parametrize("by_row", [False, True])
def test_triton_step_among_many_topics_keeps_to_the_leading_ones(triton, device, ragged, by_row):
    matrix = ragged([70, 0, 3, 33], 80)
    counts, dense = Counts.of(matrix), torch.from_numpy(matrix.toarray()).double()
    theta, table, scale, prior = factors(counts, 260)
    gains, priors = (theta, prior + theta.flip(0)) if by_row else (torch.ones_like(theta), prior.expand_as(theta))
    gain, prior = (gains.to(device), priors) if by_row else (1.0, prior)
    settings = Step(
        gain, prior.to(device), CORRECTIONS.to(device), 3.5, table[:, 0].clone().to(device), table[:, :0], 0.4, 3
    )
    found = triton.step(counts.to(device), table.clone().to(device), (1 / scale).to(device), settings, 7).cpu()
    assert not found[1].any()
    for row in 0, 2, 3:
        own = map(exact, (table[:, :260], gains[row] * scale, priors[row], CORRECTIONS))
        close(found[row], leading_counts(dense[row], *own), 1e-3)


def test_triton_update(triton, device, case):
    """The rows stand for words here, so that words too are empty, short and long."""
    words, topics, theta, _, _ = case
    n_topics = topics.shape[1]
    table = torch.nn.functional.pad(topics, (0, aligned_width(n_topics) - n_topics))
    agree(triton, device, "update", words, theta[:, :n_topics], table, topics[:, 0].clone(), 0.4, 3)


def test_triton_row_with_more_slots_than_a_tile(triton, device, ragged):
    counts = Counts.of(ragged([1, 18 * PIECE + 5], 19 * PIECE))
    agree(triton, device, "walk", counts, *factors(counts, 2)[:2])


def test_triton_gradients_match_dense_autograd(device, ragged):
    matrix = ragged([0, 5, 12, 1], 12)
    counts, dense = Counts.of(matrix), torch.from_numpy(matrix.toarray()).double()
    theta, table, _, _ = factors(counts, 3)
    table, weights = table[:, :3], torch.tensor([1.0, -2.0, 0.5, 3.0])

    ours = [x.to(device).requires_grad_() for x in (theta.clone(), table.T.contiguous().T)]
    theirs = [x.double().requires_grad_() for x in (theta, table)]
    got = log_mixture(counts.to(device), *ours) @ weights.to(device)
    rates = theirs[0] @ theirs[1].T
    expected = (dense * rates.log()).sum(1) @ weights.double()
    close(got, expected)
    for pair in zip(
        torch.autograd.grad(got, ours), torch.autograd.grad(expected, theirs, retain_graph=True), strict=True
    ):
        close(*pair)

    got, expected = sweep(counts.to(device), *ours).sum(), (dense / rates @ theirs[1]).sum()
    close(torch.autograd.grad(got, ours[0])[0], torch.autograd.grad(expected, theirs[0])[0])


def test_triton_rates_of_zero_stay_finite(triton, device, ragged):
    counts = Counts.of(ragged([3, 4], 6))
    theta, table, _, _ = factors(counts, 2)
    theta[0] = 0
    agree(triton, device, "walk", counts, theta, table)


def test_triton_row_does_not_depend_on_its_batch(triton, device, ragged):
    matrix = ragged([7, PIECE + 40], 300)
    table, scale, prior = (x.to(device) for x in factors(Counts.of(matrix), 3)[1:])
    together, alone = (
        triton.encode(Counts.of(rows).to(device), table, scale, prior, CORRECTIONS[:1].to(device))
        for rows in (matrix, matrix[1:])
    )
    assert torch.equal(together[1], alone[0])


def test_triton_refuses_factors_that_do_not_fit(triton, device, ragged):
    counts = Counts.of(ragged([2, 3], 6)).to(device)
    theta, table, _, _ = (x.to(device) for x in factors(counts, 2))
    for arguments in ((theta[:1], table), (theta, table[:5]), (theta.repeat(1, 9), table), (theta.to("meta"), table)):
        with pytest.raises(ValueError, match="do not fit"):
            triton.walk(counts, *arguments)


@pytest.mark.skipif(sys.platform != "linux" or torch.cuda.is_available(), reason="needs the interpreter and holes")
def test_triton_offsets_past_2_to_the_31(triton, ragged, tmp_path, monkeypatch):
    """The rows lie at the end of files with holes. The programs of the millions of slots before them are skipped."""
    near, skipped = Counts.of(ragged([5, 0, PIECE + 20], 300)), 2**31 + 3 * PIECE
    parts = []
    for name, part in (("columns", near.columns.numpy()), ("values", near.values.numpy())):
        parts.append(np.memmap(tmp_path / name, part.dtype, "w+", shape=skipped + len(part)))
        parts[-1][skipped:] = part
        (tmp_path / name).unlink()
    far = Counts(near.offsets + skipped, *map(torch.from_numpy, parts), near.n_columns)
    theta, table, _, _ = factors(near, 2)
    launch, tl = triton._launch, triton.kernels.tl

    def launch_the_last_slots(kernel, n_programs, *arguments):
        with monkeypatch.context() as patch:
            if kernel is triton.kernels.pieces:
                n_programs -= skipped // PIECE
                patch.setattr(tl, "program_id", lambda axis: tl.core.program_id(axis) + skipped // PIECE)
            launch(kernel, n_programs, *arguments)

    monkeypatch.setattr(triton, "_launch", launch_the_last_slots)
    for pair in zip(triton.walk(far, theta, table), reference.walk(*map(exact, (near, theta, table))), strict=True):
        close(*pair)


def test_triton_kernels_compile_for_sm_80_and_sm_90(triton):
    """In a process of its own, since one that interprets kernels cannot compile them."""
    script = Path(__file__).with_name("compile_kernels.py")
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    printed = subprocess.check_output([sys.executable, script], env=environment, text=True)
    compiled = [json.loads(line) for line in printed.splitlines()]
    kernels = {"pieces", "walk", "sweep", "sweeps", "update"}
    assert {(one["kernel"], one["sm"]) for one in compiled} == {(name, sm) for name in kernels for sm in (80, 90)}
    assert len(compiled) == 2 * 14, "an argument that changes from step to step would compile a kernel again"
    for one in compiled:
        assert one["spilled_bytes"] == one["atomics"] == 0, one
        assert one["wide_loads"], one


@pytest.mark.gpu
@pytest.mark.parametrize("n_topics", [1, 50, 100, 500, 2000])
def test_triton_mixed_lengths_on_a_card(triton, ragged, n_topics):
    longest = min(100_000, 10_000_000 // n_topics)
    sizes = [0, 5, longest, 0, *np.random.default_rng(0).integers(0, 600, 40), longest // 3]
    counts, card = Counts.of(ragged(sizes, longest)), torch.device("cuda", 0)
    theta, table, scale, prior = factors(counts, n_topics)
    agree(triton, card, "walk", counts, theta, table)
    agree(triton, card, "curvature", counts, theta, table, theta.flip(1))
    agree(triton, card, "encode", counts, table, scale, prior, CORRECTIONS, rtol=1e-3)
    agree(triton, card, "update", counts.transposed, theta, table, table[:, 0].clone(), 0.4, 3)


@pytest.mark.gpu
def test_triton_offsets_past_2_to_the_31_on_a_card(triton):
    """Equal rows, which must have equal results, the last of them wholly past 2^31."""
    n_rows, size, card = 2**15 + 2, 2**16 + 1, torch.device("cuda", 0)
    if torch.cuda.mem_get_info(card)[0] < 22e9:
        pytest.skip("needs 22 GB on the card")
    row = Counts(torch.tensor([0, size]), torch.arange(size, dtype=torch.int32), torch.ones(size), size)
    theta, table, _, _ = factors(row, 2)
    columns, values = row.columns.to(card).repeat(n_rows), torch.ones(n_rows * size, device=card)
    counts = Counts(torch.arange(n_rows + 1, device=card) * size, columns, values, size)
    got = triton.walk(counts, theta.to(card).repeat(n_rows, 1), table.to(card))
    expected = reference.walk(*map(exact, (row, theta, table)))
    for ours, theirs in zip(got, expected, strict=True):
        close(ours, theirs.expand(ours.shape))
    last = counts.take(torch.tensor([n_rows - 1], device=card), size)
    assert torch.equal(last.columns.cpu(), row.columns)
