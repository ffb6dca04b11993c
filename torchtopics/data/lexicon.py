"""What a fitted model keeps of its corpus, so that it can count new data in its own columns."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from torchtopics.data.corpus import Corpus
from torchtopics.data.inputs import Documents, recognize
from torchtopics.data.options import split_options
from torchtopics.errors import InputError
from torchtopics.formats.matrices import move_columns, wrap
from torchtopics.text.counting import Counter, Document, batches
from torchtopics.text.options import Tokenizer
from torchtopics.text.stoplists import stop_list
from torchtopics.text.words import Pipeline, is_japanese


@dataclass(frozen=True, repr=False)
class Lexicon:
    """A model's V columns, their words if it has any, and the way from text to them. Threads may share one."""

    n_words: int
    vocabulary: list[str] | None = None
    pipeline: Pipeline | None = None
    text_column: str | None = None

    @classmethod
    def of(cls, corpus: Corpus) -> "Lexicon":
        return cls(int(corpus.counts.shape[1]), corpus.vocabulary, corpus.pipeline, corpus.text_column)

    def to_json(self) -> dict[str, Any]:
        """Plain JSON values. A user's tokenizer is left out."""
        return self.__getstate__() | {"pipeline": self.pipeline and self.pipeline.to_json()}

    @classmethod
    def from_json(cls, state: dict[str, Any], tokenizer: Tokenizer | None = None) -> "Lexicon":
        pipeline = state["pipeline"] and Pipeline.from_json(state["pipeline"], tokenizer)
        if state["vocabulary"] is not None and len(state["vocabulary"]) != state["n_words"]:
            raise InputError("The saved vocabulary does not match the number of columns. Restore the file from a copy.")
        return cls(state["n_words"], state["vocabulary"], pipeline, state["text_column"])

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __repr__(self) -> str:
        return f"Lexicon({self.n_words:,} words)"

    def corpus(self, data: Any) -> Corpus:
        """Count any data in the model's columns, with a row for each of its documents."""
        found = recognize(data, self.text_column, self.n_words)
        if isinstance(found, Documents):
            counts, unknown = self._count(found.items)
            return found.counted(counts, vocabulary=self.vocabulary, pipeline=self.pipeline, unknown_tokens=unknown)
        if found.vocabulary is None or self.vocabulary is None:
            if found.pipeline is not None and found.counts.shape[1] != self.n_words:
                raise InputError(_NO_WORDS)
            if found.counts.shape[1] != self.n_words:
                raise InputError(
                    f"X has {found.counts.shape[1]} features, but torchtopics is expecting {self.n_words} features "
                    "as input. Count new documents in the columns that it was fitted on, or pass their vocabulary too."
                )
            return found if found.vocabulary == self.vocabulary else replace(found, vocabulary=self.vocabulary)
        if found.vocabulary == self.vocabulary and (found.texts is None or self._cuts_like(found.pipeline)):
            return found
        counts, unknown = self._match(found) if found.texts is None else self._count(found.texts)
        return replace(
            found,
            counts=counts,
            vocabulary=self.vocabulary,
            pipeline=self.pipeline,
            unknown_tokens=unknown,
            _removed=None,
        )

    def read(self, path: str | PathLike[str], **options: Any) -> Corpus:
        """Read a file, a folder or a store in the model's columns. The options are the fields of `ReadOptions`."""
        from torchtopics.data.reading import load

        read_options, _ = split_options(options)
        return self.corpus(load(Path(path), read_options, self.text_column, self.n_words))

    def tokens(self, text: str) -> list[tuple[str, int]]:
        """The text in pieces that join back to it, each with its word's column, or -1."""
        pieces, done = [], 0
        for start, end, word in self._counter.pipeline.spans(text):
            if start >= done and word in self._columns:
                pieces += [(text[done:start], -1), (text[start:end], self._columns[word])]
                done = end
        return [piece for piece in [*pieces, (text[done:], -1)] if piece[0]]

    def word_ids(self, word: str) -> list[int]:
        """The columns of a word as a user types it: none if it is unknown, and several for a phrase."""
        pipeline = self._counter.pipeline
        if word in self._columns:
            return [self._columns[word]]
        if pipeline.source != "rules" and pipeline.tokenizer is None:
            return []
        return [column for _, column in self.tokens(word) if column >= 0]

    @cached_property
    def _columns(self) -> dict[str, int]:
        return {word: column for column, word in enumerate(self.vocabulary or [])}

    @cached_property
    def _counter(self) -> Counter:
        if self.vocabulary is None:
            raise InputError(_NO_WORDS)
        if self.pipeline is not None:
            return Counter(self.pipeline, self.vocabulary)
        # The counts came with words but no pipeline, so the built-in rules are the best match for them.
        language = "ja" if is_japanese(self.vocabulary) else "en"
        return Counter(Pipeline(language, stop_words=stop_list(language)), self.vocabulary)

    def _cuts_like(self, pipeline: Pipeline | None) -> bool:
        if pipeline is None or self.pipeline is None:
            return pipeline is self.pipeline
        return (pipeline.source, pipeline.language) == (self.pipeline.source, self.pipeline.language)

    def _count(self, documents: Sequence[Document]) -> tuple[sparse.csr_matrix, int]:
        parts = list(map(self._counter.count, batches(documents))) or [self._counter.count([])]
        for part in parts:
            part.sort_indices()
        return self._without_unknown(parts[0] if len(parts) == 1 else sparse.vstack(parts, "csr"))

    def _match(self, corpus: Corpus) -> tuple[sparse.csr_matrix, int]:
        targets = np.array([self._columns.get(word, self.n_words) for word in corpus.vocabulary or []])
        if (targets == self.n_words).all():
            raise InputError(
                f"The counts share no word with the model: theirs begin {(corpus.vocabulary or [])[:3]}, and its "
                f"{(self.vocabulary or [])[:3]}. Check the vocabulary, or pass a bare matrix to match by position."
            )
        return self._without_unknown(move_columns(corpus.counts, targets, self.n_words + 1))

    def _without_unknown(self, counts: sparse.csr_matrix) -> tuple[sparse.csr_matrix, int]:
        """Split counts of documents x (V + 1) into the first V columns and the sum of the last."""
        known = counts.indices < self.n_words
        unknown = np.flatnonzero(~known)
        indptr = (counts.indptr - np.searchsorted(unknown, counts.indptr)).astype(counts.indptr.dtype)
        matrix = wrap(counts.data[known], counts.indices[known].astype(np.int32, copy=False), indptr, self.n_words)
        return matrix, round(counts.data[unknown].sum(dtype=np.float64))


_NO_WORDS = "This model was fitted on a matrix with no vocabulary, so it cannot read words. Pass counts in its columns."
