"""Every format, in its own runtime, agrees with `predict`."""

import re
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from structsearch.data.encoding import FEATURE_KINDS, ColumnStatistics
from structsearch.data.schema import Column, Schema
from structsearch.data.targets import Targets
from structsearch.export import FORMATS, export
from structsearch.export.formulas import ACTIVATION_FORMULAS, FEATURE_DESCRIPTIONS, FEATURE_FORMULAS
from structsearch.model.model import Model
from structsearch.network.activations import ACTIVATIONS
from tests.export.cases import (
    ExportCase,
    make_random_case,
    make_random_predictor,
    make_series_cases,
    make_table_case,
    make_table_cases,
)
from tests.export.runtimes import RUNTIMES, make_batch_runner, run_with_gcc


def measure_max_errors(cases, suffix, directory, precision="float64", runtime=None):
    """Return each case's maximum difference from `predict`, in units of the target's scale or in probability."""
    files = [(directory / f"{name}{suffix}", case) for name, case in cases.items()]
    for path, case in files:
        export(case.model, path, precision)
    max_errors = {}
    for (name, (model, frame)), (values, classes) in zip(
        cases.items(), (runtime or RUNTIMES[suffix])(files), strict=True
    ):
        expected = model.predict_proba(frame) if model.classes else model.predict(frame).reshape(len(frame), -1)
        scales = model.schema.targets.scales[: len(model.targets)] or 1.0
        max_errors[name] = np.max(np.abs(values.reshape(expected.shape) - expected) / scales)
        assert classes == (model.predict(frame).tolist() if model.classes else None), name
    return max_errors


def find_errors_above(tolerance, max_errors):
    return {name: error for name, error in max_errors.items() if not error < tolerance}


def test_every_activation_and_feature_has_a_formula():
    assert set(ACTIVATION_FORMULAS) == set(ACTIVATIONS)
    assert set(FEATURE_FORMULAS) == set(FEATURE_DESCRIPTIONS) == set(FEATURE_KINDS)


@pytest.mark.parametrize("suffix", [suffix for suffix in FORMATS if suffix != ".html"])  # see test_profiler.py
def test_every_kind_of_network_matches_predict(suffix, tmp_path):
    assert not find_errors_above(1e-9, measure_max_errors(make_table_cases(), suffix, tmp_path))


@pytest.mark.parametrize("suffix", [".json", ".py", ".c", ".m"])
def test_a_series_derives_its_features_from_preceding_rows(suffix, tmp_path):
    assert not find_errors_above(1e-9, measure_max_errors(make_series_cases(), suffix, tmp_path))


def test_c_handles_missing_values_under_fast_math(tmp_path):
    names = ("four_classes", "sentinels", "label_variants", "series_with_sentinels", "series_of_bounds_and_angles")
    cases = {name: case for name, case in (make_table_cases() | make_series_cases()).items() if name in names}
    runtime = make_batch_runner(partial(run_with_gcc, optimization="-Ofast"))
    assert not find_errors_above(1e-9, measure_max_errors(cases, ".c", tmp_path, runtime=runtime))


@settings(max_examples=8, derandomize=True, deadline=None, database=None)
@given(seed=st.integers(3, 2**32 - 1))
def test_random_networks_match_predict(seed, tmp_path_factory):
    directory, cases = tmp_path_factory.mktemp("random"), {"random": make_random_case(seed)}
    assert not find_errors_above(
        1e-9,
        {suffix: measure_max_errors(cases, suffix, directory)["random"] for suffix in (".onnx", ".py", ".c", ".txt")},
    )


def make_large_offset_case():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(1e7 - 20, 1e7 + 20, (200, 2)), columns=["east", "north"])
    targets = Targets(("height",), None, (1e6,), (2.0,))
    inputs = tuple(Column(name).with_statistics(frame[name].to_numpy()) for name in frame)
    column_statistics = [ColumnStatistics.from_values(frame[name].to_numpy()) for name in frame]
    return ExportCase(Model(Schema(inputs, targets), make_random_predictor(rng, column_statistics, targets)), frame)


@pytest.mark.parametrize("suffix", [".json", ".onnx", ".py", ".c", ".m", ".txt"])
def test_float32_error_is_small_for_large_offsets_and_is_reported(suffix, tmp_path):
    cases = {
        "large_offset": make_large_offset_case(),
        "mixed": make_table_case(*({"activation": name} for name in ACTIVATIONS), class_count=3),
    }
    max_errors = measure_max_errors(cases, suffix, tmp_path, "float32")
    assert not find_errors_above(2e-6, max_errors)
    note = export(cases["large_offset"].model, tmp_path / f"again{suffix}", "float32")[-1]
    reported_error = float(re.search(r"\((\S+) of its spread", note)[1])
    assert reported_error / 4 < max_errors["large_offset"] < 2 * reported_error
