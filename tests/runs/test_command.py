"""train, embed and prepare as a user runs them."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import yaml

from torchtopics import LDA, load
from torchtopics.cli import main

ROOT = Path(__file__).parents[2]
QUICK = ["--effort", "0.04", "--device", "cpu"]


def test_a_run_holds_its_model_config_checkpoint_curves_and_embeddings(unbroken, corpus):
    model = load(unbroken, "cpu")
    assert corpus.match(model.components_)[1].max() < 0.1
    assert (unbroken / "checkpoint.safetensors").is_file()
    assert list(unbroken.glob("events.out.tfevents.*"))
    table = pd.read_parquet(unbroken / "embeddings.parquet")
    assert len(model.validation_rows_) == 0 and model.history_["perplexity/validation"].notna().all()
    np.testing.assert_array_equal(table[model.topic_names], model.transform(corpus.counts))


def test_the_resolved_config_repeats_the_run(train, unbroken):
    ran = train("--config", unbroken / "config.yaml", "--out", "again")
    assert ran.status == 0
    assert "again/embeddings.parquet" in ran.out and "tensorboard --logdir again" in ran.out
    assert "48/48" in ran.err
    np.testing.assert_array_equal(load("again").components_, load(unbroken).components_)


@pytest.mark.parametrize("config", sorted((ROOT / "configs").glob("*.yaml")), ids=lambda path: path.name)
def test_flags_override_each_shipped_config_wherever_they_stand(train, data, config):
    assert train(data, "--topics", 3, "--config", config, *QUICK, "--out", "run").status == 0
    resolved = yaml.safe_load(Path("run/config.yaml").read_text())
    written = {key.replace("-", "_"): value for key, value in yaml.safe_load(config.read_text()).items()}
    assert resolved.items() >= (written | {"topics": 3, "effort": 0.04, "device": "cpu"}).items()
    assert len(load("run").components_) == 3


def test_each_run_gets_a_new_folder(train, data):
    for _ in range(2):
        assert train(data, "--topics", 2, *QUICK).status == 0
    assert sorted(path.name for path in Path("runs").iterdir()) == ["planted-lda-k2", "planted-lda-k2-2"]


@pytest.mark.parametrize("resume", [[], ["--resume"]])
def test_a_folder_of_other_things_is_never_written_to(train, flags, unbroken, contents, resume):
    load(unbroken).save("model")
    Path("notes").mkdir()
    Path("notes/todo.txt").write_text("keep")
    before = contents(".")
    for out in ("model", "notes", "notes/todo.txt"):
        ran = train(*flags, "--out", out, *resume)
        assert ran.status == 1 and out in ran.err
    assert contents(".") == before


def test_a_finished_run_is_left_alone(train, flags, unbroken, contents):
    before = contents(unbroken)
    refused, resumed = train(*flags, "--out", unbroken), train("--resume", "--out", unbroken)
    assert refused.status == 1 and "--resume" in refused.err
    assert resumed.status == 0 and "nothing to do" in resumed.out
    assert "n_topics is 5, but was 4" in train("--resume", "--out", unbroken, "--topics", 5).err
    assert "does not exist" in train("other.npz", "--resume", "--out", unbroken).err
    assert contents(unbroken) == before


@pytest.mark.parametrize("out", [[], ["--out", "a/b/run"]])
@pytest.mark.parametrize(
    ("argv", "message"),
    [
        ("missing.csv", "does not exist"),
        ("fractions.npz", "TF-IDF"),
        ("DATA --topics 0", "n_topics must be"),
        ("DATA --effort 0", "effort must be"),
        ("DATA --seed -1", "random_state must be"),
        ("DATA --device cuda:99", "cuda:99"),
        ("DATA --doc-topic-prior 1 2", "doc_topic_prior must be"),
        ("DATA --doc-topic-rate 1", "does not apply"),
        ("DATA --validation-docs 400", "validation_docs must be"),
        ("DATA --checkpoint-seconds -1", "0 or more"),
        ("DATA --label-column id", "takes no labels"),
        ("DATA --model naive-bayes", "--label-column"),
        ("DATA --init nowhere", "holds no model.json"),
        ("DATA --config misspelt.yaml", "Did you mean 'topics'"),
        ("DATA --config wrong.yaml", "topics: 'many'"),
        ("DATA --config missing.yaml", "missing.yaml"),
    ],
)
def test_bad_input_gets_a_message_and_leaves_no_folder(train, corpus, data, argv, message, out):
    scipy.sparse.save_npz("fractions.npz", corpus.counts / 7, compressed=False)
    Path("misspelt.yaml").write_text("topcis: 5")
    Path("wrong.yaml").write_text("topics: many")
    ran = train(*[data if word == "DATA" else word for word in argv.split()], *out)
    assert ran.status == 1 and message in ran.err
    assert not list(Path().glob("runs/*")) and not Path("a").exists()


def test_resume_needs_out(train, data):
    assert "--resume needs --out" in train(data, "--resume").err


def test_init_adds_documents_to_a_copy(train, tmp_path, contents):
    rng = np.random.default_rng(0)
    themes = [["goal", "match", "team", "coach"], ["bank", "loan", "rate", "share"]]
    texts = [" ".join(rng.choice(themes[row % 2], 12)) for row in range(40)]
    old = LDA(2, effort=0.1, random_state=0, max_df=1.0, device="cpu").fit(texts)
    old.topic_names = ["first", "second"]
    old.save("old")
    before = contents("old")
    pd.DataFrame({"text": [f"{text} zebra" for text in texts[:10]]}).to_csv("new.csv", index=False)

    ran = train("new.csv", "--init", "old", "--no-new-words", "--out", "new", *QUICK)
    assert ran.status == 0 and "10 of 130 tokens" in ran.err
    assert load("new").topic_names == ["first", "second"]
    np.testing.assert_allclose(load("new").components_, old.components_, atol=0.05)
    assert contents("old") == before
    assert "nothing to do" in train("--resume", "--out", "new").out
    assert "has topics 2" in train("new.csv", "--init", "old", "--topics", 3).err
    assert "has model lda" in train("new.csv", "--init", "old", "--model", "gamma-poisson").err


def test_a_store_is_prepared_trained_on_and_embedded(train, data, flags, unbroken, corpus, monkeypatch):
    monkeypatch.setattr("torchtopics.inference.documents._CHUNK", 1000)
    assert main(["prepare", str(data), "--out", "store"]) == 0
    assert train("store", *flags[1:], "--out", "run").status == 0
    np.testing.assert_array_equal(load("run").components_, load(unbroken).components_)
    assert main(["embed", "run", "store", "--out", "values.npy"]) == 0
    np.testing.assert_allclose(np.load("values.npy"), load("run").transform(corpus.counts), atol=1e-6)
    assert main(["embed", "run", "store", "--out", "values.npy"]) == 1


def test_the_script_runs_outside_the_checkout(tmp_path):
    shutil.copy(ROOT / "train.py", tmp_path)
    ran = subprocess.run([sys.executable, "train.py", "--help"], cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0 and "--resume" in ran.stdout


def test_stop_words_come_from_a_file_and_notes_are_said_once(train):
    Path("fruit.csv").write_text("text,shop,aisle\n" + "apple pear plum,a,c\nfig lime plum,b,d\n" * 5 + ",a,c\n")
    Path("stop.txt").write_text("pear\nplum\n")
    argv = ["fruit.csv", "--topics", "2", "--by", "shop", "aisle", *QUICK]
    ran = train(*argv, "--stop-words", "fig", "stop.txt", "--out", "run")
    assert list(load("run").vocabulary_) == ["apple", "lime"]
    assert yaml.safe_load(Path("run/config.yaml").read_text())["stop_words"] == ["fig", "pear", "plum"]
    assert ran.err.count("Left out 1 of 11") == 1
    assert "absent.txt cannot be read" in train(*argv, "--stop-words", "absent.txt").err
    assert "holds a model, not documents" in train("run").err


def test_new_files_have_the_id_column_of_the_run_if_they_can(train):
    rows = "".join(f"k{i},{'apple pear plum' if i % 2 else 'fig lime plum'}\n" for i in range(10))
    for name, header in {"old": "key", "new": "key", "other": "code"}.items():
        Path(f"{name}.csv").write_text(f"{header},text\n{rows}")
    train("old.csv", "--id-column", "key", "--topics", "2", *QUICK, "--out", "run")
    for number, (given, columns) in enumerate(
        {"new.csv": ["key"], "other.csv": ["id", "code"], "new.csv --id-column none": ["id", "key"]}.items()
    ):
        assert main(["embed", "run", *given.split(), "--out", f"{number}.csv"]) == 0
        assert list(pd.read_csv(f"{number}.csv").columns[:-2]) == columns
    assert load("run").cluster(pd.read_csv("new.csv")).columns[0] == "key"


def test_a_formula_without_quotes_gets_a_hint(capsys):
    with pytest.raises(SystemExit):
        main(["train", "news.csv", "--prevalence", "party", "+", "year"])
    assert "unrecognized arguments: + year. A value with spaces needs quotes" in capsys.readouterr().err
    with pytest.raises(SystemExit):
        main(["topics", "run", ""])


def test_data_that_a_list_flag_swallowed_does_not_start_the_demo(train, data):
    assert "Put DATA before the flags" in train("--stop-words", "fig", data).err
