"""Tiny searches that the tests of storage and of the commands share."""

import time
from contextlib import suppress

import numpy as np
import psutil

import structsearch
from structsearch.data.dataset import Dataset
from studies.benchmarks.kills import make_table

SMALL_SEARCH_OPTIONS = {"target": "y", "trials": 4, "holdout": 0.2, "jobs": 1, "strategy": "sweep"}
TINY_DATASET = Dataset(np.arange(12.0).reshape(6, 2), np.zeros((6, 1)), False, np.arange(6), ())


def run_small_search(storage=None, seed=0, **options):
    return structsearch.search(make_table(seed), storage=storage, **SMALL_SEARCH_OPTIONS | options)


def make_cli_arguments(**options):
    return [
        word
        for name, value in (SMALL_SEARCH_OPTIONS | options).items()
        for word in (f"--{name.replace('_', '-')}", str(value))
    ]


def make_interrupting_callback(trial_count, error=KeyboardInterrupt):
    """Return a progress callback that raises `error` once the study has `trial_count` trials."""

    def callback(storage, stage, fraction):
        if len(storage.trials) >= trial_count:
            raise error

    return callback


def find_worker_processes(process):
    """Return the children of `process`, except joblib's resource trackers."""
    workers = set()
    for child in process.children():
        with suppress(psutil.NoSuchProcess):
            workers |= {child} if "popen_loky" in " ".join(child.cmdline()) else set()
    return workers


def wait_until(condition, timeout_seconds=120):
    deadline = time.time() + timeout_seconds
    while not condition():
        assert time.time() < deadline, f"the condition was still false after {timeout_seconds} s"
        time.sleep(0.05)
