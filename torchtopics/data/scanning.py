"""Compiled loops that find the distinct chunks of many texts, so that the word rules run once for each.

They know nothing of words. They release the GIL, and start no threads of their own.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numba
import numpy as np

from .words import EDGES

_SPACE, _EDGE = 2, 1
_KINDS = np.array([_SPACE * chr(byte).isspace() + _EDGE * (chr(byte) in EDGES) for byte in range(128)] + [0] * 128, "u1")


class Scan(NamedTuple):
    """Text d holds the chunks numbered `ids[indptr[d]:indptr[d + 1]]`. `distinct` has each once, with a space after."""

    ids: np.ndarray
    indptr: np.ndarray
    distinct: np.ndarray

    def chunks(self) -> list[str]:
        return self.distinct.tobytes().decode(errors="surrogatepass").split(" ")[:-1]


def encode(texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The texts' bytes with a space after each, and where each ends."""
    parts = [text.encode(errors="surrogatepass") for text in texts]
    return np.frombuffer(b" ".join([*parts, b""]), np.uint8), np.cumsum([len(part) + 1 for part in parts])


def scan(content: np.ndarray, ends: np.ndarray) -> Scan:
    """Split at ASCII spaces, strip the edges, and number the chunks as they first appear."""
    n_slots = 1 << 18
    while len((found := Scan(*_scan(content, ends, _KINDS, n_slots))).indptr) == 0:
        n_slots *= 4
    return found


def _compiled(function: Callable[..., Any]) -> Any:
    try:
        return numba.njit(nogil=True, cache=True)(function)
    except RuntimeError:  # a read-only install has nowhere to cache
        return numba.njit(nogil=True)(function)


@_compiled
def _scan(content: np.ndarray, ends: np.ndarray, kinds: np.ndarray, n_slots: int) -> tuple[np.ndarray, ...]:
    """An open-addressing hash table of chunks. Returns an empty `indptr` if the table gets half full."""
    # Positions are unsigned, which spares the test for a negative index in the inner loops.
    one, mask = np.uint64(1), np.uint64(n_slots - 1)
    slots = np.zeros(n_slots, np.uint32)
    starts = np.zeros(n_slots // 2 + 2, np.uint32)
    distinct = np.empty(len(content), np.uint8)
    ids = np.empty(len(content) // 2, np.int32)
    indptr = np.zeros(len(ends) + 1, np.int64)
    n_ids, n_distinct, place = 0, np.uint64(0), np.uint64(0)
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
                    while same < size and distinct[known + same] == content[first + same]:
                        same += one
                    if same == size:
                        break
                slot = (slot + one) & mask
                entry = np.uint64(slots[slot])
            if not entry:
                if n_distinct >= n_slots // 2:
                    return ids[:0], indptr[:0], distinct[:0]
                known = np.uint64(starts[n_distinct])
                for offset in range(size):
                    distinct[known + offset] = content[first + offset]
                distinct[known + size] = 32
                n_distinct += one
                entry = n_distinct
                slots[slot], starts[entry] = entry, known + size + one
            ids[n_ids] = entry - one
            n_ids += 1
        indptr[text + 1] = n_ids
    return ids[:n_ids], indptr, distinct[: starts[n_distinct]]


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
