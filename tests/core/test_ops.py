import numba
import numpy as np
import pytest
import scipy.sparse
import scipy.stats
import torch
from torch.testing import assert_close

from torchtopics.ops import Counts, cpu, kernel_threads, log_mixture, reference, simd, sweep
from torchtopics.ops.collapsed import refine

SHAPES = [(1, 1, 1), (7, 13, 3), (40, 300, 16), (33, 129, 17), (12, 70, 50), (9, 50, 130)]  # documents, words, topics
CORRECTIONS = torch.tensor([[1.8, 0.6, 3.0], [1.0, 1.0, 0.5], [0.9, 1.1, 4.0]])


def problem(n_docs, n_words, n_topics, dtype=torch.float32):
    """Rows of every length from empty to full, with fractions among the counts."""
    generator = torch.Generator().manual_seed(n_docs)
    density = torch.linspace(1, 0, n_docs)[:, None] ** 2
    dense = (torch.rand(n_docs, n_words, generator=generator) <= density).to(dtype)
    dense *= torch.randint(1, 9, dense.shape, generator=generator) / 2
    theta = torch.rand(n_docs, n_topics, generator=generator, dtype=dtype) ** 4 + 1e-3
    table = torch.rand(n_words, n_topics, generator=generator, dtype=dtype) ** 4 + 1e-3
    return dense, theta, table


def padded(table):
    return torch.nn.functional.pad(table, (0, cpu.aligned_width(table.shape[1]) - table.shape[1]))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["numba", "reference"])
