"""The processes that train one model, as torchrun starts them. Only the first, the leader, touches the model folder."""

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

_Result = TypeVar("_Result")
_LEADERS_TIME = timedelta(days=1)  # such as for clustering a huge corpus. A process that dies is noticed at once


class ProcessGroup:
    def __init__(self) -> None:
        state = PartialState(cpu=best_device().type == "cpu")
        self.rank, self.size, self.is_main = state.process_index, state.num_processes, state.is_main_process
        self.device = best_device() if self.size == 1 else state.device
        # Decisions go from host to host, so that agreeing on one never waits for a GPU.
        self._hosts = distributed.new_group(backend="gloo", timeout=_LEADERS_TIME) if self.size > 1 else None

    def run_on_main(self, work: Callable[[], _Result]) -> _Result:
        """Only the leader does the work. Everyone gets its result, or its error."""
        if self.size == 1:
            return work()
        outcome: list[Any] = [None, None]
        try:
            outcome[0] = work() if self.is_main else None
        except (RejoinderError, OSError) as error:
            outcome[1] = error
        distributed.broadcast_object_list(outcome, group=self._hosts)
        if outcome[1]:
            raise outcome[1]
        return outcome[0]

    def all_max(self, *numbers: float) -> list[float]:
        values = torch.tensor(numbers, dtype=torch.float64)
        if self.size > 1:
            distributed.all_reduce(values, distributed.ReduceOp.MAX, self._hosts)
        return values.tolist()

    def all_reduce(self, tensors: Iterable[Tensor]) -> None:
        """Each becomes its sum over the processes."""
        if self.size > 1:
            parts = list(tensors)
            distributed.all_reduce(joined := torch.cat([part.flatten() for part in parts]))
            for part, total in zip(parts, joined.split([part.numel() for part in parts]), strict=True):
                part.copy_(total.view_as(part))

    def broadcast(self, tensors: Iterable[Tensor]) -> None:
        """Each becomes what the leader has."""
        for tensor in tensors if self.size > 1 else ():
            distributed.broadcast(tensor, 0)

    @contextmanager
    def together(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            if not (isinstance(error, distributed.DistError) or "gloo" in str(error)):
                raise
            cause = " ".join(str(error).split())[:400]
            raise RejoinderError(
                f"The processes lost touch. If one was stopped, the same command resumes. {cause}"
            ) from error


@cache
def current_group() -> ProcessGroup:
    return ProcessGroup()
