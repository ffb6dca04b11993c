"""CSV files and spreadsheets as people save them: finding the separator and the header."""

import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time
from functools import cache
from importlib.util import find_spec, module_from_spec
from itertools import chain, islice
from pathlib import Path
from typing import Any

from torchtopics.errors import InputError
from torchtopics.formats.columns import list_names, unique_names
from torchtopics.formats.files import opened, read_lines, suffix
from torchtopics.formats.options import MAX_DOCUMENT_CHARACTERS, ReadOptions

Row = list[Any]
_HEAD_LINES = 1000
_HEADER_WITHIN = 30
_NUMBER = re.compile(r"[\d\s.,:/+-]*\d[\d\s.,:/+-]*")


def read_delimited(path: Path, options: ReadOptions, notes: list[str]) -> Iterator[Row]:
    """The column names, and then each row, as text."""
    lines = read_lines(path, options.encoding)
    head = list(islice(lines, _HEAD_LINES))
    known = _known_names(options)
    separators = "\t,;|" if (options.format or suffix(path)).endswith(("tsv", "tab")) else ",;\t|"
    if head and (hint := re.fullmatch(r'"?sep=([^"\s]|\t)"?\s*', head[0])):  # Excel's own way to name the separator
        separators, head[0] = hint[1], "\n"
    dialects: list[dict[str, Any]] = [{"delimiter": separator} for separator in separators]
    dialects += [{"delimiter": separator, "skipinitialspace": True} for separator in separators]
    if "\t" in separators:
        dialects.append({"delimiter": "\t", "quoting": _csv().QUOTE_NONE})
    dialect = max(dialects, key=lambda dialect: _merit(head, dialect, known))
    return _below_header(path, _numbered_rows(path, chain(head, lines), dialect), known, notes)


def read_sheet(path: Path, options: ReadOptions, notes: list[str]) -> Iterator[Row]:
    """The column names, and then each row, with the types of its cells."""
    from python_calamine import CalamineError, CalamineWorkbook

    with opened(path) as file:
        content = io.BytesIO(file.read())
    try:
        book = CalamineWorkbook.from_filelike(content)
        names = book.sheet_names
        if options.sheet is not None and options.sheet not in names:
            raise InputError(f"{path} has no sheet {options.sheet!r}. Its sheets are {list_names(names)}.")
        wanted = names if options.sheet is None else [options.sheet]
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in wanted)
        sheet = max(sheets, key=lambda sheet: sheet.height)
    except CalamineError as error:
        raise InputError(f"{path} is truncated, or is not a spreadsheet ({error}). Save it again.") from error
    if sheet.start is None:
        raise InputError(f"{path} has no documents: every cell is empty.")
    if len(names) > 1 and options.sheet is None:
        notes.append(f"Read sheet {sheet.name!r} of {list_names(names)}; --sheet chooses another.")
    rows = ([_cell(value) for value in row] for row in sheet.to_python())
    return _below_header(path, enumerate(rows, sheet.start[0] + 1), _known_names(options), notes)


def starts_a_table(lines: list[str]) -> bool:
    """Whether lines are a header and its rows. Prose has spaces after its commas, and keywords have no long field."""
    for separator in ",;|":
        header, *rows = _csv().reader(lines, delimiter=separator)
        rows = rows[:-1] or rows  # the lines may end inside a field
        if len(header) > 1 and rows and _looks_like_names(header) and not _reads_as_prose(header):
            fitting = [row for row in rows if len(row) == len(header)]
            if len(fitting) >= 0.9 * len(rows) and sum(not _looks_like_names(row) for row in fitting) > len(rows) / 2:
                return True
    return False


@cache
def _csv() -> Any:
    """A private instance of the standard library's CSV reader, because its limit on a field's size is global."""
    spec: Any = find_spec("_csv")
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(MAX_DOCUMENT_CHARACTERS)
    return module


def _numbered_rows(path: Path, lines: Iterator[str], dialect: dict[str, Any]) -> Iterator[tuple[int, Row]]:
    reader, number = _csv().reader(lines, strict=True, **dialect), 1
    try:
        for row in reader:
            yield number, row
            number = reader.line_num + 1
    except _csv().Error as error:
        raise InputError(
            f"{path}, line {number}: {error}. The file is cut short, or a quotation mark is not closed; "
            'inside a quoted field, write one as "".'
        ) from error


def _merit(head: list[str], dialect: dict[str, Any], known: set[str]) -> tuple[Any, ...]:
    """How well a dialect explains the first lines. More is better, and earlier entries count for more."""
    rows: list[Row] = []
    reader = _csv().reader(head, strict=True, **dialect)
    try:
        rows.extend(reader)
        is_clean = True
    except _csv().Error:
        is_clean = reader.line_num == _HEAD_LINES  # the sample may end inside a field
    start = _find_header(rows, known)
    if start is None:
        return (False,)
    header, body = rows[start], [row for row in rows[start + 1 :] if _filled(row)]
    share = sum(len(row) == len(header) for row in body) / len(body) if body else 1
    return (
        True,
        _is_named(header, known),
        len(header) > 1 and (share >= 0.5 or start == 0),
        not any(cell.lstrip().startswith('"') for cell in header),
        is_clean,
        share,
        dialect.keys() == {"delimiter"},
        -start,
        len(header),
    )


