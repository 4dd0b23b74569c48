"""The processes of a run. One without a network is a single process, and imports no torch."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol, TypeVar

from rejoinder.extras import needing_extra
from rejoinder.recipes.settings import Recipe

_Result = TypeVar("_Result")


class Processes(Protocol):
    """What every run asks of them. `distributed.ProcessGroup` describes the methods."""

    is_main: bool

    def run_on_main(self, work: Callable[[], _Result]) -> _Result: ...

    def maximum(self, number: float) -> float: ...

    def together(self) -> AbstractContextManager[None]: ...


class _SingleProcess:
    is_main = True

    def run_on_main(self, work: Callable[[], _Result]) -> _Result:
        return work()

    def maximum(self, number: float) -> float:
        return number

    def together(self) -> AbstractContextManager[None]:
        return nullcontext()


def processes_for(recipe: Recipe) -> Processes:
    if not recipe.has_network:
        return _SingleProcess()
    with needing_extra("Training a network", otherwise="The recipe `instant` works without: add --recipe instant."):
        from rejoinder.training.distributed import current_group

    return current_group()


def keep_on_main(processes: Processes, work: Callable[[], _Result]) -> _Result | None:
    """Like `run_on_main`, for a result that is too large to send. The other processes get None, or the error."""
    results: list[_Result] = []
    processes.run_on_main(lambda: results.append(work()))
    return results[0] if results else None
