"""Tables whose dependence between rows is known. Each function takes a random generator; the target is 'y'."""

from itertools import product

import numpy as np
import pandas as pd


def compute_response(x):
    return np.sin(3 * x[:, 0]) + x[:, 1] * x[:, -1] + x[:, 1] ** 2


def make_frame(x, y, **columns):
    return pd.DataFrame(x).add_prefix("x").assign(y=y, **columns)


def shuffle_rows(frame, rng):
    return frame.iloc[rng.permutation(len(frame))].reset_index(drop=True)


def make_independent(rng, row_count=400, column_count=5, decimals=6):
    x = rng.random((row_count, column_count)).round(decimals)
    return make_frame(x, compute_response(x) + 0.05 * rng.standard_normal(row_count))


def make_specimens(rng, group_count=80, group_size=5, jitter=0.005, column_count=6, label=None):
    groups = np.repeat(np.arange(group_count), group_size)
    x = rng.random((group_count, column_count))[groups] + jitter * rng.standard_normal((len(groups), column_count))
    y = compute_response(x) + 0.5 * rng.standard_normal(group_count)[groups] + 0.05 * rng.standard_normal(len(groups))
    frame = make_frame(x.round(4), y)
    return frame.assign(tag=[label(group) for group in groups]) if label else frame


def add_conditions(frame, rng, count):
    """Inputs that vary within a specimen."""
    conditions = rng.random((len(frame), count))
    return frame.assign(y=frame.y + conditions.sum(1), **{f"c{k}": column for k, column in enumerate(conditions.T)})


def make_sites(rng, site_count=100, site_size=15, has_coordinates=False):
    sites = np.repeat(np.arange(site_count), site_size)
    frame = make_independent(rng, len(sites), 4).assign(site=[f"s{site}" for site in sites])
    frame["y"] += 2 * rng.standard_normal(site_count)[sites]
    if has_coordinates:
        frame[["east", "north"]] = rng.random((site_count, 2))[sites]
    return frame


def make_factorial(rng, level_counts=(4, 4, 5), replicate_count=1, jitter=0.0):
    x = np.repeat(list(product(*(np.linspace(0, 1, count) for count in level_counts))), replicate_count, axis=0)
    x = x + jitter * rng.standard_normal(x.shape)
    return make_frame(x, compute_response(x) + 2 * x[:, 0] * x[:, 1] + 0.02 * rng.standard_normal(len(x)))


def make_crossed_variants(rng):
    """Twelve shapes with derived dimensions, under most of the same twenty conditions."""
    frame = make_factorial(rng, (4, 3, 4, 5)).eval("area = (1 + x0) * (1.3 + x1)")
    return frame.sample(frac=0.7, random_state=rng)


def make_slow_series(rng, row_count=600, column_count=4, persistence=0.99):
    values = rng.standard_normal((row_count, column_count + 1))
    for row in range(1, row_count):
        values[row] += persistence * values[row - 1]
    return make_frame(values[:, 1:], values[:, 0])


def add_dates(frame):
    return frame.assign(when=pd.date_range("2020-01-01", periods=len(frame)))


def add_drift(frame, rng):
    return frame.assign(y=frame.y + 0.1 * rng.standard_normal(len(frame)).cumsum())


def convert_to_classes(frame):
    return frame.assign(y=np.where(frame.y > frame.y.median(), "high", "low"))


def make_stations(rng):
    """Three slow series on the same dates, interleaved."""
    parts = [add_dates(make_slow_series(rng, 300)).assign(station=name) for name in "abc"]
    return pd.concat(parts).sort_values("when", kind="stable")


