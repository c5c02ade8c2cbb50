"""Runs calls on the workers of a Dask cluster."""

import logging
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any
from uuid import uuid4
from weakref import WeakKeyDictionary

from structsearch.blas import ACCELERATE_VARIABLE, get_thread_controller, is_single_threaded
from structsearch.data.dataset import Dataset
from structsearch.data.splits import Split
from structsearch.errors import InputError, StructSearchError, import_extra
from structsearch.version import __version__

CONNECT_TIMEOUT_SECONDS, FIRST_WORKER_TIMEOUT_SECONDS = 10, 30
POLL_INTERVAL_SECONDS = 0.1


def _limit_threads() -> bool:
    """Runs in a Dask worker. Return whether its BLAS now uses one thread."""
    get_thread_controller().limit(limits=1)
    return is_single_threaded()


class _Opaque:
    """Dask would look through tuples and dataclasses for its own keys, and rebuild them."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _unwrap(value: Any) -> Any:
    return value.content if isinstance(value, _Opaque) else value


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    get_thread_controller().limit(limits=1)
    return function(*map(_unwrap, arguments))


class DaskPool:
    def __init__(self, address: str) -> None:
        if re.search(r"[@?=\s]", address):  # refused unquoted, before Dask can log it or look it up as a host name
            raise InputError(
                "--dask takes an address such as tcp://host:8786, with no user name, password or parameters. "
                "For authentication, use Dask's TLS settings."
            )
        self._distributed = import_extra("distributed", "dask")
        self._address = address
        self._dataset_futures: WeakKeyDictionary[Dataset, Any] = WeakKeyDictionary()
        try:
            self._client = self._distributed.Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"No Dask scheduler answers at {address}: {error}. Check --dask.") from None
        try:
            self._require_workers()
        except BaseException:
            self.close()
            raise
        self.worker_count = sum(self._client.nthreads().values())

    def _require_workers(self) -> None:
        try:
            self._client.wait_for_workers(1, timeout=FIRST_WORKER_TIMEOUT_SECONDS)
        except TimeoutError:
            raise InputError(f"The Dask scheduler at {self._address} has no worker. Start one: dask worker") from None
        releases = self._client.run(lambda: __import__("structsearch").__version__, on_error="return")
        for worker, release in releases.items():
            if release != __version__:
                raise InputError(f"The Dask worker {worker} needs structsearch {__version__}, and gave: {release}")
        for worker, is_limited in self._client.run(_limit_threads).items():
            if not is_limited:
                raise InputError(
                    f"The Dask worker {worker} uses several BLAS threads, so its results would depend on their count. "
                    f"Start it with {ACCELERATE_VARIABLE}=1 in its environment."
                )

    def _broadcast(self, value: Dataset | Split) -> Any:
        """Return a future of `value`. As a task's result it is sent to each worker once, and survives their loss."""
        return self._client.submit(_unwrap, _Opaque(value), key=f"{type(value).__name__}-{uuid4().hex}")

    def map(
        self,
        function: Callable[..., Any],
        dataset: Dataset,
        calls: Sequence[tuple[Any, ...]],
        raise_if_stopped: Callable[[], None],
    ) -> Iterator[Any]:
        """Yield `function(dataset, *call)` for each call, in order. Dask cancels a task whose future is dropped."""
        futures: deque[Any] = deque()
        try:
            if dataset not in self._dataset_futures:
                self._dataset_futures[dataset] = self._broadcast(dataset)
            splits = {id(value): value for call in calls for value in call if isinstance(value, Split)}
            shared = {id(dataset): self._dataset_futures[dataset]} | {
                key: self._broadcast(split) for key, split in splits.items()
            }
            for index, call in enumerate(calls):
                arguments = (shared.get(id(value), _Opaque(value)) for value in (dataset, *call))
                futures.append(self._client.submit(_call, function, *arguments, pure=False, priority=-index))
            while futures:
                raise_if_stopped()
                with suppress(TimeoutError):
                    futures[0].exception(timeout=POLL_INTERVAL_SECONDS)
                if futures[0].done():
                    yield futures.popleft().result()
        except (self._distributed.KilledWorker, CancelledError, OSError) as error:
            cause = "the connection was lost"
            if isinstance(error, self._distributed.KilledWorker):
                cause = "its workers died on one network, most likely for lack of memory"
            raise StructSearchError(
                f"The Dask cluster at {self._address} failed: {cause}. `structsearch resume` continues from here."
            ) from error
        finally:
            futures.clear()

    def close(self) -> None:
        with self._distributed.utils.silence_logging_cmgr(logging.CRITICAL):  # a lost scheduler gives a traceback here
            self._client.close()
