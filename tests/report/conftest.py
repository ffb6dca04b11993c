import json
import re
import shutil
from contextlib import contextmanager
from functools import partial

import numpy as np
import pandas as pd
import pytest

from torchtopics import LDA

THEMES = {
    "space": "rocket orbit launch planet shuttle comet lunar telescope galaxy probe crater satellite",
    "sport": "hockey goal season league coach playoff referee stadium penalty striker trophy keeper",
    "food": "bread butter garlic onion pasta pepper recipe salad tomato vinegar cheese noodle",
}
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


@pytest.fixture(scope="session")
def stories():
    """120 texts, each mostly of its desk's theme. Each holds a word of its own, which no vocabulary keeps."""
    rng, rows = np.random.default_rng(0), []
    themes = {desk: words.split() for desk, words in THEMES.items()}
    chances = 1 / np.arange(2, 14) / (1 / np.arange(2, 14)).sum()
    for row in range(120):
        desk, other = rng.permutation(list(themes))[:2]
        words = [*rng.choice(themes[desk], rng.integers(20, 40), p=chances), *rng.choice(themes[other], row % 5 + 1)]
        text = f"The secret{row}x and {' '.join(rng.permutation(words))}."
        rows.append({"id": f"story-{row}", "text": text, "desk": desk, "date": f"2024-{row % 6 + 1:02}-15"})
    return pd.DataFrame(rows)


@pytest.fixture(scope="session")
def model(stories):
    return LDA(3, random_state=0, effort=0.2, validation_docs=10, max_df=1.0, min_df=2, device="cpu").fit(stories)


@pytest.fixture(scope="session")
def data_of():
    """Reads the values that a report's script gets."""

    def read(path):
        return json.loads(re.search('type="application/json">(.*?)</script>', path.read_text("utf-8"), re.DOTALL)[1])

    return read


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        chromium = driver.chromium.launch(executable_path=program, args=QUIET)
        yield chromium
        chromium.close()


@pytest.fixture(scope="module")
def opener(browser):
    return partial(watched, browser)


@pytest.fixture
def visit(opener):
    with opener() as open_page:
        yield open_page


@contextmanager
def watched(browser):
    """Opens reports. The test fails if the page logs anything, opens a dialog or asks for anything but itself."""
    problems, pages = [], []

    def open_page(path, width=1280, **options):
        page, address = browser.new_page(viewport={"width": width, "height": 800}, **options), path.as_uri()
        pages.append(page)
        page.set_default_timeout(20_000)
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", problems.append)
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url.startswith(address) or problems.append(request.url))
        page.goto(address)
        return page

    yield open_page
    for page in pages:
        page.context.close()
    assert not problems
