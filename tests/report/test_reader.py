"""A reader's visit to one report, in headless Chromium: searching, naming, and small windows."""

import json
import shutil
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.cluster.hierarchy import leaves_list

from torchtopics import LDA, load
from torchtopics.analysis.tree import topic_tree
from torchtopics.cli import main

# Each query's first word is commoner in another theme than in the one that has all its words.
THEMES = {
    "Donaudampfschifffahrt and other economic affairs": "world world world north north white white "
    "映画は映画だった market telecommunications prices",
    "sport": "world cup cup goal, covid-19 Serie A c++",
    "politics": "white house house US senate, supreme court",
    "asia": "north korea korea missile 映画の監督と監督が食べる",
}


@pytest.fixture(scope="module")
def news():
    rng, desks = np.random.default_rng(0), list(THEMES) * 20
    texts = [" ".join([THEMES[desk]] * rng.integers(2, 5)) + f" {desk[:4]}{row}" for row, desk in enumerate(desks)]
    dates = pd.date_range("2024-03-05", periods=80).strftime("%d/%m/%Y")
    return pd.DataFrame({"title": [f"Story {row}" for row in range(80)], "text": texts, "desk": desks, "date": dates})


@pytest.fixture(scope="module")
def run(news, tmp_path_factory):
    pytest.importorskip("sudachipy")
    folder = tmp_path_factory.mktemp("reader")
    news.to_csv(folder / "news.csv", index=False)
    flags = "--topics 4 --effort 0.2 --device cpu --language en+ja --min-df 2 --max-df 1.0 --by desk date --freq week"
    argv = [str(folder / "news.csv"), *flags.split(), "--phrases", "supreme court", "--out", str(folder / "run")]
    assert main(["train", *argv]) == 0
    return folder / "run"


@pytest.fixture(scope="module")
def topic_of(run):
    model = load(run)
    return lambda word: int(model.components_[:, model.vocabulary_.index(word)].argmax())


@pytest.fixture(scope="module")
def shared(run, opener):
    with opener() as open_page:
        yield open_page(run / "report.html", has_touch=True)


@pytest.fixture
def page(shared):
    yield shared
    shared.evaluate("clearSearch()")


def listed(page):
    return page.evaluate("[...document.querySelectorAll('.topic')].map((item) => Number(item.id.slice(7)))")


def chosen(page):
    return int(page.text_content("#name .number"))


def test_a_card_has_its_own_date_and_its_title(page, news, run, data_of, tmp_path):
    titles, notes = (page.locator(f".document {part}").all_text_contents() for part in (".heading bdi", "p.note"))
    days = pd.to_datetime(news.set_index("title")["date"][titles], dayfirst=True)
    assert [note.partition("date: ")[2] for note in notes] == days.dt.strftime("%Y-%m-%d").tolist()
    assert days.dt.day_of_week.any()
    model, path = load(run), tmp_path / "report.html"
    assert "Story" not in model.report(path, news, text=False).read_text("utf-8")
    keyed = news.rename(columns={"title": "storyId"}).assign(title="Mr", user_id=1)
    assert data_of(model.report(path, keyed))["topics"][0]["documents"][0]["id"].startswith("Story")


def test_a_query_is_cut_as_the_model_cuts_text(page, run, topic_of):
    model = load(run)
    assert topic_of("world") == topic_of("north") == topic_of("white") == topic_of("映画") == topic_of("market")
    for query, word in {
        "world cup": "cup",
        "the white house": "house",
        "North-Korea": "korea",
        "korea.": "korea",
        "映画監督": "監督",
        "映画の監督が食べた": "監督",
        "the U.S. Senate’s Supreme Court": "senate",
        "ＣＯＶＩＤ-19, C++ and us": "goal",
    }.items():
        page.fill("#search", query)
        words = [model.vocabulary_[v] for _, v in model.lexicon_.tokens(query.replace("h-K", "h K")) if v >= 0]
        assert page.text_content('#matches [aria-pressed="true"]') == " + ".join(words)
        assert listed(page)[0] == topic_of(word)
    page.evaluate("clearSearch()")
    for k, name in enumerate([page.text_content("#option-0 .label bdi"), model.topic_names[1]]):
        page.fill("#search", name)
        assert listed(page) == [k]


