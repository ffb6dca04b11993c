"""DATA as one source or several, and users' text on the terminal."""

import os
import shutil
from pathlib import Path
from unittest.mock import Mock

import pytest
import yaml

from torchtopics import Corpus, InputError
from torchtopics.cli import main, sources

COMMANDS = [
    *["train", "prepare --out store", "select", "stability", "compare", "embed RUN --out e.csv"],
    *["evaluate RUN", "report RUN", "intervals RUN", "shares RUN --by x", "effects RUN --by x"],
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "news[1]").mkdir()
    monkeypatch.chdir(tmp_path / "news[1]")
    return Path.cwd()


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("given", [[""], ["-"], ["/a.csv"], ["/a.csv", "-", "/b/*.csv"]])
def test_every_command_hands_its_sources_to_the_reader(unbroken, monkeypatch, capsys, command, given):
    reader = Mock(side_effect=InputError("read"))
    for name in ("Corpus.read", "lexicon.Lexicon.load", "prepare"):
        monkeypatch.setattr(f"torchtopics.data.{name}", reader)
    name, *rest = [str(unbroken) if word == "RUN" else word for word in command.split()]
    place = int("RUN" in command)
    assert main([name, *rest[:place], *given, *rest[place:]]) == 1
    assert reader.call_args.args[0] == (given if len(given) > 1 else given[0])
    assert capsys.readouterr().err == "error: read\n"


def test_a_run_records_its_sources_and_finds_them_again(train, flags, data, folder, monkeypatch, capsys):
    reader = Mock(return_value=Corpus.read(data))
    monkeypatch.setattr("torchtopics.data.Corpus.read", reader)
    monkeypatch.setattr("torchtopics.data.lexicon.Lexicon.load", reader)
    expected = [str(shutil.copy(data, Path.cwd() / name)) for name in ("a.npz", "b.npz")]
    assert train("a.npz", "b.npz", *flags[1:]).status == 0
    assert yaml.safe_load(Path("runs/a-lda-k4/config.yaml").read_text())["data"] == expected
    assert "nothing to do" in train("--resume", "--out", "runs/a-lda-k4").out
    assert main(["evaluate", "runs/a-lda-k4"]) == 0
    assert [call.args[0] for call in reader.call_args_list] == [expected] * 3
    Path("b.npz").unlink()
    assert main(["evaluate", "runs/a-lda-k4"]) == 1 and "no longer there" in capsys.readouterr().err


def test_only_files_folders_and_matching_globs_can_be_read_again(folder, monkeypatch):
    Path("a[1].csv").touch()
    assert sources.absolute(["-", "/dev/stdin", "", "a[1].csv"]) == ["-", "/dev/stdin", "", str(folder / "a[1].csv")]
    there, absent = sources.absolute(["a[1].csv", "*.csv", "."]), sources.absolute(["a[1].csv", "*.tsv"])
    monkeypatch.chdir(folder.parent)
    Path("-").touch()
    assert sources.can_read_again(there)
    assert not any(map(sources.can_read_again, [absent, "", "-", "/dev/stdin", "/dev/fd/1"]))
    if hasattr(os, "mkfifo"):
        os.mkfifo("pipe")
        assert not sources.can_read_again("pipe")


def test_short_names_and_stores():
    names = [sources.short_name(data) for data in ("a.csv.gz", ["b.csv", "c.csv"], "-", "mail/**/*.eml", ".")]
    assert names == ["a", "b", "stdin", "mail", "news[1]"]
    Path("store.json").touch()
    assert [sources.is_store(data) for data in (".", "", [".", "."])] == [True, False, False]


@pytest.mark.skipif(os.name == "nt", reason="file names cannot hold control codes")
def test_control_codes_are_shown_in_results_and_errors(data, capsys):
    name = "海\x1b[2J\r\x9b\u202e"
    assert main(["prepare", str(data), "--out", name]) == 0
    assert main(["prepare", f"{name}.csv", "--out", "store"]) == 1
    with pytest.raises(SystemExit):
        main(["topics", "run", name])
    out, err = capsys.readouterr()
    assert [text.count(r"海\x1b[2J\r\x9b\u202e") for text in (out, err)] == [1, 2]
    assert (out + err).replace("\n", "").isprintable()
