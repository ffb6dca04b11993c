"""Which of the words that were counted become the vocabulary, and why the others do not."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np
import pandas as pd
from scipy import sparse

from torchtopics.errors import InputError
from torchtopics.text.counting import Counter, Document
from torchtopics.text.options import TextOptions
from torchtopics.text.stoplists import language_code, languages, stop_list
from torchtopics.text.words import ACRONYMS, UNSPACED, Pipeline, is_japanese


@dataclass(frozen=True)
class Selection:
    """`targets[j]` is the place in `vocabulary` of the j-th word counted, or -1."""

    vocabulary: list[str]
    targets: np.ndarray
    pipeline: Pipeline
    removed_words: pd.DataFrame
    notes: list[str]


class VocabularyBuilder:
    """Counts batches of documents over all their words, and then chooses among the words."""

    def __init__(self, sample: Sequence[Document], options: TextOptions) -> None:
        self._options = options
        self._counter = Counter(_first_pipeline(sample, options))
        self._totals = np.zeros(0)
        self._spread = np.zeros(0, np.int64)  # the number of documents that hold each word
        self._n_docs = 0

    def count(self, documents: Sequence[Document]) -> sparse.csr_matrix:
        """Counts of documents x the words seen so far."""
        counts = self._counter.count(documents)
        grown = (0, counts.shape[1] - len(self._totals))
        self._totals = np.pad(self._totals, grown) + counts.T @ np.ones(counts.shape[0], np.float32)
        self._spread = np.pad(self._spread, grown)
        np.add.at(self._spread, counts.indices, 1)
        self._n_docs += int(np.count_nonzero(np.diff(counts.indptr)))
        return counts

    def select(self) -> Selection:
        listed, options = self._counter.words(), self._options
        words = np.array(listed, dtype=object)
        notes = self._check_scripts(listed)
        language, has_no_list = self._language(words)
        stop_words = stop_list(language) | self._as_words(options.stop_words)
        keep_words = self._as_words(options.keep_words)
        pipeline = replace(self._counter.pipeline, language=language, stop_words=stop_words - keep_words)

        reasons = np.array(list(map(pipeline.reason_to_remove, listed)), dtype=object)
        kept = np.equal(reasons, None)  # type: ignore[call-overload]
        protected = np.fromiter(map(keep_words.__contains__, listed), bool, len(words))

        def remove(which: np.ndarray, reason: str) -> np.ndarray:
            which = which & kept & ~protected
            reasons[which], kept[which] = reason, False
            return words[which]

        common = [*remove(self._function_words(words), "function word")] if has_no_list else []
        remove(self._spread < (fewest := self._min_df(kept)), f"in fewer than {fewest:,} documents")
        common.extend(remove(self._spread > (most := self._max_df(kept)), f"in more than {most:,} documents"))
        kept |= protected
        limit = options.max_words or (50_000 if self._n_docs < 1_000_000 else 100_000)
        if kept.sum() > limit:
            order = np.lexsort((-self._totals, -self._spread, ~protected, ~kept))
            remove(np.isin(np.arange(len(words)), order[limit:]), f"beyond the {limit:,} most widespread")

        removed = self._removed_words(words, reasons, ~kept)
        if not kept.any():
            raise InputError(_why_empty(removed))
        columns = sorted(np.flatnonzero(kept).tolist(), key=listed.__getitem__)
        targets = np.full(len(words), -1, np.int32)
        targets[columns] = np.arange(len(columns))
        if has_no_list:
            notes.append("There is no stop list for this text, so its commonest short words were removed instead.")
        elif language not in ("en", "none") and options.language == "auto":
            notes.append(f"The language was taken to be {language!r}; --language sets another.")
        pipeline = replace(pipeline, stop_words=pipeline.stop_words.union(common))
        return Selection(words[columns].tolist(), targets, pipeline, removed, notes)

    def _as_words(self, given: Sequence[str] | None) -> frozenset[str]:
        """The user's words as written, and as the pipeline spells them."""
        written = [] if given is None else [str(word) for word in given]
        pipeline = self._counter.pipeline
        if pipeline.source != "rules":
            return frozenset(written)
        return frozenset(written).union(*(pipeline.words(chunk) for word in written for chunk in word.split()))

    def _check_scripts(self, words: list[str]) -> list[str]:
        n_docs = int(self._spread[words.index(UNSPACED)]) if UNSPACED in words else 0
        problem = f"{n_docs:,} of {self._n_docs:,} documents have text in a script that is written without spaces"
        remedy = "For Japanese pass --language ja; for Chinese, Thai and others pass a tokenizer, or lists of tokens."
        if n_docs > self._n_docs / 4 and self._totals[words.index(UNSPACED)] > self._totals.sum() / 20:
            raise InputError(f"{problem}. {remedy}")
        return [f"{problem}, and that text was left out. {remedy}"] if n_docs else []

    def _language(self, words: np.ndarray) -> tuple[str, bool]:
        """The stop list's language, and whether function words must be found by their frequency instead."""
        pipeline, total = self._counter.pipeline, self._totals.sum()
        if pipeline.language != "auto":
            return pipeline.language, pipeline.language != "none" and not stop_list(pipeline.language)
        order = np.argsort(-self._totals)[:300]
        top = {words[j]: self._totals[j] for j in order if len(words[j]) > 1 or words[j] > "z"}
        first = list(top)[:10]

        def coverage(code: str) -> float:
            found = [top[word] for word in top.keys() & stop_list(code)]
            return sum(found) / total if len(found) >= 5 else 0.0

        if coverage("en") >= 0.25:
            return "en", False
        best = max(["en", *languages()], key=coverage)
        # A related language's list covers much of a text too, but misses several of its very commonest words.
        if coverage(best) >= 0.2 and len(stop_list(best).intersection(first)) >= 6:
            return best, False
        # Keywords, codes and text that was cleaned already have no function words to find. Running text has a long
        # tail of words that occur once, and a few short words that are everywhere.
        is_prose = (
            len(words) >= 200
            and np.mean(self._totals == 1) >= 0.25
            and self._spread.max() >= self._n_docs / 4
            and sum(top[word] for word in first) >= 0.08 * total
            and sum(_size(word) <= 3 and word.isalpha() for word in first) >= 5
        )
        return "en" if pipeline.source == "rules" else "none", bool(is_prose and coverage("en") < 0.1)

    def _function_words(self, words: np.ndarray) -> np.ndarray:
        """The commonest words that are also short or all over the corpus."""
        found = np.zeros(len(words), bool)
        for j in np.argsort(-self._totals, kind="stable")[: min(100, len(words) // 10)]:
            found[j] = _size(words[j]) <= 4 or self._spread[j] > self._n_docs / 3
        return found

    def _min_df(self, kept: np.ndarray) -> int:
        if (limit := self._options.min_df) is not None:
            return int(limit if isinstance(limit, Integral) else np.ceil(limit * self._n_docs))
        fewest = (1, 2, 3, 5, 10)[np.searchsorted([50, 1_000, 10_000, 500_000], self._n_docs, side="right")]
        return fewest if np.count_nonzero(self._spread[kept] >= fewest) >= 50 else 1

    def _max_df(self, kept: np.ndarray) -> int:
        if (limit := self._options.max_df) is not None:
            return int(limit if isinstance(limit, Integral) else limit * self._n_docs)
        # Where many words are in most documents, the documents are long or the subjects few: those words matter.
        half = self._n_docs // 2
        are_few = np.count_nonzero(self._spread[kept] > half) <= kept.sum() / 100
        return half if self._n_docs >= 100 and are_few else self._n_docs

    def _removed_words(self, words: np.ndarray, reasons: np.ndarray, removed: np.ndarray) -> pd.DataFrame:
        order = np.flatnonzero(removed)
        order = order[np.argsort(-self._totals[order], kind="stable")]
        counts = self._totals[order].astype(np.int64)
        return pd.DataFrame(
            {"word": words[order], "count": counts, "documents": self._spread[order], "reason": reasons[order]}
        )


def _first_pipeline(sample: Sequence[Document], options: TextOptions) -> Pipeline:
    """The part of the pipeline that must be settled before counting."""
    language = language_code(options.language)
    if not all(isinstance(document, str) for document in sample):
        return Pipeline(language, "tokenizer" if options.tokenizer else "tokens", tokenizer=options.tokenizer)
    if options.tokenizer is not None:
        return Pipeline(language, "tokenizer", tokenizer=options.tokenizer)
    if language == "auto" and is_japanese(sample):  # type: ignore[arg-type]
        language = "ja"
    # A kept word in capitals that is otherwise a stop word is an acronym, like WHO.
    stop_words = stop_list("en" if language == "auto" else language)
    written = () if options.keep_words is None else map(str, options.keep_words)
    capitals = {word for word in written if word.isupper() and word.lower() in stop_words}
    return Pipeline(language, cased=ACRONYMS | capitals)


def _size(word: str) -> int:
    """A word's length in letters, where a Chinese character or a Korean syllable is worth three."""
    return sum(3 if character >= "\u3400" else 1 for character in word)


def _why_empty(removed: pd.DataFrame) -> str:
    if removed.empty:
        return "The vocabulary is empty, because no document has a word in it. Check that you passed the right texts."
    causes = ", ".join(f"{reason} ({n:,})" for reason, n in removed["reason"].value_counts().items())
    return (
        f"The vocabulary is empty, because every word was removed: {causes}. "
        'Loosen min_df and max_df, or set keep_words or language="none".'
    )
