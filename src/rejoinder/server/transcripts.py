"""`/v1/transcript`: a pasted conversation as messages, for the page to show."""

import re
from collections import Counter
from itertools import groupby

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field

from rejoinder.cleaning import pasted
from rejoinder.cleaning.markup import plain_spaces
from rejoinder.dialogues.dialogue import ASSISTANT, NOBODY, Dialogue, Turn, tidy
from rejoinder.dialogues.speakers import EVERYONE, assign_roles, side_of
from rejoinder.server.errors import REFUSALS, check_conversation_length

_LABEL_END = re.compile(r":\**(?: |$)")
_SEPARATOR = re.compile(r" [/|] \n")  # between turns that were on one line
_MAX_LABEL_LENGTH = 300  # characters, with its time and tags


class Paste(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    text: str


class Transcript(BaseModel):
    messages: list[dict[str, str]] = Field(default=[], description="As `/v1/suggest` takes them. Empty for plain text.")
    left_out: list[str] = Field(default=[], description="Lines that no message holds, such as notes and headings.")


def unpack(text: str) -> Transcript:
    """Split a pasted conversation into messages. A text that is a single message gives none."""
    text = pasted.unflattened(tidy(plain_spaces(text)))
    text = tidy(_SEPARATOR.sub("\n", text))
    turns = pasted.split(Turn(NOBODY, text), (), Counter()) or _split_by_names(text)
    # Where no label says who the team is, the last to write is the one to be answered.
    replier = ASSISTANT if any(turn.speaker == ASSISTANT for turn in turns) else EVERYONE
    dialogue = assign_roles(Dialogue(tuple(turns)), (replier,))
    if not dialogue.turns:
        return Transcript()
    kept = {line for turn in dialogue.turns for line in tidy(turn.text).split("\n")}
    left_out = [line for line in text.split("\n") if not _is_accounted_for(line, kept)]
    return Transcript(messages=_messages(dialogue), left_out=left_out)


def _split_by_names(text: str) -> list[Turn]:
    """Labels that are only names might be the fields of a form, unless somebody speaks again."""
    turns = pasted.split(Turn(pasted.TRANSCRIPT, text), (), Counter()) or []
    speakers = [speaker for speaker, _ in groupby(turn.speaker for turn in turns)]
    return turns if len(speakers) > len(set(speakers)) else []


def _is_accounted_for(line: str, kept: set[str]) -> bool:
    """Whether the line was kept, with or without a label before it, or is only a label and so says nothing."""
    if line in kept:
        return True
    for label_end in _LABEL_END.finditer(line):
        if label_end.start() < _MAX_LABEL_LENGTH and line[label_end.end() :] in kept:
            return True
    return bool(side_of(line.strip("*")))


def _messages(dialogue: Dialogue) -> list[dict[str, str]]:
    """Where a side has one speaker, its messages carry their name, which helps to fill blanks and to scrub."""
    speaker_counts = Counter(side for _, side in dialogue.people)
    name_by_side = {side: name for name, side in dialogue.people if speaker_counts[side] == 1}
    messages = []
    for turn in dialogue.turns:
        message = {"role": turn.speaker, "content": turn.text.strip()}
        if turn.speaker in name_by_side:
            message["name"] = name_by_side[turn.speaker]
        messages.append(message)
    return messages


def transcript_routes() -> APIRouter:
    router = APIRouter(prefix="/v1")

    @router.post("/transcript", responses=REFUSALS, operation_id="transcript")
    def transcript(body: Paste) -> Transcript:
        """Splits a pasted conversation into messages, as a log's reader would."""
        check_conversation_length([body.text])
        return unpack(body.text)

    return router
