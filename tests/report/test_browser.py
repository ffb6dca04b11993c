"""The page as a reader uses it, in headless Chromium."""

import numpy as np
import pandas as pd
import pytest

from torchtopics import LDA, Corpus, GammaPoisson
from torchtopics.cli import main

MARKUP = [
    "</script><script>alert(1)</script>",
    "<img src=x onerror=alert(2)>",
    "**bold**[a](b)",
    "<!--<script>",
    "{{7*7}}",
]


@pytest.fixture(scope="module")
def report(model, stories, tmp_path_factory):
    return model.report(tmp_path_factory.mktemp("page") / "report.html", stories, by=["desk", "date"])


def words(page):
    return page.locator("#words tbody th").all_text_contents()


def listed(page):
    return page.evaluate("[...document.querySelectorAll('.topic')].map((item) => Number(item.id.slice(7)))")


def chosen(page):
    return int(page.text_content("#name .number"))


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def test_choosing_a_topic_moving_the_slider_and_searching(visit, report, model, stories):
    page = visit(report)
    assert listed(page) == [0, 1, 2]
    page.click("#option-1")
    assert ", ".join(model.top_words(3)[1]) in page.text_content("#name")
    assert f"{model.token_shares_[1]:.0%} of all training tokens" in page.text_content("#facts")
    assert model.topic_names[1] in page.text_content("#facts")
    assert page.text_content(".document bdi") == model.top_documents(1, stories)["id"][0]
    assert set(page.locator(".excerpt mark.typical").all_text_contents()) >= set(model.top_words(3)[1])

    lists = []
    for weight in (1, 0.6, 0.15):
        page.fill("#relevance", str(weight))
        lists.append(words(page))
        assert lists[-1][:12] == model.top_words(12, by="relevance", weight=weight)[1]
    assert lists[0] != lists[-1]

    page.fill("#search", "ROCK")
    space = int(model.components_[:, model.vocabulary_.index("rocket")].argmax())
    assert "uses of “rocket”" in page.text_content("#list-note")
    assert listed(page)[0] == space
    page.keyboard.press("Enter")
    assert chosen(page) == space
    assert page.text_content("#words .found th") == "rocket"
    page.fill("#search", "zebra")
    assert not listed(page)
    assert "Nothing matches" in page.text_content("#list-note")
    page.keyboard.press("Escape")

    page.click('#map [data-topic="2"]')
    assert chosen(page) == 2
    page.reload()
    assert chosen(page) == 2
    page.select_option("#order", label="desk: space")
    assert chosen(page) == listed(page)[0] == space
    assert page.locator("#groups h3").all_text_contents() == ["By desk", "By date"]
    assert page.locator("#curves polyline").count() == 3


def test_the_keyboard_is_enough(visit, report, model):
    page = visit(report)
    for key in ("/", "ArrowDown", "ArrowDown"):
        page.keyboard.press(key)
    assert chosen(page) == 1
    assert page.get_attribute("#topics", "aria-activedescendant") == "option-1"
    for key in ("End", *["Tab"] * 4, "End", "Tab", "Enter"):  # past three buttons to the slider, then a word
        page.keyboard.press(key)
    assert page.text_content("#weight") == "1.00"
    assert page.input_value("#search") == model.top_words(1)[2][0]
    assert page.evaluate("document.activeElement.textContent") == model.top_words(1)[2][0]


def test_without_scripts_the_topics_and_scores_still_show(visit, report, model):
    page = visit(report, java_script_enabled=False)
    assert ", ".join(model.top_words(10)[0]) in page.inner_text(".topic-table")
    assert "Held-out perplexity" in page.inner_text("footer")


