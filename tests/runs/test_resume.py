"""A run that is stopped, killed or starved goes on to the same model."""

import errno
import os
import signal
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from sklearn.base import clone
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from torchtopics import LDA, MODELS, InputError, load, storage
from torchtopics.checkpoints import Checkpoint
from torchtopics.inference.schedule import Schedule
from torchtopics.inference.trainer import Stopped, Trainer


@pytest.fixture
def at_step(monkeypatch):
    """Calls `action(trainer)` as a step begins, once."""

    def arrange(step, action):
        take_step, pending = Trainer.take_step, [action]

        def patched(trainer):
            if trainer.step == step and pending:
                pending.pop()(trainer)
            return take_step(trainer)

        monkeypatch.setattr(Trainer, "take_step", patched)

    return arrange


@pytest.fixture
def assert_resumes(train, unbroken):
    def check(folder, *flags):
        assert train(*flags, "--resume", "--out", folder).status == 0
        resumed, expected = load(folder), load(unbroken)
        np.testing.assert_allclose(resumed.components_, expected.components_, atol=1e-6)
        np.testing.assert_allclose(resumed.doc_topic_prior_, expected.doc_topic_prior_, atol=1e-6)
        curve = EventAccumulator(str(folder)).Reload().Scalars("elbo/train")
        assert [point.step for point in curve] == expected.history_.index.tolist()
        np.testing.assert_allclose([point.value for point in curve], expected.history_["elbo/train"], atol=1e-5)
        assert not [path for path in Path(folder).glob(".*") if path.is_dir()]

    return check


def stopping_at(step):
    return [lambda trainer, figures: trainer.step == step and trainer.stop()]


def test_words_that_lag_resume_to_the_same_bits(planted, tmp_path):
    counts, path = planted(300, 3000, length=10).counts, tmp_path / "checkpoint"
    model = LDA(4, effort=0.3, random_state=0, device="cpu")
    lagged = []
    whole = clone(model).fit(counts, callbacks=[lambda trainer, _: lagged.append(trainer.module.topics._lag)])
    with pytest.raises(Stopped):
        model.fit(counts, checkpoint=path, callbacks=stopping_at(41))
    assert lagged[40] is not None
    np.testing.assert_array_equal(model.fit(counts, checkpoint=path).components_, whole.components_)


def step_of(folder):
    return Checkpoint(Path(folder, storage.CHECKPOINT)).record()["step"]


@pytest.mark.parametrize(("code", "step"), [(signal.SIGINT, 0), (signal.SIGTERM, 40), (signal.SIGINT, 47)])
def test_a_signal_leaves_a_checkpoint_and_the_command_to_go_on(train, flags, at_step, assert_resumes, code, step):
    handler = signal.getsignal(code)
    at_step(step, lambda _: [signal.raise_signal(code) for _ in range(2)])  # a launcher's echo is no second Ctrl-C
    ran = train(*flags, "--out", "my run")
    assert ran.status == 128 + code and "--resume --out 'my run'" in ran.err
    assert step_of("my run") == step + 1
    assert signal.getsignal(code) is handler
    with pytest.raises(InputError, match="has not finished"):
        load("my run")
    assert_resumes("my run")


def test_a_second_ctrl_c_does_not_wait(train, flags, at_step, assert_resumes, monkeypatch):
    monkeypatch.setattr("torchtopics.cli.progress._ECHO_SECONDS", -1)
    at_step(20, lambda _: [signal.raise_signal(signal.SIGINT) for _ in range(2)])
    ran = train(*flags, "--out", "run")
    assert ran.status == 130 and "--resume --out run" in ran.err
    assert not Path("run", storage.CHECKPOINT).exists()
    assert_resumes("run")


