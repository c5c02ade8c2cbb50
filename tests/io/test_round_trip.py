"""A random table, written in a random format, is read back with the same bits."""

import contextlib
import csv
import datetime
import io
import re

import pandas as pd
import pytest
import xlsxwriter
import xlwt
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from structsearch.errors import InputError
from structsearch.io import read_table

seeded_settings = settings(
    derandomize=True, deadline=None, max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture]
)

TEXTS_BY_ENCODING = {
    "gbk": (["温度（℃）", "沉降量", "孔隙比", "测点", "含水率", "y"], ["砂岩", "黏土", "正常", "None"]),
    "cp1252": (["T (°C)", "débit", "dry mass", "Länge", "x1", "y"], ["café", "clay, wet", 'the "A"', "None"]),
}
CELL_STRATEGIES = {
    "real": st.floats(-1e15, 1e15, allow_subnormal=False),
    "rounded": st.integers(-(10**8), 10**8).map(lambda number: number / 100),
    "integer": st.integers(-(10**7), 10**7).map(float),
    "date": st.dates(datetime.date(1950, 1, 1), datetime.date(2060, 1, 1)),
}
DATE_FORMATS = ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y"]


@st.composite
def draw_table(draw):
    """Return a legacy encoding, and columns that it can encode. The first row resolves every ambiguity."""
    encoding = draw(st.sampled_from(list(TEXTS_BY_ENCODING)))
    names, labels = TEXTS_BY_ENCODING[encoding]
    row_count = draw(st.integers(2, 12))
    columns = {names[0]: [0.25, *draw(st.lists(CELL_STRATEGIES["rounded"], min_size=row_count, max_size=row_count))]}
    for name in names[1 : draw(st.integers(2, len(names)))]:
        kind = draw(st.sampled_from([*CELL_STRATEGIES, "label"]))
        cells = st.sampled_from(labels) if kind == "label" else CELL_STRATEGIES[kind]
        first = {"label": labels[0], "date": datetime.date(2020, 3, 14)}.get(kind, 17.0)
        columns[name] = [first, *draw(st.lists(cells | st.none(), min_size=row_count, max_size=row_count))]
    return encoding, columns


@st.composite
def draw_sheet_rows(draw, columns):
    """Return the rows of a table, with an optional preamble, margin, units, empty row and totals."""
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    if draw(st.booleans()):
        rows.insert(draw(st.integers(0, len(rows))), [None] * len(columns))
    if draw(st.booleans()):
        rows.insert(0, ["mm" if isinstance(cells[0], float) else None for cells in columns.values()])
    if draw(st.booleans()):
        rows.append(["Total", *(1.5 if isinstance(cells[0], float) else None for cells in list(columns.values())[1:])])
    preamble = draw(st.sampled_from([[], [["Results"]], [["Results"], []], [["Site:", "North"], ["Run:", 3.0], []]]))
    margin = [None] * draw(st.integers(0, 1))
    return [margin + row for row in [*preamble, list(columns), *rows]]


def format_cell(cell, mark, thousands, date_format):
    if isinstance(cell, float):
        digits = f"{int(cell):,}" if cell.is_integer() else f"{cell:,}"
        return digits.translate({ord(","): thousands, ord("."): mark})
    return cell.strftime(date_format) if isinstance(cell, datetime.date) else cell or ""


def assert_read_back(table, columns):
    assert not table.column_errors
    assert list(table.frame) == list(columns)
    for name, cells in columns.items():
        expected = [pd.Timestamp(cell) if isinstance(cell, datetime.date) else cell for cell in cells]
        assert [None if pd.isna(cell) else cell for cell in table.frame[name]] == expected


