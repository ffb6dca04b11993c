import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyro
import pytest
import scipy.sparse
import torch
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from torchtopics import LDA, DataWarning, GammaPoisson, InputError, load

both = pytest.mark.parametrize("estimator", [LDA, GammaPoisson])
THEMES = [["goal", "match", "striker", "league", "keeper"], ["bank", "inflation", "bond", "market", "currency"]]
TOKENS = [random.Random(i).choices(THEMES[i % 2], k=12) for i in range(80)]
TEXTS = [f"The {' and '.join(words)}." for words in TOKENS]


@pytest.fixture(scope="module")
def counts(planted):
    return planted().counts


@pytest.fixture(scope="module", params=[LDA, GammaPoisson])
def model(request, counts):
    return request.param(5, random_state=0, device="cpu").fit(counts[:500])


# The checks make up fractional data, which `weighting="given"` admits.
@parametrize_with_checks([kind(3, weighting="given", effort=0.03, device="cpu") for kind in (LDA, GammaPoisson)])
@pytest.mark.filterwarnings("ignore::torchtopics.DataWarning")
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@both
@pytest.mark.parametrize("data", [TEXTS, TOKENS], ids=["texts", "tokens"])
def test_words_in_and_themes_out(estimator, data):
    model = estimator(2, random_state=0, max_df=1.0).fit(data)
    assert sorted(map(sorted, model.top_words(5))) == sorted(map(sorted, THEMES))
    football = next(k for k, words in enumerate(model.top_words(5)) if "goal" in words)
    new = ["A goal by the striker", "Bond market"] if data is TEXTS else [["goal", "unseen"], ["bond", "market"]]
    assert list(model.transform(new).argmax(1)) == [football, 1 - football]


def test_pipelines_searches_and_frames(counts):
    labels = np.arange(80) % 2
    pipeline = make_pipeline(CountVectorizer(), LDA(2, random_state=0, effort=0.2), LogisticRegression())
    assert pipeline.fit(TEXTS, labels).score(TEXTS, labels) == 1
    search = GridSearchCV(LDA(random_state=0, effort=0.3), {"n_topics": [2, 5]}, cv=2).fit(counts)
    assert search.best_params_ == {"n_topics": 5}
    model = search.best_estimator_.set_output(transform="pandas")
    assert list(model.transform(counts[:3]).columns) == list(model.fit_transform(counts).columns) == model.topic_names


def test_fitted_attributes(model, counts):
    np.testing.assert_allclose(model.components_.sum(1, dtype=float), 1, rtol=1e-5)
    assert (np.diff(model.token_shares_) <= 0).all()
    assert model.top_words(3)[0] == [str(v) for v in np.argsort(-model.components_[0])[:3]]
    history = model.history_
    assert history["elbo/train"].iloc[-1] > history["elbo/train"].iloc[0]
    np.testing.assert_allclose(history["elbo/train"], history["likelihood/train"] - history["kl/train"], rtol=1e-5)
    sums = model.transform(counts).sum(1)
    np.testing.assert_allclose(sums, 1 if isinstance(model, LDA) else 80, rtol=1e-5 if isinstance(model, LDA) else 0.02)


def test_every_kind_of_matrix_gives_one_answer(model, counts):
    dense = counts[:20].toarray()
    expected = model.transform(counts[:20])
    for data in (
        dense,
        dense.tolist(),
        scipy.sparse.coo_array(dense),
        torch.tensor(dense),
        torch.tensor(dense).to_sparse(),
    ):
        np.testing.assert_array_equal(model.transform(data), expected)


@pytest.mark.parametrize("refine", [False, True])
def test_an_embedding_does_not_depend_on_its_batch(model, counts, refine):
    together = model.transform(counts, refine=refine)
    np.testing.assert_array_equal(model.transform(counts[::-1], refine=refine)[::-1], together)
    np.testing.assert_array_equal(model.transform(counts[7], refine=refine)[0], together[7])


def test_the_encoder_is_transform_with_gradients(model, counts):
    encoder = model.encoder
    embeddings = encoder(torch.tensor(counts[:9].toarray()))
    np.testing.assert_allclose(embeddings.detach(), model.transform(counts[:9]), rtol=1e-3, atol=1e-5)
    (gradient,) = torch.autograd.grad(embeddings[:, 0].sum(), encoder.module.encoder.correction_logits)
    assert gradient.isfinite().all() and gradient.abs().max() > 0


def test_perplexity_is_near_the_truths_and_refinings(model, planted):
    corpus = planted()
    test, chances = corpus.counts[500:], corpus.doc_topics[500:] @ corpus.topics
    truth = np.exp(-test.multiply(np.log(chances + 1e-300)).sum() / test.sum())
    assert truth < model.perplexity(test) < 1.1 * truth
    assert model.perplexity(test) == pytest.approx(model.perplexity(test, refine=True), rel=0.02)
    assert model.score(test) == pytest.approx(-np.log(model.perplexity(test)))


