import datetime
import gzip
import io
import zipfile

import openpyxl
import pandas as pd
import pytest

from structsearch.errors import InputError
from structsearch.io import ReadOptions, limits, read_table


def build_workbook(sheets, modify=lambda workbook: None):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    modify(workbook)
    content = io.BytesIO()
    workbook.save(content)
    return content.getvalue()


def test_a_laboratory_sheet_is_read(read_content):
    rows = [
        [None, "沉降观测记录表"],
        [None, "工程名称：", "大坝", "日期：", datetime.date(2020, 3, 9)],
        [None, "测点", "日期", "位移", None],
        [None, None, None, "水平", "垂直"],
        [None, None, None, "mm", "mm"],
        [None, "A", datetime.date(2020, 3, 4), 1.234, "２．５"],
        [None, None, "2020年3月5日", "#DIV/0!", 3],
        [None, "B", datetime.datetime(2020, 3, 6, 12), 2, "/"],
        [None, "平均值", None, 1.617, 2.75],
        [None, "记录人：", None, "校核人："],
    ]
    merged_ranges = ["B1:E1", "B3:B5", "C3:C5", "D3:E3", "B6:B7"]
    table = read_content(
        build_workbook(
            {"记录": rows}, lambda workbook: [workbook["记录"].merge_cells(cells) for cells in merged_ranges]
        )
    )
    assert table.frame.fillna({"水平": -1, "垂直": -1}).to_dict("list") == {
        "测点": ["A", "A", "B"],
        "日期": [pd.Timestamp(day) for day in ("2020-03-04", "2020-03-05", "2020-03-06 12:00")],
        "水平": [1.234, -1, 2],
        "垂直": [2.5, 3, -1],
    }
    assert table.units == {"水平": "mm", "垂直": "mm"}


def test_the_first_sheet_with_a_table_is_read_unless_another_is_named(read_content):
    sheets = {
        "empty": [],
        "cover": [["Report"], ["Year", 2020]],
        "data": [["a", "b"], [1, 2], [3, 4]],
        "more": [["c"], [5]],
    }
    content = build_workbook(sheets)
    assert list(read_content(content).frame) == ["a", "b"]
    assert "'more'" in read_content(content).notes[1]
    assert list(read_content(content, sheet="more").frame) == list(read_content(content, sheet="4").frame) == ["c"]
    with pytest.raises(InputError, match="Did you mean 'data'"):
        read_content(content, sheet="Data1")
    with pytest.raises(InputError, match="is empty"):
        read_content(content, sheet="empty")


def test_the_original_frame_preserves_workbook_cells(read_content):
    table = read_content(build_workbook({"s": [["id", "n", "day", "ok"], ["007", 7, datetime.date(2020, 3, 4), True]]}))
    assert table.load_original_frame().to_csv(index=False).split()[1] == "007,7,2020-03-04,True"


def test_an_open_document_sheet_is_read(read_content):
    format_number_cell = '<table:table-cell office:value-type="float" office:value="{}"/>'.format
    format_text_cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'.format
    rows = "".join(
        f"<table:table-row>{row}</table:table-row>"
        for row in (format_text_cell("a") + format_text_cell("b"), format_number_cell(1.5) + format_number_cell(2))
    )
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<office:body><table:table table:name="s">{rows}</table:table></office:body>')
    assert read_content(content.getvalue()).frame.to_dict("list") == {"a": [1.5], "b": [2]}


def test_parquet_keeps_a_named_index_and_drops_an_unnamed_one(read_content):
    frame = pd.DataFrame({"a": [1.5, 2.5, 3.5]}, index=[7, 3, 4])
    assert list(read_content(frame.to_parquet()).frame) == ["a"]
    assert list(read_content(frame.rename_axis("well").to_parquet()).frame) == ["a", "well"]


@pytest.mark.parametrize(
    ("content", "message_pattern"),
    [
        (b"", "is empty"),
        (b"\xef\xbb\xbf\n", "is empty"),
        (b",,\n,,\n", "is empty"),
        (b"a,b\n", "no rows"),
        (gzip.compress(b"a,b\n1,2\n", mtime=0), "Unpack"),
        (b"<html><table></table></html>", "HTML"),
        (b'[{"a": 1}]', "JSON"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not a table"),
        (b"PK\x03\x04 cut short", "workbook"),
        (b"\xd0\xcf\x11\xe0 cut short", "workbook"),
        (b"PAR1\x15 cut short", "Parquet"),
    ],
)
def test_a_file_without_a_table_is_rejected_by_name(read_content, content, message_pattern):
    with pytest.raises(InputError, match=f"lab.csv.*{message_pattern}"):
        read_content(content)


def test_only_files_are_opened(tmp_path):
    for source, message_pattern in [
        (tmp_path, "directory"),
        (tmp_path / "absent.csv", "no file"),
        ("file:///table.csv", "URL"),
    ]:
        with pytest.raises(InputError, match=message_pattern):
            read_table(source)


@pytest.mark.parametrize(
    "option", [{"header_row": -1}, {"decimal": ";"}, {"date_order": "ydm"}, {"delimiter": "ab"}, {"encoding": "hex"}]
)
def test_an_invalid_option_is_named(option):
    with pytest.raises(InputError, match="--" + next(iter(option)).replace("_", "-")):
        ReadOptions(**option)


@pytest.mark.parametrize(
    ("limit", "dimension"), [("MAX_ROWS", "rows"), ("MAX_COLUMNS", "columns"), ("MAX_CELLS", "cells")]
)
def test_every_format_is_rejected_past_a_limit(read_content, monkeypatch, limit, dimension):
    frame = pd.DataFrame([[1.5] * 4] * 4, columns=list("abcd"))
    contents = [
        frame.to_csv(index=False),
        frame.to_parquet(),
        build_workbook({"s": [list(frame), *frame.to_numpy().tolist()]}),
    ]
    monkeypatch.setattr(limits, limit, 3)
    for content in contents:
        with pytest.raises(InputError, match=f"{dimension} in lab.csv, and the limit is 3"):
            read_content(content)


def test_a_workbook_that_unpacks_past_the_limit_is_rejected(read_content, monkeypatch):
    content = build_workbook({"s": [["a"], *[[1]] * 2000]})
    monkeypatch.setattr(limits, "MAX_WORKBOOK_BYTES", 2 * len(content))
    with pytest.raises(InputError, match="unpacked"):
        read_content(content)


def test_a_value_in_the_last_cell_of_a_sheet_is_rejected_but_formatting_is_not(read_content):
    sheets = {"s": [["a", "b"], [1, 2]]}
    with pytest.raises(InputError, match="row 1,048,576 and column 16,384"):
        read_content(build_workbook(sheets, lambda workbook: workbook["s"].cell(1_048_576, 16_384, 1)))
    formatted = build_workbook(
        sheets, lambda workbook: setattr(workbook["s"].cell(1_048_576, 16_384), "number_format", "0.0")
    )
    assert read_content(formatted).frame.shape == (1, 2)
