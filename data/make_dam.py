"""Writes dam.csv: a generated time series of a concrete dam's crest. No real dam was measured."""

from pathlib import Path

import numpy as np
import pandas as pd

WEEK_COUNT, FUTURE_WEEK_COUNT, NOISE_STD = 532, 12, 0.25

rng = np.random.default_rng(0)
dates = pd.date_range("2014-01-06", periods=WEEK_COUNT, freq="7D")
years = np.arange(WEEK_COUNT) * 7 / 365.25
level_anomaly = pd.Series(rng.normal(0, 14, WEEK_COUNT + 50)).ewm(halflife=8).mean().to_numpy()[50:]
level = (412 + 7 * np.sin(2 * np.pi * (years - 0.35)) + level_anomaly).round(2)
temperature = (11 - 10 * np.cos(2 * np.pi * (years - 0.03)) + rng.normal(0, 3, WEEK_COUNT)).round(1)
rain = rng.gamma(0.8, 22, WEEK_COUNT).round(1)

hydrostatic_effect = 12 * ((level - 390) / 30) ** 3
thermal_effect = -0.45 * pd.Series([11, *temperature]).ewm(halflife=4, adjust=False).mean().to_numpy()[1:]
creep = 0.5 * years
displacement = (10 + hydrostatic_effect + thermal_effect + creep + rng.normal(0, NOISE_STD, WEEK_COUNT)).round(2)
displacement[rng.choice(WEEK_COUNT - 40, 9, replace=False)] = np.nan
displacement[-FUTURE_WEEK_COUNT:] = np.nan

columns = {"date": dates, "level": level, "temperature": temperature, "rain": rain, "displacement": displacement}
pd.DataFrame(columns).to_csv(Path(__file__).with_name("dam.csv"), index=False, lineterminator="\n")
