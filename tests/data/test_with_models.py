"""What a model makes of its data's facts: genes, copies, item ids, private columns and the layout."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from torchtopics import LDA, Corpus, InputError, load
from torchtopics.cli import main

THEMES = "garden soil seed bloom root water", "engine brake wheel fuel gear road", "flour oven sugar butter dough crust"
TEXTS = [" ".join(np.random.default_rng(i).choice(THEMES[i % 3].split(), 9)) for i in range(60)]
QUICK = {"effort": 0.1, "random_state": 0}


def test_topics_of_cells_go_by_their_markers(tmp_path):
    genes = ["MALAT1", "RPS27", "Rpl13a", "MT-CO1", "ACTB", "CD3D", "CD3E", "IL7R", "CD79A", "MS4A1", "CD74"]
    rates = np.array([[40, 50, 30, 20, 20, 9, 8, 7, 0, 0, 0], [70, 20, 30, 20, 20, 0, 0, 0, 9, 8, 7]])
    counts = np.random.default_rng(0).poisson(rates.repeat(100, 0) * 5)
    LDA(2, **QUICK).fit(replace(Corpus.from_counts(counts, genes), item_kind="genes")).save(tmp_path)
    model = load(tmp_path)
    assert sorted(map(set, model.top_words(3)), key=min) == [{"CD3D", "CD3E", "IL7R"}, {"CD74", "CD79A", "MS4A1"}]
    assert all("CD" in name for name in model.topic_names) and "MALAT1" in model.top_words(3, "probability")[0]


def test_copies_are_trained_on_once_and_all_embedded(tmp_path):
    texts = TEXTS + TEXTS[:1] * 300
    LDA(3, deduplicate=True, validation_docs=0, **QUICK).fit(texts).save(tmp_path)
    model = load(tmp_path)
    np.testing.assert_allclose(model.token_shares_, 1 / 3, atol=0.04)
    assert model.deduplicate and len(model.transform(texts)) == 360
    assert model.top_documents(int(model.transform(texts[:1]).argmax()), texts, 30)["row"].max() < 60


def test_item_ids_keep_their_type():
    table = pd.DataFrame({"user": np.arange(300) % 60, "item": np.arange(300) % 13 + 100, "count": 1})
    assert LDA(2, **QUICK).fit(table).recommend(table, n=2)["item"].between(100, 112).all()


@pytest.mark.parametrize(
    ("flags", "shown"), [([], []), (["--by", "desk"], ["desk"]), (["--log-columns", "mail"], ["mail"])]
)
def test_only_ids_and_named_columns_reach_the_projector(flags, shown, tmp_path):
    columns = {
        "id": range(60),
        "text": TEXTS,
        "mail": [f"p{i}@example.org" for i in range(60)],
        "desk": list("ab") * 30,
    }
    pd.DataFrame(columns).to_csv(tmp_path / "a.csv", index=False)
    run = tmp_path / "run"
    assert main(["train", str(tmp_path / "a.csv"), "--topics", "3", "--effort", "0.02", "--out", str(run), *flags]) == 0
    (labels,) = run.rglob("metadata.tsv")
    assert labels.read_text().splitlines()[0].split("\t") == ["largest topic", "id", *shown]


def test_an_unknown_column_for_the_projector_is_refused():
    with pytest.raises(InputError, match="log_columns"):
        LDA(3, log_columns=["nothing"]).fit(TEXTS)


def test_a_runs_layout_serves_its_own_data_and_no_other(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.csv").write_text("Survey of 2024\n\nid;text\n" + "".join(f"{i};{text}\n" for i, text in enumerate(TEXTS)))
    Path("b.csv").write_text("id,text\n" + "".join(f"{i},{text}\n" for i, text in enumerate(TEXTS)))
    assert main(["train", "a.csv", "--topics", "3", "--effort", "0.02", "--out", "a"]) == 0
    layout = yaml.safe_load(Path("a/config.yaml").read_text())["layout"]
    assert (layout["separator"], layout["first_line"], layout["text_column"]) == (";", 3, "text")
    assert main(["train", "--config", "a/config.yaml", "--out", "again"]) == 0
    assert main(["train", "b.csv", "--config", "a/config.yaml", "--out", "b"]) == 0
    assert load("a").fingerprint_ == load("again").fingerprint_ == load("b").fingerprint_
