import argparse
import json

import numpy as np
import pandas as pd
import pytest
import yaml

from torchtopics import LDA, DataWarning, InputError, UnigramMixture
from torchtopics.cli import main
from torchtopics.cli.runs import run_corpus
from torchtopics.report import intervals
from torchtopics.report.intervals import coverage, read_intervals


@pytest.fixture
def run(sampled, tmp_path):
    sampled.corpus.save(tmp_path / "store")
    sampled.model.save(tmp_path / "run")
    (tmp_path / "run/config.yaml").write_text(yaml.safe_dump({"data": str(tmp_path / "store")}))
    return tmp_path / "run"


def test_it_writes_tables_and_plots_with_the_truth(sampled, run, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(intervals, "_LINES", 100)
    np.savez(tmp_path / "truth.npz", theta=sampled.doc_topics, phi=sampled.topics)
    assert read_intervals(run) is None
    assert main(["intervals", str(run), "--truth", str(tmp_path / "truth.npz"), "--device", "cpu"]) == 0
    found, printed = read_intervals(run), capsys.readouterr().out
    assert found.summary["converged"] and found.summary["fingerprint"] == sampled.corpus.fingerprint()
    assert found.summary["doubtful_topics"] == [] and found.doc_topics["vouched"].all() and "for 3 of 3" in printed
    np.testing.assert_allclose(found.doc_topics["median"], sampled.posterior.doc_topics(0.5).ravel(), rtol=1e-5)
    assert found.topic_words["word"].tolist() == sampled.posterior.topic_words_table(n_words=33)["word"].tolist()
    assert {"=1+1", "null"} <= set(found.topic_words["word"])
    assert ",'=1+1," in (run / "intervals/topic_words.csv").read_text(encoding="utf-8")
    assert f"{coverage(found.doc_topics):.1%}" in printed and "33 leading words" in printed
    assert all((run / f"intervals/{name}.png").stat().st_size > 5000 for name in ("doc_topics", "topic_words"))
    LDA(2, device="cpu", effort=0.05, random_state=0).fit(sampled.corpus).save(run)
    with pytest.warns(DataWarning, match="earlier model"):
        assert read_intervals(run) is None


@pytest.mark.filterwarnings("default:The chains have not converged")
def test_it_names_the_rough_topics_and_reads_a_folder_that_does_not(sampled, run, capsys):
    assert main(["intervals", str(run), "--draws", "8", "--thin", "1", "--device", "cpu"]) == 0
    printed, folder = capsys.readouterr().out, run / "intervals"
    assert "vouches for 0 of 3" in printed and f"rough: 2 ({sampled.model.topic_names[2]})" in printed
    assert pd.read_csv(folder / "topics.csv")["vouched"].tolist() == [False] * 3
    summary = json.loads((folder / "summary.json").read_bytes())
    assert summary.pop("doubtful_topics") == [0, 1, 2]
    for name in intervals.TOPIC_WORDS, intervals.DOC_TOPICS:
        pd.read_csv(folder / name).drop(columns="vouched").to_csv(folder / name, index=False)
    for converged, doubtful in (False, [0, 1, 2]), (True, []):
        (folder / "summary.json").write_text(json.dumps(summary | {"converged": converged}))
        found = read_intervals(run)
        assert found.summary["doubtful_topics"] == doubtful and (found.topic_words["vouched"] == converged).all()


def test_it_refuses_what_it_cannot_do(sampled, run, tmp_path, capsys):
    np.savez(tmp_path / "shape.npz", phi=np.ones((3, 7)))
    np.save(tmp_path / "bare.npy", np.ones(3))
    (tmp_path / "text.npz").write_text("theta")
    UnigramMixture(2, device="cpu", effort=0.05).fit(sampled.counts).save(tmp_path / "mixture")
    for arguments, message in [
        ([run, "--truth", tmp_path / "shape.npz"], "40 words"),
        ([run, "--truth", tmp_path / "bare.npy"], "must be an .npz"),
        ([run, "--truth", tmp_path / "text.npz"], "must be an .npz"),
        ([run, "--chains", 0], "chains"),
        ([tmp_path / "mixture"], "has no sampler"),
    ]:
        assert main(["intervals", *map(str, arguments)]) == 1
        assert message in capsys.readouterr().err
    assert not list(run.glob("*intervals*"))


def test_a_run_finds_its_data_and_read_options(tmp_path):
    data, arguments = tmp_path / "notes.csv", argparse.Namespace(run=tmp_path, data=None)
    data.write_text("key,body\nfirst,apples pears\nsecond,pears plums\n")
    model = LDA(2, device="cpu", effort=0.05, min_df=1).fit(["apples pears", "pears plums"])
    with pytest.raises(InputError, match="does not record"):
        run_corpus(model, arguments)
    (tmp_path / "config.yaml").write_text(
        yaml.safe_dump({"data": str(data), "id_column": "key", "text_column": "body"})
    )
    assert run_corpus(model, arguments).ids.tolist() == ["first", "second"]
    (tmp_path / "moved").mkdir()
    moved = data.rename(tmp_path / "moved/notes.csv")
    with pytest.raises(InputError, match="no longer there"):
        run_corpus(model, arguments)
    assert run_corpus(model, argparse.Namespace(run=tmp_path, data=moved)).ids.tolist() == ["first", "second"]