def test_base_forms_go_with_the_page_and_removed_words_do_not(data_of, tmp_path):
    texts = ["the mice were running to Smith", "a mouse ran to Smith", "geese and a goose"] * 4
    model = LDA(2, effort=0.02, random_state=0, lemmas=True, stop_words=["smith"], min_df=1, max_df=1.0).fit(texts)
    path = model.report(tmp_path / "report.html", texts, text=False)
    assert dict(data_of(path)["queryRules"]["forms"]).items() >= {"mice": "mouse", "geese": "goose"}.items()
    assert "smith" not in path.read_text("utf-8").lower()


def test_a_charts_points_answer_to_tab_and_to_a_tap(page, run, news):
    shares = load(run).topic_shares(news, "date", "week")
    shares = shares[shares["topic"] == chosen(page)]
    expected = [f"{day:%Y-%m-%d}: {share:.0%}" for day, share in zip(shares["date"], shares["share"], strict=True)]
    assert page.text_content("#groups .axis").startswith("Each point is a week")
    page.locator("#map-card button:visible").last.focus()
    for key, point in (("Tab", 0), ("ArrowRight", 1)):
        page.keyboard.press(key)
        assert page.inner_text("#groups .readout").startswith(expected[point])
    page.locator("#groups circle").nth(5).tap()
    assert page.inner_text("#groups .readout").startswith(expected[5])


def test_a_circle_outside_the_search_is_marked_everywhere(page, topic_of):
    page.fill("#search", "korea")
    k = topic_of("cup")
    assert k not in listed(page)
    page.click(f'#map [data-topic="{k}"]')
    assert chosen(page) == k and page.get_attribute(f'#map [data-topic="{k}"]', "class") == "chosen"
    marked = page.locator('#topics:focus [aria-selected="true"]')
    assert marked.get_attribute("id") == f"option-{k}"
    assert marked.evaluate("(item) => getComputedStyle(item).outlineStyle") == "solid"


def test_small_windows_show_whole_words_and_the_results(page, topic_of):
    cut = """[...document.querySelectorAll('.word button, .group > span, .topic .label, .chip')]
        .filter((node) => node.scrollWidth > node.clientWidth + 1).map((node) => node.textContent)"""
    page.click(f"#option-{topic_of('market')}")
    for width, height in ((360, 640), (360, 331), (900, 331)):
        page.set_viewport_size({"width": width, "height": height})
        page.fill("#search", "the world north white and some other words")
        assert page.evaluate(cut) == [] and page.evaluate("document.documentElement.scrollWidth") == width
        assert page.locator(".word button", has_text="telecommunications").bounding_box()["height"] < 30
        assert page.locator("#topics").bounding_box()["height"] > 3 * 45
        assert "…" not in page.text_content("#map")
    page.set_viewport_size({"width": 1280, "height": 800})


def test_the_order_and_the_topic_outlast_back_and_a_reload(page, topic_of):
    page.select_option("#order", label="desk: asia")
    order = listed(page)
    page.click(f"#option-{order[2]}")
    page.goto("about:blank")
    page.go_back()
    for _ in range(2):
        assert page.locator("#order option:checked").text_content() == "desk: asia"
        assert (listed(page), chosen(page), order[0]) == (order, order[2], topic_of("korea"))
        page.click("text=Scores and corpus")
        assert page.evaluate("scrollY") > 0
        page.reload()


def test_the_tree_is_the_models(page, run):
    order = leaves_list(topic_tree(load(run).record).iloc[:, :4].to_numpy(float)).tolist()
    page.click("#show-tree")
    assert list(map(int, page.locator("#tree .number").all_text_contents())) == order
    assert page.get_attribute("#tree path", "d").count("M") == 3
    page.click(f"#leaf-{order[1]}")
    page.keyboard.press("ArrowDown")
    assert chosen(page) == order[2] and page.get_attribute("#tree", "aria-activedescendant") == f"leaf-{order[2]}"
    page.click("#show-map")


