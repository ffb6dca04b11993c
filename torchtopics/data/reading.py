"""From a user's paths to a corpus or a store."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from torchtopics.data import store
from torchtopics.data.building import as_corpus, count_into, limit_words
from torchtopics.data.inputs import Documents, from_table
from torchtopics.data.options import split_options
from torchtopics.data.record import Record
from torchtopics.errors import InputError
from torchtopics.formats.columns import as_documents, common_schema, conform, to_array, to_table, unique_names
from torchtopics.formats.files import scratch_beside
from torchtopics.formats.found import Counts, Known, Texts, as_list
from torchtopics.formats.layout import Account
from torchtopics.formats.opening import open_files
from torchtopics.formats.options import ReadOptions
from torchtopics.formats.records import TOO_DEEP
from torchtopics.formats.sources import Sources, on_disk
from torchtopics.text.passages import cut_passages


def read(data: Any, options: dict[str, Any]) -> Record:
    """The work of `Corpus.read`."""
    read_options, text_options = split_options(options)
    found = load(data, read_options, Known())
    if isinstance(found, Documents):
        return as_corpus(found, text_options)
    return limit_words(found, text_options)


def prepare(path: Sources, out: str | PathLike[str], **options: Any) -> Record:
    """Count files into a new store at `out`, and open it. They pass through in batches, in bounded memory."""
    read_options, text_options = split_options(options)
    store.check_free(Path(out))
    with scratch_beside(Path(out).resolve()) as scratch, _opened(path, read_options, Known(), scratch) as found:
        if isinstance(found, Record):
            store.save(limit_words(found, text_options), Path(out))
        else:
            count_into(found, text_options, Path(out))
        del found  # it may map files in `scratch`, which Windows would then not delete
    return store.load(Path(out), Record)


def load(path: Any, options: ReadOptions, known: Known) -> Record | Documents:
    """Counts as a corpus, or texts not yet counted."""
    if (table := from_table(path, options, known)) is not None:
        if isinstance(table, Documents) and options.passage_words:
            return in_passages(table, options.passage_words)
        return _uncut(table, options) if isinstance(table, Record) else table
    with _opened(path, options, known) as found:
        if isinstance(found, Record):
            return found
        batches = list(found)
    tables = [batch.table for batch in batches]
    schema = common_schema([table.schema for table in tables])  # type: ignore[union-attr]
    whole = batches[0]
    whole.items = [item for batch in batches for item in batch.items]
    whole.table = pa.concat_tables([conform(table, schema) for table in tables])
    return whole


@contextmanager
def _opened(
    sources: Sources, options: ReadOptions, known: Known, scratch: Path | None = None
) -> Iterator[Record | Iterator[Documents]]:
    """The batches can be read until the block ends."""
    with on_disk(sources, scratch) as paths:
        if stores := [path for path in paths if (path / store.MANIFEST).is_file()]:
            if len(paths) > 1:
                raise InputError(f"{stores[0]} is a store, which is read alone. Prepare one store from all the files.")
            yield _uncut(store.load(paths[0], Record), options)
            return
        account = Account()
        try:
            found = open_files(paths, options, known, account, scratch, not isinstance(sources, str | PathLike))
            account.note_unused(options)
            if isinstance(found, Counts):
                yield _uncut(Record.of(found, account), options)
            else:
                yield _documents(found, options, account)
        except RecursionError as error:
            raise InputError(f"{paths[0]}: {TOO_DEEP}") from error


def _documents(texts: Texts, options: ReadOptions, account: Account) -> Iterator[Documents]:
    batches, text_column, id_column = texts
    n_rows = 0
    id_name = id_column or "id"
    for batch in batches:
        if n_rows == 0 and id_column is None:
            (id_name,) = unique_names(["id"], [text_column, *batch])
        absent = [None] * len(next(iter(batch.values()), ()))
        items = as_documents(as_list(batch.pop(text_column, absent)), n_rows)
        ids = {} if id_column else {id_name: pa.array(np.arange(n_rows, n_rows + len(items)))}
        names = [*ids, *unique_names(list(batch), list(ids))]
        table = pa.table([*ids.values(), *map(to_array, batch.values())] or {id_name: absent}, names=names or None)
        n_rows += len(items)
        if options.passage_words:
            items, table = _into_passages(items, table, options.passage_words)
        yield Documents(items, table, id_name, text_column, account=account)
    if n_rows == 0:
        raise InputError(f"There are no documents. {' '.join(map(str, account.for_corpus()['skipped']))}".strip())
    if options.passage_words:
        account.note(f"Cut {n_rows:,} documents into passages of about {options.passage_words:,} words.")


def in_passages(documents: Documents, size: int) -> Documents:
    columns = documents.table
    items, table = _into_passages(
        documents.items, columns if isinstance(columns, pa.Table) else to_table(columns), size
    )
    return replace(documents, items=items, table=table)


def _into_passages(items: list[Any], table: pa.Table, size: int) -> tuple[list[Any], pa.Table]:
    if not all(isinstance(item, str) for item in items):
        raise InputError("--passage-words cuts texts, but these documents are lists of tokens. Leave it out.")
    passages = [cut_passages(text, size) for text in items]
    sources = np.repeat(np.arange(len(items)), list(map(len, passages)))
    positions = np.arange(len(sources)) - np.searchsorted(sources, sources)
    (name,) = unique_names(["passage"], table.schema.names)
    return list(chain.from_iterable(passages)), table.take(sources).append_column(name, pa.array(positions))


def _uncut(corpus: Record, options: ReadOptions) -> Record:
    """A store of passages may be read with the option that cut them."""
    is_cut = corpus.texts is not None and corpus.layout and corpus.layout.passage_words == options.passage_words
    if options.passage_words and not is_cut:
        raise InputError(
            "--passage-words cuts texts, but this data is counted already. Pass it with the original texts."
        )
    return corpus
