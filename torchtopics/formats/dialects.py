"""How a delimited file separates and quotes its fields, and where its records end.

Arrow parses the records. It accepts any quotation mark and counts no lines, so a stray mark is caught here first.

The separator is the comma, semicolon, tab or bar that gives rows of one width; a space or `::` in R's tables and
tables of numbers; else `none`, for one column. Quotes are double, or escaped by a backslash as Spark writes them, or
single, whichever fits best. A TSV file with stray quotation marks has none.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
from pyarrow import csv

from torchtopics.errors import InputError
from torchtopics.formats.columns import TEXT_NAMES, is_number, n_words
from torchtopics.formats.files import first_lines, read_lines
from torchtopics.formats.options import MAX_DOCUMENT_CHARACTERS, ReadOptions

_SEPARATOR_LINE = re.compile(r'"?sep=([^"\s]|\t)"?\s*')  # Excel's own way to name the separator
_ALIASES = {"tab": "\t", "\\t": "\t", "space": " "}
_RUNS = re.compile(r"(\d+)|[^\W\d]+")


@dataclass(frozen=True)
class Dialect:
    """A separator that ends in a space stands for itself and any more spaces."""

    separator: str
    quote: str

    def records(self, path: Path, lines: Iterator[tuple[int, str]], wary: bool) -> Iterator[tuple[int, str]]:
        """Each record's first line number and its text. If `wary`, a field may not swallow what look like rows."""
        mark, is_whole, n_quoted = self._mark, self._record.fullmatch, 0
        for start, line in lines:
            if mark and mark in line:
                if not is_whole(line):
                    parts = self._rest_of_record(path, start, line, lines)
                    if wary and self._are_rows(parts, n_quoted > 0):
                        raise InputError(
                            f"{path}, line {start}: a quotation mark opens a field of {len(parts)} lines that look "
                            "like rows. If they are rows, pass --quote none; if they are one field, --quote double."
                        )
                    line = "".join(parts)
                n_quoted += 1
            yield start, line

    def cells(self, record: str) -> list[str]:
        """One record's fields, however many."""
        record, mark = record.rstrip("\r\n"), self._mark
        if self.separator == " ":
            record = record.strip(" ")
        if not (mark and mark in record):
            return re.split(self._gap, record) if self._is_padded else record.split(self._delimiter)
        fields = self._fields.findall(record + self._delimiter)
        return [self._unquoted(field[1:-1]) if field[:1] == mark else field for field in fields]

    def parse(self, records: list[str], names: list[str]) -> pa.Table | None:
        """The records as columns of text, or None if one has another width or Arrow does not know the dialect."""
        if self._is_padded or len(self._delimiter.encode()) > 1 or self.quote not in ("double", "none"):
            return None
        content = "".join(["\n", *records]).encode()  # Arrow would drop a byte-order mark that came first
        try:
            return csv.read_csv(
                pa.BufferReader(content),
                csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content) + 1),
                csv.ParseOptions(delimiter=self._delimiter, quote_char=self._mark or False, newlines_in_values=True),
                csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
            )
        except pa.ArrowInvalid:
            return None

    @cached_property
    def _mark(self) -> str:
        return {"single": "'", "none": ""}.get(self.quote, '"')

    @cached_property
    def _is_padded(self) -> bool:
        return self.separator.endswith(" ")

    @cached_property
    def _delimiter(self) -> str:
        return "\x1f" if self.separator == "none" else self.separator.rstrip(" ") or " "

    @cached_property
    def _gap(self) -> str:
        return re.escape(self._delimiter) + " *+" * self._is_padded

    @cached_property
    def _field(self) -> str:
        mark, delimiter = self._mark or '"', re.escape(self._delimiter)
        inside = f"[^{mark}]++" if self.quote == "double" else rf"[^{mark}\\]++|\\."
        plain = rf"[^{delimiter}\r\n]" if len(self._delimiter) == 1 else rf"(?:(?!{delimiter})[^\r\n])"
        return f"(?:{mark}(?:{inside}|{mark}{mark})*+{mark}|(?!{mark}){plain}*+)"

    @cached_property
    def _fields(self) -> re.Pattern[str]:
        return re.compile(f"({self._field}){self._gap}", re.DOTALL)

    @cached_property
    def _record(self) -> re.Pattern[str]:
        return re.compile(rf"{self._field}(?:{self._gap}{self._field})*+[\r\n]*+", re.DOTALL)

    def _unquoted(self, text: str) -> str:
        if self.quote == "double":
            return text.replace('""', '"')
        return re.sub(rf"\\([{self._mark}\\])|{self._mark}({self._mark})", r"\1\2", text)

    def _rest_of_record(self, path: Path, start: int, line: str, lines: Iterator[tuple[int, str]]) -> list[str]:
        """The lines of a record whose first ends inside a quoted field."""
        mark, is_whole = self._mark, self._record.fullmatch
        parts, size, text = [line], 0, line
        while is_whole(text + mark):
            for _, line in lines:
                parts.append(line)
                if (size := size + len(line)) > MAX_DOCUMENT_CHARACTERS:
                    raise self._fault(path, start, f"a quoted field runs past {MAX_DOCUMENT_CHARACTERS:,} characters")
                if mark in line and (self.quote != "double" or mark in line.replace('""', "")):
                    break
            else:
                raise self._fault(path, start, "a quotation mark is not closed, or the file is cut short")
            if is_whole(text := mark + line):
                return parts
        raise self._fault(path, start, "a quoted field is not closed where it should end")

    def _are_rows(self, lines: list[str], quotes_are_used: bool) -> bool:
        """Whether the lines of one record have as many fields each, and are many or have ids in one column."""
        n_gaps = lines[0].count(self._delimiter)
        if not n_gaps or any(line.count(self._delimiter) != n_gaps for line in lines):
            return False
        if quotes_are_used and self.separator != "\t" and len(lines) <= 3:
            return False
        if len(lines) > 3 and not any(line[:1].isspace() or f"{self._delimiter} " in line for line in lines):
            return True
        for column in zip(*(line.rstrip("\r\n").split(self._delimiter) for line in lines), strict=True):
            shapes = {_RUNS.sub(lambda run: "0" if run[1] else "a", cell) for cell in column}
            if len(shapes) == 1 and re.fullmatch(r"\S*[0a]\S*", min(shapes)):
                return True
        return False

    def _fault(self, path: Path, line: int, cause: str) -> InputError:
        return InputError(
            f"{path}, line {line}: {cause}. Inside a quoted field, write {self._mark} as {self._mark * 2}. "
            "For other ways of quoting, pass --quote none, --quote backslash or --quote single (apostrophes)."
        )


