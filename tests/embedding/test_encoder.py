"""The topic models' `encoder`, as a layer."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import own_models
import pandas as pd
import pytest
import torch

from torchtopics import LDA, PLSA, Corpus, GammaPoisson, InputError, Pachinko, UnigramMixture

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.*")
QUICK = {"effort": 0.01, "random_state": 0, "device": "cpu"}


@pytest.fixture(scope="module")
def counts(planted):
    """Its topics hold more tokens than half precision can count."""
    return planted(n_docs=120, n_words=40, n_topics=3, length=3000).counts


@pytest.fixture(scope="module", params=[LDA, GammaPoisson, Pachinko, PLSA, UnigramMixture])
def case(request, counts, planted):
    model = request.param(3, **QUICK).fit(counts)
    rows = torch.tensor(planted(n_docs=9, n_words=40, n_topics=3, length=12).counts.toarray(), dtype=torch.float32)
    return SimpleNamespace(model=model, rows=rows, expected=model.transform(rows))


def close(embeddings, expected, tolerance=1e-3):
    np.testing.assert_allclose(torch.as_tensor(embeddings).detach().float(), expected, tolerance, tolerance)


def test_half_precision_is_right_and_leaves_the_estimator_alone(case):
    for dtype, tolerance in (torch.float16, 2e-3), (torch.bfloat16, 1e-2):
        network = torch.nn.Sequential(case.model.encoder).to(dtype)
        assert network(case.rows.to(dtype)).dtype == dtype
        close(network(case.rows.to(dtype)), case.expected, tolerance)
        close(network.float()(case.rows), case.expected)
    with torch.autocast("cpu"):
        close(case.model.encoder.train_topics()(case.rows), case.expected)
    assert np.array_equal(case.model.transform(case.rows), case.expected)


def test_a_trace_follows_its_input(case):
    traced = torch.jit.trace(case.model.encoder, case.rows[:2], check_trace=isinstance(case.model, Pachinko))
    close(traced(case.rows), case.expected)


@pytest.mark.parametrize("case", [GammaPoisson], indirect=True)
def test_exported_files_follow_their_input(case, onnx_runner):
    """The newer exporter goes through `torch.export`."""
    encoder, example = case.model.encoder, case.rows[:2]
    rows = torch.cat([case.rows, 0 * example])
    for dynamo in False, True:
        close(onnx_runner(encoder, example, dynamo)(rows), encoder(rows).detach())


def test_gradients_reach_the_topics_on_request(case):
    encoder = case.model.encoder.double()
    assert not encoder.topic_shifts.requires_grad
    encoder.train_topics()(case.rows)[:, 0].sum().backward()
    slope, before = encoder.topic_shifts.grad, encoder(case.rows)[:, 0].sum().item()
    with torch.no_grad():
        encoder.topic_shifts += 1e-5 * slope / slope.norm()
        assert encoder(case.rows)[:, 0].sum().item() - before == pytest.approx(1e-5 * slope.norm().item(), rel=0.01)
        for weight in encoder.parameters():
            weight += torch.linspace(0, 1, weight.numel()).view_as(weight)
    assert np.abs(encoder.topics().detach().numpy() - case.model.components_).max() > 0.005
    assert np.array_equal(case.model.transform(case.rows), case.expected)


@pytest.fixture(scope="module")
def corpus(planted):
    counts = planted(n_docs=60, n_words=40, n_topics=3, length=30).counts
    return Corpus.from_counts(counts, columns=pd.DataFrame({"author": ["a", "b"] * 30}))


def test_a_model_with_columns_is_right_or_refuses(corpus):
    model, rows = LDA(3, batch="author", **QUICK).fit(corpus), torch.tensor(corpus.counts.toarray())
    encoder, columns = model.encoder.train_topics(), next(model.record.batches(corpus)).covariates
    close(embeddings := encoder(rows, columns), model.transform(corpus))
    (slope,) = torch.autograd.grad(embeddings[:, 0].sum(), encoder.topic_shifts)
    with torch.no_grad():
        encoder.topic_shifts += 0.01 * slope / slope.norm()
        change = float((encoder(rows, columns) - embeddings)[:, 0].sum())
    assert change == pytest.approx(0.01 * float(slope.norm()), rel=0.05)
    with pytest.raises(InputError, match="cannot be traced or exported"):
        torch.jit.trace(encoder, (rows, columns))


def test_a_program_of_ones_own_runs_but_is_not_traced(corpus):
    model, rows = own_models.UnguidedLDA(3, **QUICK).fit(corpus), torch.tensor(corpus.counts.toarray())
    close(model.encoder.half()(rows), model.transform(corpus))
    for export in torch.jit.trace, partial(torch.export.export, strict=False):
        with pytest.raises(InputError, match="cannot be traced or exported"):
            export(model.encoder, (rows,))
    with pytest.raises(InputError, match="no gradient to its topics"):
        model.encoder.train_topics()(rows)
