"""Large tables and long searches: time, memory over all processes, and the size of the database.

    python -m studies.benchmarks.size PART [--scale 0.01]

The tables hold Friedman's first function with noise of std 1, and are read from CSV files. Memory is the peak of the
resident sizes added up, so pages that processes share count once for each. `--scale` shrinks the rows, the time limit
and the trials, for a quick check.
"""

import argparse
import json
import sys
import tempfile
import time
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import psutil
import pyarrow.csv

import structsearch
from structsearch.io import limits

GIB = 2**30


class CommandResult(NamedTuple):
    status: int
    seconds: float
    memory: float  # GiB
    stdout: str
    stderr: str


def make_friedman_table(row_count: int, column_count: int, seed: int = 0, category_count: int = 0) -> pd.DataFrame:
    """Only the first five inputs matter, and with `category_count` a further one whose categories shift the target."""
    rng = np.random.default_rng(seed)
    x = rng.random((row_count, column_count)).round(6)
    y = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3] + 5 * x[:, 4]
    frame = pd.DataFrame(x).add_prefix("x").assign(y=(y + rng.normal(size=row_count)).round(6))
    if not category_count:
        return frame
    codes, effects = rng.integers(category_count, size=row_count), np.random.default_rng(0).normal(size=category_count)
    return frame.assign(kind=[f"kind {code}" for code in codes], y=frame["y"] + effects[codes].round(6))


def _measure_resident_gib(process: psutil.Process) -> float:
    with suppress(psutil.NoSuchProcess):
        return sum(member.memory_info().rss for member in (process, *process.children(recursive=True))) / GIB
    return 0.0


def measure_command(
    directory: Path, *arguments: Any, max_seconds: float = np.inf, max_memory: float = np.inf
) -> CommandResult:
    """Run a structsearch command, and kill it if it exceeds `max_seconds` or `max_memory` (GiB)."""
    stdout_path, stderr_path = directory / "stdout", directory / "stderr"
    with stdout_path.open("wb") as stdout_file, stderr_path.open("wb") as stderr_file:
        start_time, peak_memory = time.perf_counter(), 0.0
        command = [sys.executable, "-m", "structsearch", *map(str, arguments)]
        process = psutil.Popen(command, cwd=directory, stdout=stdout_file, stderr=stderr_file)
        while process.poll() is None:
            peak_memory = max(peak_memory, _measure_resident_gib(process))
            if peak_memory > max_memory or time.perf_counter() - start_time > max_seconds:
                process.kill()
            time.sleep(0.1)
    return CommandResult(
        process.returncode,
        time.perf_counter() - start_time,
        peak_memory,
        *(path.read_text("utf-8") for path in (stdout_path, stderr_path)),
    )


def measure_search(
    directory: Path, row_count: int, column_count: int, *options: Any, category_count: int = 0
) -> dict[str, str]:
    """Run a search. The error is on 20,000 new rows, as a multiple of the noise."""
    table_path, storage = directory / "table.csv", directory / f"{row_count}-{column_count}-{category_count}.db"
    frame = make_friedman_table(row_count, column_count, 0, category_count)
    pyarrow.csv.write_csv(pyarrow.Table.from_pandas(frame), table_path)
    run = measure_command(directory, "run", table_path, "--target", "y", "--storage", storage, "--json", *options)
    assert run.status == 0, run.stderr
    test_frame = make_friedman_table(20_000, column_count, 1, category_count)
    errors = structsearch.load_study(None, storage).best.predict(test_frame) - test_frame["y"]
    return {
        "rows": f"{row_count:,}",
        "columns": f"{column_count:,}",
        "categories": f"{category_count:,}",
        "trials": str(json.loads(run.stdout)["trials"]),
        "seconds": f"{run.seconds:.1f}",
        "GiB": f"{run.memory:.2f}",
        "error / noise": f"{np.sqrt(np.mean(errors**2)):.3f}",
        "database, MB": f"{storage.stat().st_size / 1e6:.1f}",
    }


def measure_time_limit(directory: Path, scale: float) -> Iterator[dict[str, str]]:
    yield measure_search(directory, round(500_000 * scale), 20, "--time-limit", 40 * scale**0.5)


def measure_row_scaling(directory: Path, scale: float) -> Iterator[dict[str, str]]:
    for row_count in (5_000, 50_000, 500_000):
        yield measure_search(directory, round(row_count * scale), 20, "--trials", 8)


