"""CSV files and spreadsheets as people save them, in batches of columns, with every row accounted for."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time
from itertools import chain, islice
from pathlib import Path
from typing import Any

from torchtopics.errors import InputError
from torchtopics.formats.columns import is_number, list_names, unique_names
from torchtopics.formats.dialects import find_dialect
from torchtopics.formats.files import read_lines, seekable
from torchtopics.formats.found import Batch, groups
from torchtopics.formats.headers import find_header
from torchtopics.formats.layout import Account
from torchtopics.formats.options import BATCH_CHARACTERS, BATCH_DOCUMENTS, ReadOptions

Row = list[Any]
_HEAD_ROWS = 200
_FENCE = re.compile(r"\s*`{3,}\s*(\w*)[\s,;|]*").fullmatch
_FENCE_WITHIN = 8
_OUTSIDE = "a Markdown fence, or outside it"
_TOTAL = re.compile(r"(?:Totals?|TOTALS?|(?i:grand total)):?")


def read_delimited(path: Path, options: ReadOptions, usual: str | None, account: Account) -> Iterator[Batch]:
    """Every value stays text. `usual` is a fitted model's text column."""
    dialect, _, n_above, *_ = find_dialect(path, options)
    account.settle(separator=dialect.separator, quote=dialect.quote)
    numbered = enumerate(read_lines(path, options.encoding), 1)
    above = [(number, dialect.cells(line)) for number, line in islice(numbered, n_above)]
    records = dialect.records(path, numbered, wary=options.quote is None)
    opening = _take(records, _FENCE_WITHIN, 1_000_000)
    n_opening = 0 if options.first_line else _count_to_fence([record for _, record in opening])
    above += [(number, dialect.cells(record)) for number, record in opening[:n_opening]]
    records = chain(opening[n_opening:], records)
    if sum(bool(_FENCE(" ".join(row))) for _, row in above) % 2:
        records = _inside_fences(records, account)
    head = _take(records, _HEAD_ROWS, 1_000_000, at_least=10)
    rows = [(number, dialect.cells(record)) for number, record in head]
    # R leaves the column of row names out of the header. With commas, a comma in every text would look the same.
    is_r_style = dialect.separator in ("\t", " ") or all(record[:1] == '"' for _, record in head)
    body = _Body.under_header(path, above, rows, is_r_style, options, usual, account)
    header = dict(head)[body.line].strip() if body.header else None
    padding = f'{dialect.separator} \t\r\n"' if dialect.separator != "none" else " \t\r\n"
    records = chain(head[body.start :], records)

    def is_filled(number: int, text: str) -> bool:
        bare = text.strip()
        return bool(bare != header and bare.strip(padding)) or body.keeps(number, dialect.cells(text) if bare else [])

    records = (record for record in records if is_filled(*record))
    following = _take(records, 1, 0)
    while kept := _take(chain(following, records), BATCH_DOCUMENTS, BATCH_CHARACTERS):
        if not (following := _take(records, 1, 0)) and body.is_footer(kept[-1][0], dialect.cells(kept[-1][1])):
            kept.pop()
        if kept and (table := dialect.parse([text for _, text in kept], body.names)) is not None:
            yield {name: column.combine_chunks() for name, column in zip(body.names, table.columns, strict=True)}
        else:
            yield from body.batches((number, dialect.cells(text)) for number, text in kept)


