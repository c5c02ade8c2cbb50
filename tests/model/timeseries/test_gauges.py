"""Series of several gauges, the HST regression, and simulation."""

import numpy as np
import pandas as pd
import pytest

import structsearch
from structsearch.data.dataset import Dataset, compute_column_statistics
from structsearch.data.encoding import Encoding
from structsearch.data.timeseries.spec import DerivedFeature
from structsearch.fitting.timeseries.additive_regression import AdditiveRegression, AdditiveTerms
from structsearch.fitting.timeseries.simulation import Feedback, SimulationTrainer
from structsearch.model.gauge_network import restrict_to_series

TRAINING_WEEKS, WEEK_COUNT = 312, 416
NOISE = {"crest": 100.0, "toe": 0.01, "late": 1.0}
START_WEEKS = {"crest": 0, "toe": 0, "late": 250}


def compute_rmse(observed, predicted):
    return float(np.sqrt(np.nanmean((np.asarray(observed) - np.asarray(predicted)) ** 2)))


def make_wide_record():
    rng, weeks = np.random.default_rng(0), np.arange(WEEK_COUNT)
    level, season = rng.uniform(-1, 1, WEEK_COUNT), 2 * np.pi * weeks * 7 / 365.25
    frame = pd.DataFrame({"date": pd.date_range("2010-01-04", periods=WEEK_COUNT, freq="7D"), "level": level})
    signals = {
        "crest": 8 * level**3 + 4 * np.sin(season) + weeks / 30,
        "toe": 900 - 6 * level**2 - weeks / 40,
        "late": 6 * level,
    }
    for name, signal in signals.items():
        frame[name] = NOISE[name] * np.where(weeks >= START_WEEKS[name], signal + rng.normal(size=WEEK_COUNT), np.nan)
    return frame.assign(spare=np.where(weeks < 4, weeks + 0.5, np.nan))


def to_long_layout(frame):
    return frame.melt(["date", "level"], var_name="gauge", value_name="y").dropna().reset_index(drop=True)


@pytest.fixture(scope="module")
def long_study():
    training = to_long_layout(make_wide_record()[:TRAINING_WEEKS])
    return structsearch.search(training, target="y", time_column="date", trials=3, jobs=1)


@pytest.fixture(scope="module")
def wide_study():
    training = make_wide_record()[:TRAINING_WEEKS]
    return structsearch.search(training, target=[*NOISE, "spare"], time_column="date", trials=3, jobs=1)


@pytest.mark.parametrize("pick", ["best", "compact"])
@pytest.mark.parametrize("name", NOISE)
def test_each_gauge_has_its_own_accuracy_and_intervals_in_both_layouts(long_study, wide_study, pick, name):
    record = make_wide_record()
    wide = getattr(wide_study, pick).predictions(record, interval=0.9)[TRAINING_WEEKS:]
    long = getattr(long_study, pick).predictions(to_long_layout(record), interval=0.9)
    long = long[(long.gauge == name) & (long.date >= record.date[TRAINING_WEEKS])]
    for frame, target in ((wide, name), (long, "y")):
        assert compute_rmse(frame[target], frame[f"{target}_predicted"]) < 1.3 * NOISE[name]
        assert frame[f"{target}_abnormal"].mean() < 0.25
        assert (frame[f"{target}_upper"] - frame[f"{target}_lower"]).mean() < 1.6 * 3.29 * NOISE[name]


def test_scores_and_importance_of_the_long_layout_are_within_the_gauges(long_study):
    summary = long_study.summary()
    assert summary["series"]["persistence"]["r2"] < 0.1
    assert summary["best"]["test"]["r2"] == pytest.approx(summary["best"]["test"]["by_series"]["crest"]["r2"], abs=0.01)
    assert summary["importance"]["gauge"] == 0


def test_gauges_of_different_scales_imply_no_bound():
    record = make_wide_record()[:TRAINING_WEEKS][["date", "level", "crest", "toe"]]
    record = record.assign(crest=record.crest + 1e5, toe=record.toe - record.toe.min())
    study = structsearch.search(to_long_layout(record), target="y", time_column="date", trials=1, jobs=1)
    assert not study.best.schema.targets.bounds


