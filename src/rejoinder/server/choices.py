"""What both of OpenAI's protocols answer with: exactly n replies, cut to length, and their tokens counted."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.dialogues.tokenizer import TurnTokenizer
from rejoinder.server.batching import Batcher
from rejoinder.server.errors import within_limit
from rejoinder.suggest.types import Request

Json = dict[str, Any]


class Choice(NamedTuple):
    text: str
    finish_reason: str
    score: float | None = None
    refusal: str | None = None  # why there is no text. Never in the content, which a client may send to a customer
    act: str | None = None


class Completion(NamedTuple):
    choices: list[Choice]
    read: int  # tokens
    written: int


async def complete(
    batcher: Batcher, messages: list[Json], request: Request, most_tokens: int | None, stops: Sequence[str] = ()
) -> Completion:
    responder, tokenizer = batcher.responder, batcher.responder.model.tokenizer
    dialogue = await asyncio.to_thread(responder.with_sides, within_limit(messages))
    choices = [_cut(each, tokenizer, most_tokens, stops) for each in await _choices(batcher, dialogue, request)]
    context = await asyncio.to_thread(responder.context, dialogue.turns)
    return Completion(choices, len(context), sum(len(_starts(choice.text, tokenizer)) for choice in choices))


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
