"""Cooperative cancellation: training checks a flag wherever it checks its deadline."""

import threading
from contextvars import ContextVar

cancellation_flag: ContextVar[threading.Event | None] = ContextVar("cancellation_flag", default=None)


class SearchCancelled(BaseException):
    """A stop of the search was requested. Like KeyboardInterrupt, it must not be recorded as a candidate's failure."""


def raise_if_cancelled() -> None:
    """Raise SearchCancelled if the calling context has a cancellation flag that is set."""
    if (flag := cancellation_flag.get()) is not None and flag.is_set():
        raise SearchCancelled
