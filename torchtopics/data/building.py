"""A corpus with a vocabulary of its own, from documents or from counts, in memory or into a store."""

import copy
import json
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from torchtopics.data.inputs import NO_DOCUMENTS, Documents, recognize
from torchtopics.data.record import Record
from torchtopics.data.scratch import Blocks, SpilledCounts, SpilledDocuments, moved
from torchtopics.data.store import TEXTS, finish, map_arrow, text_table, write_arrow
from torchtopics.errors import DataWarning, InputError
from torchtopics.formats.columns import common_schema, conform
from torchtopics.formats.files import staged
from torchtopics.formats.matrices import move_columns, stack
from torchtopics.formats.threads import in_threads
from torchtopics.formats.writing import arrow_writer
from torchtopics.text.columns import LIMITS, choose_columns, lost_words, merged, unapplied
from torchtopics.text.counting import Document
from torchtopics.text.entries import Entries
from torchtopics.text.limits import commonest_first
from torchtopics.text.options import TextOptions
from torchtopics.text.passages import length_notes
from torchtopics.text.vocabulary import Selection, VocabularyBuilder
from torchtopics.text.words import Pipeline


def as_corpus(data: Any, options: TextOptions | None = None) -> Record:
    """A corpus to fit on. Texts and tokens get a vocabulary by `options`; counts keep the columns that they leave."""
    found, options = recognize(data), options or TextOptions()
    corpus = found if isinstance(found, Record) else count_documents(found, options)
    if len(corpus) == 0:
        raise InputError(NO_DOCUMENTS)
    if corpus.counts.nnz == 0:
        raise InputError("Every document is empty: all the counts are zero. Check how the matrix was built.")
    return limit_words(corpus, options) if corpus is found else corpus


def count_documents(documents: Documents, options: TextOptions) -> Record:
    counts, chosen = _count(documents.items, documents.texts is not None, options)
    corpus = documents.counted(counts, **_described(chosen), deduplicate=bool(options.deduplicate))
    corpus.notes += chosen.notes
    if corpus.texts is not None:
        lengths = np.asarray(counts.sum(axis=1))
        corpus.notes += length_notes(len(corpus), lengths.sum(), lengths.max())
    return corpus


def count_into(batches: Iterator[Documents], options: TextOptions, folder: Path) -> None:
    """Write the documents down, count all their words onto the disk, and cut those counts to the vocabulary."""
    with staged(folder.resolve()) as stage:
        stage.mkdir()
        first, documents, has_texts = _write_documents(batches, stage)
        shelf = SpilledCounts(stage.parent / f"{stage.name}.counts")
        chosen = VocabularyBuilder(documents, has_texts, options, shelf).select()
        documents.close()
        if not has_texts:
            (stage / "texts.arrow").unlink()
        n_words = len(chosen.vocabulary)
        about = first.counted(
            sparse.csr_matrix((0, n_words)), **_described(chosen), deduplicate=bool(options.deduplicate)
        )
        about.notes += chosen.notes
        finish(stage, about, _in_vocabulary(shelf, chosen))


def limit_words(corpus: Record, options: TextOptions) -> Record:
    """A counted corpus under those of the options that it was not counted with. The original is left as it is.

    Texts in memory are counted again. Counts, and a store, can only lose columns.
    """
    pipeline, new = corpus.pipeline, unapplied(corpus.pipeline, options)
    deduplicate = corpus.deduplicate if options.deduplicate is None else bool(options.deduplicate)
    tokenizer = options.tokenizer or (pipeline.tokenizer if pipeline else None)
    is_new_tokenizer = tokenizer is not None and (pipeline is None or tokenizer != pipeline.tokenizer)
    if options.word_rules == 1 and (unused := new.keys() - {"word_rules"}):
        _warn(f"Under word_rules=1 counted data keeps all its columns, so {', '.join(sorted(unused))} went unused.")
        new = {name: new[name] for name in new.keys() - unused}
    if not new and not is_new_tokenizer and deduplicate == corpus.deduplicate:
        return corpus
    if pipeline and isinstance(corpus.texts, list) and (pipeline.source == "rules" or tokenizer):
        again = merged({"word_rules": pipeline.rules} | pipeline.options, new)
        again |= {"deduplicate": deduplicate, "tokenizer": tokenizer}
        counts, chosen = _count(corpus.texts, True, TextOptions(**again))
        notes = list(dict.fromkeys(corpus.notes + chosen.notes))
        return replace(corpus, counts=counts, **_described(chosen), notes=notes, deduplicate=deduplicate)
    _check_reach(corpus, new, is_new_tokenizer)
    if new.keys() & {"language", "stop_words", *LIMITS}:
        corpus = _without_columns(corpus, new, deduplicate)
    if is_new_tokenizer and corpus.pipeline and corpus.pipeline.source in ("tokens", "tokenizer"):
        corpus = _relabelled(corpus, pipeline=replace(corpus.pipeline, source="tokenizer", tokenizer=tokenizer))
    return _relabelled(corpus, deduplicate=deduplicate)


