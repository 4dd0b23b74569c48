"""ParlAI's two text formats: `text:...<TAB>labels:...`, and numbered lines as in PersonaChat."""

import re
from collections.abc import Iterable

from rejoinder.dialogues.dialogue import ASSISTANT, USER, Dialogue, Turn, tidy
from rejoinder.errors import RejoinderError
from rejoinder.readers.intake import Intake
from rejoinder.readers.text import Source, numbered_lines

NAME = "ParlAI"
_NUMBERED = re.compile(r"\s*(\d+) (.*)")
_NOT_SAID = re.compile(r"^(?:(?:your|partner's) persona:.*|__SILENCE__)$", re.MULTILINE)
_ESCAPES = {"\\n": "\n", "\\t": " ", "__PIPE__": "|"}


def recognises(head: str, intake: Intake) -> bool:
    opening = head.lstrip()[:20_000]
    is_keyed = re.match(r"(?:\w+:[^\t\n]*\t)*text:[^\t\n]*\t(?:[^\n]*\t)?(?:eval_)?labels:", opening)
    is_numbered = opening.startswith("1 ") and re.search(r"^\d+ [^\t\n]+\t\S", opening, re.MULTILINE)
    return bool(is_keyed or is_numbered)


def parse(source: Source, intake: Intake) -> list[Dialogue]:
    text = source.text()
    lines = numbered_lines(text, source.name)
    episodes = _numbered_episodes(lines) if text.lstrip().startswith("1 ") else _keyed_episodes(lines)
    return [Dialogue(tuple(turns)) for turns in episodes if turns]


def _numbered_episodes(lines: Iterable[tuple[str, str]]) -> list[list[Turn]]:
    episodes: list[list[Turn]] = [[]]
    for place, line in lines:
        match = _NUMBERED.match(line)
        if not match:
            raise RejoinderError(f"{place}: the line does not begin with its number.")
        number, fields = match.groups()
        if number == "1":
            episodes.append([])
        episodes[-1] += _exchange(*fields.split("\t")[:2])
    return episodes


def _keyed_episodes(lines: Iterable[tuple[str, str]]) -> list[list[Turn]]:
    episodes: list[list[Turn]] = [[]]
    for place, line in lines:
        fields = {}
        for field in line.strip().split("\t"):
            key, _, value = field.partition(":")
            fields[key] = value
        if "text" not in fields:
            raise RejoinderError(f"{place}: the line has no text: field.")
        labels = fields.get("labels", fields.get("eval_labels", "")).split("|")
        episodes[-1] += _exchange(fields["text"], labels[0])
        if fields.get("episode_done", "").strip().casefold() not in ("", "false"):
            episodes.append([])
    return episodes


def _exchange(request: str, reply: str = "") -> list[Turn]:
    turns = [Turn(USER, tidy(_NOT_SAID.sub("", _unescaped(request)))), Turn(ASSISTANT, tidy(_unescaped(reply)))]
    return [turn for turn in turns if turn.text]


def _unescaped(text: str) -> str:
    for escape, meaning in _ESCAPES.items():
        text = text.replace(escape, meaning)
    return text