def read_sheet(path: Path, options: ReadOptions, usual: str | None, account: Account) -> Iterator[Batch]:
    """Cells keep their types, and a merged one gives its value to all that it covers."""
    from python_calamine import CalamineError

    try:
        sheet, areas = _choose_sheet(path, options.sheet, account)
        grid = [list(map(_cell, row)) for row in sheet.to_python()]
    except CalamineError as error:
        raise InputError(f"{path} is truncated, or is not a spreadsheet ({error}). Save it again.") from error
    if sheet.start is None:
        raise InputError(f"{path} has no documents: every cell is empty.")
    top, left = sheet.start
    merged = [(a - top, b - left, c - top, d - left) for (a, b), (c, d) in areas]
    merged = [area for area in merged if 0 <= area[0] < len(grid) and 0 <= area[1] < sheet.width]
    for first, column, last, _ in merged:
        for row in grid[first + 1 : last + 1]:
            row[column] = grid[first][column]
    rows = list(enumerate(grid, top + 1))
    n_above = max(0, (options.first_line or 0) - top - 1)
    body = _Body.under_header(path, rows[:n_above], rows[n_above:][:_HEAD_ROWS], False, options, usual, account)
    for first, column, last, end in merged:  # a title that was spread across the table would pass for its header
        for row in grid[max(first, n_above + body.start) : last + 1]:
            row[column : end + 1] = [row[column]] * len(row[column : end + 1])
    rows = [(number, row) for number, row in rows[n_above + body.start :] if body.keeps(number, row)]
    yield from body.batches(rows[:-1] if rows and body.is_footer(*rows[-1]) else rows)


@dataclass
class _Body:
    """The rows from `start` on, and what they must fit."""

    path: Path
    names: list[str]
    header: list[str] | None
    line: int
    start: int
    account: Account

    @classmethod
    def under_header(
        cls,
        path: Path,
        above: Sequence[tuple[int, Row]],
        head: Sequence[tuple[int, Row]],
        is_r_style: bool,
        options: ReadOptions,
        usual: str | None,
        account: Account,
    ) -> "_Body":
        grid: list[Any] = [["" if cell is None else str(cell) for cell in row] for _, row in head]
        top, n_rows, is_assumed = find_header(path, grid, 0 if options.first_line else None, options, usual)
        line, start = head[top][0], top + n_rows
        account.settle(first_line=line, header=n_rows > 0, header_rows=n_rows or None)
        if is_assumed and account.layout.text_column is None:  # a later file has the first one's names
            account.note(
                f"Line {line} was taken for the header: {list_names([cell[:30] for cell in grid[top][:6]])}. "
                "If it is data, pass --no-header (in Python, header=False)."
            )
        for reason, rows in {"above the table": [*above, *head[:top]], "more header": head[top + 1 : start]}.items():
            for number, row in rows:
                text = " ".join(_texts(row))
                account.skip(f"line {number} {text[:40]!r}" if text else f"line {number}", reason if text else "blank")
        names = [cell.strip() if n_rows else "" for cell in grid[top]]
        below = [row for row in grid[start:] if _texts(row)]
        if n_rows and _has_row_names(below, len(names), is_r_style or options.id_column in ("1", "column 1")):
            names.insert(0, "")
        if len(names) > 1 and not names[-1] and not any(_texts(row[len(names) - 1 :]) for row in below):
            names.pop()  # every line ends with a separator
        names = unique_names([name or f"column {place}" for place, name in enumerate(names, 1)])
        return cls(path, names, _texts(grid[top]) if n_rows else None, line, start, account)

    def keeps(self, number: int, row: Row) -> bool:
        """Whether a row is data. In a table of one column, an empty cell is a document with no text."""
        texts = _texts(row)
        if len(row) == len(self.names) == 1 or (texts and texts != self.header):
            return True
        self.account.skip(f"line {number}", "the header again" if texts else "blank")
        return False

    def is_footer(self, number: int, last_row: Row) -> bool:
        label, *sums = _texts(last_row) or [""]
        if _FENCE(label) and not sums:
            self.account.skip(f"line {number}", _OUTSIDE)
            return True
        if is_total := bool(sums and _TOTAL.fullmatch(label)) and all(is_number(s.replace(",", "")) for s in sums):
            self.account.skip(f"line {number}", "totals")
        return is_total

    def batches(self, rows: Iterable[tuple[int, Row]]) -> Iterator[Batch]:
        for group in groups(self._fitted(number, row) for number, row in rows):
            yield dict(zip(self.names, map(list, zip(*group, strict=True)), strict=True))

    def _fitted(self, number: int, row: Row) -> Row:
        width = len(self.names)
        if len(row) == width or (len(row) > width and not _texts(row[width:])):
            return row[:width]
        remedy = "Give every row a field for each column, and put text that holds the separator in quotation marks."
        if any(cell.startswith("'") for cell in row):
            remedy = "If fields are quoted with apostrophes, write one inside a field as '', and pass --quote single."
        elif len(row) == width + 1 and self.header and number == self.line + 1:
            remedy += " If the first field is a row name, as R writes it, pass --id-column 1."
        raise InputError(
            f"{self.path}, line {number}: {len(row)} fields, but the {'header' if self.header else 'first row'} "
            f"on line {self.line} has {width}. {remedy}"
        )


