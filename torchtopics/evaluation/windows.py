"""Sliding windows over texts, as rows of counts, for the coherence of words that stand near each other."""

from collections.abc import Iterable, Iterator

import numpy as np
import scipy.sparse

from torchtopics.data import Lexicon

_CELLS = 1 << 21  # non-zeros of windows, held at a time


def sliding_windows(
    texts: Iterable[str], lexicon: Lexicon, wanted: np.ndarray, size: int
) -> Iterator[scipy.sparse.csr_matrix]:
    """Blocks (windows, V) with a row for every run of `size` of the model's words, or for a whole shorter text.

    A row is non-zero at those of the `wanted` columns that its window holds.
    """
    is_wanted = np.isin(np.arange(lexicon.n_words), wanted)
    parts: list[tuple[np.ndarray, np.ndarray]] = []
    n_rows = n_cells = 0
    step = max(1, _CELLS // size)
    for text in texts:
        words = np.array([column for _, column in lexicon.tokens(text) if column >= 0], np.int32)
        for first in range(0, max(1, len(words) - size + 1), step):
            stretch = words[first : first + step + size - 1]
            windows = np.lib.stride_tricks.sliding_window_view(stretch, min(size, len(stretch)))
            rows, places = is_wanted[windows].nonzero()
            parts.append((n_rows + rows, windows[rows, places]))
            n_rows, n_cells = n_rows + len(windows), n_cells + len(rows) + len(windows)
            if n_cells > _CELLS:
                yield _block(parts, n_rows, lexicon.n_words)
                parts, n_rows, n_cells = [], 0, 0
    if parts:
        yield _block(parts, n_rows, lexicon.n_words)


def _block(parts: list[tuple[np.ndarray, np.ndarray]], n_rows: int, n_words: int) -> scipy.sparse.csr_matrix:
    """A word may repeat within a row. Adding up its entries would take a sort, and only its presence matters."""
    rows, columns = map(np.concatenate, zip(*parts, strict=True))
    offsets = np.searchsorted(rows, np.arange(n_rows + 1))
    return scipy.sparse.csr_matrix((np.ones(len(rows), np.float32), columns, offsets), (n_rows, n_words))
