import copy
import warnings

import numpy as np
import pandas as pd
import pytest
import torch

import torchtopics
from torchtopics import LDA, Corpus, DataWarning, InputError, fitted
from torchtopics.analysis import documents
from torchtopics.cli import main
from torchtopics.cli.commands.topics import print_topics


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(fitted, "_BLOCK_FLOATS", 20 * 5)
    monkeypatch.setattr(documents, "_DISTANCES", 14)


def test_relevance_and_frex_sink_a_word_of_all_topics(stories):
    model = LDA(3, random_state=0, effort=0.2, max_df=1.0).fit(stories.train["text"] + " news news news news news")
    assert all("news" in words for words in model.top_words(2))
    assert model.top_words(5, "relevance", 1) == model.top_words(5) == model.top_words(5, "frex", 0)
    themes = sorted(sorted(words.split()) for words in stories.themes.values())
    assert sorted(map(sorted, model.top_words(8, "relevance", 0.2))) == themes
    assert sorted(map(sorted, model.top_words(8, "frex", 0.9))) == themes


@pytest.mark.usefixtures("small_pieces")
def test_top_documents_by_score_and_by_share(fitted):
    model, test = fitted.model, fitted.test
    embeddings = model.transform(test)
    shares = embeddings[:, 2] / embeddings.sum(1)
    scores = shares * test.sum(1).A1 if isinstance(model, LDA) else embeddings[:, 2]
    for by, values in (("share", shares), ("score", scores), (None, embeddings[:, 2])):
        table = model.top_documents(2, test, 12, by)
        assert table["row"].tolist() == np.argsort(-values)[:12].tolist()
        np.testing.assert_allclose(table[["score", "share"]], np.c_[scores, shares][table["row"]], rtol=1e-5)


def test_tables_keep_the_users_columns_and_leave_out_empty_documents(stories):
    frame = pd.DataFrame({"id": ["007", "b", "c"], "body": ["jury trial", "", "boat tide"], "score": [1, 2, 3]})
    name = stories.model.topic_names[stories.topic["sea"]]
    table = stories.model.top_documents(name, frame)
    assert list(table) == ["id", "row", "score", "share", "score.2", "body"]
    assert table[["id", "score.2", "body"]].to_numpy().tolist() == [["c", 3, "boat tide"], ["007", 1, "jury trial"]]
    assert stories.model.similar("sailor", frame)["id"].tolist() == ["c", "007"]
    assert stories.model.top_documents(0, ["", "zeppelin"]).empty
    clusters = stories.model.cluster(frame)
    assert clusters["id"].tolist() == ["007", "b", "c"]
    assert clusters["topic"].tolist() == [stories.topic["court"], -1, stories.topic["sea"]]
    assert clusters["name"][2] == name
    assert clusters.loc[1, ["name", "share"]].isna().all()


@pytest.mark.usefixtures("small_pieces")
def test_similar_is_by_hellinger_distance_for_every_form_of_query(fitted):
    model, test = fitted.model, fitted.test
    embeddings = model.transform(test).astype(float)
    counts = model.components_.T * model.module_.topics.totals.numpy()
    means = test.log1p() @ (counts / counts.sum(1, keepdims=True))
    roots = np.sqrt(embeddings / embeddings.sum(1, keepdims=True) / 4 + 3 * means / means.sum(1, keepdims=True) / 4)
    distances = np.linalg.norm(roots - roots[40], axis=1) / np.sqrt(2)
    table = model.similar(np.int64(40), test, 9)
    assert table["row"].tolist() == np.argsort(distances)[1:10].tolist()
    np.testing.assert_allclose(table["distance"], distances[table["row"]], atol=1e-6)
    row = test[40].toarray()[0]
    for query in (test[40], row, row.tolist(), torch.from_numpy(row), pd.Series(row)):
        assert model.similar(query, test, 10)["row"].tolist() == [40, *table["row"]]
    assert model.similar(test[39:41], test, 10).query("query == 1")["row"].tolist() == [40, *table["row"]]


def test_a_text_finds_its_theme(stories):
    for query in ("The jury heard a witness.", ["jury", "witness"]):
        assert stories.model.similar(query, stories.frame)["theme"].tolist() == ["court"] * 10
    for queries in (["a boat", "the barn"], ["boat,tide", "barn,wheat"]):
        table = stories.model.similar(queries, stories.frame, 1)
        assert table[["query", "theme"]].to_numpy().tolist() == [[0, "sea"], [1, "farm"]]


def test_word_topics_follow_the_text(stories):
    table = stories.model.word_topics("The Wheat, the wheat and a zeppelin: jury, barn, boat.")
    assert table.index.tolist() == ["wheat", "jury", "barn", "boat"]
    assert table.columns.tolist() == stories.model.topic_names
    assert table.to_numpy().argmax(1).tolist() == [stories.topic[theme] for theme in ("farm", "court", "farm", "sea")]
    with pytest.warns(DataWarning):
        assert stories.model.word_topics("zeppelin").empty


