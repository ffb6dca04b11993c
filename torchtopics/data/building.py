"""A corpus with a vocabulary of its own, from documents or from counts, in memory or into a store."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from torchtopics.data.corpus import Corpus
from torchtopics.data.inputs import NO_DOCUMENTS, Documents, recognize
from torchtopics.data.store import TEXTS, finish, map_arrow, text_table, write_arrow
from torchtopics.errors import InputError
from torchtopics.formats.columns import common_schema, conform
from torchtopics.formats.files import staged
from torchtopics.formats.matrices import move_columns
from torchtopics.text.counting import batches
from torchtopics.text.options import TextOptions
from torchtopics.text.passages import length_notes
from torchtopics.text.vocabulary import VocabularyBuilder


def as_corpus(data: Any, options: TextOptions | None = None) -> Corpus:
    """A corpus to fit on. Texts and tokens get a vocabulary by `options`; counts keep all their columns."""
    found = recognize(data)
    corpus = found if isinstance(found, Corpus) else count_documents(found, options or TextOptions())
    if len(corpus) == 0:
        raise InputError(NO_DOCUMENTS)
    if corpus.counts.nnz == 0:
        raise InputError("Every document is empty: all the counts are zero. Check how the matrix was built.")
    return corpus


def count_documents(documents: Documents, options: TextOptions) -> Corpus:
    items = documents.items
    builder = VocabularyBuilder(items, options)
    parts = list(map(builder.count, batches(items)))
    chosen = builder.select()
    counts = sparse.vstack([move_columns(part, chosen.targets, len(chosen.vocabulary)) for part in parts], "csr")
    corpus = documents.counted(
        counts, vocabulary=chosen.vocabulary, pipeline=chosen.pipeline, _removed=chosen.removed_words
    )
    lengths = np.asarray(counts.sum(axis=1))
    corpus.notes += chosen.notes + length_notes(len(corpus), lengths.sum(), lengths.max())
    return corpus


def count_into(batches: Iterator[Documents], options: TextOptions, folder: Path) -> None:
    """Count each batch once over all its words and spill it; then choose the vocabulary and cut the spills to it."""
    first = next(batches)
    builder = VocabularyBuilder(first.items, options)
    with staged(folder.resolve()) as stage:
        stage.mkdir()
        spills, schemas, has_texts = [], [], True
        with pa.ipc.new_file(str(stage / "texts.arrow"), TEXTS) as texts:
            for number, batch in enumerate(chain([first], batches)):
                table: pa.Table = batch.table
                spills.append(stage.parent / f"{stage.name}.{number}")
                schemas.append(table.schema)
                sparse.save_npz(f"{spills[-1]}.npz", builder.count(batch.items), compressed=False)
                write_arrow(spills[-1], table.schema, [table])
                if has_texts := has_texts and batch.texts is not None:
                    texts.write_table(text_table(batch.items))
        if not has_texts:
            (stage / "texts.arrow").unlink()
        schema = common_schema(schemas)
        write_arrow(stage / "columns.arrow", schema, (conform(map_arrow(spill), schema) for spill in spills))
        chosen = builder.select()
        n_words = len(chosen.vocabulary)
        about = first.counted(
            sparse.csr_matrix((0, n_words)),
            vocabulary=chosen.vocabulary,
            pipeline=chosen.pipeline,
            _removed=chosen.removed_words,
        )
        about.notes += chosen.notes
        finish(stage, about, (move_columns(sparse.load_npz(f"{s}.npz"), chosen.targets, n_words) for s in spills))


def limit_words(corpus: Corpus, options: TextOptions) -> Corpus:
    if options != TextOptions():
        corpus.notes.append("The data is counted already and keeps all its columns, so the word options were not used.")
    return corpus
