import argparse

import pandas as pd
import pytest

from torchtopics import InputError, load
from torchtopics.cli import main, options
from torchtopics.cli.config import read_config, write_config


@pytest.fixture
def folder(news, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    news.model.save("run")
    news.frame.to_csv("news.csv", index=False)
    return tmp_path


def test_seed_words_pass_through_flags_and_configs(tmp_path):
    parser, path = argparse.ArgumentParser(), tmp_path / "config.yaml"
    options.add_model_options(parser)
    path.write_text("seed_words:\n  no: [on, '007']\n  economy: tax, interest rates\n")
    parser.set_defaults(**read_config(path, options.add_model_options))
    seeds = [("no", ["on", "007"]), ("economy", ["tax", "interest rates"])]
    assert list(options.new_estimator(parser.parse_args([])).seed_words.items()) == seeds
    write_config(path, parser.parse_args([]))
    assert list(read_config(path, options.add_model_options)["seed_words"].items()) == seeds
    flags = ["--seed-words", "b=x,y", "a=z", "--seed-words", "c=w"]
    assert parser.parse_args(flags).seed_words == {"b": ["x", "y"], "a": ["z"], "c": ["w"]}
    for bad in (["tax"], ["a=x", "a=y"]):
        with pytest.raises(SystemExit):
            parser.parse_args(["--seed-words", *bad])
    for bad in ("[tax, jobs]", "{a: {b: c}}", "{a: [[b]]}"):
        path.write_text(f"seed_words: {bad}")
        with pytest.raises(InputError, match="not valid"):
            read_config(path, options.add_model_options)


def test_shares_writes_its_table_and_replaces_nothing(news, folder, capsys):
    command = ["shares", "run", "news.csv", "--by", "date", "--freq", "month", "--weight", "tokens", "--out", "s.csv"]
    assert main(command) == 0
    assert "Tokens weigh equally" in capsys.readouterr().out
    expected = news.model.topic_shares(news.corpus, "date", "month", weight="tokens")
    assert pd.read_csv("s.csv")["share"].to_numpy() == pytest.approx(expected["share"])
    assert main(command) == 1 and "exists" in capsys.readouterr().err


def test_effects_writes_its_table_and_plot(news, folder, capsys):
    outputs = ["--out", "e.parquet", "--plot", "e.svg", "--topics", "economy", "2"]
    assert main(["effects", "run", "news.csv", "--covariates", "desk", "age", "--reference", "desk=b", *outputs]) == 0
    printed = capsys.readouterr().out
    assert "a - b" in printed and "per unit" in printed and "economy" in (folder / "e.svg").read_text()
    expected = news.model.topic_effects(news.corpus, ["desk", "age"], reference={"desk": "b"})
    assert pd.read_parquet("e.parquet")["p_adjusted"].to_numpy() == pytest.approx(expected["p_adjusted"])


def test_effects_prints_curves_and_joint_tests(news, folder, capsys):
    command = ["effects", "run", "news.csv", "--covariates", "desk * bs(age, df=4)", "--correction", "none"]
    assert main([*command, "--over", "age=30,50", "desk", "--out", "e.csv"]) == 0
    expected = news.model.topic_effects(news.corpus, command[4], over={"age": [30, 50], "desk": None})
    assert pd.read_csv("e.csv")["share"].to_numpy() == pytest.approx(expected["share"])
    printed, tests = capsys.readouterr().out, news.model.topic_effects(news.corpus, command[4], correction="none")
    assert f"{expected['share'][0]:.1%}" in printed and f"{tests['p_joint'].iloc[-1]:#.2g}" in printed
    assert main([*command, "--over", "age", "--contrast", "desk", "--topics", "economy"]) == 0
    assert capsys.readouterr().out.count("b - a") == 5


def test_stability_names_the_topics_that_recur(folder, capsys):
    flags = ["--topics", "4", "--refits", "1", "--effort", "0.3", "--max-df", "1.0", "--seed-words", "wet=rain0,rain1"]
    assert main(["stability", "news.csv", *flags, "--out", "s.csv"]) == 0
    assert "4 recur in every refit" in capsys.readouterr().out and pd.read_csv("s.csv")["name"][0] == "wet"


def test_stability_checks_a_runs_own_topics(folder, capsys):
    assert main(["train", "news.csv", "--topics", "4", "--effort", "0.3", "--max-df", "1.0", "--out", "own"]) == 0
    assert main(["stability", "own", "--refits", "1", "--out", "own.csv"]) == 0
    assert "Of the 4 topics of own, 4 recur" in capsys.readouterr().out
    assert pd.read_csv("own.csv")["name"].tolist() == load("own").topic_names
    assert main(["stability", "own", "--topics", "5"]) == 1 and "Leave out --topics" in capsys.readouterr().err
