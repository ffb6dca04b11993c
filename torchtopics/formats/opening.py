"""From files to counts or batches of texts: settling the layout, and sending each file to its reader."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from torchtopics.errors import InputError
from torchtopics.formats import counttables, matrixfiles
from torchtopics.formats.columns import (
    TEXT_NAMES,
    choose_text_column,
    find_column,
    is_prose,
    list_names,
    require_column,
)
from torchtopics.formats.documents import read_files
from torchtopics.formats.folders import select
from torchtopics.formats.found import Batch, Counts, Known, Sample, Texts, sample_of
from torchtopics.formats.kinds import COUNT_FORMATS, format_of
from torchtopics.formats.layout import Account
from torchtopics.formats.options import ReadOptions
from torchtopics.formats.records import flatten, in_batches, read_batches

_NO_COLUMNS = ("lines", "mbox")


class Table(NamedTuple):
    """A file that is being read, and its name among the others."""

    path: Path
    name: str
    kind: str
    first: Batch
    batches: Iterator[Batch]


def open_files(
    sources: Sequence[Path], options: ReadOptions, known: Known, account: Account, scratch: Path | None, is_listed: bool
) -> Counts | Texts:
    """The first file settles what a table's columns mean, and the others must have those columns too.

    Documents come in their folder's order, unless each source `is_listed` by the user.
    """
    account.settle(encoding=options.encoding, passage_words=options.passage_words)
    root, paths, are_documents = select(sources, options, account)
    if are_documents:
        account.settle(format="files")
        paths = paths if is_listed else sorted(paths, key=lambda path: path.parts)
        return Texts(in_batches(read_files(root, paths, options.encoding, account)), "text", "id")
    names = {path: path.relative_to(root).as_posix() for path in paths}
    if len(paths) > 1:
        account.note(f"Read {len(paths):,} files, from {names[paths[0]]} to {names[paths[-1]]}.")
    kinds = {path: format_of(path, options) for path in paths if len(paths) == 1 or path.stat().st_size}
    for path in [path for path in paths if path not in kinds]:
        account.skip(names[path], "empty")
    if counts := [path for path, kind in kinds.items() if kind in COUNT_FORMATS]:
        if others := kinds.keys() - counts:
            raise InputError(f"{counts[0]} holds counts, but {min(others)} does not. Read them separately.")
        parts = [matrixfiles.read_matrix(path, kinds[path], options, known, account, scratch) for path in counts]
        return matrixfiles.join(parts, [names[path] for path in counts], scratch)
    return _from_tables(sources[0], _tables(kinds, names, options, known, account), options, known, account, scratch)


def _from_tables(
    source: Path, tables: Iterator[Table], options: ReadOptions, known: Known, account: Account, scratch: Path | None
) -> Counts | Texts:
    if (opening := next(tables, None)) is None:
        raise InputError(f"{source} has no documents.")
    path, name, kind, first, batches = opening
    sample = sample_of(first)
    if kind in _NO_COLUMNS and options.table in (None, "texts") and not options.transpose:
        rest = _with_columns(tables, ["text"], False)
        require_column(["text"], options.text_column or "text", "--text-column")
        return Texts(chain([first], batches, rest), "text", None)
    if is_nested := _text_may_be_nested(sample, options.text_column, known.text_column):
        first, batches = flatten(first), map(flatten, batches)
        sample = sample_of(first)
    batches = chain([first], batches)
    if long := counttables.find_long_columns(path, sample, options, known):
        rest = _with_columns(tables, list(filter(None, long)), is_nested)
        return counttables.read_long(path, chain(batches, rest), long, account)
    if words := counttables.find_word_columns(path, sample, options, known):
        names, parts = [name], [counttables.read_wide(path, batches, words, options, known, account)]
        for path, name, _, first, batches in tables:
            words = counttables.find_word_columns(path, sample_of(first), replace(options, table="wide"), known)
            parts.append(counttables.read_wide(path, chain([first], batches), words or [], options, known, account))
            names.append(name)
        return matrixfiles.join(parts, names, scratch)
    text_column, id_column = choose_columns(sample, options, known, account)
    rest = _with_columns(tables, list(filter(None, [text_column, id_column])), is_nested)
    return Texts(chain(batches, rest), text_column, id_column)


def choose_columns(sample: Sample, options: ReadOptions, known: Known, account: Account) -> tuple[str, str | None]:
    """The text column of a table, and its id column if it has one."""
    names = list(sample)
    if options.text_column:
        text_column = require_column(names, options.text_column, "--text-column")
    else:
        text_column = choose_text_column(sample, known.text_column)
        is_open = options.table is None and text_column != known.text_column
        counted = counttables.count_columns(sample) if is_open else []
        if len(counted) >= (10 if text_column.casefold() in TEXT_NAMES else 2):
            account.note(
                f"The documents are the texts in {text_column!r}. If the {len(counted):,} columns of numbers such as "
                f"{counted[0]!r} are the counts to model, pass --table wide."
            )
    usual = options.id_column is None and known.id_column and find_column(names, known.id_column)
    id_column = usual or find_column(names, options.id_column or "id")
    if options.id_column not in (None, "none"):
        id_column = require_column(names, options.id_column, "--id-column")
    id_column = None if id_column == text_column else id_column
    account.settle(table="texts", text_column=text_column, id_column=id_column or options.id_column)
    return text_column, id_column


def _tables(
    kinds: dict[Path, str], names: dict[Path, str], options: ReadOptions, known: Known, account: Account
) -> Iterator[Table]:
    """A later part may be too short to show whether it has a header, so the first one tells."""
    for path, kind in kinds.items():
        if kind == "files":
            raise InputError(f"{path} is one document, but other files are tables. Read them separately.")
        account.settle(format=kind)
        account.source = names[path] if len(names) > 1 else ""
        own = replace(options, header=False) if account.layout.header is False else options
        batches = read_batches(path, kind, own, account.layout.text_column or known.text_column, account)
        batches = map(partial(_with_partitions, Path(names[path])), batches)
        if first := next(batches, None):
            yield Table(path, names[path], kind, first, batches)
        else:
            account.skip("", "empty")
        account.source = ""


def _with_partitions(name: Path, batch: Batch) -> Batch:
    """Spark and Arrow move a column into the names of folders, such as `year=2020`."""
    pairs = [map(unquote, part.split("=", 1)) for part in name.parts[:-1] if "=" in part[1:]]
    values = {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}
    n_rows = len(next(iter(batch.values()), ()))
    return batch | {key: [value] * n_rows for key, value in values.items() if key not in batch}


def _with_columns(tables: Iterator[Table], wanted: list[str], is_nested: bool) -> Iterator[Batch]:
    """The batches of the later files, with the first one's spelling of the columns that matter."""
    for path, _, kind, first, batches in tables:
        if is_nested and kind not in _NO_COLUMNS:
            first, batches = flatten(first), map(flatten, batches)
        spelling = {find_column(list(first), name): name for name in wanted}
        if kind in _NO_COLUMNS:
            spelling = {"text": wanted[0]}
        if None in spelling:
            raise InputError(
                f"{path} has no column {spelling[None]!r}, as the first file has. "
                f"Its columns are {list_names(list(first))}. Rename one, or read the files separately."
                + " --id-column none numbers the rows instead."
                * (spelling[None] != wanted[0])
            )
        for batch in chain([first], batches):
            yield {spelling.get(name, name): values for name, values in batch.items()}


def _text_may_be_nested(sample: Sample, given: str | None, usual: str | None) -> bool:
    """Whether there are objects, and no column at the top level is the text, by its name or its content."""
    if not any(isinstance(value, dict) for values in sample.values() for value in values):
        return False
    if given or (usual and usual in flatten(dict(sample))):
        return find_column(list(sample), given or usual) is None
    return "text" not in sample and not any(map(is_prose, sample.values()))
