"""A request of OpenAI's chat completions protocol. Fields that would not change the answer's meaning are ignored."""

import re
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator

from rejoinder.corpus.readers.flags import why_dropped
from rejoinder.suggest.answers import MOST_REPLIES

_OTHER_TASK = re.compile(
    r"(?:\A\s*(?:please )?|\byour (?:task|goal|job) is to )"
    r"(summari[sz]e|condense|rewrite|rephrase|proofread|transform|translate|shorten|classify"
    r"|fix (?:the )?(?:grammar|spelling)"
    r"|analy[sz]e(?= the conversation and (?:select|choose|label)))\b"
    r"(?![^.\n]{0,200}\b(?:and|then) (?:reply|answer|respond|suggest)\b)",
    re.IGNORECASE,
)


def _text_of(content: object) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list) or not all(isinstance(part, dict) for part in content):
        raise ValueError("must be a text or a list of parts")
    for part in content:
        if part.get("type") not in ("text", "refusal"):
            raise ValueError(f"only text is understood, not a part of type {str(part.get('type'))[:40]!a}")
        if not isinstance(part.get(part["type"]), str):
            raise ValueError(f"a {part['type']} part needs its text")
    return "\n".join(part[part["type"]] for part in content if not why_dropped(part, "A part", ask=False))


def _as_list(stop: object) -> object:
    return [stop] if isinstance(stop, str) else stop or []


class ChatMessage(BaseModel):
    model_config = ConfigDict(extra="allow")  # a helpdesk's own keys may mark a private note

    role: Literal["developer", "system", "user", "assistant", "tool", "function"]
    content: Annotated[str, BeforeValidator(_text_of)] = ""
    name: str | None = None


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class ChatRequest(BaseModel):
    model: str
    messages: list[ChatMessage] = Field(min_length=1)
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
    response_format: dict[str, Any] | None = None
    tool_choice: Any = None
    function_call: Any = None
    always: bool = True  # ours: false lets it keep quiet

    @field_validator("messages")
    @classmethod
    def _asks_for_a_reply(cls, messages: list[ChatMessage]) -> list[ChatMessage]:
        """Helpdesks send their other tasks to the same address, and would show a reply as the result."""
        for message in messages:
            if message.role in ("system", "developer") and (task := _OTHER_TASK.search(message.content)):
                raise ValueError(f"this model only suggests replies, and cannot {task[1].lower()}")
        return messages

    @field_validator("response_format")
    @classmethod
    def _is_text(cls, wanted: dict[str, Any] | None) -> dict[str, Any] | None:
        if wanted and wanted.get("type") != "text":
            raise ValueError("replies are plain text only")
        return wanted

    @field_validator("tool_choice", "function_call")
    @classmethod
    def _is_optional(cls, choice: Any) -> Any:
        if choice not in (None, "none", "auto"):
            raise ValueError("this model calls no tools")
        return choice

    def conversation(self) -> list[dict[str, Any]]:
        return [dict(message) for message in self.messages if message.role in ("user", "assistant")]
