"""What goes into the page, against the estimator's own answers."""

import re

import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import pdist, squareform

import torchtopics
from torchtopics import LDA, Corpus, GammaPoisson, InputError
from torchtopics.cli import main
from torchtopics.evaluation.words import relevance, top_columns
from torchtopics.report import layout, vocabulary
from torchtopics.report.documents import find_top_documents
from torchtopics.report.excerpts import passage


def test_the_figures_are_the_models(model, stories, data_of, tmp_path):
    path = model.report(tmp_path / "report.html", stories, by="desk")
    data, page = data_of(path), path.read_text("utf-8")
    with pytest.warns(torchtopics.DataWarning, match="fitted on"):
        scores = model.evaluate(stories)
    for figure in (f"{scores['perplexity']:.1f}", f"{scores['npmi']:.3f}", f"{scores['diversity']:.2f}"):
        assert f"<dd>{figure}</dd>" in page
    assert [topic["leads"] for topic in data["topics"]] == np.bincount(model.cluster(stories)["topic"]).tolist()
    expected = model.topic_shares(stories, "desk").pivot(index="topic", columns="desk", values="share")
    assert data["groups"][0]["labels"] == list(expected)
    np.testing.assert_allclose(data["groups"][0]["share"], expected, atol=1e-4)

    card = data["topics"][0]["documents"][0]
    text = stories.set_index("id")["text"][card["id"]]
    assert "".join(piece if isinstance(piece, str) else piece[0] for piece in card["pieces"]) == text
    chances = model.word_topics(text)
    for word, topic, place in (piece for piece in card["pieces"] if isinstance(piece, list)):
        assert (data["words"][place], topic) == (word, chances.loc[word].to_numpy().argmax())


def test_only_the_top_documents_go_in_and_none_without_text(model, stories, data_of, tmp_path):
    stories = stories.assign(private="confidential")
    path = model.report(tmp_path / "report.html", stories)
    shown = {card["id"] for topic in data_of(path)["topics"] for card in topic["documents"]}
    page = path.read_text("utf-8")
    assert {f"story-{row}" for row in range(len(stories)) if f"secret{row}x" in page} == shown
    assert len(shown) <= 18
    assert "confidential" not in page
    corpus = model.training_corpus(stories)  # this one knows the rare words that were removed
    assert "secret" not in model.report(path, corpus, text=False).read_text("utf-8")


@pytest.mark.parametrize("kind", [LDA, GammaPoisson])
def test_top_documents_in_pieces_are_those_of_top_documents(kind, planted, monkeypatch):
    counts = planted(n_docs=200, rate=0.02).counts.toarray()
    model = kind(5, random_state=0, effort=0.05).fit(counts)
    expected = [model.top_documents(k, counts, 6)["row"].tolist() for k in range(5)]
    monkeypatch.setattr("torchtopics.fitted.Fitted._block_rows", 64)
    found = find_top_documents(model.record, model.record.corpus(np.vstack([counts, counts, 0 * counts])))
    assert [[row % 200 for row in rows] for rows in found.rows] == expected
    assert found.leads.sum() == 2 * counts.any(1).sum()


@pytest.mark.parametrize("name", ["UnigramMixture", "NaiveBayes", "PLSA", "Pachinko"])
def test_every_model_has_a_report(name, stories, data_of, tmp_path):
    arguments = {} if name == "NaiveBayes" else {"n_topics": 3, "effort": 0.05, "random_state": 0}
    model = getattr(torchtopics, name)(**arguments).fit(stories, stories["desk"])
    topics = data_of(model.report(tmp_path / "report.html", stories))["topics"]
    assert [topic["name"] for topic in topics] == model.topic_names
    assert all(topic["documents"] for topic in topics)


def test_a_user_item_table_says_what_its_shares_are(planted, tmp_path):
    counts = planted(n_docs=100).counts
    model = LDA(3, weighting="binary", effort=0.05, random_state=0, validation_docs=20).fit(counts)
    page = model.report(tmp_path / "report.html", counts).read_text("utf-8")
    assert "Precision at 10" in page
    assert "share of the training non-zeros" in page


def test_stray_dates_and_small_groups_are_left_out_with_a_note(model, stories, data_of, tmp_path):
    stories = stories.assign(date=["1999-01-01", *stories["date"][1:]], writer=np.arange(120) % 50)
    path = model.report(tmp_path / "report.html", stories, by=["date", "writer"], freq="quarter")
    dates, writers = data_of(path)["groups"]
    assert (dates["labels"], np.diff(dates["places"]).tolist()) == (["2024-01", "2024-04"], [91])
    assert "fewer than 5 documents" in dates["note"]
    assert "40 largest groups of 50" in writers["note"]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("stories.csv", {}, "must end in .html"),
        ("report.html", {"by": "dsk"}, "no column 'dsk'"),
        ("report.html", {"by": "desk", "data": None}, "need the documents"),
        ("report.html", {"freq": "month"}, "Name one with --by"),
        ("report.html", {"by": "date", "freq": "fortnight"}, "freq must be"),
        ("report.html", {"data": ["nothing known"]}, "None of these documents"),
        ("report.html", {"data": pd.DataFrame({"text": "goal", "n": range(1001)}), "by": "n"}, "'n' has 1,001"),
    ],
)
def test_bad_arguments_leave_the_file_as_it_was(name, options, message, model, stories, tmp_path):
    (tmp_path / name).write_text("kept")
    with pytest.raises(InputError, match=message):
        model.report(tmp_path / name, **{"data": stories} | options)
    assert (tmp_path / name).read_text() == "kept"


