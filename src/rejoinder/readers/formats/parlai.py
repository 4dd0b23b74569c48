"""ParlAI's two text formats: `text:...<TAB>labels:...`, and numbered lines as in PersonaChat."""

import re
from pathlib import Path

from rejoinder.dialogues.dialogue import ASSISTANT, USER, Dialogue, Turn, tidy
from rejoinder.errors import RejoinderError
from rejoinder.readers.intake import Intake
from rejoinder.readers.text import numbered_lines

NAME = "ParlAI"
_NUMBERED = re.compile(r"\s*(\d+) (.*)")
_NOT_SAID = re.compile(r"^(?:(?:your|partner's) persona:.*|__SILENCE__)$", re.MULTILINE)
_ESCAPES = {"\\n": "\n", "\\t": " ", "__PIPE__": "|"}


def recognises(text: str, intake: Intake) -> bool:
    opening = text.lstrip()[:20_000]
    keyed = re.match(r"(?:\w+:[^\t\n]*\t)*text:[^\t\n]*\t(?:[^\n]*\t)?(?:eval_)?labels:", opening)
    return bool(keyed or (opening.startswith("1 ") and re.search(r"^\d+ [^\t\n]+\t\S", opening, re.MULTILINE)))


def parse(text: str, path: Path, intake: Intake) -> list[Dialogue]:
    episodes, numbered = list[list[Turn]]([[]]), text.lstrip().startswith("1 ")
    for place, line in numbered_lines(text, path):
        if numbered:
            if not (match := _NUMBERED.match(line)):
                raise RejoinderError(f"{place}: the line does not begin with its number.")
            episodes += [[]] * (match[1] == "1")
            episodes[-1] += _exchange(*match[2].split("\t")[:2])
            continue
        fields = {key: value for key, _, value in (field.partition(":") for field in line.strip().split("\t"))}
        if "text" not in fields:
            raise RejoinderError(f"{place}: the line has no text: field.")
        episodes[-1] += _exchange(fields["text"], fields.get("labels", fields.get("eval_labels", "")).split("|")[0])
        episodes += [[]] * (fields.get("episode_done", "").strip().casefold() not in ("", "false"))
    return [Dialogue(tuple(turns)) for turns in episodes if turns]


def _exchange(said: str, reply: str = "") -> list[Turn]:
    for escape, meaning in _ESCAPES.items():
        said, reply = said.replace(escape, meaning), reply.replace(escape, meaning)
    turns = Turn(USER, tidy(_NOT_SAID.sub("", said))), Turn(ASSISTANT, tidy(reply))
    return [turn for turn in turns if turn.text]
