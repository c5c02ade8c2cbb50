"""Parses dates in a strftime format that the user gives with --date-format."""

import datetime
import re

import numpy as np
import pandas as pd
import pyarrow as pa

from structsearch.errors import InputError
from structsearch.io.dates.parsing import DATE_DTYPE

_EXAMPLE_DATE = datetime.datetime(2021, 12, 28, 23, 59, 58)


def parse_with_format(texts: pa.Array, date_format: str) -> np.ndarray:
    """Return `texts` as instants, in UTC if `date_format` has an offset, with NaT where a text does not match."""
    if not re.search("%[YyG]", date_format):
        raise InputError(
            f"--date-format '{date_format}' has no year. Use the codes of strftime: %Y for the year, %m for the month, "
            "%d for the day and %H:%M:%S for the time, as in '%d.%m.%Y %H:%M'."
        )
    encoded = texts.dictionary_encode()
    distinct_values, full_format = pd.Series(encoded.dictionary.to_pylist(), dtype=object), date_format
    if lacks_weekday(date_format):
        distinct_values, full_format = distinct_values + " 1", f"{date_format} %u"  # a week is dated by its Monday
    try:
        parsed = pd.to_datetime(distinct_values, format=full_format, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise InputError(f"--date-format '{date_format}' is not a valid strftime format: {error}") from None
    instants = parsed.where(parsed.dt.year.between(1600, 2299)).dt.tz_convert(None).to_numpy().astype(DATE_DTYPE)
    return np.append(instants, np.array("NaT", DATE_DTYPE))[encoded.indices.fill_null(-1).to_numpy()]


def lacks_weekday(date_format: str) -> bool:
    """Return whether `date_format` has a week number but no day, which strptime cannot resolve to a date."""
    return bool(re.search("%[VWU]", date_format) and not re.search("%[aAuwd]", date_format))


def format_as_digits(values: np.ndarray, date_format: str) -> pa.Array:
    """Return `values` as text with the leading and trailing zeros of `date_format`, and null for NaN."""
    example = _EXAMPLE_DATE.strftime(date_format)
    specification = f"0{len(example)}.{len(example.partition('.')[2])}f"
    indices, distinct_values = pd.factorize(values)
    texts = [format(value, specification) for value in distinct_values.tolist()]
    texts = [
        text if float(text) == value else repr(value)
        for text, value in zip(texts, distinct_values.tolist(), strict=True)
    ]
    return pa.array(texts, pa.large_string()).take(pa.array(indices, mask=indices < 0))
