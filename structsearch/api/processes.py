"""The core count and process monitoring, for running searches in child processes."""

from structsearch.parallel.executor import count_usable_cores
from structsearch.parallel.worker_process import wait_for_exit

__all__ = ["count_usable_cores", "wait_for_exit"]
