"""Detects numbers that encode dates: digits such as 202312 and 20231231, and counts of days or seconds."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from structsearch.io.dates.parsing import DATE_DTYPE, assemble_dates

_DATE_NAME_REGEX = re.compile(
    r"(?i:(?<![a-z])(?:date|datetime|timestamp|datum|fecha)(?![a-z]))|[a-z]Date\b"
    r"|日期|年月日|(?:^|观测|监测|测量|采样|采集|记录)时间$"
)
_TIME_NAME_REGEX = re.compile(r"(?i)(?<![a-z])(?:time|day|month|yearmonth|yyyymm(?:dd)?)(?![a-z])|时间|年月|月份")
DIGIT_FORMATS = {
    "yyyymm": "%Y%m",
    "yyyymmdd": "%Y%m%d",
    "yyyymmddhh": "%Y%m%d%H",
    "yyyymmddhhmm": "%Y%m%d%H%M",
    "yyyymmddhhmmss": "%Y%m%d%H%M%S",
}
# The description, the range (about 1950 or 1980 to 2100), the epoch, and the unit in milliseconds.
EPOCH_COUNTS = (
    ("spreadsheet day numbers", 18_000, 73_000, "1899-12-30", 86_400_000),
    ("seconds since 1970", 3e8, 4.1e9, "1970-01-01", 1000),
    ("milliseconds since 1970", 3e11, 4.1e12, "1970-01-01", 1),
)
MIN_DISTINCT_DATES = 13  # this many valid dates do not occur by chance, whatever the column's name
_MIN_MONTHLY_STEP_FRACTION = 0.8


class ParsedDates(NamedTuple):
    dates: np.ndarray
    format_description: str


def is_date_like_name(name: str) -> bool:
    """Return whether the column `name` suggests that its numbers encode dates."""
    return bool(_DATE_NAME_REGEX.search(name) or _TIME_NAME_REGEX.search(name))


def parse_numeric_dates(name: str, values: np.ndarray) -> ParsedDates | None:
    """Return the dates that `values` encode, if the column `name` or the count of valid dates indicates dates."""
    is_known = ~np.isnan(values)
    if not is_known.any():
        return None
    if not is_date_like_name(name) and not "1900" <= f"{values[is_known.argmax()]:.0f}"[:4] <= "2100":
        return None
    parsed = parse_digits(values)
    if not is_date_like_name(name):
        return parsed if parsed and len(np.unique(parsed.dates[is_known])) >= MIN_DISTINCT_DATES else None
    return parsed or (_parse_epoch_counts(values) if _DATE_NAME_REGEX.search(name) else None)


def parse_digits(values: np.ndarray) -> ParsedDates | None:
    """Return the dates if all `values` except NaN are valid in the format yyyy.mm or in one of DIGIT_FORMATS."""
    is_known = ~np.isnan(values)
    known_values, formats = values[is_known], list(DIGIT_FORMATS)
    if not len(known_values):
        return None
    if 1900 <= known_values.min() <= known_values.max() < 2101:
        known_values, formats = _convert_dotted_months(known_values), ["yyyy.mm"]
    for description in formats:
        digit_count = len(description.replace(".", ""))
        years = known_values // 10 ** (digit_count - 4)
        if years.min() >= 1900 and years.max() <= 2100 and not (known_values % 1).any():
            digits = known_values.astype(np.int64) * 10 ** (14 - digit_count) + (10**6 if digit_count == 6 else 0)
            parsed = assemble_dates(years, *(digits // 10**exponent % 100 for exponent in (8, 6, 4, 2, 0)))
            if np.isnat(parsed).any():
                return None
            dates = np.full(len(values), "NaT", DATE_DTYPE)
            dates[is_known] = parsed
            return ParsedDates(dates, description)
    return None


def _convert_dotted_months(values: np.ndarray) -> np.ndarray:
    """Convert numbers such as 2023.12 to yyyymm. Other numbers give an invalid month.

    Without leading zeros, January and October are both 2023.1, so the adjacent rows of the same year determine the
    month.
    """
    digits = np.round(values * 100, 6)
    years, hundredths = np.divmod(digits, 100)
    if hundredths.max() <= 12 or not np.isin(hundredths, [11, 12, *range(10, 100, 10)]).all():
        return digits
    months = pd.Series(np.where(hundredths > 12, hundredths / 10, hundredths)).mask(hundredths == 10)
    by_year = months.groupby(years)
    is_october = by_year.ffill().isin([8, 9, 11]) | by_year.bfill().isin([8, 9, 11])
    months = months.fillna(1 + 9 * is_october)
    steps = np.abs(np.diff(12 * years + months))
    is_monthly = months.max() > 10 and np.mean(steps[steps > 0] == 1) > _MIN_MONTHLY_STEP_FRACTION
    return 100 * years + months.to_numpy() if is_monthly else digits


def _parse_epoch_counts(values: np.ndarray) -> ParsedDates | None:
    for description, low, high, epoch, milliseconds in EPOCH_COUNTS:
        if low <= np.nanmin(values) and np.nanmax(values) <= high:
            elapsed = np.rint(values * milliseconds).astype("timedelta64[ms]")
            return ParsedDates(np.array(epoch, DATE_DTYPE) + elapsed, description)
    return None