def _below_header(path: Path, rows: Iterator[tuple[int, Row]], known: set[str], notes: list[str]) -> Iterator[Row]:
    head = list(islice(rows, _HEAD_LINES))
    start = _find_header([row for _, row in head], known)
    if start is None:
        raise InputError(f"{path} has no documents, or no header. The first row should name the columns.")
    header_line, header = head[start]
    if header[-1] == "" and not any(_filled(row[len(header) - 1 :]) for _, row in head[start:]):
        header = header[:-1]  # every line ends with a separator
    if titles := [" ".join(_filled(row)) for _, row in head[:start] if _filled(row)]:
        notes.append(f"The header is line {header_line}; skipped what stands above it: {' / '.join(titles)[:100]!r}.")
    names = ["" if cell is None else str(cell).strip() for cell in header]
    if not _is_named(header, known) and not _looks_like_names(header):
        notes.append(f"Line {header_line} was taken as the header, but looks like data. If it is, add a header row.")
    yield unique_names([name or f"column {place}" for place, name in enumerate(names, 1)])
    n_blank = 0
    for number, row in chain(head[start + 1 :], rows):
        # In a table of one column, an empty cell is a document with no text.
        if not (row and row[0] and str(row[0]).strip()) and not _filled(row) and not len(row) == len(header) == 1:
            n_blank += 1
        elif len(row) == len(header) or (len(row) > len(header) and not _filled(row[len(header) :])):
            yield row[: len(header)]
        else:
            raise InputError(
                f"{path}, line {number}: {len(row)} fields, but the header on line {header_line} has {len(header)}. "
                "Give every row a field for each column, and put text that holds the separator in quotation marks."
            )
    if n_blank:
        notes.append(f"Skipped {n_blank:,} blank row{'s' * (n_blank > 1)}.")


def _find_header(rows: Sequence[Row], known: set[str]) -> int | None:
    """The first row that is not blank or a title."""
    places = [place for place, row in enumerate(rows) if _filled(row)]
    if not places:
        return None
    width = Counter(len(rows[place]) for place in reversed(places)).most_common(1)[0][0]
    used = Counter(len(_filled(rows[place])) for place in reversed(places)).most_common(1)[0][0]
    for order, place in enumerate(places[:_HEADER_WITHIN]):
        row, filled = rows[place], len(_filled(rows[place]))
        later = [rows[place] for place in places[order + 1 : order + 6]]
        is_title = len(row) != width or (filled < used and filled <= max(1, used // 2))
        if _is_named(row, known) and (filled > 1 or not is_title or not any(_is_named(r, known) for r in later)):
            return place
        if is_title:
            # A header with a name too few or too many is not a title, if no better header follows.
            if filled > 1 and not any(map(_looks_like_names, later[:3])) and _looks_like_names(row):
                return place
            if len(row) == width == 2 and not _filled(row[:1]) and _looks_like_names(row):
                return place  # pandas leaves its index unnamed
            continue
        # A title can have as many commas as the table has separators.
        if any(_is_named(r, known) and _looks_like_names(r) and len(_filled(r)) >= filled for r in later[:3]):
            continue
        if later and _looks_like_names(later[0]):
            is_set_apart = places[order + 1] > place + 1 and places[order + 2 : order + 3] == [places[order + 1] + 1]
            if is_set_apart or (_reads_as_prose(row) and not _reads_as_prose(later[0])):
                continue
        return place
    return places[0]


def _known_names(options: ReadOptions) -> set[str]:
    given = (options.text_column, options.id_column, options.user_column, options.item_column)
    return {"text", "id"} | {name.strip().casefold() for name in given if name}


def _filled(row: Row) -> list[str]:
    return [text for cell in row if cell is not None and (text := str(cell).strip())]


def _is_named(row: Row, known: set[str]) -> bool:
    return any(cell.casefold() in known for cell in _filled(row))


def _looks_like_names(row: Row) -> bool:
    cells = _filled(row)
    return not any(map(_NUMBER.fullmatch, cells)) and sum(len(cell.split()) for cell in cells) <= 4 * len(cells)


def _reads_as_prose(row: Row) -> bool:
    return any(str(cell).startswith(" ") for cell in row[1:])


def _cell(value: Any) -> Any:
    """A spreadsheet has one type for all numbers, and one for dates with and without a time."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    if type(value) is date:
        return datetime.combine(value, time())
    return None if value == "" else value
