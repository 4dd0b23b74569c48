"""The processes that train one model, as torchrun starts them. Only the main one touches the model folder."""

import atexit
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

import torch
from accelerate import PartialState
from torch import Tensor, distributed

from rejoinder.errors import RejoinderError
from rejoinder.model.base import best_device
from rejoinder.store.files import one_line

_Result = TypeVar("_Result")
# How long the others wait for the main process, as while it clusters a huge corpus. One that dies is noticed at once.
_TIMEOUT = timedelta(days=1)


class ProcessGroup:
    def __init__(self) -> None:
        state = PartialState(cpu=best_device().type == "cpu")
        self.rank: int = state.process_index
        self.size: int = state.num_processes
        self.is_main: bool = state.is_main_process
        self.device = best_device() if self.size == 1 else state.device
        # Decisions go from host to host, so that agreeing on one never waits for a GPU.
        self._hosts = distributed.new_group(backend="gloo", timeout=_TIMEOUT) if self.size > 1 else None
        if self.size > 1:
            atexit.register(self._close)

    def _close(self) -> None:
        """End the groups' threads. One that is still at work while Python shuts down would abort the process."""
        self._hosts = None
        if distributed.is_initialized():
            distributed.destroy_process_group()

    def run_on_main(self, work: Callable[[], _Result]) -> _Result:
        """Only the main process does the work. Every process gets its result, or its error."""
        if self.size == 1:
            return work()
        result = failure = None
        if self.is_main:
            try:
                result = work()
            except (RejoinderError, OSError) as error:
                failure = error
        message: list[Any] = [result, failure]
        distributed.broadcast_object_list(message, group=self._hosts)
        shared_result, shared_failure = message
        if shared_failure:
            raise shared_failure
        return shared_result

    def maximum(self, number: float) -> float:
        """Give the largest of the processes' numbers."""
        if self.size == 1:
            return float(number)
        largest = torch.tensor([number], dtype=torch.float64)
        distributed.all_reduce(largest, distributed.ReduceOp.MAX, self._hosts)
        return largest.item()

    def all_reduce(self, tensors: Iterable[Tensor]) -> None:
        """Each tensor becomes its sum over the processes."""
        if self.size == 1:
            return
        parts = list(tensors)
        joined = torch.cat([part.flatten() for part in parts])
        distributed.all_reduce(joined)
        for part, total in zip(parts, joined.split([part.numel() for part in parts]), strict=True):
            part.copy_(total.view_as(part))

    def broadcast(self, tensors: Iterable[Tensor]) -> None:
        """Each tensor becomes what the main process has."""
        if self.size == 1:
            return
        for tensor in tensors:
            distributed.broadcast(tensor, 0)

    @contextmanager
    def together(self) -> Iterator[None]:
        """Within the block, the loss of another process becomes a message for the user."""
        try:
            yield
        except RuntimeError as error:
            if not (isinstance(error, distributed.DistError) or "gloo" in str(error)):
                raise
            raise RejoinderError(
                f"The processes lost touch. If one was stopped, the same command resumes. {one_line(error, 400)}"
            ) from error


@cache
def current_group() -> ProcessGroup:
    return ProcessGroup()