def test_a_report_that_is_written_again_keeps_the_removed_words(stories, tmp_path):
    stories.assign(text=stories["text"] + " the and").to_csv(source := tmp_path / "stories.csv", index=False)
    run = tmp_path / "run"
    assert main(["train", str(source), "--topics", "3", "--effort", "0.1", "--out", str(run)]) == 0
    first = re.findall("Removed.*", (run / "report.html").read_text("utf-8"))
    assert main(["report", str(run)]) == 0
    assert "the, and" in "".join(first) and re.findall("Removed.*", (run / "report.html").read_text("utf-8")) == first


def test_the_command_follows_the_runs_config_and_outlives_its_data(model, stories, data_of, tmp_path, capsys):
    source, path = tmp_path / "stories.csv", tmp_path / "report.html"
    stories.rename(columns={"id": "key"}).to_csv(source, index=False)
    model.save(tmp_path)
    settings = {"data": str(source), "id_column": "key", "no_text": True, "by": ["desk"]}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(settings))

    assert main(["report", str(tmp_path)]) == 0
    card = data_of(path)["topics"][0]["documents"][0]
    assert card["id"].startswith("story-") and card["details"] and "pieces" not in card
    assert main(["report", str(tmp_path), "--text"]) == 0
    assert "secret" in path.read_text("utf-8")
    assert main(["report", str(tmp_path), "--out", str(path)]) == 1

    Corpus.read(source).save(tmp_path / "store")
    assert main(["report", str(tmp_path), str(tmp_path / "store"), "--text", "--by", "date"]) == 0
    assert "secret" in path.read_text("utf-8")

    source.unlink()
    capsys.readouterr()
    assert main(["report", str(tmp_path), "--by", "desk"]) == 1
    assert main(["report", str(tmp_path)]) == 0
    assert "no longer there" in capsys.readouterr().err
    assert "Held-out perplexity" in path.read_text("utf-8")
    assert len(data_of(path)["topics"]) == 3


@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(st.integers(1, 8), st.integers(1, 400), st.integers(0, 1000))
def test_the_slider_has_every_word_that_it_can_show(n_topics, n_words, seed):
    rng = np.random.default_rng(seed)
    topics, shares = rng.dirichlet(np.full(n_words, 0.5), n_topics), rng.dirichlet(np.ones(n_topics))
    kept = vocabulary.slider_words(topics, shares @ topics)
    for weight in np.linspace(0, 1, 21):
        scores = relevance(topics, shares, weight)
        for row, columns, best in zip(scores, kept, top_columns(scores, 20), strict=True):
            np.testing.assert_allclose(np.sort(row[columns])[::-1][:20], row[best], atol=1e-6)


def test_a_words_topics_follow_bayes_rule():
    topics, shares = np.array([[0.5, 0.5, 0], [0.1, 0.001, 0.899]]), np.array([0.25, 0.75])
    assert vocabulary.topics_of_words(topics, shares, np.arange(3)) == [[0, 625, 1, 375], [0, 994], [1, 1000]]


@pytest.mark.parametrize("n_topics", [2, 4, 5, 60])
@pytest.mark.parametrize("twins", [False, True])
def test_circles_never_overlap_and_their_areas_are_shares(n_topics, twins):
    rng = np.random.default_rng(0)
    topics, shares = rng.dirichlet(np.full(80, 0.1), n_topics), rng.dirichlet(np.full(n_topics, 3))
    found = layout.topic_map(topics[[0] * n_topics] if twins else topics, shares)
    radii = found.circles[:, 2]
    assert (pdist(found.circles[:, :2]) >= squareform(radii[:, None] + radii, checks=False) - 1e-9).all()
    np.testing.assert_allclose(radii**2 / (radii**2).sum(), shares)
    assert all(k not in similar for k, similar in enumerate(found.similar))


def test_the_map_keeps_related_topics_together(monkeypatch):
    kinds, beside_kin = np.arange(48) % 8, []
    monkeypatch.setattr(layout, "MAX_MAPPED", 40)
    for rng in map(np.random.default_rng, range(10)):
        topics = 0.7 * rng.dirichlet(np.full(300, 0.05), 8)[kinds] + 0.3 * rng.dirichlet(np.full(300, 0.05), 48)
        found = layout.topic_map(topics, np.full(48, 1 / 48))
        assert np.isnan(found.circles[40:]).all()
        assert len(set(zip(kinds, found.families, strict=True))) == len(set(found.families)) == 8
        assert (kinds[np.array(found.similar)] == kinds[:, None]).all()
        nearest = (squareform(pdist(found.circles[:40, :2])) + 9 * np.eye(40)).argmin(1)
        beside_kin.append(kinds[nearest] == kinds[:40])
    assert np.mean(beside_kin) > 0.65  # chance gives 0.1, and one map varies by 0.05


@pytest.mark.parametrize("filler", ["From: some header.\n", "これは前置きです。"])
def test_an_excerpt_is_where_the_topics_words_are(filler):
    excerpt = passage(f"rocket {filler * 99}The Rocket left ORBIT. {filler * 99}", ["rocket", "orbit"], 120)
    assert "The Rocket left ORBIT" in excerpt
    assert excerpt[0] == excerpt[-1] == "…"


@settings(max_examples=50, deadline=None, derandomize=True, database=None)
@given(st.text("aİ 。.\n", max_size=200), st.lists(st.text("aİ", max_size=2), max_size=3), st.integers(8, 60))
def test_an_excerpt_is_a_short_part_of_the_text(text, words, length):
    excerpt = passage(text, words, length).strip("… ")
    assert len(excerpt) <= length
    assert excerpt in " ".join(text.split())
