"""Times the table reader beside pandas.read_csv: python -m studies.benchmarks.reading [--megabytes 100]"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from structsearch.io import read_table
from studies.benchmarks.timing import measure_min_seconds

BLOCK_ROW_COUNT = 10_000
FIRST_READ_SCRIPT = """
import sys, time, pandas
start = time.process_time()
from structsearch.io import read_table
read_table(sys.argv[1])
print(time.process_time() - start)
"""


def measure_seconds(*calls: Callable[[], object], repeat_count: int = 15) -> np.ndarray:
    """Return elapsed and CPU seconds, of shape (repeat_count, len(calls), 2).

    The calls are interleaved, so that background load affects all of them equally.
    """
    times = np.zeros((repeat_count, len(calls), 2))
    for repeat_index, call_index in np.ndindex(repeat_count, len(calls)):
        start = time.perf_counter(), time.process_time()
        calls[call_index]()
        times[repeat_index, call_index] = np.subtract((time.perf_counter(), time.process_time()), start)
    return times


def make_cases() -> dict[str, tuple[pd.DataFrame, dict[str, Any]]]:
    """Return a block of rows for each file, and the options with which pandas writes and reads it."""
    rng = np.random.default_rng(0)
    numbers = pd.DataFrame(rng.normal(50, 20, (BLOCK_ROW_COUNT, 20))).add_prefix("x")
    mixed_frame = numbers.iloc[:, :8].round(3).mask(rng.random((BLOCK_ROW_COUNT, 8)) < 0.02)
    mixed_frame["time"] = pd.date_range("2020-01-01", periods=BLOCK_ROW_COUNT, freq="h")
    mixed_frame["site"] = rng.choice(["north", "south", "crest"], BLOCK_ROW_COUNT)
    return {
        "20 columns, 4 decimals": (numbers.round(4), {}),
        "20 columns, 17 digits": (numbers, {}),
        "20 columns, integers": (numbers.astype(int), {}),
        "numbers with missing values, times and labels": (mixed_frame, {}),
        "semicolons and decimal commas": (numbers.round(4), {"sep": ";", "decimal": ","}),
        "5,000 columns": (pd.DataFrame(rng.random((50, 5000)).round(4)).add_prefix("x"), {}),
    }


def write_repeated(path: Path, block: pd.DataFrame, csv_options: dict[str, Any], byte_count: float) -> None:
    header, _, rows = block.to_csv(index=False, lineterminator="\n", **csv_options).encode().partition(b"\n")
    path.write_bytes(header + b"\n" + rows * max(1, round(byte_count / len(rows))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=100)
    byte_count = parser.parse_args().megabytes * 1e6
    print("| file | structsearch, s | pandas, s | ratio | of CPU time |\n| --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "table.csv")
        for name, (block, csv_options) in make_cases().items():
            write_repeated(path, block, csv_options, byte_count)
            times = measure_seconds(partial(read_table, path), partial(pd.read_csv, path, **csv_options))
            medians = (*np.median(times[..., 0], axis=0), *np.median(times[:, 0] / times[:, 1], axis=0))
            print(f"| {name} |", *(f"{median:.2f} |" for median in medians), flush=True)
        numeric_frame = make_cases()["20 columns, 4 decimals"][0]
        numeric_frame.head(1000).to_csv(path, index=False)
        first_read = subprocess.run(
            [sys.executable, "-c", FIRST_READ_SCRIPT, path], capture_output=True, check=True, text=True
        )
    print(f"\nFirst read of 1,000 rows, with imports other than pandas: {float(first_read.stdout):.2f} s")
    one_row_seconds = measure_min_seconds(partial(read_table, numeric_frame.head(1)))
    print(f"One row of 20 numbers in a DataFrame: {1000 * one_row_seconds:.2f} ms")


if __name__ == "__main__":
    main()
