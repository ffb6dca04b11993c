"""Tables as the sheets of an Excel workbook. Text stays text, and what Excel has no room for goes on elsewhere."""

import datetime
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xlsxwriter
from xlsxwriter.exceptions import FileCreateError
from xlsxwriter.utility import xl_rowcol_to_cell

from torchtopics.errors import InputError, warn
from torchtopics.formats.columns import as_text

MAX_ROWS, MAX_COLUMNS, MAX_CELL = 1_048_576, 16_384, 32_767  # Excel's limits; a cell's is in UTF-16 units
LONG_TEXTS = "long texts"
_EXACT = 10**15  # Excel keeps 15 digits
_FIRST_DAY = datetime.datetime(1900, 3, 1)  # Excel has no dates before 1900, and takes that for a leap year
_MEASURED_ROWS, _WIDEST = 50, 70


def write_sheets(path: Path, sheets: Mapping[str, Iterable[pd.DataFrame]]) -> None:
    """Each sheet's frames have the same columns. Rows wait in files beside `path`, and not in memory."""
    try:
        with xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": path.parent, "use_zip64": True}) as workbook:
            book = _Book(workbook)
            for name, frames in sheets.items():
                book.add(name, iter(frames))
    except FileCreateError as error:
        raise error.args[0] from None  # the system's own
    for note in book.notes:
        warn(note)


class _Book:
    def __init__(self, workbook: Any) -> None:
        self.workbook, self.notes = workbook, dict[str, None]()
        # The prefix keeps a text from becoming a formula or a number when its cell is edited.
        self.text = workbook.add_format({"quote_prefix": True})
        self.heading = workbook.add_format({"quote_prefix": True, "bold": True})
        self.day = workbook.add_format({"num_format": "yyyy-mm-dd"})
        self.moment = workbook.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
        self.long_texts = _Table(self, LONG_TEXTS, ["sheet", "cell", "part", "text"], [16, 10, 6, _WIDEST])

    def add(self, name: str, frames: Iterator[pd.DataFrame]) -> None:
        first = next(frames, pd.DataFrame())
        if first.shape[1] > MAX_COLUMNS:
            raise InputError(
                f"A sheet holds {MAX_COLUMNS:,} columns, and this table has {first.shape[1]:,}. Write .parquet or .csv."
            )
        table = _Table(self, name, list(map(str, first.columns)), [_width(*column) for column in first.items()])
        table.add_sheet()
        for frame in chain([first], frames):
            for values in frame.itertuples(index=False, name=None):
                table.append(values)

    def write(self, sheet: Any, row: int, column: int, value: Any) -> None:
        if pd.api.types.is_scalar(value) and pd.isna(value):
            return
        if isinstance(value, bool | np.bool_):
            sheet.write_boolean(row, column, bool(value))
        elif _is_number(value):
            sheet.write_number(row, column, float(value))
        elif (moment := _moment(value)) is None:
            self.write_text(sheet, row, column, as_text(value.tolist() if isinstance(value, np.ndarray) else value))
        elif moment.tzinfo is None and moment >= _FIRST_DAY:
            sheet.write_datetime(row, column, moment, self.day if moment.time() == datetime.time() else self.moment)
        else:
            self.write_text(sheet, row, column, moment.isoformat(" ").removesuffix(" 00:00:00"))

    def write_text(self, sheet: Any, row: int, column: int, text: str, style: Any = None) -> None:
        parts = _parts(text.encode(errors="backslashreplace").decode())
        if parts[0].startswith("<r>") and parts[0].endswith("</r>"):  # `write_string` would take it for its own XML
            sheet.write_rich_string(row, column, *"<r", parts[0][2:], style or self.text)
        else:
            sheet.write_string(row, column, parts[0], style or self.text)
        if len(parts) > 1:
            note = (
                f"A cell holds {MAX_CELL:,} characters. Longer texts are whole, in parts, on the sheet {LONG_TEXTS!r}."
            )
            self.notes[note] = None
            for number, part in enumerate(parts, 1):
                self.long_texts.append([sheet.name, xl_rowcol_to_cell(row, column), number, part])


class _Table:
    """Rows under one header, on as many sheets as they need."""

    def __init__(self, book: _Book, name: str, header: list[str], widths: list[int]) -> None:
        self.book, self.name, self.header, self.widths = book, name, header, widths
        self.n_sheets, self.row = 0, MAX_ROWS

    def add_sheet(self) -> None:
        self.n_sheets, self.row = self.n_sheets + 1, 1
        self.sheet = self.book.workbook.add_worksheet(self.name + f" {self.n_sheets}" * (self.n_sheets > 1))
        self.sheet.freeze_panes(1, 0)
        for column, (name, width) in enumerate(zip(self.header, self.widths, strict=True)):
            self.sheet.set_column(column, column, width)
            self.book.write_text(self.sheet, 0, column, name, self.book.heading)
        if self.n_sheets == 2:
            self.book.notes[f"A sheet holds {MAX_ROWS:,} rows, so the table goes on from {self.sheet.name!r}."] = None

    def append(self, values: Sequence[Any]) -> None:
        if self.row == MAX_ROWS:
            self.add_sheet()
        for column, value in enumerate(values):
            self.book.write(self.sheet, self.row, column, value)
        self.row += 1


def _is_number(value: Any) -> bool:
    """Whether Excel holds it as a number without changing it, as it would a long id."""
    if isinstance(value, float | np.floating):
        return math.isfinite(value)
    if isinstance(value, Decimal):
        return value.is_finite() and len(value.as_tuple().digits) <= 15
    return isinstance(value, int | np.integer) and abs(int(value)) < _EXACT


def _moment(value: Any) -> datetime.datetime | None:
    if isinstance(value, datetime.datetime):
        return value
    return datetime.datetime.combine(value, datetime.time()) if isinstance(value, datetime.date) else None


def _parts(text: str) -> list[str]:
    """The text in pieces that each fit a cell. An emoji counts twice."""
    parts, done = list[str](), 0
    while done < len(text) or not parts:
        parts.append(text[done : done + MAX_CELL].encode("utf-16-le")[: 2 * MAX_CELL].decode("utf-16-le", "ignore"))
        done += len(parts[-1])
    return parts


def _width(name: Any, values: pd.Series) -> int:
    """In characters. A date or a number that does not fit would be shown as ####."""
    longest = 10 if values.dtype.kind == "f" else max((len(str(one)) for one in values[:_MEASURED_ROWS]), default=0)
    return min(_WIDEST, max(longest, len(str(name))) + 2)
