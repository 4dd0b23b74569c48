"""What a run asks of its `Team`, for a run without a network, which is one process and imports no torch."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

_Result = TypeVar("_Result")


class Alone:
    leads = True

    def from_leader(self, work: Callable[[], _Result]) -> _Result:
        return work()

    def largest(self, *numbers: float) -> list[float]:
        return list(numbers)

    def together(self) -> AbstractContextManager[None]:
        return nullcontext()
