"""Documents to counts, over a vocabulary that grows or over a model's fixed one.

From a million characters up, texts are counted by compiled loops, a piece of up to four million characters on each
thread. The loops take about a second to compile on first use, and are then kept. They apply the common rules to ASCII,
and hand every other word to the same Python code that cuts a single text.
"""

import struct
import sys
from array import array
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, count
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from torchtopics.errors import InputError
from torchtopics.formats.columns import are_texts
from torchtopics.formats.matrices import gather, move_columns, stack, wrap
from torchtopics.formats.options import BATCH_CHARACTERS, BATCH_DOCUMENTS, MAX_WORDS
from torchtopics.formats.threads import in_threads, n_threads
from torchtopics.text.cutting import GAP
from torchtopics.text.limits import Frequencies
from torchtopics.text.wordlists import WordList
from torchtopics.text.words import MAX_WORD_CHARACTERS, Pipeline

Document = str | Sequence[str]
_Value = TypeVar("_Value")

SCAN_FROM_CHARACTERS = 1_000_000  # below this, loading the compiled scanner takes longer than it saves
_PIECE_CHARACTERS = 4_000_000  # many, since each piece numbers its words again; few, for the cache
_GRAINS = 16  # in a full piece
_REMEMBERED = 500_000

_pack = struct.Struct("i").pack


def batches(
    documents: Iterable[Document], size: int = BATCH_CHARACTERS, most: int = BATCH_DOCUMENTS
) -> Iterator[Sequence[Document]]:
    """Consecutive documents of about `size` characters, or tokens, in all, and at `most` that many."""
    batch, filled = [], 0
    for document in documents:
        batch.append(document)
        filled += len(document)
        if filled >= size or len(batch) >= most:
            yield batch
            batch, filled = [], 0
    if batch:
        yield batch


