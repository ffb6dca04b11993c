"""A long list of words in one buffer, so that a question about all of them takes no Python call for each."""

from collections.abc import Collection, Iterator, Sequence, Set
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

FEW = 300  # words, which Python goes through before Arrow has started


class WordList(Sequence[str]):
    """`array` holds UTF-8, as binary since a user's token may have half a surrogate pair."""

    def __init__(self, array: pa.LargeBinaryArray) -> None:
        self.array = array

    @classmethod
    def of(cls, words: Collection[str]) -> "WordList":
        try:
            return cls(pa.array(words, pa.large_binary()))
        except UnicodeEncodeError:
            return cls(pa.array([word.encode(errors="surrogatepass") for word in words], pa.large_binary()))

    @classmethod
    def of_lines(cls, content: np.ndarray, edges: np.ndarray) -> "WordList":
        """Word j is `content[edges[j]:edges[j + 1] - 1]`."""
        buffers = [None, pa.py_buffer(edges), pa.py_buffer(content)]
        return cls(compute.binary_slice(pa.Array.from_buffers(pa.large_binary(), len(edges) - 1, buffers), 0, -1))

    @classmethod
    def joined(cls, parts: Sequence["WordList"]) -> "WordList":
        return cls(pa.concat_arrays([part.array for part in parts]))

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, place: Any) -> Any:
        return self.array[place].as_py().decode(errors="surrogatepass")

    def __iter__(self) -> Iterator[str]:
        try:
            return iter(self.array.cast(pa.large_string()).to_numpy(zero_copy_only=False).tolist())
        except pa.ArrowInvalid:
            return map(self.__getitem__, range(len(self)))

    def take(self, places: np.ndarray) -> "WordList":
        """The words at some places, or under a mask."""
        return WordList(self.array.filter(places) if places.dtype == bool else self.array.take(places))

    def among(self, words: Set[str]) -> np.ndarray:
        """A mask of those that are in `words`."""
        if not words:
            return np.zeros(len(self), bool)
        if len(self) < FEW:
            return np.fromiter(map(words.__contains__, self), bool, len(self))
        wanted, found = WordList.of(words), np.zeros(len(self), bool)
        is_possible = np.zeros(1 << 16, bool)
        is_possible[wanted._sketches] = True
        places = np.flatnonzero(is_possible.take(self._sketches))
        found[places] = _mask(compute.is_in(self.array.take(places), wanted.array))
        return found

    def places_in(self, other: "WordList") -> np.ndarray:
        """Each word's place in another list, or -1."""
        return compute.index_in(self.array, other.array).fill_null(-1).to_numpy(zero_copy_only=False, writable=True)

    def matching(self, pattern: str) -> np.ndarray:
        """A mask of those in whose bytes RE2 finds a pattern."""
        return _mask(compute.match_substring_regex(self.array, pattern))

    def are_ascii(self) -> np.ndarray:
        return _mask(compute.string_is_ascii(self.array.view(pa.large_string())))

    @cached_property
    def outlines(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each word's length in bytes, and its first and last byte, which mean nothing if it is empty."""
        edges, content = self._buffers()
        return np.diff(edges), content.take(edges[:-1], mode="clip"), content.take(edges[1:] - 1, mode="clip")

    @cached_property
    def _sketches(self) -> np.ndarray:
        """A cheap hash, which spares most words the real one."""
        sizes, first, last = self.outlines
        return sizes.astype(np.uint16) * (first * np.uint16(514) + last * np.uint16(40_502) + 1)

    def order(self) -> np.ndarray:
        """The places that sort the words as Python does."""
        if len(self) < FEW:
            return compute.array_sort_indices(self.array).to_numpy().astype(np.int64)
        edges, content = self._buffers()
        places = edges[:-1, None] + np.arange(8)
        starts = (content.take(places, mode="clip") * (places < edges[1:, None])).view(">u8")[:, 0].astype(np.uint64)
        order = np.argsort(starts)  # numbers sort far faster than strings, and the first eight bytes settle most
        is_tied = np.zeros(len(order), bool)
        is_tied[1:] = np.diff(starts[order]) == 0
        is_tied[:-1] |= is_tied[1:].copy()
        tied = order[is_tied]
        order[is_tied] = tied[compute.array_sort_indices(self.array.take(tied)).to_numpy()]
        return order

    def as_text(self) -> pa.Array:
        try:
            return self.array.cast(pa.large_string())
        except pa.ArrowInvalid:
            return pa.array([word.encode(errors="backslashreplace").decode() for word in self], pa.large_string())

    def _buffers(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each word starts and the last one ends, and the bytes."""
        _, edges, content = self.array.buffers()
        edges = np.frombuffer(edges, np.int64)[self.array.offset :][: len(self) + 1]
        return edges, np.frombuffer(content or b"\0", np.uint8)


def _mask(array: pa.BooleanArray) -> np.ndarray:
    return array.to_numpy(zero_copy_only=False, writable=True)
