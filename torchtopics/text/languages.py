"""Which languages a corpus is in, by its commonest words, and which words their stop lists remove.

`auto` tells Japanese, Chinese and Thai by their scripts, in a tenth of the documents. It tells the others by their
commonest words, and falls back on English. A further language counts once its function words are 0.5% of all tokens.
The corpus then gets both lists, less the words that the other language's documents use much: with German and English,
`die` goes, but `war` stays if the English documents speak of war.

A word that is also a common noun is kept, as German `macht` and Spanish `estado` are, unless the noun is a sliver of
its uses, as with English `can`. Every list also removes `the` and `of`, for the titles that text quotes.

Running text in a language with no list loses those of its 100 commonest words that are short or in over a third of the
documents.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy import sparse

from torchtopics.text.limits import Frequencies
from torchtopics.text.stoplists import commonest, languages, stop_list

_LEAST_SHARE = 0.005  # of all tokens, for a language's function words. Fewer make no topic of their own.


def detect(counted: Frequencies, known: Sequence[str], is_text: bool) -> tuple[list[str], bool]:
    """The `known` languages and the others that have a list, main ones first, and whether the text is in yet another.

    A user's own tokens get a list only if they plainly are running text.
    """
    top = counted.top(1000)
    first, total = list(top)[:10], counted.totals.sum()
    found = list(known)
    covered = set().union(*map(stop_list, found)) & top.keys()
    while code := _next_language({word: top[word] for word in top.keys() - covered}, covered, total, is_text):
        found.append(code)
        covered |= stop_list(code) & top.keys()
    share = sum(map(top.__getitem__, covered)) / max(total, 1)
    # A related language's list covers much of a text too, but misses several of its very commonest words.
    if known or share >= 0.3 or (share >= 0.05 and len(covered.intersection(first)) >= 6):
        return found, False
    if share >= 0.05 and found[0] in ("ja", "ko", "th", "zh"):  # their function words are few, and match nothing else
        return found, False
    has_no_list = counted.is_prose() and (found[:1] != ["en"] or share < 0.1)
    if is_text and not has_no_list:
        return found or ["en"], False
    return (found if share >= 0.2 and not has_no_list else ["en" if is_text else "none"]), has_no_list


def stop_words(codes: Sequence[str], counted: Frequencies, parts: Iterable[sparse.csr_matrix]) -> frozenset[str]:
    """The languages' lists, less the words that another of them uses much, as English uses the German `war`."""
    lists = [stop_list(code) for code in codes]
    listed = frozenset().union(*lists)
    if len(lists) == 1:
        return listed
    places = counted.columns(set(listed))
    columns, words = np.array(list(places.values()), int), np.array(list(places), object)
    members = np.array([[word in each for word in words] for each in lists], np.float32)  # languages x words
    uses, sizes = np.zeros(members.shape), np.zeros(len(lists))
    for part in parts:
        counts = part[:, columns[columns < part.shape[1]]]
        counts.resize(part.shape[0], len(columns))
        hits = counts.sign() @ members.T
        spoken = (hits == hits.max(1, keepdims=True)) & (hits > 1)  # documents x languages
        spoken &= spoken.sum(1, keepdims=True) == 1
        uses += (counts.T @ spoken.astype(np.float32)).T
        sizes += spoken.T @ (part @ np.ones(part.shape[1]))
    own, foreign = (members * uses).sum(0), ((1 - members) * uses).sum(0)
    ratios = foreign / np.maximum(sizes @ (1 - members), 1) / (np.maximum(own, 0.5) / np.maximum(sizes @ members, 1))
    # Where documents mix their languages, all function words stray into the other's, and must not be spared for it.
    usual = np.zeros(len(words))
    for member in members.astype(bool) & (members.sum(0) == 1):
        frequent = np.flatnonzero(member)[np.argsort(-own[member], kind="stable")[:10]]
        usual[member] = np.median(ratios[frequent]) if len(frequent) else 0
    return listed.difference(words[(ratios > 0.05 + 10 * usual) & (foreign > 2 + 0.05 * own)])


def function_words(counted: Frequencies) -> np.ndarray:
    """For a language with no list: which words are among the commonest, and also short or all over the corpus."""
    found = np.zeros(len(counted.words), bool)
    for j in np.argsort(-counted.totals, kind="stable")[: min(100, len(found) // 10)]:
        found[j] = counted.size(j) <= 4 or counted.spread[j] > counted.n_docs / 3
    return found


def _next_language(left: dict[str, float], covered: set[str], total: float, is_text: bool) -> str | None:
    """The language whose list covers most of the words that are `left`, if its commonest words are there too."""
    shares = {}
    for code in languages():
        signs = commonest(code) - covered
        if len(signs & left.keys()) < 2:
            continue
        found = stop_list(code) & left.keys()
        share = sum(map(left.__getitem__, found)) / max(total, 1)
        # Codes and abbreviations match a few short words of any list, and a related language some of its commonest.
        needed = 3 if share >= 0.15 else max(3, len(signs) * min(0.6, len(left) / 500))
        is_plain = is_text and share >= 0.05 and len(found) >= 3
        if is_plain or (len(found) >= 5 and len(signs & found) >= needed):
            shares[code] = share
    best = max(shares, key=shares.__getitem__, default=None)
    return best if best and shares[best] >= _LEAST_SHARE else None
