"""`/v1/suggest`, which takes every option that `Responder.suggest` does."""

import asyncio
from typing import Annotated, Any, Literal

from fastapi import APIRouter
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from rejoinder.dialogues.acts import ACTS
from rejoinder.server.errors import REFUSALS, check_conversation_length
from rejoinder.server.limits import MAX_APPROVED_IN_A_REQUEST, MAX_MESSAGES
from rejoinder.server.service import Service
from rejoinder.suggest.candidates import Method
from rejoinder.suggest.types import LONGEST, MAX_OTHERS, MAX_REPLIES, Kind, Request, Suggestion

_NOT_EMPTY = {"type": "string", "minLength": 1}
_NOT_PREFIX_AND_LIKE: dict[str, Any] = {
    "not": {"required": ["prefix", "like"], "properties": {"prefix": _NOT_EMPTY, "like": _NOT_EMPTY}}
}


def _whole_float_as_int(value: object) -> object:
    """JSON Schema counts 3.0 as an integer, and strict validation does not."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value


ACCEPT_WHOLE_FLOATS = BeforeValidator(_whole_float_as_int)
Text = Annotated[str, Field(max_length=LONGEST)]
Integer = Annotated[int, ACCEPT_WHOLE_FLOATS]


class Message(BaseModel):
    model_config = ConfigDict(strict=True, extra="allow")  # such as a flag that marks a private note

    role: Literal["user", "assistant", "system"] = Field(description="The replies are the assistant's.")
    content: str


class SuggestRequest(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", json_schema_extra=_NOT_PREFIX_AND_LIKE)

    messages: list[Message] = Field(min_length=1, max_length=MAX_MESSAGES, description="The conversation so far.")
    n: Integer = Field(default=Request.n, ge=1, le=MAX_REPLIES, description="The most replies to give.")
    seed: Integer = Field(default=0, description="Fixes everything that is random.")
    method: Method = Field(default="default", description="The others are baselines.")
    always: bool = Field(default=False, description="Answer however unsure.")
    prefix: Text = Field(default="", description="What the agent has begun to type.")
    others: list[str] = Field(default=[], max_length=MAX_OTHERS, description="Replies not to suggest again.")
    like: Text = Field(default="", description="A reply to suggest more of the kind of. Not with a prefix.")
    act: Literal[ACTS] | None = Field(default=None, description="Suggest only this kind.")  # type: ignore[valid-type]
    approved: list[str] | None = Field(
        default=None, max_length=MAX_APPROVED_IN_A_REQUEST, description="Suggest only these."
    )


class Suggestions(BaseModel):
    replies: list[Suggestion] = Field(default=[], description="Best first. Blanks to fill look like [name].")
    reason: str | None = Field(default=None, description="Why there is none.")
    confidence: float | None = Field(default=None, description="The overlap to expect with the true reply, 0 to 1.")
    kinds: list[Kind] = Field(default=[], description="The likely kinds of reply, each with an example.")


def suggestion_routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/v1")

    @router.post("/suggest", responses=REFUSALS, operation_id="suggest")
    async def suggest(body: SuggestRequest) -> Suggestions:
        """Several replies that differ and fit, or the reason why there are none."""
        request = Request(**{name: value for name, value in body if name != "messages"})
        if not any(message.content.strip() for message in body.messages if message.role != "system"):
            return Suggestions(reason="there is no message to answer")
        if body.approved is not None and not any(map(str.strip, body.approved)):
            return Suggestions(reason="no reply is approved")
        check_conversation_length(message.content for message in body.messages)
        messages = [dict(message) for message in body.messages]
        batcher = service.batcher  # a reload must not change the model halfway
        dialogue = await asyncio.to_thread(batcher.responder.with_sides, messages)
        answer = await batcher.answer(dialogue, request)
        return Suggestions(**answer.as_dict())

    return router
