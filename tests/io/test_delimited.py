import itertools

import numpy as np
import pandas as pd
import pytest

from structsearch.errors import InputError
from structsearch.io.text.decoding import ENCODING_EXAMPLES

EXPECTED_COLUMNS = {"site": ["A", "B", "A"], "depth": [1.5, 2.25, 30.0], "load": [10.0, 1200.5, -3.0]}
ROWS = "A,1.5,10\nB,2.25,1200.5\nA,30,-3\n"
HEADER = "site,depth,load\n"
LAYOUTS = {
    "plain": HEADER + ROWS,
    "windows line ends": (HEADER + ROWS).replace("\n", "\r\n"),
    "old mac line ends": (HEADER + ROWS).replace("\n", "\r"),
    "no last line end": HEADER + ROWS.strip(),
    "tabs": (HEADER + ROWS).replace(",", "\t"),
    "bars": (HEADER + ROWS).replace(",", "|"),
    "full-width commas": (HEADER + ROWS).replace(",", "，"),
    "decimal commas": "site;depth;load\nA;1,5;10\nB;2,25;1.200,5\nA;30;-3\n",
    "quoted decimal commas": 'site,depth,load\nA,"1,5",10\nB,"2,25","1200,5"\nA,30,-3\n',
    "stated delimiter": "sep=;\n" + (HEADER + ROWS).replace(",", ";"),
    "spaces after delimiters": 'site, depth, load\n"A", 1.5, 10\n"B", 2.25, "1,200.5"\n"A", 30, -3\n',
    "aligned": "site   depth    load\nA       1.5       10\nB       2.25  1200.5\nA      30         -3\n",
    "aligned with a rule": "site depth load\n---- ----- ----\nA    1.5   10\nB    2.25  1200.5\nA    30    -3\n",
    "aligned with decimal commas": "site  depth  load\nA     1,5    10\nB     2,25   1200,5\nA     30     -3\n",
    "single spaces under a comment sign": "# " + (HEADER + ROWS).replace(",", " "),
    "trailing delimiters": (HEADER + ROWS).replace("\n", ",\n"),
    "trailing delimiters in the data only": HEADER + ROWS.replace("\n", ",\n"),
    "trailing delimiter in the header only": "site,depth,load,\n" + ROWS,
    "empty first column": ",site,depth,load\n,A,1.5,10\n,B,2.25,1200.5\n,A,30,-3\n",
    "empty rows": "\n" + HEADER + "\nA,1.5,10\n,,\nB,2.25,1200.5\n  \nA,30,-3\n\n,,\n",
    "title": "Load tests, spring\n\n" + HEADER + ROWS,
    "padded title": "Load tests,,\n,,\n" + HEADER + ROWS,
    "details": "Station,North\nElevation,120\nExported,2024-01-31\n" + HEADER + ROWS,
    "details across the page": "工程名称：,大坝,2020\n" + HEADER + ROWS,
    "comments": "# logger 7, firmware 2.1\n# interval: 10\n" + HEADER + ROWS,
    "group names": "Place,Measured,\n" + HEADER + ROWS,
    "units": HEADER + ",m,kN\n" + ROWS,
    "dashes for units": HEADER + ",-,-\n" + ROWS,
    "a line break after the first name": '"site\n",depth,load\n' + ROWS,
    "names in a second language": HEADER + "测点,深度,荷载\n" + ROWS,
    "repeated header": HEADER + "A,1.5,10\n" + HEADER + "B,2.25,1200.5\nA,30,-3\n",
    "totals": HEADER + ROWS + "Total,33.75,1207.5\n平均值,11.25,402.5\n",
    "footnotes": HEADER + ROWS + "\nMeasured by the night shift\n注：单位为米\n",
    "commas in titles": "Tests, spring\nLab 2, north\nsite;depth;load\nA;1,5;10\nB;2,25;1200,5\nA;30;-3\n",
    "single spaces with decimal commas": "site depth load\nA 1,5 10\nB 2,25 1200,5\nA 30 -3\n",
    "single quotes": "site,depth,load\n'A',1.5,10\n'B',2.25,1200.5\n'A',30,-3\n",
    "code fence": "```csv\n" + HEADER + ROWS + "```\n",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_table_is_the_same_in_every_layout(read_content, layout):
    table = read_content(LAYOUTS[layout])
    assert table.frame.to_dict("list") == EXPECTED_COLUMNS
    assert not table.column_errors


@pytest.mark.parametrize(
    ("encoding", "name", "label"),
    [
        *(
            (encoding, "温度（℃）", "砂岩")
            for encoding in ("utf-8", "utf-8-sig", "gbk", "utf-16", "utf-16-le", "utf-32")
        ),
        ("gbk", "沉降", "a"),
        ("gbk", "t", "是"),
        ("gb18030", "流量(m³/s)", "a"),
        ("cp1252", "T (°C)", "café"),
        ("cp1252", "µm", "Müller"),
    ],
)
def test_a_short_file_is_decoded(read_content, encoding, name, label):
    table = read_content(f"{name},kind\n1.5,{label}\n2,b\n".encode(encoding))
    assert table.frame.to_dict("list") == {name: [1.5, 2], "kind": [label, "b"]}


@pytest.mark.parametrize(
    ("encoding", "header", "labels"),
    [
        ("big5", "溫度,材料", ["砂岩", "頁岩", "花崗岩"]),
        ("shift_jis", "温度,材料", ["アルミ", "鉄", "ステンレス"]),
        ("euc-kr", "온도,재료", ["강철", "구리", "알루미늄"]),
        ("cp1251", "уровень,материал", ["сталь", "медь", "алюминий"]),
        ("gbk", "温度,岩性", ["砂岩", "泥岩", "页岩"]),
    ],
)
def test_a_legacy_encoding_is_detected_and_the_note_quotes_the_names(read_content, encoding, header, labels):
    rows = "".join(f"{index}.25,{labels[index % 3]}\n" for index in range(90))
    table = read_content(f"{header}\n{rows}".encode(encoding))
    assert list(table.frame) == header.split(",")
    assert table.frame.iloc[:3, 1].tolist() == labels
    assert table.notes[2].startswith(f"Decoded '{table.frame.columns[0]}', '{table.frame.columns[1]}', '{labels[0]}'")


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("gbk", ["温度（℃）", "沉降量", "孔隙比", "测点", "含水率"]),
        ("cp1252", ["T (°C)", "débit", "Länge", "µm", "presión"]),
    ],
)
def test_a_code_page_among_many_numbers_is_detected(read_content, encoding, names):
    rng = np.random.default_rng(0)
    for name_count, row_count in itertools.product((1, 5), (3, 400)):
        frame = pd.DataFrame(rng.normal(0, 50, (row_count, name_count + 1)), columns=[*names[:name_count], "y"])
        content = frame.round(3).to_csv(index=False).encode(encoding)
        table = read_content(content)
        assert list(table.frame) == list(frame)
        assert table.notes[2].startswith(f"Decoded '{table.frame.columns[0]}'") and "--encoding" in table.notes[2]
        assert list(read_content(content, encoding=encoding).frame) == list(frame)


