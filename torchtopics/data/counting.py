"""Documents to counts, over a vocabulary that grows or over a model's fixed one."""

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from torchtopics.errors import InputError

from .matrices import gather
from .options import MAX_WORDS
from .words import Pipeline

Document = str | Sequence[str]

BATCH_CHARACTERS = 16_000_000
BATCH_DOCUMENTS = 100_000
_REMEMBERED_CHUNKS = 1_000_000


def batch_ranges(documents: Sequence[Document]) -> Iterator[range]:
    """Consecutive rows that are few and short enough to count at once."""
    start = size = 0
    for row, length in enumerate(map(len, documents), 1):
        size += length
        if size >= BATCH_CHARACTERS or row - start >= BATCH_DOCUMENTS or row == len(documents):
            yield range(start, row)
            start, size = row, 0


class _Memo(dict[str, bytes]):
    """Remembers a function's results, so that a hit is a dictionary look-up that `map` does without Python code."""

    def __init__(self, function: Callable[[str], bytes]) -> None:
        self.function = function

    def __missing__(self, key: str) -> bytes:
        value = self[key] = self.function(key)
        return value


class Counter:
    """Counts documents. Word numbers travel as packed int32, so a document's are one `bytes.join` away.

    With a `vocabulary`, column V collects the unknown words and removed words are not counted. Without, every word
    gets a column when it is first seen, in the order of `words`.
    """

    def __init__(self, pipeline: Pipeline, vocabulary: Sequence[str] | None = None) -> None:
        self.pipeline = pipeline
        self.words = [] if vocabulary is None else list(vocabulary)
        self._fixed = vocabulary is not None
        self._known = {word: _pack(column) for column, word in reversed(list(enumerate(self.words)))}
        self._by_word = _Memo(self._look_up if self._fixed else self._add)
        self._by_chunk = _Memo(self._cut) if pipeline.source == "rules" else self._by_word

    def count(self, documents: Sequence[Document]) -> sparse.csr_matrix:
        """Counts of documents x (V + 1) for a fixed vocabulary, or else documents x the words seen so far."""
        join, chunks = b"".join, self.pipeline.chunks
        by_chunk, by_word = self._by_chunk.__getitem__, self._by_word.__getitem__
        rows = [
            join(map(by_chunk, chunks(document)) if isinstance(document, str) else map(by_word, document))
            for document in documents
        ]
        self._forget()
        indptr = np.cumsum([0, *map(len, rows)]) // 4
        columns = np.frombuffer(bytearray().join(rows), np.int32)
        return gather(np.ones(len(columns), np.float32), columns, indptr, len(self.words) + self._fixed)

    def _cut(self, chunk: str) -> bytes:
        return b"".join(map(self._by_word.__getitem__, self.pipeline.words(chunk)))

    def _add(self, word: str) -> bytes:
        if len(self.words) >= MAX_WORDS:
            raise InputError(f"The texts have over {MAX_WORDS:,} distinct words, the limit. Remove codes and ids.")
        self.words.append(_checked(word))
        return _pack(len(self.words) - 1)

    def _look_up(self, word: str) -> bytes:
        if word in self._known:
            return self._known[word]
        return b"" if self.pipeline.reason_to_remove(_checked(word)) else _pack(len(self.words))

    def _forget(self) -> None:
        """Bound the memos. A Japanese chunk is a whole paragraph, and seldom comes again."""
        limit = _REMEMBERED_CHUNKS // (100 if self.pipeline.language == "ja" else 1)
        if self._by_chunk is not self._by_word and len(self._by_chunk) > limit:
            self._by_chunk.clear()
        if self._fixed and len(self._by_word) > _REMEMBERED_CHUNKS:
            self._by_word.clear()


def _pack(column: int) -> bytes:
    return column.to_bytes(4, sys.byteorder)


def _checked(token: Any) -> str:
    if not isinstance(token, str):
        raise InputError(f"Tokens must be strings, not {type(token).__name__} ({token!r}). Convert them with str().")
    return str(token)
