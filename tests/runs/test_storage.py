"""Saved models and checkpoints: whole or refused, and readable by every later release."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import torch

from torchtopics import LDA, GammaPoisson, InputError, load, storage

FIXTURES = Path(__file__).parents[1] / "fixtures"
VERSIONS = range(1, storage.FORMAT_VERSION + 1)


@pytest.fixture
def saved(unbroken, tmp_path):
    load(unbroken).save(tmp_path / "model")
    return tmp_path / "model"


def test_a_model_comes_back_as_it_was(tmp_path):
    tokens = [["日本", "half\ud800", "a\nb"], ["x", "y", "日本"]] * 5
    prior = [np.float32(0.5), np.float32(0.25)]
    model = GammaPoisson(2, doc_topic_prior=prior, stop_words={"y"}, max_df=1.0, weighting="log", effort=0.04)
    model.fit(tokens).topic_names = {1: "=odd"}
    model.save(tmp_path)
    loaded = load(tmp_path)
    np.testing.assert_array_equal(loaded.transform(tokens), model.transform(tokens))
    assert (loaded.vocabulary_, loaded.topic_names) == (model.vocabulary_, model.topic_names)
    assert loaded.fingerprint_ == model.fingerprint_ and loaded.history_.equals(model.history_)


@pytest.mark.parametrize("name", [storage.MODEL_JSON, storage.MODEL_TENSORS])
def test_a_truncated_altered_or_missing_file_is_refused_by_name(saved, name):
    whole, rng = (saved / name).read_bytes(), np.random.default_rng(0)
    # Not a digit past a float's precision, nor the blank padding of a header, which change nothing.
    places = [place for place in rng.integers(len(whole), size=60) if not whole[place : place + 1].isdigit()]
    flipped = [whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :] for place in places]
    for damaged in [b"", b"[]", whole[:-1], whole[: len(whole) // 2], *flipped]:
        (saved / name).write_bytes(damaged)
        with pytest.raises(InputError, match=name):
            load(saved)
    (saved / name).unlink()
    with pytest.raises(InputError, match=name):
        load(saved)


def test_a_newer_format_is_refused(saved):
    record = json.loads((saved / "model.json").read_bytes())
    (saved / "model.json").write_text(json.dumps(record | {"format_version": storage.FORMAT_VERSION + 1}))
    with pytest.raises(InputError, match=r"model\.json is of a newer format"):
        load(saved)


@pytest.mark.parametrize(
    "change",
    [
        lambda record, tensors: record.update(model="load"),
        lambda record, tensors: record.update(topic_names=["one"]),
        lambda record, tensors: record["arguments"].update(log_dir="elsewhere"),
        lambda record, tensors: record["arguments"].update(tokenizer="print"),
        lambda record, tensors: record["arguments"].update(n_topics=3),
        lambda record, tensors: record["lexicon"].update(n_words=10**12),
        lambda record, tensors: tensors.update(doc_topic_prior=torch.ones(40)),
        lambda record, tensors: tensors["topics.table"].fill_(torch.nan),
        lambda record, tensors: tensors.pop("topics.totals"),
    ],
)
def test_good_checksums_do_not_make_a_model_trusted(saved, change):
    record, tensors = storage.read_model(saved)
    change(record, tensors)
    storage.write_model(saved, record, tensors)
    with pytest.raises(InputError, match=r"model\.json"):
        load(saved)


def test_a_save_that_breaks_off_anywhere_leaves_a_whole_model(saved, corpus, monkeypatch):
    old, new = load(saved), LDA(3, effort=0.04).fit(corpus.counts)
    seen = []
    for allowed in count():
        calls = count()

        def breaking(move, calls=calls, allowed=allowed):
            def broken(*arguments):
                if next(calls) == allowed:
                    raise KeyboardInterrupt
                return move(*arguments)

            return broken

        try:
            with monkeypatch.context() as patch:
                patch.setattr(Path, "replace", breaking(Path.replace))
                patch.setattr(os, "fsync", breaking(os.fsync))
                new.save(saved)
            break
        except KeyboardInterrupt:
            seen.append(len(load(saved).components_))
            old.save(saved)
    assert seen == sorted(seen, reverse=True) and set(seen) == {4, 3}
    assert {path.name for path in saved.iterdir()} == {".lock", "model.json", "model.safetensors"}


def test_a_model_can_be_loaded_while_it_is_saved(saved, corpus):
    models = [load(saved), LDA(3, effort=0.04).fit(corpus.counts)]
    with ThreadPoolExecutor(1) as pool:
        saving = pool.submit(lambda: [model.save(saved) for model in models * 8])
        while not saving.done():
            assert len(load(saved).components_) in (3, 4)
        saving.result()


def test_a_damaged_checkpoint_is_refused_and_kept(train, unbroken):
    shutil.copytree(unbroken, "run", ignore=shutil.ignore_patterns("result.json"))
    path = Path("run", storage.CHECKPOINT)
    whole = path.read_bytes()
    version = f'format_version\\": {storage.FORMAT_VERSION}'.encode()
    for damaged, cause in [
        (whole[:-5], "is truncated or altered"),
        (whole[:-5] + bytes([whole[-5] ^ 1]) + whole[-4:], "is truncated or altered"),
        (whole.replace(b'step\\": 48', b'step\\": 47'), "is truncated or altered"),
        (whole.replace(version, version[:-1] + b"9"), "is of a newer format"),
    ]:
        path.write_bytes(damaged)
        assert f"{path} {cause}" in train("--resume", "--out", "run").err
        assert path.read_bytes() == damaged


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("kind", ["lda", "gamma-poisson"])
def test_the_model_of_each_format_gives_its_results(version, kind):
    folder = FIXTURES / f"model-v{version}" / kind
    expected, model = json.loads((folder / "expected.json").read_bytes()), load(folder, "cpu")
    assert model.top_words(3) == expected["top_words"]
    np.testing.assert_allclose(model.components_, expected["components"], atol=1e-6)
    np.testing.assert_allclose(model.transform(expected["texts"]), expected["embeddings"], rtol=2e-3, atol=1e-4)


@pytest.mark.parametrize("version", VERSIONS)
def test_the_checkpoint_of_each_format_goes_on_to_its_topics(version, tmp_path):
    folder = shutil.copytree(FIXTURES / f"checkpoint-v{version}", tmp_path / "copy")
    expected, steps = json.loads((folder / "expected.json").read_bytes()), []
    model = LDA(**expected["arguments"]).fit(
        np.loadtxt(folder / "counts.txt"),
        checkpoint=folder / storage.CHECKPOINT,
        callbacks=[lambda trainer, figures: steps.append(trainer.step)],
    )
    assert steps == list(range(expected["stopped_at"] + 1, expected["steps"] + 1))
    # The last steps' draws may differ between machines and releases.
    assert np.abs(model.components_ - expected["components"]).sum(1).max() / 2 < 0.01


def test_a_first_format_checkpoint_of_partial_fit_goes_on(tmp_path):
    path, steps = shutil.copy(FIXTURES / "checkpoint-v1/added" / storage.CHECKPOINT, tmp_path), []
    texts, how = ["goal match rain wind", "bank loan goal"] * 20, {"checkpoint": path, "new_words": False}
    with pytest.raises(InputError, match="the initial model"):
        load(FIXTURES / "model-v2/lda", "cpu").partial_fit(texts, **how)
    load(FIXTURES / "model-v1/lda", "cpu").partial_fit(texts, **how, callbacks=[lambda t, _: steps.append(t.step)])
    assert steps[0] == 4


@pytest.mark.parametrize(("effort", "goes_on"), [(0.2, True), (1, True), (3, False)])
def test_a_first_format_checkpoint_takes_its_effort_on_either_scale_and_no_more(effort, goes_on, tmp_path):
    folder = shutil.copytree(FIXTURES / "checkpoint-v1", tmp_path / "copy")
    model, counts = LDA(3, random_state=0, device="cpu", effort=effort), np.loadtxt(folder / "counts.txt")
    with nullcontext() if goes_on else pytest.raises(InputError, match="effort is 3, but was 1"):
        assert model.fit(counts, checkpoint=folder / storage.CHECKPOINT).history_.index[-1] == 240
