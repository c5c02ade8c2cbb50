"""Times the `report` command on a large study: python studies/benchmarks/report.py DIRECTORY [--rows N] [--trials N]

The study is a real short search of a synthetic table. Its trials are then repeated, with errors and sizes jittered, up
to the requested number: a report's cost does not depend on how they were trained. DIRECTORY caches the study.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from dataclasses import astuple, replace
from pathlib import Path

import numpy as np
import pandas as pd

import structsearch
from structsearch.fitting.scoring import Errors
from structsearch.selection.trial import Candidate

INPUT_COUNT = 20
REPEAT_COUNT = 5


def make_study(database_path: Path, row_count: int, trial_count: int, seconds: float) -> None:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(row_count, INPUT_COUNT))
    table = pd.DataFrame(x, columns=[f"x{column}" for column in range(INPUT_COUNT)])
    table["y"] = (
        np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] + np.abs(x[:, 3:9]).sum(1) / 3 + 0.2 * rng.normal(size=row_count)
    )
    storage = structsearch.search(table, target="y", time_limit=seconds, jobs=1, storage=database_path).storage
    originals = [(trial, trial.errors) for trial in storage.trials if trial.errors and trial.config]
    copies = []
    for number in range(len(storage.trials), trial_count):
        (trial, errors), factor = originals[number % len(originals)], rng.uniform(1, 1.5)
        jittered = Errors(*(factor * error for error in astuple(errors)))
        parameter_count = round(trial.parameter_count * rng.uniform(0.5, 2))
        copies.append(
            Candidate(
                replace(trial, number=number, errors=jittered, parameter_count=parameter_count, attributes={}), None
            )
        )
    with storage.acquire_lease():
        storage.write({}, copies)


def time_command(command: list[str]) -> tuple[float, float]:
    """Return the wall-clock and CPU seconds of `command`."""
    start_time, start_times = time.perf_counter(), os.times()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start_time, sum(os.times()[2:4]) - sum(start_times[2:4])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--rows", type=int, default=500_000)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--seconds", type=float, default=60, help="of the search")
    arguments = parser.parse_args()
    arguments.directory.mkdir(parents=True, exist_ok=True)
    database_path, report_path = (
        arguments.directory / f"{arguments.rows}-{arguments.trials}.{suffix}" for suffix in ("db", "html")
    )
    if not database_path.exists():
        make_study(database_path, arguments.rows, arguments.trials, arguments.seconds)
    command = [sys.executable, "-m", "structsearch", "report", "--storage", str(database_path), "-o", str(report_path)]
    wall_seconds, cpu_seconds = map(
        statistics.median, zip(*(time_command(command) for _ in range(REPEAT_COUNT)), strict=True)
    )
    megabytes = report_path.stat().st_size / 1e6
    print(f"{megabytes:.2f} MB; median of {REPEAT_COUNT}: {wall_seconds:.2f} s, {cpu_seconds:.2f} s of CPU")


if __name__ == "__main__":
    main()
