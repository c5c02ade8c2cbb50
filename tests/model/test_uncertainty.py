"""Intervals, abnormal rows, ranges, drift and importance."""

import numpy as np
import pandas as pd
import pytest

import structsearch
from structsearch import InputError
from structsearch.model.intervals import Intervals, estimate_refit_error_ratio


def draw_heteroscedastic_table(row_count, seed):
    rng = np.random.default_rng(seed)
    a, b = rng.uniform(0, 1, (2, row_count))
    kind = rng.choice(["clay", "sand"], row_count)
    y = np.sin(4 * b) + (kind == "sand") + (0.05 + 0.4 * a) * rng.normal(size=row_count)
    return pd.DataFrame({"a": a, "b": b, "kind": kind, "y": y})


@pytest.fixture(scope="module")
def study():
    return structsearch.search(draw_heteroscedastic_table(1200, 0), target="y", trials=4, strategy="formulas", jobs=1)


@pytest.mark.parametrize("level", [0.5, 0.9, 0.99])
def test_intervals_have_their_nominal_coverage_on_new_rows(study, level):
    abnormal = study.best.predictions(draw_heteroscedastic_table(4000, 1), interval=level).y_abnormal
    assert 1 - abnormal.mean() == pytest.approx(level, abs=0.1 * np.sqrt(level * (1 - level)))


def test_intervals_are_wider_where_the_noise_is_larger(study):
    predictions = study.compact.predictions(draw_heteroscedastic_table(4000, 1), interval=0.9)
    low_noise, high_noise = predictions[predictions.a < 0.25], predictions[predictions.a > 0.75]
    assert (high_noise.y_upper - high_noise.y_lower).mean() > 2.5 * (low_noise.y_upper - low_noise.y_lower).mean()
    assert all(0.04 < part.y_abnormal.mean() < 0.16 for part in (low_noise, high_noise))


@pytest.mark.parametrize("is_informative", [True, False])
def test_an_often_missing_input_gets_the_width_that_its_rows_need(is_informative):
    rng = np.random.default_rng(0)
    frame, is_missing = pd.DataFrame(rng.normal(size=(2500, 2)), columns=["a", "b"]), rng.random(2500) < 0.4
    frame["y"] = frame.a + (3 * is_missing if is_informative else frame.b) + rng.normal(0, 0.2, 2500)
    frame.loc[is_missing, "b"] = np.nan
    model = structsearch.search(frame[:500], target="y", trials=1, jobs=1).best
    rows = model.predictions(frame[500:][is_missing[500:]], interval=0.9)
    assert rows.y_abnormal.mean() == pytest.approx(0.1, abs=0.05)
    assert (rows.y_upper - rows.y_lower).mean() == pytest.approx(3.29 * (0.2 if is_informative else 1.02), rel=0.2)


def test_intervals_from_few_rows_cover_on_average():
    rng, covered = np.random.default_rng(0), []
    for _ in range(60):
        x, residuals = rng.normal(size=(530, 3)), rng.standard_t(4, (530, 1))
        intervals = Intervals.fit(x[:30], [0, 1, 2], [0, 0, 0], x[:30, :1], residuals[:30], np.arange(30))
        covered.append(np.mean(np.abs(residuals[30:]) <= intervals.compute_half_widths(x[30:], x[30:, :1], 0.9)))
    assert 0.87 < np.mean(covered) < 0.94


def test_intervals_narrow_with_a_refit_only_as_far_as_it_improves_on_new_rows():
    residuals = np.random.default_rng(0).normal(size=(1000, 1))
    assert estimate_refit_error_ratio(residuals, 0.4 * residuals, train_ratio=1.0) == pytest.approx(0.4)
    assert 0.9 < estimate_refit_error_ratio(residuals, 0.4 * residuals, train_ratio=0.4) < 1
    assert (
        estimate_refit_error_ratio(np.vstack([residuals, [[500.0]]]), np.vstack([residuals, [[1.0]]]), train_ratio=1.0)
        > 0.95
    )


