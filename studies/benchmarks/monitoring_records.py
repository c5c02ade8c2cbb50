"""Generated monitoring records: a dam, a well field, and two nonlinear processes.

The gauges follow physical models that no candidate of the search contains. Their noise is partly autocorrelated, and
they differ in scale, start, reading interval and gaps.
"""

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.stats import gamma

from structsearch.array_types import FloatArray

DAYS_PER_YEAR = 365
WARM_UP_DAYS = 3 * DAYS_PER_YEAR


def filter_exponentially(values: FloatArray, time_constant: float) -> FloatArray:
    decay = np.exp(-1 / time_constant)
    return values.mean() + lfilter([1 - decay], [1, -decay], values - values.mean())


def draw_correlated_noise(rng: np.random.Generator, size: int, time_constant: float) -> FloatArray:
    """Return a first-order autoregressive process of unit variance."""
    decay = np.exp(-1 / time_constant)
    return lfilter([np.sqrt(1 - decay**2)], [1, -decay], rng.normal(size=size), zi=[decay * rng.normal()])[0]


def draw_weather(rng: np.random.Generator, day_count: int) -> tuple[FloatArray, FloatArray]:
    """Return the daily temperature and rain."""
    phase = 2 * np.pi * np.arange(day_count) / 365.25
    anomaly = 3 * draw_correlated_noise(rng, day_count, 5) + draw_correlated_noise(rng, day_count, 90)
    is_wet = draw_correlated_noise(rng, day_count, 3) + 0.4 * draw_correlated_noise(rng, day_count, 120) > 0.3
    return 9 - 9 * np.cos(phase) + anomaly, is_wet * rng.gamma(0.8, 7, day_count)


def sample_readings(rng: np.random.Generator, signal: FloatArray, interval: int) -> FloatArray:
    """Return noisy readings of `signal` about every `interval` days, with a random start, a gap and a scale."""
    size, std = len(signal), signal[WARM_UP_DAYS:].std()
    noise = rng.uniform(0.03, 0.1) * rng.normal(size=size)
    noise += rng.uniform(0.02, 0.1) * draw_correlated_noise(rng, size, rng.choice([10, 40, 150]))
    noise += rng.choice([0, 0, 0.04, 0.1]) * np.cumsum(rng.normal(size=size)) / np.sqrt(DAYS_PER_YEAR)
    start = WARM_UP_DAYS + int(rng.choice([0, 0, 0, 0.2, 0.45]) * (size - WARM_UP_DAYS))
    days = start + np.cumsum(np.maximum(np.round(interval * rng.gamma(12, 1 / 12, size)), 1)).astype(int)
    gap_start = rng.integers(start, size)
    days = days[(days < size) & ((days < gap_start) | (days > gap_start + rng.integers(30, 300)))]
    readings = np.full(size, np.nan)
    readings[days] = 10 ** rng.uniform(-1.5, 2) * (signal + std * noise)[days] / std
    return readings


def build_record(
    rng: np.random.Generator, inputs: dict[str, FloatArray], signals: dict[str, FloatArray], intervals: tuple[int, ...]
) -> tuple[pd.DataFrame, list[str]]:
    readings = {name: sample_readings(rng, signal, rng.choice(intervals)) for name, signal in signals.items()}
    frame = pd.DataFrame(inputs | readings)[WARM_UP_DAYS:].reset_index(drop=True)
    frame.insert(0, "date", pd.date_range("2000-01-01", periods=len(frame)))
    return frame, list(signals)


def make_dam(seed: int, year_count: int, intervals: tuple[int, ...] = (7, 14, 30)) -> tuple[pd.DataFrame, list[str]]:
    """Return daily inputs with six gauges as columns, and the gauges' names."""
    rng, size = np.random.default_rng(seed), WARM_UP_DAYS + year_count * DAYS_PER_YEAR
    years = np.maximum(np.arange(size) - WARM_UP_DAYS, 0) / DAYS_PER_YEAR
    temperature, rain = draw_weather(rng, size)
    inflow = filter_exponentially(draw_correlated_noise(rng, size, 120), 12)
    head = 0.72 + 0.28 * np.tanh(0.7 * np.sin(2 * np.pi * np.arange(size) / 365.25 + rng.uniform(0, 6)) + 0.8 * inflow)
    surface = (filter_exponentially(temperature, rng.uniform(3, 12)) - 9) / 6
    core = (filter_exponentially(filter_exponentially(temperature, rng.uniform(15, 50)), 20) - 9) / 5
    opening = np.logaddexp(0, 12 * (head - 0.1 * core - rng.uniform(0.7, 0.85))) / 3
    creep = 1 - np.exp(-years / rng.uniform(3, 15))
    signals = {
        "crest": 3 * head**4 + head**2 - 0.7 * core * (1.4 - head) - 0.3 * surface + rng.uniform(0, 1.5) * creep,
        "foundation": 2 * filter_exponentially(head, 20) ** 3 + 0.15 * core + rng.uniform(-0.04, 0.04) * years,
        "joint": opening - 0.08 * surface,
        "piezometer": filter_exponentially(head * (0.4 + np.tanh(opening)), rng.uniform(2, 25)),
        "seepage": head**3 * np.exp(-0.4 * core) * (1 - 0.3 * creep) + 0.03 * filter_exponentially(rain, 4),
        "strain": surface + 0.5 * core - head**2 + 0.6 * np.logaddexp(0, years - rng.uniform(0, 0.6) * year_count) / 6,
    }
    return build_record(rng, {"level": 380 + 60 * head, "temperature": temperature, "rain": rain}, signals, intervals)


