"""Monitoring on generated records: accuracy against the HST regression, intervals, alarms, free runs and cost.

    python -m studies.benchmarks.monitoring gauges [--layout wide|long|alone] [--seeds 10 11] [--trials 4]
    python -m studies.benchmarks.monitoring simulation [--seeds 10 11] [--trials 4]
    python -m studies.benchmarks.monitoring time [--jobs 2]

`gauges` tests on the last three years of a dam and of a well field. `simulation` runs freely over 500 rows. `time` is
the default search on 20 years of daily inputs with six gauges that are read daily. Seeds below 10 served development.
"""

import argparse
import time
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

import structsearch
from structsearch.metrics import compute_rms
from studies.benchmarks.monitoring_records import DAYS_PER_YEAR, make_dam, make_oscillator, make_tanks, make_well_field

YEAR_COUNT, TEST_YEAR_COUNT = 15, 3
TRAINING_DAYS = (YEAR_COUNT - TEST_YEAR_COUNT) * DAYS_PER_YEAR
SIMULATION_TRAINING_ROWS, HORIZONS = 1000, (1, 5, 20)
LEVEL = 0.9
SHIFT_SIZE, SHIFT_READING_COUNT = 3, 5  # in held-out RMSEs; the readings within which it must be found
SHIFT_DAYS = range(TRAINING_DAYS + 90, YEAR_COUNT * DAYS_PER_YEAR - 180, 180)


def predict_hst(record: pd.DataFrame, gauge_names: list[str], name: str) -> pd.Series:
    """Fit polynomials of degree 4, two harmonics and a straight trend, independently of the package."""
    inputs, years = record.drop(columns=["date", *gauge_names]), np.arange(len(record)) / 365.25
    inputs = ((inputs - inputs.mean()) / inputs.std()).to_numpy()
    harmonics = [function(2 * np.pi * order * years) for order in (1, 2) for function in (np.sin, np.cos)]
    design = np.column_stack([years**0, years, *harmonics, *(inputs**degree for degree in range(1, 5))])
    is_training = record[name].notna() & (record.index < TRAINING_DAYS)
    return pd.Series(design @ np.linalg.lstsq(design[is_training], record[name][is_training])[0])


def get_test_errors(study: structsearch.Study, table: pd.DataFrame) -> pd.DataFrame:
    """Return the held-out RMSE of the gauge of each target cell of `table`."""
    scores = study.summary()["best"]["test"]
    if "by_series" in scores:
        return table.gauge.map({name: entry["rmse"] for name, entry in scores["by_series"].items()}).to_frame("y")
    scores_by_target = scores.get("by_target", {"y": scores})
    return pd.DataFrame({name: entry["rmse"] for name, entry in scores_by_target.items()}, table.index)


def is_shift_found(frame: pd.DataFrame, day: int) -> bool:
    return bool(frame[day:].dropna(subset="y")[:SHIFT_READING_COUNT].y_shift_since.notna().any())


def iter_gauge_predictions(
    record: pd.DataFrame, gauge_names: list[str], layout: str, options: dict[str, Any]
) -> Iterator[list[pd.DataFrame]]:
    """Yield for each gauge the predictions of `best`, of `compact`, and of `best` with a shift at each of SHIFT_DAYS.

    The target is renamed to `y`.
    """

    def predict_table(table: pd.DataFrame, target: str | list[str]) -> list[pd.DataFrame]:
        training = table[table.date < record.date[TRAINING_DAYS]]
        study = structsearch.search(training, target=target, time_column="date", **options)
        shifts, best = SHIFT_SIZE * get_test_errors(study, table), study.best
        shifted_tables = [
            table.assign(**table[best.targets] + shifts.mul((-1) ** index * (table.date >= record.date[day]), axis=0))
            for index, day in enumerate(SHIFT_DAYS)
        ]
        frames = [model.predictions(table, interval=LEVEL) for model in (best, study.compact)]
        return [*frames, *map(best.predictions, shifted_tables)]

    other_columns = record.columns.drop(gauge_names).tolist()
    if layout == "alone":
        for name in gauge_names:
            yield predict_table(record[other_columns].assign(y=record[name]), "y")
    elif layout == "long":
        frames = predict_table(record.melt(other_columns, var_name="gauge", value_name="y"), "y")
        for name in gauge_names:
            yield [frame[frame.gauge == name].reset_index(drop=True) for frame in frames]
    else:
        frames = predict_table(record, gauge_names)
        for name in gauge_names:
            yield [frame.set_axis(frame.columns.str.replace(name, "y"), axis=1) for frame in frames]


