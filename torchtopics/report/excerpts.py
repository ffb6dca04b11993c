"""Short passages of documents, with a topic for each word."""

import re
from collections.abc import Sequence

import numpy as np
import scipy.sparse

from torchtopics.data import Lexicon
from torchtopics.errors import InputError

Piece = tuple[str, int]
"""Some text, and its word's column or -1."""

EXCERPT_CHARACTERS = 360
_SEARCHED_CHARACTERS = 20_000
_LISTED_WORDS = 24  # of a document that has no text


def passage(text: str, words: Sequence[str], length: int) -> str:
    """The `length` characters of a text that hold most different `words`, on one line.

    Cutting the whole text into words would take longer than all the rest of the report, so they are sought as strings.
    """
    line = " ".join(text[:_SEARCHED_CHARACTERS].split())
    if len(line) <= length:
        return line
    lowered, step = line.lower(), max(1, length // 8)
    windows = np.zeros(len(line) // step + 1)  # the words in the window that starts at each step
    for word in words:
        held, at = np.zeros(len(windows), bool), lowered.find(word.lower())
        while at >= 0:
            held[max(0, at // step - 5) : at // step + 1] = True
            at = lowered.find(word.lower(), at + step)
        windows += held
    first = int(windows.argmax())
    as_good = int(np.argmax(np.append(windows[first:], -1) < windows[first])) if windows.any() else 0
    start = min((first + as_good // 2) * step, len(line) - length)
    # Begin at a sentence if one starts just before, and cut no word in two where the text has spaces.
    before = line[max(0, start - step) : start]
    if start <= step:
        start = 0
    elif edge := re.search(r"[.!?] |[。！？]", before) or re.search(" ", before):
        start += edge.end() - step
    end = start + length
    if end < len(line) and (space := line.rfind(" ", end - step, end)) > 0:
        end = space
    return ("… " if start else "") + line[start:end].strip() + (" …" if end < len(line) else "")


def text_pieces(text: str, words: Sequence[str], lexicon: Lexicon) -> list[Piece]:
    """An excerpt that shows a topic's `words`, cut into words."""
    dense = lexicon.pipeline is not None and lexicon.pipeline.language.startswith(("ja", "zh"))
    excerpt = passage(text, words, EXCERPT_CHARACTERS // 2 if dense else EXCERPT_CHARACTERS)
    try:
        return lexicon.tokens(excerpt)
    except InputError:  # the model has no way from text to words, so the excerpt goes uncoloured
        return [(excerpt, -1)]


def count_pieces(counts: scipy.sparse.csr_matrix, vocabulary: Sequence[str], topic: np.ndarray) -> list[Piece]:
    """The commonest words of one row of counts, with their counts. Ties go to those likelier in `topic` (V,)."""
    pieces = []
    for place in np.lexsort([-topic[counts.indices], -counts.data])[:_LISTED_WORDS]:
        column, count = int(counts.indices[place]), counts.data[place]
        pieces += [(vocabulary[column], column), (" " if count == 1 else f"\u00a0×{count:g} ", -1)]
    return [*pieces, ("…", -1)] if counts.nnz > _LISTED_WORDS else pieces
