"""The queue before a model. A request that finds it idle waits for nothing.

Completions go first, since an agent is typing. Where the network writes the replies, waiting requests share a batch.
Where it only helps a memory, a batch would gain nothing, and the memory answers alone while the queue is long.
"""

import asyncio
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import lru_cache

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.server.errors import RefusedError
from rejoinder.server.limits import MAX_WAITING, PATIENCE_SECONDS
from rejoinder.server.metrics import Metrics
from rejoinder.suggest.question import Question
from rejoinder.suggest.responder import Responder
from rejoinder.suggest.types import Answer, Request

_MAX_BATCH_SIZE = 6
_HEAD_START = 2.0  # seconds. A completion passes no request that has waited longer, so that none starves
_CACHED_LISTS = 16  # of approved replies
_SMOOTHING = 0.2  # the weight of the latest answer's time


@dataclass
class _Job:
    """A request in the queue."""

    priority: float  # the lowest goes first
    arrived_at: float
    dialogue: Dialogue
    request: Request
    answer: asyncio.Future[Answer]


class Batcher:
    def __init__(self, responder: Responder, metrics: Metrics, patience: float = PATIENCE_SECONDS) -> None:
        """The memory answers alone while the network would need more than `patience` seconds for the queue."""
        self.responder = responder
        self._metrics = metrics
        self._patience = patience
        settings = responder.settings
        self._can_skip_network = settings.memory and responder.model.config.recipe.has_network
        self._max_batch_size = _MAX_BATCH_SIZE if settings.writing or not settings.memory else 1
        self._seconds_per_answer = 0.0  # a moving average of the answers with the network
        self._queue: list[_Job] = []
        self._open_count = 0  # of the requests that are queued or being answered
        self._threads = ThreadPoolExecutor(responder.workers, "rejoinder-model")
        self._workers: list[asyncio.Task[None]] = []
        # A list is prepared once, on a thread of its own, and only the requests that bring it wait for that.
        list_thread = ThreadPoolExecutor(1, "rejoinder-lists")
        self._prepare_list = lru_cache(_CACHED_LISTS)(lambda replies: list_thread.submit(responder.approval, replies))

    @property
    def is_idle(self) -> bool:
        return self._open_count == 0

    async def answer(self, dialogue: Dialogue, request: Request) -> Answer:
        if self._open_count >= MAX_WAITING:
            raise RefusedError(429, f"{MAX_WAITING} requests are waiting already.", headers={"Retry-After": "1"})
        self._open_count += 1
        try:
            with self._metrics.waiting.track_inprogress():
                if isinstance(request.approved, Sequence):
                    prepared = asyncio.wrap_future(self._prepare_list(tuple(request.approved)))
                    request = replace(request, approved=await asyncio.shield(prepared))
                answer = await self._enqueue(dialogue, request)
        finally:
            self._open_count -= 1
        if not answer:
            self._metrics.silences.inc()
        return answer

    def _enqueue(self, dialogue: Dialogue, request: Request) -> asyncio.Future[Answer]:
        now = time.monotonic()
        priority = now - _HEAD_START if request.prefix else now
        answer = asyncio.get_running_loop().create_future()
        self._queue.append(_Job(priority, now, dialogue, request, answer))
        self._workers = [task for task in self._workers if not task.done()]
        if len(self._workers) < self.responder.workers:
            self._workers.append(asyncio.create_task(self._work()))
        return answer

    async def _work(self) -> None:
        while batch := self._next_batch():
            skips_network = self._is_behind(batch)
            if skips_network:
                for job in batch:
                    job.request = replace(job.request, memory_alone=True)
                self._metrics.memory_alone.inc(sum(job.request.method == "default" for job in batch))
            self._metrics.batch.observe(len(batch))
            began = time.monotonic()
            outcomes = await asyncio.get_running_loop().run_in_executor(self._threads, self._answer_batch, batch)
            if not skips_network:
                self._record_time((time.monotonic() - began) / len(batch))
            for job, outcome in zip(batch, outcomes, strict=True):
                if job.answer.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    job.answer.set_exception(outcome)
                else:
                    job.answer.set_result(outcome)

    def _next_batch(self) -> list[_Job]:
        """Take the most urgent jobs off the queue, and drop those whose callers have left."""
        jobs = [job for job in self._queue if not job.answer.cancelled()]
        jobs.sort(key=lambda job: job.priority)
        self._queue = jobs[self._max_batch_size :]
        return jobs[: self._max_batch_size]

    def _is_behind(self, batch: list[_Job]) -> bool:
        """Whether the network could not get through all that is waiting in time."""
        if not self._can_skip_network or not self._queue:
            return False
        jobs = batch + self._queue
        waited = time.monotonic() - min(job.arrived_at for job in jobs)
        still_needed = self._seconds_per_answer * len(jobs) / self.responder.workers
        return waited + still_needed > self._patience

    def _record_time(self, seconds: float) -> None:
        if self._seconds_per_answer:
            self._seconds_per_answer += _SMOOTHING * (seconds - self._seconds_per_answer)
        else:
            self._seconds_per_answer = seconds

    def _answer_batch(self, batch: list[_Job]) -> list[Answer | Exception]:
        """An answer or an error for each job. This runs on one of the model's threads."""
        prepared = [self._begin(job) for job in batch]
        answers = iter(self._finish([each for each in prepared if isinstance(each, Question)]))
        return [next(answers) if isinstance(each, Question) else each for each in prepared]

    def _begin(self, job: _Job) -> Question | Exception:
        try:
            return self.responder.begin([job.dialogue], job.request)[0]
        except Exception as error:
            return error

    def _finish(self, questions: list[Question]) -> Sequence[Answer | Exception]:
        """If a batch fails, its questions are tried one by one, so that only the one that caused it gets the error."""
        try:
            return self.responder.finish(questions)
        except Exception as error:
            if len(questions) == 1:
                return [error]
            return [self._finish([question])[0] for question in questions]