@seeded_settings
@given(draw_table(), st.data())
def test_delimited_text_is_read_back(read_content, table, data):
    legacy_encoding, columns = table
    pick = lambda *choices: data.draw(st.sampled_from(choices))  # noqa: E731
    marks = pick((".", ""), (".", ","), (",", ""), (",", "."), (",", " "))
    date_format, trailing = pick(*DATE_FORMATS), pick([], [""])
    content = io.StringIO()
    writer = csv.writer(
        content,
        delimiter=pick(*",;\t|"),
        lineterminator=pick("\n", "\r\n"),
        quoting=pick(csv.QUOTE_MINIMAL, csv.QUOTE_ALL),
    )
    writer.writerows(
        [format_cell(cell, *marks, date_format) for cell in row] + trailing
        for row in data.draw(draw_sheet_rows(columns))
    )
    encoding = pick("utf-8", "utf-8-sig", "utf-16", legacy_encoding)
    encoded = content.getvalue().encode(encoding)
    result = read_content(encoded)
    detected_encoding = re.match(r"Text in (\S+),", result.notes[1])[1]
    if encoding == legacy_encoding and encoded.decode(detected_encoding) != content.getvalue():
        # A few letters do not identify a code page reliably.
        assert any(note.startswith("Decoded") and "--encoding" in note for note in result.notes)
        result = read_content(encoded, encoding=encoding)
    assert_read_back(result, columns)


@seeded_settings
@given(draw_table(), st.sampled_from([str.ljust, str.rjust]), st.sampled_from(".,"))
def test_aligned_text_is_read_back(read_content, table, justify, mark):
    columns = {f"x{index}": cells for index, cells in enumerate(table[1].values()) if not isinstance(cells[0], str)}
    texts = [[name, *(format_cell(cell, mark, "", "%Y-%m-%d") for cell in cells)] for name, cells in columns.items()]
    texts.append(["n", *["1"] * (len(texts[0]) - 1)])
    padded = [[justify(cell, max(map(len, cells))) for cell in cells] for cells in texts]
    content = "\n".join("  ".join(row) for row in zip(*padded, strict=True))
    delimiter = "space" if mark == "," else None  # in sparse rows, decimal commas resemble delimiters
    assert_read_back(read_content(content, delimiter=delimiter), columns | {"n": [1.0] * (len(texts[0]) - 1)})


def encode_xls(rows):
    content, workbook = io.BytesIO(), xlwt.Workbook()
    sheet, date_style = workbook.add_sheet("data"), xlwt.easyxf(num_format_str="yyyy-mm-dd")
    for row, cells in enumerate(rows):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell, *[date_style] * isinstance(cell, datetime.date))
    workbook.save(content)
    return content.getvalue()


def encode_xlsx(rows):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True, "default_date_format": "yyyy-mm-dd"}) as workbook:
        sheet = workbook.add_worksheet()
        for row, cells in enumerate(rows):
            sheet.write_row(row, 0, cells)
    return content.getvalue()


@pytest.mark.parametrize("encode", [encode_xls, encode_xlsx])
@settings(seeded_settings, max_examples=12)
@given(draw_table(), st.data())
def test_a_workbook_is_read_back(read_content, encode, table, data):
    columns = {  # Excel keeps 15 digits
        name: [float(f"{cell:.15g}") if isinstance(cell, float) else cell for cell in cells]
        for name, cells in table[1].items()
    }
    assert_read_back(read_content(encode(data.draw(draw_sheet_rows(columns)))), columns)


@settings(seeded_settings, max_examples=12)
@given(draw_table())
def test_parquet_and_tables_in_memory_are_read_back(read_content, table):
    columns = table[1]
    frame = pd.DataFrame(columns)
    assert_read_back(read_content(frame.to_parquet()), columns)
    for source in (frame, columns, frame.to_dict("records")):
        assert_read_back(read_table(source), columns)


FRAGMENTS = [
    *',;\t "\n\n\r#-:%',
    "1",
    "2.5",
    "1,234",
    "a",
    "mm",
    "NA",
    "2020-03-04",
    "3/4/20",
    "合计",
    "\0",
    "inf",
    "\xa0",
]


@settings(seeded_settings, max_examples=100)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=40), st.sampled_from([None, None, 0, 1, 2]))
def test_any_text_gives_a_well_formed_table_or_an_input_error(read_content, fragments, header_row):
    with contextlib.suppress(InputError):
        table = read_content("".join(fragments), header_row=header_row)
        assert table.frame.columns.is_unique
        assert table.load_original_frame().shape == table.frame.shape
        assert all(re.fullmatch(r"float64|str|datetime64\[us\]", str(dtype)) for dtype in table.frame.dtypes)
