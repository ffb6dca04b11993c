"""Where a table starts in a grid of cells, and whether its first row names the columns.

The first row is a header, unless the first row looks like those under it: its values recur below, or are numbers or
running text as they are. A short first text that reads as a remark ("Very good", "Too slow.") is an error until
`header` is given.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from torchtopics.errors import InputError
from torchtopics.formats.columns import TEXT_NAMES, is_number, n_words
from torchtopics.formats.names import is_heading, is_remark
from torchtopics.formats.options import ReadOptions

Cells = Sequence[str]

_USUAL_NAMES = TEXT_NAMES | {"id", "doc", "doc_id", "document", "label", "name", "user", "item", "word", "term"}
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", ".", "?"}
_DATE = re.compile(r"\d[\d\s.,:/+TZ-]*(?:[AP]M|UTC)?")
_ALIKE = {"number", "recurs", "numbered", "prose"}
_TITLES_WITHIN = 100


class Header(NamedTuple):
    """The table starts at row `start`, with `n_rows` that are not data. `is_assumed` if nothing shows that they are."""

    start: int
    n_rows: int
    is_assumed: bool = False


def find_header(path: Path, grid: list[Cells], start: int | None, options: ReadOptions, usual: str | None) -> Header:
    """`grid` holds the first rows, `start` is where the table starts if that is given, and `usual` a model's column."""
    named = (options.text_column, options.id_column, options.user_column, options.item_column, usual)
    given = {str(name).strip().casefold() for name in named if name and not str(name).isdecimal()} - {"none"}
    grid = [row if any(map(str.strip, row)) else [] for row in grid]
    places = [place for place in range(start or 0, len(grid)) if grid[place]]
    if not places:
        raise InputError(f"{path} has no documents.")
    width = _usual([len(grid[place]) for place in places])
    first_full = next(place for place in places if len(grid[place]) == width)
    if options.header is False:
        return Header(first_full if start is None else places[0], 0)
    top = _below_titles(grid, places, width, given) if start is None else places[0]
    n_rows = options.header_rows or 1 + _count_label_rows(grid[top], grid[top + 1 :])
    if options.header or options.header_rows or _has(grid[top], given):
        return Header(top, n_rows)
    signs = _signs(grid[top], grid[top + n_rows :])
    if n_rows == 1 and not signs & {"name", "usual"}:
        signs |= _signs_in_wording(grid[top], grid[top + 1 :])
    if (is_header := _is_header(grid[top], signs)) is None:
        is_narrow = 3 <= width <= 4 and all(is_number(cell) for cell in grid[top][2:])
        cells = [cell[:30] + "…" * (len(cell) > 30) for cell in grid[top][:6]]
        hint = " Columns without names go by number, as in --user-column 1 --item-column 2." * is_narrow
        raise InputError(
            f"{path} may have no header: its first row, {cells}, looks like those under it. "
            f"If it is data, pass --no-header (in Python, header=False); if it names the columns, pass --header.{hint}"
        )
    is_shown = n_rows > 1 or bool(signs & {"name", "usual", "heading"})
    return Header(top, n_rows, not is_shown) if is_header else Header(min(first_full, top), 0)


def _is_header(row: Cells, signs: set[str]) -> bool | None:
    """A row is the header unless it looks like those under it. None means that the signs disagree, or are too few."""
    alike = signs & _ALIKE
    numbering = [cell for cell in row if cell]
    is_numbered = numbering == list(map(str, range(len(numbering))))  # as pandas names the columns of a bare table
    if "remark" in signs and not alike:
        return None
    if not alike or (is_numbered and (len(numbering) > 3 or "short" in signs)):
        return True
    if signs & {"name", "usual"}:
        return None if "prose" in alike and len(alike) > 1 else True
    if "short" not in signs and (len(alike) > 1 or (alike == {"number"} and len(set(row)) < len(row) > 4)):
        return False
    return None


def _signs(row: Cells, below: list[Cells]) -> set[str]:
    """How the cells of a row compare with their columns.

    Those in `_ALIKE` speak for data. For a header speak a "usual" name, a "name" above numbers and, more weakly,
    something "short" or a question above running text.
    """
    signs = set()
    for place, (cell, values, n_rows) in enumerate(_columns(row, below)):
        if cell.casefold() in _USUAL_NAMES and cell not in values:
            signs.add("usual")
        if cell.casefold() in _MISSING:
            if place == 0 and not cell and len(set(values)) == n_rows and all(row[1:]) and not _is_prose(values):
                signs.add("name")  # pandas and R leave the row names without one
        elif _are_numbers(values):
            signs.add("number" if _is_numeric(cell) else "name")
        elif _is_prose(values):
            asks = cell.endswith(("?", "？", ":")) and sum(value[-1] == cell[-1] for value in values) < len(values) / 4
            signs.add("short" if n_words(cell) <= 3 or asks else "prose")
        elif cell in values:
            signs.add("recurs")
        elif re.search(r"\d", cell) and re.sub(r"\d+", "0", cell) in {re.sub(r"\d+", "0", v) for v in values[:20]}:
            signs.add("numbered")
    return signs


