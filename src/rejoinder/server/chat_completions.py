"""`/v1/chat/completions` and `/v1/models`, as OpenAI's clients expect them."""

import json
import secrets
import time
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Response
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, field_validator

from rejoinder.readers.flags import why_dropped
from rejoinder.server.choices import Choice, Json, complete
from rejoinder.server.instructions import other_task
from rejoinder.server.limits import MAX_MESSAGES
from rejoinder.server.service import Service
from rejoinder.suggest.types import MAX_REPLIES, Request

# A request of OpenAI's chat completions protocol. Fields that would not change the answer's meaning are ignored.

_TEXT_KEYS = {"text": "text", "input_text": "text", "output_text": "text", "refusal": "refusal"}  # by a part's type


def _text_of(content: object) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list) or not all(isinstance(part, dict) for part in content):
        raise ValueError("must be a text or a list of parts")
    for part in content:
        if (kind := str(part.get("type"))) not in _TEXT_KEYS:
            raise ValueError(f"only text is understood, not a part of type {kind[:40]!a}")
        if not isinstance(part.get(_TEXT_KEYS[kind]), str):
            raise ValueError(f"a {kind} part needs its text")
    return "\n".join(part[_TEXT_KEYS[part["type"]]] for part in content if not why_dropped(part, "A part", ask=False))


def _sets_no_other_task(instructions: str) -> str:
    if task := other_task(instructions):
        raise ValueError(f"this model only suggests replies, and cannot do what the instructions ask ({task[:80]!a})")
    return instructions


def _is_text(wanted: dict[str, Any] | None) -> dict[str, Any] | None:
    if wanted and wanted.get("type") != "text":
        raise ValueError("replies are plain text only")
    return wanted


def _is_optional(choice: Any) -> Any:
    if choice not in (None, "none", "auto"):
        raise ValueError("this model calls no tools")
    return choice


Instructions = Annotated[str, AfterValidator(_sets_no_other_task)]
PlainText = Annotated[dict[str, Any] | None, AfterValidator(_is_text)]
NoTool = Annotated[Any, AfterValidator(_is_optional)]


def _as_list(stop: object) -> object:
    return [stop] if isinstance(stop, str) else stop or []


class ChatMessage(BaseModel):
    model_config = ConfigDict(extra="allow")  # a helpdesk's own keys may mark a private note

    role: Literal["developer", "system", "user", "assistant", "tool", "function"]
    content: Annotated[str, BeforeValidator(_text_of)] = ""
    name: str | None = None


def asks_for_a_reply(messages: list[ChatMessage]) -> list[ChatMessage]:
    _sets_no_other_task("\n".join(each.content for each in messages if each.role in ("system", "developer")))
    return messages


def spoken(messages: list[ChatMessage]) -> list[dict[str, Any]]:
    return [dict(message) for message in messages if message.role in ("user", "assistant")]


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class ChatRequest(BaseModel):
    model: str
    messages: list[ChatMessage] = Field(min_length=1, max_length=MAX_MESSAGES)
    n: int | None = Field(default=None, ge=1, le=MAX_REPLIES, strict=True)
    seed: int | None = None
    stop: Annotated[list[str], BeforeValidator(_as_list)] = Field(default=[], max_length=4)
    max_completion_tokens: int | None = Field(default=None, ge=1)
    max_tokens: int | None = Field(default=None, ge=1)
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    temperature: float | None = Field(default=None, ge=0, le=2)
    top_p: float | None = Field(default=None, ge=0, le=1)
    frequency_penalty: float | None = Field(default=None, ge=-2, le=2)
    presence_penalty: float | None = Field(default=None, ge=-2, le=2)
    response_format: PlainText = None
    tool_choice: NoTool = None
    function_call: NoTool = None
    always: bool = True  # ours: false lets it keep quiet

    _asks_for_a_reply = field_validator("messages")(asks_for_a_reply)


def chat_routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/v1", include_in_schema=False)

    def card() -> Json:
        return {"id": service.name, "object": "model", "created": service.loaded_at, "owned_by": "local"}

    @router.get("/models")
    async def models() -> Json:
        return {"object": "list", "data": [card()]}

    @router.get("/models/{any_name:path}")
    async def model(any_name: str) -> Json:
        return card()

    @router.post("/chat/completions")
    async def chat(body: ChatRequest) -> Response:
        request = Request(body.n or 1, body.seed or 0, always=body.always)
        most_tokens = body.max_completion_tokens or body.max_tokens
        choices, read, written = await complete(service.batcher, spoken(body.messages), request, most_tokens, body.stop)
        usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
        head = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time()), "model": service.name}
        if not body.stream:
            return Response(json.dumps(head | _completion(choices, usage)), media_type="application/json")
        counted = body.stream_options and body.stream_options.include_usage
        events = [*(json.dumps(head | chunk) for chunk in _chunks(choices, usage if counted else None)), "[DONE]"]
        return Response("".join(f"data: {event}\n\n" for event in events), media_type="text/event-stream")

    return router


def _completion(choices: Sequence[Choice], usage: Json) -> Json:
    listed = [
        {"index": index, "message": {"role": "assistant", "content": text, "refusal": refusal}}
        | {"logprobs": None, "finish_reason": reason, "score": score, "act": act}
        for index, (text, reason, score, refusal, act) in enumerate(choices)
    ]
    return {"object": "chat.completion", "choices": listed, "usage": usage}


def _chunks(choices: Sequence[Choice], usage: Json | None) -> Iterator[Json]:
    """Replies are ranked before any is sent, so each comes whole, in order."""
    chunk: Json = {"object": "chat.completion.chunk"} | ({"usage": None} if usage else {})
    for index, choice in enumerate(choices):
        body = {"refusal": choice.refusal} if choice.refusal else {"content": choice.text}
        deltas: list[Json] = [{"role": "assistant", "content": ""}, body, {}]
        for delta in deltas:
            reason = None if delta else choice.finish_reason
            yield chunk | {"choices": [{"index": index, "delta": delta, "logprobs": None, "finish_reason": reason}]}
    if usage:
        yield chunk | {"choices": [], "usage": usage}
