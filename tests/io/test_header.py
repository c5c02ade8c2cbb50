import pytest

from structsearch.errors import InputError


@pytest.mark.parametrize(
    ("content", "expected_names", "expected_row_count"),
    [
        ("0,1,2\n0.5,0.1,0.7\n0.2,0.9,0.3\n", ["0", "1", "2"], 2),
        ("400,402,404,fat\n0.5,0.1,0.7,3\n0.2,0.9,0.3,4\n", ["400", "402", "404", "fat"], 2),
        ("id,400,402,404\na,0.5,0.1,0.7\nb,0.2,0.9,0.3\n", ["id", "400", "402", "404"], 2),
        ("mix,7d,28d\nA,20.5,31\nB,22,35.5\nC,19,30\n", ["mix", "7d", "28d"], 3),
        ("date,10m,20m\n2020-01-01,1.5,2\n2020-01-02,1.5,3\n", ["date", "10m", "20m"], 2),
        ("site,2019,2020\nA,20.5,31\nB,22,35.5\nC,19,30\n", ["site", "2019", "2020"], 3),
        ("0.5,0.1,a\n0.2,0.9,b\n", ["column 1", "column 2", "column 3"], 2),
        (",a,b\n0,1.5,2\n1,2.5,3\n", ["column 1", "a", "b"], 2),
        (",a\n0,1.5\n1,2.5\n", ["column 1", "a"], 2),
        ("a,a,a (2)\n1,2,3\n", ["a", "a (3)", "a (2)"], 1),
        ("Title\nm,s,kg\n1,2,3\n4,5,6\n", ["m", "s", "kg"], 2),
        ("Soils\ncolour,kind\nred,clay\ngrey,sand\n", ["colour", "kind"], 2),
        ("Soils, spring\n\ncolour,kind\n" + "red,clay\ngrey,sand\n" * 3, ["colour", "kind"], 6),
        ("colour,kind\n\n" + "red,clay\ngrey,sand\n" * 3, ["colour", "kind"], 6),
        ("Lab results of the spring\n\nx kind\n" + "1 a\n0 b\n" * 3, ["x", "kind"], 6),
        ("# a remark on the station\n" * 45 + "a;b\n" + "1;2\n" * 60, ["a", "b"], 60),
        ("Station,North\nElevation,120\n\nsite,level\n" + "A,1.5\n" * 6, ["site", "level"], 6),
        ("a,b,c\n1,,\n,,2\n1,2,3\n4,5,6\n", ["a", "b", "c"], 4),
        ("a,b\nn/a,n/a\n1,2\n3,4\n", ["a", "b"], 3),
        ("a,b\nND,ND\n1,2\n3,4\n", ["a", "b"], 3),
        ("id,x\ns1,broken\ns2,1.5\ns3,2.5\n", ["id", "x"], 3),
        ("测点,位移,,温度\n,水平,垂直,\nA,1,2,3\nB,4,5,6\n", ["测点", "水平", "垂直", "温度"], 2),
        ("id,left,,right,\n,x,y,x,y\nA,1,2,3,4\nB,5,6,7,8\n", ["id", "left x", "left y", "right x", "right y"], 2),
        ("id,level,note,more,other\nA,1.5,,,\nB,2.5,,,\nC,3,x,y,z\n", ["id", "level", "note", "more", "other"], 3),
    ],
)
def test_the_header_is_found_and_no_row_is_lost(read_content, content, expected_names, expected_row_count):
    frame = read_content(content).frame
    assert (list(frame.columns), len(frame)) == (expected_names, expected_row_count)


def test_an_explicit_header_row_overrides_detection(read_content):
    content = "TOA5,station,CR1000\ntime,volts,temp\nTS,Volts,Deg C\n,Smp,Avg\n2020-01-01,12.5,3\n2020-01-02,12,4\n"
    table = read_content(content, header_row=2)
    assert table.frame["volts"].tolist() == [12.5, 12]
    assert table.units["temp"] == "Deg C"


def test_header_row_zero_keeps_the_first_row_as_data(read_content):
    assert read_content("1,2,3\n5,1,4\n", header_row=0).frame["column 3"].tolist() == [3, 4]


def test_a_header_row_past_the_end_is_rejected(read_content):
    with pytest.raises(InputError, match="--header-row is 9"):
        read_content("a,b\n1,2\n", header_row=9)


def test_a_single_unit_under_the_header_is_not_a_category(read_content):
    table = read_content("site,settlement\n,(mm)\nA,1.5\nB,2.5\n")
    assert table.frame["settlement"].tolist() == [1.5, 2.5]
    assert table.units == {"settlement": "mm"}


@pytest.mark.parametrize(
    "rows", ["1,low\n2,high\n3,max\n", "1,mean\n2,max\n3,min\n", "1,part\n2,total\n3,total\n", "1,a\n2,b\n,c\n"]
)
def test_the_last_data_row_is_not_dropped_as_a_total_or_footnote(read_content, rows):
    assert len(read_content("x,kind\n" + rows).frame) == 3


def test_trailing_rows_with_only_a_date_are_kept(read_content):
    assert len(read_content("date,rain,head\n2020-01-01,1,2\n2020-01-02,,\n2020-01-03 10:00,,\n").frame) == 3
