"""Features that meet: later changes of arguments, pandas output, torch's modes and the whole family."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.exceptions import NotFittedError

from torchtopics import LDA, DataWarning, InputError, NaiveBayes, Pachinko, load

WORDS = [["goal", "match", "striker", "league"], ["bank", "inflation", "bond", "market"]]
TEXTS = [" ".join(np.random.default_rng(i).choice(WORDS[i % 2], 12)) for i in range(40)]
QUICK = {"effort": 0.1, "random_state": 0}


@pytest.fixture(scope="module")
def model():
    return LDA(2, **QUICK).fit(TEXTS)


@pytest.mark.parametrize(
    ("kind", "changes"),
    [(LDA, {"n_topics": 7}), (LDA, {"doc_topic_prior": 5.0}), (Pachinko, {"n_super_topics": 2})],
)
def test_a_model_is_saved_as_it_was_fitted(kind, changes, tmp_path):
    model = kind(2, **QUICK).fit(TEXTS)
    arguments = model.get_params()
    model.set_params(**changes, effort=0.2).save(tmp_path)
    loaded = load(tmp_path)
    assert loaded.get_params() == arguments | {"effort": 0.2}
    assert np.array_equal(loaded.partial_fit(TEXTS).transform(TEXTS), model.partial_fit(TEXTS).transform(TEXTS))


def test_stability_refits_the_model_as_it_was_fitted(model):
    changed = copy.deepcopy(model).set_params(n_topics=1, weighting="binary")
    assert changed.stability(TEXTS, 1).equals(model.stability(TEXTS, 1))


def test_fit_transform_keeps_the_index_of_a_frame(model):
    frame = pd.DataFrame({"text": TEXTS}, index=np.arange(len(TEXTS))[::-1])
    found = LDA(2, **QUICK).set_output(transform="pandas").fit_transform(frame)
    assert found.equals(pd.DataFrame(model.transform(TEXTS), frame.index, model.topic_names))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_fitting_and_loading_work_where_gradients_are_off(mode, model, tmp_path):
    with mode():
        LDA(2, **QUICK).fit(TEXTS).save(tmp_path)
        loaded = load(tmp_path)
        encoder = loaded.encoder
    assert np.array_equal(loaded.components_, model.components_)
    encoder(torch.ones(1, 8))[0, 0].backward()
    assert encoder.module.encoder.correction_logits.grad.any()


def test_a_new_fit_forgets_the_unknown_tokens_of_the_last(model):
    with pytest.warns(DataWarning, match="outside"):
        added = copy.deepcopy(model).partial_fit(["goal zeppelin"])
    assert added.unknown_tokens_ == 1 and added.fit(TEXTS).unknown_tokens_ == 0


@pytest.mark.parametrize("method", ["transform", "recommend", "doc_posterior"])
def test_a_warning_of_empty_documents_points_at_the_caller(method, model):
    with pytest.warns(DataWarning, match="1 of 2 documents") as caught:
        getattr(model, method)(["goal match", "zeppelin airship"])
    assert caught[0].filename == __file__


def test_a_posterior_plots_topics_by_name(model):
    with pytest.warns(DataWarning, match="not converged"):
        posterior = model.sample_posterior(TEXTS, draws=8, thin=1)
    (axes,) = posterior.plot_topic_words(topics=model.topic_names[1]).axes
    assert model.topic_names[1] in axes.get_title("left") + axes.get_title()


def test_errors_name_their_cause(model, monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    for call, message in [
        (lambda: model.partial_fit(["zeppelin airship"]), "nothing to add"),
        (lambda: setattr(model, "topic_names", None), "2 different strings"),
        (lambda: NaiveBayes().stability(TEXTS), "from the labels"),
        (lambda: LDA(2, device="mps").fit(TEXTS), "no Apple GPU"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
    with pytest.raises(NotFittedError):
        _ = LDA().history_


def test_a_float64_default_changes_nothing(model):
    torch.set_default_dtype(torch.float64)
    try:
        components = LDA(2, **QUICK).fit(TEXTS).components_
    finally:
        torch.set_default_dtype(torch.float32)
    np.testing.assert_allclose(components, model.components_, atol=1e-4)


def test_empty_rows_do_not_hurt_the_topics(planted):
    corpus = planted(n_docs=160)
    counts = corpus.counts.toarray()
    alone, padded = (
        corpus.match(LDA(5, random_state=0).fit(data).components_)[1].mean()
        for data in (counts, np.vstack([counts, np.zeros((8000, 200))]))
    )
    assert padded < 1.2 * alone
