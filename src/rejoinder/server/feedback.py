"""`/v1/feedback`: what an agent was shown and what they sent, kept as counts."""

import asyncio
import logging
from functools import partial
from typing import Annotated, get_args

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field

from rejoinder.dialogues.dialogue import ASSISTANT, tidy
from rejoinder.dialogues.speakers import assign_roles
from rejoinder.server.conversation_log import ConversationLog
from rejoinder.server.errors import REFUSALS, RefusedError, check_conversation_length
from rejoinder.server.limits import MAX_MESSAGES
from rejoinder.server.metrics import Metrics, counter_total
from rejoinder.server.service import Service
from rejoinder.server.suggestions import ACCEPT_WHOLE_FLOATS, Integer, Message, Text
from rejoinder.server.uptake import Outcome, measure_uptake
from rejoinder.store.folder import Model
from rejoinder.suggest.situation import as_dialogue
from rejoinder.suggest.types import MAX_OTHERS

_logger = logging.getLogger(__name__)

Id = Annotated[str, Field(max_length=200)] | Integer | None


class FeedbackRequest(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    shown: list[Text] = Field(max_length=MAX_OTHERS, description="The suggestions that the agent saw.")
    sent: Text = Field(min_length=1, description="The reply that the agent sent.")
    messages: list[Message] = Field(default=[], max_length=MAX_MESSAGES, description="The conversation before it.")
    keystrokes: Annotated[int, Field(ge=0, le=10**6), ACCEPT_WHOLE_FLOATS] | None = Field(
        default=None, description="The keys that the agent pressed. Otherwise they are estimated."
    )
    customer_id: Id = Field(default=None, description="Stored with the conversation, so that it can be forgotten.")
    conversation_id: Id = Field(default=None, description="The same for each reply of one conversation.")


class Totals(BaseModel):
    """Since the server began. All but `replies` are shares, from 0 to 1."""

    replies: int
    taken: float
    edited: float
    ignored: float
    keystrokes_saved: float


class Feedback(BaseModel):
    outcome: Outcome
    totals: Totals


def feedback_routes(service: Service, log: ConversationLog | None) -> APIRouter:
    router = APIRouter(prefix="/v1")
    metrics = service.metrics
    _register_shares(metrics)

    @router.get("/feedback", operation_id="totals")
    async def totals() -> Totals:
        return _totals(metrics)

    @router.post("/feedback", responses=REFUSALS, operation_id="feedback")
    async def feedback(body: FeedbackRequest) -> Feedback:
        """Counts whether a suggestion was taken, edited or ignored."""
        uptake = await asyncio.to_thread(measure_uptake, body.shown, body.sent)
        if log and body.messages and body.sent.strip():
            await asyncio.to_thread(_log_conversation, body, log, service.batcher.responder.model)
        metrics.feedback.labels(uptake.outcome).inc()
        metrics.characters.inc(uptake.characters)
        metrics.keystrokes.inc(uptake.keystrokes if body.keystrokes is None else body.keystrokes)
        return Feedback(outcome=uptake.outcome, totals=_totals(metrics))

    @router.api_route(
        "/feedback", methods=["OPTIONS", "PUT", "PATCH", "DELETE", "TRACE", "QUERY"], include_in_schema=False
    )
    async def other_method() -> None:
        """Starlette would allow only the methods of the path's first route."""
        raise RefusedError(405, "Method Not Allowed", headers={"Allow": "GET, HEAD, POST"})

    return router


def _register_shares(metrics: Metrics) -> None:
    """Have the gauges of shares computed whenever the metrics are read."""

    def share(name: str) -> float:
        return getattr(_totals(metrics), name)

    for outcome in get_args(Outcome):
        metrics.feedback.labels(outcome)  # so that the count is reported while it is still 0
        metrics.uptake.labels(outcome).set_function(partial(share, outcome))
    metrics.saved.set_function(partial(share, "keystrokes_saved"))


def _totals(metrics: Metrics) -> Totals:
    counts = {outcome: counter_total(metrics.feedback, outcome=outcome) for outcome in get_args(Outcome)}
    replies = sum(counts.values())
    shares = {outcome: count / max(replies, 1) for outcome, count in counts.items()}
    characters = counter_total(metrics.characters)
    saved = max(characters - counter_total(metrics.keystrokes), 0) / max(characters, 1)
    return Totals(replies=int(replies), keystrokes_saved=saved, **shares)


def _log_conversation(body: FeedbackRequest, log: ConversationLog, model: Model) -> None:
    messages = [dict(message) for message in body.messages]
    messages.append({"role": ASSISTANT, "content": body.sent})
    check_conversation_length(message["content"] for message in messages)
    dialogue = assign_roles(as_dialogue(messages, "The conversation"), [ASSISTANT])
    if not dialogue.reply_indices():
        return
    customer_id = _id_as_text(messages[0].get("customer_id") if body.customer_id is None else body.customer_id)
    conversation_id = _id_as_text(body.conversation_id)
    try:
        log.add(dialogue, customer_id, conversation_id, model)
    except OSError as error:  # the agent has sent the reply, and can do nothing about a full disk
        _logger.error("A conversation could not be written to %s: %s", log.path, error.strerror)


def _id_as_text(value: object) -> str:
    return "" if value is None else tidy(str(value))
