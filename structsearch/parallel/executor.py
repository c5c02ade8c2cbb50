"""Maps functions over a dataset: in this process, in worker processes, or on a cluster, each with one BLAS thread."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from contextvars import copy_context
from typing import TYPE_CHECKING, Any, Self

from structsearch.blas import get_thread_controller, is_single_threaded
from structsearch.cancellation import SearchCancelled, cancellation_flag
from structsearch.data.dataset import Dataset

if TYPE_CHECKING:
    from structsearch.parallel.dask_pool import DaskPool
    from structsearch.parallel.process_pool import ProcessPool

POLL_INTERVAL_SECONDS = 0.1  # of the stop flag


def count_usable_cores() -> int:
    """Count the cores that this process may use, by its affinity and its container's quota."""
    from joblib import cpu_count

    return cpu_count()


class Executor:
    """With one job, the work is done in this process. So is the work that comes before the first worker is ready.

    If this process's BLAS cannot be limited to one thread, all the work is done in worker processes, even with one job.
    """

    def __init__(self, jobs: int | None = 1, dask: str | None = None) -> None:
        self.worker_count = jobs or count_usable_cores()
        self.pool: ProcessPool | None = None
        self.cluster: DaskPool | None = None
        self._dask = dask
        self._stack = ExitStack()
        self._stop_flag = threading.Event()
        self._can_train_here = True

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            if self._dask:
                from structsearch.parallel.dask_pool import DaskPool

                self.cluster = stack.enter_context(closing(DaskPool(self._dask)))
                self.worker_count = self.cluster.worker_count
            elif self.worker_count > 1:
                self._start_pool(stack)  # first, so that the workers start while this process imports SciPy
            stack.enter_context(get_thread_controller().limit(limits=1))
            self._can_train_here = is_single_threaded()
            if not (self._can_train_here or self.cluster or self.pool):
                self._start_pool(stack)
            self._stack = stack.pop_all()
        return self

    def _start_pool(self, stack: ExitStack) -> None:
        from structsearch.parallel.process_pool import ProcessPool

        self.pool = stack.enter_context(closing(ProcessPool(self.worker_count)))

    def __exit__(self, *error: Any) -> None:
        self._stack.close()

    def stop(self) -> None:
        """From another thread: make `map` raise SearchCancelled. Local training ends at its next deadline check."""
        self._stop_flag.set()

    def map[Result](
        self, function: Callable[..., Result], dataset: Dataset, calls: Sequence[tuple[Any, ...]]
    ) -> Iterator[Result]:
        """Yield `function(dataset, *call)` for each call. The calls start, and yield, in their order."""
        if self.cluster:
            return self.cluster.map(function, dataset, calls, self._raise_if_stopped)
        if self.pool:
            return self._collect_results(self.pool, deque(self.pool.submit(function, dataset, list(calls))))
        return (self._call_locally(function, dataset, *call) for call in calls)

    def run_concurrently[First, Second](
        self, first: Callable[[], First], second: Callable[[], Second]
    ) -> tuple[First, Second]:
        """Run two independent stages that call `map`, so that each uses the workers that the other leaves idle.

        With one worker they run in this order. Otherwise `second` runs in another thread.
        """
        if self.worker_count == 1:
            return first(), second()
        with ThreadPoolExecutor(1) as threads:
            future = threads.submit(copy_context().run, second)
            try:
                return first(), future.result()
            except BaseException:
                self.stop()  # or leaving the block would wait for `second`
                raise

    def _call_locally(self, function: Callable[..., Any], *arguments: Any) -> Any:
        self._raise_if_stopped()
        # A search that runs as a task of another search keeps the outer flag.
        with cancellation_flag.set(cancellation_flag.get() or self._stop_flag):
            return function(*arguments)

    def _collect_results(self, pool: ProcessPool, futures: deque[Future]) -> Iterator[Any]:
        while futures:
            self._raise_if_stopped()
            if (
                not futures[0].done()
                and (self._can_train_here or pool.has_failed)
                and (job := pool.take_job_before_startup())
            ):
                job.result.set_result(self._call_locally(job.function, job.dataset, *job.arguments))
            elif wait([futures[0]], POLL_INTERVAL_SECONDS).done:
                yield futures.popleft().result()

    def _raise_if_stopped(self) -> None:
        if self._stop_flag.is_set():
            raise SearchCancelled
