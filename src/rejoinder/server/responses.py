"""`/v1/responses`: OpenAI's Responses protocol, which gives one reply. Nothing is stored."""

import json
import secrets
import time
from collections.abc import Iterator
from typing import Annotated, Any

from fastapi import APIRouter, Response
from pydantic import BaseModel, BeforeValidator, Field, field_validator

from rejoinder.server.choices import Choice, Completion, Json, complete
from rejoinder.server.limits import MAX_MESSAGES
from rejoinder.server.openai_fields import (
    ChatMessage,
    Instructions,
    NoTool,
    PlainText,
    check_instructions,
    spoken_messages,
)
from rejoinder.server.service import Service
from rejoinder.suggest.types import Request

_UNSPOKEN_TYPE_ENDINGS = ("reasoning", "_call", "_output")  # of items that no customer has seen


def _as_messages(items: object) -> object:
    """The input may be a bare text, or a list that has reasoning and tool calls among its messages."""
    if isinstance(items, str):
        return [{"role": "user", "content": items}]
    if not isinstance(items, list):
        raise ValueError("must be a text or a list of messages")
    messages = []
    for item in items:
        item_type = str(item.get("type") or "message") if isinstance(item, dict) else "message"
        if item_type == "message":
            messages.append(item)
        elif not item_type.endswith(_UNSPOKEN_TYPE_ENDINGS):
            raise ValueError(f"only messages are understood, not an item of type {item_type[:40]!a}")
    return messages


class TextOptions(BaseModel):
    format: PlainText = None


class ResponsesRequest(BaseModel):
    model: str | None = None
    input: Annotated[list[ChatMessage], BeforeValidator(_as_messages)] = Field(min_length=1, max_length=MAX_MESSAGES)
    instructions: Instructions | None = None
    max_output_tokens: int | None = Field(default=None, ge=1)
    stream: bool | None = None
    temperature: float | None = Field(default=None, ge=0, le=2)
    top_p: float | None = Field(default=None, ge=0, le=1)
    metadata: dict[str, str] | None = None
    text: TextOptions | None = None
    tool_choice: NoTool = None
    previous_response_id: Any = None
    conversation: Any = None
    prompt: Any = None
    background: Any = None
    always: bool = True  # not in OpenAI's protocol. False lets the model keep quiet

    _check_instructions = field_validator("input")(check_instructions)

    @field_validator("previous_response_id", "conversation", "prompt", "background")
    @classmethod
    def _refuse_stored_state(cls, given: Any) -> Any:
        if given:
            raise ValueError("this server stores nothing, so send the whole conversation as input and await the reply")
        return given


def response_routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/v1", include_in_schema=False)

    @router.post("/responses")
    async def respond(body: ResponsesRequest) -> Response:
        request = Request(n=1, always=body.always)
        completion = await complete(service.batcher, spoken_messages(body.input), request, body.max_output_tokens)
        response = _response(body, completion, service.name)
        if not body.stream:
            return Response(json.dumps(response), media_type="application/json")
        events = []
        for number, (name, fields) in enumerate(_events(response)):
            data = json.dumps({"type": f"response.{name}", "sequence_number": number} | fields)
            events.append(f"event: response.{name}\ndata: {data}\n\n")
        return Response("".join(events), media_type="text/event-stream")

    return router


def _content_part(choice: Choice) -> Json:
    if choice.refusal:
        return {"type": "refusal", "refusal": choice.refusal}
    return {"type": "output_text", "text": choice.text, "annotations": [], "logprobs": []}


def _response(body: ResponsesRequest, completion: Completion, model: str) -> Json:
    (choice,) = completion.choices
    is_cut = choice.finish_reason == "length"
    status = "incomplete" if is_cut else "completed"
    message = {"id": f"msg_{secrets.token_hex(12)}", "type": "message", "role": "assistant", "status": status}
    return body.model_dump(include={"instructions", "max_output_tokens", "temperature", "top_p"}) | {
        "id": f"resp_{secrets.token_hex(12)}",
        "object": "response",
        "created_at": int(time.time()),
        "model": model,
        "status": status,
        "error": None,
        "incomplete_details": {"reason": "max_output_tokens"} if is_cut else None,
        "output": [message | {"content": [_content_part(choice)]}],
        "metadata": body.metadata or {},
        "parallel_tool_calls": False,
        "tool_choice": body.tool_choice or "auto",
        "tools": [],
        "text": {"format": {"type": "text"}},
        "store": False,
        "usage": {
            "input_tokens": completion.input_tokens,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": completion.output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": completion.input_tokens + completion.output_tokens,
        },
    }


def _events(response: Json) -> Iterator[tuple[str, Json]]:
    """The name and fields of each event of a stream. The reply is chosen before any is sent, so it is one delta."""
    (message,) = response["output"]
    (part,) = message["content"]
    key = "refusal" if part["type"] == "refusal" else "text"
    position = {"item_id": message["id"], "output_index": 0, "content_index": 0}
    logprobs: Json = {"logprobs": []} if key == "text" else {}
    begun: Json = response | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    yield "created", {"response": begun}
    yield "in_progress", {"response": begun}
    yield "output_item.added", {"output_index": 0, "item": message | {"status": "in_progress", "content": []}}
    yield "content_part.added", position | {"part": part | {key: ""}}
    yield f"{part['type']}.delta", position | logprobs | {"delta": part[key]}
    yield f"{part['type']}.done", position | logprobs | {key: part[key]}
    yield "content_part.done", position | {"part": part}
    yield "output_item.done", {"output_index": 0, "item": message}
    yield response["status"], {"response": response}
