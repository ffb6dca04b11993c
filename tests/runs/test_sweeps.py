"""Configs that list several values."""

from pathlib import Path

import pandas as pd
import pytest
from tensorboard.backend.event_processing.event_multiplexer import EventMultiplexer

from torchtopics import load
from torchtopics.cli.commands.train import add_arguments
from torchtopics.cli.config import Alternatives, read_config


def test_only_lists_that_meant_nothing_else_are_alternatives(tmp_path):
    lines = "by: [a, b]", "doc_topic_prior: [1, 2]", "topic_word_prior: [[1], [2]]", "seed: [3]", "lemmas: [null, true]"
    (tmp_path / "a.yaml").write_text("\n".join([*lines, "topics: [4, auto, 04]"]))
    settings = read_config(tmp_path / "a.yaml", add_arguments)
    swept = {name: settings.pop(name) for name, value in list(settings.items()) if isinstance(value, Alternatives)}
    assert swept == {"topic_word_prior": [[1], [2]], "lemmas": [None, True], "topics": [4, "auto"]}
    assert settings == {"by": ["a", "b"], "doc_topic_prior": [1, 2], "seed": 3}


def test_each_value_gets_a_run_and_a_flag_overrides_a_list(train, data, contents):
    Path("a.yaml").write_text("topics: [2, 3]\nseed: [1, 2]\neffort: 0.02\ndevice: cpu")
    assert "tensorboard --logdir out\n" in train(data, "--config", "a.yaml", "--seed", 5, "--out", "out").out
    table = pd.read_csv("out/runs.csv")
    assert sorted(EventMultiplexer().AddRunsFromDirectory("out").Runs()) == ["topics=2", "topics=3"] == [*table["run"]]
    for name, n_topics, _, elbo in table.itertuples(index=False):
        model = load(Path("out", name))
        assert (model.n_topics, model.random_state) == (n_topics, 5)
        assert model.record.history[-1]["elbo/train"] == pytest.approx(elbo)
    before = contents("out/topics=2")
    assert "holds runs already" in train(data, "--config", "a.yaml", "--out", "out").err
    assert train("--resume", "--out", "out").out.count("nothing to do") == 2
    assert contents("out/topics=2") == before


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"topics: {[*range(2, 13)]}\nseed: {[*range(10)]}", "110 runs, and the limit is 100"),
        ("seed: [1, 2]\ndata: '-'", "not standard input"),
        ("seed: [1, 2]\nout: .", "not an empty folder"),
        ("checkpoint_seconds: [-1, 2]", "0 or more"),
    ],
)
def test_a_refused_sweep_leaves_nothing(train, text, message, contents):
    Path("a.yaml").write_text(text)
    assert message in train("--config", "a.yaml").err
    assert list(contents(".")) == [Path("a.yaml")]
