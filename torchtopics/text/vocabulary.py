"""From documents to a vocabulary: the languages, the base forms, the phrases, and then the words that are kept."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from heapq import nlargest
from itertools import compress, islice
from typing import Protocol

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from torchtopics.errors import InputError
from torchtopics.text import first_rules, languages, lemmas, phrases, scripts, spelling, stoplists
from torchtopics.text.counting import Counter, Document
from torchtopics.text.cutting import ACRONYMS, GAP, UNSPACED
from torchtopics.text.entries import Entries
from torchtopics.text.limits import Choice, Frequencies, bounds, copies
from torchtopics.text.markup import BROKEN
from torchtopics.text.options import RULES_VERSION, TextOptions
from torchtopics.text.stoplists import stop_list
from torchtopics.text.wordlists import WordList
from torchtopics.text.words import Pipeline

_TOKENS_FOR_CAPITALS = 2_000_000
_TOKENS_FOR_PHRASES = 10_000_000


class Shelf(Protocol):
    """Where blocks of counts wait until the vocabulary is chosen: a list, or files."""

    def append(self, part: sparse.csr_matrix, /) -> None: ...
    def clear(self) -> None: ...
    def __iter__(self) -> Iterator[sparse.csr_matrix]: ...


@dataclass(frozen=True)
class Selection:
    """`targets[j]` is the place in `vocabulary` of the shelf's column j, or -1."""

    vocabulary: list[str]
    targets: np.ndarray
    pipeline: Pipeline
    removed_words: pa.Table
    notes: list[str]


