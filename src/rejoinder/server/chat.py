"""`/v1/chat/completions` and `/v1/models`, as OpenAI's clients expect them."""

import json
import secrets
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from fastapi import APIRouter, Response

from rejoinder.corpus.dialogue import Dialogue
from rejoinder.corpus.tokens import TurnTokenizer
from rejoinder.server.batching import Batcher
from rejoinder.server.chat_request import ChatRequest
from rejoinder.suggest.answers import Request

Json = dict[str, Any]


class Choice(NamedTuple):
    text: str
    finish_reason: str
    score: float | None = None
    refusal: str | None = None  # why there is no text. Never in the content, which a client may send to a customer
    act: str | None = None


def chat_routes(batcher: Batcher, name: str) -> APIRouter:
    router, responder = APIRouter(prefix="/v1", include_in_schema=False), batcher.responder
    card = {"id": name, "object": "model", "created": int(time.time()), "owned_by": "local"}
    tokenizer = responder.model.tokenizer

    @router.get("/models")
    async def models() -> Json:
        return {"object": "list", "data": [card]}

    @router.get("/models/{any_name:path}")
    async def model(any_name: str) -> Json:
        return card

    @router.post("/chat/completions")
    async def complete(body: ChatRequest) -> Response:
        dialogue = responder.with_sides(body.conversation())
        found = await _choices(batcher, dialogue, Request(body.n or 1, body.seed or 0, always=body.always))
        choices = [_cut(each, tokenizer, body.max_completion_tokens or body.max_tokens, body.stop) for each in found]
        read, written = len(responder.context(dialogue.turns)), sum(len(_starts(c.text, tokenizer)) for c in choices)
        usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
        head = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time()), "model": name}
        if not body.stream:
            return Response(json.dumps(head | _completion(choices, usage)), media_type="application/json")
        counted = body.stream_options and body.stream_options.include_usage
        events = [*(json.dumps(head | chunk) for chunk in _chunks(choices, usage if counted else None)), "[DONE]"]
        return Response("".join(f"data: {event}\n\n" for event in events), media_type="text/event-stream")

    return router


async def _choices(batcher: Batcher, dialogue: Dialogue, request: Request) -> list[Choice]:
    """Exactly n. Other wordings, or else beams, make up for suggestions that would have been left out."""
    answer = await batcher.answer(dialogue, request)
    choices = [Choice(each.text, "stop", each.score, act=each.act) for each in answer]
    has_more = batcher.responder.settings.memory or (answer and answer[0].act)
    for method in ("default", "beams") if has_more else ("beams",):
        if 0 < len(choices) < request.n:
            further = replace(request, n=request.n - len(choices), method=method, others=[c.text for c in choices])
            choices += (Choice(each.text, "stop", act=each.act) for each in await batcher.answer(dialogue, further))
    refusal = f"No suggestion: {answer.reason}." if answer.reason else None
    return choices + [Choice("", "content_filter", refusal=refusal)] * (request.n - len(choices))


def _starts(text: str, tokenizer: TurnTokenizer) -> list[int]:
    """The character at which each token begins."""
    offsets = tokenizer.tokenizer.encode(f" {text}", add_special_tokens=False).offsets if text else []
    return [max(start - 1, 0) for start, _ in offsets]


def _cut(choice: Choice, tokenizer: TurnTokenizer, most_tokens: int | None, stops: Sequence[str]) -> Choice:
    if most_tokens and most_tokens < len(starts := _starts(choice.text, tokenizer)):
        choice = choice._replace(text=choice.text[: starts[most_tokens]], finish_reason="length")
    if found := [choice.text.index(stop) for stop in stops if stop and stop in choice.text]:
        choice = choice._replace(text=choice.text[: min(found)], finish_reason="stop")
    return choice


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
