"""A card checks and hashes a matrix as the host would. With none, the CPU stands in for it."""

import numpy as np
import pytest
import scipy.sparse
import torch

from torchtopics import LDA, Corpus, InputError
from torchtopics.formats.matrices import as_counts, row_hashes
from torchtopics.inference.uploading import may_send, received


@pytest.fixture(params=["cpu", pytest.param("cuda:0", marks=pytest.mark.gpu)])
def card(request, monkeypatch):
    monkeypatch.setattr("torchtopics.inference.batches._CARDS", ("cpu", "cuda"))
    monkeypatch.setattr("torchtopics.inference.uploading._CHECKED", 300)
    return torch.device(request.param)


@pytest.mark.parametrize("kind", [np.float32, np.float64, np.int64, np.uint8, bool])
def test_rows_get_the_hosts_hashes(card, ragged, kind):
    matrix = ragged([0, 1, 700, 0, 0, *range(40), 0], 2**20).astype(kind)
    corpus, wanted = received(matrix, card), as_counts(matrix)
    np.testing.assert_array_equal(corpus.hashes, row_hashes(wanted))
    assert corpus.fingerprint() == Corpus(wanted).fingerprint() and corpus.counts.dtype == np.float32
    assert (corpus.counts != wanted).nnz == (corpus.uploaded.counts.to_scipy() != wanted).nnz == 0


@pytest.mark.parametrize(
    ("part", "value"),
    [*(("data", value) for value in (0, -1, np.nan, np.inf, 1e39)), *(("indices", value) for value in (-1, 50, 0))],
)
def test_a_matrix_out_of_form_goes_back_to_the_host(card, ragged, part, value):
    matrix = ragged([20] * 40, 50).astype(float)
    getattr(matrix, part)[-1] = value
    assert may_send(matrix) and received(matrix, card) is matrix


def test_only_rows_that_are_safe_to_read_are_sent(ragged):
    matrix = ragged([3, 4, 5], 9)
    assert not may_send(matrix.tocsc()) and not may_send(scipy.sparse.csr_matrix((3, 9))) and not may_send([[1]])
    matrix.indptr[1] = 99
    assert not may_send(matrix)


@pytest.mark.parametrize("weighting", [None, "log"])
def test_a_fit_neither_checks_nor_hashes_on_the_host(card, planted, monkeypatch, weighting):
    counts = planted(300).counts
    model, corpus = LDA(4, effort=0.3, weighting=weighting, random_state=0, device=card), Corpus.from_counts(counts)
    with monkeypatch.context() as patch:
        patch.setattr("torchtopics.inference.batches._CARDS", ())
        wanted = model.fit(counts).record
    monkeypatch.setattr("torchtopics.data.inputs.as_counts", None)
    monkeypatch.setattr("torchtopics.data.record.row_hashes", None)
    for data in counts, corpus:
        assert model.fit(data).fingerprint_ == wanted.fingerprint
        np.testing.assert_allclose(model.components_, wanted.components, rtol=1e-4)
    assert corpus.uploaded is None


def test_fractions_are_still_refused(card, planted):
    with pytest.raises(InputError, match="fractions"):
        LDA(4, effort=0.3, device=card).fit(planted(300).counts * 0.5)
