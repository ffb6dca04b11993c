"""Several processes on Gloo, on loopback."""

import signal
import weakref

import numpy as np
import own_models
import pandas as pd
import pytest
import torch
from sklearn.base import clone

from torchtopics import LDA, Corpus, load
from torchtopics.checkpoints import Checkpoint
from torchtopics.inference.documents import Documents
from torchtopics.inference.ranks import Ranks


def test_ranks_agree_with_each_other_and_with_one(launch, corpus, every_model):
    jobs = [(clone(model), corpus.counts[:301], labels and labels[:301]) for model, labels in every_model.values()]
    jobs.append((LDA(2, effort=0.04, device="cpu"), corpus.counts[:1], None))  # no seed, and nothing for rank 1
    ended = launch("fit", jobs, {}, {}).wait()
    assert [rank.status for rank in ended] == [0, 0]
    for number, (model, counts, labels) in enumerate(jobs):
        first, second = (load(f"{rank.log}-{number}", "cpu") for rank in ended)
        torch.testing.assert_close(second.module_.state_dict(), first.module_.state_dict(), rtol=0, atol=0)
        alone = model.fit(counts, labels)
        assert float(first.module_.topics.totals.sum()) == pytest.approx(float(alone.module_.topics.totals.sum()), 0.01)
        if model.random_state is not None:
            assert first.perplexity(corpus.counts[301:]) == pytest.approx(alone.perplexity(corpus.counts[301:]), 0.01)


def test_ranks_train_a_users_model_as_one_does(launch, corpus):
    data = Corpus.from_counts(
        corpus.counts, columns=pd.DataFrame({"g": corpus.doc_topics.argmax(1).astype(str)}).astype("category")
    )
    jobs = [(kind(4, effort=0.2, random_state=0, device="cpu"), data, None) for kind in own_models.ESTIMATORS.values()]
    jobs.append((own_models.AuthorLDA(2, effort=0.04, device="cpu"), data[:1], None))  # nothing for rank 1
    ended = launch("fit", jobs, {}, {}).wait()
    assert [rank.status for rank in ended] == [0, 0]
    for number, (model, counts, _) in enumerate(jobs):
        first, second = (load(f"{rank.log}-{number}", "cpu", estimator=type(model)) for rank in ended)
        torch.testing.assert_close(second.module_.state_dict(), first.module_.state_dict(), rtol=0, atol=0)
        if len(counts) > 1:
            assert first.perplexity(counts) == pytest.approx(model.fit(counts).perplexity(counts), 0.02)


def test_ranks_fit_a_model_of_columns_as_one_does(launch, worded):
    options = {"prevalence": "party", "correlated": True, "content": "party", "time": "year", "batch": "lab"}
    model = LDA(4, effort=0.2, random_state=0, device="cpu", **options)
    ended = launch("fit", [(model, worded.corpus, None)], {}, {}).wait()
    assert [rank.status for rank in ended] == [0, 0]
    first, second = (load(f"{rank.log}-0", "cpu") for rank in ended)
    torch.testing.assert_close(second.module_.state_dict(), first.module_.state_dict(), rtol=0, atol=0)
    assert first.perplexity(worded.corpus) == pytest.approx(model.fit(worded.corpus).perplexity(worded.corpus), 0.02)


def test_a_signal_to_one_rank_stops_all_and_any_number_go_on(launch, flags, unbroken, corpus, tmp_path):
    out = tmp_path / "run"
    resume = ["train", "--resume", "--out", str(out)]
    leader, other = launch(
        "command", ["train", *flags, "--out", str(out)], {}, {"signal_at": (9, signal.SIGTERM)}
    ).wait()
    assert leader.status == other.status == 143
    assert "--resume" in leader.text and other.text == ""
    assert Checkpoint(out / "checkpoint.safetensors").record()["step"] == 10
    assert len(list(out.glob("events.*"))) == 1

    assert launch("command", resume, {"signal_at": (19, signal.SIGINT)}).wait()[0].status == 130
    leader, *others = launch("command", resume, {}, {}, {}).wait()
    assert [rank.status for rank in (leader, *others)] == [0, 0, 0]
    assert "Going on from step 20" in leader.text and not any(rank.text for rank in others)
    assert load(out).perplexity(corpus.counts) == pytest.approx(load(unbroken).perplexity(corpus.counts), rel=0.01)


def test_a_dead_rank_ends_the_job_with_a_message(launch, train, flags, tmp_path):
    argv = ["train", *flags, "--checkpoint-seconds", "0", "--out", str(tmp_path / "run")]
    leader, _ = launch("command", argv, {}, {"signal_at": (7, signal.SIGKILL)}).wait()
    assert leader.status == 1
    assert "lost another rank" in leader.text and "--resume" in leader.text and "Traceback" not in leader.text
    assert "Going on from step 7" in train("--resume", "--out", "run", "--checkpoint-seconds", 60).err


def test_ranks_with_other_settings_are_refused(launch, flags, tmp_path):
    argv = ["train", *flags, "--out", str(tmp_path / "run")]
    leader, other = launch("command", argv, {}, {"argument": [*argv, "--topics", "5"]}).wait()
    assert leader.status == other.status == 1
    assert "n_topics is 5, but was 4" in other.text
    assert not (tmp_path / "run").exists()


def test_each_rank_counts_only_its_own_blocks(corpus, monkeypatch):
    monkeypatch.setattr("torchtopics.inference.documents._CHUNK", 500)
    monkeypatch.setattr(Ranks, "add", lambda *_: None)
    ranks = [Ranks(rank, 3) for rank in range(3)]
    shares = [Documents(corpus.counts, "counts", np.zeros(0, int), own).frequencies for own in ranks]
    np.testing.assert_array_equal(sum(shares), corpus.counts.sum(0).A1)
    assert min(share.sum() for share in shares) > corpus.counts.sum() / 4


def test_a_sent_tensor_outlives_its_exchange_and_not_the_run(monkeypatch):
    sent, ranks = [], Ranks(0, 2)
    monkeypatch.setattr("torch.distributed.all_reduce", lambda tensor, group: sent.append(weakref.ref(tensor)))
    for _ in range(10):
        ranks.any(False)
    assert sent[-1]() is not None and sent[0]() is None
