"""The only use of loky's private names: two settings that have no public form. pyproject.toml bounds joblib for it."""

import math

from joblib.externals.loky import ProcessPoolExecutor, process_executor


def disable_memory_leak_check() -> None:
    """Call in a worker process. loky would take a large table for a memory leak, and end the process."""
    process_executor._MAX_MEMORY_LEAK_SIZE = math.inf


def close_worker_pipe_ends(executor: ProcessPoolExecutor) -> None:
    """Call once the worker has started. With its pipe ends open here too, its death in mid-message gives no EOF."""
    executor._call_queue._reader.close()
    executor._result_queue._writer.close()