def test_names_are_given_kept_and_downloaded(page, run, tmp_path):
    def rename(k, name):
        page.evaluate(f"choose({k}), document.querySelector('#rename').click()")
        page.fill("#new-name", name)
        page.keyboard.press("Enter")

    for k, name in enumerate(['=1+1, "<b>映画</b>"', "Sport", "Gone", "Sport"]):
        rename(k, name)
    assert "Topic 1 has that name" in page.inner_text("#naming-note")
    rename(2, " ")
    page.reload()
    page.fill("#search", "sport")
    assert page.locator(".topic bdi").all_text_contents() == ["Sport"]
    with page.expect_download() as download:
        page.click("#download")
    assert download.value.path().read_text("utf-8-sig") == 'topic,name\n0,"\'=1+1, ""<b>映画</b>"""\n1,"Sport"\n'
    assert main(["refine", str(run), "--names", str(download.value.path()), "--out", str(tmp_path / "named")]) == 0
    assert load(tmp_path / "named").topic_names == ['=1+1, "<b>映画</b>"', "Sport", *load(run).topic_names[2:]]
    page.evaluate("localStorage.clear()")
    page.reload()


def test_the_terminal_says_that_the_data_has_changed(run, news, tmp_path, capsys):
    copy, source = shutil.copytree(run, tmp_path / "run"), run.parent / "news.csv"
    shares = ["shares", str(copy), "--by", "desk"]
    for frame, command, expected in (
        (news[:60], ["report", str(copy)], "it had 80 documents, and has 60"),
        (news.assign(text=news["text"] + " cup"), shares, "other words"),
        (news.replace({"desk": {"asia": "sport"}}), shares, "other values in 'desk'"),
        (news, shares, None),
    ):
        frame.to_csv(source, index=False)
        assert main(command) == 0
        said = capsys.readouterr().err
        assert ("news.csv has changed" in said and expected in said) if expected else "changed" not in said


def test_one_workbook_holds_the_run(run, news, tmp_path, capsys):
    assert main(["export", str(run), "--out", str(tmp_path / "run.xlsx"), "--documents", "2"]) == 0
    model, sheets = load(run), pd.read_excel(tmp_path / "run.xlsx", sheet_name=None, engine="openpyxl")
    assert list(sheets) == ["topics", "top documents", "shares", "shares (2)", "effects"]
    assert sheets["topics"]["words"].tolist() == list(map(", ".join, model.top_words(10)))
    documents = sheets["top documents"]
    assert documents["text"].tolist() == news["text"][documents["row"]].tolist()
    best = [model.top_documents(k, news, 1)["share"][0] for k in range(4)]
    assert documents.query("rank == 1")["share"].tolist() == pytest.approx(best, abs=1e-4)
    weekly = model.topic_shares(news, "date", "week")
    assert sheets["shares (2)"]["date"].tolist() == weekly["date"].tolist()
    assert sheets["shares (2)"]["share"].tolist() == pytest.approx(weekly["share"].tolist())
    assert set(sheets["effects"]["covariate"]) == {"desk", "date"}
    assert main(["export", str(run), "--out", str(tmp_path / "run.xlsx")]) == 1
    assert "exists" in capsys.readouterr().err


def test_a_commands_table_is_the_same_in_each_format(run, tmp_path, capsys):
    readers = {"csv": pd.read_csv, "parquet": pd.read_parquet, "xlsx": partial(pd.read_excel, engine="openpyxl")}
    model = load(run)
    for suffix, read in readers.items():
        assert main(["topics", str(run), "--words", "2", "--out", str(path := tmp_path / f"a.{suffix}")]) == 0
        assert read(path)["name"].tolist() == model.topic_names
        assert read(path)["share"].tolist() == pytest.approx(model.token_shares_.tolist(), abs=1e-5)
    capsys.readouterr()
    assert main(["evaluate", str(run), "--json", "--out", str(path := tmp_path / "b.xlsx")]) == 0
    assert dict(readers["xlsx"](path).to_numpy()) == pytest.approx(json.loads(capsys.readouterr().out))
    path = tmp_path / "c.xlsx"
    assert main(["embed", str(run), str(run.parent / "news.csv"), "--out", str(path)]) == 0
    pd.testing.assert_frame_equal(readers["xlsx"](path), pd.read_parquet(run / "embeddings.parquet"), check_dtype=False)