class Split(NamedTuple):
    """The first rows of a file under one dialect. Blank rows are empty lists."""

    dialect: Dialect
    rows: list[list[str]]
    n_above: int  # the lines that are known not to belong to the table
    is_clean: bool
    n_apostrophes: int  # the rows in which a field starts with one

    @property
    def width(self) -> int:
        return Counter(len(row) for row in reversed(self.rows) if row).most_common(1)[0][0] if any(self.rows) else 0

    @property
    def fitting(self) -> list[list[str]]:
        """The rows of the usual width."""
        width = self.width
        return [row for row in self.rows if row and len(row) == width]

    @property
    def misfits(self) -> int:
        """The rows of another width, from the first of the usual width on."""
        widths = [len(row) for row in self.rows if row]
        return len(widths) - widths.index(self.width) - len(self.fitting) if widths else 0


def find_dialect(path: Path, options: ReadOptions) -> Split:
    """The separator under which the first rows have one width. If two do equally well, the error shows both."""
    head = first_lines(path, options.encoding, (options.first_line or 1) + 200)
    hint = _SEPARATOR_LINE.fullmatch(head[0]) if head else None
    n_above = options.first_line - 1 if options.first_line else int(bool(hint))
    head = head[n_above:]
    attempt = partial(_attempt, path, options, n_above)
    if given := options.separator or (hint and hint[1]):
        return _split(attempt, _ALIASES.get(given, given), options.quote)
    splits = [_split(attempt, separator, options.quote) for separator in "\t,;|"]
    for place, split in enumerate(splits[1:], 1):
        is_spaced = [row[1][:1] == " " for row in split.rows if len(row) > 1]
        if is_spaced and sum(is_spaced) >= 0.9 * len(is_spaced):
            splits[place] = _split(attempt, split.dialect.separator + " ", options.quote)
    if not (tables := list(filter(_is_table, splits))):
        rare = (_split(attempt, separator, options.quote) for separator in ("::", " "))
        plain = (split for split in rare if _is_plain_table(split, head))
        return next(plain, None) or _split(attempt, "none", options.quote)

    def merit(split: Split) -> tuple[float, int, bool, bool]:
        separator = split.dialect.separator  # running text holds no tabs, and has a space after its commas
        share = len(split.fitting) / sum(map(bool, split.rows)) * (split.width > 1)
        return share, -split.misfits, separator == "\t", len(separator) == 1

    best, *others = sorted(tables, key=merit, reverse=True)
    if others and merit(others[0]) == merit(best) and merit(best)[0] > 0.5:
        readings = [f"--separator {s.dialect.separator!r} gives {str(s.rows[0])[:100]}" for s in (best, others[0])]
        raise InputError(f"{path} can be cut into columns in two ways. Choose one: {'; '.join(readings)}.")
    return best


