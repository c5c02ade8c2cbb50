"""Parses dates that are written as text."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from structsearch.io.label_normalization import mask_texts, match_pattern

DATE_DTYPE = "datetime64[us]"
_MONTH_ABBREVIATIONS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# Regex fragments. The named groups y, q, m and d capture the year, quarter, month and day.
_MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    r"|nov(?:ember)?|dec(?:ember)?)\.?"
)
_WEEKDAY = r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? | ?\(?(?:星期|周)[一二三四五六日天]\)?"
_ZONE = r" ?(?P<meridiem_suffix>am|pm)? ?(?:utc|gmt)?(?P<zone>z|[-+]\d\d(?::?\d\d)?)?"
_TIME = (
    r"(?:(?:[t_ ]|,? +)(?P<meridiem_prefix>上午|下午)? ?(?P<hour>\d\d?)(?:[:时点](?:(?P<minute>\d\d?)分?)?"
    rf"(?::?(?P<second>\d\d?(?:\.\d+)?)秒?)?){_ZONE})?$"
)
_BASIC_TIME = rf"[t_ ](?P<meridiem_prefix>)(?P<hour>\d\d)(?P<minute>\d\d)?(?P<second>\d\d(?:\.\d+)?)?{_ZONE}$"
_DAY = r"(?P<d>\d\d?)(?P<ordinal>st|nd|rd|th)?"
_YEAR = r"(?P<y>\d{4}|\d\d)"
_FULL_YEAR = r"(?P<y>(?:19|20)\d\d)"
# Patterns whose result does not depend on --date-order.
UNAMBIGUOUS_PATTERNS = (
    *(
        date + _TIME
        for date in (
            r"(?P<y>\d{4})[-/._ ](?P<m>\d\d?)[-/._ ](?P<d>\d\d?)",
            rf"{_YEAR} ?年 ?(?P<m>\d\d?) ?月(?: ?(?P<d>\d\d?) ?[日号]?)?",
            rf"{_FULL_YEAR}[-/_ m](?P<m>\d\d?)",
            rf"(?P<m>\d\d?)[-/]{_FULL_YEAR}",
            rf"{_DAY}[-/. ]*(?P<m>{_MONTH})[-/, ]*{_YEAR}",
            rf"(?P<m>{_MONTH})[-/ ]?{_DAY}[-/, ]+{_YEAR}",
            rf"(?P<y>\d{{4}})[-/ ](?P<m>{_MONTH})(?:[-/ ]{_DAY})?",
            rf"(?P<m>{_MONTH})[-/, ]+(?P<y>\d{{4}})",
            rf"{_FULL_YEAR}(?P<m>\d\d)(?P<d>\d\d)",
            rf"{_FULL_YEAR}[-/ ]?q(?P<q>[1-4])",
            rf"q(?P<q>[1-4])[-/ ]?{_FULL_YEAR}",
        )
    ),
    rf"{_FULL_YEAR}-?(?P<m>\d\d)-?(?P<d>\d\d){_BASIC_TIME}",
)
PATTERNS_BY_ORDER = {
    "dmy": rf"(?P<d>\d\d?)[-/. ](?P<m>\d\d?)[-/. ]{_YEAR}{_TIME}",
    "mdy": rf"(?P<m>\d\d?)[-/. ](?P<d>\d\d?)[-/. ]{_YEAR}{_TIME}",
    "ymd": rf"(?P<y>\d\d)[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?){_TIME}",
}
# A fast prefilter: it matches the start of every date, and also some texts that are not dates.
DATE_PREFIX_PATTERN = (
    rf"(?i)^(?:[a-z]{{3,9}}\.?,? )?(?:\d{{1,4}}[-/.]\d\d?[-/.]\d|\d{{2,4}} ?年 ?\d|(?:19|20)\d\d[-/]\d\d?$"
    rf"|\d\d?[-/](?:19|20)\d\d$|\d{{1,4}}(?:st|nd|rd|th)?[-/. ]*{_MONTH}(?:[-/, ]*\d|$)"
    rf"|{_MONTH}[-/, ]*\d+[a-z]*[-/, ]+\d|{_MONTH}[-/, ]+\d{{4}})"
    r"|^(?:(?:19|20)\d{6}[t_ ]\d|\d\d? \d\d? (?:19|20)\d\d\b|(?:19|20)\d\d[_ m]\d\d?(?:$|[_ ]\d)"
    r"|(?:19|20)\d\d[-/ ]?q[1-4]$|q[1-4][-/ ]?(?:19|20)\d\d$)"
)
_UTC_OFFSET_PATTERN = r"(?i)(?::\d\d|[t_ ]\d{4,6})(?:[.,]\d+)? ?(?:[ap]m ?)?(?:utc|gmt)?(?P<zone>[-+]\d\d(?::?\d\d)?)$"


def try_cast_iso_dates(texts: pa.Array) -> np.ndarray | None:
    """Return the dates if every text is in ISO 8601 format without a zone, and None otherwise."""
    try:
        pc.cast(texts[:16], pa.timestamp("us"))
        return pc.cast(texts, pa.timestamp("us")).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def parse_dates_by_order(texts: pa.Array, order: str | None) -> dict[str, np.ndarray]:
    """Return the dates for each order of day, month and year that parses the most `texts`, with NaT for failures."""
    encoded = texts.dictionary_encode()
    distinct_texts = pc.replace_substring_regex(pc.utf8_lower(encoded.dictionary), _WEEKDAY, "")
    distinct_texts = pc.replace_substring_regex(distinct_texts, r"([日号])([\d上下])", r"\1 \2")
    unambiguous_dates = np.full(len(distinct_texts), "NaT", DATE_DTYPE)
    for pattern in UNAMBIGUOUS_PATTERNS:
        unambiguous_dates = _fill_from_pattern(unambiguous_dates, distinct_texts, pattern)
    orders = [order] if order else list(PATTERNS_BY_ORDER)
    # No locale puts the month first in dates that are separated by periods.
    if not order and match_pattern(distinct_texts, r"^\d\d?\.\d\d?\.\d{4}").sum() == np.isnat(unambiguous_dates).sum():
        orders = ["dmy"]
    dates_by_order = {
        name: _fill_from_pattern(unambiguous_dates, distinct_texts, PATTERNS_BY_ORDER[name]) for name in orders
    }
    min_failure_count = min(np.isnat(dates).sum() for dates in dates_by_order.values())
    codes = encoded.indices.fill_null(-1).to_numpy()
    missing_date = np.array(["NaT"], DATE_DTYPE)
    return {
        name: np.append(dates, missing_date)[codes]
        for name, dates in dates_by_order.items()
        if np.isnat(dates).sum() == min_failure_count
    }


def _fill_from_pattern(dates: np.ndarray, texts: pa.Array, pattern: str) -> np.ndarray:
    """Return `dates` with each NaT replaced by the date of its text, if that text matches `pattern`."""
    missing_indices = np.flatnonzero(np.isnat(dates))
    captures = pc.extract_regex(texts.take(missing_indices), f"^{pattern}")
    if captures.null_count == len(captures):
        return dates
    fields = dict(zip(captures.type.names, captures.drop_null().flatten(), strict=True))
    dates = dates.copy()
    dates[missing_indices[captures.is_valid().to_numpy(zero_copy_only=False)]] = _convert_fields_to_utc(fields)
    return dates


def _convert_fields_to_utc(fields: dict[str, pa.Array]) -> np.ndarray:
    year, hour = _parse_numeric_field(fields["y"]), _parse_numeric_field(fields["hour"])
    centuries = np.where(year < 69, 2000, 1900)
    full_years = year + centuries
    year = np.where(year < 100, full_years, year)
    month = 3 * _parse_numeric_field(fields["q"]) - 2 if "q" in fields else _parse_months(fields["m"])
    day = _parse_numeric_field(fields["d"], default=1) if "d" in fields else np.ones(len(year))
    is_am = match_pattern(fields["meridiem_suffix"], "am") | match_pattern(fields["meridiem_prefix"], "上午")
    is_pm = match_pattern(fields["meridiem_suffix"], "pm") | match_pattern(fields["meridiem_prefix"], "下午")
    hour = np.where(is_am | is_pm, hour % 12 + 12 * is_pm, hour)
    local_times = assemble_dates(
        year, month, day, hour, _parse_numeric_field(fields["minute"]), _parse_numeric_field(fields["second"])
    )
    return local_times - _parse_zones(fields["zone"])


def _parse_months(texts: pa.Array) -> np.ndarray:
    month_from_name = (
        pc.index_in(pc.utf8_slice_codeunits(texts, 0, 3), pa.array(_MONTH_ABBREVIATIONS)).fill_null(-1).to_numpy() + 1
    )
    return month_from_name + _parse_numeric_field(mask_texts(texts, month_from_name > 0))


def _parse_zones(texts: pa.Array) -> np.ndarray:
    zones = texts.fill_null("").dictionary_encode()
    offsets = np.array([_parse_offset_minutes(zone) for zone in zones.dictionary.to_pylist()], "timedelta64[m]")
    return offsets[zones.indices.to_numpy()]


def parse_utc_offsets(texts: pa.Array) -> np.ndarray:
    """Return the UTC offset at the end of each text as timedelta64, or zero where there is none."""
    return _parse_zones(pc.extract_regex(texts, _UTC_OFFSET_PATTERN).flatten()[0])


def _parse_numeric_field(texts: pa.Array, default: int = 0) -> np.ndarray:
    return pc.cast(mask_texts(texts, pc.equal(texts, "")), pa.float64()).fill_null(default).to_numpy()


def _parse_offset_minutes(zone: str) -> int:
    if not zone.startswith(("+", "-")):
        return 0
    return int(zone[0] + "1") * (60 * int(zone[1:3]) + int(zone[3:].lstrip(":") or 0))


def assemble_dates(
    year: np.ndarray, month: np.ndarray, day: np.ndarray, hour: np.ndarray, minute: np.ndarray, second: np.ndarray
) -> np.ndarray:
    """Build dates from their fields, with NaT for invalid combinations. 24:00 is the end of its day."""
    months = ((year - 1970) * 12 + month - 1).astype(np.int64).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype(np.int64).astype("timedelta64[D]")
    seconds = hour * 3600 + minute * 60 + second
    is_valid = (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months) & (year >= 1600) & (year < 2300)
    is_valid &= (seconds <= 86_400) & (minute < 60) & (second < 61)
    instants = days.astype(DATE_DTYPE) + np.rint(seconds * 1e6).astype(np.int64).astype("timedelta64[us]")
    return np.where(is_valid, instants, np.array("NaT", DATE_DTYPE))
