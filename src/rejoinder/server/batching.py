"""Requests that arrive while the model is busy are answered together. One that finds it idle waits for nothing."""

import asyncio
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from rejoinder.corpus.dialogue import Dialogue
from rejoinder.errors import RejoinderError
from rejoinder.server.errors import RefusedError
from rejoinder.server.limits import MOST_WAITING
from rejoinder.server.metrics import Metrics
from rejoinder.suggest.answers import Answer, Request
from rejoinder.suggest.question import Question
from rejoinder.suggest.responder import Responder

_MOST_TOGETHER = 16


class _Waiting(NamedTuple):
    dialogue: Dialogue
    request: Request
    answer: asyncio.Future[Answer]


class Batcher:
    def __init__(self, responder: Responder, metrics: Metrics) -> None:
        self.responder, self.metrics = responder, metrics
        self._queue, self._open = deque[_Waiting](), 0
        self._thread = ThreadPoolExecutor(1, "rejoinder-model")
        self._working: asyncio.Task[None] | None = None
        metrics.waiting.set_function(lambda: self._open)

    async def answer(self, dialogue: Dialogue, request: Request) -> Answer:
        if self._open >= MOST_WAITING:
            raise RefusedError(429, f"{MOST_WAITING} requests are waiting already.", headers={"Retry-After": "1"})
        self._queue.append(waiting := _Waiting(dialogue, request, asyncio.get_running_loop().create_future()))
        if self._working is None or self._working.done():
            self._working = asyncio.create_task(self._work())
        self._open += 1
        try:
            answer = await waiting.answer
        finally:
            self._open -= 1
        self.metrics.silences.inc(not answer)
        return answer

    async def _work(self) -> None:
        while batch := [self._queue.popleft() for _ in range(min(len(self._queue), _MOST_TOGETHER))]:
            self.metrics.batch.observe(len(batch))
            try:
                outcomes = await asyncio.get_running_loop().run_in_executor(self._thread, self._outcomes, batch)
            except Exception as error:  # the batch fails, and the server goes on
                outcomes = [error] * len(batch)
            for waiting, outcome in zip(batch, outcomes, strict=True):
                if waiting.answer.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    waiting.answer.set_exception(outcome)
                else:
                    waiting.answer.set_result(outcome)

    def _outcomes(self, batch: list[_Waiting]) -> list[Answer | Exception]:
        begun = list(map(self._begin, batch))
        answers = iter(self.responder.finish([each for each in begun if isinstance(each, Question)]))
        return [next(answers) if isinstance(each, Question) else each for each in begun]

    def _begin(self, waiting: _Waiting) -> Question | RejoinderError:
        try:
            return self.responder.begin([waiting.dialogue], waiting.request)[0]
        except RejoinderError as error:
            return error