def test_word_topics_are_bayes_rule(fitted):
    row = fitted.test[0]
    joint = fitted.model.transform(row) * fitted.model.components_[:, row.indices].T
    np.testing.assert_allclose(fitted.model.word_topics(row), joint / joint.sum(1, keepdims=True), rtol=1e-5)


@pytest.mark.parametrize("refine", [False, True])
def test_the_posterior_has_the_embedding_for_its_mean(fitted, refine):
    model = fitted.model
    posterior = model.doc_posterior(fitted.test, refine)
    if isinstance(model, LDA):
        shape = posterior["concentration"]
        means = shape.div(shape.sum(axis=1), axis=0)
    else:
        shape, means = posterior["shape"], posterior["shape"] / posterior["rate"]
    assert means.columns.tolist() == model.topic_names
    np.testing.assert_allclose(means, model.transform(fitted.test, refine), rtol=1e-5)
    np.testing.assert_allclose(shape.sum(axis=1), fitted.test.sum(1).A1 + model.doc_topic_prior_.sum(), rtol=1e-4)


@pytest.mark.parametrize("name", ["UnigramMixture", "PLSA", "Pachinko"])
def test_the_other_models_are_read_and_scored(stories, name):
    model = getattr(torchtopics, name)(3, random_state=0, effort=0.1).fit(stories.train)
    scores = model.evaluate(stories.test)
    assert "bound_perplexity" not in scores
    assert scores["perplexity"] == pytest.approx(model.perplexity(stories.test))
    assert model.similar("jury trial", stories.frame, 3)["theme"].tolist() == ["court"] * 3
    distinct = set(model.word_topics("jury jury trial judge boat").idxmax(axis=1))
    assert len(distinct) == 1 or name != "UnigramMixture"
    with pytest.raises(InputError, match="no Dirichlet or Gamma"):
        model.doc_posterior(stories.test)


def test_pyldavis_keeps_the_order_of_the_topics(stories):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # its own, of calls that pandas has deprecated
        pytest.importorskip("pyLDAvis")
        last = max(stories.topic, key=stories.topic.get)
        texts = [*stories.frame["text"], "", *[stories.themes[last]] * 200]
        prepared = stories.model.to_pyldavis(texts)
        assert prepared.to_json()
    assert prepared.topic_order == [1, 2, 3]
    assert prepared.topic_coordinates["Freq"].argmax() == 2
    for k, words in enumerate(stories.model.top_words(1), 1):
        assert prepared.topic_info.query(f"Category == 'Topic{k}'").nlargest(1, "Freq")["Term"].tolist() == words


def test_a_store_is_searched_in_place(stories, tmp_path):
    stories.model.lexicon_.corpus(stories.frame).save(tmp_path / "store")
    store = Corpus.read(tmp_path / "store")
    assert stories.model.similar(4, store).to_dict() == stories.model.similar(4, stories.frame).to_dict()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model, data: model.top_words(by="lift"), "probability, relevance or frex"),
        (lambda model, data: model.top_words(by="frex", weight=2), "from 0 to 1"),
        (lambda model, data: model.top_words(weight=0.5), "applies only"),
        (lambda model, data: model.top_documents(3, data), "from 0 to 2"),
        (lambda model, data: model.top_documents("sports", data), "No topic is named"),
        (lambda model, data: model.top_documents(0, data, by="size"), "score or share"),
        (lambda model, data: model.similar("zeppelin", data), "none of the model's words"),
        (lambda model, data: model.similar(30, data), "from 0 to 29"),
        (lambda model, data: model.similar("boat", data, 0), "n must be"),
        (lambda model, data: model.word_topics(data), "one document"),
    ],
)
def test_bad_arguments(stories, call, message):
    with pytest.raises(InputError, match=message):
        call(stories.model, stories.test)


def test_seeds_name_their_topics_in_print(stories, capsys):
    print_topics(LDA(3, seed_words={"law": ["jury", "judge"]}, effort=0.1, random_state=0).fit(stories.train))
    assert capsys.readouterr().out.splitlines()[1].split()[3] == "law"


def test_the_command_shows_the_names_that_were_set(stories, tmp_path, capsys):
    model = copy.deepcopy(stories.model)
    model.save(tmp_path / "plain")
    model.topic_names = {1: "海の話", 2: "red\x1b[31m"}
    model.save(tmp_path / "named")
    assert main(["topics", str(tmp_path / "plain"), "--words", "2", "--by", "frex"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "topic  tokens  recurs  words"
    assert [line[23:].split(", ") for line in lines[1:]] == model.top_words(2, "frex")
    assert main(["topics", str(tmp_path / "named")]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[3] for line in (lines[0], *lines[2:])] == ["name", "海の話", r"'red\x1b[31m'"]