def test_only_an_observation_outside_its_interval_is_abnormal(study):
    rows = pd.DataFrame({"a": 0.5, "b": 0.0, "kind": "clay", "y": [0.0, 5.0, np.nan]})
    assert study.best.predictions(rows, interval=0.9).y_abnormal.tolist() == [False, True, pd.NA]
    assert "y_abnormal" not in study.best.predictions(rows.drop(columns="y"), interval=0.9)


@pytest.mark.parametrize("level", [0, 1, 90, float("nan")])
def test_a_level_outside_the_unit_interval_is_rejected(study, level):
    with pytest.raises(InputError, match="`interval`"):
        study.best.predictions(draw_heteroscedastic_table(3, 1), interval=level)


def test_outside_range_names_the_inputs_that_training_did_not_reach(study):
    rows = {"a": [0.5, 2, 2, np.nan], "b": [0.5, 0.5, -1, 0.5], "kind": ["clay", "sand", "peat", None]}
    predictions = study.best.predictions(rows)
    assert predictions.outside_range.tolist() == ["", "a", "a, b, kind", ""]
    assert np.isfinite(predictions.y_predicted).all()


def test_predict_records_agrees_with_predictions(study):
    rows = [{"a": 2, "b": 0.1, "kind": "clay", "y": 9.0}, {"a": 0.5, "b": 0.2, "kind": "sand", "y": None}]
    table = study.best.predictions(rows, interval=0.8)
    expected = table.astype(object).where(table.notna(), None).to_dict("records")
    assert study.best.predict_records(rows, 0.8) == expected


def test_rows_like_the_training_rows_give_no_warning(study):
    for seed in range(20):
        assert study.best.predictions(draw_heteroscedastic_table(10 + 5 * seed, seed + 1)).attrs["warnings"] == []


@pytest.mark.parametrize(
    ("column", "scale", "shift", "message"),
    [
        ("a", 1, 0.5, "'a' has the mean"),
        ("a", 4, -1.5, "'a' has the standard deviation"),
        ("y", 1, -1, "below the prediction"),
    ],
)
def test_drift_is_reported_by_column(study, column, scale, shift, message):
    rows = draw_heteroscedastic_table(200, 2)
    rows[column] = scale * rows[column] + shift
    assert message in " ".join(study.best.predictions(rows).attrs["warnings"])


def test_the_parts_of_a_random_split_are_consistent(study):
    consistency = study.summary()["consistency"]
    assert all(0 < consistency[role][kind] < 0.15 for role in ("check", "forecast") for kind in ("mean", "variance"))


def test_a_high_misclassification_rate_is_reported_as_drift():
    rows = draw_heteroscedastic_table(400, 3).assign(y=lambda frame: np.where(frame.b > 0.5, "high", "low"))
    model = structsearch.search(rows, target="y", trials=1, jobs=1).best
    assert model.predictions(rows).attrs["warnings"] == []
    assert "misclassified" in model.predictions(rows.assign(y="low")).attrs["warnings"][0]
    with pytest.raises(InputError, match="probabilities"):
        model.predictions(rows, interval=0.9)


@pytest.mark.parametrize("unit", [1, 1000])
def test_importance_is_in_the_true_order_for_every_kind_of_network_in_any_unit(unit):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(300, 3)), columns=["c", "b", "a"])
    rows = rows.assign(y=5 * rows.a - 2 * rows.b + 0.3 * rng.normal(size=300), b=unit * rows.b)
    strategies = ["starters", "cascade", "formulas", "sparse", "committee"]
    study = structsearch.search(rows, target="y", trials=12, strategy=strategies, jobs=1)
    models = [study.model(int(trial["number"])) for trial in study.trial_records() if trial["state"] == "complete"]
    assert len({model.structure for model in models}) > 4
    for importances in (study.summary()["importance"], *(model.importance(rows) for model in models)):
        assert list(importances) == ["a", "b", "c"]
    assert study.summary()["importance"]["a"] == pytest.approx(5 / 7, abs=0.05)
