import re
import shlex
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pytest

from torchtopics.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """The anchors that GitHub makes of a page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture
def texts(tmp_path, monkeypatch):
    """300 news stories, also as news.csv in the working folder, with made-up desks and dates."""
    stories = (Path(find_spec("gensim").origin).parent / "test/test_data/lee_background.cor").read_text().splitlines()
    table = {"id": range(300), "text": stories, "desk": ["home", "world", "sport"] * 100}
    pd.DataFrame(table | {"date": pd.date_range("2001-06-01", periods=300)}).to_csv(tmp_path / "news.csv", index=False)
    monkeypatch.chdir(tmp_path)
    return stories


@pytest.mark.filterwarnings("ignore::torchtopics.DataWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_python_examples_run(page, texts):
    names = {}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), names)


def test_the_first_pages_commands_run(texts):
    lines = [line for block in blocks(ROOT / "docs/start.md", "sh") for line in block.splitlines()]
    commands = [line.replace("python train.py", "torchtopics train") for line in lines if "tensorboard" not in line]
    assert len(commands) > 5
    for command in commands:
        assert main(shlex.split(command, comments=True)[1:]) == 0, command
    assert Path("runs/news/report.html").exists()


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    for name, anchor in links:
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_pages_that_the_source_names_exist():
    sources = [path for folder in ("torchtopics", "benchmarks", "examples") for path in (ROOT / folder).rglob("*.py")]
    names = {name for path in sources for name in re.findall(r"docs/[\w-]+\.md", path.read_text(encoding="utf-8"))}
    assert names
    assert not [name for name in names if not (ROOT / name).exists()]