def test_ctrl_c_while_embedding_leaves_the_run_unfinished(train, flags, assert_resumes, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("torchtopics.cli.training.write_embeddings", lambda *_: signal.raise_signal(signal.SIGINT))
        ran = train(*flags, "--out", "run")
    assert ran.status == 130 and "--resume --out run" in ran.err
    assert_resumes("run")
    assert Path("run/embeddings.parquet").exists()


def test_killed_at_random_moments(launch, flags, assert_resumes, tmp_path):
    def start(name):
        job = launch("command", ["train", *flags, "--checkpoint-seconds", "0", "--out", str(tmp_path / name)])
        deadline = time.monotonic() + 120
        while not (tmp_path / name).exists() and time.monotonic() < deadline:
            time.sleep(0.002)
        return job, time.monotonic()

    job, began = start("whole")
    assert job.wait()[0].status == 0
    span = time.monotonic() - began
    for number, moment in enumerate((np.arange(5) + np.random.default_rng(0).random(5)) / 5):
        job, _ = start(f"killed{number}")
        time.sleep(moment * span)
        job.kill()
        job.wait()
        assert_resumes(tmp_path / f"killed{number}", *flags)


def test_other_data_or_settings_are_refused_by_name(train, flags, at_step, corpus, contents, assert_resumes):
    at_step(5, Trainer.stop)
    train(*flags, "--out", "run")
    before = contents("run")
    scipy.sparse.save_npz("shuffled.npz", corpus.counts[::-1])
    for changed, message in [
        (["shuffled.npz"], "the data is 400 documents"),
        (["--model", "gamma-poisson"], "the model is GammaPoisson, but was LDA"),
        (["--topics", 7, "--seed", 1], "n_topics is 7, but was 4; random_state is 1, but was 0"),
    ]:
        ran = train(*changed, "--resume", "--out", "run")
        assert ran.status == 1 and message in ran.err
    assert contents("run") == before
    scipy.sparse.save_npz("moved.npz", corpus.counts)
    assert_resumes("run", "moved.npz")
    assert "moved.npz" in Path("run/config.yaml").read_text()


@pytest.mark.parametrize(
    "more",
    [
        "--model naive-bayes --label-column desk",
        "--model pachinko --topics 4 --super-topics 2 --doc-topic-prior 0.00001",
        "--topics 2 --seed-words sport=goal,team no=bank --min-df 1 --stop-words 007 null",
    ],
)
def test_the_config_alone_resumes_any_run(train, at_step, more):
    texts = ["goal team match coach", "bank loan rate share"] * 20
    pd.DataFrame({"text": texts, "desk": ["sport", "money", None, None] * 10}).to_csv("news.csv", index=False)
    at_step(0, Trainer.stop)
    assert train("news.csv", *more.split(), "--effort", 0.04, "--max-df", 1.0, "--out", "run").status == 143
    assert "Going on from step 1" in train("--resume", "--out", "run").err
    assert "nothing to do" in train("--resume", "--out", "run").out


def test_a_full_disk_keeps_the_last_checkpoint(train, flags, at_step, assert_resumes, monkeypatch):
    def no_space(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        at_step(10, lambda _: patch.setattr(os, "fsync", no_space))
        ran = train(*flags, "--checkpoint-seconds", 0, "--out", "run")
    assert ran.status == 1 and "No space left" in ran.err and "--resume --out run" in ran.err
    assert step_of("run") == 10
    assert_resumes("run", "--checkpoint-seconds", 60)


def test_a_log_that_cannot_grow_stops_the_run_with_its_cause(launch, flags, assert_resumes, tmp_path):
    argv = ["train", *flags, "--checkpoint-seconds", "0", "--out", str(tmp_path / "run")]
    (ran,) = launch("command", argv, {"largest_file": 13_000}).wait()
    assert ran.status == 1 and "File too large" in ran.text and "Traceback" not in ran.text
    assert_resumes(tmp_path / "run", *flags, "--checkpoint-seconds", 60)


def test_an_unwritable_folder_is_named(train, flags):
    Path("file").touch()
    ran = train(*flags, "--out", "file/run")
    assert ran.status == 1 and "file/run cannot be written" in ran.err


@pytest.mark.parametrize("step", [10, 11])
def test_a_state_that_is_not_finite_is_never_checkpointed(train, flags, at_step, assert_resumes, step):
    at_step(step, lambda trainer: trainer.module.topics.table.fill_(torch.nan))
    ran = train(*flags, "--checkpoint-seconds", 0, "--out", "run")
    assert ran.status == 1 and f"at step {step + 1}" in ran.err
    assert step_of("run") == step
    assert_resumes("run", "--checkpoint-seconds", 60)


def test_two_runs_cannot_share_a_folder(train, flags, at_step, launch, tmp_path):
    rivals, out = [], str(tmp_path / "run")
    at_step(5, lambda _: rivals.extend(launch("command", ["train", *flags, "--resume", "--out", out]).wait()))
    assert train(*flags, "--out", out).status == 0
    assert rivals[0].status == 1 and "Another run is writing" in rivals[0].text
    assert (tmp_path / "run/config.yaml").exists()


def test_fit_resumes_by_the_seed_and_schedule_of_its_checkpoint(corpus, tmp_path, monkeypatch):
    def model(seed):
        return LDA(4, effort=0.2, random_state=np.random.RandomState(seed), validation_docs=10, device="cpu")

    expected = model(0).fit(corpus.counts)
    with pytest.raises(Stopped):
        model(0).fit(corpus.counts, checkpoint=tmp_path / "state", callbacks=stopping_at(41))
    plan = Schedule.plan
    monkeypatch.setattr(Schedule, "plan", lambda *sizes: plan(*sizes[:-1], 3))
    resumed = model(1).fit(corpus.counts, checkpoint=str(tmp_path / "state"))
    np.testing.assert_array_equal(resumed.components_, expected.components_)
    np.testing.assert_array_equal(resumed.transform(corpus.counts), expected.transform(corpus.counts))
    np.testing.assert_array_equal(resumed.validation_rows_, expected.validation_rows_)


@pytest.mark.parametrize("kind", [*MODELS.values(), "seeded"])
def test_every_model_resumes_exactly(kind, every_model, corpus, tmp_path):
    model, labels = every_model[kind]
    expected = clone(model).fit(corpus.counts, labels)
    n_steps = expected.history_.index[-1]
    for step in (n_steps // 3, n_steps - 1):
        with pytest.raises(Stopped):
            clone(model).fit(corpus.counts, labels, checkpoint=tmp_path / "state", callbacks=stopping_at(step))
    resumed = clone(model).fit(corpus.counts, labels, checkpoint=tmp_path / "state")
    torch.testing.assert_close(resumed.module_.state_dict(), expected.module_.state_dict(), rtol=0, atol=0)


def test_partial_fit_resumes_too(corpus, unbroken, tmp_path):
    expected, model = load(unbroken, "cpu").partial_fit(corpus.counts[:99]), load(unbroken, "cpu")
    with pytest.raises(Stopped):
        model.partial_fit(corpus.counts[:99], checkpoint=tmp_path / "state", callbacks=stopping_at(40))
    with pytest.raises(InputError, match="the initial model is"):
        expected.partial_fit(corpus.counts[:99], checkpoint=tmp_path / "state")
    model.partial_fit(corpus.counts[:99], checkpoint=tmp_path / "state")
    np.testing.assert_array_equal(model.components_, expected.components_)
