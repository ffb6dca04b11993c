import json

import numpy as np
import pandas as pd
import pytest

from torchtopics import LDA, load
from torchtopics.cli import main


@pytest.fixture(scope="module")
def run(stories, tmp_path_factory):
    folder = tmp_path_factory.mktemp("embedding")
    stories.frame.to_csv(folder / "stories.csv", index=False)
    flags = ["--model", "embedding", "--dimensions", "4", "--effort", "0.3", "--max-df", "1.0", "--out"]
    assert main(["train", str(folder / "stories.csv"), *flags, str(folder / "run")]) == 0
    return folder / "run"


def test_the_run_holds_the_model_and_its_vectors(run, stories, tmp_path):
    expected = stories.model.transform(stories.frame)
    np.testing.assert_array_equal(load(run).transform(stories.frame), expected)
    np.testing.assert_array_equal(pd.read_parquet(run / "embeddings.parquet").filter(like="embedding"), expected)
    assert main(["embed", str(run), str(run.parent / "stories.csv"), "--out", str(tmp_path / "new.npy")]) == 0
    np.testing.assert_array_equal(np.load(tmp_path / "new.npy"), expected)
    assert any(run.glob("events.out.*")) and any(run.rglob("tensors.tsv"))


def test_a_finished_run_is_never_replaced(run, capsys):
    assert main(["train", "--resume", "--out", str(run)]) == 0
    assert "nothing to do" in capsys.readouterr().out
    assert main(["train", "--resume", "--out", str(run), "--effort", "2"]) == 1
    assert "effort is 2.0, but was 0.3" in capsys.readouterr().err


def test_similar_serves_both_kinds_of_model(run, stories, tmp_path, capsys):
    assert main(["similar", str(run), "--query", "The jury", "--top", "3", "--out", str(tmp_path / "near.csv")]) == 0
    assert pd.read_csv(tmp_path / "near.csv")["theme"].tolist() == ["court"] * 3
    model = LDA(3, effort=0.05, max_df=1.0).fit(stories.frame)
    model.save(tmp_path / "lda")
    assert main(["similar", str(tmp_path / "lda"), str(run.parent / "stories.csv"), "--row", "4"]) == 0
    assert model.similar(4, stories.frame)["text"][0] in capsys.readouterr().out


@pytest.mark.parametrize(
    ("command", "message"),
    [
        *((f"{name} RUN", "holds an embedding") for name in ("topics", "evaluate", "report", "intervals")),
        ("shares RUN --by theme", "holds an embedding"),
        ("train DATA --init RUN", "holds an embedding"),
        ("train DATA --model embedding --topics 5", "--dimensions"),
        ("train DATA --model embedding --dimensions 0", "--dimensions must be"),
        ("train DATA --model embedding --doc-topic-prior 1", "does not apply"),
        ("train DATA --dimensions 5", "is for --model embedding"),
        ("embed RUN DATA --refine --out new.npy", "nothing to refine"),
    ],
)
def test_what_needs_topics_is_refused(run, command, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    places = {"RUN": str(run), "DATA": str(run.parent / "stories.csv")}
    assert main([places.get(word, word) for word in command.split()]) == 1
    assert message in capsys.readouterr().err and not any(tmp_path.iterdir())


def test_evaluate_takes_held_out_items(planted, tmp_path, capsys):
    cells = planted(n_docs=60, length=25).counts.tocoo()
    plays = pd.DataFrame({"user": cells.row + 100, "item": cells.col, "count": 1})
    history, later = plays[plays.index % 4 > 0], plays[::4]
    model = LDA(5, effort=0.05, random_state=0).fit(history)
    model.save(tmp_path)
    for name, table in ("history", history), ("later", later):
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    files = str(tmp_path / "history.csv"), "--held-out", str(tmp_path / "later.csv")
    assert main(["evaluate", str(tmp_path), *files, "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == pytest.approx(model.evaluate(history, held_out=later))
