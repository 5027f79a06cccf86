"""When to write a checkpoint: now and then, and on Ctrl-C or SIGTERM."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType

_SECONDS_BETWEEN = 5.0
_MOST_TIME_SHARE = 0.02  # A large model on a slow disk is saved less often.
_Handler = Callable[[int, FrameType | None], object]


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


class Terminated(SystemExit):
    """What SIGTERM raises. Unlike Ctrl-C's error, programs do not catch it to go on with something else."""


def _terminate(number: int, frame: FrameType | None) -> None:
    raise Terminated(128 + number)  # What a shell reports for a signal.


@contextmanager
def _handling(number: int, usual: _Handler | signal.Handlers, handler: _Handler) -> Iterator[None]:
    """Put `handler` in the place of `usual` for a while. A handler of the caller's own is left to do its work."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(number) is not usual:
        yield
        return
    signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, usual)


def raising_on_sigterm() -> AbstractContextManager[None]:
    """SIGTERM unwinds the stack as Ctrl-C does, where it would end the process with nothing saved or cleaned up."""
    return _handling(signal.SIGTERM, signal.SIG_DFL, _terminate)


@contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """Hold back Ctrl-C and SIGTERM until the block ends, so that a step is never saved half done.

    A second Ctrl-C is not held back. A second SIGTERM is: a job and its wrapper often each pass one on.
    """
    asked, received = threading.Event(), set()

    def note(number: int, frame: FrameType | None) -> None:
        if number == signal.SIGINT and asked.is_set():
            raise KeyboardInterrupt
        received.add(number)
        asked.set()

    with _handling(signal.SIGINT, signal.default_int_handler, note), _handling(signal.SIGTERM, _terminate, note):
        yield asked
    if signal.SIGTERM in received:
        _terminate(signal.SIGTERM, None)
    if received:
        raise KeyboardInterrupt
