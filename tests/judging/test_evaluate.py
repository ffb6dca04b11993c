import json
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from scipy.special import digamma, gammaln
from sklearn.exceptions import NotFittedError

from torchtopics import LDA, Corpus, DataWarning, InputError, fitted
from torchtopics.cli import main
from torchtopics.evaluation import scores as scoring
from torchtopics.evaluation.completion import halve
from torchtopics.evaluation.labels import label_scores
from torchtopics.ops import Counts


def direct_bound(model, row):
    """Equation 15 of Blei, Ng and Jordan (2003), term by term in float64, or its like for Gamma-Poisson."""
    topics, x = model.components_.astype(float)[:, row.indices].T, row.data
    prior, rate = model.doc_topic_prior_.astype(float), getattr(model, "doc_topic_rate_", None)
    shape = prior + x.sum() / len(prior)
    for _ in range(200):
        logs = digamma(shape) - (digamma(shape.sum()) if rate is None else np.log(rate + 1.0))
        shares = topics * np.exp(logs)
        shares /= shares.sum(1, keepdims=True)
        previous, shape = shape, prior + x @ shares
    shape = previous
    words = x @ (shares * (logs + np.log(topics) - np.log(shares + 1e-300))).sum(1)
    if rate is None:
        log_p, log_q = (gammaln(a.sum()) - gammaln(a).sum() + (a - 1) @ logs for a in (prior, shape))
        return words + log_p - log_q
    means = shape / (rate + 1.0)
    log_p, log_q = (
        a @ np.log(b) - gammaln(a).sum() + (a - 1) @ logs - b @ means for a, b in ((prior, rate), (shape, rate + 1.0))
    )
    return words - means.sum() - gammaln(x.sum() + 1) + log_p - log_q


def test_the_bound_equals_a_direct_computation(fitted):
    test = fitted.test[:30]
    expected = np.exp(-sum(direct_bound(fitted.model, row) for row in test) / test.sum())
    assert fitted.model.evaluate(test)["bound_perplexity"] == pytest.approx(expected, rel=1e-4)


def test_perplexity_stands_beside_that_of_word_frequencies(fitted):
    scores = fitted.model.evaluate(fitted.test)
    held_out = halve(Counts.of(fitted.test), "counts", np.random.default_rng(0))[1].to_scipy().sum(0)
    frequencies = fitted.train.sum(0).A1 + 0.5
    baseline = np.exp(-held_out @ np.log(frequencies / frequencies.sum()) / held_out.sum())
    assert scores["perplexity"] == pytest.approx(fitted.model.perplexity(fitted.test))
    assert scores["baseline_perplexity"] == pytest.approx(baseline, rel=0.02)
    assert scores["perplexity"] < 0.7 * baseline
    assert scores["held_out_documents"] == 100
    assert all(type(value) in (int, float) and np.isfinite(value) for value in scores.values())


def test_training_documents_are_not_passed_off_as_held_out(stories):
    with pytest.warns(DataWarning, match="no score is held out"):
        assert stories.model.evaluate(stories.train)["held_out_documents"] == 0
    model = LDA(3, random_state=0, effort=0.1, validation_docs=20).fit(stories.frame)
    with pytest.warns(DataWarning, match="that it held out"):
        scores = model.evaluate(stories.frame)
    assert scores["held_out_documents"] == len(model.validation_rows_)
    assert scores["perplexity"] == pytest.approx(model.perplexity(stories.frame.iloc[model.validation_rows_]))


def test_unknown_tokens_are_counted_and_stop_words_are_not(stories):
    scores = stories.model.evaluate(["the boat and the harbour zeppelin", "sailor anchor wave storm island tide blimp"])
    assert scores["out_of_vocabulary"] == pytest.approx(2 / 10)
    assert np.isfinite(list(scores.values())).all()  # most top words are missing from these two


def test_coherence_follows_the_reference_and_the_window(stories):
    model, test = stories.model, stories.test
    own = model.evaluate(test, n_words=5)
    assert own["npmi"] > 0.3
    assert model.evaluate(test, n_words=5, window=500)["npmi"] == pytest.approx(own["npmi"])
    assert model.evaluate(test, n_words=5, window=2)["npmi"] < own["npmi"]
    assert model.evaluate(test, n_words=5, reference=["boat", "jury", "barn"])["npmi"] < -0.9


