"""Timing of a call, shared by the benchmarks."""

import time
from collections.abc import Callable

MIN_ROUND_SECONDS = 0.1  # a fast call is repeated for this long
SLOW_CALL_SECONDS = 3.0  # a call that takes longer is measured only once

Clock = Callable[[], float]


def measure_min_seconds(call: Callable[[], object], clock: Clock = time.process_time, round_count: int = 3) -> float:
    """Return the time of one call in the fastest round. The default `clock` is this process's CPU time."""
    round_seconds: list[float] = []
    while len(round_seconds) < round_count and min(round_seconds, default=0) < SLOW_CALL_SECONDS:
        call_count, start_time, deadline = 0, clock(), time.perf_counter() + MIN_ROUND_SECONDS
        while not call_count or time.perf_counter() < deadline:
            call()
            call_count += 1
        round_seconds.append((clock() - start_time) / call_count)
    return min(round_seconds)