def _count_to_fence(records: list[str]) -> int:
    """The records up to and with a Markdown fence that opens the table, which only an introduction may precede."""
    for place, record in enumerate(records):
        if fence := _FENCE(record):
            before = [text for text in map(str.strip, records[:place]) if text]
            is_introduced = not before or before[-1].endswith(":") or before[-1].startswith("# ")
            return place + 1 if is_introduced or fence[1].lower() in ("csv", "tsv") else 0
    return 0


def _inside_fences(records: Iterator[tuple[int, str]], account: Account) -> Iterator[tuple[int, str]]:
    """Of the records after an opening fence, those of the table, which may go on in a later block."""
    is_inside = True
    for number, record in records:
        is_fence = bool(_FENCE(record))
        if is_inside and not is_fence:
            yield number, record
        else:
            account.skip(f"line {number}", _OUTSIDE if record.strip() else "blank")
        is_inside ^= is_fence


def _has_row_names(rows: list[Row], width: int, is_r_style: bool) -> bool:
    """Whether every row has one field more than the header, and the first is its name."""
    if not rows or any(len(row) != width + 1 for row in rows) or not any(row[-1].strip() for row in rows):
        return False
    are_counts = width > 1 and all(is_number(cell) for row in rows[:10] for cell in row[1:])
    return (is_r_style or are_counts) and len({row[0] for row in rows}) == len(rows)


def _choose_sheet(path: Path, wanted: str | None, account: Account) -> tuple[Any, list[Any]]:
    """The sheet, and the corners of its merged cells."""
    from python_calamine import CalamineWorkbook, MergedCellsNotSupported, SheetVisibleEnum

    with seekable(path) as file:
        book = CalamineWorkbook.from_filelike(file)
    names = book.sheet_names
    if wanted is not None and wanted not in names:
        raise InputError(f"{path} has no sheet {wanted!r}. Its sheets are {list_names(names)}.")
    visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]

    def load(name: str) -> tuple[Any, list[Any]]:
        with suppress(MergedCellsNotSupported):
            sheet = book.get_sheet_by_name(name, load_merged_cells=True)
            return sheet, sheet.merged_cell_ranges
        return book.get_sheet_by_name(name, load_merged_cells=False), []

    sheet, areas = max(map(load, [wanted] if wanted else visible or names), key=lambda found: found[0].height)
    account.settle(sheet=sheet.name)
    for name in names:
        if name != sheet.name:
            account.skip(f"sheet {name!r}", "another sheet; --sheet chooses one" if name in visible else "hidden")
    return sheet, areas


def _take(records: Iterator[tuple[int, str]], n_records: int, size: int, at_least: int = 1) -> list[tuple[int, str]]:
    taken = []
    for record in records:
        taken.append(record)
        size -= len(record[1])
        if len(taken) >= n_records or (size <= 0 and len(taken) >= at_least):
            break
    return taken


def _texts(row: Row) -> list[str]:
    return [text for cell in row if cell is not None and (text := str(cell).strip())]


def _cell(value: Any) -> Any:
    """A spreadsheet has one type for all numbers, and one for dates with and without a time."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    if type(value) is date:
        return datetime.combine(value, time())
    return None if value == "" else value