class VocabularyBuilder:
    """Counts documents over all their words onto a shelf, and then chooses among the words.

    The documents are counted once, and again only for Turkish or for phrases.
    """

    def __init__(self, documents: Sequence[Document], are_texts: bool, options: TextOptions, shelf: Shelf) -> None:
        self._documents, self._options, self._given, self._shelf = documents, options, options.given(), shelf
        self._pipeline = _first_pipeline(documents, are_texts, options)
        self._is_text, self._is_first = self._pipeline.source == "rules", self._pipeline.rules == 1
        self._notes: list[str] = []
        self._usual: dict[str, str] = {}  # what the dictionary alone makes of each word
        self._count()

    def select(self) -> Selection:
        self._check_scripts()
        has_no_list = self._settle_languages()
        stop, keep = (self._entries(name, not self._is_first) for name in ("stop_words", "keep_words"))
        listed = self._stop_list()
        self._change(stop_words=listed - keep.words)
        self._settle_forms(keep.words)
        stop_words = listed | stop.words | ({self._pipeline.base(word) for word in stop.words} - {GAP})
        self._change(stop_words=frozenset(stop_words - keep.words))
        self._settle_phrases(stop, keep, has_no_list)

        counted = self._without_copies() if self._options.deduplicate else self._counted
        choice = Choice(counted, self._pipeline.reasons_to_remove(counted.words), keep.words)
        if has_no_list:
            choice.remove(languages.function_words(counted), "function word", are_common=True)
        choice.limit(self._options, by_default=True)
        removed = choice.removed_words()
        kept = counted.words.take(choice.kept)
        columns = np.flatnonzero(choice.kept)[kept.order()]
        targets = np.full(len(counted.words), -1, np.int32)
        targets[columns] = np.arange(len(columns))
        vocabulary = list(counted.words.take(columns))
        self._change(stop_words=self._pipeline.stop_words.union(choice.common), options=self._given)
        self._change(forms=self._forms_to_save(kept))
        return Selection(vocabulary, targets[self._places], self._pipeline, removed, self._notes)

    def _count(self) -> None:
        """Fill the shelf. Its column j counts toward the word at `_places[j]` in `_counted`."""
        self._shelf.clear()
        self._counted = Counter(self._pipeline).count_onto(self._documents, self._shelf.append)
        self._places = np.arange(len(self._counted.words))

    def _change(self, **changes: object) -> None:
        self._pipeline = replace(self._pipeline, **changes)  # type: ignore[arg-type]

    def _entries(self, name: str, as_phrases: bool) -> Entries:
        given = self._given.get(name)
        return Entries.of(given if isinstance(given, list) else [], self._pipeline, as_phrases)

    def _check_scripts(self) -> None:
        counted = self._counted
        if (column := counted.columns({UNSPACED}).get(UNSPACED)) is None:
            return
        n_docs = int(counted.spread[column])
        problem = f"{n_docs:,} of {counted.n_docs:,} documents have text in a script that is written without spaces"
        remedy = (
            "For Japanese or Chinese pass --language ja or zh; for Thai and others pass a tokenizer, or text with "
            "spaces between the words."
        )
        if n_docs > counted.n_docs / 4 and counted.totals[column] > counted.totals.sum() / 20:
            raise InputError(f"{problem}. {remedy}")
        self._notes.append(f"{problem}, and that text was left out. {remedy}")

    def _settle_languages(self) -> bool:
        """Returns whether function words must be found by their frequency, for want of a list."""
        known = [code for code in self._pipeline.languages if code != "auto"]
        is_open = "language" not in self._given or not known
        if not is_open or (self._is_first and known):
            lists = map(first_rules.stop_list if self._is_first else stop_list, known)
            found, has_no_list = known, known != ["none"] and not all(lists)
        elif self._is_first:
            found, has_no_list = first_rules.detect(self._counted, self._is_text)
        else:
            found, has_no_list = languages.detect(self._counted, known, self._is_text)
        self._change(language=found[0], other_languages=tuple(found[1:]))
        if has_no_list:
            self._notes.append(
                "There is no stop list for this text, so its commonest short words were removed instead."
            )
        elif is_open and found not in (["en"], ["none"]):
            taken = "language was" if len(found) == 1 else "languages were"
            self._notes.append(f"The {taken} taken to be {' and '.join(map(repr, found))}; --language sets another.")
        if is_open and "tr" in found and self._is_text and not self._is_first:
            self._count()
        return has_no_list

    def _stop_list(self) -> frozenset[str]:
        codes = self._pipeline.languages
        if self._is_first:
            return frozenset().union(*map(first_rules.stop_list, codes))
        listed = languages.stop_words(codes, self._counted, self._shelf)
        if "en" in codes or not listed:
            return listed
        # What Japanese and Chinese text has in Latin letters is English, and any other text quotes English titles.
        return listed | (stop_list("en") if {"ja", "zh"} & set(codes) else {"the", "of"})

    def _settle_forms(self, keep_words: set[str]) -> None:
        """Send broken words to whole ones, SS to ß, and words to their base forms."""
        counted, forms = self._counted, {}
        self._change(lemmas=self._wants_lemmas())
        accented = counted.words.take(~counted.words.are_ascii()) if self._is_text and not self._is_first else []
        if doubtful := [word for word in accented if BROKEN in word or "ß" in word]:
            totals = counted.totals_of({reading for word in doubtful for reading in spelling.readings(word)})
            forms = {word: spelling.mend(word, lambda w: totals.get(w, 0)) for word in doubtful if BROKEN in word}
            twins = spelling.sharp_s(totals, (forms.get(word, word) for word in doubtful), self._texts)
            forms = {word: twins.get(whole, whole) for word, whole in forms.items()} | twins
        if self._pipeline.lemmas:
            bases = self._base_forms(forms, keep_words)
            forms = bases | {word: bases.get(whole, whole) for word, whole in forms.items()}
        self._change(forms=forms)

    def _wants_lemmas(self) -> bool:
        codes = self._pipeline.languages
        if self._options.lemmas is None:
            wanted = codes[0] in lemmas.BY_DEFAULT and self._is_text and not self._is_first
            if wanted:
                self._notes.append("The forms of a word are counted as one; --no-lemmas keeps them apart.")
            return wanted
        if self._options.lemmas and not lemmas.dictionaries(codes) and codes[0] not in ("ja", "zh"):
            raise InputError(
                f"There is no dictionary of base forms for the language {codes[0]!r}. Name the text's language with "
                "language= (--language), or leave out lemmas."
            )
        return bool(self._options.lemmas and lemmas.dictionaries(codes))

    def _base_forms(self, spellings: dict[str, str], keep_words: set[str]) -> dict[str, str]:
        pipeline, totals = self._pipeline, dict[str, float]()
        for word, total in zip(self._counted.words, self._counted.totals.tolist(), strict=True):
            if not pipeline.reason_to_remove(word := spellings.get(word, word)):
                totals[word] = totals.get(word, 0) + total
        found = lemmas.Lemmas(totals, pipeline.languages, self._texts())
        self._usual = found.usual
        bases = found.forms(pipeline.stop_words, keep_words, always_base=bool(self._options.lemmas))
        return bases | {word: word for word in keep_words}

    def _texts(self) -> Iterator[str]:
        """Evenly spaced texts, for what capitals tell of words. A stray ß is not worth reading many for."""
        is_needed = self._pipeline.lemmas or "de" in self._pipeline.languages
        step = int(self._counted.totals.sum() // (_TOKENS_FOR_CAPITALS if is_needed else 50_000)) + 1
        rows = range(0, len(self._documents), step) if self._is_text else ()
        return (self._pipeline.mask(str(self._documents[row])) for row in rows)

    def _settle_phrases(self, stop: Entries, keep: Entries, has_no_list: bool) -> None:
        """Count again if there are phrases, and otherwise add up the forms of each word."""
        is_stop, base = self._pipeline.stop_words.__contains__, self._pipeline.base
        # Published stop lists are full of such entries as `a lot`, whose words go anyway.
        given = {words: name for words, name in stop.phrases.items() if not all(map(is_stop, filter(None, words)))}
        given = self._entries("phrases", True).phrases | given | keep.phrases
        found = {tuple(map(base, words)): given[words] for words in sorted(given, key=len, reverse=True)}
        learned = self._learn_phrases(has_no_list) if self._given.get("phrases") is True else {}
        found |= {words: name for words, name in learned.items() if words not in found}
        if found:
            joined = {name.replace(" ", "_"): name for name in found.values() if " " in name}
            self._change(phrases=found, forms=self._pipeline.forms | joined)
            self._count()
        elif self._pipeline.forms:
            self._add_up_forms()
        if self._given.get("phrases") is True:
            totals = self._counted.totals_of(set(learned.values()))
            commonest = nlargest(3, learned.values(), key=lambda name: totals.get(name, 0))
            examples = f", such as {', '.join(map(repr, commonest))}" * bool(learned)
            self._notes.append(f"Learned {len(learned):,} phrase{'s' * (len(learned) != 1)}{examples}.")

    def _learn_phrases(self, has_no_list: bool) -> dict[phrases.Phrase, str]:
        pipeline, step = self._pipeline, int(self._counted.totals.sum() // _TOKENS_FOR_PHRASES) + 1
        documents: Iterator[Document] = iter(self._documents)
        if self._options.deduplicate:
            documents = compress(documents, ~self._copies(list(map(pipeline.base, self._counted.words))))
        broken = {word: word for word in pipeline.forms if BROKEN in word}
        counter = Counter(replace(pipeline, forms=broken, lemmas=False))
        tokens, ends = counter.sequences(islice(documents, 0, None, step))
        bases = list(map(pipeline.base, counter.words()))
        words = [base if word in broken else word for word, base in zip(counter.words(), bases, strict=True)]
        unlisted = compress(self._counted.words, languages.function_words(self._counted)) if has_no_list else ()
        barred = {GAP, *unlisted}
        is_content = np.array([base not in barred and not pipeline.reason_to_remove(base) for base in bases])
        usual = 3 if len(ends) < 1_000 else 5 if len(ends) < 10_000 else 10
        fewest = max(usual, bounds(self._options, self._counted.n_docs)[0] // step)
        return phrases.learn(tokens, ends, words, bases, is_content, fewest)

    def _add_up_forms(self) -> None:
        """A word's column takes in those of its other forms. One that was not counted takes its first form's place."""
        counted, forms = self._counted, self._pipeline.forms
        size, totals, spread = len(counted.words), counted.totals.copy(), counted.spread.copy()
        columns, names = counted.columns({*forms, *forms.values()}), {}
        for word, column in list(columns.items()):
            if forms.get(word, word) != word:
                self._places[column] = place = columns.setdefault(forms[word], column)
                names[place] = forms[word]
        spelt = np.arange(size)  # each column's place among the words and then the names
        spelt[list(names)] = size + np.arange(len(names))
        is_own = self._places == np.arange(size)
        if not is_own.all():
            # A document may hold two forms of a word, so the spread of those that meet must be counted anew.
            meet = np.bincount(self._places, minlength=size) > 1
            words = counted.words.take(meet)
            targets = np.where(meet, np.cumsum(meet, dtype=np.int32) - 1, -1)[self._places]
            met = Frequencies.of(words, self._shelf, targets=targets)
            totals[meet], spread[meet] = met.totals, met.spread
        self._places = (np.cumsum(is_own) - 1)[self._places]
        words = WordList.joined([counted.words, WordList.of(list(names.values()))]).take(spelt[is_own])
        self._counted = Frequencies(words, totals[is_own], spread[is_own], counted.n_docs)

    def _copies(self, bases: list[str]) -> np.ndarray:
        """Copies may differ in stop words, numbers and links. `bases` has one for each word of `_counted`."""
        is_removed = self._pipeline.are_removed(WordList.of(bases))
        return copies(self._shelf, np.where(is_removed, -1, pd.factorize(np.array(bases, object))[0])[self._places])

    def _without_copies(self) -> Frequencies:
        words = self._counted.words
        return Frequencies.of(words, self._shelf, self._copies(list(words)), self._places)

    def _forms_to_save(self, vocabulary: WordList) -> dict[str, str]:
        """Those that lead to the vocabulary, and those that would if they were left to the dictionary."""
        pipeline = self._pipeline
        if not pipeline.forms:
            return {}
        if not self._usual:  # few words have forms, and only they are asked about
            vocabulary = vocabulary.take(vocabulary.among({*pipeline.forms, *pipeline.forms.values()}))
        wanted = {*vocabulary, *pipeline.stop_words}.union(*pipeline.phrases)
        wanted.update([word for word, base in pipeline.forms.items() if base in wanted])
        return {
            word: base
            for word, base in pipeline.forms.items()
            if word in wanted or self._usual.get(word) in wanted or BROKEN in word
        }


def _first_pipeline(documents: Sequence[Document], are_texts: bool, options: TextOptions) -> Pipeline:
    """The part of the pipeline that must be settled before counting."""
    rules = int(options.word_rules or RULES_VERSION)
    lists = first_rules if rules == 1 else stoplists
    codes = lists.language_codes(options.language)
    if len(codes) > 1 and {"auto", "none", ""} & set(codes):
        raise InputError(f"language must be 'auto', 'none', or codes joined as in 'de+en', not {options.language!r}.")
    if options.tokenizer is not None or not are_texts:
        source = "tokens" if options.tokenizer is None else "tokenizer"
        return Pipeline(codes[0], source, tokenizer=options.tokenizer, rules=rules, other_languages=tuple(codes[1:]))
    sample = scripts.sample(documents)  # type: ignore[arg-type]
    spaced = rules > 1 and scripts.is_spaced(sample)
    if codes == ["auto"]:
        found = scripts.unspaced_languages(sample) if rules > 1 else ["ja"] * scripts.is_japanese(sample)
        codes = [code for code in found if code != "th" or spaced] or codes
    # A kept word in capitals that is otherwise a stop word is an acronym, like WHO.
    listed = frozenset().union(*(lists.stop_list("en" if code == "auto" else code) for code in codes))
    listed |= stop_list("en") if {"ja", "zh"} & set(codes) and rules > 1 else set()
    capitals = {word for word in options.given().get("keep_words", ()) if word.isupper() and word.lower() in listed}
    return Pipeline(codes[0], cased=ACRONYMS | capitals, rules=rules, other_languages=tuple(codes[1:]), spaced=spaced)
