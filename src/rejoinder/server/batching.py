"""Requests that arrive while the model is busy are answered together. One that finds it idle waits for nothing."""

import asyncio
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple

from rejoinder.corpus.dialogue import Dialogue
from rejoinder.server.errors import RefusedError
from rejoinder.server.limits import MOST_WAITING
from rejoinder.server.metrics import Metrics
from rejoinder.suggest.answers import Answer, Request
from rejoinder.suggest.question import Question
from rejoinder.suggest.responder import Responder

_MOST_TOGETHER = 6


class _Waiting(NamedTuple):
    dialogue: Dialogue
    request: Request
    answer: asyncio.Future[Answer]


class Batcher:
    def __init__(self, responder: Responder, metrics: Metrics) -> None:
        self.responder, self.metrics = responder, metrics
        self._queue, self._open = deque[_Waiting](), 0
        self._threads = ThreadPoolExecutor(responder.workers, "rejoinder-model")
        self._working: list[asyncio.Task[None]] = []
        metrics.waiting.set_function(lambda: self._open)

    async def answer(self, dialogue: Dialogue, request: Request) -> Answer:
        if self._open >= MOST_WAITING:
            raise RefusedError(429, f"{MOST_WAITING} requests are waiting already.", headers={"Retry-After": "1"})
        self._queue.append(waiting := _Waiting(dialogue, request, asyncio.get_running_loop().create_future()))
        self._working = [task for task in self._working if not task.done()]
        if len(self._working) < self.responder.workers:
            self._working.append(asyncio.create_task(self._work()))
        self._open += 1
        try:
            answer = await waiting.answer
        finally:
            self._open -= 1
        self.metrics.silences.inc(not answer)
        return answer

    async def _work(self) -> None:
        while self._queue:
            taken = (self._queue.popleft() for _ in range(len(self._queue)))
            if not (batch := list(islice((each for each in taken if not each.answer.cancelled()), _MOST_TOGETHER))):
                continue
            self.metrics.batch.observe(len(batch))
            outcomes = await asyncio.get_running_loop().run_in_executor(self._threads, self._outcomes, batch)
            for waiting, outcome in zip(batch, outcomes, strict=True):
                if waiting.answer.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    waiting.answer.set_exception(outcome)
                else:
                    waiting.answer.set_result(outcome)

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
