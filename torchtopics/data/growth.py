"""A fitted model's vocabulary, with the words that new documents bring."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from torchtopics.data.corpus import Corpus
from torchtopics.data.inputs import Documents
from torchtopics.data.lexicon import Lexicon
from torchtopics.data.record import Record
from torchtopics.data.scratch import Blocks
from torchtopics.text.counting import Counter
from torchtopics.text.entries import Entries
from torchtopics.text.limits import Choice, Frequencies, Parts, copies
from torchtopics.text.options import TextOptions
from torchtopics.text.wordlists import WordList
from torchtopics.text.words import Pipeline

_LIMITS = ("min_df", "max_df", "max_words", "keep_words")
_USUAL_WORDS = 50_000, 100_000


def grown_corpus(
    lexicon: Lexicon, data: Any, arguments: Mapping[str, Any], worth: Callable[[int], np.ndarray]
) -> Corpus:
    """Count data in a model's columns, and in new ones for the words that pass its frequency limits.

    New words go at the end. Past `max_words` they take the columns of rarer words, and no other word moves.

    Args:
        arguments: The estimator's, for the limits that the lexicon does not record.
        worth: Gives the tokens (V,) that the model will have of each word after some number of new documents. They
            are infinite for a word that must stay.
    """
    found = lexicon.recognize(data)
    if (survey := _survey(lexicon, found)) is None:
        return lexicon.corpus(found)
    pipeline, counted, is_text = survey
    given: dict[str, Any] = {name: pipeline.options.get(name, arguments.get(name)) for name in _LIMITS}
    options, old = TextOptions(**given), worth(len(found.items if isinstance(found, Documents) else found))
    kept = Entries.of(list(options.keep_words or ()), pipeline)
    keep_words = kept.words | set(kept.phrases.values())
    vocabulary, n_old = list(lexicon.vocabulary or ()), lexicon.n_words

    choice = Choice(counted, pipeline.reasons_to_remove(counted.words), keep_words)
    # In a small batch the usual limit is 1, which would let in every misprint.
    choice.remove(counted.spread < (2 if is_text and options.min_df is None else 1), "rare")
    most = _most_documents(options, counted, float(old[np.isfinite(old)].sum()))
    choice.limit(replace(options, max_df=most, max_words=len(counted.words)), by_default=is_text)
    new = n_old + np.flatnonzero(choice.kept[n_old:])

    size = options.max_words or _USUAL_WORDS[n_old > _USUAL_WORDS[0] or not is_text]
    tokens = np.where(
        counted.words.among(keep_words), np.inf, counted.totals + np.pad(old, (0, len(choice.kept) - n_old))
    )
    places = np.concatenate([np.arange(n_old), new])
    winners = places[np.argsort(-tokens[places], kind="stable")[: max(size, n_old)]]
    words = sorted(counted.words.take(winners[winners >= n_old]))
    freed = np.setdiff1d(np.arange(n_old), winners)
    for column, word in zip(freed, words, strict=False):
        vocabulary[column] = word
    vocabulary += words[len(freed) :]
    return (replace(lexicon, n_words=len(vocabulary), vocabulary=vocabulary) if words else lexicon).corpus(found)


def _survey(lexicon: Lexicon, found: Record | Documents) -> tuple[Pipeline, Frequencies, bool] | None:
    """The frequencies of the model's words and then of all others, and whether the default limits for text apply.

    It is None if the data can bring no word.
    """
    if not lexicon.has_words:
        return None
    known = list(lexicon.vocabulary or ())
    documents = found.items if isinstance(found, Documents) else found.texts
    if isinstance(found, Record) and found.vocabulary == known and found._removed is not None:
        return None  # a part of the corpus that the vocabulary was chosen from
    parts: Parts
    if documents is not None:
        pipeline, shelf = lexicon.text_pipeline, list[sparse.csr_matrix]()
        words, parts = list(Counter(pipeline).count_onto(documents, shelf.append).words), shelf
    elif isinstance(found, Record) and found.vocabulary and not set(known).isdisjoint(found.vocabulary):
        pipeline, words, parts = lexicon.pipeline or Pipeline(source="counts"), found.vocabulary, Blocks(found.counts)
    else:
        return None
    columns = set(known)
    bases = [word if word in columns else pipeline.base(word, columns) for word in words]
    codes, distinct = pd.factorize(np.array([*known, *bases], object))
    listed, targets = WordList.of(distinct.tolist()), codes[len(known) :]
    skipped = None
    if lexicon.deduplicate and len(targets):
        own = pd.factorize(targets)[0]
        skipped = copies(parts, np.where(pipeline.are_removed(listed)[targets], -1, own))
    return pipeline, Frequencies.of(listed, parts, skipped, targets), pipeline.source != "counts"


def _most_documents(options: TextOptions, counted: Frequencies, old_tokens: float) -> int:
    """A word that is everywhere only now is news, so a fraction is of the earlier documents too."""
    if options.max_df is None or isinstance(options.max_df, Integral):
        return int(options.max_df or counted.n_docs)
    return int(options.max_df * counted.n_docs * (1 + old_tokens / max(counted.totals.sum(), 1)))