GROUPED_TABLES = {
    "text label": lambda rng: make_specimens(rng, label="S{}".format),
    "numeric label": lambda rng: shuffle_rows(make_specimens(rng, jitter=0.12, label=float), rng),
    "label of loose groups": lambda rng: shuffle_rows(make_specimens(rng, jitter=0.15, label="S{}".format), rng),
    "few large groups": lambda rng: make_specimens(rng, 12, 30, label="S{}".format),
    "few groups without a label": lambda rng: shuffle_rows(make_specimens(rng, 15, 20), rng),
    "near duplicates": lambda rng: shuffle_rows(make_specimens(rng), rng),
    "loose near duplicates": lambda rng: shuffle_rows(make_specimens(rng, jitter=0.03), rng),
    "near duplicates in three columns": lambda rng: shuffle_rows(make_specimens(rng, column_count=3), rng),
    "pairs": lambda rng: shuffle_rows(make_specimens(rng, 200, 2), rng),
    "equal inputs": lambda rng: make_specimens(rng, jitter=0),
    "equal but for three inputs": lambda rng: add_conditions(make_specimens(rng, jitter=0, column_count=3), rng, 3),
    "near but for two inputs": lambda rng: shuffle_rows(add_conditions(make_specimens(rng), rng, 2), rng),
    "every specimen at the same ages": lambda rng: make_specimens(rng, 60, 4, 0).assign(age=[3, 7, 28, 90] * 60),
    "few specimens at the same loads": lambda rng: make_specimens(rng, 20, 5, 0).assign(load=list(range(5)) * 20),
    "classes": lambda rng: convert_to_classes(shuffle_rows(make_specimens(rng), rng)),
    "dated specimens": lambda rng: add_dates(make_specimens(rng)),
}
ORDERED_TABLES = {
    "file order": make_slow_series,
    "short": lambda rng: make_slow_series(rng, 120, 3),
    "rounded": lambda rng: make_slow_series(rng).round(),
    "shuffled with dates": lambda rng: shuffle_rows(add_dates(make_slow_series(rng)), rng),
    "with a clock input": lambda rng: make_slow_series(rng).assign(hours=np.arange(600) / 2),
    "with a month label": lambda rng: make_slow_series(rng).assign(month=[f"m{row // 30}" for row in range(600)]),
    "drifting target": lambda rng: add_drift(make_independent(rng), rng),
    "stations": make_stations,
    "classes": lambda rng: convert_to_classes(make_slow_series(rng, persistence=0.95)),
}
INDEPENDENT_TABLES = {
    "continuous": make_independent,
    "two columns": lambda rng: make_independent(rng, 2000, 2),
    "short": lambda rng: make_independent(rng, 25),
    "rounded": lambda rng: make_independent(rng, 1500, 3, 1),
    "two rounded columns": lambda rng: make_independent(rng, 6000, 2, 2),
    "dated": lambda rng: add_dates(make_independent(rng)),
    "sorted by the target": lambda rng: make_independent(rng).sort_values("y"),
    "sorted by an input": lambda rng: make_independent(rng).sort_values("x0"),
    "sorted by two inputs": lambda rng: make_independent(rng).round({"x1": 1}).sort_values(["x1", "x4"]),
    "sorted by class": lambda rng: convert_to_classes(make_independent(rng)).sort_values("y"),
    "factorial": make_factorial,
    "replicated factorial": lambda rng: make_factorial(rng, (3, 3, 3), 4),
    "replicated two-level factorial": lambda rng: make_factorial(rng, (2,) * 5, 3),
    "factorial with measured settings": lambda rng: make_factorial(rng, (3, 3, 4), 4, 0.005),
    "unreplicated measured settings": lambda rng: make_factorial(rng, (5, 5, 6), 1, 0.005),
    "incomplete design of variants": make_crossed_variants,
    "fine grid": lambda rng: make_factorial(rng, (25, 40)),
    "grid with a derived input": lambda rng: make_factorial(rng, (8, 8, 8)).eval("ratio = x0 / (1 + x1)"),
    "sweep": lambda rng: make_factorial(rng, (12, 60)).eval("product = (1 + x0) * (1 + x1)"),
    "sites": lambda rng: shuffle_rows(make_sites(rng), rng),
    "sorted sites": make_sites,
    "sites with coordinates": lambda rng: make_sites(rng, has_coordinates=True),
}
