import numpy as np

from structsearch.data.groups import assign_row_groups

RNG = np.random.default_rng(0)


def test_rows_with_the_same_inputs_share_a_group():
    x = RNG.normal(size=(30, 3))
    x[0, 1] = np.nan
    groups = assign_row_groups(np.vstack([x, x]), RNG.normal(size=(60, 1)), None)
    assert (groups[:30] == groups[30:]).all()
    assert len(set(groups)) == 30


def test_rows_that_repeat_by_chance_are_independent():
    values = RNG.integers(0, 2, (100, 3)).astype(float)
    assert len(set(assign_row_groups(values[:, :2], values[:, 2:], None))) == 100


def test_a_repeated_row_joins_the_named_groups_that_hold_it():
    x, named_groups = RNG.normal(size=(40, 3)), np.arange(40) // 4
    x[4] = x[0]
    groups = assign_row_groups(x, x[:, :1], named_groups)
    assert len(set(groups[:8])) == 1
    assert len(set(groups)) == 9