def test_markup_and_japanese_stay_text_at_a_phones_width(visit, tmp_path):
    rng, vocabulary = np.random.default_rng(0), [*MARKUP, "映画", "スマートフォン", "x" * 200]
    texts = ["|".join(rng.choice(vocabulary, 6)) for _ in range(30)]
    frame = pd.DataFrame({"id": [f"{MARKUP[1]}{row}" for row in range(30)], "text": texts, MARKUP[0]: MARKUP * 6})
    model = LDA(2, random_state=0, effort=0.05, tokenizer=lambda text: text.split("|"), min_df=1, max_df=1.0).fit(frame)
    model.topic_names = MARKUP[:2]
    page = visit(model.report(tmp_path / "report.html", frame, by=MARKUP[0], title=f"</title>{MARKUP[1]}"), width=360)

    assert page.title().startswith(f"</title>{MARKUP[1]}")
    assert page.text_content("#name bdi") == MARKUP[0]
    assert page.text_content("#groups h3") == f"By {MARKUP[0]}"
    assert set(page.locator(".group > span").all_text_contents()) == set(MARKUP)
    assert set(words(page)) == set(vocabulary)
    assert page.text_content(".document bdi").startswith(MARKUP[1])
    for excerpt in page.locator(".excerpt").all_text_contents():
        assert any(excerpt.strip("… ") in text for text in texts)
    for query, word in (
        (MARKUP[0], "topic names"),
        (MARKUP[3], MARKUP[3]),
        ("onerror", "topic names"),
        ("ｽﾏｰﾄ", "スマートフォン"),
        ("xx", "x" * 200),
    ):
        page.fill("#search", query)
        assert page.text_content('#matches [aria-pressed="true"]') == word
        assert not overflows(page)
    assert (page.locator("script").count(), page.locator("img, strong").count()) == (2, 0)


def test_hundreds_of_topics_on_bare_counts(visit, planted, tmp_path):
    counts = planted(n_docs=150, n_words=120, length=30).counts
    model = GammaPoisson(500, random_state=0, effort=0.03).fit(counts)
    page = visit(model.report(tmp_path / "report.html", counts), width=375)
    assert len(listed(page)) == page.locator("#map circle").count() == 500
    page.click("#zoom-in")
    page.fill("#search", "499")
    page.keyboard.press("Enter")
    assert chosen(page) == 499
    assert page.text_content(".document bdi").startswith("Row ")
    assert page.locator(".excerpt").count()
    assert not overflows(page)


def test_one_topic_and_no_documents(visit, stories, tmp_path):
    page = visit(LDA(1, effort=0.05, random_state=0).fit(stories).report(tmp_path / "report.html"))
    page.click("#next")
    assert "100% of all training tokens" in page.text_content("#facts")
    assert "without the documents" in page.text_content("#documents-section")


def test_the_samplers_intervals_are_shown(visit, model, stories, tmp_path):
    model.save(tmp_path)
    stories.to_csv(tmp_path / "stories.csv", index=False)
    run = [str(tmp_path), str(tmp_path / "stories.csv")]
    assert main(["intervals", *run, "--chains", "2", "--draws", "12", "--thin", "1"]) == 0
    assert main(["report", *run]) == 0
    page = visit(tmp_path / "report.html")
    table = pd.read_csv(tmp_path / "intervals" / "topic_words.csv").set_index(["topic", "word"])
    low, high = table.loc[(0, words(page)[0]), ["low", "high"]]
    assert page.get_attribute("#words .bar", "title") == f"{low:.0%} to {high:.0%}"
    assert "80% intervals" in page.text_content("#intervals-note")
    assert "80% interval" in page.text_content(".document")

    stories[:50].to_csv(run[1], index=False)
    assert main(["report", *run]) == 0
    page.reload()
    assert not page.locator(".interval, #intervals-note").count()


def test_a_models_own_columns(visit, worded, tmp_path):
    columns = worded.corpus.columns.replace({"party": {"left": MARKUP[1]}})
    corpus = Corpus.from_counts(worded.corpus.counts, worded.corpus.vocabulary, columns)
    model = LDA(4, correlated=True, content="party", time="year", effort=0.1, random_state=0).fit(corpus)
    page = visit(model.report(tmp_path / "report.html", corpus), width=360)
    page.click("#option-2")
    assert page.locator("#groups h3").all_text_contents() == ["By party", "By year", "Comes together with"]
    assert page.locator("#groups .chart circle").count() == 6 and page.locator("#groups .chart polygon").count() == 1
    table = pd.concat([model.top_words_by(name, 8, topics=2) for name in ("party", "year")])
    assert page.locator("#wordings td:nth-of-type(1)").all_text_contents() == [", ".join(row) for row in table["words"]]
    assert page.locator("#wordings tbody th").all_text_contents()[:3] == [MARKUP[1], "right", "2000"]
    assert not overflows(page)
