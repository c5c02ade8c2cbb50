"""Timing a job in Python, on the command line and through the service."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import httpx
import psutil

from studies.benchmarks.speed.inputs import STORAGE_FILE
from studies.benchmarks.speed.measurements import LimitTerm, Measurement
from studies.benchmarks.timing import measure_min_seconds

PYTHON, ESTIMATOR, COMMAND, SERVICE = "Python", "estimator", "command line", "service"
MODEL_COMMANDS = ("predict", "forecast", "explain", "optimize")
MODEL_START_UP_FACTOR, STUDY_START_UP_FACTOR = 2.5, 3.5  # times `import pandas`, to open a model or a study
OVERHEAD_FACTOR = 1.5  # times the same job in Python
ROUND_TRIP_SECONDS = 0.01

Call = Callable[[], object]


@dataclass(frozen=True, eq=False)
class Interfaces:
    directory: Path
    client: httpx.Client
    server: psutil.Process
    use_cpu_time: bool

    def measure_seconds(self, call: Call, round_count: int = 2) -> float:
        return measure_min_seconds(call, self._get_cpu_time if self.use_cpu_time else time.perf_counter, round_count)

    def _get_cpu_time(self) -> float:
        """Return the CPU time of this process, the commands that it has run, and the service."""
        return time.process_time() + sum(os.times()[2:4]) + sum(self.server.cpu_times()[:2])

    def _make_python_call(self, *arguments: object) -> Call:
        command = [sys.executable, *map(str, arguments)]
        environment = os.environ | {"STRUCTSEARCH_STORAGE": str(self.directory / STORAGE_FILE)}
        return partial(subprocess.run, command, env=environment, check=True, capture_output=True)

    def make_command(self, *arguments: object) -> Call:
        return self._make_python_call("-m", "structsearch", *arguments)

    def make_request(self, route: str, upload: Path | None = None, **payload: Any) -> Call:
        """Return a call that sends a POST if there is a payload, and else a GET."""
        if upload:
            payload["files"] = {"file": (upload.name, upload.read_bytes())}
        return lambda: self.client.request("POST" if payload else "GET", route, **payload).raise_for_status()

    @cached_property
    def _pandas_import_seconds(self) -> float:
        return self.measure_seconds(self._make_python_call("-c", "import pandas"), round_count=5)

    def make_start_up_limit(self, factor: float) -> LimitTerm:
        return LimitTerm(self._pandas_import_seconds, "`import pandas`", factor)

    def measure_all(
        self,
        feature: str,
        call: Call,
        limit: list[LimitTerm],
        command: Sequence[object] = (),
        request: Call | None = None,
    ) -> Iterator[Measurement]:
        """Time one job in Python against `limit`, and through the other interfaces against the time in Python."""
        seconds = self.measure_seconds(call)
        yield Measurement(feature, PYTHON, seconds, limit)
        python_limit = LimitTerm(seconds, PYTHON, OVERHEAD_FACTOR)
        if command:
            start_up = self.make_start_up_limit(
                MODEL_START_UP_FACTOR if command[0] in MODEL_COMMANDS else STUDY_START_UP_FACTOR
            )
            yield Measurement(
                feature, COMMAND, self.measure_seconds(self.make_command(*command)), [start_up, python_limit]
            )
        if request:
            yield Measurement(
                feature, SERVICE, self.measure_seconds(request), [LimitTerm(ROUND_TRIP_SECONDS), python_limit]
            )