@pytest.mark.parametrize(
    ("encoding", "header"),
    [
        ("cp1252", "Temp °C,µm"),
        ("cp1252", "°C,°F"),
        ("cp1252", "area m²,kg/m³"),
        ("cp1252", "Ø mm,y"),
        ("gbk", "材料,y"),
    ],
)
def test_a_header_with_few_symbols_is_decoded(read_content, encoding, header):
    assert list(read_content(f"{header}\n1.5,2\n3,4.5\n".encode(encoding)).frame) == header.split(",")


def test_text_after_the_detection_sample_must_be_utf8(read_content):
    content = "x,kind\n" + f"1.5,{'rock' * 50}\n" * 3000 + "2,砂岩\n"
    assert read_content(content).frame["kind"].iloc[-1] == "砂岩"
    with pytest.raises(InputError, match=r"Line 3002 of lab.csv.*--encoding"):
        read_content(content.encode("gbk"))


@pytest.mark.parametrize(
    "rows", ["1.5,正常\n2,故障\n" * 50, "1.5,rock\n" * 5000 + "2,故障\n"], ids=["repeated", "late"]
)
def test_an_uncertain_encoding_is_reported_and_the_option_overrides_it(read_content, rows):
    content = f"x,state\n{rows}".encode("gbk")
    table = read_content(content)
    assert f"'{table.frame['state'].iloc[-1]}'" in table.notes[2] and "--encoding" in table.notes[2]
    assert read_content(content, encoding="gbk").frame["state"].iloc[-1] == "故障"


def test_an_explicit_encoding_is_used_and_a_decoding_error_names_the_line(read_content):
    content = "a,b\n1,уровень\n".encode("koi8-r")
    assert read_content(content, encoding="koi8-r").frame["b"][0] == "уровень"
    with pytest.raises(InputError, match=r"Line 2 of lab.csv is not utf-8.*--encoding"):
        read_content(content, encoding="utf-8")


