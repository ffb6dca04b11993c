"""The command `topics` reads a model without torch, and must say what the loaded model would."""

from pathlib import Path

import numpy as np
import pytest
import scipy.stats
from sklearn.base import clone

from torchtopics import LDA, load, storage
from torchtopics.cli import main
from torchtopics.cli.commands.topics import print_topics
from torchtopics.cli.saved_topics import read_topics
from torchtopics.evaluation import words

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def check(capsys):
    def same_as_loaded(folder):
        model, saved = load(folder, "cpu"), read_topics(folder)
        np.testing.assert_allclose(saved.token_shares, model.token_shares_, rtol=1e-4)
        np.testing.assert_array_equal(saved.components, model.components_)
        print_topics(model)
        expected = capsys.readouterr().out
        assert main(["topics", str(folder)]) == 0 and capsys.readouterr().out == expected
        return expected

    return same_as_loaded


@pytest.fixture
def edited(unbroken, tmp_path):
    def write(change):
        record, tensors = storage.read_model(unbroken)
        change(record, tensors)
        storage.write_model(tmp_path, record, tensors)
        return tmp_path

    return write


def test_every_model_prints_as_it_does_when_loaded(every_model, corpus, check, tmp_path):
    for name, (model, labels) in every_model.items():
        fitted = clone(model).fit(corpus.counts, labels)
        fitted.save(tmp_path / name)
        printed = check(tmp_path / name)
        if name == "Pachinko":
            groups = fitted.super_topics().groupby("super_topic")["topic"]
            lines = printed.partition("super-topic")[2].splitlines()[1:]
            assert [line[20:] for line in lines] == [", ".join(map(str, topics)) for _, topics in groups]


@pytest.mark.parametrize("kind", ["lda", "gamma-poisson"])
def test_the_first_format_prints_as_it_does_when_loaded(kind, check):
    assert check(FIXTURES / "model-v1" / kind).startswith("topic  tokens  words\n")


def test_genes_go_by_how_distinctive_they_are(edited, check, unbroken):
    leading = load(unbroken).components_.argmax(1)
    genes = [f"MT-{v}" if v in leading else f"G{v}" for v in range(120)]
    folder = edited(lambda record, _: record["lexicon"].update(vocabulary=genes, item_kind="genes"))
    assert "MT-" not in check(folder) and "MT-" in str(words.top_words(read_topics(folder), by="probability"))


def test_a_name_of_tied_words_in_another_order_is_still_the_default(tmp_path):
    model = LDA(1, effort=0.02, validation_docs=0, random_state=0).fit(
        [["a", "b_c", "b", "d"], ["x"], ["y"]] * 6 + [["a", "b_c", "b"]] * 6
    )
    model.record.module.topics.table.round_(decimals=2)  # a fit leaves equal counts apart in their last bits
    for name, is_default in ("0_b_c_a_b", True), ("0_b_b_c_a", True), ("0_a_b_d", False), ("0_a_b", False):
        model.topic_names = [name]
        model.save(tmp_path)
        assert (read_topics(tmp_path).default_names == [name]) == is_default


@pytest.mark.parametrize(
    "change",
    [
        lambda record, tensors: record.update(model="load"),
        lambda record, tensors: record.update(topic_names=["one"]),
        lambda record, tensors: record["lexicon"].update(vocabulary=["one"]),
        lambda record, tensors: tensors["topics.table"].fill_(np.nan),
        lambda record, tensors: tensors.pop("topics.totals"),
    ],
)
def test_a_model_that_does_not_hold_together_is_refused(edited, change, capsys):
    assert main(["topics", str(edited(change))]) == 1 and "model.json" in capsys.readouterr().err


def test_frex_ranks_ties_at_their_mean():
    values = np.random.default_rng(0).integers(9, size=40).astype(np.float32)
    np.testing.assert_allclose(words._quantiles(values), scipy.stats.rankdata(values) / 40, rtol=1e-6)
