import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import torchtopics
from torchtopics import InputError
from torchtopics.cli import main
from torchtopics.data import as_corpus
from torchtopics.estimators.comparing import compare
from torchtopics.evaluation.selection import split


def test_the_table_holds_each_models_own_figures(labelled):
    table = compare(labelled.counts, 4, labelled.labels, effort=0.1, n_super_topics=2)
    train, test = split(as_corpus(labelled.counts))
    assert table.index.tolist() == list(torchtopics.MODELS)
    assert (table["parameters"] - 4 * 59).tolist() == [4, 8, 3, 3, 3 * len(train), 2 * 4 + 2]
    once, twice = (torchtopics.PLSA(4, effort=x, random_state=0).fit(train).perplexity(test) for x in (0.1, 0.2))
    assert table.loc["plsa", ["perplexity", "doubled"]].tolist() == pytest.approx([once, twice / once - 1])
    assert table.loc["naive-bayes", ["steps", "doubled", "converged"]].tolist() == [1, 0, True]
    assert table["perplexity"]["lda"] < table["perplexity"]["unigram-mixture"]


def test_a_fit_that_was_cut_short_has_not_converged(planted):
    table = compare(planted(n_words=1000, n_topics=20, length=30, prior=0.1).counts, 20, models=["lda"], effort=0.002)
    assert not table["converged"].item()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"models": ["naive-bayes"]}, "needs labels"),
        ({"models": ["lsa"]}, "some of these"),
        ({"models": ["lda"], "n_super_topics": 2}, "applies to none"),
        ({"labels": [1, 2]}, "2 labels for 200"),
    ],
)
def test_bad_arguments_are_refused(labelled, arguments, message):
    with pytest.raises(InputError, match=message):
        compare(labelled.counts, 4, **arguments)


def test_the_command(labelled, tmp_path, capsys):
    words = np.array([f"w{a}{b}" for a in "qxzjkv" for b in "bcdfghlmnp"])
    texts = [" ".join(np.repeat(words, row)) for row in labelled.counts.toarray()]
    data, out = tmp_path / "data.csv", tmp_path / "table.csv"
    pd.DataFrame({"text": texts, "desk": labelled.labels}).to_csv(data, index=False)
    command = ["compare", str(data), "--topics", "4", "--effort", "0.03"]

    assert main([*command, "--out", str(out)]) == 0
    printed = capsys.readouterr()
    assert "Naive Bayes is left out" in printed.err
    table = pd.read_csv(out, index_col="model")
    assert len(table) == 5
    for name, perplexity in table["perplexity"].items():
        assert any(line.startswith(name) and line.endswith(f"{perplexity:,.1f}") for line in printed.out.splitlines())

    assert main([*command, "--label-column", "desk", "--models", "naive-bayes"]) == 0
    assert "Best prediction: naive-bayes" in capsys.readouterr().out
    for flags, message in (["--out", str(out)], "exists"), (["--label-column", "topic"], "no column"):
        assert main([*command, *flags]) == 1
        assert message in capsys.readouterr().err


def test_the_example_measures_recovery(tmp_path):
    example, rng = runpy.run_path(str(Path(__file__).parents[2] / "examples/six_models.py")), np.random.default_rng(0)
    corpus = example["Planted"].draw(rng.dirichlet(np.full(144, 0.2), 10), 150, rng)
    exact = example["recovery"](corpus.topics[::-1], corpus.scores[:, ::-1], corpus)
    assert [exact["topic distance"], exact["document correlation"]] == pytest.approx([0, 1])
    models = (example["fit"](name, corpus, 0) for name in ("lda", "naive-bayes"))
    lda, bayes = (example["recovery"](model.components_, model.transform(corpus.counts), corpus) for model in models)
    assert lda["topic distance"] < 0.35 < bayes["topic distance"] < 0.6
