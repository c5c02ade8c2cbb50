"""Writes new dates in the format of a column's existing cells.

Each format that the reader accepts gives a candidate formatter. The one that reproduces the most cells is used.
"""

import calendar
import datetime
import re
from collections.abc import Callable, Collection, Iterator
from functools import partial

import numpy as np
import pandas as pd

from structsearch.io.dates.notation import DateNotation
from structsearch.io.dates.numeric import DIGIT_FORMATS, EPOCH_COUNTS
from structsearch.io.dates.parsing import PATTERNS_BY_ORDER, UNAMBIGUOUS_PATTERNS

type Formatter = Callable[[pd.Timestamp], str]

SAMPLE_SIZE = 100
# The fields that have no leading zero, the most common convention first.
_UNPADDED_FIELDS = ((), ("d", "m", "hour"), ("d", "m"), ("hour",), ("d",), ("d", "hour"), ("m",))
_WEEKDAY_PREFIX_PATTERN = r"(?:(?P<weekday>(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*)\.?,? )?"


def format_dates_like(
    new_instants: np.ndarray, cells: pd.Series, instants: np.ndarray, notation: DateNotation
) -> pd.Index | list[str]:
    """Return the UTC `new_instants` in the type and format of `cells`, which were parsed as the UTC `instants`."""
    if isinstance(cells.dtype, pd.PeriodDtype):
        return pd.DatetimeIndex(new_instants).to_period(cells.dtype.freq)
    timestamps, last_cell = notation.localize(new_instants), cells.iloc[-1]
    if isinstance(last_cell, datetime.date):
        return timestamps if isinstance(last_cell, datetime.datetime) else pd.Index(pd.DatetimeIndex(timestamps).date)
    indices = np.unique(np.linspace(0, len(cells) - 1, SAMPLE_SIZE).astype(int))
    examples, example_times = cells.iloc[indices].tolist(), notation.localize(instants[indices]).tolist()
    is_text = isinstance(last_cell, str)

    def count_matches(formatter: Formatter) -> int:
        texts = zip(map(formatter, example_times), examples, strict=True)
        return sum(text == str(cell).strip() or _is_same_number(text, cell) for text, cell in texts)

    longest_example = max((str(cell).strip() for cell in reversed(examples)), key=len)
    formatter = max(_build_formatters(longest_example, notation.date_format), key=count_matches)
    if not count_matches(formatter):
        return timestamps.astype(str).tolist()
    texts = [formatter(timestamp) for timestamp in timestamps]
    return texts if is_text else pd.Index(pd.to_numeric(texts))


def _is_same_number(text: str, cell: object) -> bool:
    return not isinstance(cell, str) and bool(re.fullmatch(r"\d+(\.\d+)?", text)) and float(text) == cell


def _build_formatters(example: str, date_format: str | None) -> Iterator[Formatter]:
    for pattern in (*UNAMBIGUOUS_PATTERNS, *PATTERNS_BY_ORDER.values()):
        if match := re.match(_WEEKDAY_PREFIX_PATTERN + pattern, example, re.IGNORECASE):
            yield from (partial(_substitute_fields, match, unpadded) for unpadded in _UNPADDED_FIELDS)
    for strftime_format in filter(None, (date_format, *DIGIT_FORMATS.values(), "%Y.%m")):
        yield partial(pd.Timestamp.strftime, format=strftime_format)
    yield lambda timestamp: f"{timestamp.year}.{timestamp.month}"
    for _, _, _, epoch, milliseconds in EPOCH_COUNTS:
        yield partial(_format_epoch_count, pd.Timestamp(epoch), milliseconds)


def _format_epoch_count(epoch: pd.Timestamp, unit_milliseconds: int, timestamp: pd.Timestamp) -> str:
    return f"{(timestamp.tz_localize(None) - epoch) / pd.Timedelta(milliseconds=unit_milliseconds):.15g}"


def _substitute_fields(match: re.Match[str], unpadded_fields: Collection[str], timestamp: pd.Timestamp) -> str:
    """Return the matched cell, with each named group replaced by that field of `timestamp`."""
    text = match.string
    fields = {name: value for name, value in match.groupdict().items() if value}
    is_twelve_hour = "meridiem_suffix" in fields or "meridiem_prefix" in fields
    for name in sorted(fields, key=match.start, reverse=True):
        field = _format_field(name, fields[name], timestamp, is_twelve_hour)
        field = field.removeprefix("0") if name in unpadded_fields else field
        text = text[: match.start(name)] + field + text[match.end(name) :]
    return text


def _format_field(name: str, example: str, timestamp: pd.Timestamp, is_twelve_hour: bool) -> str:
    match name:
        case "y":
            return str(timestamp.year)[-len(example) :]
        case "q":
            return str(timestamp.quarter)
        case "m":
            return f"{timestamp.month:02}" if example.isdigit() else _format_name(timestamp.month_name(), example)
        case "d":
            return f"{timestamp.day:02}"
        case "ordinal":
            return {1: "st", 2: "nd", 3: "rd", 21: "st", 22: "nd", 23: "rd", 31: "st"}.get(timestamp.day, "th")
        case "weekday":
            return _format_name(calendar.Day(timestamp.weekday()).name, example)
        case "hour":
            return f"{(timestamp.hour - 1) % 12 + 1 if is_twelve_hour else timestamp.hour:02}"
        case "minute":
            return f"{timestamp.minute:02}"
        case "second":
            return f"{timestamp.second:02}.{timestamp.microsecond:06}000"[: max(len(example), 2)]
        case "meridiem_prefix":
            return "下午" if timestamp.hour >= 12 else "上午"
        case "meridiem_suffix":
            return _format_name("pm" if timestamp.hour >= 12 else "am", example)
        case _:
            return _format_offset(timestamp, example)


def _format_name(name: str, example: str) -> str:
    """Return `name`, abbreviated and capitalized like `example`."""
    if example.endswith("."):
        return _format_name(name[:3], example[:-1]) + "."
    name = name if len(example) > 3 else name[:3]
    return name.upper() if example.isupper() else name.lower() if example.islower() else name.title()


def _format_offset(timestamp: pd.Timestamp, example: str) -> str:
    if not example.startswith(("+", "-")):
        return example
    offset = timestamp.strftime("%z") or "+0000"
    return f"{offset[:3]}:{offset[3:]}" if ":" in example else offset[: len(example)]
