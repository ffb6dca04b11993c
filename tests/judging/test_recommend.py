import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.metrics import ndcg_score

from torchtopics import DataWarning, GammaPoisson, InputError
from torchtopics.analysis import recommending as ranking


def test_the_best_items_not_yet_had_in_any_chunks(fitted, monkeypatch):
    monkeypatch.setattr(ranking, "_CELLS", 7 * 200)
    monkeypatch.setattr("torchtopics.fitted._BLOCK_FLOATS", 30 * 5)
    rates = fitted.model.transform(fitted.test) @ fitted.model.components_
    rates[fitted.test.toarray() > 0] = -1
    table = fitted.model.recommend(fitted.test, 4)
    assert list(table) == ["row", "rank", "item", "rate"]
    assert table["rank"].tolist() == [1, 2, 3, 4] * 100
    np.testing.assert_allclose(table["rate"], -np.sort(-rates)[:, :4].ravel(), rtol=1e-5)
    np.testing.assert_allclose(table["rate"], rates[table["row"], table["item"]], rtol=1e-5)


def test_a_list_ends_when_no_items_are_left(fitted):
    row = np.ones(200)
    row[[3, 50]] = 0
    assert sorted(fitted.model.recommend(row, 500)["item"]) == [3, 50]
    assert fitted.model.recommend(np.ones((1, 200))).empty


def test_precision_and_ndcg_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    rates, wanted = rng.random((50, 40)), rng.random((50, 40)) < rng.random((50, 1))
    wanted[:, 0] = True
    items = np.argsort(-rates)[:, :10]
    expected = np.take_along_axis(wanted, items, 1).mean(), ndcg_score(wanted, rates, k=10)
    assert ranking.precision_and_ndcg(items, scipy.sparse.csr_matrix(3.0 * wanted)) == pytest.approx(expected)


def test_a_table_of_plays_is_binary_keeps_its_names_and_beats_popularity(planted):
    cells = planted(length=25).counts.tocoo()
    plays = pd.DataFrame({"user": cells.row, "item": cells.col, "count": cells.data**3})
    plays = plays.assign(user="user" + plays["user"].astype(str), item="song" + plays["item"].astype(str))
    model = GammaPoisson(5, random_state=0, effort=0.3).fit(plays[cells.row >= 100])
    assert model.weighting_ == "binary"
    scores = model.evaluate(plays[cells.row < 100])
    assert scores["precision_at_10"] > 1.3 * scores["popular_precision_at_10"] > 0
    assert scores["ndcg_at_10"] > 1.3 * scores["popular_ndcg_at_10"] > 0
    table = model.recommend(plays[cells.row < 5], 3)
    assert table.groupby("user").size().to_dict() == {f"user{number}": 3 for number in range(5)}
    assert table["item"].isin(plays["item"]).all()
    assert table.merge(plays, on=["user", "item"]).empty


@pytest.fixture(scope="module")
def usual_split(planted):
    """A model of the users' histories, and a fifth of each one's items held out, in another order."""
    cells = planted(n_docs=150, length=25).counts.tocoo()
    plays = pd.DataFrame({"user": cells.row + 1000, "item": [f"song{v}" for v in cells.col], "count": 1})
    later = plays[plays["user"] >= 1020].sample(frac=0.2, random_state=0)
    history = plays.drop(later.index)
    model = GammaPoisson(5, random_state=0, effort=0.1).fit(history)
    return model, history, later[later["item"].isin(history["item"])]


def test_held_out_items_are_scored_by_the_lists_of_the_whole_histories(usual_split, monkeypatch):
    monkeypatch.setattr("torchtopics.evaluation.ranking._USERS", 50)
    model, history, later = usual_split
    scores, n_users = model.evaluate(history, held_out=later), later["user"].nunique()
    hits = model.recommend(history).astype({"user": int}).merge(later, on=["user", "item"])
    assert scores["precision_at_10"] == pytest.approx(len(hits) / 10 / n_users)
    assert scores["precision_at_10"] > 1.3 * scores["popular_precision_at_10"]
    assert scores["held_out_documents"] == n_users and scores["perplexity"] < scores["baseline_perplexity"]
    assert model.evaluate(history, held_out=pd.concat([later, history[:300]])) == pytest.approx(scores)


def test_matrices_are_matched_by_position(fitted):
    had, wanted = fitted.test.toarray(), fitted.test.toarray()
    had[:, ::3], wanted[:, 1::3], wanted[:, 2::3] = 0, 0, 0
    had[had.sum(1) == 0, 1] = 1
    items = fitted.model.recommend(had)["item"].to_numpy().reshape(-1, 10)
    expected = (np.take_along_axis(wanted, items, 1) > 0)[wanted.any(1)].mean()
    assert fitted.model.evaluate(had, held_out=wanted)["precision_at_10"] == pytest.approx(expected)
    with pytest.raises(InputError, match="100 histories and 99 rows"):
        fitted.model.evaluate(had, held_out=wanted[1:])


def test_a_split_that_does_not_match_is_named(usual_split):
    model, history, later = usual_split
    with pytest.warns(DataWarning, match="have no history"):
        model.evaluate(history[history["user"] < 1100], held_out=later)
    with pytest.raises(InputError, match="No user of held_out"):
        model.evaluate(history[history["user"] < 1020], held_out=later)
    with pytest.raises(InputError, match="not in its user's history"):
        model.evaluate(history, held_out=history)
