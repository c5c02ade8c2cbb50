"""A column of a table as an array of numbers or category codes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from structsearch.array_types import FloatArray
from structsearch.data.timeseries.time_axis import to_days
from structsearch.errors import InputError
from structsearch.io import Table
from structsearch.io.label_matching import match_labels


def encode_categories(values: pd.Series, categories: Sequence[str]) -> FloatArray:
    """Return each label's index in `categories`; NaN for a missing value or an unknown label."""
    indices = match_labels(values, categories)
    return np.where(indices < 0, np.nan, indices)


def extract_numbers(table: Table, name: str) -> FloatArray:
    """Return the column `name` of `table`. Raise InputError if it holds anything but numbers and missing values."""
    values = table.frame[name]
    if values.dtype.kind != "f":
        if values.isna().all():
            return np.full(len(values), np.nan)
        raise InputError(f"Column '{name}' of {table.source} must hold numbers, but has '{values.dropna().iloc[0]}'.")
    return values.to_numpy()


def extract_days(table: Table, name: str) -> FloatArray:
    """Return the date column `name` of `table` as days since 1970-01-01; NaN for a missing date."""
    values = table.frame[name]
    if values.dtype.kind == "M":
        return to_days(values.to_numpy())
    if values.isna().all():
        return np.full(len(values), np.nan)
    raise InputError(
        f"Column '{name}' of {table.source} must hold dates such as 2021-03-31, but has '{values.dropna().iloc[0]}'."
    )


def replace_sentinels(values: FloatArray, sentinels: Sequence[float]) -> FloatArray:
    """Return `values` with NaN for each of the codes `sentinels`."""
    return np.where(np.isin(values, sentinels), np.nan, values) if sentinels else values
