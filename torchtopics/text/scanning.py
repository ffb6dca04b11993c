"""Compiled loops that find the distinct chunks of many texts, so that the word rules run once for each.

They know nothing of words. They release the GIL, and start no threads of their own.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numba
import numpy as np

from torchtopics.text.cutting import EDGES

_SPACE, _EDGE = 2, 1
_KINDS = np.array(
    [_SPACE * chr(byte).isspace() + _EDGE * (chr(byte) in EDGES) for byte in range(128)] + [0] * 128, "u1"
)


class Scan(NamedTuple):
    """Text d holds the chunks numbered `ids[indptr[d]:indptr[d + 1]]`. Those in `new` are numbered from `n_known`."""

    ids: np.ndarray
    indptr: np.ndarray
    n_known: int
    new: bytes


class Scanner:
    """Numbers chunks as they first appear. When its table fills up, it forgets them all and starts again from 0."""

    _spellings: np.ndarray
    _n_known: int

    def __init__(self, n_slots: int = 1 << 20) -> None:
        self._reset(n_slots)

    def scan(self, content: np.ndarray, ends: np.ndarray) -> Scan:
        """Split the result of `encode` at ASCII spaces, and strip the edges of each chunk."""
        while True:
            n_known, used = self._n_known, int(self._starts[self._n_known])
            if used + len(content) > len(self._spellings):
                self._spellings = np.concatenate([self._spellings[:used], np.empty(2 * len(content), np.uint8)])
            ids, indptr, self._n_known = _scan(
                content, ends, _KINDS, self._slots, self._starts, self._spellings, n_known
            )
            if self._n_known >= 0:
                return Scan(ids, indptr, n_known, self._spellings[used : self._starts[self._n_known]].tobytes())
            self._reset(len(self._slots) * (1 if n_known else 4))

    def _reset(self, n_slots: int) -> None:
        self._slots = np.zeros(n_slots, np.uint32)  # a chunk's number plus one, at its hash or soon after
        self._starts = np.zeros(n_slots // 2 + 2, np.uint64)
        self._spellings = np.empty(0, np.uint8)  # each chunk with a space after it, from its place in `_starts`
        self._n_known = 0


def encode(texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The texts' bytes with a space after each, and where each ends."""
    parts = [text.encode(errors="surrogatepass") for text in texts]
    return np.frombuffer(b" ".join([*parts, b""]), np.uint8), np.cumsum([len(part) + 1 for part in parts])


def decode(chunks: bytes) -> list[str]:
    return chunks.decode(errors="surrogatepass").split(" ")[:-1]


def _compiled(function: Callable[..., Any]) -> Any:
    try:
        return numba.njit(nogil=True, cache=True)(function)
    except RuntimeError:  # a read-only install has nowhere to cache
        return numba.njit(nogil=True)(function)


@_compiled
def _scan(
    content: np.ndarray,
    ends: np.ndarray,
    kinds: np.ndarray,
    slots: np.ndarray,
    starts: np.ndarray,
    spellings: np.ndarray,
    n_known: int,
) -> tuple[np.ndarray, np.ndarray, Any]:
    """Returns the ids, their `indptr` and the number of chunks now known, which is -1 if the table got half full."""
    # Positions are unsigned, which spares the test for a negative index in the inner loops.
    one, mask = np.uint64(1), np.uint64(len(slots) - 1)
    ids = np.empty(len(content) // 2, np.int32)
    indptr = np.zeros(len(ends) + 1, np.int64)
    n_ids, n_distinct, place = 0, np.uint64(n_known), np.uint64(0)
    for text in range(len(ends)):
        while place < np.uint64(ends[text]):
            if kinds[content[place]]:
                place += one
                continue
            first, last, running, key = place, place, np.uint64(0), np.uint64(0)
            while kinds[content[place]] != _SPACE:
                running = (running + content[place]) * np.uint64(0x9E3779B97F4A7C15)
                if not kinds[content[place]]:
                    last = place + one
                    key = running
                place += one
            slot, size = (key >> np.uint64(33)) & mask, last - first
            entry = np.uint64(slots[slot])
            while entry:
                known, same = np.uint64(starts[entry - one]), np.uint64(0)
                if starts[entry] - known == size + one:
                    while same < size and spellings[known + same] == content[first + same]:
                        same += one
                    if same == size:
                        break
                slot = (slot + one) & mask
                entry = np.uint64(slots[slot])
            if not entry:
                if n_distinct >= len(slots) // 2:
                    return ids, indptr, np.int64(-1)
                known = np.uint64(starts[n_distinct])
                for offset in range(size):
                    spellings[known + offset] = content[first + offset]
                spellings[known + size] = 32
                n_distinct += one
                entry = n_distinct
                slots[slot], starts[entry] = entry, known + size + one
            ids[n_ids] = entry - one
            n_ids += 1
        indptr[text + 1] = n_ids
    return ids[:n_ids], indptr, np.int64(n_distinct)


@_compiled
def tally(
    ids: np.ndarray, indptr: np.ndarray, words: np.ndarray, word_ptr: np.ndarray, n_words: int
) -> tuple[np.ndarray, ...]:
    """The CSR arrays, unsorted, of texts x words, where chunk c holds `words[word_ptr[c]:word_ptr[c + 1]]`."""
    n_tokens = 1
    for chunk in ids:
        n_tokens += word_ptr[chunk + 1] - word_ptr[chunk]
    values, columns = np.empty(n_tokens, np.float32), np.empty(n_tokens, np.int32)
    rows, seen, n_entries = np.zeros(len(indptr), np.int64), np.zeros(n_words, np.int32), 0
    for text in range(len(indptr) - 1):
        for token in range(indptr[text], indptr[text + 1]):
            for place in range(word_ptr[ids[token]], word_ptr[ids[token] + 1]):
                word = columns[n_entries] = words[place]
                n_entries += seen[word] == 0
                seen[word] += 1
        for entry in range(rows[text], n_entries):
            values[entry], seen[columns[entry]] = seen[columns[entry]], 0
        rows[text + 1] = n_entries
    return values[:n_entries], columns[:n_entries], rows