def make_well_field(
    seed: int, year_count: int, intervals: tuple[int, ...] = (3, 14, 30)
) -> tuple[pd.DataFrame, list[str]]:
    """Return daily inputs with six wells as columns, and the wells' names. Recharge passes through a soil store."""
    rng, size = np.random.default_rng(seed), WARM_UP_DAYS + year_count * DAYS_PER_YEAR
    temperature, rain = draw_weather(rng, size)
    evaporation = np.maximum(0.2 * temperature + 0.3 * rng.normal(size=size), 0)
    pumping = np.repeat(np.maximum(1 + 0.4 * draw_correlated_noise(rng, size // 30 + 1, 8), 0), 30)[:size]
    signals = {}
    for index in range(6):
        capacity, moisture, recharge = rng.uniform(40, 200), 0.5, np.zeros(size)
        for day in range(size):
            recharge[day] = rain[day] * moisture**3
            change = rain[day] - recharge[day] - evaporation[day] * min(2 * moisture, 1)
            moisture = min(max(moisture + change / capacity, 0), 1)
        response = gamma.pdf(np.arange(1500) + 0.5, rng.uniform(0.9, 2), scale=10 ** rng.uniform(1.1, 2.2))
        head, drawdown = lfilter(response, 1, recharge - recharge.mean()), filter_exponentially(pumping, 40)
        head = head / head.std() - rng.choice([0, 0.4, 0.8]) * (drawdown - drawdown.mean()) / drawdown.std()
        signals[f"well_{index}"] = head - rng.choice([0, 0.7]) * np.logaddexp(0, 3 * (head - 0.5)) / 3  # a drain
    inputs = {"rain": rain, "evaporation": evaporation, "temperature": temperature, "pumping": pumping}
    return build_record(rng, inputs, signals, intervals)


def make_tanks(seed: int, row_count: int = 1500) -> pd.DataFrame:
    """Return the pump voltage `u` and the lower level `y` of two tanks that overflow."""
    rng = np.random.default_rng(seed)
    u = filter_exponentially(np.repeat(rng.uniform(0.5, 6, row_count // 12 + 1), 12)[:row_count], 3)
    upper, lower, levels = 5.0, 5.0, []
    for voltage in u:
        upper = max(upper + 0.25 * voltage - 0.36 * np.sqrt(upper) + 0.02 * rng.normal(), 0)
        overflow, upper = max(upper - 10, 0), min(upper, 10)
        lower = min(max(lower + 0.2 * np.sqrt(upper) - 0.19 * np.sqrt(lower) + 0.4 * overflow, 0), 10)
        levels.append(lower)
    return pd.DataFrame({"t": 4.0 * np.arange(row_count), "u": u, "y": levels + 0.03 * rng.normal(size=row_count)})


def make_oscillator(seed: int, row_count: int = 1500) -> pd.DataFrame:
    """Return the force `u` and the position `y` of a damped oscillator with a stiffening spring and end stops."""
    rng = np.random.default_rng(seed)
    u, states = np.repeat(rng.uniform(-2, 2, row_count // 8 + 1), 8)[:row_count], [0.0, 0.0]
    for force in u[:-1]:
        state = 1.5 * states[-1] - 0.62 * states[-2] - 0.05 * states[-1] ** 3 + 0.03 * force * states[-1]
        states.append(np.clip(state + 0.3 * np.tanh(1.5 * force), -1.4, 1.4))
    y = states[1:] + 0.08 * rng.normal(size=row_count)
    return pd.DataFrame({"t": np.arange(float(row_count)), "u": u, "y": y})
