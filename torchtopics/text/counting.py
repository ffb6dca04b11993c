"""Documents to counts, over a vocabulary that grows or over a model's fixed one."""

import struct
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, count
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from torchtopics.errors import InputError
from torchtopics.formats.matrices import gather
from torchtopics.formats.options import BATCH_CHARACTERS, BATCH_DOCUMENTS, MAX_WORDS
from torchtopics.text.cutting import GAP
from torchtopics.text.words import MAX_WORD_CHARACTERS, Pipeline

Document = str | Sequence[str]
_Value = TypeVar("_Value")

SCAN_FROM_CHARACTERS = 1_000_000  # below this, loading the compiled scanner takes longer than it saves
_SCAN_CHARACTERS = 4_000_000
_REMEMBERED = 500_000

_pack = struct.Struct("i").pack


def batches(documents: Iterable[Document], size: int = BATCH_CHARACTERS) -> Iterator[Sequence[Document]]:
    """Consecutive documents of about `size` characters, or tokens, in all."""
    batch, filled = [], 0
    for document in documents:
        batch.append(document)
        filled += len(document)
        if filled >= size or len(batch) >= BATCH_DOCUMENTS:
            yield batch
            batch, filled = [], 0
    if batch:
        yield batch


class _Memo(dict[str, _Value]):
    """Remembers a function's results, so that a hit is a dictionary look-up that `map` does without Python code."""

    def __init__(self, function: Callable[[str], _Value]) -> None:
        self.function = function

    def __missing__(self, key: str) -> _Value:
        if len(self) > _REMEMBERED:
            self.clear()
        value = self.function(key)
        if len(key) <= MAX_WORD_CHARACTERS:  # a Japanese chunk is a whole paragraph, and seldom comes again
            self[key] = value
        return value


