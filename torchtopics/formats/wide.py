"""A wide table of numbers: which columns are not counts, and whether documents are its rows or its columns.

Names and labels stay beside the counts, and so do numbers that are plainly not counts: ids (by their name, or because
they only rise or dwarf the rest), a `year`, a `total`, and a `label` at either end. A word spelt "id" has counts that
repeat, and stays a word. `id_column="none"` counts every column of numbers. Titles beside five or more columns of
counts are an error until `table="wide"` or `text_column` says which to model; so is longer text beside 50 or more.
Ratings, and measures such as `likes`, are not taken for counts.

`transpose=True` reads a row as a word and a column as a document. It is inferred where the columns are cell barcodes,
where the rows are well-known genes or stand under a name such as `term`, and where rows like `CD3E` or `gene1` meet
columns like `cell1`. If only the rows or only the columns suggest it, as `doc1` and `doc2` do, it is an error until
`transpose` is given.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from torchtopics.errors import InputError
from torchtopics.formats.columns import find_column, list_names, unique_names
from torchtopics.formats.companions import check_length, read_vocabulary
from torchtopics.formats.found import Counts, Known
from torchtopics.formats.layout import Account
from torchtopics.formats.matrices import as_counts
from torchtopics.formats.names import ITEM_NAME, kind_of
from torchtopics.formats.options import ReadOptions

UNNAMED = re.compile(r"column \d+|Unnamed: \d+|\.\.\.1|__index_level_0__|_c\d+")
_ID_WORD = re.compile(r"id|index|key|no|row|x|doc|document|sample|cell|site|user|respondent|participant", re.IGNORECASE)
_ID_NAME = re.compile(r".+[ _.-](?i:id)|.*[a-z]{3}I[dD]|(?i:docid|docno|pmid|userid|uid)")
_LABEL_NAMES = ("label", "labels", "target", "class", "category", "cluster", "group")
_GENE_DETAILS = ("start", "end", "length", "chr", "strand", "entrezid")
_BARCODE = re.compile(r"[ACGT]{12,}")
_GENE = re.compile(r"ENS[A-Z]*G\d{6}|(?:ACTB|Actb|GAPDH|Gapdh|MALAT1|Malat1|RP[LS]\d+|Rp[ls]\d+)$|(?:MT|mt)-[A-Z]")
_NUMBERED = re.compile(r"(?:[dDsScCXV]|[Ss]ite|[Cc]hapter|[Ss]peech|[Pp]ost)?[ _]?\d+")
_SAMPLE = re.compile("sample|cell|gsm|srr", re.IGNORECASE)


def arrange(
    source: Any,
    matrix: sparse.csr_matrix,
    names: list[str] | None,
    side: pd.DataFrame,
    options: ReadOptions,
    known: Known,
    account: Account,
) -> Counts:
    """`matrix` holds the columns of numbers, which have `names`, and `side` holds the others."""
    side = side[[name for name in side if not (UNNAMED.fullmatch(str(name)) and side[name].isin(["", None]).all())]]
    id_column = _id_column(side, options, known.id_column)
    ids = [str(name).strip() for name in side[id_column]] if id_column is not None else []
    transpose = options.transpose
    if transpose is None:
        transpose = _has_words_in_rows(source, names or [], ids, str(id_column), known, account)
    account.settle(table="wide", transpose=transpose, id_column=id_column or options.id_column)
    if names and all(map(UNNAMED.fullmatch, names)):
        names = None
    if options.vocabulary and not (ids if transpose else names):
        account.settle(vocabulary=options.vocabulary)
        words = unique_names(read_vocabulary(Path(options.vocabulary), options.encoding))
        check_length(options.vocabulary, words, matrix.shape[not transpose], f"words of {source}")
        ids, names = (words, names) if transpose else (ids, words)
    if not transpose:
        kind = kind_of_items(names or [], ids)
        if id_column is None and not side.empty:
            (id_column,) = unique_names(["id"], list(side.columns))
            side.insert(0, id_column, range(len(side)))
        return Counts(as_counts(matrix), names, None if side.empty else side, id_column or "id", kind)
    details = [column for column, name in enumerate(names or []) if name.lower() in _GENE_DETAILS]
    for name in [*side.columns.drop(id_column, errors="ignore"), *(names[column] for column in details if names)]:
        account.skip(f"column {name!r}", "describes the words")
    kept = np.delete(np.arange(matrix.shape[1]), details)
    kind = "genes" if str(id_column).lower().startswith("gene") else kind_of_items(ids, names or [])
    table = pd.DataFrame({"id": np.array(names, object)[kept]}) if names else None
    return Counts(as_counts(matrix.T.tocsr()[kept]), unique_names(ids) or None, table, "id", kind)


def kind_of_items(items: Sequence[str], ids: Sequence[Any]) -> str:
    return "genes" if are_barcodes(ids) or _has_genes(items) else "words"


def are_barcodes(names: Sequence[Any]) -> bool:
    return len(names) > 0 and all(_BARCODE.search(str(name)) for name in names[-20:])


def _has_genes(names: Sequence[str]) -> bool:
    return sum(1 for name in names if _GENE.match(name)) >= 2


def word_columns(
    head: np.ndarray, names: list[str], has_row_names: bool, options: ReadOptions, known: Known, account: Account
) -> list[str]:
    """Of some columns of numbers, whose first rows are `head`, those that are not ids, labels, years or totals."""
    if options.id_column == "none" or (known.vocabulary is None and known.n_words == len(names)):
        return names
    n_rows, words = len(head), set(known.vocabulary or ())
    is_full = np.count_nonzero(head, axis=0) >= n_rows - 1
    highest = max(head.max(initial=1, where=~is_full), np.median(head.max(axis=0)))
    aside: list[int] = []
    for column in np.flatnonzero(is_full & (head == np.rint(head)).all(axis=0)).tolist():
        name, values = names[column], head[:, column]
        # A word that is spelt "id" has counts that repeat, but a few rows cannot show it.
        n_distinct = len(np.unique(values))
        are_distinct = n_distinct == n_rows or (n_distinct >= 10 and (np.diff(values) >= 0).all())
        is_first = column == 0 and not has_row_names
        is_telling = n_rows >= 10 or bool(words) or (is_first and name.lower() == "id")
        if name not in words and (
            _ID_NAME.fullmatch(name)
            or (UNNAMED.fullmatch(name) and not all(map(UNNAMED.fullmatch, names)))
            or (_ID_WORD.fullmatch(name) and are_distinct and is_telling)
            or (name.lower() == "year" and 1000 <= values.min() <= values.max() <= 2200)
            or (name.lower() == "total" and (2 * values == np.delete(head, aside, axis=1).sum(axis=1)).all())
            or (n_rows >= 20 and ((np.diff(values) > 0).all() or values.min() > 100 * highest))
        ):
            aside.append(column)
    for column in {0, len(names) - 1} - set(aside):
        if names[column].lower() in _LABEL_NAMES and names[column] not in words:
            sizes = np.unique(head[:, column], return_counts=True)[1]  # a word's high counts are rare, and classes not
            aside += [column] * int(len(sizes) > 1 and sizes.min() >= max(5, sizes.max() / 4))
    if not 0 < len(aside) < len(names):
        return names
    if others := [names[column] for column in aside if not UNNAMED.fullmatch(names[column])]:
        account.note(f"Kept {list_names(others)} beside the counts, and not as words; --id-column none counts them.")
    return np.delete(np.array(names, object), aside).tolist()


def _id_column(side: pd.DataFrame, options: ReadOptions, usual: str | None) -> Any:
    names = list(side.columns)
    if options.id_column == "none":
        return None
    if options.id_column:
        return find_column(names, options.id_column) or find_column(names, f"column {options.id_column}")
    named = [name for name in names if _ID_NAME.fullmatch(str(name)) and side[name].is_unique]
    return find_column(names, usual or "id") or find_column(names, "id") or next(iter(named + names), None)


def _has_words_in_rows(
    source: Any, names: list[str], ids: list[str], id_name: str, known: Known, account: Account
) -> bool:
    """By a model's words, by barcodes and known genes, or else by the kinds of name that the rows and columns have."""
    words = set(known.vocabulary or ())
    if (in_rows := len(words.intersection(ids))) != (in_columns := len(words.intersection(names))):
        return in_rows > in_columns and in_columns < len(names) / 2
    if not names or are_barcodes(ids) or _has_genes(names) or known.n_words == len(names):
        return False
    has_row_names = any(map(_has_letters, ids))
    if has_row_names and (are_barcodes(names) or _has_genes(ids) or ITEM_NAME.fullmatch(id_name)):
        return True
    rows, columns = kind_of(ids) if has_row_names else "other", kind_of(names)
    if columns == "items" or (columns in ("words", "symbols") and rows not in ("items", "symbols", "words")):
        return False
    if rows in ("items", "symbols") and columns == "documents":
        return True
    # Documents are often numbered, and words are not.
    is_numbered = rows == "words" and len(ids) >= 5 and all(map(_NUMBERED.fullmatch, names))
    are_documents = (columns == "documents" and (has_row_names or _SAMPLE.match(names[0]))) or are_barcodes(names)
    are_items = (rows == "items" and columns != "words") or (rows == "symbols" and columns in ("series", "other"))
    if len(names) > 1 and (is_numbered or are_documents or are_items):
        shown = f"the rows {list_names(ids[:3])} and " * bool(ids)
        raise InputError(
            f"{source} has {shown}the columns {list_names(names[:3])}. If its columns are "
            "the documents, pass --transpose (in Python, transpose=True in Corpus.read); if not, --no-transpose."
        )
    if rows != "documents":
        account.note(
            "Each row was taken for a document or cell, and each column for a word or gene. "
            "If it is the other way round, pass --transpose (in Python, transpose=True in Corpus.read)."
        )
    return False


def _has_letters(name: str) -> bool:
    return any(map(str.isalpha, name))
