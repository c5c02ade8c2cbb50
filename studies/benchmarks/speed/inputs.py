"""The generated inputs, and the studies and models of them. Each is made when it is first needed."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import structsearch
from studies.benchmarks.lm_step import make_smooth_table

STORAGE_FILE = "studies.db"
FORECAST_ROW_COUNT = 48  # at the end of a series


class Size(NamedTuple):
    row_count: int
    numeric_column_count: int
    series_row_count: int
    prediction_row_count: int  # in the comparison with scikit-learn
    search_options: dict[str, Any]  # of the table's search
    time_limit: float  # of the series' search, and of resuming


SIZES = {
    "small": Size(1000, 7, 1000, 1, {}, 3),
    "large": Size(100_000, 19, 20_000, 1_000_000, {"time_limit": 10}, 5),
}


def make_mixed_table(row_count: int, numeric_column_count: int) -> pd.DataFrame:
    """Return a smooth function of numeric inputs, with a categorical offset and missing values in one column."""
    rng, table = np.random.default_rng(1), make_smooth_table(row_count, numeric_column_count)
    site = rng.integers(4, size=row_count)
    table.insert(0, "site", np.array(["north", "south", "east", "west"])[site])
    return table.assign(x0=table["x0"].mask(rng.random(row_count) < 0.02), y=table["y"] + 0.3 * site).round(4)


def make_hourly_series(row_count: int) -> pd.DataFrame:
    """Return a level that follows the recent rain, the day and its own past."""
    rng = np.random.default_rng(2)
    rain = pd.Series(rng.gamma(0.3, 4, row_count))
    temperature = 10 * np.sin(2 * np.pi * np.arange(row_count) / 24) + rng.normal(0, 2, row_count)
    red_noise = pd.Series(rng.normal(0, 0.5, row_count)).ewm(halflife=6).mean()
    level = 3 * np.tanh(rain.ewm(halflife=12).mean() / 2) - 0.03 * temperature + red_noise
    frame = pd.DataFrame(
        {"rain": rain, "temperature": temperature, "y": level.mask(level.index >= row_count - FORECAST_ROW_COUNT)}
    ).round(3)
    return frame.assign(time=pd.date_range("2020-01-01", periods=row_count, freq="h"))


@dataclass(frozen=True, eq=False)
class InputFile:
    """A table in a file, with the study and the model that have its name."""

    path: Path
    options: dict[str, Any]

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def storage(self) -> Path:
        return self.path.with_name(STORAGE_FILE)

    def search(self) -> structsearch.Study:
        """The first search gets the table's name, and later ones are numbered."""
        return structsearch.search(self.path, target="y", storage=self.storage, **self.options)

    def load(self) -> structsearch.Study:
        return structsearch.load_study(self.name, self.storage)

    @cached_property
    def study(self) -> structsearch.Study:
        names = [study["name"] for study in structsearch.list_studies(self.storage)]
        return self.load() if self.name in names else self.search()

    def export_model(self, suffix: str) -> Path:
        self.study.export(path := self.path.with_suffix(suffix))
        return path


@dataclass(frozen=True, eq=False)
class BenchmarkInputs:
    directory: Path
    name: str

    @property
    def size(self) -> Size:
        return SIZES[self.name]

    @cached_property
    def table(self) -> InputFile:
        return self._write_input(
            make_mixed_table(self.size.row_count, self.size.numeric_column_count), self.name, self.size.search_options
        )

    @cached_property
    def series(self) -> InputFile:
        options = {"time_column": "time", "horizon": 1, "time_limit": self.size.time_limit}
        return self._write_input(make_hourly_series(self.size.series_row_count), f"{self.name}_series", options)

    def _write_input(self, frame: pd.DataFrame, name: str, options: dict[str, Any]) -> InputFile:
        frame.to_csv(path := self.directory / f"{name}.csv", index=False)
        return InputFile(path, options)
