"""The queue before a model. A request that finds it idle waits for nothing.

Completions go first, since an agent is typing. Where the network writes the replies, waiting requests share a batch.
Where it only helps a memory, a batch would gain nothing, and the memory answers alone while the queue is long.
"""

import asyncio
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import lru_cache

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.server.errors import RefusedError
from rejoinder.server.limits import MAX_WAITING, PATIENCE_SECONDS
from rejoinder.server.metrics import Metrics
from rejoinder.suggest.question import Question
from rejoinder.suggest.responder import Responder
from rejoinder.suggest.types import Answer, Request

_MAX_TOGETHER = 6
_HEAD_START = 2.0  # seconds. A completion passes no request that has waited longer, so that none starves
_LISTS_KEPT = 16  # of approved replies
_SMOOTHING = 0.2  # the weight of the latest answer's time


@dataclass(order=True)
class _Waiting:
    rank: float
    since: float = field(compare=False)
    dialogue: Dialogue = field(compare=False)
    request: Request = field(compare=False)
    answer: asyncio.Future[Answer] = field(compare=False)


class Batcher:
    def __init__(self, responder: Responder, metrics: Metrics, patience: float = PATIENCE_SECONDS) -> None:
        self.responder, self._metrics, self._patience = responder, metrics, patience
        settings = responder.settings
        self._can_hurry = settings.memory and responder.model.config.recipe.has_network
        self._most_together = _MAX_TOGETHER if settings.writing or not settings.memory else 1
        self._seconds = 0.0  # that an answer takes with the network
        self._queue = list[_Waiting]()
        self._open = 0
        self._threads = ThreadPoolExecutor(responder.workers, "rejoinder-model")
        self._working = list[asyncio.Task[None]]()
        # A list is prepared once, on a thread of its own, and only the requests that bring it wait for that.
        preparing = ThreadPoolExecutor(1, "rejoinder-lists")
        self._approval = lru_cache(_LISTS_KEPT)(lambda replies: preparing.submit(responder.approval, replies))

    @property
    def is_idle(self) -> bool:
        return not self._open

    async def answer(self, dialogue: Dialogue, request: Request) -> Answer:
        if self._open >= MAX_WAITING:
            raise RefusedError(429, f"{MAX_WAITING} requests are waiting already.", headers={"Retry-After": "1"})
        self._open += 1
        try:
            with self._metrics.waiting.track_inprogress():
                if isinstance(request.approved, Sequence):
                    prepared = asyncio.wrap_future(self._approval(tuple(request.approved)))
                    request = replace(request, approved=await asyncio.shield(prepared))
                answer = await self._enqueue(dialogue, request)
        finally:
            self._open -= 1
        self._metrics.silences.inc(not answer)
        return answer

    def _enqueue(self, dialogue: Dialogue, request: Request) -> asyncio.Future[Answer]:
        now, answer = time.monotonic(), asyncio.get_running_loop().create_future()
        rank = now - _HEAD_START if request.prefix else now
        self._queue.append(_Waiting(rank, now, dialogue, request, answer))
        self._working = [task for task in self._working if not task.done()]
        if len(self._working) < self.responder.workers:
            self._working.append(asyncio.create_task(self._work()))
        return answer

    async def _work(self) -> None:
        while batch := self._next_batch():
            if hurries := self._is_behind(batch):
                for waiting in batch:
                    waiting.request = replace(waiting.request, memory_alone=True)
                self._metrics.memory_alone.inc(sum(waiting.request.method == "default" for waiting in batch))
            self._metrics.batch.observe(len(batch))
            began = time.monotonic()
            outcomes = await asyncio.get_running_loop().run_in_executor(self._threads, self._outcomes, batch)
            if not hurries:
                seconds = (time.monotonic() - began) / len(batch)
                self._seconds += _SMOOTHING * (seconds - self._seconds) if self._seconds else seconds
            for waiting, outcome in zip(batch, outcomes, strict=True):
                if waiting.answer.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    waiting.answer.set_exception(outcome)
                else:
                    waiting.answer.set_result(outcome)

    def _next_batch(self) -> list[_Waiting]:
        """Without the requests whose callers have left."""
        self._queue = sorted(waiting for waiting in self._queue if not waiting.answer.cancelled())
        batch, self._queue = self._queue[: self._most_together], self._queue[self._most_together :]
        return batch

    def _is_behind(self, batch: list[_Waiting]) -> bool:
        """Whether the network could not get through all that is waiting in time."""
        if not self._can_hurry or not self._queue:
            return False
        waited = time.monotonic() - min(waiting.since for waiting in (*batch, *self._queue))
        return waited + self._seconds * (len(batch) + len(self._queue)) / self.responder.workers > self._patience

    def _outcomes(self, batch: list[_Waiting]) -> list[Answer | Exception]:
        begun = list(map(self._begin, batch))
        answers = iter(self._finish([each for each in begun if isinstance(each, Question)]))
        return [next(answers) if isinstance(each, Question) else each for each in begun]

    def _begin(self, waiting: _Waiting) -> Question | Exception:
        try:
            return self.responder.begin([waiting.dialogue], waiting.request)[0]
        except Exception as error:
            return error

    def _finish(self, questions: list[Question]) -> Sequence[Answer | Exception]:
        """A failure is left to the request that caused it."""
        try:
            return self.responder.finish(questions)
        except Exception as error:
            return [error] if len(questions) == 1 else [self._finish([each])[0] for each in questions]