class Counter:
    """Counts documents. Columns travel as packed int32, so a document's are one `bytes.join` away.

    With a `vocabulary`, column V collects the unknown words and removed words are not counted. Without, every word
    gets a column when it is first seen, as it is cut; it takes its base form only if there are phrases to find.
    """

    def __init__(self, pipeline: Pipeline, vocabulary: Sequence[str] | None = None) -> None:
        self.pipeline = pipeline
        self._vocabulary = vocabulary
        self._known = {word: _pack(column) for column, word in enumerate(vocabulary or ())}
        growing: dict[str, bytes] = defaultdict(map(_pack, count()).__next__)
        self._by_base: dict[str, bytes] = growing if vocabulary is None else _Memo(self._look_up)
        self._by_word = growing if vocabulary is None else _Memo(lambda word: self._look_up(self._base(word)))
        self._words = pipeline.cutter.words
        self._bases = _Memo(self._base)
        self._sequences = _Memo(lambda chunk: list(map(self._base, pipeline.cutter.sequence(chunk))))
        self._by_chunk = _Memo(self._cut) if pipeline.source == "rules" else self._by_word
        # Scanners that no thread is using, each with the columns of its chunks and where each chunk's begin.
        self._idle: deque[tuple[Any, np.ndarray, np.ndarray]] = deque()

    def words(self) -> list[str]:
        """The words seen so far, by column."""
        return list(self._by_word if self.pipeline.source == "rules" else map(_checked, self._by_word))

    def count(self, documents: Sequence[Document]) -> sparse.csr_matrix:
        """Counts of documents x (V + 1), or documents x the words seen so far. Rows may be unsorted."""
        is_text = self.pipeline.source == "rules" and all(isinstance(document, str) for document in documents)
        least = SCAN_FROM_CHARACTERS // (20 if self._idle else 1)
        is_large = is_text and not self.pipeline.phrases and sum(map(len, documents)) >= least
        counts = self._count_by_scanning(documents) if is_large else self._count_one_by_one(documents)
        if self._vocabulary is None and self._width > MAX_WORDS:
            raise InputError(f"The texts have over {MAX_WORDS:,} distinct words, the limit. Remove codes and ids.")
        return counts

    def sequences(self, documents: Iterable[Document]) -> tuple[np.ndarray, np.ndarray]:
        """The columns of the documents' words and gaps in order, with a gap after each, and where each ends."""
        by_base = self._by_base.__getitem__
        columns, indptr = _unpack([b"".join(map(by_base, [*self._sequence(document), GAP])) for document in documents])
        return columns, indptr[1:]

    @property
    def _width(self) -> int:
        return len(self._by_word) if self._vocabulary is None else len(self._vocabulary) + 1

    def _count_one_by_one(self, documents: Sequence[Document]) -> sparse.csr_matrix:
        join, chunks = b"".join, self.pipeline.chunks
        by_chunk, by_word = self._by_chunk.__getitem__, self._by_word.__getitem__
        if self.pipeline.phrases:
            joined = map(self.pipeline.finder.join, map(self._sequence, documents))
            rows = [join(map(self._by_base.__getitem__, filter(None, words))) for words in joined]
        else:
            rows = [
                join(map(by_chunk, chunks(document)) if isinstance(document, str) else map(by_word, _flat(document)))
                for document in documents
            ]
        columns, indptr = _unpack(rows)
        return gather(np.ones(len(columns), np.float32), columns, indptr, self._width)

    def _count_by_scanning(self, texts: Sequence[Any]) -> sparse.csr_matrix:
        """A second thread scans pieces of the texts and adds them up, while this one runs the word rules."""
        from torchtopics.text.scanning import Scanner, decode, encode, tally

        try:
            scanner, words, word_ptr = self._idle.pop()
        except IndexError:
            scanner, words, word_ptr = Scanner(), np.zeros(0, np.int32), np.zeros(1, np.int64)
        pieces: Iterator[Any] = batches(texts, _SCAN_CHARACTERS)
        tallies, mask = [], self.pipeline.mask
        with ThreadPoolExecutor(1) as pool:
            for future in [pool.submit(scanner.scan, *encode(list(map(mask, piece)))) for piece in pieces]:
                scan = future.result()
                new_words, new_ptr = _unpack(self._cut_all(decode(scan.new)))
                n_kept = word_ptr[scan.n_known]
                words = np.concatenate([words[:n_kept], new_words])
                word_ptr = np.concatenate([word_ptr[: scan.n_known], new_ptr + n_kept])
                tallies.append(pool.submit(tally, scan.ids, scan.indptr, words, word_ptr, self._width))
        if len(words) < 8 * _REMEMBERED:
            self._idle.append((scanner, words, word_ptr))
        parts = [future.result() for future in tallies]
        return sparse.vstack([sparse.csr_matrix(part, (len(part[2]) - 1, self._width)) for part in parts], "csr")

    def _sequence(self, document: Document) -> list[str]:
        """A document's base forms and gaps."""
        chunks = self.pipeline.chunks(document) if isinstance(document, str) else _flat(document)
        if isinstance(document, str) and self.pipeline.source == "rules":
            return list(chain.from_iterable(map(self._sequences.__getitem__, chunks)))
        return list(map(self._bases.__getitem__, chunks))

    def _base(self, word: str) -> str:
        return self.pipeline.base(_checked(word), self._known)

    def _cut(self, chunk: str) -> bytes:
        words = self._words(chunk)
        return self._by_word[words[0]] if len(words) == 1 else b"".join(map(self._by_word.__getitem__, words))

    def _cut_all(self, chunks: list[str]) -> list[bytes]:
        join, by_word = b"".join, self._by_word.__getitem__
        cut = self.pipeline.cutter.all_words(chunks)
        return [by_word(words) if isinstance(words, str) else join(map(by_word, words)) for words in cut]

    def _look_up(self, word: str) -> bytes:
        if word in self._known:
            return self._known[word]
        return b"" if self.pipeline.reason_to_remove(word) else _pack(self._width - 1)


def _unpack(rows: list[bytes]) -> tuple[np.ndarray, np.ndarray]:
    """All the columns, and where each row's begin."""
    indptr = np.zeros(len(rows) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, rows), np.int64, len(rows)) // 4, out=indptr[1:])
    return np.frombuffer(bytearray(b"".join(rows)), np.int32), indptr


def _flat(tokens: Sequence[str]) -> Sequence[str]:
    if len(tokens):
        _checked(tokens[0])
    return tokens


def _checked(token: Any) -> str:
    if not isinstance(token, str):
        raise InputError(
            f"Tokens must be strings, not {type(token).__name__} ({token!r:.40}). Pass flat lists of them."
        )
    return str(token)