def test_the_notes_describe_each_conversion(read_content):
    table = read_content("沉降观测\n测点;沉降\n;mm\nA;1,5\nB;缺测\n合计;1,5\n".encode("gbk"))
    assert table.notes == (
        "2 rows × 2 columns",
        "Text in GB18030, separated by semicolons",
        f"Decoded '测点', '沉降', '缺测'; if the letters are wrong, give --encoding, such as {ENCODING_EXAMPLES}",
        "The table starts in row 2; skipped '沉降观测'",
        "Row 3 holds units, not data: 'mm'",
        "Totals left out: row 6",
        "Decimal commas: '沉降'",
        "1 cell read as gaps: '缺测'",
    )
    assert table.units == {"沉降": "mm"}


def test_aligned_columns_keep_their_empty_cells_and_spaces(read_content):
    table = read_content(
        "Spring readings of the north field\n"
        "site name   time               level  rain\n"
        "North well  2020-01-01 10:00    1.5    0.2\n"
        "South well  2020-01-02 10:00           0.4\n"
        "东井        2020-01-03 10:00   11.25\n"
    )
    assert list(table.frame["site name"]) == ["North well", "South well", "东井"]
    np.testing.assert_array_equal(table.frame[["level", "rain"]], [[1.5, 0.2], [np.nan, 0.4], [11.25, np.nan]])
    assert table.frame["time"].dt.hour.tolist() == [10, 10, 10]


def test_a_cell_missing_between_single_spaces_is_rejected(read_content):
    with pytest.raises(InputError, match=r"Row 3 of lab.csv has fewer cells"):
        read_content("a b c\n1.5 2 3\n10 20.25\n100 2 3\n4 5 6\n")


def test_a_row_with_too_many_cells_is_rejected(read_content):
    with pytest.raises(InputError, match=r"Row 3 of lab.csv has more cells than the 3"):
        read_content(HEADER + "A,1.5,10\nB,2.25,1,200.5\nA,30,-3\n")


def test_a_short_row_gets_missing_values_and_a_note(read_content):
    table = read_content(HEADER + ROWS + "B,4\n")
    assert np.isnan(table.frame["load"][3])
    assert "row 5" in table.notes[-1]


def test_row_numbers_without_a_name_do_not_shift_the_columns(read_content):
    table = read_content('"a" "b"\n"1" 5.5 6\n"2" 7.5 8\n"3" 1 2\n')
    assert table.frame.to_dict("list") == {"column 1": [1, 2, 3], "a": [5.5, 7.5, 1], "b": [6, 8, 2]}


def test_quoted_cells_keep_delimiters_quotes_and_line_breaks(read_content):
    table = read_content('x,"long\nname"\n1,"a, ""b""\nc"\n2,5" pipe\n')
    assert table.frame.to_dict("list") == {"x": [1, 2], "long name": ['a, "b"\nc', '5" pipe']}


@pytest.mark.parametrize("preceding_row_count", [1, 500])
def test_an_unclosed_quote_is_rejected(read_content, preceding_row_count):
    with pytest.raises(InputError, match=rf"Line {preceding_row_count + 2} of lab.csv opens a quote"):
        read_content("x,kind\n" + "1,a\n" * preceding_row_count + '2,"b\n' + "3,c\n" * 5)


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("water level\n1.5\n2.5\n", {}, {"water level": [1.5, 2.5]}),
        ("level\n1,5\n2,5\n", {"delimiter": ";"}, {"level": [1.5, 2.5]}),
        ("a:b\n1:2\n", {"delimiter": ":"}, {"a": [1], "b": [2]}),
        ("a,b\n1.5,x\n", {}, {"a": [1.5], "b": ["x"]}),
    ],
)
def test_the_smallest_tables_are_read(read_content, content, options, expected):
    assert read_content(content, **options).frame.to_dict("list") == expected


def test_one_column_of_decimal_commas_is_not_split(read_content):
    with pytest.raises(InputError, match="--delimiter"):
        read_content("level\n1,5\n2,5\n3,25\n")


def test_five_hundred_columns_are_read(read_content):
    values = np.random.default_rng(0).normal(size=(3, 500))
    lines = [[f"x{index}" for index in range(500)], *values.tolist()]
    np.testing.assert_array_equal(read_content("\n".join(",".join(map(str, line)) for line in lines)).frame, values)


@pytest.mark.parametrize(
    ("late_cell", "expected"), [("2.6", 2.6), ("n/a", np.nan), ("nan", np.nan), ('"1,234.5"', 1234.5)]
)
def test_a_cell_in_another_format_after_the_head_rows_is_parsed(read_content, late_cell, expected):
    frame = read_content("id,x\n" + "007,3\n" * 300 + f"008,{late_cell}\n", label_columns=["id"]).frame
    np.testing.assert_array_equal(frame["x"].iloc[-2:], [3, expected])
    assert frame["id"][0] == "007"
