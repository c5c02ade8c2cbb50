"""The time axis as floats (days since 1970 for dates): conversion, step estimation, extension and formatting."""

import numpy as np
import pandas as pd

from structsearch.array_types import FloatArray
from structsearch.errors import InputError
from structsearch.io import Table
from structsearch.io.dates.numeric import parse_digits

MICROSECONDS_PER_DAY = 86_400e6
MILLISECONDS_PER_DAY = 86_400_000
DAYS_PER_YEAR = 365.2425
DAYS_PER_MONTH = DAYS_PER_YEAR / 12
MAX_YEAR = 9999
MIN_FIXED_STEP_FRACTION = 0.9  # of the intervals: if so many are equal or whole weeks, the step is not a month
MONTH_TOLERANCE_DAYS = 2
MIN_BUSINESS_DAY_COUNT = 15
CALENDAR_WINDOW_ROWS = 30  # the latest rows, from which the calendar of future times is inferred
MAX_DURATION_COUNT = 2000  # of a unit, in a formatted duration
_DAYS_PER_UNIT = {
    "year": DAYS_PER_YEAR,
    "month": DAYS_PER_MONTH,
    "day": 1.0,
    "hour": 1 / 24,
    "minute": 1 / 1440,
    "second": 1 / 86400,
}


def is_date_column(table: Table, name: str) -> bool:
    """Whether the time column `name` holds dates rather than numbers. Raise InputError if it holds neither."""
    table.require_columns([name])
    column = table.frame[name]
    if column.dtype.kind not in "Mf" and column.notna().any():
        raise InputError(
            f"The time column '{name}' of {table.source} must hold dates or numbers, but has "
            f"'{column.dropna().iloc[0]}'. Give its format with --date-format, as in '%d.%m.%Y %H:%M'."
        )
    return column.dtype.kind == "M" or (column.dtype.kind == "f" and parse_digits(column.to_numpy()) is not None)


def to_days(instants: np.ndarray) -> FloatArray:
    """Convert datetime64 values to days since 1970, and NaT to NaN."""
    microseconds = instants.astype("datetime64[us]").astype(np.int64)
    return np.where(np.isnat(instants), np.nan, microseconds / MICROSECONDS_PER_DAY)


def to_dates(times: FloatArray) -> pd.DatetimeIndex:
    """Convert days since 1970 to dates. Rounding to the millisecond removes the floating-point error."""
    return pd.DatetimeIndex(np.round(times * MICROSECONDS_PER_DAY / 1000).astype("datetime64[ms]")).as_unit("us")


def estimate_step(intervals: FloatArray, has_dates: bool) -> float:
    """Return the median of `intervals`. Months and years differ in length, so they count as their mean length."""
    step = float(np.sort(intervals)[(len(intervals) - 1) // 2])
    month_count = round(step / DAYS_PER_MONTH)
    if not has_dates:
        return float(f"{step:.9g}")
    is_fixed = max(np.mean(intervals == step), np.mean(intervals % 7 == 0)) >= MIN_FIXED_STEP_FRACTION
    monthly_step = month_count * DAYS_PER_MONTH
    if month_count and not is_fixed and np.median(np.abs(intervals - monthly_step)) < MONTH_TOLERANCE_DAYS:
        return monthly_step
    return max(round(step * MILLISECONDS_PER_DAY), 1) / MILLISECONDS_PER_DAY


def is_business_daily(times: FloatArray, step: float, has_dates: bool) -> bool:
    """Whether `times` are daily and include no Saturday or Sunday."""
    is_daily = has_dates and step == 1 and len(times) >= MIN_BUSINESS_DAY_COUNT
    return is_daily and bool((to_dates(times).day_of_week < 5).all())


def compute_future_times(times: FloatArray, step: float, step_count: int, has_dates: bool) -> FloatArray:
    """Return the `step_count` times after `times`.

    Monthly steps keep the day of the month or the month's end, and a business-daily series skips weekends.
    """
    step_numbers = np.arange(1, step_count + 1)
    if not has_dates:
        return times[-1] + step * step_numbers
    if (times[-1] + step * step_count) / DAYS_PER_YEAR > MAX_YEAR - 1970:
        raise InputError(
            f"{step_count:,} steps of {format_duration(step, has_dates)} go past the year {MAX_YEAR}. Give fewer "
            "--steps."
        )
    recent_times = times[-CALENDAR_WINDOW_ROWS:]
    recent_dates, months_per_step = to_dates(recent_times), round(step / DAYS_PER_MONTH)
    if abs(step / DAYS_PER_MONTH - months_per_step) < 1e-9 and step > 1:
        is_month_end = recent_dates[-3:].is_month_end.all()
        make_offset = pd.offsets.MonthEnd if is_month_end else lambda month_count: pd.DateOffset(months=month_count)
        dates = [recent_dates[-1] + make_offset(number * months_per_step) for number in step_numbers.tolist()]
        return to_days(pd.DatetimeIndex(dates).to_numpy())
    if is_business_daily(recent_times, step, has_dates):
        return to_days(pd.date_range(recent_dates[-1], periods=step_count + 1, freq="B")[1:].to_numpy())
    return to_days(to_dates(times[-1] + step * step_numbers).to_numpy())


def format_duration(span: float, has_dates: bool) -> str:
    """Return text such as "8 days", in the largest unit of which `span` is an integer multiple."""
    if not has_dates:
        return f"{span:.4g}"
    counts = [(unit, span / days) for unit, days in _DAYS_PER_UNIT.items() if span >= 0.999 * days]
    counts = counts or [("second", span * 86400)]
    integer_counts = (
        (unit, count) for unit, count in counts[:-1] if abs(count - round(count)) < 1e-6 and count < MAX_DURATION_COUNT
    )
    fallback = next((unit, count) for unit, count in counts if unit not in ("year", "month"))
    unit, count = next(integer_counts, fallback)
    return f"{count:.4g} {unit}{'' if round(count, 3) == 1 else 's'}"


def format_times(times: FloatArray, has_dates: bool) -> list[str]:
    """Return each time as text. Dates include the time of day only if one of them is not at midnight."""
    return to_dates(times).astype(str).tolist() if has_dates else [f"{time:.12g}" for time in times.tolist()]
