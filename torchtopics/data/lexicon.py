"""What a fitted model keeps of its corpus, so that it can count new data in its own columns."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from torchtopics.data.corpus import Corpus
from torchtopics.data.inputs import Documents, recognize
from torchtopics.data.options import split_options
from torchtopics.data.reading import load
from torchtopics.data.record import Record
from torchtopics.data.scratch import moved
from torchtopics.errors import InputError, warn
from torchtopics.formats.found import Known
from torchtopics.formats.matrices import move_columns
from torchtopics.text import first_rules, scripts
from torchtopics.text.counting import Counter, without_unknown
from torchtopics.text.options import RULES_VERSION, Tokenizer
from torchtopics.text.stoplists import stop_list
from torchtopics.text.words import Pipeline


@dataclass(frozen=True, repr=False)
class Lexicon:
    """A model's V columns, their words if it has any, and the way from text to them. Threads may share one.

    `item_kind` and `deduplicate` are the corpus's. `word_rules` is the version that cuts text for a model of counts.
    """

    n_words: int
    vocabulary: list[str] | None = None
    pipeline: Pipeline | None = None
    text_column: str | None = None
    item_kind: str = "words"
    deduplicate: bool = False
    word_rules: int = RULES_VERSION
    id_column: str | None = None

    @classmethod
    def of(cls, corpus: Corpus) -> "Lexicon":
        about = corpus.vocabulary, corpus.pipeline, corpus.text_column, corpus.item_kind, corpus.deduplicate
        is_chosen = corpus.layout is not None and corpus.layout.id_column == corpus.id_column
        return cls(int(corpus.counts.shape[1]), *about, id_column=corpus.id_column if is_chosen else None)

    def to_json(self) -> dict[str, Any]:
        """Plain JSON values. A user's tokenizer is left out."""
        return self.__getstate__() | {"pipeline": self.pipeline and self.pipeline.to_json()}

    @classmethod
    def from_json(cls, state: dict[str, Any], tokenizer: Tokenizer | None = None) -> "Lexicon":
        pipeline = state["pipeline"] and Pipeline.from_json(state["pipeline"], tokenizer)
        if state["vocabulary"] is not None and len(state["vocabulary"]) != state["n_words"]:
            raise InputError("The saved vocabulary does not match the number of columns. Restore the file from a copy.")
        later = state.get("item_kind", "words"), state.get("deduplicate", False), state.get("word_rules", 1)
        return cls(
            state["n_words"], state["vocabulary"], pipeline, state["text_column"], *later, state.get("id_column")
        )

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __repr__(self) -> str:
        return f"Lexicon({self.n_words:,} words)"

    @property
    def n_features(self) -> int:
        """The width of the counts that the model was fitted on, before word options removed columns."""
        return self.n_words + len(self.pipeline.dropped if self.pipeline else ())

    @property
    def has_words(self) -> bool:
        """False for a model of a bare matrix."""
        return self.vocabulary is not None and not self._is_numbered

    @property
    def text_pipeline(self) -> Pipeline:
        """The one that cuts new text, which a model of counts has too."""
        return self._counter.pipeline

    def recognize(self, data: Any) -> Record | Documents:
        """Any data as counts, or as documents that are not counted yet."""
        numbers_its_words = self.pipeline is not None and self.pipeline.source != "counts"
        return recognize(data, self._known, numbers_its_words)

    def corpus(self, data: Any) -> Corpus:
        """Count any data in the model's columns, with a row for each of its documents."""
        found = self.recognize(data)
        about = {"vocabulary": self.vocabulary, "pipeline": self.pipeline, "item_kind": self.item_kind}
        if isinstance(found, Documents):
            counts, unknown = self._counter.count(found.items)
            record = found.counted(counts, **about, unknown_tokens=unknown, deduplicate=self.deduplicate)
            return Corpus.around(record)
        found = Corpus.around(found)
        if self.deduplicate and not found.deduplicate:
            found = replace(found, deduplicate=True)
        is_original = self._is_numbered and found.counts.shape[1] == self.n_features
        if found.vocabulary is None or self.vocabulary is None or is_original:
            return self._by_position(found)
        is_cut_alike = found.texts is None or self._cuts_like(found.pipeline)
        if found.vocabulary == self.vocabulary and is_cut_alike:
            return found
        has_all = found.texts is None or (is_cut_alike and self._columns.keys() <= set(found.vocabulary))
        counts, unknown = self._match(found) if has_all else self._counter.count(found.texts or [])
        return replace(found, counts=counts, **about, unknown_tokens=unknown, _removed=None)  # type: ignore[arg-type]

    def read(self, path: Any, **options: Any) -> Corpus:
        """Read what `Corpus.read` does, in the model's columns. The options are the fields of `ReadOptions`."""
        return self.corpus(self.load(path, **options))

    def load(self, path: Any, **options: Any) -> Record | Documents:
        """`read`, before any word is left out."""
        return load(path, split_options(options)[0], self._known)

    @property
    def _known(self) -> Known:
        return Known(self.text_column, self.n_features, self.vocabulary, self.id_column)

    def tokens(self, text: str) -> list[tuple[str, int]]:
        """The text in pieces that join back to it, each with its word's column, or -1. A phrase is one piece."""
        pieces, done = [], 0
        for start, end, word in self._counter.pipeline.spans(text, self._columns):
            if start >= done and word in self._columns:
                pieces += [(text[done:start], -1), (text[start:end], self._columns[word])]
                done = end
        return [piece for piece in [*pieces, (text[done:], -1)] if piece[0]]

    def word_ids(self, word: str) -> list[int]:
        """The columns of a word as a user types it: none if it is unknown, and several for several words."""
        joined = "_".join(word.split())
        for spelling in (word, joined, *[joined.lower()] * (joined != word)):
            if spelling in self._columns:
                return [self._columns[spelling]]
        if self._is_numbered and word.isdecimal():
            return []
        pipeline = self._counter.pipeline
        if pipeline.source != "rules" and pipeline.tokenizer is None:
            words = pipeline.finder.join(list(map(pipeline.base, word.split())))
            return [self._columns[words[0]]] if len(words) == 1 and words[0] in self._columns else []
        return [column for _, column in self.tokens(word) if column >= 0]

    @cached_property
    def _columns(self) -> dict[str, int]:
        return {word: column for column, word in enumerate(self.vocabulary or [])}

    @cached_property
    def _targets(self) -> np.ndarray:
        """For each of the `n_features` original columns, its place among the model's, or -1."""
        targets = np.full(self.n_features, -1)
        dropped = np.array(self.pipeline.dropped if self.pipeline else (), int)
        targets[np.delete(np.arange(self.n_features), dropped)] = np.arange(self.n_words)
        return targets

    @cached_property
    def _is_numbered(self) -> bool:
        """Whether the words are only the numbers of the columns that were kept of a bare matrix."""
        has_dropped = self.n_features > self.n_words
        return has_dropped and self.vocabulary == list(map(str, np.flatnonzero(self._targets >= 0)))

    @cached_property
    def _counter(self) -> Counter:
        if self.vocabulary is None or self._is_numbered:
            raise InputError(_NO_WORDS)
        if self.pipeline is not None and self.pipeline.source != "counts":
            return Counter(self.pipeline, self.vocabulary)
        # The counts came with words but no way from text to them, so the built-in rules are the best match.
        sample = scripts.sample(self.vocabulary)
        if self.word_rules == 1:
            language = "ja" if scripts.is_japanese(sample) else "en"
            return Counter(Pipeline(language, stop_words=first_rules.stop_list(language), rules=1), self.vocabulary)
        language = [*scripts.unspaced_languages(sample), "en"][0]
        stop_words = stop_list(language) | stop_list("en") | (self.pipeline.stop_words if self.pipeline else set())
        return Counter(Pipeline(language, stop_words=stop_words), self.vocabulary)

    def _cuts_like(self, pipeline: Pipeline | None) -> bool:
        if pipeline is None or self.pipeline is None:
            return pipeline is self.pipeline
        return self.pipeline.cuts_like(pipeline)

    def _by_position(self, found: Corpus) -> Corpus:
        """Counts in the model's columns, or in those that it was fitted on before word options removed some."""
        width = found.counts.shape[1]
        if width == self.n_words:
            return found if found.vocabulary == self.vocabulary else replace(found, vocabulary=self.vocabulary)
        if width == self.n_features:
            counts = moved(found.counts, self._targets, self.n_words)
            return replace(found, counts=counts, vocabulary=self.vocabulary, pipeline=self.pipeline)
        if found.pipeline is not None and found.pipeline.source != "counts":
            raise InputError(_NO_WORDS)
        raise InputError(
            f"X has {width} features, but torchtopics is expecting {self.n_features} features "
            "as input. Count new documents in the columns that it was fitted on, or pass their vocabulary too."
        )

    def _match(self, corpus: Corpus) -> tuple[sparse.csr_matrix, int]:
        pipeline = self.pipeline or Pipeline()
        words = [word if word in self._columns else pipeline.base(word) for word in corpus.vocabulary or []]
        # A stop word is no news, and the last column is for those that are.
        targets = np.array([self._columns.get(w, -1 if w in pipeline.stop_words else self.n_words) for w in words])
        if not self._columns.keys() & words:
            raise InputError(
                f"The counts share no word with the model: theirs begin {(corpus.vocabulary or [])[:3]}, and its "
                f"{(self.vocabulary or [])[:3]}. Check the vocabulary, or pass a bare matrix to match by position."
            )
        if self.item_kind == "genes" and (absent := len(self._columns.keys() - set(words))) > self.n_words / 4:
            warn(
                f"The counts lack {absent:,} of the model's {self.n_words:,} genes, which are taken as zeros. If only "
                "some genes were kept, that shifts the results: pass them all, or fit a model to those that were kept."
            )
        return without_unknown(move_columns(corpus.counts, targets, self.n_words + 1))


_NO_WORDS = "This model was fitted on a matrix with no vocabulary, so it cannot read words. Pass counts in its columns."
