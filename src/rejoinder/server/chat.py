"""`/v1/chat/completions` and `/v1/models`, as OpenAI's clients expect them."""

import json
import secrets
import time
from collections.abc import Iterator, Sequence

from fastapi import APIRouter, Response

from rejoinder.server.chat_request import ChatRequest, spoken
from rejoinder.server.choices import Choice, Json, complete
from rejoinder.server.service import Service
from rejoinder.suggest.types import Request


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