def _count(documents: Sequence[Document], are_texts: bool, options: TextOptions) -> tuple[sparse.csr_matrix, Selection]:
    shelf: list[sparse.csr_matrix] = []
    chosen = VocabularyBuilder(documents, are_texts, options, shelf).select()
    return stack(list(_in_vocabulary(shelf, chosen))), chosen


def _in_vocabulary(shelf: Iterable[sparse.csr_matrix], chosen: Selection) -> Iterator[sparse.csr_matrix]:
    return in_threads(lambda part: move_columns(part, chosen.targets, len(chosen.vocabulary)), shelf)


def _described(chosen: Selection) -> dict[str, Any]:
    return {"vocabulary": chosen.vocabulary, "pipeline": chosen.pipeline, "_removed": chosen.removed_words}


def _write_documents(batches: Iterator[Documents], stage: Path) -> tuple[Documents, SpilledDocuments, bool]:
    """Write a store's texts and columns. Returns the first batch, all the documents, and whether they are all texts."""
    firsts, spills, schemas, places = [], [], [], list[int | Path]()
    with arrow_writer(stage / "texts.arrow", TEXTS) as texts:
        for number, batch in enumerate(batches):
            table: pa.Table = batch.table
            firsts += [batch] * (number == 0)
            spills.append(stage.parent / f"{stage.name}.{number}")
            schemas.append(table.schema)
            write_arrow(spills[-1], table.schema, [table])
            if batch.texts is None:
                places.append(tokens := Path(f"{spills[-1]}.json"))
                tokens.write_text(json.dumps(batch.items), encoding="ascii")
            elif batch.items:
                places.append(len(batch.items))
                texts.write_table(text_table(batch.items).combine_chunks())
    schema = common_schema(schemas)
    write_arrow(stage / "columns.arrow", schema, (conform(map_arrow(spill), schema) for spill in spills))
    has_texts = not any(isinstance(place, Path) for place in places)
    return firsts[0], SpilledDocuments(stage / "texts.arrow", places), has_texts


def _check_reach(corpus: Record, new: dict[str, Any], is_new_tokenizer: bool) -> None:
    """Refuse or name whatever the options ask for that removing columns cannot give."""
    pipeline = corpus.pipeline or Pipeline(source="counts")
    entries = [*new.get("stop_words", ()), *new.get("keep_words", ())]
    remedy = "Give it where the texts are read, to Corpus.read or to prepare, or leave it out."
    if names := [name for name in ("lemmas", "phrases") if name in new]:
        raise InputError(f"{names[0]} changes how texts are cut, but this data is counted already. {remedy}")
    if is_new_tokenizer and pipeline.source in ("rules", "counts"):
        _warn(f"This data is counted already, so the tokenizer went unused. {remedy}")
    if corpus.vocabulary is None:
        words = [repr(entry) for entry in entries if not entry.isdecimal()]
        if words or new.get("language", "none") != "none":
            raise InputError(
                f"These counts have no vocabulary, so {[*words, 'a stop list'][0]} matches no column. Pass the counts "
                "with their words, or list column numbers as stop_words and keep_words."
            )
    elif pipeline.source != "counts":
        if "word_rules" in new:
            _warn(f"This data was counted under word_rules={pipeline.rules}, so that option went unused. {remedy}")
        columns = set(corpus.vocabulary)
        if phrases := [name for name in Entries.of(entries, pipeline).phrases.values() if name not in columns]:
            _warn(f"This data has no column for the phrase {phrases[0]!r}, so that entry went unused. {remedy}")
    if new and (lost := lost_words(corpus.removed_words, new, len(corpus), corpus.counts.shape[1])):
        _warn(
            f"{len(lost):,} of the words that these options keep, such as {lost[0]!r}, were removed when the data was "
            "counted. To have them, give the options where it is first read."
        )


def _without_columns(corpus: Record, new: dict[str, Any], deduplicate: bool) -> Record:
    """The columns of a bare matrix go by their numbers, which they keep."""
    words = corpus.vocabulary or list(map(str, range(corpus.counts.shape[1])))
    chosen = choose_columns(words, Blocks(corpus.counts), corpus.pipeline, new, deduplicate)
    if (n_words := len(chosen.vocabulary)) == len(words):
        return _relabelled(corpus, pipeline=chosen.pipeline)
    counts = moved(corpus.counts, chosen.targets, n_words)
    removed = pd.concat(
        [table for table in (corpus.removed_words, commonest_first(chosen.removed_words)) if len(table)]
    )
    removed = removed.sort_values("count", ascending=False, kind="stable", ignore_index=True)
    kind = "integers" if corpus.vocabulary is None else corpus.item_kind
    described = _described(chosen) | {"_removed": removed}
    return replace(corpus, counts=counts, **described, notes=list(corpus.notes), item_kind=kind)


def _relabelled(corpus: Record, **changes: Any) -> Record:
    """Unlike `replace`, this keeps a store's hashes and summary, which would take a pass over it to find again."""
    corpus = copy.copy(corpus)
    vars(corpus).update(changes)
    return corpus


def _warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=3)
