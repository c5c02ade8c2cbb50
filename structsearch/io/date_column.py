"""Parses a column as dates, or reports the first cell that is not a valid date."""

import numpy as np
import pandas as pd
import pyarrow as pa

from structsearch.io.cell_types import is_not_null, normalize_texts, sample_evenly, split_by_storage_type
from structsearch.io.dates import parsing
from structsearch.io.dates.explicit_format import format_as_digits, parse_with_format
from structsearch.io.dates.notation import DateNotation
from structsearch.io.dates.numeric import parse_numeric_dates
from structsearch.io.label_normalization import match_pattern
from structsearch.io.parse_result import LABEL_COLUMN_HINT, CellParseError, ParsedColumn

_UTC_OFFSET_NOTE = "Times with UTC offsets"
# A year, a month's name or a time of day, beside at least one more number.
_DATE_FRAGMENT_PATTERN = (
    r"(?i)(?:^|\D)(?:19|20)\d\d\D{1,4}\d|\d\D{1,20}(?:19|20)\d\d(?:$|\D)|\d\D{1,3}\d\d?:\d\d"
    r"|^\pL{3,10}\.?[-/ ](?:19|20)\d\d$|^(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-/ ']*\d\d$"
    r"|^\d\d?[-/ ]?(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*$"
)
_MIN_DATE_LIKE_FRACTION = 0.5
_MIN_FRAGMENT_FRACTION = 0.9
_MAX_FORMAT_MISMATCH_FRACTION = 0.5
_ORDER_NAMES = {"dmy": "day/month/year", "mdy": "month/day/year", "ymd": "year/month/day"}


def parse_date_column(
    texts: pa.Array, stored_numbers: np.ndarray | None, date_order: str | None
) -> ParsedColumn | None:
    """Parse `texts` as dates, or return None if it is not a date column. Raise CellParseError for an invalid cell."""
    if match_pattern(sample_evenly(texts.drop_null()), parsing.DATE_PREFIX_PATTERN).mean() < _MIN_DATE_LIKE_FRACTION:
        return None
    if stored_numbers is None and (instants := parsing.try_cast_iso_dates(texts)) is not None:
        return ParsedColumn(instants)
    dates_by_order = parsing.parse_dates_by_order(texts, date_order)
    order, instants = next(iter(dates_by_order.items()))
    is_present = is_not_null(texts) if stored_numbers is None else is_not_null(texts) | ~np.isnan(stored_numbers)
    is_invalid = is_present & np.isnat(instants)
    if is_invalid.sum() > is_present.sum() / 2 and (stored_numbers is not None or not date_order):
        return None
    depends_on_order = len(dates_by_order) == 1 and match_pattern(texts, r"^\d\d?[-/. ]\d\d?[-/. ]").any()
    if is_invalid.any():
        order_clause = f" in the order {order}" if depends_on_order else ""
        order_hint = ", or give the order with --date-order" if depends_on_order else ""
        raise CellParseError(
            is_invalid,
            f"is not a date{order_clause}, in a column of dates. Write a date in the cell, such as 2020-03-04"
            f"{order_hint}, or the format with --date-format. {LABEL_COLUMN_HINT}",
        )
    _check_unambiguous_order(dates_by_order, is_present)
    notes = (f"Dates read as {_ORDER_NAMES[order]}",) if depends_on_order else ()
    return _build_parsed_column(instants, DateNotation.from_offsets(instants, parsing.parse_utc_offsets(texts)), notes)


def read_declared_dates(column: pd.Series, date_format: str | None) -> ParsedColumn | None:
    """Parse a column that has a date dtype or whose cells match `date_format`. Return None for any other column."""
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind == "M":
        index = pd.DatetimeIndex(column)
        instants = (index if index.tz is None else index.tz_convert(None)).to_numpy().astype(parsing.DATE_DTYPE)
        return _build_parsed_column(instants, DateNotation(time_zone=index.tz))
    return None if date_format is None else _read_formatted_dates(column, date_format)


def _read_formatted_dates(column: pd.Series, date_format: str) -> ParsedColumn | None:
    stored_numbers, texts = split_by_storage_type(column)
    if texts is None:
        assert stored_numbers is not None
        texts = format_as_digits(stored_numbers, date_format)
    elif stored_numbers is not None:
        return None
    texts = normalize_texts(texts)[0]
    sample = sample_evenly(texts.drop_null())
    # A measurement can match a format of digits by chance, so a column of numbers must match in every cell.
    is_numeric = match_pattern(sample, r"^[-+]?[\d.]+$").all()
    max_mismatch_fraction = 0 if is_numeric else _MAX_FORMAT_MISMATCH_FRACTION
    if not len(sample) or np.isnat(parse_with_format(sample, date_format)).mean() > max_mismatch_fraction:
        return None
    instants = parse_with_format(texts, date_format)
    if (is_invalid := is_not_null(texts) & np.isnat(instants)).any():
        raise CellParseError(is_invalid, f"does not match --date-format '{date_format}'. {LABEL_COLUMN_HINT}")
    offsets = parsing.parse_utc_offsets(texts) if "%z" in date_format else np.zeros(len(texts), "timedelta64[m]")
    notation = DateNotation.from_offsets(instants, offsets, date_format)
    return _build_parsed_column(instants, notation, (f"Dates read as {date_format}",))


def read_numeric_dates(name: str, values: np.ndarray) -> ParsedColumn | None:
    """Read the numbers `values` as dates, if they encode dates."""
    parsed = parse_numeric_dates(name, values)
    return None if parsed is None else ParsedColumn(parsed.dates, (f"Dates written as {parsed.format_description}",))


def describe_unparsed_dates(labels: pa.Array) -> list[str]:
    """Return a note if `labels` resemble dates in an unsupported format, and [] otherwise."""
    sample = sample_evenly(labels.drop_null())
    if not len(sample) or match_pattern(sample, _DATE_FRAGMENT_PATTERN).mean() < _MIN_FRAGMENT_FRACTION:
        return []
    return ["Read as labels, since the format is no known date format (if these are dates, give --date-format)"]


def _build_parsed_column(instants: np.ndarray, notation: DateNotation, notes: tuple[str, ...] = ()) -> ParsedColumn:
    return ParsedColumn(instants, (*notes, _UTC_OFFSET_NOTE) if notation.has_offsets else notes, date_notation=notation)


def _check_unambiguous_order(dates_by_order: dict[str, np.ndarray], is_present: np.ndarray) -> None:
    (_, instants), *alternatives = dates_by_order.items()
    for _, alternative in alternatives:
        if (is_ambiguous := is_present & (alternative != instants)).any():
            first_date, second_date = (
                str(candidate[np.argmax(is_ambiguous)])[:10] for candidate in (instants, alternative)
            )
            choices = " or ".join(f"--date-order {order}" for order in dates_by_order)
            raise CellParseError(
                is_ambiguous,
                f"is an ambiguous date: {first_date} or {second_date}, and no other row determines the order of "
                f"day and month. Give {choices}.",
            )
