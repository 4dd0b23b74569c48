"""Records of `{"messages": [{"role", "content"}, ...]}`, the native format, and of a prompt and its completion."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from rejoinder.corpus.dialogue import ASSISTANT, USER, Dialogue, Turn, tidy
from rejoinder.corpus.readers.flags import why_dropped
from rejoinder.corpus.readers.intake import Intake
from rejoinder.errors import RejoinderError

NAME = "messages"


def recognises(record: dict[str, Any]) -> bool:
    return isinstance(record.get("messages"), list) or record.keys() >= {"prompt", "completion"}


def parse(record: dict[str, Any], place: str, intake: Intake) -> list[Dialogue]:
    references = record.get("references") or []
    if not isinstance(references, list) or not all(isinstance(reference, str) for reference in references):
        raise RejoinderError(f'{place}: "references" must be a list of strings.')
    if isinstance(record.get("messages"), list):
        turns = parse_turns(record["messages"], place, intake)
    else:
        prompt, completion = (
            parse_turns(part if isinstance(part, list) else [{"role": role, "content": part}], place)
            for role, part in ((USER, record["prompt"]), (ASSISTANT, record["completion"]))
        )
        turns = (*(replace(turn, learn=False) for turn in prompt), *completion)
    return [Dialogue(turns, tuple(filter(None, map(tidy, references))))]


def parse_turns(messages: Sequence[object], place: str, intake: Intake | None = None) -> tuple[Turn, ...]:
    turns = []
    for number, message in enumerate(messages, start=1):
        if not isinstance(message, Mapping) or not isinstance(role := message.get("role"), str) or not role.strip():
            raise RejoinderError(f'{place}: message {number} needs a "role" and a "content".')
        if reason := why_dropped(message, place):
            (intake or Intake()).dropped[reason] += 1
            continue
        if "content" not in message and not message.keys() & {"tool_calls", "function_call", "refusal"}:
            raise RejoinderError(f'{place}: message {number} has no "content".')
        text = content_text(message.get("content"))
        if text is None:
            raise RejoinderError(f'{place}: the "content" of message {number} is neither text nor a list of parts.')
        turns.append(Turn(tidy(role), text, message.get("weight") != 0, tidy(str(message.get("name") or ""))))
    return tuple(turns)


def subject_of(holders: Sequence[object]) -> str:
    """A ticket's subject may be given beside its messages, or on one of them that is not private."""
    for holder in holders:
        if not isinstance(holder, Mapping) or not isinstance(subject := holder.get("subject"), str):
            continue
        if subject and not why_dropped(holder, "The subject", ask=False):
            return subject
    return ""


def content_text(content: object) -> str | None:
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list) and all(isinstance(part, Mapping) for part in content):
        return "\n".join(part["text"] for part in content if isinstance(part.get("text"), str))
    return None
