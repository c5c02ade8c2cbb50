"""Sentinel codes: numbers such as -9999 that denote a missing value.

A sentinel is isolated from the column's other values. The more a value resembles a conventional code, and the more
often it is repeated, the smaller the gap that is required. Zero is never a sentinel.
"""

import re
from collections.abc import Mapping

import numpy as np

from structsearch.array_types import FloatArray

_CONVENTIONAL_CODE = re.compile(
    r"-[19]|-?(99+(\.9+)?|99+[78]|999\.25|777+|888+(\.8+)?|[67]999|3276[78]|65535|214748364[78])|-?[\d.]+e\+[2-9]\d+"
)
CANDIDATES_PER_TAIL = 8
MIN_CONTINUOUS_VALUES = 12  # distinct values; fewer may be the levels of a design
TAIL_SPACINGS = 10


def is_conventional_code(value: float) -> bool:
    return bool(_CONVENTIONAL_CODE.fullmatch(f"{value:.12g}"))


def is_isolated(value: float, count: int, row_count: int, other_values: FloatArray) -> bool:
    """Whether `value`, which occurs `count` times, is a sentinel beside the sorted distinct values `other_values`."""
    trimmed_count = 1 + len(other_values) // 100 if len(other_values) >= 20 else 0  # the other values may include typos
    bulk = other_values[trimmed_count : len(other_values) - trimmed_count]
    span, distance = bulk[-1] - bulk[0], max(bulk[0] - value, value - bulk[-1])
    gap = np.abs(other_values - value).min()
    if distance <= 0 or not span:
        return False
    is_code, is_only_negative = is_conventional_code(value), value < 0 <= other_values[0]
    if len(other_values) < MIN_CONTINUOUS_VALUES:
        if is_only_negative and value <= -99:
            return is_code
        return is_code and distance > 5 * span and (is_only_negative or count < row_count / (len(other_values) + 2))
    if gap < 0.1 * distance:
        return is_code and distance > 5 * span
    if not is_code:
        is_round = value == float(f"{value:.3g}")
        return count >= 3 and (distance > span if is_only_negative else is_round and distance > 10 * span)
    if distance > (span if abs(value) > 9 else 3 * span):
        return True
    tail = other_values[: TAIL_SPACINGS + 1] if value < bulk[0] else other_values[-TAIL_SPACINGS - 1 :]
    has_evidence = count >= 3 or (is_only_negative and value <= -99)
    return bool(has_evidence and gap > np.ptp(tail) and (is_only_negative or gap > 0.25 * span))


def find_sentinels(values: FloatArray) -> tuple[float, ...]:
    """The sentinel codes among one column's `values`, in ascending order. NaN is ignored."""
    distinct_values, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    indices = np.arange(len(distinct_values))
    tail_indices = np.union1d(indices[:CANDIDATES_PER_TAIL], indices[-CANDIDATES_PER_TAIL:]).tolist()
    codes = [
        index
        for index in tail_indices
        if is_conventional_code(distinct_values.item(index)) and abs(distinct_values[index]) > 9
    ]
    sentinels = []
    for index in tail_indices:
        if distinct_values[index] and (counts[index] >= 3 or is_conventional_code(distinct_values.item(index))):
            other_values = np.delete(distinct_values, [index, *codes])
            if len(other_values) > 1 and is_isolated(
                distinct_values.item(index), counts.item(index), int(counts.sum()), other_values
            ):
                sentinels.append(float(distinct_values[index]))
    return tuple(sentinels)


def find_table_sentinels(columns: Mapping[str, FloatArray]) -> dict[str, tuple[float, ...]]:
    """The codes of each of `columns` that has any.

    A conventional code of one column also applies to each column in which it would be isolated, since the source of
    the table may write it there in later rows.
    """
    codes = {name: set(find_sentinels(values)) for name, values in columns.items()}
    shared_codes = {
        code
        for column_codes in codes.values()
        for code in column_codes
        if is_conventional_code(code) and abs(code) > 99
    }
    for name, values in columns.items() if shared_codes else ():
        other_values = np.setdiff1d(values[~np.isnan(values)], list(codes[name]))
        if len(other_values) > 1:
            codes[name] |= {
                code for code in shared_codes if code not in other_values and is_isolated(code, 0, 1, other_values)
            }
    return {name: tuple(sorted(column_codes)) for name, column_codes in codes.items() if column_codes}