@pytest.mark.parametrize(("step_week", "outage_weeks"), [(150, 0), (290, 0), (200, 50)])
def test_a_replaced_gauge_is_reported_and_keeps_its_accuracy_and_intervals(step_week, outage_weeks):
    record = make_wide_record()[["date", "level", "toe"]]
    record.loc[step_week - outage_weeks : step_week - 1, "toe"] = np.nan
    record.loc[step_week:, "toe"] -= 40 * NOISE["toe"]
    study = structsearch.search(record[:TRAINING_WEEKS], target="toe", time_column="date", trials=2, jobs=1)
    (step,) = study.summary()["series"]["level_steps"]
    assert step["since"] == f"{record.date[step_week]:%Y-%m-%d}"
    assert step["size"] == pytest.approx(-40 * NOISE["toe"], rel=0.05)
    assert any(step["since"] in remark for remark in study.summary()["remarks"])
    for model in (study.best, study.compact):
        frame = model.predictions(record, interval=0.9)
        assert compute_rmse(frame.toe, frame.toe_predicted) < 1.3 * NOISE["toe"]
        assert (frame.toe_upper - frame.toe_lower).mean() < 1.6 * 3.29 * NOISE["toe"]
    if step_week == 290:  # among the held-out rows, so the test could not foresee it
        assert study.summary()["best"]["test"]["rmse"] > 20 * NOISE["toe"]


def test_a_jump_that_decays_is_no_step():
    record = make_wide_record()[["date", "level", "toe"]][:TRAINING_WEEKS]
    record.loc[150:, "toe"] += 20 * NOISE["toe"] * np.exp(-np.arange(TRAINING_WEEKS - 150) / 12)
    study = structsearch.search(record, target="toe", time_column="date", trials=1, jobs=1)
    assert study.summary()["series"]["level_steps"] == []


def test_healthy_gauges_have_no_step(long_study, wide_study):
    assert long_study.summary()["series"]["level_steps"] == wide_study.summary()["series"]["level_steps"] == []


def test_a_long_delay_is_found_for_a_gauge_that_is_not_the_first():
    rng = np.random.default_rng(0)
    level = rng.normal(size=440)
    record = pd.DataFrame({"day": np.arange(400.0), "level": level[40:], "near": level[40:], "far": level[:-40]})
    record[["near", "far"]] += rng.normal(0, 0.1, (400, 2))
    study = structsearch.search(record, target=["near", "far"], time_column="day", trials=2, jobs=1)
    assert study.summary()["best"]["test"]["by_target"]["far"]["rmse"] < 0.25


def test_a_gauge_with_too_few_readings_is_named(long_study, wide_study):
    for study in (long_study, wide_study):
        assert any("'spare'" in note and "readings" in note for note in study.summary()["notes"])
    assert wide_study.best.targets == list(NOISE)


def test_the_baselines_are_scored_for_each_gauge(long_study, wide_study):
    for study, key in ((long_study, "by_series"), (wide_study, "by_target")):
        summary = study.summary()
        best, hst, previous = (
            scores[key]["crest"]["rmse"]
            for scores in (summary["best"]["test"], *map(summary["baselines"].get, ("hst", "previous_reading")))
        )
        assert best < 1.1 * hst < 1.5 * NOISE["crest"] < previous


def test_a_saved_model_dates_the_shift_of_one_gauge(long_study, tmp_path):
    record = make_wide_record()
    record.loc[390:, "toe"] += 5 * NOISE["toe"]
    long_study.export(tmp_path / "model.json")
    frame = structsearch.load(tmp_path / "model.json").predictions(
        to_long_layout(record).sample(frac=1, random_state=0)
    )
    shifted = frame[frame.y_shift_since.notna()].sort_values("date")
    assert set(shifted.gauge) == {"toe"}
    assert shifted.date.iloc[0] <= record.date[394] and shifted.y_shift_since.iloc[-1] == record.date[390]