def test_an_empty_document_gets_the_exact_posterior(model):
    prior = model.doc_topic_prior_
    expected = prior / (prior.sum() if isinstance(model, LDA) else model.doc_topic_rate_ + 1)
    for refine in False, True:
        with pytest.warns(DataWarning, match="1 of 2 documents"):
            embeddings = model.transform(np.stack([np.zeros(200), np.ones(200)]), refine=refine)
        np.testing.assert_allclose(embeddings[0], expected, rtol=1e-6)


def test_saved_and_pickled_models_are_the_same(model, counts, tmp_path):
    model.save(tmp_path)
    for again in load(tmp_path, "cpu"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(again.transform(counts), model.transform(counts))
        np.testing.assert_array_equal(again.components_, model.components_)
        assert again.get_params() == model.get_params()
        assert again.history_.equals(model.history_)


def test_fixed_priors_stay(counts):
    shapes, words = [0.1, 0.2, 0.3], np.linspace(0.01, 0.1, 200)
    model = GammaPoisson(3, doc_topic_prior=shapes, doc_topic_rate=0.5, topic_word_prior=words, effort=0.2).fit(counts)
    np.testing.assert_allclose(np.sort(model.doc_topic_prior_), shapes, rtol=1e-6)
    np.testing.assert_allclose(model.doc_topic_rate_, 0.5)
    np.testing.assert_allclose(model.topic_word_prior_, words, rtol=1e-6)
    np.testing.assert_allclose(LDA(3, doc_topic_prior=0.25, effort=0.2).fit(counts).doc_topic_prior_, 0.25)


@pytest.mark.parametrize(("weighting", "weigh"), [("log", np.log1p), ("binary", np.sign)])
def test_a_weighting_is_the_same_as_weighing_first(counts, weighting, weigh):
    weights = weigh(counts.toarray().astype(np.float32))
    model = LDA(3, weighting=weighting, random_state=0, effort=0.2, validation_docs=0).fit(counts)
    expected = LDA(3, weighting="given", random_state=0, effort=0.2, validation_docs=0).fit_transform(weights)
    np.testing.assert_allclose(model.transform(counts), expected, atol=1e-5)
    np.testing.assert_allclose(model.encoder(counts[:5]).detach().cpu(), expected[:5], atol=1e-4)


@both
def test_one_seed_gives_one_result_whatever_else_runs(estimator, counts):
    def fit(seed):
        return estimator(5, random_state=seed, effort=0.3, device="cpu").fit(counts).components_

    states = torch.get_rng_state(), np.random.get_state()[1], torch.get_num_threads()
    alone = [fit(0), fit(1)]
    with ThreadPoolExecutor(2) as pool:
        np.testing.assert_array_equal(list(pool.map(fit, [0, 1])), alone)
    assert not np.array_equal(*alone)
    np.testing.assert_equal((torch.get_rng_state().numpy(), np.random.get_state()[1]), (states[0].numpy(), states[1]))
    assert torch.get_num_threads() == states[2]
    assert not list(pyro.get_param_store().keys())


@both
def test_one_topic_is_the_word_frequencies(estimator, counts):
    model = estimator(1, random_state=0).fit(counts)
    np.testing.assert_allclose(model.components_[0], counts.sum(0).A1 / counts.sum(), atol=2e-3)
    assert np.isfinite(model.transform(counts)).all()


@both
@pytest.mark.filterwarnings("ignore::torchtopics.DataWarning")
def test_extremes_stay_finite(estimator, counts):
    giant = scipy.sparse.vstack([counts[:59], counts[:1] * 12_500]).tocsr()
    for n_topics, data in (1000, counts[:60]), (5, giant), (3, counts[:1]):
        model = estimator(n_topics, random_state=0, effort=0.3).fit(data)
        assert np.isfinite(model.components_).all() and np.isfinite(model.perplexity(data))
        assert np.isfinite(model.transform(data)).all() and np.isfinite(model.transform(data, refine=True)).all()


@pytest.mark.parametrize(
    ("arguments", "data", "message"),
    [
        ({}, [[1, -1]], "Negative"),
        ({}, [[1, np.nan]], "NaN"),
        ({}, [[1, 0.5]], 'TF-IDF.*weighting="given"'),
        ({}, [], "[Nn]o documents"),
        ({}, ["the and of", "it is"], "vocabulary"),
        ({}, "one text", "list"),
        ({"n_topics": 0}, [[1]], "n_topics"),
        ({"n_topics": 2.5}, [[1]], "n_topics"),
        ({"effort": 0}, [[1]], "effort"),
        ({"weighting": "tfidf"}, [[1]], "weighting must be"),
        ({"doc_topic_prior": [1, 2]}, [[1]], "vector of 20"),
        ({"topic_word_prior": -1}, [[1]], "above 0"),
        ({"device": "gpu"}, [[1]], "device must be"),
        ({"device": "cuda:99"}, [[1]], "cuda:99"),
    ],
)
def test_bad_input_names_its_cause(arguments, data, message):
    with pytest.raises(InputError, match=message):
        LDA(**arguments).fit(data)


def test_a_matrix_of_the_wrong_width_is_refused(model):
    for embed in model.transform, model.perplexity, model.encoder:
        with pytest.raises(InputError, match="200"):
            embed(torch.ones(2, 199))
