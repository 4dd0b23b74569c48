"""`/v1/responses`: OpenAI's Responses protocol, which gives one reply. Nothing is stored."""

import json
import secrets
import time
from collections.abc import Iterator
from typing import Annotated, Any

from fastapi import APIRouter, Response
from pydantic import BaseModel, BeforeValidator, Field, field_validator

from rejoinder.server.chat_completions import ChatMessage, Instructions, NoTool, PlainText, asks_for_a_reply, spoken
from rejoinder.server.choices import Choice, Completion, Json, complete
from rejoinder.server.limits import MAX_MESSAGES
from rejoinder.server.service import Service
from rejoinder.suggest.types import Request

_NOT_SPOKEN = ("reasoning", "_call", "_output")  # the ends of the types of items that no customer has seen


def _as_messages(given: object) -> object:
    if isinstance(given, str):
        return [{"role": "user", "content": given}]
    if not isinstance(given, list):
        raise ValueError("must be a text or a list of messages")
    kinds = [str(item.get("type") or "message") if isinstance(item, dict) else "message" for item in given]
    if odd := [kind for kind in kinds if kind != "message" and not kind.endswith(_NOT_SPOKEN)]:
        raise ValueError(f"only messages are understood, not an item of type {odd[0][:40]!a}")
    return [item for item, kind in zip(given, kinds, strict=True) if kind == "message"]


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
    always: bool = True  # ours: false lets it keep quiet

    _asks_for_a_reply = field_validator("input")(asks_for_a_reply)

    @field_validator("previous_response_id", "conversation", "prompt", "background")
    @classmethod
    def _needs_nothing_stored(cls, given: Any) -> Any:
        if given:
            raise ValueError("this server stores nothing, so send the whole conversation as input and await the reply")
        return given


def response_routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/v1", include_in_schema=False)

    @router.post("/responses")
    async def respond(body: ResponsesRequest) -> Response:
        request = Request(n=1, always=body.always)
        done = await complete(service.batcher, spoken(body.input), request, body.max_output_tokens)
        response = _response(body, done, service.name)
        if not body.stream:
            return Response(json.dumps(response), media_type="application/json")
        events = (
            f"event: response.{kind}\ndata: "
            + json.dumps({"type": f"response.{kind}", "sequence_number": number} | fields)
            for number, (kind, fields) in enumerate(_events(response))
        )
        return Response("".join(f"{event}\n\n" for event in events), media_type="text/event-stream")

    return router


def _part(choice: Choice) -> Json:
    if choice.refusal:
        return {"type": "refusal", "refusal": choice.refusal}
    return {"type": "output_text", "text": choice.text, "annotations": [], "logprobs": []}


def _response(body: ResponsesRequest, done: Completion, model: str) -> Json:
    (choice,) = done.choices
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
        "output": [message | {"content": [_part(choice)]}],
        "metadata": body.metadata or {},
        "parallel_tool_calls": False,
        "tool_choice": body.tool_choice or "auto",
        "tools": [],
        "text": {"format": {"type": "text"}},
        "store": False,
        "usage": {
            "input_tokens": done.read,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": done.written,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": done.read + done.written,
        },
    }


def _events(response: Json) -> Iterator[tuple[str, Json]]:
    """The reply is chosen before any of it is sent, so it comes in one delta."""
    (message,) = response["output"]
    (part,) = message["content"]
    key = "refusal" if part["type"] == "refusal" else "text"
    place = {"item_id": message["id"], "output_index": 0, "content_index": 0}
    logprobs: Json = {"logprobs": []} if key == "text" else {}
    begun: Json = response | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    yield "created", {"response": begun}
    yield "in_progress", {"response": begun}
    yield "output_item.added", {"output_index": 0, "item": message | {"status": "in_progress", "content": []}}
    yield "content_part.added", place | {"part": part | {key: ""}}
    yield f"{part['type']}.delta", place | logprobs | {"delta": part[key]}
    yield f"{part['type']}.done", place | logprobs | {key: part[key]}
    yield "content_part.done", place | {"part": part}
    yield "output_item.done", {"output_index": 0, "item": message}
    yield response["status"], {"response": response}
