"""When to write a checkpoint: now and then, and on Ctrl-C."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_SECONDS_BETWEEN = 5.0
_MOST_TIME_SHARE = 0.02  # A large model on a slow disk is saved less often.


class Timer:
    def __init__(self) -> None:
        self._next = time.monotonic() + _SECONDS_BETWEEN

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next

    @contextmanager
    def saving(self) -> Iterator[None]:
        started = time.monotonic()
        yield
        now = time.monotonic()
        self._next = now + max(_SECONDS_BETWEEN, (now - started) / _MOST_TIME_SHARE)


@contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """Hold back the first Ctrl-C until the block ends, so that a step is never saved half done. A second is not."""
    asked = threading.Event()
    on_main_thread = threading.current_thread() is threading.main_thread()
    if not on_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield asked
        return

    def note(*_: object) -> None:
        asked.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    signal.signal(signal.SIGINT, note)
    try:
        yield asked
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if asked.is_set():
        raise KeyboardInterrupt
