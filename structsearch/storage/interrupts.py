"""Defers Ctrl-C until the end of a transaction.

An interrupt within a transaction can leave its lock with a connection that SQLAlchemy has invalidated. The write that
records the stopped state would then wait for that lock.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType


@dataclass
class _DeferringHandler:
    """Defers only the first SIGINT, so that the user can still abort a call to a server that hangs."""

    handler: Callable[[int, FrameType | None], object]
    signal_count: int = 0

    def __call__(self, signal_number: int, frame: FrameType | None) -> None:
        self.signal_count += 1
        if self.signal_count > 1:
            self.handler(signal_number, frame)


@contextmanager
def defer_interrupt() -> Iterator[None]:
    """Deliver SIGINT at the end of the block; if blocks are nested, at the end of the outermost."""
    handler = signal.getsignal(signal.SIGINT)
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or not callable(handler) or isinstance(handler, _DeferringHandler):
        yield
        return
    signal.signal(signal.SIGINT, deferring_handler := _DeferringHandler(handler))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if deferring_handler.signal_count == 1:
            handler(signal.SIGINT, None)
