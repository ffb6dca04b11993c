"""Tables of medians and credible intervals: their files in a run's folder."""

import json
import os
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from torchtopics.errors import DataWarning, InputError
from torchtopics.formats.writing import FORMULA_STARTS, write_table
from torchtopics.posterior.intervals import Posterior
from torchtopics.posterior.plots import coverage

FOLDER = "intervals"
TOPIC_WORDS, DOC_TOPICS, SUMMARY = "topic_words.csv", "doc_topics.csv", "summary.json"
LEVEL = 0.8
_LINES = 200_000  # of a table, beyond which it keeps the leading words or topics


@dataclass(frozen=True)
class Intervals:
    """What `torchtopics intervals` wrote.

    Both tables have `topic`, `name`, `low`, `median`, `high` and `vouched`.

    Attributes:
        topic_words: Also has `word`. Each topic's words come by falling median.
        doc_topics: Also has `row` and the id, as text. On a large corpus it holds each document's leading topics.
        summary: `level`, `converged`, `verdict` (a few sentences), the numbers of the `doubtful_topics`, and the
            `fingerprint` of the corpus.
    """

    topic_words: pd.DataFrame
    doc_topics: pd.DataFrame
    summary: dict[str, Any]


def model_digest(run: str | os.PathLike[str]) -> str:
    """A hash of the weights in a run's folder, by which intervals are known to be of its present model."""
    return json.loads(Path(run, "model.json").read_bytes())["tensors_sha256"]


def read_intervals(run: str | os.PathLike[str]) -> Intervals | None:
    """The intervals in a run's folder, or None if it has none for its present model."""
    folder = Path(run, FOLDER)
    if not (folder / SUMMARY).is_file():
        return None
    try:
        summary = json.loads((folder / SUMMARY).read_bytes())
        if "model" not in summary or summary["model"] == model_digest(run):
            words, documents = _read(folder / TOPIC_WORDS), _read(folder / DOC_TOPICS)
            if "doubtful_topics" not in summary:  # version 1 had one verdict for all topics
                summary["doubtful_topics"] = [] if summary["converged"] else sorted(set(words["topic"].tolist()))
            for table in words, documents:
                table["vouched"] = ~table["topic"].isin(summary["doubtful_topics"])
            return Intervals(words, documents, summary)
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise InputError(f"{folder} is damaged ({error}). Run `torchtopics intervals` again, or remove it.") from error
    message = f"{folder} is of an earlier model, and is left out. Run `torchtopics intervals` again."
    warnings.warn(message, DataWarning, stacklevel=2)
    return None


def _read(path: Path) -> pd.DataFrame:
    table = pd.read_csv(path, dtype=str, keep_default_na=False, encoding="utf-8-sig")
    for name in table:
        if name in ("topic", "row", "low", "median", "high", "true"):
            table[name] = pd.to_numeric(table[name])
        else:
            escaped = table[name].str.startswith("'") & table[name].str[1:].str.lstrip(" ").str.startswith(
                FORMULA_STARTS
            )
            table[name] = table[name].mask(escaped, table[name].str[1:])
    return table


def write_intervals(posterior: Posterior, truth: dict[str, Any], folder: Path) -> list[str]:
    """Write the tables and their plots. Returns what to tell the user about them."""
    n_docs, n_topics, n_words = len(posterior.ids), len(posterior.topic_names), len(posterior.vocabulary)
    kept_topics, kept_words, lines = max(3, _LINES // n_docs), max(20, _LINES // n_topics), []
    theta, phi = truth.get("doc_topics"), truth.get("topics")
    tables = {
        DOC_TOPICS: posterior.doc_topics_table(LEVEL, kept_topics if kept_topics < n_topics else None, theta),
        TOPIC_WORDS: posterior.topic_words_table(LEVEL, kept_words, phi),
    }
    if kept_topics < n_topics:
        lines.append(f"{DOC_TOPICS} holds each document's {kept_topics} leading topics.")
    if kept_words < n_words:
        lines.append(f"{TOPIC_WORDS} holds each topic's {kept_words:,} leading words.")
    for name, table in tables.items():
        write_table(folder / name, table)
        if "true" in table:
            lines.append(f"The {LEVEL:.0%} intervals in {name} hold {coverage(table):.1%} of the true values.")
    write_table(folder / "diagnostics.csv", posterior.diagnostics)
    write_table(folder / "topics.csv", posterior.topic_diagnostics)
    posterior.plot_doc_topics(theta, level=LEVEL).savefig(folder / "doc_topics.png", dpi=110)
    posterior.plot_topic_words(phi, level=LEVEL).savefig(folder / "topic_words.png", dpi=110)
    return lines
