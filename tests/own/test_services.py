"""A user's model gets all that ours do."""

import copy
import json

import numpy as np
import own_models
import pandas as pd
import pyro.distributions as dist
import pytest
import torch
from pyro.infer import Trace_ELBO
from sklearn.base import clone
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from torchtopics import LDA, Corpus, InputError, load
from torchtopics.cli import main
from torchtopics.inference.trainer import Stopped
from torchtopics.models.randomness import seeded


@pytest.fixture(scope="module")
def data(planted):
    corpus = planted(n_docs=300, n_topics=4)
    columns = pd.DataFrame({"group": [f"g{k}" for k in corpus.doc_topics.argmax(1)]})
    return Corpus.from_counts(corpus.counts, [f"w{v}" for v in range(200)], columns)


@pytest.fixture(scope="module", params=own_models.ESTIMATORS)
def model(request, data, tmp_path_factory):
    kind, state = own_models.ESTIMATORS[request.param], torch.get_rng_state()
    model = kind(4, effort=0.2, random_state=0, device="cpu", log_dir=tmp_path_factory.mktemp("log")).fit(data)
    assert torch.equal(state, torch.get_rng_state())
    return model


def test_it_loads_only_with_its_class(model, data, tmp_path, capsys):
    model.save(tmp_path)
    for loaded in load(tmp_path, type(model)), load(tmp_path, "cpu", estimator=type(model)):
        np.testing.assert_allclose(loaded.transform(data), model.transform(data), rtol=1e-3, atol=1e-5)
    for given in None, LDA:
        with pytest.raises(InputError, match="your own"):
            load(tmp_path, estimator=given)
    assert main(["topics", str(tmp_path)]) == 1 and "your own" in capsys.readouterr().err
    assert type(model).__module__ not in json.dumps(json.loads((tmp_path / "model.json").read_bytes()))


def test_a_class_with_our_name_is_not_taken_for_ours(data, own, tmp_path):
    named = type("LDA", (own(lambda *_: dist.Dirichlet(torch.full((4,), 9.0))),), {})
    named(4, effort=0.04).fit(data).save(tmp_path)
    with pytest.raises(InputError, match="your own"):
        load(tmp_path)


@pytest.mark.parametrize("step", [5, 40])
def test_it_resumes_exactly(model, data, tmp_path, step):
    again = clone(model).set_params(log_dir=None)
    with pytest.raises(Stopped):
        again.fit(
            data, checkpoint=tmp_path / "state", callbacks=[lambda trainer, _: trainer.step == step and trainer.stop()]
        )
    again.fit(data, checkpoint=tmp_path / "state")
    torch.testing.assert_close(again.module_.state_dict(), model.module_.state_dict(), rtol=0, atol=0)


def test_other_covariates_are_another_run(data, tmp_path):
    model = own_models.AuthorLDA(4, effort=0.04, random_state=0).fit(data, checkpoint=tmp_path / "state")
    with pytest.raises(InputError, match="covariates' fingerprint"):
        model.fit(
            Corpus.from_counts(data.counts, data.vocabulary, data.columns[["group"]][::-1]),
            checkpoint=tmp_path / "state",
        )


def test_it_is_scored_reported_and_logged(model, data, tmp_path):
    with pytest.warns(match="fitted on"):
        scores = model.evaluate(data, "group")
    assert scores["perplexity"] < 0.7 * scores["baseline_perplexity"] and scores["accuracy"] > 0.9
    assert model.top_words(1)[0][0] in model.report(tmp_path / "report.html", data, by="group").read_text()
    tags = EventAccumulator(str(model.log_dir)).Reload().Tags()["scalars"]
    assert {"elbo/train", "elbo/validation"} < set(tags) and any(tag.startswith("weights/") for tag in tags)


def test_an_embedding_does_not_depend_on_its_batch(model, data):
    with torch.inference_mode():
        np.testing.assert_allclose(model.transform(data[7]), model.transform(data)[7:8], atol=1e-4)


def test_pyro_runs_its_model_and_guide(model, data):
    batch = next(model.record.batches(data))
    with seeded(0, torch.device("cpu"), validate=True):
        given = torch.no_grad()(Trace_ELBO().loss)(
            model.pyro_model, model.pyro_guide, batch, **model.module_.columns_of(batch)
        )
    assert np.isfinite(given)
    assert (model.simulate(5, 30, random_state=0).counts.sum(1) == 30).all()


def test_it_takes_more_documents(model, data):
    more = copy.deepcopy(model).set_params(log_dir=None).partial_fit(data[:50])
    assert np.abs(more.components_ - model.components_).sum(1).max() < 0.2
    changes = [
        (new - old).abs().max() for new, old in zip(more.module_.weights(), model.module_.weights(), strict=True)
    ]
    assert max(changes) > 0 and np.abs(more.transform(data) - model.transform(data)).mean() < 0.01


def test_the_sampler_takes_a_plain_prior_and_refuses_the_rest(model, own, data):
    with pytest.raises(InputError, match="sampler cannot follow"):
        model.sample_posterior(data)
    flat = own(lambda *_: dist.Dirichlet(torch.full((4,), 1000.0)))(4, effort=0.04, random_state=0).fit(data)
    with pytest.warns(match="not converged"):
        posterior = flat.sample_posterior(data, draws=8, thin=1)
    assert np.abs(posterior.doc_topics(0.5) - 0.25).max() < 0.02 and list(posterior.priors()) == ["topic_word_prior"]