def iter_gauge_scores(seeds: list[int], layout: str, options: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for make_record, seed in product((make_dam, make_well_field), seeds):
        record, names = make_record(seed, YEAR_COUNT)
        for name, frames in zip(names, iter_gauge_predictions(record, names, layout, options), strict=True):
            best, compact = (frame[TRAINING_DAYS:].dropna(subset="y") for frame in frames[:2])
            errors, is_shifted = (best.y_predicted - best.y).to_numpy(), best.y_shift_since.notna()
            hst_errors = (predict_hst(record, names, name) - best.y).dropna().to_numpy()
            yield {
                "record": make_record.__name__.removeprefix("make_"),
                "seed": seed,
                "gauge": name,
                "best / HST": compute_rms(errors) / compute_rms(hst_errors),
                "compact / best": compute_rms((compact.y_predicted - best.y).to_numpy()) / compute_rms(errors),
                "coverage": 1 - best.y_abnormal.mean(),
                "width / needed": (best.y_upper - best.y_lower).mean() / (2 * np.quantile(np.abs(errors), LEVEL)),
                "alarms a year": (is_shifted & ~is_shifted.shift(fill_value=False)).sum() / TEST_YEAR_COUNT,
                "shifts found": np.mean(list(map(is_shift_found, frames[2:], SHIFT_DAYS, strict=True))),
            }


def iter_simulation_scores(seeds: list[int], options: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for make_record, seed in product((make_tanks, make_oscillator), seeds):
        record, reference_error = make_record(seed), 0.0
        training, observed = record[:SIMULATION_TRAINING_ROWS], record.y[SIMULATION_TRAINING_ROWS:].to_numpy()
        for horizon in (None, *HORIZONS):
            study = structsearch.search(training, target="y", time_column="t", horizon=horizon, **options)
            for name in ("best", "compact") if horizon else ("best",):
                forecast = study.model(name).forecast(record.assign(y=training.y), interval=LEVEL)
                error = compute_rms(forecast.y_predicted.to_numpy() - observed)
                if horizon is None:
                    reference_error = error
                    continue
                yield {
                    "record": make_record.__name__.removeprefix("make_"),
                    "seed": seed,
                    "model": f"{name}, horizon {horizon}",
                    "free run / no horizon": error / reference_error,
                    "coverage": np.mean((forecast.y_lower < observed) & (observed < forecast.y_upper)),
                }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmark", choices=["gauges", "simulation", "time"])
    parser.add_argument("--layout", choices=["wide", "long", "alone"], default="wide")
    parser.add_argument("--seeds", type=int, nargs="+", default=[10, 11])
    parser.add_argument("--trials", type=int)
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    options = {"trials": arguments.trials, "jobs": arguments.jobs}
    if arguments.benchmark == "time":
        (record, names), start_time, start_cpu_time = make_dam(10, 20, (1,)), time.time(), time.process_time()
        structsearch.search(record, target=names, time_column="date", **options)
        print(f"{time.time() - start_time:.1f} s; {time.process_time() - start_cpu_time:.1f} CPU s in this process")
        return
    if arguments.benchmark == "gauges":
        scores = pd.DataFrame(iter_gauge_scores(arguments.seeds, arguments.layout, options))
    else:
        scores = pd.DataFrame(iter_simulation_scores(arguments.seeds, options))
    print(scores.round(3).to_string(index=False))
    values = scores.set_index(scores.columns[:3].tolist()).astype(float)
    print(values.groupby("record").agg(["mean", "median", "min", "max"]).T.round(3).to_string())


if __name__ == "__main__":
    main()
