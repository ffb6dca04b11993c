"""From a path to a corpus or a store: telling the format, and sending it to its reader."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from torchtopics.data import store
from torchtopics.data.building import as_corpus, count_into, limit_words
from torchtopics.data.corpus import Corpus
from torchtopics.data.inputs import Documents
from torchtopics.data.options import split_options
from torchtopics.errors import InputError
from torchtopics.formats import counttables, matrixfiles
from torchtopics.formats.columns import (
    as_documents,
    choose_text_column,
    common_schema,
    conform,
    find_column,
    list_names,
    require_column,
    to_array,
    unique_names,
)
from torchtopics.formats.files import read_lines, scratch_beside, suffix
from torchtopics.formats.grids import starts_a_table
from torchtopics.formats.options import ReadOptions
from torchtopics.formats.records import Batch, flatten, is_text_file, read_batches, visible_files
from torchtopics.text.passages import cut_passages

_SUFFIXES = {
    "csv": ".csv",
    "tsv": ".tsv .tab",
    "xlsx": ".xlsx .xlsm .xlsb .xls .ods",
    "parquet": ".parquet .pq",
    "json": ".json",
    "jsonl": ".jsonl .ndjson",
    "lines": "",
    "ldac": ".ldac .lda-c .blei",
    "uci": ".uci",
    "mm": ".mm .mtx",
    "svmlight": ".svmlight .svm .libsvm",
    "npz": ".npz",
}
_UNREADABLE = (".pdf", ".doc", ".docx", ".zip", ".tar", ".tgz", ".h5", ".h5ad", ".pkl", ".pickle", ".npy", ".zst")
_PAPERWORK = re.compile(r"readme|licen[cs]e|copying|change(?:s|log)|notice|citation|.*vocab", re.IGNORECASE).match
_FEW_TEXTS = 20
_PAIRS = re.compile(r"([-+\d.,]+)((?:\s+(?:\d+|qid):[-+\d.e]+)*)\s*(?:#.*)?")


def read(path: Path, options: dict[str, Any]) -> Corpus:
    """The work of `Corpus.read`."""
    read_options, text_options = split_options(options)
    found = load(path, read_options)
    if isinstance(found, Documents):
        return as_corpus(found, text_options)
    return limit_words(found, text_options)


def prepare(path: str | PathLike[str], out: str | PathLike[str], **options: Any) -> Corpus:
    """Count a file into a new store at `out`, and open it. The file passes through in batches, in bounded memory."""
    read_options, text_options = split_options(options)
    store.check_free(Path(out))
    with scratch_beside(Path(out).resolve()) as scratch:
        found = _open(Path(path), read_options, scratch=scratch)
        if isinstance(found, Corpus):
            store.save(limit_words(found, text_options), Path(out))
        else:
            count_into(found, text_options, Path(out))
    return store.load(Path(out))


def load(
    path: Path, options: ReadOptions, text_column: str | None = None, n_words: int | None = None
) -> Corpus | Documents:
    """Counts as a corpus, or texts not yet counted. `text_column` and `n_words` are a fitted model's."""
    found = _open(path, options, text_column, n_words)
    if isinstance(found, Corpus):
        return found
    batches = list(found)
    tables = [batch.table for batch in batches]
    schema = common_schema([table.schema for table in tables])  # type: ignore[union-attr]
    whole = batches[0]
    whole.items = [item for batch in batches for item in batch.items]
    whole.table = pa.concat_tables([conform(table, schema) for table in tables])
    return whole


def _open(
    path: Path,
    options: ReadOptions,
    usual_text: str | None = None,
    n_words: int | None = None,
    scratch: Path | None = None,
) -> Corpus | Iterator[Documents]:
    kind = _format(path, options)
    notes: list[str] = []
    if kind == "folder" and (inside := _data_file_in(path, options.encoding)):
        path, kind = inside, _format(inside, options)
        notes.append(f"Read {path.name}, the one data file in the folder.")
    if kind == "store":
        return _uncut(store.load(path), options)
    if kind in matrixfiles.KINDS:
        corpus = matrixfiles.read_matrix(path, kind, options, n_words, scratch)
        corpus.notes[:0] = notes
        return _uncut(corpus, options)
    if options.vocabulary:
        notes.append("--vocabulary was not used: it names the columns of a count file, and this is not one.")
    batches = read_batches(path, kind, options, notes)
    if not (first := next(batches, None)):
        raise InputError(f"{path} has no documents.")
    if kind in ("json", "jsonl") and _text_may_be_nested(_sample(first), options.text_column, usual_text):
        first, batches = flatten(first), map(flatten, batches)
    batches, names, sample = chain([first], batches), list(first), _sample(first)
    if long_columns := counttables.find_long_columns(sample, options):
        return _uncut(counttables.read_long(path, batches, long_columns, notes), options)
    id_column = (
        require_column(names, options.id_column, "--id-column") if options.id_column else find_column(names, "id")
    )
    if options.text_column:
        text_column = require_column(names, options.text_column, "--text-column")
    elif usual_text not in names and counttables.is_wide(sample):
        return _uncut(counttables.read_wide(path, batches, options.id_column and id_column, notes), options)
    else:
        text_column = choose_text_column(sample, usual_text)
        if kind == "lines" and options.format is None:
            notes.append("Each line is a document; --format reads the file in another way.")
        elif kind not in ("lines", "folder"):
            notes.append(f"The text is column {text_column[:80]!r}; --text-column chooses another.")
    return _documents(batches, text_column, None if id_column == text_column else id_column, options, notes)


