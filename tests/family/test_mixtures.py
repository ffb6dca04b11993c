"""The unigram mixture and naive Bayes, against closed forms and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.special
import scipy.stats
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from pyro import poutine
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import MultinomialNB

import torchtopics
from torchtopics import DataWarning, InputError, NaiveBayes, UnigramMixture
from torchtopics.inference import documents


@pytest.fixture(scope="module")
def clusters():
    rng = np.random.default_rng(0)
    topics, chances = rng.dirichlet(np.full(100, 0.3), 4), np.array([0.4, 0.3, 0.2, 0.1])
    labels = rng.choice(4, 600, p=chances)
    return rng.multinomial(20, topics[labels]), labels, topics


@pytest.fixture(scope="module")
def mixture(clusters):
    return UnigramMixture(4, random_state=0).fit(clusters[0])


def observed_log_probability(model, *arguments, **options):
    conditioned = poutine.condition(model.pyro_model, {"topics": torch.tensor(model.components_)})
    trace = poutine.trace(conditioned).get_trace(*arguments, **options)
    trace.compute_log_prob()
    return sum(trace.nodes[name]["log_prob"] for name in trace.observation_nodes if name != "topics").numpy()


def log_joint(model, counts):
    topics = model.components_.astype(float)
    each = [scipy.stats.multinomial.logpmf(counts, counts.sum(1), topic / topic.sum()) for topic in topics]
    return np.log(model.doc_topic_prior_) + np.transpose(each)


def test_the_mixture_finds_planted_clusters(mixture, clusters):
    counts, labels, topics = clusters
    assert adjusted_rand_score(labels, mixture.transform(counts).argmax(1)) > 0.97
    assert np.abs(mixture.components_ - topics).sum(1).max() / 2 < 0.15
    np.testing.assert_allclose(mixture.doc_topic_prior_, np.bincount(labels) / 600, atol=0.02)


def test_the_topic_is_summed_out_exactly(mixture):
    counts = np.random.default_rng(1).multinomial(4, np.full(100, 0.01), 30)
    joint = log_joint(mixture, counts)
    np.testing.assert_allclose(mixture.transform(counts), scipy.special.softmax(joint, 1), atol=1e-5)
    likelihood = observed_log_probability(mixture, torch.tensor(counts))
    np.testing.assert_allclose(likelihood, scipy.special.logsumexp(joint, 1), rtol=1e-5)


def test_observed_labels_are_part_of_the_pyro_model(clusters):
    counts, labels, _ = clusters
    model = NaiveBayes().fit(counts, labels)
    likelihood = observed_log_probability(model, torch.tensor(counts), labels=torch.tensor(labels))
    np.testing.assert_allclose(likelihood, log_joint(model, counts)[np.arange(600), labels], rtol=1e-4)


@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 1000),
    n_classes=st.integers(1, 20),
    length=st.sampled_from([3, 100, 20_000]),
    alpha=st.sampled_from([1e-3, 0.1, 1.0, 30.0]),
    fixed=st.booleans(),
)
def test_probabilities_match_scikit_learn(seed, n_classes, length, alpha, fixed):
    rng = np.random.default_rng(seed)
    # The classes are alike, so that even long documents have probabilities far from 0 and 1.
    counts = scipy.sparse.csr_matrix(rng.multinomial(length, rng.dirichlet(np.ones(300)), 120))
    labels, chances = rng.permutation(80) % n_classes, rng.dirichlet(np.ones(n_classes)) if fixed else None
    ours = NaiveBayes(topic_word_prior=alpha, doc_topic_prior=chances).fit(counts[:80], labels)
    peer = MultinomialNB(alpha=alpha, class_prior=chances).fit(counts[:80], labels)
    np.testing.assert_allclose(ours.predict_proba(counts), peer.predict_proba(counts), atol=1e-4)
    np.testing.assert_allclose(ours.transform(counts), peer.predict_proba(counts), atol=1e-4)
    np.testing.assert_allclose(ours.components_, np.exp(peer.feature_log_prob_), rtol=1e-4)


def test_a_labelled_fit_takes_one_step_and_no_chance(labelled, monkeypatch, tmp_path):
    first = NaiveBayes(random_state=0).fit(labelled.counts, labelled.labels)
    monkeypatch.setattr(documents, "_CHUNK", 100)
    second = NaiveBayes(7, random_state=1, log_dir=tmp_path).fit(labelled.counts, labelled.labels)
    np.testing.assert_array_equal(first.components_, second.components_)
    assert first.history_.index.tolist() == [1]
    assert first.topic_names == first.classes_.tolist() == ["a", "b", "c", "d"]
    shares = pd.Series(labelled.labels).value_counts(normalize=True).sort_index()
    np.testing.assert_allclose(first.token_shares_, shares, atol=1e-5)


def test_validation_documents_are_not_counted(labelled):
    model = NaiveBayes(validation_docs=20, topic_word_prior=1).fit(labelled.counts, labelled.labels)
    rest = np.delete(np.arange(200), model.validation_rows_)
    peer = MultinomialNB().fit(labelled.counts[rest], labelled.labels[rest])
    np.testing.assert_allclose(model.predict_proba(labelled.counts), peer.predict_proba(labelled.counts), atol=1e-4)


def test_partial_fits_add_up_exactly(labelled):
    order = np.argsort(labelled.labels)
    model = NaiveBayes(topic_word_prior=1)
    for rows in np.array_split(order, 3):
        model.partial_fit(labelled.counts[rows], labelled.labels[rows], classes=list("dcba"))
    peer = MultinomialNB().fit(labelled.counts, labelled.labels)
    np.testing.assert_allclose(model.predict_proba(labelled.counts), peer.predict_proba(labelled.counts), atol=1e-4)
    with pytest.raises(InputError, match="'e' is not one of"):
        model.partial_fit(labelled.counts[:1], ["e"])


@pytest.mark.parametrize("mark", [None, np.nan, pd.NA, -1])
def test_unlabelled_rows_help(clusters, mark):
    counts, labels, topics = clusters
    known = [int(np.argmax(labels == k)) for k in range(4)]
    partly = [label if row in known else mark for row, label in enumerate(labels.tolist())]
    model = NaiveBayes(unlabelled=-1, effort=0.3, random_state=0).fit(counts, partly)
    assert model.classes_.tolist() == [0, 1, 2, 3]
    alone = NaiveBayes().fit(counts[known], labels[known])
    assert 1 - model.score(counts, labels) < (1 - alone.score(counts, labels)) / 3
    assert np.abs(model.components_ - topics).sum(1).max() / 2 < 0.15
    np.testing.assert_allclose(model.doc_topic_prior_, np.bincount(labels) / 600, atol=0.02)


def test_one_unlabelled_row_counts_once(clusters):
    counts, labels, _ = clusters
    model = NaiveBayes(topic_word_prior=1, effort=0.2, random_state=0).fit(counts, [None, *labels[1:]])
    np.testing.assert_allclose(model.components_, np.exp(MultinomialNB().fit(counts, labels).feature_log_prob_), 1e-2)


@pytest.mark.parametrize(
    "labels",
    [[10, 9, 10], ["b", "a", "b"], [True, False, True], pd.Series(["b", "a", "b"], [7, 7, 0], "category")],
)
def test_labels_keep_their_type_and_order_when_saved(labels, tmp_path):
    texts = ["rain storm rain", "goal match goal", "storm wind"]
    NaiveBayes(min_df=1, max_df=1.0).fit(texts, labels).save(tmp_path)
    model = torchtopics.load(tmp_path)
    assert model.classes_.tolist() == sorted(set(labels))
    assert model.predict(texts).tolist() == list(labels)
    assert type(model.predict(texts).tolist()[0]) is type(next(iter(labels)))


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (None, "needs labels"),
        ([0, 1], "2 labels for 3"),
        ([None] * 3, "No document has a label"),
        ([0.5, 1, 2], "whole numbers"),
        (["a", 1, 2], "all strings"),
        (np.eye(3), "one value for each"),
        ("abc", "one value for each"),
    ],
)
def test_bad_labels_are_refused(labels, message):
    with pytest.raises(InputError, match=message):
        NaiveBayes().fit(np.eye(3), labels)


def test_there_is_no_number_of_topics_to_select():
    with pytest.raises(InputError, match="one topic for each class"):
        NaiveBayes().select(np.eye(30), [2, 3])


def test_minus_one_is_a_class_unless_it_is_named():
    assert NaiveBayes().fit(np.eye(3), [-1, 1, 1]).classes_.tolist() == [-1, 1]
    with pytest.warns(DataWarning, match="unlabelled=-1"):
        assert NaiveBayes().fit(np.eye(3), [-1, 0, 1]).classes_.tolist() == [-1, 0, 1]


def test_it_is_a_classifier_to_scikit_learn(labelled):
    for scoring in (None, "neg_log_loss"):
        ours, peer = (
            cross_val_score(model, labelled.counts, labelled.labels, cv=3, scoring=scoring)
            for model in (NaiveBayes(topic_word_prior=1), MultinomialNB())
        )
        np.testing.assert_allclose(ours, peer, rtol=1e-4)