def measure_column_scaling(directory: Path, scale: float) -> Iterator[dict[str, str]]:
    for column_count in (10, 100, 1000):
        yield measure_search(directory, round(5_000 * scale), column_count, "--trials", 8)


def measure_category_scaling(directory: Path, scale: float) -> Iterator[dict[str, str]]:
    for category_count in (20, 200, 2000):
        yield measure_search(directory, round(20_000 * scale), 5, "--trials", 8, category_count=category_count)


def measure_trial_scaling(directory: Path, scale: float) -> Iterator[dict[str, str]]:
    """One search of 100 rows, in quarters. The figures exclude the worker processes."""
    trial_count, storage, process = round(2000 * scale), directory / "trials.db", psutil.Process()
    checkpoints = [(0, time.process_time(), 0.0, 0.0)]

    def record_checkpoint(study_storage: Any, stage: str, fraction_done: float) -> None:
        if (
            stage == "screening"
            and len(study_storage.trials) + 1 >= len(checkpoints) * trial_count / 4
            and len(checkpoints) <= 4
        ):
            # The file's size omits the pages that are still in the write-ahead log.
            with study_storage.database.open_reader() as connection:
                size_query = connection.exec_driver_sql(
                    "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
                )
                checkpoints.append(
                    (len(study_storage.trials), time.process_time(), process.memory_info().rss, size_query.scalar())
                )

    structsearch.search(
        make_friedman_table(100, 5),
        target="y",
        trials=trial_count,
        holdout=0.2,
        jobs=2,
        storage=storage,
        progress=record_checkpoint,
    )
    for (previous_count, start_cpu_seconds, _, _), (count, end_cpu_seconds, memory, size) in pairwise(checkpoints):
        seconds_per_trial = (end_cpu_seconds - start_cpu_seconds) / (count - previous_count)
        yield {
            "trials": f"{count:,}",
            "controller, CPU ms a trial": f"{1e3 * seconds_per_trial:.1f}",
            "controller, MB": f"{memory / 1e6:.0f}",
            "database, MB": f"{size / 1e6:.1f}",
        }


def _write_oversized_workbook(path: Path) -> None:
    make_friedman_table(20, 5).to_excel(path, index=False)
    with (
        zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("xl/more.xml", "w") as part,
    ):
        for _ in range(limits.MAX_WORKBOOK_BYTES // 10**6 + 1):
            part.write(b" " * 10**6)


def measure_refusals(directory: Path, scale: float) -> Iterator[dict[str, str]]:
    """Exceed each input limit slightly, with at most 1 GiB and 60 s for the refusal."""
    (directory / "rows.csv").write_text("x,y\n" + "1,2\n" * (limits.MAX_ROWS + 1))
    names = ",".join(f"x{k}" for k in range(limits.MAX_COLUMNS))
    (directory / "columns.csv").write_text(f"{names},y\n" + ("1," * limits.MAX_COLUMNS + "2\n") * 20)
    make_friedman_table(2000, 5).assign(y=[f"class {k % 501}" for k in range(2000)]).to_csv(
        directory / "classes.csv", index=False
    )
    make_friedman_table(20, 5).to_csv(directory / "small.csv", index=False)
    _write_oversized_workbook(directory / "oversized.xlsx")
    cases = {name: ["run", f"{name}.csv", "--jobs", 1] for name in ("rows", "columns", "classes")} | {
        "workbook": ["run", "oversized.xlsx", "--jobs", 1],
        "weights": ["train", "small.csv", "--hidden", "5000,5000"],
    }
    for name, arguments in cases.items():
        run = measure_command(directory, *arguments, "--target", "y", max_seconds=60, max_memory=1)
        measurements = {"status": str(run.status), "seconds": f"{run.seconds:.1f}", "GiB": f"{run.memory:.2f}"}
        yield {"limit": name, **measurements, "message": "".join(run.stderr.splitlines()[-1:])}


PARTS = {
    "time-limit": measure_time_limit,
    "rows": measure_row_scaling,
    "columns": measure_column_scaling,
    "categories": measure_category_scaling,
    "trials": measure_trial_scaling,
    "refusals": measure_refusals,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--scale", type=float, default=1.0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        for index, row in enumerate(PARTS[arguments.part](Path(directory), arguments.scale)):
            for cells in ([row.keys(), ["---"] * len(row)] if index == 0 else []) + [row.values()]:
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