def _signs_in_wording(row: Cells, below: list[Cells]) -> set[str]:
    """For a row that its columns tell little of: whether it reads as a "heading", or else its text as a "remark"."""
    cells = _filled(row)
    if any(is_heading(cell) or is_number(cell) or cell.endswith(("?", "？")) for cell in cells):
        return {"heading"}
    for cell, values, _ in _columns(row, below):
        is_said_again = cell.islower() and " " in cell and any(cell in value.lower() for value in values)
        if (len(row) == 1 or _is_prose(values)) and (is_remark(cell) or is_said_again):
            return {"remark"}
    # A table of one column has no other field in which a text that comes again would differ from a header.
    return {"remark"} if len(row) == 1 and row in below else set()


def _columns(row: Cells, below: list[Cells]) -> Iterator[tuple[str, list[str], int]]:
    """Each of the first cells, the values under it if there are any, and the number of rows that those came from."""
    rows = [other[:200] for other in below if len(other) == len(row) and other != row]
    for cell, column in zip(row, zip(*rows, strict=True), strict=False):
        if values := [value for value in map(str.strip, column) if value.casefold() not in _MISSING]:
            yield cell.strip(), values, len(rows)


def _below_titles(grid: list[Cells], places: list[int], width: int, given: set[str]) -> int:
    """A title fills few of the columns, or stands above a row that is plainly the header."""
    used = _usual([len(_filled(grid[place])) for place in places])

    def heads(place: int, *by: str) -> bool:
        signs = _signs(grid[place], grid[place + 1 :])
        return _has(grid[place], given) or (not signs.isdisjoint(by) and not signs & (_ALIKE - {"prose"}))

    if width == 1:  # any answer could pass for a title, so only a comment or a line set apart above a name does
        named = next((place for place in places[:6] if _has(grid[place], _USUAL_NAMES | given)), places[0])
        is_apart = places[1:2] == [named] and not grid[named - 1]
        are_comments = all(grid[place][0].startswith("# ") for place in places if place < named)
        return named if is_apart or are_comments or _has(grid[named], given - _USUAL_NAMES) else places[0]
    for order, (place, after) in enumerate(pairwise(places[:_TITLES_WITHIN])):
        row, filled, under = grid[place], _filled(grid[place]), grid[after]
        is_named = _has(row, _USUAL_NAMES)
        is_sentence = any(cell.startswith(" ") for cell in row[1:]) or any(map(_is_numeric, filled))
        is_index = len(row) == width == 2 and not row[0]
        # Names for groups of columns leave gaps, or repeat, where the row under them has names of its own.
        has_gaps = not all(row[1 : len(_filled(under))]) or len(set(filled)) < len(filled)
        if has_gaps and len(row) == len(under) == len(set(_filled(under))) and heads(after, "name", "usual"):
            continue
        if _has(row, given) or (is_named and len(filled) > 1):
            return place
        if len(row) < used or len(filled) > width or (len(filled) <= max(1, used // 2) < used and not is_index):
            could_head = after == place + 1 and (len(filled) > 1 or is_named) and not is_sentence
            if could_head and len(_filled(under)) >= used and not heads(after, "name", "usual"):
                return place  # a header with too few or too many names
        elif not (is_sentence and heads(after, "name", "usual", "short")):
            apart = next((later for later in places[order + 1 : order + 10] if not grid[later - 1]), None)
            if apart is None or not heads(apart, "name", "usual") or "prose" in _signs(grid[apart], grid[apart + 1 :]):
                return place
    return places[-1] if _has(grid[places[-1]], _USUAL_NAMES | given) else places[0]


def _count_label_rows(header: Cells, below: list[Cells]) -> int:
    """Survey tools put the questions, and spreadsheets the units, between the names and the data."""
    for n_rows, row in enumerate(below[:2], 1):
        if row and all(cell.startswith('{"ImportId"') for cell in row):
            return n_rows
    if not below or len(row := below[0]) != len(header) or len(row) == 1:
        return 0
    if any(cell == "Open-Ended Response" for cell in row):
        return 1
    for name, cell in zip(header, row, strict=True):  # ResponseId, and under it Response ID
        if " " in cell.strip() and cell.replace(" ", "").casefold() == name.casefold():
            return 1
    units = [cell for cell, values, n_rows in _columns(row, below[1:]) if n_rows >= 3 and _are_numbers(values)]
    if any(map(_is_numeric, units)):
        return 0
    only_units = 0 < len(list(filter(None, units))) == len(_filled(row)) and "NA" not in units
    return int(only_units or len({cell.casefold() for cell in units} - _MISSING) > 1)


def _usual(values: list[int]) -> int:
    return Counter(reversed(values)).most_common(1)[0][0]


def _filled(row: Cells) -> list[str]:
    return [cell for cell in map(str.strip, row) if cell]


def _has(row: Cells, names: set[str]) -> bool:
    return any(cell.strip().casefold() in names for cell in row)


def _is_numeric(cell: str) -> bool:
    return is_number(cell) or bool(_DATE.fullmatch(cell))


def _are_numbers(values: list[str]) -> bool:
    return sum(map(_is_numeric, values)) >= 0.9 * len(values)


def _is_prose(values: list[str]) -> bool:
    return sum(n_words(value[:200]) > 3 for value in values[:50]) >= len(values[:50]) / 3
