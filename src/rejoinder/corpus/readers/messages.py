"""JSON Lines of `{"messages": [{"role", "content"}, ...]}`, the native format."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from rejoinder.corpus.dialogue import Dialogue, Turn, tidy
from rejoinder.corpus.readers.text import numbered_lines
from rejoinder.errors import RejoinderError


def recognises(text: str) -> bool:
    return re.match(r'\s*(\{|\[\s*[\[{"])', text) is not None


def json_lines(text: str, path: Path) -> Iterator[tuple[str, Any]]:
    for place, line in numbered_lines(text, path):
        try:
            yield place, json.loads(line)
        except ValueError as error:
            cause = getattr(error, "msg", error)
            raise RejoinderError(f"{place}: not one whole JSON value ({cause}). Is the line cut off?") from None
        except RecursionError:
            raise RejoinderError(f"{place}: the JSON is nested too deeply.") from None


def parse(text: str, path: Path) -> list[Dialogue]:
    if text.lstrip().startswith("["):
        raise RejoinderError(f"{path}: a JSON array. Save it as JSON Lines, with one conversation a line.")
    dialogues = []
    for place, record in json_lines(text, path):
        if not isinstance(record, dict) or not isinstance(record.get("messages"), list):
            raise RejoinderError(f'{place}: expected an object with a "messages" list, one conversation a line.')
        references = record.get("references") or []
        if not isinstance(references, list) or not all(isinstance(reference, str) for reference in references):
            raise RejoinderError(f'{place}: "references" must be a list of strings.')
        dialogues.append(Dialogue(parse_turns(record["messages"], place), tuple(filter(None, map(tidy, references)))))
    return dialogues


def parse_turns(messages: Sequence[object], place: str) -> tuple[Turn, ...]:
    turns = []
    for number, message in enumerate(messages, start=1):
        if not isinstance(message, Mapping) or not isinstance(role := message.get("role"), str) or not role.strip():
            raise RejoinderError(f'{place}: message {number} needs a "role" and a "content".')
        if "content" not in message and not message.keys() & {"tool_calls", "function_call", "refusal"}:
            raise RejoinderError(f'{place}: message {number} has no "content".')
        text = _content_text(message.get("content"))
        if text is None:
            raise RejoinderError(f'{place}: the "content" of message {number} is neither text nor a list of parts.')
        turns.append(Turn(tidy(role), tidy(text), learn=message.get("weight") != 0))
    return tuple(turns)


def _content_text(content: object) -> str | None:
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list) and all(isinstance(part, Mapping) for part in content):
        return "\n".join(part["text"] for part in content if isinstance(part.get("text"), str))
    return None
