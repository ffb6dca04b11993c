"""Runs that can be compared, curves that can be trusted, and more effort for a finished run."""

import json
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

from torchtopics import LDA, PLSA, Corpus, DataWarning, GammaPoisson, InputError, UnigramMixture, load
from torchtopics.cli import main
from torchtopics.data.membership import Membership
from torchtopics.inference.trainer import Stopped

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(scope="module")
def counts(planted):
    return planted(1000, 300, 6, prior=0.1).counts


@pytest.mark.parametrize("kind", [LDA, GammaPoisson, UnigramMixture, PLSA])
def test_logging_changes_nothing_and_the_model_has_every_token(counts, kind, tmp_path):
    plain, logged = (kind(6, effort=0.2, random_state=0, log_dir=log).fit(counts) for log in (None, tmp_path))
    np.testing.assert_array_equal(plain.components_, logged.components_)
    assert plain.history_["perplexity/validation"].iloc[-1] == logged.history_["perplexity/validation"].iloc[-1]
    assert float(plain.module_.topics.word_counts().sum()) == pytest.approx(counts.sum(), rel=0.01)


def test_a_word_of_a_withheld_document_is_learned(counts):
    rows = LDA(6, effort=0.01, validation_docs=50, random_state=0).fit(counts).validation_rows_
    rare = scipy.sparse.hstack([counts, scipy.sparse.identity(1000, format="csr")], "csr")
    model = LDA(6, effort=0.2, random_state=0).fit(rare)
    assert len(rows) == 50 and model.module_.topics.word_counts()[300:].min() > 0.3


def test_every_seed_is_scored_on_the_same_documents(counts):
    models = [LDA(6, effort=0.2, random_state=seed, validation_docs=50).fit(counts) for seed in range(3)]
    assert all(np.array_equal(model.validation_rows_, models[0].validation_rows_) for model in models)
    last = [model.history_["perplexity/validation"].iloc[-1] for model in models]
    assert max(last) < 1.005 * min(last) and last[0] == pytest.approx(
        models[0].perplexity(counts[models[0].validation_rows_])
    )


def test_the_curve_falls_without_a_jump(counts):
    curve = LDA(6, random_state=0, validation_docs=200).fit(counts).history_["perplexity/validation"].to_numpy()
    assert len(curve) > 10 and (curve[1:] / curve[:-1]).max() < 1.002 and curve[-1] / curve[-2] > 0.998


def test_documents_that_were_seen_are_never_called_held_out(counts, tmp_path):
    LDA(6, effort=0.1, random_state=0).fit(counts[:600]).save(tmp_path)
    model = load(tmp_path)
    assert model.evaluate(counts[600:])["held_out_documents"] == 400
    for part in counts[:40], counts[:600][::-1], counts[400:]:
        with pytest.warns(DataWarning, match="no score is held out"):
            assert model.evaluate(part)["held_out_documents"] == 0
        page = model.report(tmp_path / "report.html", part).read_text()
        assert "set aside until training had ended" in page and "has not seen" not in page
    assert "has not seen" in model.report(tmp_path / "report.html", counts[600:]).read_text()


@pytest.mark.parametrize("size", [1000, 200_000])
def test_membership_tells_shares_but_not_single_documents(size):
    hashes = np.random.default_rng(0).integers(1, 2**63, 2 * size).astype(np.uint64)
    known = Membership.of(hashes[:size])
    shares = [known.share(hashes[first : first + size]) for first in (0, size // 2, size)]
    assert shares == pytest.approx([1, 0.5, 0], abs=0.1) and known.share(hashes[:1]) == 0


def test_a_finished_run_takes_more_effort_and_resumes_within_it(counts, tmp_path):
    def fit(effort, name, **options):
        return LDA(6, effort=effort, random_state=0).fit(counts, checkpoint=tmp_path / name, **options)

    first = fit(0.001, "a")
    assert "would help" in first.effort_advice_
    (tmp_path / "b").write_bytes((tmp_path / "a").read_bytes())
    more = fit(0.5, "a")
    assert more.history_.index.is_monotonic_increasing and more.history_.index[: len(first.history_)].equals(
        first.history_.index
    )
    assert more.perplexity(counts) < first.perplexity(counts) and "change little" in more.effort_advice_
    with pytest.raises(Stopped):
        fit(0.5, "b", callbacks=[lambda trainer, _: trainer.step == 9 and trainer.stop()])
    np.testing.assert_array_equal(fit(0.5, "b").components_, more.components_)
    with pytest.raises(InputError, match=r"effort is 0\.1"):
        fit(0.1, "b")


def test_the_command_chooses_the_topics_and_takes_more_effort(counts, tmp_path, capsys):
    scipy.sparse.save_npz(tmp_path / "counts.npz", counts)
    run = str(tmp_path / "run")
    assert main(["train", str(tmp_path / "counts.npz"), "--effort", "0.02", "--out", run]) == 0
    out = capsys.readouterr().out
    assert "Chose 6 topics" in out and "recurs" in out and "one topic:" in out
    steps = load(run).history_.index[-1]
    assert main(["train", "--resume", "--out", run, "--effort", "0.2"]) == 0
    assert load(run).history_.index[-1] > steps and load(run).effort == 0.2
    assert main(["train", "--resume", "--out", run]) == 0 and "nothing to do" in capsys.readouterr().out


def test_a_stored_effort_is_migrated():
    folder = FIXTURES / "model-v1/lda"
    assert json.loads((folder / "model.json").read_bytes())["arguments"]["effort"] == 1
    assert load(folder).effort == 0.2 and np.isnan(load(folder).topic_recurrence_).all()


def test_select_tries_few_topics_on_a_small_corpus(counts):
    selection = LDA(effort=0.05, random_state=0).select(Corpus.from_counts(counts[:200]))
    assert selection.table["n_topics"].tolist() == [2, 3, 5, 10, 20]
    (line,) = (line for line in selection.plot().axes[0].lines if line.get_label() == "one topic")
    assert line.get_ydata()[0] == selection.baseline_perplexity


def test_auto_gives_no_topic_to_a_single_long_document(planted):
    counts = planted(n_docs=100, n_words=200, n_topics=3, length=150).counts.toarray()
    own = np.kron(np.eye(100), np.full(4, 25))[:, :160]  # 40 documents each repeat four words of their own
    assert LDA("auto", random_state=0, effort=0.1, device="cpu").fit(np.hstack([counts, own])).n_topics_ <= 5


@pytest.mark.parametrize("options", [{"content": "party"}, {"time": "year"}])
def test_the_gain_of_the_wording_is_not_taken_for_a_falling_curve(draw_worded, options, tmp_path):
    model = LDA(4, **options, random_state=0, device="cpu", log_dir=tmp_path)
    curve = model.fit(draw_worded(content=0.6, time=0.4).corpus).history_["perplexity/validation"]
    assert curve.iloc[-1] < 0.98 * curve.iloc[-2] and "still falling" not in model.effort_advice_


def test_auto_keeps_the_topics_that_one_long_document_also_holds(planted):
    truth = planted(n_docs=400, n_topics=4, length=40)
    long = np.random.default_rng(0).multinomial(20_000, truth.topics.mean(0))
    assert (
        LDA("auto", random_state=0, effort=0.1, device="cpu").fit(np.vstack([truth.counts.toarray(), long])).n_topics_
        == 4
    )
