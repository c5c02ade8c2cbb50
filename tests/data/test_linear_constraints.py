import numpy as np
import pytest

from structsearch.data.linear_constraints import find_linear_constraints


@pytest.mark.parametrize(("row_count", "column_count"), [(15, 2), (50, 10), (300, 3), (400, 60)])
def test_independent_inputs_have_no_linear_constraints(row_count, column_count):
    for seed in range(10):
        assert (
            find_linear_constraints(
                np.random.default_rng(seed).uniform(size=(row_count, column_count)), list(range(column_count))
            )
            == ()
        )


def test_the_parts_of_a_mixture_sum_to_a_constant_despite_missing_values_and_other_columns():
    rng = np.random.default_rng(0)
    parts = 100 * rng.dirichlet([1, 2, 3], 200)
    x = np.column_stack([parts, rng.normal(size=200), rng.integers(3, size=200), np.ones(200), np.full(200, np.nan)])
    x[:10, 3] = np.nan
    [(coefficients, low, high)] = find_linear_constraints(x, [0, 1, 2, 3, 5, 6])
    assert np.array(coefficients) / coefficients[0] == pytest.approx([1, 1, 1, 0, 0, 0, 0], abs=1e-9)
    assert (low / coefficients[0], high / coefficients[0]) == pytest.approx((100, 100))
