"""Stopping a run where it can save itself: on Ctrl-C or SIGTERM, or at a time limit."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_limit: ContextVar["TimeLimit | None"] = ContextVar("limit", default=None)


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
        """Ask this before each piece of work whose result will be kept."""
        allowed = not self.is_up
        self.note_work()
        return allowed


@contextmanager
def time_limit(minutes: float) -> Iterator[TimeLimit]:
    """Any training within the block stops at the limit, as it does on Ctrl-C."""
    limit = TimeLimit(minutes)
    token = _limit.set(limit)
    try:
        yield limit
    finally:
        _limit.reset(token)


class StopRequest:
    """Training asks before each update whether a stop is due."""

    def __init__(self) -> None:
        self._is_signalled = False

    def is_due(self) -> bool:
        if self._is_signalled:
            return True
        limit = _limit.get()
        return limit is not None and not limit.allows_work()

    def handle_signal(self, *_: object) -> None:
        if self._is_signalled:
            raise KeyboardInterrupt
        self._is_signalled = True


@contextmanager
def deferred_interruption() -> Iterator[StopRequest]:
    """Within the block, the first signal only requests a stop. A second one interrupts at once."""
    request = StopRequest()
    previous_handlers = {}
    if threading.current_thread() is threading.main_thread():  # no other may handle signals
        for number in (signal.SIGINT, signal.SIGTERM):
            previous_handlers[number] = signal.signal(number, request.handle_signal)
    try:
        yield request
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