def test_value_and_gradients_match_dense_autograd(shape, dtype):
    dense, theta, table = problem(*shape, dtype)
    counts, inputs = Counts.of(dense), (theta.requires_grad_(), table.requires_grad_())
    upstream = torch.linspace(-1, 2, len(dense), dtype=dtype)
    close = {"rtol": 2e-4, "atol": 2e-3} if dtype == torch.float32 else {}

    expected = (dense * (theta @ table.T).log()).sum(1)
    actual = log_mixture(counts, theta, table)
    assert_close(actual, expected, **close)
    assert_close(
        torch.autograd.grad(actual, inputs, upstream), torch.autograd.grad(expected, inputs, upstream), **close
    )

    expected = (dense / (theta @ table.T)) @ table
    actual = sweep(counts, theta, table)
    direction = theta.detach().flip(1) - 0.1
    assert_close(actual, expected, **close)
    assert_close(
        torch.autograd.grad(actual, theta, direction), torch.autograd.grad(expected, theta, direction), **close
    )


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("by_row", ["prior", "scale", "both"])
def test_each_row_can_have_its_own_prior_and_gain(shape, by_row):
    dense, theta, table = problem(*shape)
    scale = (1 if by_row == "prior" else theta.flip(1) + 0.1) / table.sum(0)
    prior = (theta[0] if by_row == "scale" else theta) + 0.05
    counts, table = Counts.of(dense), padded(table)
    together = cpu.sample(counts, table, scale, prior, CORRECTIONS, 2.0, 5)
    assert_close(together, reference.sample(counts, table, scale, prior, CORRECTIONS, 2.0, 5), rtol=5e-3, atol=1e-4)
    refined = refine(counts, table, scale, prior, together[0])
    for row in (0, len(dense) // 2):
        alone = Counts.of(dense[row, None]), table, scale.expand_as(theta)[row], prior.expand_as(theta)[row]
        assert_close(together[0][row, None], cpu.encode(*alone, CORRECTIONS), rtol=0, atol=0)
        assert_close(refined[row, None], refine(*alone, together[0][row, None]), rtol=0, atol=0)


@pytest.mark.parametrize("shape", SHAPES)
def test_fused_sweeps_and_draws_match_the_reference(shape):
    dense, theta, table = problem(*shape)
    arguments = Counts.of(dense), padded(table), 1 / table.sum(0), theta[0] + 0.05, CORRECTIONS
    topic_counts = cpu.encode(*arguments)
    assert_close(topic_counts, reference.encode(*arguments), rtol=1e-3, atol=1e-4)
    assert_close(topic_counts.sum(1), dense.sum(1), rtol=1e-5, atol=1e-5)
    seed = 2**31 - 2
    assert_close(cpu.sample(*arguments, 2.0, seed), reference.sample(*arguments, 2.0, seed), rtol=5e-3, atol=1e-4)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("backend", [cpu, reference])
def test_update_moves_toward_the_expected_counts(shape, backend):
    dense, theta, table = problem(*shape)
    prior = torch.linspace(0.01, 1, len(table))
    expected = 0.7 * table + 0.3 * (prior[:, None] + 5 * table * ((dense / (theta @ table.T)).T @ theta))
    moved = padded(table)
    sums = backend.update(Counts.of(dense).transposed, theta, moved, prior, 0.3, 5.0)
    assert_close(moved, padded(expected), rtol=1e-4, atol=1e-6)
    assert_close(sums, expected.sum(0), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("shape", [0.3, 1.0, 4.0, 300.0])
def test_draws_are_close_to_gamma_and_uncorrelated(shape):
    draws = reference.gamma(torch.full((2000, 20), shape, dtype=torch.float64), seed=5).numpy()
    assert scipy.stats.kstest(draws.ravel(), scipy.stats.gamma(shape).cdf).statistic < 0.015
    assert draws.mean() == pytest.approx(shape, rel=0.02)
    assert draws.std() == pytest.approx(shape**0.5, rel=0.05)
    assert np.abs(np.corrcoef(draws.T) - np.eye(20)).max() < 0.1
    assert abs(np.corrcoef(draws[1:].ravel(), draws[:-1].ravel())[0, 1]) < 0.02


def test_vector_log_and_exp_have_float32_precision():
    @numba.njit
    def apply(x, logs, exps):
        for i in range(0, len(x), simd.LANES):
            value = simd.log(simd.load(simd.address(x), i))
            simd.store(simd.address(logs), i, value)
            simd.store(simd.address(exps), i, simd.exp(value))

    x = np.geomspace(1e-30, 1e30, 1600, dtype=np.float32)
    logs, exps = np.empty_like(x), np.empty_like(x)
    apply(x, logs, exps)
    np.testing.assert_allclose(logs, np.log(x.astype(float)), rtol=5e-7)
    np.testing.assert_allclose(exps, x, rtol=2e-5)


def test_refine_reaches_the_collapsed_fixed_point():
    dense, theta, table = problem(7, 13, 3)
    dense, prior, scale = dense.ceil(), theta[0] + 0.5, 1 / table.sum(0)
    counts = Counts.of(dense)
    actual = refine(counts, table, scale, prior, reference.encode(counts, table, scale, prior, CORRECTIONS))
    for row, refined in zip(dense, actual, strict=True):
        shares = torch.full((13, 3), 1 / 3)
        for v in row.nonzero()[:, 0].repeat(60):
            weights = table[v] * scale * (prior + row @ shares - shares[v])
            shares[v] = weights / weights.sum()
        assert_close(refined, row @ shares, rtol=0, atol=2e-3 * float(row.sum()))


def test_the_number_of_threads_changes_nothing():
    counts = Counts.of(scipy.sparse.random(600, 900, 0.1, "csr", rng=0))
    _, theta, table = problem(600, 900, 20)
    before, results = torch.get_num_threads(), []
    try:
        for n_threads in (1, 3):
            torch.set_num_threads(n_threads)
            with kernel_threads():
                moved = padded(table)
                sums = cpu.update(counts.transposed, theta, moved, table[:, 0].clone(), 0.5, 2.0)
                results.append((moved, sums, cpu.sample(counts, moved, 1 / sums, theta[0], CORRECTIONS, 1.0, 3)))
            assert torch.get_num_threads() == n_threads
    finally:
        torch.set_num_threads(before)
    assert_close(results[0], results[1], rtol=0, atol=0)


def test_kernels_refuse_shapes_that_would_read_out_of_bounds():
    dense, theta, table = problem(7, 13, 3)
    with pytest.raises(ValueError, match="do not fit"):
        log_mixture(Counts.of(dense), theta, table[:5])
    with pytest.raises(ValueError, match="do not fit"):
        cpu.encode(Counts.of(dense), table, theta[0], theta[:5], CORRECTIONS)