def test_labels_by_name_or_value_with_some_missing(stories):
    scores = stories.model.evaluate(stories.test, "theme")
    assert [scores[key] for key in ("nmi", "accuracy", "majority_accuracy")] == pytest.approx([1, 1, 1 / 3])
    labels = [None, "", np.nan, *stories.test["theme"][3:]]
    assert stories.model.evaluate(stories.test, labels) == pytest.approx(scores)


def test_the_classifier_is_scored_on_documents_that_it_has_not_seen():
    rng = np.random.default_rng(0)
    assert label_scores(rng.dirichlet(np.full(200, 0.1), 100), rng.integers(2, size=100))["accuracy"] < 0.65
    assert label_scores(np.ones((6, 2)), np.array([0, 0, 0, 0, 0, 1]))["accuracy"] == pytest.approx(5 / 6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": "them"}, "no column 'them'"),
        ({"labels": "id"}, "30 different labels"),
        ({"labels": ["a"] * 30}, "1 different labels"),
        ({"labels": [1, 2]}, "each of the 30"),
        ({"n_words": 1}, "n_words"),
        ({"window": 1}, "window"),
        ({"window": 5, "reference": np.ones((2, 24))}, "order of the words"),
    ],
)
def test_bad_arguments(stories, options, message):
    with pytest.raises(InputError, match=message):
        stories.model.evaluate(stories.test, **options)


def test_nothing_to_score(stories):
    with pytest.raises(InputError, match="too few of the model's words"):
        stories.model.evaluate(["zeppelin", ""])
    with pytest.raises(NotFittedError):
        LDA().evaluate(["boat"])


def test_a_store_with_other_words_is_scored_in_pieces(stories, tmp_path, monkeypatch):
    frame = stories.test.assign(text=stories.test["text"] + " zeppelin")
    frame.to_csv(tmp_path / "test.csv", index=False)
    Corpus.read(tmp_path / "test.csv").save(tmp_path / "store")
    whole = stories.model.evaluate(frame, "theme")
    monkeypatch.setattr(scoring, "_COUNTED_AT_ONCE", 0)
    monkeypatch.setattr(fitted, "_BLOCK_FLOATS", 7 * 3)
    assert stories.model.evaluate(Corpus.read(tmp_path / "store"), "theme") == pytest.approx(whole)


def test_memory_does_not_grow_with_the_store(stories, tmp_path, monkeypatch):
    monkeypatch.setattr(fitted, "_BLOCK_FLOATS", 2000 * 3)
    monkeypatch.setattr(scoring, "_COUNTED_AT_ONCE", 10_000)
    monkeypatch.setattr(scoring, "_SAMPLED_DOCUMENTS", 100)
    monkeypatch.setattr(scoring, "_SAMPLED_USERS", 100)
    counts, peaks = stories.model.lexicon_.corpus(stories.test).counts, []
    for copies in (200, 2000):
        Corpus(scipy.sparse.vstack([counts] * copies, "csr")).save(tmp_path / str(copies))
        store = Corpus.read(tmp_path / str(copies))
        for _ in range(2):  # one run may also hold an allocation that the interpreter makes only once
            tracemalloc.start()
            stories.model.evaluate(store)
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
    assert min(peaks[2:]) < 1.3 * min(peaks[:2])


def test_the_command(stories, tmp_path, capsys):
    stories.model.save(tmp_path / "run")
    stories.test.to_csv(tmp_path / "test.csv", index=False)
    command = ["evaluate", str(tmp_path / "run"), str(tmp_path / "test.csv"), "--label-column", "theme"]
    expected = stories.model.evaluate(stories.test, "theme")
    assert main([*command, "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == pytest.approx(expected)
    assert main(command) == 0
    printed = capsys.readouterr().out
    assert f"{expected['perplexity']:.1f}  by document completion" in printed
    assert "Blei, Ng and Jordan" in printed
    assert main([*command[:-1], "missing"]) == 1
    assert "no column 'missing'" in capsys.readouterr().err
