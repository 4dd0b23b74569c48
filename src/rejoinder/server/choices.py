"""What both of OpenAI's protocols answer with: exactly n replies, cut to length, and their tokens counted."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.dialogues.tokenizer import TurnTokenizer
from rejoinder.server.batching import Batcher
from rejoinder.server.errors import check_conversation_length
from rejoinder.suggest.candidates import Method
from rejoinder.suggest.types import Request

Json = dict[str, Any]


class Choice(NamedTuple):
    text: str
    finish_reason: str
    score: float | None = None
    refusal: str | None = None  # why there is no text. It stays out of the text, which a client may send on
    act: str | None = None


class Completion(NamedTuple):
    choices: list[Choice]
    input_tokens: int
    output_tokens: int


async def complete(
    batcher: Batcher, messages: list[Json], request: Request, max_tokens: int | None, stops: Sequence[str] = ()
) -> Completion:
    responder = batcher.responder
    tokenizer = responder.model.tokenizer
    check_conversation_length(message["content"] for message in messages)
    dialogue = await asyncio.to_thread(responder.with_sides, messages)
    whole = await _exactly_n_choices(batcher, dialogue, request)
    choices = [_truncated(choice, tokenizer, max_tokens, stops) for choice in whole]
    context = await asyncio.to_thread(responder.context, dialogue.turns)
    output_tokens = sum(len(_token_starts(choice.text, tokenizer)) for choice in choices)
    return Completion(choices, len(context), output_tokens)


async def _exactly_n_choices(batcher: Batcher, dialogue: Dialogue, request: Request) -> list[Choice]:
    """Other wordings, or else beams, make up for too few suggestions. Empty choices fill what is still missing."""
    answer = await batcher.answer(dialogue, request)
    choices = [Choice(suggestion.text, "stop", suggestion.score, act=suggestion.act) for suggestion in answer]
    has_other_wordings = batcher.responder.settings.memory or (answer and answer[0].act)
    methods: list[Method] = ["default", "beams"] if has_other_wordings else ["beams"]
    for method in methods:
        if 0 < len(choices) < request.n:
            shown = [choice.text for choice in choices]
            further = replace(request, n=request.n - len(choices), method=method, others=shown)
            for suggestion in await batcher.answer(dialogue, further):
                choices.append(Choice(suggestion.text, "stop", act=suggestion.act))
    refusal = f"No suggestion: {answer.reason}." if answer.reason else None
    return choices + [Choice("", "content_filter", refusal=refusal)] * (request.n - len(choices))


def _token_starts(text: str, tokenizer: TurnTokenizer) -> list[int]:
    """The character at which each token begins."""
    if not text:
        return []
    offsets = tokenizer.tokenizer.encode(f" {text}", add_special_tokens=False).offsets
    return [max(start - 1, 0) for start, _ in offsets]


def _truncated(choice: Choice, tokenizer: TurnTokenizer, max_tokens: int | None, stops: Sequence[str]) -> Choice:
    """Cut a choice at the limit on tokens, and then at the first stop sequence."""
    if max_tokens:
        starts = _token_starts(choice.text, tokenizer)
        if len(starts) > max_tokens:
            choice = choice._replace(text=choice.text[: starts[max_tokens]], finish_reason="length")
    stop_positions = [choice.text.index(stop) for stop in stops if stop and stop in choice.text]
    if stop_positions:
        choice = choice._replace(text=choice.text[: min(stop_positions)], finish_reason="stop")
    return choice
