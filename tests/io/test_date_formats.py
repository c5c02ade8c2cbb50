"""Date formats: each is read, and new dates are written in it."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from structsearch import InputError
from structsearch.io import ReadOptions, read_table
from structsearch.io.dates.notation import DateNotation
from structsearch.io.dates.writing import format_dates_like

MONTHS = pd.date_range("2021-03-01", periods=40, freq="MS")
QUARTERS = pd.date_range("2015-01-01", periods=40, freq="QS")
DAYS = pd.date_range("2021-08-03", periods=40, freq="5D")
MONDAYS = pd.date_range("2020-08-03", periods=40, freq="7D")
HOURS = pd.date_range("2021-12-13", periods=40, freq="1010min")
LOCAL_HOURS = pd.date_range("2023-10-28 20:00", periods=40, freq="h", tz="Europe/Berlin")


def format_times(times, template):
    return [template.format(t=time, hour12=(time.hour - 1) % 12 + 1) for time in times]


def get_utc_instants(times):
    return (times if times.tz is None else times.tz_convert(None)).as_unit("us").to_numpy()


def continue_column(table, times, known_count):
    instants, notation = get_utc_instants(times), table.date_notations.get("x", DateNotation())
    return list(
        format_dates_like(instants[known_count:], table.load_original_frame()["x"], instants[:known_count], notation)
    )


@pytest.mark.parametrize(
    ("times", "template", "date_format"),
    [
        *((MONTHS, f"{{t:{code}}}", None) for code in ("%Y%m", "%Y-%m", "%Y.%m", "%m/%Y", "%YM%m", "%b %Y", "%B %Y")),
        *((DAYS, f"{{t:{code}}}", None) for code in ("%Y%m%d", "%d.%m.%Y", "%m/%d/%y", "%Y %m %d", "%a, %d %b %Y")),
        *((HOURS, f"{{t:{code}}}", None) for code in ("%Y%m%dT%H%M%S", "%d %m %Y %H:%M", "%Y-%m-%dT%H:%M:%S.000Z")),
        *((LOCAL_HOURS, f"{{t:{code}}}", None) for code in ("%Y-%m-%dT%H:%M:%S%:z", "%Y%m%dT%H%M%z")),
        (MONTHS, "{t.year}.{t.month}", None),
        (MONTHS, "{t.year}年{t.month}月", None),
        (QUARTERS, "{t.year}Q{t.quarter}", None),
        (HOURS, "{t.month}/{t.day}/{t.year} {hour12}:{t:%M %p}", None),
        *((MONTHS, f"{{t:{code}}}", code) for code in ("%b-%y", "%m.%Y", "%m%Y")),
        *((DAYS, f"{{t:{code}}}", code) for code in ("%d%m%Y", "%Y%j", "%y%m%d")),
        (MONDAYS, "{t:%G-W%V}", "%G-W%V"),
        (LOCAL_HOURS, "{t:%d|%m|%Y %H:%M %z}", "%d|%m|%Y %H:%M %z"),
    ],
)
def test_dates_are_read_and_continued_in_their_format(read_column, times, template, date_format):
    cells = format_times(times, template)
    table = read_column(cells[:30], date_format=date_format)
    np.testing.assert_array_equal(table.frame["x"], get_utc_instants(times)[:30])
    assert table.frame["n"].dtype == float
    assert continue_column(table, times, 30) == cells[30:]


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.dates(pd.Timestamp("1901").date(), pd.Timestamp("2090").date()), st.sampled_from(["", "-", ".", "/"]))
def test_the_month_after_december_is_january(start, separator):
    times = pd.date_range(start, periods=30, freq="MS")
    cells = format_times(times, f"{{t:%Y{separator}%m}}")
    assert continue_column(read_table({"x": cells[:16]}), times, 16) == cells[16:]


def test_stored_numbers_are_read_with_the_zeros_that_the_format_implies():
    table = read_table({"x": [1.2020, 12.2020, 1.2021]}, ReadOptions(date_format="%m.%Y"))
    assert table.frame["x"].tolist() == pd.to_datetime(["2020-01", "2020-12", "2021-01"]).tolist()


@pytest.mark.parametrize("values", [1990 + np.arange(40) / 12, 1990 + np.arange(40) / 10, 202301.0 + np.arange(40)])
def test_decimal_years_and_counters_stay_numbers(values):
    assert read_table({"date": values.round(2)}).frame["date"].dtype == float


def test_utc_offsets_follow_a_summer_time_change(read_column):
    from_text = read_column([time.isoformat() for time in LOCAL_HOURS])
    for table in (from_text, read_table({"x": LOCAL_HOURS})):
        instants = table.frame["x"].to_numpy()
        local_times = instants + table.date_notations["x"].get_offsets(instants)
        np.testing.assert_array_equal(local_times, LOCAL_HOURS.tz_localize(None))


@pytest.mark.parametrize("template", ["{t:%G-W%V}", "{t:%b-%y}", "{t:%H:%M %d|%m|%Y}", "{t:%d} de {t:%B} de {t:%Y}"])
def test_an_unknown_date_format_is_reported(read_column, template):
    table = read_column(format_times(MONTHS, template))
    assert "--date-format" in " ".join([*table.notes, *table.column_errors.values()])


def test_a_cell_that_does_not_match_the_format_is_named(read_column):
    assert "row 4: 'soon'" in read_column(["Jan-20", "Feb-20", "soon"], date_format="%b-%y").column_errors["x"]


@pytest.mark.parametrize("date_format", ["dd.mm.yyyy", "%Y %Q", "%Y %Y"])
def test_an_invalid_format_is_rejected(read_column, date_format):
    with pytest.raises(InputError, match="--date-format"):
        read_column(["Jan-20"], date_format=date_format)
