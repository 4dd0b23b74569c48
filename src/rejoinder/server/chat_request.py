"""A request of OpenAI's chat completions protocol. Fields that would not change the answer's meaning are ignored."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, field_validator

from rejoinder.readers.flags import why_dropped
from rejoinder.server.instructions import other_task
from rejoinder.server.limits import MOST_MESSAGES
from rejoinder.suggest.types import MOST_REPLIES

_TEXT_KEYS = {"text": "text", "input_text": "text", "output_text": "text", "refusal": "refusal"}  # by a part's type


def _text_of(content: object) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list) or not all(isinstance(part, dict) for part in content):
        raise ValueError("must be a text or a list of parts")
    for part in content:
        if (kind := str(part.get("type"))) not in _TEXT_KEYS:
            raise ValueError(f"only text is understood, not a part of type {kind[:40]!a}")
        if not isinstance(part.get(_TEXT_KEYS[kind]), str):
            raise ValueError(f"a {kind} part needs its text")
    return "\n".join(part[_TEXT_KEYS[part["type"]]] for part in content if not why_dropped(part, "A part", ask=False))


def _sets_no_other_task(instructions: str) -> str:
    if task := other_task(instructions):
        raise ValueError(f"this model only suggests replies, and cannot do what the instructions ask ({task[:80]!a})")
    return instructions


def _is_text(wanted: dict[str, Any] | None) -> dict[str, Any] | None:
    if wanted and wanted.get("type") != "text":
        raise ValueError("replies are plain text only")
    return wanted


def _is_optional(choice: Any) -> Any:
    if choice not in (None, "none", "auto"):
        raise ValueError("this model calls no tools")
    return choice


Instructions = Annotated[str, AfterValidator(_sets_no_other_task)]
PlainText = Annotated[dict[str, Any] | None, AfterValidator(_is_text)]
NoTool = Annotated[Any, AfterValidator(_is_optional)]


def _as_list(stop: object) -> object:
    return [stop] if isinstance(stop, str) else stop or []


class ChatMessage(BaseModel):
    model_config = ConfigDict(extra="allow")  # a helpdesk's own keys may mark a private note

    role: Literal["developer", "system", "user", "assistant", "tool", "function"]
    content: Annotated[str, BeforeValidator(_text_of)] = ""
    name: str | None = None


def asks_for_a_reply(messages: list[ChatMessage]) -> list[ChatMessage]:
    _sets_no_other_task("\n".join(each.content for each in messages if each.role in ("system", "developer")))
    return messages


def spoken(messages: list[ChatMessage]) -> list[dict[str, Any]]:
    return [dict(message) for message in messages if message.role in ("user", "assistant")]


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class ChatRequest(BaseModel):
    model: str
    messages: list[ChatMessage] = Field(min_length=1, max_length=MOST_MESSAGES)
    n: int | None = Field(default=None, ge=1, le=MOST_REPLIES, strict=True)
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
    always: bool = True  # ours: false lets it keep quiet

    _asks_for_a_reply = field_validator("messages")(asks_for_a_reply)
