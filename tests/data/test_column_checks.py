import numpy as np
import pandas as pd
import pytest

from structsearch.data.column_checks import find_exclusion_reason, is_target_leak

RNG = np.random.default_rng(0)
ROW_NUMBERS = np.arange(1.0, 61)
TARGET = RNG.normal(50, 15, 60)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("n", ROW_NUMBERS),
        ("run", ROW_NUMBERS[:13]),
        ("n", ROW_NUMBERS + 1000),
        ("n", np.delete(ROW_NUMBERS, [0, 7, 30])),
        ("column 1", RNG.permutation(ROW_NUMBERS) - 1),
        ("sample_id", np.append(ROW_NUMBERS * 37 + 1000, 1037)),
        ("Specimen", ROW_NUMBERS + 500),
        ("试件编号", ROW_NUMBERS + 500),
        ("name", [f"S-{number}" for number in range(60)]),
    ],
)
def test_an_id_is_excluded_unless_it_is_requested(name, values):
    assert find_exclusion_reason(name, pd.Series(values), is_requested=False).is_id
    assert find_exclusion_reason(name, pd.Series(values), is_requested=True) is None


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("price", ROW_NUMBERS * 37),
        ("plasticity index", TARGET),
        ("id", ROW_NUMBERS % 4),
    ],
)
def test_a_measurement_is_not_an_id(name, values):
    assert find_exclusion_reason(name, pd.Series(values), is_requested=False) is None


@pytest.mark.parametrize("copy", [TARGET, 32 - 1.8 * TARGET, TARGET.round(), np.exp(TARGET / 10)])
def test_the_target_in_other_units_is_a_leak(copy):
    assert is_target_leak(np.where(ROW_NUMBERS % 9, copy, np.nan), False, TARGET)


def test_classes_under_other_labels_are_a_leak():
    assert is_target_leak((ROW_NUMBERS + 1) % 3, True, ROW_NUMBERS % 3)
    assert not is_target_leak(ROW_NUMBERS // 21, True, ROW_NUMBERS % 3)


def test_a_strong_input_is_not_a_leak():
    assert not is_target_leak(TARGET + RNG.normal(0, 2, 60), False, TARGET)
