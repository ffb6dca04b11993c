"""Word options for data that is counted already: they can remove columns, and nothing else."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from torchtopics.errors import InputError
from torchtopics.text.cutting import ACRONYMS
from torchtopics.text.entries import Entries
from torchtopics.text.limits import COMMON, RARE, SURPLUS, Choice, Frequencies, Parts, bounds, copies
from torchtopics.text.options import TextOptions
from torchtopics.text.stoplists import language_codes, stop_list
from torchtopics.text.vocabulary import Selection
from torchtopics.text.wordlists import WordList
from torchtopics.text.words import Pipeline

LIMITS = ("min_df", "max_df", "max_words")
_LISTS = ("stop_words", "keep_words")


def merged(applied: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Two sets of `TextOptions.given`. Stop and keep words add up, and for the rest the `given` ones count."""
    lists = {name: sorted({*applied.get(name, ()), *given[name]}) for name in _LISTS if name in given}
    return applied | given | lists


def unapplied(pipeline: Pipeline | None, options: TextOptions) -> dict[str, Any]:
    """The given options that would change the columns of a corpus with this pipeline."""
    done: dict[str, Any] = {"lemmas": False, "phrases": False}
    if pipeline is not None:
        done |= {"lemmas": pipeline.lemmas, "word_rules": pipeline.rules} | pipeline.options
    wanted = merged(done, options.given())
    # By `repr`, since 1 is a number of documents and 1.0 is all of them.
    found = {name: value for name, value in wanted.items() if repr(value) != repr(done.get(name))}
    if pipeline is not None and language_codes(found.get("language", "")) == list(pipeline.languages):
        del found["language"]
    found.pop("deduplicate", None)
    return found


def choose_columns(
    words: list[str], parts: Parts, pipeline: Pipeline | None, new: dict[str, Any], deduplicate: bool
) -> Selection:
    """The columns that the `new` options leave, in their order."""
    pipeline = pipeline or Pipeline("none", "counts")
    applied = merged(pipeline.options, new)
    codes = language_codes(new.get("language", "none"))
    if unlisted := [code for code in codes if code != "none" and not stop_list(code)]:
        raise InputError(f"There is no stop list for the language {unlisted[0]!r}. Pass its words as stop_words.")
    keep = _matches(words, applied.get("keep_words", ()), pipeline)
    listed = frozenset().union(*map(stop_list, codes))
    stop = _matches(words, new.get("stop_words", ()), pipeline) | {word for word in words if _folded(word) in listed}
    stop -= keep
    is_stop = np.array([word in stop for word in words], bool)
    skipped = copies(parts, np.where(is_stop, -1, np.arange(len(words)))) if deduplicate else None
    choice = Choice(Frequencies.of(WordList.of(words), parts, skipped), {"stop word": is_stop}, keep)
    choice.limit(TextOptions(**{name: new[name] for name in LIMITS if name in new}), by_default=False)
    removed, dropped = choice.removed_words(), pipeline.dropped
    if pipeline.source == "counts":
        originals = np.delete(np.arange(len(words) + len(dropped)), np.array(dropped, int))
        dropped = tuple(sorted([*dropped, *originals[~choice.kept].tolist()]))
    stop_words = pipeline.stop_words.union(stop, choice.common)
    pipeline = replace(pipeline, stop_words=stop_words, options=applied, dropped=dropped)
    targets = np.where(choice.kept, np.cumsum(choice.kept) - 1, -1)
    return Selection([words[column] for column in np.flatnonzero(choice.kept)], targets, pipeline, removed, [])


def lost_words(removed: pd.DataFrame, new: dict[str, Any], n_docs: int, n_words: int) -> list[str]:
    """The words that were `removed` earlier and that the `new` options would have kept."""
    fewest, most = bounds(TextOptions(min_df=new.get("min_df"), max_df=new.get("max_df")), n_docs)
    reasons, spread, keep = removed["reason"].astype(str), removed["documents"], new.get("keep_words", [])
    wanted = (
        removed["word"].isin([*keep, *map(_folded, keep)])
        | (reasons.str.startswith(RARE) & ("min_df" in new) & (spread >= fewest))
        | (reasons.str.startswith(COMMON) & ("max_df" in new) & (spread <= most))
        | (reasons.str.startswith(SURPLUS) & (new.get("max_words", 0) > n_words))
        | ((reasons == "stop word") & (new.get("language") == "none"))
    )
    return removed["word"][wanted].tolist()


def _matches(words: list[str], given: list[str], pipeline: Pipeline) -> set[str]:
    """Those of the words that are given. The names of counts match in any case, and with `_` for a space."""
    if pipeline.source == "counts":
        folded = set(map(_folded, given))
        return {word for word in words if _folded(word) in folded}
    entries = Entries.of(given, pipeline).words
    return (entries | set(map(pipeline.base, entries))).intersection(words)


def _folded(word: str) -> str:
    return word if word in ACRONYMS else word.lower().replace("_", " ")
