"""Count many texts on all threads. Each takes a piece of them from bytes to counts, over the piece's own words.

The rules run once for each distinct chunk of a piece. Only the numbering of the words is done a piece at a time, in
order, so the result does not depend on the pieces or the threads.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import compress, filterfalse
from typing import NamedTuple

import numpy as np
from scipy import sparse

from torchtopics.formats.matrices import wrap
from torchtopics.formats.threads import in_threads
from torchtopics.text import kernels
from torchtopics.text.cutting import DOMAINS, EDGES, JOINERS, SYMBOLS
from torchtopics.text.kernels import END, PADDING
from torchtopics.text.markup import BROKEN, SOFT_HYPHEN
from torchtopics.text.wordlists import WordList
from torchtopics.text.words import MAX_WORD_CHARACTERS, Pipeline
from torchtopics.text.workers import Workers

_BETWEEN = chr(kernels.BETWEEN)
_BREAK, _FILLER = bytes([kernels.BREAK]), bytes([kernels.FILLER])
_WORD_KINDS = np.where(np.arange(256) == END, kernels.SPACE, 0).astype(np.int32)

Spell = Callable[[list[bytes]], list[bytes]]


class Spans(NamedTuple):
    """Text t is `content[starts[t]:ends[t]]`, and a space follows it."""

    content: np.ndarray
    starts: np.ndarray
    ends: np.ndarray

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Spans":
        """Of ASCII texts."""
        lengths = np.fromiter(map(len, texts), np.int64, len(texts))
        ends, padding = np.cumsum(lengths + 1) + PADDING, _BETWEEN * PADDING
        content = bytearray(_BETWEEN.join([padding, *texts, padding]), "ascii")
        return cls(np.frombuffer(content, np.uint8), ends - lengths, ends)

    def replaced(self, rows: np.ndarray, texts: list[bytes]) -> "Spans":
        """With other texts in some rows."""
        if not texts:
            return self
        lengths = np.fromiter(map(len, texts), np.int64, len(texts))
        starts, ends = self.starts.copy(), self.ends.copy()
        ends[rows] = np.cumsum(lengths + 1) + len(self.content) - 1
        starts[rows] = ends[rows] - lengths
        more = np.frombuffer(b"\n".join([*texts, bytes(PADDING)]), np.uint8)
        return Spans(np.concatenate([self.content, more]), starts, ends)


class Table:
    """Numbers chunks, or words, as they first appear."""

    def __init__(self, kinds: np.ndarray, expected: int) -> None:
        self._kinds, self.size = kinds, 0
        self._slots = np.zeros(2 << expected.bit_length(), np.int32)
        self._places = np.full(1, PADDING, np.int64)
        self._spellings = np.full(PADDING, END, np.uint8)

    def number(self, texts: Spans) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of the texts' chunks, one after another, and where each text's begin."""
        ids, indptr = np.empty(len(texts.content) // 2, np.int32), np.zeros(len(texts.ends) + 1, np.int64)
        used = self._places[self.size]
        self._spellings = _with_room(self._spellings, used, used + len(texts.content) + PADDING)
        while (size := self._number(texts, self.size, ids, indptr)) < 0:
            self._slots = np.zeros(4 * len(self._slots), np.int32)
            known = Spans(self._spellings, np.array([PADDING]), np.array([used]))
            self._number(known, 0, np.empty(self.size, np.int32), np.zeros(2, np.int64))  # spelt over themselves
        self.size = size
        self._spellings[self._places[size] :][:PADDING] = END
        return ids[: indptr[-1]], indptr

    def listed(self, first: int) -> WordList:
        """The chunks from the `first` on."""
        return WordList.of_lines(self._spellings, self._places[first : self.size + 1])

    def spans(self) -> Spans:
        """The chunks, each with its `END`."""
        places = self._places[: self.size + 1]
        return Spans(self._spellings[: places[-1] + PADDING], places[:-1], places[1:])

    def _number(self, texts: Spans, n_known: int, ids: np.ndarray, indptr: np.ndarray) -> int:
        self._places = _with_room(self._places, self.size + 1, len(self._slots) // 2 + 2)
        table = self._slots, len(self._slots), self._spellings, self._places, n_known
        return kernels.number(*texts, len(texts.ends), self._kinds, *table, ids, indptr)


class Piece(NamedTuple):
    """Counts of texts x their own `words`, in rows that are unsorted, and each word's tokens and texts."""

    counts: sparse.csr_matrix
    words: Spans
    totals: np.ndarray
    spread: np.ndarray


class Scanner:
    """One pipeline's rules, as the kernels take them. It remembers the words of up to `memory` hard chunks."""

    def __init__(self, pipeline: Pipeline, memory: int) -> None:
        self._pipeline, self._memory = pipeline, memory
        hard = "&I'" if pipeline.cutter.is_turkish else "&"
        self._kinds = kernels.kinds_of_bytes(EDGES, SYMBOLS, JOINERS[pipeline.rules], hard)
        self._pairs = kernels.kinds_of_pairs(pipeline.cased, DOMAINS)
        self._spelt: dict[bytes, bytes] = {}

    def count(self, pieces: Iterable[Sequence[str]]) -> Iterator[tuple[Piece, np.ndarray, WordList]]:
        """Each piece, the places of its words among those of all the pieces, and the words that it is first to have."""
        words = None
        with Workers(self._pipeline.cutter) as workers:
            for piece in in_threads(partial(self._count, workers.spell), pieces):
                words = words or Table(_WORD_KINDS, 4 * len(piece.totals))
                n_known, (columns, _) = words.size, words.number(piece.words)
                yield piece, columns, words.listed(n_known)

    def _count(self, spell: Spell, texts: Sequence[str]) -> Piece:
        masked = self._masked(texts)
        chunks = Table(self._kinds, len(masked.content) // 30)
        chunk_ids, chunk_ptr = chunks.number(masked)
        words = Table(_WORD_KINDS, chunks.size)
        found = chunk_ids, chunk_ptr, len(texts), *words.number(self._cut(chunks.spans(), spell)), words.size
        size, room, indptr = -1, len(chunk_ids) + words.size, np.zeros_like(chunk_ptr)
        while size < 0:
            room = 2 * room + 1
            values, columns = np.empty(room, np.float32), np.empty(room, np.int32)
            seen, (totals, spread) = np.zeros(words.size, np.int32), np.zeros((2, words.size), np.int64)
            size = kernels.tally(*found, seen, totals, spread, room, values, columns, indptr)
        counts = wrap(values[:size].copy(), columns[:size].copy(), indptr.astype(np.int32), words.size, False)
        return Piece(counts, words.spans(), totals, spread)

    def _masked(self, texts: Sequence[str]) -> Spans:
        """What `Pipeline.mask` makes of the texts."""
        is_plain = np.fromiter(map(str.isascii, texts), bool, len(texts))
        spans = Spans.of(texts if is_plain.all() else [text if text.isascii() else "" for text in texts])
        content, starts, ends = spans
        n_texts, kinds, states = len(texts), self._kinds, np.zeros(len(texts), np.uint8)
        marks = np.empty(len(content), np.int32), np.zeros(n_texts + 1, np.int64)
        kernels.mask_headers(*spans, n_texts, kinds, *marks, states)
        for sign in b":<" if states.any() else b"":
            kernels.mask_attributions(*spans, n_texts, *marks, states, sign)
        kernels.mask_tags(content, ends, n_texts, kinds, *marks, states)
        kernels.finish_mask(content, n_texts, kinds, *marks, states, self._pipeline.rules > 1)
        states[~is_plain] = kernels.DOUBTFUL
        rows, others = np.flatnonzero(states > kernels.MAIL), []
        for row, state in zip(rows.tolist(), states[rows].tolist(), strict=True):
            if state & kernels.DOUBTFUL:
                text = self._pipeline.mask(texts[row])
            else:
                text = self._pipeline.finish_mask(str(content[starts[row] : ends[row]].data, "ascii"))
            others.append(text.encode(errors="surrogatepass"))
        return spans.replaced(rows, others)

    def _cut(self, chunks: Spans, spell: Spell) -> Spans:
        """The words of each chunk."""
        content, starts, ends = chunks
        words, is_hard = np.empty_like(content), np.empty(len(starts), np.uint8)
        kernels.cut(content, starts, ends, len(starts), self._kinds, self._pairs, words, is_hard)
        rows = np.flatnonzero(is_hard)
        lines = content[PADDING:-PADDING][np.repeat(is_hard.view(bool), ends - starts)].tobytes()
        hard = lines.replace(_BREAK, BROKEN.encode()).replace(_FILLER, SOFT_HYPHEN.encode()).split(b"\n")[:-1]
        if len(spelt := self._spelt) > self._memory:
            spelt = self._spelt = {}
        new = list(filterfalse(spelt.__contains__, hard))
        found = dict(zip(new, spell(new), strict=True))
        # A Japanese chunk is a whole paragraph, and seldom comes again.
        spelt.update(compress(found.items(), map((3 * MAX_WORD_CHARACTERS).__ge__, map(len, found))))
        hard_words = [found[chunk] if chunk in found else spelt[chunk] for chunk in hard]
        return Spans(words, starts, ends).replaced(rows, hard_words)


def _with_room(array: np.ndarray, used: int, size: int) -> np.ndarray:
    """The array, or a longer one with the part that is `used`."""
    if len(array) >= size:
        return array
    longer = np.empty(max(size, 2 * used), array.dtype)
    longer[:used] = array[:used]
    return longer