def _attempt(path: Path, options: ReadOptions, n_above: int, dialect: Dialect) -> Split:
    """Up to 2,000 records are checked for faults, or fewer if they are long, and the first 200 are cut into fields."""
    records, size, is_clean = [], 0, True
    with closing(read_lines(path, options.encoding)) as lines:
        try:
            for _, record in dialect.records(path, islice(enumerate(lines, 1), n_above, None), not options.quote):
                records.append(record)
                if len(records) >= 2000 or ((size := size + len(record)) > 500_000 and len(records) >= 8):
                    break
        except InputError:
            is_clean = False
    rows = [row if "".join(row).strip() else [] for row in map(dialect.cells, records[:200])]
    apostrophe = re.compile(rf"(?:^|{re.escape(dialect.separator)} *)'")
    return Split(dialect, rows, n_above, is_clean, sum(bool(apostrophe.search(r[:1000])) for r in records[:200]))


def _split(attempt: Callable[[Dialect], Split], separator: str, quote: str | None) -> Split:
    """The rows in the first way of quoting that has no fault, or else those before the fault of the usual way."""
    usual = attempt(Dialect(separator, quote or "double"))
    if quote:
        return usual
    if usual.n_apostrophes:
        single = attempt(Dialect(separator, "single"))
        if (
            single.is_clean
            and not single.misfits
            and (usual.misfits or single.n_apostrophes >= len(single.fitting) / 2)
        ):
            return single
    # Tab-separated files and plain lists are often written with no quoting at all.
    styles = [] if usual.is_clean else ["backslash", "none"] if separator in ("\t", "none") else ["backslash"]
    others = (attempt(Dialect(separator, style)) for style in styles)
    return next((other for other in others if other.is_clean), usual)


def _is_table(split: Split) -> bool:
    """Whether a separator stands between columns, and not just here and there in running text."""
    rows, fitting = split.rows, split.fitting
    openers = [row for place, row in enumerate(rows[:10]) if len(row) > 1 and (place == 0 or not rows[place - 1])]
    names = [row for row in openers if max(map(n_words, row)) <= 3]
    is_even = split.width > 1 and len(fitting) >= max(2, split.misfits, sum(map(bool, rows)) / 4)
    if split.dialect.separator.endswith(" "):
        has_numbers = any(all(map(is_number, column[1:])) for column in zip(*fitting, strict=True))
        is_named = any(cell.casefold() in TEXT_NAMES for row in names for cell in row if row is rows[0])
        return is_named or (is_even and (fitting[0] in names or has_numbers))
    return is_even or any(row is rows[0] or not any(map(is_number, row)) for row in names)


def _is_plain_table(split: Split, head: list[str]) -> bool:
    """Spaces separate columns only in a table of numbers, or one whose header is quoted as R quotes it."""
    if split.width < 2 or split.misfits or len(split.fitting) < max(2, sum(map(bool, split.rows)) - 3):
        return False
    is_quoted = re.fullmatch(r'"[^"]*"(?: "[^"]*")*\s*', head[0])
    return bool(is_quoted) or all(is_number(cell) for row in split.fitting[1:10] for cell in row[1:])
