"""One set of texts and one of counts, which the tests save in many ways."""

import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from torchtopics import Corpus, InputError

THEMES = "garden soil seed bloom root water", "engine brake wheel fuel gear road", "flour oven sugar butter dough crust"


@pytest.fixture
def here(tmp_path, monkeypatch):
    """Works in an empty folder. `write` makes a file of lines, and `read` checks that the layout reads it again."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    texts = ["We talked about the " + " and the ".join(rng.choice(THEMES[i % 3].split(), 7)) for i in range(60)]
    words = THEMES[0].split() + THEMES[1].split()
    counts = pd.DataFrame(rng.poisson(2.5, (60, 12)), columns=words)
    barcodes = ["".join(rng.choice(list("ACGT"), 16)) + "-1" for _ in range(60)]

    def write(name, lines):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        return name

    def read(source, **options):
        corpus = Corpus.read(source, **options)
        again = Corpus.read(source, **options | corpus.layout.options())
        assert (again.fingerprint(), again.layout, again.summary()) == (
            corpus.fingerprint(),
            corpus.layout,
            corpus.summary(),
        )
        assert again.columns.equals(corpus.columns)
        return corpus

    def follow(source, cause, flag, value=True, **options):
        """Expects an error with `cause` that offers `flag`, and then reads the source with that flag."""
        with pytest.raises(InputError, match=cause) as refusal:
            Corpus.read(source, **options)
        assert re.search(flag if value is True else f"{flag} '?{value}", str(refusal.value))
        name = flag.removeprefix("--").removeprefix("no-").replace("-", "_")
        return read(source, **options | {name: False if flag.startswith("--no-") else value})

    def has_counts(corpus):
        return corpus.vocabulary == words and np.array_equal(corpus.counts.toarray(), counts)

    def skipped(corpus):
        return [name for entry in corpus.summary().skipped for name in entry.names]

    return SimpleNamespace(**locals())
