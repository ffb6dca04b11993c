"""Workbooks, read back by other libraries than the one that writes them."""

import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from python_calamine import CalamineWorkbook

from torchtopics import DataWarning, InputError
from torchtopics.formats import workbooks
from torchtopics.formats.writing import write_table


def read(path):
    with CalamineWorkbook.from_path(path) as book:
        return {name: book.get_sheet_by_name(name, load_merged_cells=False).to_python() for name in book.sheet_names}


def test_text_stays_text(tmp_path):
    texts = ["=1+1", "{=A1}", "+1", "@a", "007", "1e5", "2024-03-04", "SEPT2", "TRUE", "#N/A", "https://example.org/"]
    texts += ["<r><t>x</t></r>", " a\n映画 ", "'a", "a\x07b", "_x0041_"]
    write_table(tmp_path / "a.xlsx", pd.DataFrame({"=name": texts}))
    assert read(tmp_path / "a.xlsx") == {"table": [[text] for text in ["=name", *texts]]}
    cells = [cell for (cell,) in openpyxl.load_workbook(tmp_path / "a.xlsx").active]
    assert {(cell.data_type, cell.hyperlink) for cell in cells} == {("s", None)}


def test_values_keep_their_types_where_excel_can_hold_them(tmp_path):
    columns = {
        "id": [7, 2**60 + 1],
        "day": pd.to_datetime(["2024-03-04", "1790-01-08"]),
        "zoned": pd.to_datetime(["2024-03-04T05:06+09:00", None]),
        "share": [np.nan, np.inf],
        "flag": [True, False],
        "list": [["a"], "\ud800"],
    }
    write_table(tmp_path / "a.xlsx", pd.DataFrame(columns))
    assert read(tmp_path / "a.xlsx")["table"][1:] == [
        [7, datetime.date(2024, 3, 4), "2024-03-04 05:06:00+09:00", "", True, '["a"]'],
        [str(2**60 + 1), "1790-01-08", "", "inf", False, "\\ud800"],
    ]


def test_long_texts_and_many_rows_go_on_in_other_sheets(tmp_path, monkeypatch):
    monkeypatch.setattr(workbooks, "MAX_ROWS", 4)
    long = "ab" + "😀" * 20_000
    frame = pd.DataFrame({"n": range(5), "text": ["a", long, "c", "d", "e"]})
    with pytest.warns(DataWarning) as notes:
        write_table(tmp_path / "a.xlsx", [frame[:2], frame[2:]])
    sheets = read(tmp_path / "a.xlsx")
    assert len(notes) == 2 and [row[0] for row in sheets["table"] + sheets["table 2"]] == ["n", 0, 1, 2, "n", 3, 4]
    parts = sheets["long texts"][1:]
    assert [part[:3] for part in parts] == [["table", "B3", 1], ["table", "B3", 2]]
    assert "".join(part[3] for part in parts) == long and len(parts[0][3].encode("utf-16-le")) == 2 * 32_766


def test_too_many_columns_leave_no_file(tmp_path):
    with pytest.raises(InputError, match="16,384 columns"):
        write_table(tmp_path / "a.xlsx", pd.DataFrame(np.zeros((1, 16_385))))
    assert not list(tmp_path.iterdir())
