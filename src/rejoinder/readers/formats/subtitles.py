"""SRT and WebVTT. A cue is not a turn: dashes part speakers, and a sentence may run over several cues."""

import html
import re
from pathlib import Path

from rejoinder.dialogues.dialogue import NOBODY, USER, Dialogue, Turn
from rejoinder.readers.intake import Intake

NAME = "subtitles"
_STAMP = r"(?:\d{1,4}[:：])?\d{1,2}[:：]\d{1,2}(?:[,.:，．]\d{1,3})?"
_TIMES = re.compile(rf"^[ \t]*({_STAMP})[ \t]*-+>[ \t]*({_STAMP}).*$", re.MULTILINE)
_UNSPOKEN = re.compile(r"<[^<>]*>|\{[^{}]*\}|\[[^\[\]]*\]|\([^()]*\)|♪[^♪]*♪?")
_LABEL = re.compile(r"([A-Z][A-Z .]{1,20}):\s*")
_NAME_LABEL = re.compile(r"([^\W\d_][\w .,'’@-]{0,50}):\s+")  # as meeting programs put before every cue
_VOICE = re.compile(r"<v[ .]([^<>]*)>")
_DASHES = "-–—"
_ENDED = re.compile(r"""[.!?…。！？؟]["'”»]?$""")
_INSTANT = 0.05  # seconds
_PAUSE = 8.0  # seconds that end a conversation


def recognises(text: str, intake: Intake) -> bool:
    return not text.lstrip().startswith("{") and _TIMES.search(text[:20_000]) is not None


def parse(text: str, path: Path, intake: Intake) -> list[Dialogue]:
    parts = _TIMES.split(text)[1:]
    web = text.lstrip().upper().startswith("WEBVTT")
    cues = [(_seconds(start), _seconds(end), body) for start, end, body in zip(*[iter(parts)] * 3, strict=True)]
    scenes = list[list[list[str]]]()
    ended = -_PAUSE - 1
    voice = ""
    labelled = sum(_NAME_LABEL.match(body.lstrip()) is not None for _, _, body in cues)
    label = _NAME_LABEL if labelled > max(1, len(cues) / 2) else _LABEL
    names: dict[str, None] = {}
    for start, end, body in sorted(cues, key=lambda cue: cue[0]):
        lines = _spoken(body, web, label)
        intake.dropped["sound or song"] += not lines
        # Rolling captions show the last line again, above the next or for an instant.
        if lines and scenes and start - ended < _INSTANT and (len(lines) > 1 or end - start < _INSTANT):
            lines = lines[1:] if lines[0][0] == scenes[-1][-1][-1] else lines
            ended = end
        if lines and start - ended > _PAUSE:
            scenes.append([])
        for index, (line, speaker, marked) in enumerate(lines):
            turns = scenes[-1]
            changed = speaker != voice if speaker else marked
            names[speaker] = None
            goes_on = turns and (
                index or speaker or not _ENDED.search(turns[-1][-1]) or line[0].islower() or line[:3] == "..."
            )
            if changed or not goes_on:
                turns.append([])
            turns[-1].append(line)
            voice = speaker or voice
            ended = end
    people = tuple((name, USER) for name in names if name) if label is _NAME_LABEL or web else ()
    return [
        Dialogue(tuple(Turn(NOBODY, " ".join(lines).replace("... ...", " ")) for lines in turns), people=people)
        for turns in scenes
    ]


def _spoken(body: str, web: bool, label: re.Pattern[str]) -> list[tuple[str, str, bool]]:
    """Each line's words, its voice if it has one, and whether it is marked as another speaker's."""
    body = (
        re.split(r"\n\n|(?<=\S)\n[ \t]+\n", body)[0] if web else re.sub(r"\n[ \t]*\n[ \t]*\d+\s*\Z|\n\d+\n\Z", "", body)
    )
    lines = []
    for line in _UNSPOKEN.sub(lambda match: match[0] if _VOICE.match(match[0]) else "", body).split("\n"):
        voice = _VOICE.search(line)
        line = " ".join(html.unescape(_VOICE.sub("", line)).split())
        words = line.lstrip(f"{_DASHES}> ")
        speaker = voice[1] if voice else ""
        if named := label.match(words):
            speaker = named[1]
            words = words[named.end() :]
        if words:
            lines.append((words, speaker, words != line))
    return lines


def _seconds(stamp: str) -> float:
    clock, *fraction = re.split(r"[,.，．]|:(?=\d{3})", stamp)
    whole = sum(int(part) * 60**power for power, part in enumerate(reversed(re.split(r"\D", clock))))
    return whole + float(f"0.{''.join(fraction)}")
