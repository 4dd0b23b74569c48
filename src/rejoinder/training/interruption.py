"""Stopping a run where it can save itself: on Ctrl-C or SIGTERM, or at a time limit."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class TimeLimit:
    """The first piece of work is always allowed, so that repeating a command gets on however short its limit is."""

    def __init__(self, minutes: float = math.inf) -> None:
        self._end = time.monotonic() + 60 * minutes
        self._has_worked = False

    @property
    def is_up(self) -> bool:
        return self._has_worked and time.monotonic() >= self._end

    def note_work(self) -> None:
        self._has_worked = True

    def allows_work(self) -> bool:
        """To be asked before each piece whose result will be kept."""
        allowed = not self.is_up
        self.note_work()
        return allowed


_limit = ContextVar[TimeLimit | None]("limit", default=None)


@contextmanager
def time_limit(minutes: float) -> Iterator[TimeLimit]:
    """Any training within it stops at the limit as it does on Ctrl-C."""
    token = _limit.set(limit := TimeLimit(minutes))
    try:
        yield limit
    finally:
        _limit.reset(token)


class _Stop(threading.Event):
    """Training looks at it before each update."""

    def is_set(self) -> bool:
        return super().is_set() or not (_limit.get() or TimeLimit()).allows_work()


@contextmanager
def deferred_interruption() -> Iterator[threading.Event]:
    """Yields an event that the first signal sets, or the time limit. A second signal interrupts at once."""
    asked = _Stop()

    def handle(*_: object) -> None:
        if asked.wait(0):
            raise KeyboardInterrupt
        asked.set()

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield asked
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