def test_each_series_is_explained_by_its_own_part_of_the_network(long_study):
    record, model = to_long_layout(make_wide_record()[TRAINING_WEEKS - 20 : TRAINING_WEEKS]), long_study.compact
    explained = model.explain(record)
    np.testing.assert_allclose(explained.y_base + explained.filter(like="y_from_").sum(axis=1), model.predict(record))
    restricted = restrict_to_series(model.predictor, model.spec.series_id_index, 0)
    assert restricted.network.parameter_count < model.predictor.network.parameter_count


def test_a_limit_on_the_weights_is_divided_among_the_gauges():
    record = make_wide_record().drop(columns=["late", "spare"])
    options = {"target": "y", "time_column": "date", "trials": 1, "jobs": 1, "max_weights": 60}
    study = structsearch.search(to_long_layout(record[:TRAINING_WEEKS]), **options)
    assert all(point["weights"] <= 60 for point in study.summary()["pareto_front"])
    for name, scores in study.summary()["best"]["test"]["by_series"].items():
        assert scores["rmse"] < 1.3 * NOISE[name]


def make_dataset(x, y, derived_features):
    statistics = compute_column_statistics(x, [0] * x.shape[1])
    return Dataset(x, y[:, None], False, np.arange(len(y)), statistics, derived_features=derived_features)


def test_the_network_of_an_additive_regression_matches_its_polynomials():
    x = np.random.default_rng(0).uniform(2, 5, (200, 3))
    y = (x[:, 0] - 3) ** 4 - 2 * (x[:, 1] - 4) ** 3 + x[:, 2]
    regression = AdditiveRegression.fit(AdditiveTerms((0, 1), (2,), 4), make_dataset(x, y, (None,) * 3))
    np.testing.assert_allclose(regression.predict(x), y, atol=1e-2)
    assert compute_rmse(y, regression.build_predictor().predict(x)[:, 0]) < 0.01 * y.std()


def test_the_free_run_jacobian_matches_finite_differences():
    rng = np.random.default_rng(0)
    y = np.sin(np.arange(150) / 5) + 0.1 * rng.normal(size=150)
    x = np.column_stack([rng.normal(size=150), np.roll(y, 1), np.roll(y, 2) - np.roll(y, 1)])
    dataset = make_dataset(x, y, (None, DerivedFeature("past", 0, 0.55), DerivedFeature("change", 0, 1.55)))
    feedback = Feedback.from_times(dataset, np.arange(150.0), 0, 1.0)
    encoding = Encoding.from_statistics(dataset.column_statistics, "standard")
    trainer = SimulationTrainer(dataset, feedback, encoding, np.array([False, True, True]), 150)
    network = trainer.initialize_network(2, rng)
    parameters = network.flatten_parameters()
    direction = 1e-7 * rng.normal(size=len(parameters))
    upper, lower = (
        trainer.linearize(network.with_parameters(parameters + sign * direction), True).errors for sign in (1, -1)
    )
    np.testing.assert_allclose(trainer.linearize(network, True).jacobian @ direction, (upper - lower) / 2, atol=1e-10)


def test_the_free_run_of_a_saturating_process_beats_the_model_without_a_horizon():
    rng = np.random.default_rng(0)
    u, states = np.repeat(rng.uniform(-2, 2, 100), 8), [0.0, 0.0]
    for value in u[:-1]:
        states.append(np.clip(1.5 * states[-1] - 0.62 * states[-2] + 0.3 * np.tanh(1.5 * value), -1.4, 1.4))
    frame = pd.DataFrame({"t": np.arange(800.0), "u": u, "y": states[1:] + 0.08 * rng.normal(size=800)})
    history = frame.assign(y=frame.y.where(frame.t < 600))
    exogenous, recursive = (
        structsearch.search(frame[:600], target="y", time_column="t", horizon=horizon, trials=4, jobs=1)
        for horizon in (None, 2)
    )
    reference_error = compute_rmse(frame.y[600:], exogenous.best.forecast(history).y_predicted)
    for model in (recursive.best, recursive.compact):
        forecast, observed = model.forecast(history, interval=0.9), frame.y[600:].to_numpy()
        assert compute_rmse(observed, forecast.y_predicted) < 0.75 * reference_error
        assert np.mean((forecast.y_lower < observed) & (observed < forecast.y_upper)) > 0.8
