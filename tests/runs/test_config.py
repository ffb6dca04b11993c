"""Configs, and the flags that come from a dataclass's annotations."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest
import yaml

from torchtopics import InputError, load
from torchtopics.cli import flags, main
from torchtopics.cli.commands.train import add_arguments
from torchtopics.cli.config import read_config, write_config

# As version 0.1.0 wrote it.
RELEASED = """\
data: /data/answers.csv
checkpoint_seconds: 60
model: lda
seed: 0
device: auto
effort: 0.1
weighting: log
doc_topic_prior:
- 1.0e-05
seed_words:
  'no':
  - jobs
  - taxes
  the law:
  - illegal
  - border control
seed_strength: 2.0
topics: 4
validation_docs: 10
no_text: true
by:
- treatment
text_column: open.ended.response
encoding: utf-8
language: 'no'
stop_words:
- '007'
- 'null'
- people
- think
- --
- '[x]'
- a,b
- 'no'
keep_words:
- US
min_df: 2
max_df: 1.0
max_words: 500
"""


@dataclass
class Options:
    header: bool | None = None
    """Whether 100% of the first line is names."""
    lemmas: bool = False
    skip_rows: int | None = None
    limit: int | float | None = None
    separator: str | None = None
    words: Sequence[str] | None = None
    phrases: bool | Sequence[str] | None = None
    tokenizer: Callable[[str], list[str]] | None = None


def add_options(parser):
    flags.add_fields(parser.add_argument_group("options"), Options)
    return parser


@pytest.fixture(autouse=True)
def path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("list.txt").write_bytes("\ufeffnew york \r\n\r\nparis\r\n".encode())
    return Path("config.yaml")


@pytest.mark.parametrize(
    ("argv", "expected"),
    [
        ([], {}),
        (["--header", "--no-lemmas"], {"header": True, "lemmas": False}),
        (["--skip-rows", "010", "--limit", "1"], {"skip_rows": 10, "limit": 1}),
        (["--limit", "1.0"], {"limit": 1.0}),
        *[(["--separator", text], {"separator": text}) for text in ("\t", " ", "", ",", "~", "null", "=", "[a]")],
        (["--words", "true", "white house", "list.txt"], {"words": ["true", "white house", "new", "york", "paris"]}),
        (["--phrases"], {"phrases": True}),
        (["--no-phrases"], {"phrases": False}),
        (["--phrases", "no"], {"phrases": ["no"]}),
        (["--phrases", "white house", "list.txt"], {"phrases": ["white house", "new york", "paris"]}),
    ],
)
def test_annotations_give_flags_whose_values_survive_a_config(path, argv, expected):
    arguments = add_options(argparse.ArgumentParser()).parse_args(argv)
    assert repr({name: value for name, value in vars(arguments).items() if value is not None}) == repr(expected)
    write_config(path, arguments)
    assert repr(read_config(path, add_options)) == repr(expected)


def test_docstrings_are_help_and_a_function_has_no_flag():
    text = add_options(argparse.ArgumentParser()).format_help()
    assert "100% of the first line" in text and "tokenizer" not in text


def test_flags_override_switches_and_lists(path):
    path.write_text("header: false\nphrases: [a b]\nwords: list.txt\nlemmas: true")
    parser = add_options(argparse.ArgumentParser())
    parser.set_defaults(**read_config(path, add_options))
    found = parser.parse_args(["--header", "--no-phrases", "--words", "x"])
    assert (found.header, found.phrases, found.words, found.lemmas) == (True, False, ["x"], True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# nothing", {}),
        ("topics:\nsheet: null\nby: ~", {}),
        ("language: no\nid-column: 007\nseed: 007", {"language": "no", "id_column": "007", "seed": 7}),
        ("by: a, b\ndoc-topic-prior: 1e-3", {"by": ["a, b"], "doc_topic_prior": [0.001]}),
        ("keep_words: [-x, --, '[a]', null]", {"keep_words": ["-x", "--", "[a]", "null"]}),
        ("super-topics: 2", {"n_super_topics": 2}),
        (
            "n_super_topics: 2\ncheckpoint_seconds: .inf",
            {"n_super_topics": 2, "checkpoint_seconds": float("inf"), "word_rules": 1},
        ),
        ("seed_words: a=b,c", {"seed_words": {"a": ["b", "c"]}}),
        ("data: [a.csv]", {"data": "a.csv"}),
        ("data: [a.csv, '-']", {"data": ["a.csv", "-"]}),
        ("data: ''", {"data": ""}),
    ],
)
def test_a_config_is_read_as_written(path, text, expected):
    path.write_text(text)
    assert read_config(path, add_arguments) == expected


@pytest.mark.parametrize(
    "text",
    ["topics: 1.5", "topics: [1, a]", "model: lad", "no_text: 2", "out: [a, b]", "by: {a: b}", "data: []", "seed: []"],
)
def test_a_bad_value_names_the_file_and_the_key(path, text):
    path.write_text(text)
    with pytest.raises(InputError, match=f"config.yaml has {text.split(':')[0]}: .* not valid"):
        read_config(path, add_arguments)


def test_a_released_config_serves_every_command(train, path, capsys):
    Path("copied.yaml").write_text(RELEASED)
    assert read_config(Path("copied.yaml"), add_arguments) == yaml.safe_load(RELEASED)
    path = Path("config.yaml")
    texts = ["jobs taxes wages people", "illegal border control fence"] * 20
    pd.DataFrame({"open.ended.response": texts, "treatment": ["a", "b"] * 20}).to_csv("answers.csv", index=False)
    released = RELEASED.replace("/data/answers.csv", str(Path("answers.csv").absolute()))
    path.write_text(released)
    assert train("--config", path, "--out", "run").status == 0
    assert load("run").topic_names[:2] == ["no", "the law"] and "people" not in load("run").vocabulary_
    written, old = yaml.safe_load(Path("run/config.yaml").read_text()), yaml.safe_load(released)
    assert written.pop("layout")["format"] == "csv"
    assert written == old | {"version": 2, "word_rules": 1, "effort": pytest.approx(old["effort"] / 5)}
    Path("run/config.yaml").write_text(released)
    assert "nothing to do" in train("--resume", "--out", "run").out
    assert main(["report", "run"]) == main(["evaluate", "run"]) == 0
    assert "LDA with 4 topics on log" in capsys.readouterr().out
