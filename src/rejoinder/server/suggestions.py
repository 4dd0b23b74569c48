"""`/v1/suggest`: all that `Responder` offers."""

import asyncio
from typing import Annotated, Any, Literal

from fastapi import APIRouter
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from rejoinder.dialogues.acts import ACTS
from rejoinder.server.errors import REFUSALS, within_limit
from rejoinder.server.limits import MAX_APPROVED_IN_A_REQUEST, MAX_MESSAGES
from rejoinder.server.service import Service
from rejoinder.suggest.candidates import Method
from rejoinder.suggest.types import LONGEST, MAX_OTHERS, MAX_REPLIES, Kind, Request, Suggestion

_FILLED = {"type": "string", "minLength": 1}
_NOT_BOTH: dict[str, Any] = {
    "not": {"required": ["prefix", "like"], "properties": {"prefix": _FILLED, "like": _FILLED}}
}

Text = Annotated[str, Field(max_length=LONGEST)]
# JSON Schema counts 3.0 as an integer.
WHOLE = BeforeValidator(lambda given: int(given) if isinstance(given, float) and given.is_integer() else given)
Whole = Annotated[int, WHOLE]


class Message(BaseModel):
    model_config = ConfigDict(strict=True, extra="allow")  # such as a flag that marks a private note

    role: Literal["user", "assistant", "system"] = Field(description="The replies are the assistant's.")
    content: str


class SuggestRequest(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", json_schema_extra=_NOT_BOTH)

    messages: list[Message] = Field(min_length=1, max_length=MAX_MESSAGES, description="The conversation so far.")
    n: Whole = Field(default=Request.n, ge=1, le=MAX_REPLIES, description="The most replies to give.")
    seed: Whole = Field(default=0, description="Fixes everything that is random.")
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
        batcher = service.batcher
        dialogue = await asyncio.to_thread(batcher.responder.with_sides, within_limit(list(map(dict, body.messages))))
        return Suggestions(**(await batcher.answer(dialogue, request)).as_dict())

    return router
