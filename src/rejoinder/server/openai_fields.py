"""The fields that requests have in both of OpenAI's protocols, and their checks."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict

from rejoinder.readers.flags import why_dropped
from rejoinder.server.instructions import other_task

_TEXT_KEY_BY_TYPE = {"text": "text", "input_text": "text", "output_text": "text", "refusal": "refusal"}


def _text_of(content: object) -> str:
    """A message's content may be a list of parts. Those that a helpdesk marks as private are left out."""
    if content is None:
        return ""
    if isinstance(content, str):
        return content
    if not isinstance(content, list) or not all(isinstance(part, dict) for part in content):
        raise ValueError("must be a text or a list of parts")
    texts = [_text_of_part(part) for part in content]
    kept = [text for part, text in zip(content, texts, strict=True) if not why_dropped(part, "A part", ask=False)]
    return "\n".join(kept)


def _text_of_part(part: dict[str, Any]) -> str:
    part_type = str(part.get("type"))
    if part_type not in _TEXT_KEY_BY_TYPE:
        raise ValueError(f"only text is understood, not a part of type {part_type[:40]!a}")
    text = part.get(_TEXT_KEY_BY_TYPE[part_type])
    if not isinstance(text, str):
        raise ValueError(f"a {part_type} part needs its text")
    return text


def _refuse_other_tasks(instructions: str) -> str:
    if task := other_task(instructions):
        raise ValueError(f"this model only suggests replies, and cannot do what the instructions ask ({task[:80]!a})")
    return instructions


def _refuse_other_formats(response_format: dict[str, Any] | None) -> dict[str, Any] | None:
    if response_format and response_format.get("type") != "text":
        raise ValueError("replies are plain text only")
    return response_format


def _refuse_required_tools(tool_choice: Any) -> Any:
    if tool_choice not in (None, "none", "auto"):
        raise ValueError("this model calls no tools")
    return tool_choice


Instructions = Annotated[str, AfterValidator(_refuse_other_tasks)]
PlainText = Annotated[dict[str, Any] | None, AfterValidator(_refuse_other_formats)]
NoTool = Annotated[Any, AfterValidator(_refuse_required_tools)]


class ChatMessage(BaseModel):
    model_config = ConfigDict(extra="allow")  # a helpdesk's own keys may mark a private note

    role: Literal["developer", "system", "user", "assistant", "tool", "function"]
    content: Annotated[str, BeforeValidator(_text_of)] = ""
    name: str | None = None


def check_instructions(messages: list[ChatMessage]) -> list[ChatMessage]:
    """A validator that refuses messages whose instructions ask for something other than a reply."""
    _refuse_other_tasks("\n".join(message.content for message in messages if message.role in ("system", "developer")))
    return messages


def spoken_messages(messages: list[ChatMessage]) -> list[dict[str, Any]]:
    """The conversation itself, without instructions and the results of tools."""
    return [dict(message) for message in messages if message.role in ("user", "assistant")]