def _sample(batch: Batch) -> dict[str, list[Any]]:
    return {name: _as_list(values[:: len(values) // 200 + 1]) for name, values in batch.items()}


def _text_may_be_nested(sample: dict[str, list[Any]], given: str | None, usual: str | None) -> bool:
    """Whether no column at the top level is the text, by its name or its content."""
    if given or (usual and usual in flatten(dict(sample))):
        return find_column(list(sample), given or usual) is None
    return "text" not in sample and not any(map(counttables.is_prose, sample.values()))


def _documents(
    batches: Iterable[Batch], text_column: str, id_column: str | None, options: ReadOptions, notes: list[str]
) -> Iterator[Documents]:
    """The batches share one list of notes, which grows as they are read."""
    n_rows = 0
    id_name = id_column or unique_names(["id"], [text_column])[0]
    for batch in batches:
        absent = [None] * len(next(iter(batch.values()), ()))
        items = as_documents(_as_list(batch.pop(text_column, absent)), n_rows)
        ids = {} if id_column else {id_name: pa.array(np.arange(n_rows, n_rows + len(items)))}
        names = [*ids, *unique_names(list(batch), list(ids))]
        table = pa.table([*ids.values(), *map(to_array, batch.values())] or {id_name: absent}, names=names or None)
        n_rows += len(items)
        if options.passage_words:
            items, table = _into_passages(items, table, options.passage_words)
        yield Documents(items, table, id_name, text_column, notes)
    if options.passage_words:
        notes.append(f"Cut {n_rows:,} documents into passages of about {options.passage_words:,} words.")


def _into_passages(items: list[Any], table: pa.Table, size: int) -> tuple[list[Any], pa.Table]:
    if not all(isinstance(item, str) for item in items):
        raise InputError("--passage-words cuts texts, but these documents are lists of tokens. Leave it out.")
    passages = [cut_passages(text, size) for text in items]
    sources = np.repeat(np.arange(len(items)), list(map(len, passages)))
    positions = np.arange(len(sources)) - np.searchsorted(sources, sources)
    (name,) = unique_names(["passage"], table.schema.names)
    return list(chain.from_iterable(passages)), table.take(sources).append_column(name, pa.array(positions))


def _format(path: Path, options: ReadOptions) -> str:
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if path.is_dir():
        if (path / "model.json").exists():
            raise InputError(f"{path} holds a model, not documents. Name the documents as DATA.")
        return "store" if (path / store.MANIFEST).exists() else "10x" if matrixfiles.files_of_10x(path) else "folder"
    if options.format is not None:
        if options.format not in _SUFFIXES:
            raise InputError(f"There is no format {options.format!r}. The formats are {', '.join(_SUFFIXES)}.")
        return options.format
    if path.name.startswith("matrix.mtx") and matrixfiles.files_of_10x(path.parent):
        return "10x"
    if suffix(path) in _UNREADABLE:
        raise InputError(f"{path}: {suffix(path)} files are not read. Unpack it, or export it as text, CSV or .npz.")
    return _format_by_name(path) or _format_by_content(path, options.encoding)


def _data_file_in(folder: Path, encoding: str) -> Path | None:
    """The data file of a downloaded data set, whose only texts are its vocabulary, its licence and a few notes."""
    files = visible_files(folder)
    if sum(map(is_text_file, files)) > _FEW_TEXTS:
        return None
    paths = [folder / path for path in files if not _PAPERWORK(path.name)]

    def is_data(path: Path) -> bool:
        if is_text_file(path) or suffix(path) == ".dat":
            return _format_by_content(path, encoding) in matrixfiles.KINDS
        return _format_by_name(path) is not None

    data = list(filter(is_data, paths))
    texts = [path for path in paths if is_text_file(path) and path not in data]
    if sum(path.stat().st_size for path in data) <= sum(path.stat().st_size for path in texts):
        return None
    if len(data) > 1 or len(texts) > 1:
        names = list_names([path.relative_to(folder).as_posix() for path in data])
        remedy = ", or keep the texts in a folder of their own" * bool(texts)
        raise InputError(f"{folder} holds data files: {names}. Pass the path of one{remedy}.")
    return data[0]


def _format_by_name(path: Path) -> str | None:
    return next((kind for kind, suffixes in _SUFFIXES.items() if suffix(path) in suffixes.split()), None)


def _format_by_content(path: Path, encoding: str) -> str:
    """Names such as .txt and .dat are used for anything, so the first lines must tell."""
    head = [line.strip("\r\n ") for line in islice(read_lines(path, encoding), 50) if line.strip()]
    if not head:
        return "lines"
    if head[0].startswith("%%MatrixMarket"):
        return "mm"
    if len(head) > 3 and all(map(str.isdecimal, head[:3])) and re.fullmatch(r"\d+\s+\d+\s+\S+", head[3]):
        return "uci"
    rows = [_PAIRS.fullmatch(line) for line in head if not line.startswith("#")]
    counted = [(row[1], row[2].count(":")) for row in rows if row]
    if any(n_pairs for _, n_pairs in counted) and len(counted) >= len(rows) / 2:
        return "ldac" if sum(first == str(n_pairs) for first, n_pairs in counted) >= len(counted) / 2 else "svmlight"
    if all(line.startswith('{"') and line.endswith("}") for line in head):
        return "jsonl"
    n_tabs = head[0].count("\t")
    if n_tabs and head[0][0] != "\t" and sum(line.count("\t") == n_tabs for line in head[1:]) >= len(head) / 2.5:
        return "tsv"  # Excel's "Unicode Text"
    return "csv" if starts_a_table(head) else "lines"


def _uncut(corpus: Corpus, options: ReadOptions) -> Corpus:
    if options.passage_words:
        raise InputError(
            "--passage-words cuts texts, but this data is counted already. Pass it with the original texts."
        )
    return corpus


def _as_list(values: Any) -> list[Any]:
    return values if isinstance(values, list) else values.to_pylist()
