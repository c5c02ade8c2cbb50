"""What runs in a worker process."""

import atexit
import gc
import importlib
import os
import shutil
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from structsearch.data.dataset import Dataset
from structsearch.parallel.loky_adapter import disable_memory_leak_check

POLL_INTERVAL_SECONDS = 0.25
PRELOADED_MODULE = "structsearch.pipeline.screening"  # imports the training code, but not pandas

type DatasetHandle = tuple[Dataset, Path | None]  # with the file that holds its inputs, if those are large

_current_dataset: list[Dataset] = []  # of the latest call


def wait_for_exit(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(POLL_INTERVAL_SECONDS)


def _exit_with_controller(controller_pid: int, temporary_directory: Path) -> None:
    """A controller that was killed can neither end its workers nor remove the directory that it shared."""
    wait_for_exit(controller_pid)
    shutil.rmtree(temporary_directory, ignore_errors=True)
    os._exit(1)


def initialize_worker(controller_pid: int, temporary_directory: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the controller's to handle
    disable_memory_leak_check()
    atexit.register(gc.freeze)  # the controller waits for this process to exit
    threading.Thread(target=_exit_with_controller, args=(controller_pid, temporary_directory), daemon=True).start()


def preload_modules() -> int:
    """Import the code that the jobs will need, and return the process ID."""
    importlib.import_module(PRELOADED_MODULE)
    return os.getpid()


def call_with_dataset(
    function: Callable[..., Any], arguments: tuple[Any, ...], dataset_handle: DatasetHandle | None
) -> Any:
    """Call `function` with a dataset: that of the previous call if `dataset_handle` is None."""
    if dataset_handle:
        dataset, inputs = dataset_handle
        _current_dataset[:] = [replace(dataset, x=np.asarray(np.load(inputs, mmap_mode="r"))) if inputs else dataset]
    return function(_current_dataset[0], *arguments)
