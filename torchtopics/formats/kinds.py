"""Telling a file's format, by its name or else by how it starts."""

import re
from pathlib import Path

from torchtopics.errors import InputError
from torchtopics.formats.columns import is_number, n_words
from torchtopics.formats.dialects import find_dialect
from torchtopics.formats.documents import WHOLE_SUFFIXES
from torchtopics.formats.files import first_lines, opened, suffix
from torchtopics.formats.options import SUFFIXES, ReadOptions

COUNT_FORMATS = ("ldac", "svmlight", "uci", "mm", "npz", "10x", "h5ad")
_BY_SUFFIX = {end: kind for kind, suffixes in SUFFIXES.items() for end in suffixes.split()}
_TO_CSV = "Export the table as CSV or Parquet."
_FOREIGN = {
    ".rdata .rda .rds": ("R data", "In R, write a table with write.csv, or a matrix with Matrix::writeMM."),
    ".sav .zsav .dta .sas7bdat": ("SPSS, Stata or SAS data", _TO_CSV),
    ".pkl .pickle .joblib .pt .dict": ("a pickle, which could run code", "Load it in Python, and pass the data."),
    ".npy": ("a NumPy array", "Pass the loaded array, or write it with numpy.savez(path, counts=array)."),
    ".mat .loom .h5seurat .hdf5 .h5mu": ("a binary matrix", "Export it as .h5ad, .mtx or .npz."),
    ".sqlite .sqlite3 .db .duckdb .avro .orc .numbers": ("a database or a binary table", _TO_CSV),
    ".doc .rtf .odt .pages .pptx .epub .msg": ("a document", "Save it as .docx, .pdf, .eml or .txt."),
    ".tar .tgz .7z .rar .zip": ("an archive", "Unpack it, and pass the folder."),
    ".png .jpg .jpeg .tif .tiff": ("an image", "Run it through OCR first."),
    ".ser": ("MALLET's or Java's binary format", "Pass the text that was imported."),
}
_SIGNATURES = {
    b"RDX2\n": ".rdata",
    b"RDX3\n": ".rdata",
    b"X\n\0\0\0": ".rds",
    b"\xac\xed\0": ".ser",
    b"\x80\x04\x95": ".pkl",
    b"\x80\x05\x95": ".pkl",
    b"\x93NUMPY": ".npy",
    b"SQLite format 3\0": ".db",
    b"PAR1\x15": ".parquet",
    b"ARROW1\0": ".arrow",
    b"%PDF-": ".pdf",
    b"\x89HDF": ".h5ad",
    b"PK\x03\x04": ".zip",
    b"\x1f\x8b": ".gz",
    b"\x28\xb5\x2f\xfd": ".zst",
    b"\xfd7zXZ": ".xz",
    b"BZh91AY": ".bz2",
}
_TEXT_FORMATS = (None, "csv", "tsv", "json", "jsonl", "mallet")
_PAIRS = re.compile(r"([-+\d.,]+)((?:\s+(?:\d+|qid):[-+\d.e]+)*)\s*(?:#.*)?")


def suffix_by_signature(start: bytes) -> str:
    return next((end for signature, end in _SIGNATURES.items() if start.startswith(signature)), "")


def format_by_name(path: Path) -> str | None:
    return _BY_SUFFIX.get(suffix(path))


def is_one_document(path: Path, options: ReadOptions) -> bool:
    return options.format == "files" if options.format else suffix(path) in WHOLE_SUFFIXES and not options.document_tag


def format_of(path: Path, options: ReadOptions) -> str:
    if options.format is not None or is_one_document(path, options):
        return options.format or "files"
    if (kind := format_by_name(path)) in _TEXT_FORMATS:
        with opened(path) as file:
            true_suffix = suffix_by_signature(file.read(16))
        for suffixes, (what, remedy) in _FOREIGN.items():
            if {suffix(path), true_suffix} - {".zip"} & set(suffixes.split()):
                raise InputError(f"{path} is {what}, and such files are not read. {remedy}")
        if true_suffix:
            if kind is None and (kind := format_by_name(Path(f"a{true_suffix}"))):
                return kind
            name = f"{true_suffix} or .xlsx" if true_suffix == ".zip" else true_suffix
            raise InputError(f"{path} is not text, but a {name} file. Give it a name that ends so.")
    return kind or format_by_content(path, options)


