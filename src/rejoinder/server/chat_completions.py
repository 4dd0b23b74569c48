"""`/v1/chat/completions` and `/v1/models`, as OpenAI's clients expect them."""

import json
import secrets
import time
from collections.abc import Iterator, Sequence
from typing import Annotated

from fastapi import APIRouter, Response
from pydantic import BaseModel, BeforeValidator, Field, field_validator

from rejoinder.server.choices import Choice, Json, complete
from rejoinder.server.limits import MAX_MESSAGES
from rejoinder.server.openai_fields import ChatMessage, NoTool, PlainText, check_instructions, spoken_messages
from rejoinder.server.service import Service
from rejoinder.suggest.types import MAX_REPLIES, Request


def _as_list(stop: object) -> object:
    if isinstance(stop, str):
        return [stop]
    return stop or []


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class ChatRequest(BaseModel):
    """Fields that would not change the meaning of the answer are ignored."""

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
    always: bool = True  # not in OpenAI's protocol. False lets the model keep quiet

    _check_instructions = field_validator("messages")(check_instructions)


def chat_routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/v1", include_in_schema=False)

    def model_description() -> Json:
        return {"id": service.name, "object": "model", "created": service.loaded_at, "owned_by": "local"}

    @router.get("/models")
    async def models() -> Json:
        return {"object": "list", "data": [model_description()]}

    @router.get("/models/{any_name:path}")
    async def model(any_name: str) -> Json:
        return model_description()

    @router.post("/chat/completions")
    async def chat(body: ChatRequest) -> Response:
        request = Request(body.n or 1, body.seed or 0, always=body.always)
        max_tokens = body.max_completion_tokens or body.max_tokens
        completion = await complete(service.batcher, spoken_messages(body.messages), request, max_tokens, body.stop)
        usage = {
            "prompt_tokens": completion.input_tokens,
            "completion_tokens": completion.output_tokens,
            "total_tokens": completion.input_tokens + completion.output_tokens,
        }
        head = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time()), "model": service.name}
        if not body.stream:
            return Response(json.dumps(head | _whole(completion.choices, usage)), media_type="application/json")
        wants_usage = body.stream_options and body.stream_options.include_usage
        events = [json.dumps(head | chunk) for chunk in _chunks(completion.choices, usage if wants_usage else None)]
        events.append("[DONE]")
        return Response("".join(f"data: {event}\n\n" for event in events), media_type="text/event-stream")

    return router


def _whole(choices: Sequence[Choice], usage: Json) -> Json:
    """The body of an answer that is not streamed."""
    entries = [
        {
            "index": index,
            "message": {"role": "assistant", "content": choice.text, "refusal": choice.refusal},
            "logprobs": None,
            "finish_reason": choice.finish_reason,
            "score": choice.score,
            "act": choice.act,
        }
        for index, choice in enumerate(choices)
    ]
    return {"object": "chat.completion", "choices": entries, "usage": usage}


def _chunks(choices: Sequence[Choice], usage: Json | None) -> Iterator[Json]:
    """The chunks of a streamed answer. Replies are ranked before any is sent, so each comes whole, in order."""
    base: Json = {"object": "chat.completion.chunk"}
    if usage:
        base["usage"] = None  # only the last chunk has the figures

    def chunk(index: int, delta: Json, finish_reason: str | None = None) -> Json:
        return base | {"choices": [{"index": index, "delta": delta, "logprobs": None, "finish_reason": finish_reason}]}

    for index, choice in enumerate(choices):
        yield chunk(index, {"role": "assistant", "content": ""})
        yield chunk(index, {"refusal": choice.refusal} if choice.refusal else {"content": choice.text})
        yield chunk(index, {}, choice.finish_reason)
    if usage:
        yield base | {"choices": [], "usage": usage}
