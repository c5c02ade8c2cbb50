"""One BLAS thread wherever training runs: with more, the order of a sum's terms depends on the thread count.

threadpoolctl limits OpenBLAS and MKL at any time. Apple's Accelerate reads VECLIB_MAXIMUM_THREADS only when it is
loaded, so a process that has loaded it without that variable must leave training to worker processes.
"""

import os
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController

ACCELERATE_VARIABLE = "VECLIB_MAXIMUM_THREADS"
SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", ACCELERATE_VARIABLE), "1"
)


def limit_accelerate() -> None:
    """Limit Accelerate to one thread. Call this only before NumPy is imported."""
    os.environ[ACCELERATE_VARIABLE] = "1"


@cache
def get_thread_controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (SciPy's own BLAS must be loaded before it can be limited)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@cache
def uses_accelerate() -> bool:
    import numpy as np
    import scipy

    builds = (library.show_config(mode="dicts").get("Build Dependencies", {}) for library in (np, scipy))
    return any(build.get("blas", {}).get("name", "").lower() == "accelerate" for build in builds)


def is_single_threaded() -> bool:
    """Return whether every BLAS library in this process is known to use one thread now."""
    thread_counts = {library["num_threads"] for library in get_thread_controller().select(user_api="blas").info()}
    if uses_accelerate():
        return os.environ.get(ACCELERATE_VARIABLE) == "1" and thread_counts <= {1}
    return thread_counts == {1} or (not thread_counts and os.environ.items() >= SINGLE_THREAD_ENVIRONMENT.items())
