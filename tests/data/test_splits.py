import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from structsearch.data.dataset import Dataset
from structsearch.data.splits import make_cv_splits, make_folds, make_screening_split


def make_dataset(groups, y=None, is_ordered=False):
    row_count = len(groups)
    x = np.random.default_rng(0).standard_normal((row_count, 2))
    return Dataset(x, x[:, :1] if y is None else y, y is not None, np.asarray(groups), (), is_ordered=is_ordered)


@given(st.integers(8, 60), st.integers(1, 6), st.integers(0, 99))
def test_every_split_keeps_groups_whole_and_its_parts_disjoint(group_count, max_group_size, seed):
    rng = np.random.default_rng(seed)
    dataset = make_dataset(
        rng.permutation(np.repeat(np.arange(group_count), rng.integers(1, max_group_size + 1, group_count)))
    )
    for split in [make_screening_split(dataset, 10**6, rng), *make_cv_splits(dataset, 10, rng)]:
        assert sorted(np.append(split.training_indices, split.validation_indices)) == list(range(len(dataset)))
        assert not set(dataset.groups[split.training_indices]) & set(dataset.groups[split.validation_indices])


@given(st.integers(10, 200), st.integers(0, 99))
def test_folds_validate_each_row_once(row_count, seed):
    validation_parts = [
        split.validation_indices
        for split in make_folds(make_dataset(np.arange(row_count)), 5, np.random.default_rng(seed))
    ]
    assert sorted(np.concatenate(validation_parts)) == list(range(row_count))


def test_a_rare_class_is_spread_evenly_over_the_folds():
    dataset = make_dataset(np.arange(500), (np.arange(500) < 10)[:, None] * 1.0)
    assert [
        dataset.y[split.validation_indices].sum() for split in make_folds(dataset, 5, np.random.default_rng(0))
    ] == [2] * 5


def test_a_series_is_validated_only_on_rows_after_its_training_rows():
    dataset, rng = make_dataset(np.arange(300), is_ordered=True), np.random.default_rng(0)
    for split in [make_screening_split(dataset, 100, rng), *make_cv_splits(dataset, 10, rng)]:
        assert split.training_indices.max() < split.validation_indices.min()
