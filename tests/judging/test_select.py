import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from torchtopics import LDA, Corpus, InputError
from torchtopics.cli import main
from torchtopics.evaluation.selection import search, split_rows


@pytest.mark.parametrize(("true", "sizes"), [(10, [5, 7, 10, 14, 20]), (40, [20, 30, 40, 52, 80])])
def test_the_planted_number_is_found(planted, true, sizes):
    model = LDA(random_state=0, effort=0.5)
    selection = model.select(planted(1200, 600, true, prior=0.08).counts, sizes)
    assert selection.recommended == true
    assert list(selection.table) == ["n_topics", "perplexity", "npmi", "diversity", "seconds"]
    assert selection.table["n_topics"].tolist() == sizes
    assert not hasattr(model, "components_")


def searched(*attempts, npmi=(0, 0, 0)):
    """A search among 5, 10 and 20 topics, given the perplexities of each one's attempts."""

    def fit(size, attempt):
        place = [5, 10, 20].index(size)
        return {"perplexity": attempts[place][attempt], "baseline_perplexity": 1000, "npmi": npmi[place]}

    return search([5, 10, 20], fit, progress=False)


def test_an_unlucky_fit_does_not_push_the_choice_up():
    selection = searched([700] * 3, [560, 505, 570], [500])
    assert selection.recommended == 10
    assert selection.table["perplexity"].tolist() == [700, 505, 500]
    assert "98.6% of that of 20 topics" in selection.reason


def test_the_reason_owns_up_to_the_ends_of_the_range():
    rising = searched([700], [600] * 3, [500], npmi=(0.3, 0.2, 0.1))
    assert rising.recommended == 20
    assert "more than 20" in rising.reason
    assert "Coherence is highest at 5" in rising.reason
    assert "fewer may do as well" in searched([500], [510], [520]).reason
    hopeless = searched([1010], [1005], [1030])
    assert hopeless.recommended == 5
    assert "No fit" in hopeless.reason


def test_the_split_keeps_duplicates_together(planted):
    counts = planted(200).counts
    train, test = split_rows(Corpus(scipy.sparse.vstack([counts, counts], "csr", np.float32)), 1)
    assert sorted([*train, *test]) == list(range(400))
    assert len(test) == 80
    assert not set(train % 200) & set(test % 200)


@pytest.mark.parametrize(
    ("n_docs", "sizes", "message"),
    [(50, [5, 5], "two different"), (50, 5, "two different"), (50, [0, 5], "n_topics"), (4, [2, 3], "too few")],
)
def test_bad_arguments(planted, n_docs, sizes, message):
    with pytest.raises(InputError, match=message):
        LDA().select(planted(n_docs).counts, sizes)


def test_the_command_writes_a_table_and_a_plot_once(stories, tmp_path, capsys):
    stories.frame.to_csv(tmp_path / "stories.csv", index=False)
    command = ["select", str(tmp_path / "stories.csv"), "--topics", "6", "3", "--effort", "0.2", "--out", str(tmp_path)]
    assert main(command) == 0
    printed = capsys.readouterr()
    assert "Recommended: 3 topics" in printed.out
    assert "100%" in printed.err  # the finished bar; those before it depend on the clock
    assert pd.read_csv(tmp_path / "selection.csv")["n_topics"].tolist() == [3, 6]
    assert (tmp_path / "selection.png").read_bytes().startswith(b"\x89PNG")
    assert main(command) == 1