def format_by_content(path: Path, options: ReadOptions) -> str:
    """Names such as .txt and .dat are used for anything, so the first lines must tell."""
    if options.document_tag:
        return "markup"
    if options.separator or options.header or options.table in ("wide", "long") or options.first_line:
        return "csv"
    lines = first_lines(path, options.encoding)
    head = [line.strip("\r\n ") for line in lines[:50] if line.strip()]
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
    if re.match(r'\[\s*\{\s*"|\[\n\s*"|\{\n\s*"', "\n".join(head[:3])):
        return "json"
    if re.match(r"From \S+ .*\d{4}\n[\w-]+:", "\n".join(head[:2])):
        return "mbox"
    if all(line.startswith("__label__") for line in head):
        return "fasttext"
    if is_markup(lines):
        return "markup"
    return _kind_of_table(path, lines, options) or ("mallet" if _is_mallet(head) else "lines")


def is_markup(lines: list[str]) -> bool:
    """Whether elements run over several lines, as they do not in a list of documents with some HTML in them."""
    first = next((line.strip() for line in lines if line.strip()), "")
    if re.match(r"<(?:\?xml|!DOCTYPE)", first, re.IGNORECASE):
        return True
    tag = re.match(r"<([A-Za-z][\w:.-]*)(?:\s[^<>]*)?>", first)
    return bool(tag and f"</{tag[1]}>" not in first and (tag[0] == first or f"</{tag[1]}>" in "".join(lines)))


def _kind_of_table(path: Path, lines: list[str], options: ReadOptions) -> str | None:
    """Prose has a space after its commas and may start with a tab. Lists of keywords have no number or long field."""
    split = find_dialect(path, options)
    separator, rows = split.dialect.separator, split.fitting
    if split.width < 2 or len(rows) < min(2, len(lines)) or sum(not row[0] for row in rows) > len(rows) / 2:
        return None
    if separator == "\t":  # Excel's "Unicode Text"
        return "tsv" if len(rows) >= 0.4 * sum(map(bool, split.rows)) else None
    if separator[1:] == " " or len(rows) < 2 or split.misfits > len(rows) / 10:
        return None
    numbers = [any(map(is_number, row)) for row in rows[1:]]
    if len(rows) < 0.8 * sum(map(bool, split.rows)) - 3 or any(cell[:1] == " " for cell in rows[0][1:]):
        return None
    has_keys = any(max(map(n_words, column[1:])) <= 3 for column in zip(*rows, strict=True))
    has_prose = sum(max(map(n_words, row)) > 4 for row in rows[1:]) > len(numbers) / 2
    is_named = max(map(n_words, rows[0])) <= 4
    return "csv" if sum(numbers) > len(numbers) / 2 or (has_prose and (has_keys or is_named)) else None


def _is_mallet(head: list[str]) -> bool:
    """Whether each line starts with a name of its own and one of a few labels."""
    rows = [line.split(None, 2) for line in head]
    if len(rows) < 8 or min(map(len, rows)) < 2:
        return False
    names, labels = {row[0] for row in rows}, {row[1] for row in rows}
    if len(names) < len(rows) or len(labels) > len(rows) / 4 or not all(re.search(r"\d", name) for name in names):
        return False
    if any(label.istitle() and len(label) > 1 for label in labels):  # the first word of a numbered sentence
        return False
    words = {word for row in rows for text in row[2:] for word in text.split()}
    return all(any(map(str.isalpha, name)) for name in names) or not labels & (words | {"I", "A", "-"})