def without_unknown(counts: sparse.csr_matrix) -> tuple[sparse.csr_matrix, int]:
    """Split counts of documents x (V + 1) into the first V columns and the sum of the last."""
    n_words = counts.shape[1] - 1
    known = counts.indices < n_words
    unknown = np.flatnonzero(~known)
    indptr = (counts.indptr - np.searchsorted(unknown, counts.indptr)).astype(counts.indptr.dtype)
    matrix = wrap(counts.data[known], counts.indices[known].astype(np.int32, copy=False), indptr, n_words)
    return matrix, round(counts.data[unknown].sum(dtype=np.float64))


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
        self._known = dict(zip(vocabulary or (), count()))
        growing: dict[str, bytes] = defaultdict(map(_pack, count()).__next__)
        self._by_base: dict[str, bytes] = growing if vocabulary is None else _Memo(self._look_up)
        self._by_word = growing if vocabulary is None else _Memo(lambda word: self._look_up(self._base(word)))
        self._words = pipeline.cutter.words
        self._bases = _Memo(self._base)
        self._sequences = _Memo(lambda chunk: list(map(self._base, pipeline.cutter.sequence(chunk))))
        self._by_chunk = _Memo(self._cut) if pipeline.source == "rules" else self._by_word
        self._scanner: Any = None

    def words(self) -> list[str]:
        """The words seen so far, by column."""
        return list(self._by_word if self.pipeline.source == "rules" else map(_checked, self._by_word))

    def count_onto(self, documents: Sequence[Document], keep: Callable[[sparse.csr_matrix], None]) -> Frequencies:
        """With no vocabulary: `keep` blocks of documents x the words seen so far. Their rows may be unsorted."""
        counted, found, width = Frequencies(), [], 0
        if pieces := self._pieces_to_scan(documents):
            for piece, columns, new_words in self._scanner.count(pieces):
                found.append(new_words)
                _check_width(width := width + len(new_words))
                counts = piece.counts
                keep(counts := wrap(counts.data, columns.take(counts.indices), counts.indptr, width, is_sorted=False))
                counted.add_sums(columns, piece.totals, piece.spread, counts)
            return counted.named(WordList.joined(found))
        for batch in batches(documents):
            counts = self._count_one_by_one(batch)
            _check_width(self._width)
            keep(counts)
            counted.add(counts)
        return counted.named(WordList.of(self.words()))

    def count(self, documents: Sequence[Document]) -> tuple[sparse.csr_matrix, int]:
        """With a vocabulary: the counts of documents x V, and the number of tokens of unknown words."""
        if are_texts(documents) and (pieces := self._pieces_to_scan(documents)):
            moved = in_threads(self._in_vocabulary, self._targets(pieces))
        else:
            moved = map(without_unknown, map(self._count_one_by_one, list(batches(documents)) or [[]]))
        parts, unknown = zip(*moved, strict=True)
        return stack(parts), sum(unknown)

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

    def _pieces_to_scan(self, texts: Iterable[Any]) -> Iterator[Any] | None:
        """The texts in pieces that keep every thread busy, or None if they are better counted one by one."""
        if self.pipeline.source != "rules" or self.pipeline.phrases:
            return None
        least, texts = SCAN_FROM_CHARACTERS // (1 if self._scanner is None else 10), iter(texts)
        head = next(batches(texts, least, sys.maxsize), [])
        if not head or sum(map(len, head)) < least:
            return None
        if self._scanner is None:
            from torchtopics.text.scanning import Scanner

            self._scanner = Scanner(self.pipeline, _REMEMBERED)
        return _pieces(chain(head, texts))

    def _targets(self, pieces: Iterator[Any]) -> Iterator[tuple[sparse.csr_matrix, np.ndarray]]:
        """Each piece's counts, with the vocabulary's column for each of its own, or -1."""
        targets = array("i")
        for piece, columns, new_words in self._scanner.count(pieces):
            targets.frombytes(self._columns(new_words).tobytes())
            yield piece.counts, np.frombuffer(targets, np.int32)[columns]

    def _in_vocabulary(self, job: tuple[sparse.csr_matrix, np.ndarray]) -> tuple[sparse.csr_matrix, int]:
        return without_unknown(move_columns(*job, self._width))

    def _columns(self, words: WordList) -> np.ndarray:
        """`_look_up` for the base forms of many words, with -1 for those that are removed."""
        pipeline, (vocabulary, forms) = self.pipeline, self._lists
        columns = words.places_in(vocabulary)
        unknown = np.flatnonzero(columns < 0)
        columns[unknown[~pipeline.are_removed(words.take(unknown))]] = self._width - 1
        # Only these can have another base form. A broken word is not ASCII.
        places = np.flatnonzero(pipeline.lemmas | ~words.are_ascii() | (words.places_in(forms) >= 0))
        found = [column or _pack(-1) for column in map(self._by_word.__getitem__, words.take(places))]
        columns[places] = np.frombuffer(b"".join(found), np.int32)
        return columns

    @cached_property
    def _lists(self) -> tuple[WordList, WordList]:
        return WordList.of(self._vocabulary or []), WordList.of(list(self.pipeline.forms))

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

    def _look_up(self, word: str) -> bytes:
        if word in self._known:
            return _pack(self._known[word])
        return b"" if self.pipeline.reason_to_remove(word) else _pack(self._width - 1)


def _pieces(texts: Iterable[Document]) -> Iterator[list[Document]]:
    """Large pieces, which shrink toward the end so that the threads finish together."""
    threads, unit = n_threads(), _PIECE_CHARACTERS // _GRAINS
    grains, waiting = batches(texts, unit, BATCH_DOCUMENTS // _GRAINS), deque[tuple[Sequence[Document], int]]()
    ahead = least = 0
    while True:
        while ahead < threads * _PIECE_CHARACTERS and (grain := next(grains, None)):
            waiting.append((grain, size := max(unit, sum(map(len, grain)))))
            ahead += size
        if not waiting:
            return
        share = min(ahead // threads + 1, _PIECE_CHARACTERS)
        least = least or min(share, _PIECE_CHARACTERS // 4)
        piece, left = list[Document](), max(ahead - max(share, least), 0)
        while ahead > left:
            grain, size = waiting.popleft()
            piece += grain
            ahead -= size
        yield piece


def _check_width(n_words: int) -> None:
    if n_words > MAX_WORDS:
        raise InputError(f"The texts have over {MAX_WORDS:,} distinct words, the limit. Remove codes and ids.")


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
