import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from torchtopics import load
from torchtopics.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::torchtopics.DataWarning")


@pytest.fixture(scope="module")
def trained(tmp_path_factory, themes, draw_tokens):
    folder = tmp_path_factory.mktemp("refining")
    for name, topics in (("old", themes[:5]), ("new", themes)):
        pd.DataFrame({"text": map(" ".join, draw_tokens(topics, 200, 0))}).to_csv(folder / f"{name}.csv", index=False)
    flags = ["--topics", "5", "--effort", "0.2", "--no-text"]
    assert main(["train", str(folder / "old.csv"), "--out", str(folder / "run"), *flags]) == 0
    return folder


def test_a_refined_run_agrees_with_itself(trained, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("names.csv").write_text('topic,name\r\n1,"\'=war, peace"\r\n3,007\r\n4,\r\n', "utf-8-sig")
    changes = ["--merge", "1", "2", "--drop", "0", "--split", "4", "--names", "names.csv"]
    assert main(["refine", str(trained / "run"), "--out", "new", *changes]) == 0
    model, table = load("new", "cpu"), pd.read_parquet("new/embeddings.parquet")
    assert model.topic_names[:2] == ["=war, peace", "007"] and model.n_topics_ == 4
    expected = model.transform(pd.read_csv(trained / "old.csv")["text"])
    np.testing.assert_allclose(table[model.topic_names], expected, atol=1e-5)
    assert "=war, peace" in capsys.readouterr().out and "no_text: true" in Path("new/config.yaml").read_text()
    assert Path("new/report.html").exists() and main(["train", "--resume", "--out", "new"]) == 1

    assert main(["refine", "new", "--rename", "1", "spies"]) == 0
    renamed = load("runs/new-refined", "cpu")
    assert renamed.topic_names[1] == "spies" and np.array_equal(renamed.components_, model.components_)
    assert main(["refine", "new", "--tree", "--out", "tree.csv"]) == 0
    assert pd.read_csv("tree.csv")["topics_left"].tolist() == [3, 2, 1]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "Say what to change"),
        ("--merge 1", "two topics or more"),
        ("--drop 9", "from 0 to 4"),
        ("--drop 1 --split 1", "named twice"),
        ("--topics 6", "from 1 to 5"),
        ("--rename 0 a --rename 1 a", "different strings"),
        ("--names old.csv", "columns topic and name"),
        ("--drop 1 --out run", "never replaces"),
    ],
)
def test_a_bad_change_writes_nothing(trained, monkeypatch, capsys, flags, message):
    monkeypatch.chdir(trained)
    assert main(["refine", "run", *flags.split()]) == 1
    assert message in capsys.readouterr().err and not Path("runs").exists()


def test_init_names_the_new_words_and_topics(trained, tmp_path, capsys):
    flags = ["--init", str(trained / "run"), "--new-topics", "auto", "--half-life", "900", "--effort", "0.05"]
    assert main(["train", str(trained / "new.csv"), "--out", str(tmp_path), *flags]) == 0
    model, out = load(tmp_path, "cpu"), capsys.readouterr().out
    assert f"New words: {model.new_words_[0]}, " in out and f"New topics: {model.topic_names[5]}." in out
    assert json.loads((tmp_path / "model.json").read_text())["added"] == {"words": model.new_words_, "topics": [5]}
    assert main(["train", "--resume", "--out", str(tmp_path)]) == 0 and "nothing to do" in capsys.readouterr().out
    assert main(["train", str(trained / "new.csv"), "--half-life", "9"]) == 1


def test_init_cuts_passages_as_the_first_run_did_and_advises_from_its_own_effort(trained, tmp_path, capsys):
    first, flags = str(tmp_path / "first"), ["--effort", "0.2", "--no-text"]
    assert (
        main(["train", str(trained / "old.csv"), "--out", first, "--topics", "5", "--passage-words", "10", *flags]) == 0
    )
    assert (
        main(["train", str(trained / "old.csv"), "--out", str(tmp_path / "next"), "--init", first, "--effort", "2"])
        == 0
    )
    sizes = [len(pd.read_parquet(tmp_path / name / "embeddings.parquet")) for name in ("first", "next")]
    assert sizes[0] == sizes[1] > 200
    assert load(tmp_path / "next").record.arguments["effort"] == 2


def test_a_default_name_whose_words_have_shifted_is_not_shown_as_a_users(trained, tmp_path, capsys):
    model = load(trained / "run", "cpu")
    for name, is_shown in ("0_once_on_top", False), ("0_mine", True), ("1_once_on_top", True):
        model.topic_names = {0: name}
        model.save(tmp_path)
        assert main(["topics", str(tmp_path)]) == 0
        assert (name in capsys.readouterr().out) == is_shown


def test_init_takes_passages_from_a_store_and_leaves_counted_data_whole(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts, flags = str(trained / "old.csv"), ["--effort", "0.05", "--no-text"]
    assert main(["prepare", texts, "--passage-words", "10", "--out", "cut"]) == 0
    assert main(["prepare", texts, "--out", "whole"]) == 0
    assert main(["train", "cut", "--topics", "5", "--out", "first", *flags]) == 0
    for data, out in (texts, "a"), ("whole", "b"):
        assert main(["train", data, "--init", "first", "--out", out, *flags]) == 0
        assert main(["train", "--resume", "--out", out]) == 0
    first, a, b = (len(pd.read_parquet(f"{out}/embeddings.parquet")) for out in ("first", "a", "b"))
    assert first == a > b == 200
