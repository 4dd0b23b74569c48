"""SRT and WebVTT. A cue is not a turn: dashes part speakers, and a sentence may run over several cues."""

import html
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from rejoinder.dialogues.dialogue import NOBODY, USER, Dialogue, Turn
from rejoinder.readers.intake import Intake
from rejoinder.readers.text import Source

NAME = "subtitles"
_STAMP = r"(?:\d{1,4}[:：])?\d{1,2}[:：]\d{1,2}(?:[,.:，．]\d{1,3})?"
_TIMES = re.compile(rf"^[ \t]*({_STAMP})[ \t]*-+>[ \t]*({_STAMP}).*$", re.MULTILINE)
_UNSPOKEN = re.compile(r"<[^<>]*>|\{[^{}]*\}|\[[^\[\]]*\]|\([^()]*\)|♪[^♪]*♪?")
_CAPITALS_LABEL = re.compile(r"([A-Z][A-Z .]{1,20}):\s*")
_NAME_LABEL = re.compile(r"([^\W\d_][\w .,'’@-]{0,50}):\s+")  # as meeting programs put before every cue
_VOICE = re.compile(r"<v[ .]([^<>]*)>")
_DASHES = "-–—"
_ENDED = re.compile(r"""[.!?…。！？؟]["'”»]?$""")
_INSTANT_SECONDS = 0.05
_MAX_PAUSE_SECONDS = 8.0  # A longer pause ends a conversation.


class _Cue(NamedTuple):
    start: float
    end: float
    body: str


class _Line(NamedTuple):
    text: str
    speaker: str  # from a voice tag or a label, if the line has one
    is_marked: bool  # by a dash or the like, as another speaker's


def recognises(head: str, intake: Intake) -> bool:
    return not head.lstrip().startswith("{") and _TIMES.search(head[:20_000]) is not None


def parse(source: Source, intake: Intake) -> list[Dialogue]:
    text = source.text()
    is_webvtt = text.lstrip().upper().startswith("WEBVTT")
    cues = _cues(text)
    named_cues = sum(_NAME_LABEL.match(cue.body.lstrip()) is not None for cue in cues)
    has_names = named_cues > max(1, len(cues) / 2)
    script = _Script()
    for cue in cues:
        lines = _spoken_lines(cue.body, is_webvtt, _NAME_LABEL if has_names else _CAPITALS_LABEL)
        if lines:
            script.add(cue, lines)
        else:
            intake.dropped["sound or song"] += 1
    people = tuple((name, USER) for name in script.speakers) if has_names or is_webvtt else ()
    dialogues = []
    for scene in script.scenes:
        turns = tuple(Turn(NOBODY, " ".join(texts).replace("... ...", " ")) for texts in scene)
        dialogues.append(Dialogue(turns, people=people))
    return dialogues


@dataclass
class _Script:
    """Joins the lines of successive cues into turns, and the turns into scenes."""

    scenes: list[list[list[str]]] = field(default_factory=list)  # A scene is a list of turns, and a turn one of lines.
    speakers: dict[str, None] = field(default_factory=dict)  # in the order of their first lines
    last_speaker: str = ""
    last_end: float = float("-inf")

    def add(self, cue: _Cue, lines: list[_Line]) -> None:
        # Rolling captions show the last line again, above the next or for an instant.
        follows_at_once = cue.start - self.last_end < _INSTANT_SECONDS
        may_roll = follows_at_once and (len(lines) > 1 or cue.end - cue.start < _INSTANT_SECONDS)
        if may_roll:
            if lines[0].text == self.scenes[-1][-1][-1]:
                lines = lines[1:]
            self.last_end = cue.end
        if lines and cue.start - self.last_end > _MAX_PAUSE_SECONDS:
            self.scenes.append([])
        self.last_end = cue.end
        turns = self.scenes[-1]
        for index, line in enumerate(lines):
            if turns and self._continues(turns[-1], line, opens_cue=index == 0):
                turns[-1].append(line.text)
            else:
                turns.append([line.text])
            if line.speaker:
                self.speakers[line.speaker] = None
                self.last_speaker = line.speaker

    def _continues(self, turn: list[str], line: _Line, opens_cue: bool) -> bool:
        if line.speaker:
            return line.speaker == self.last_speaker
        if line.is_marked:
            return False
        if not opens_cue:
            return True
        return not _ENDED.search(turn[-1]) or line.text[0].islower() or line.text.startswith("...")


def _cues(text: str) -> list[_Cue]:
    """The cues in the order of their starts."""
    parts = _TIMES.split(text)[1:]  # Each cue gives three: its start, its end and its body.
    cues = [_Cue(_seconds(parts[i]), _seconds(parts[i + 1]), parts[i + 2]) for i in range(0, len(parts), 3)]
    return sorted(cues, key=lambda cue: cue.start)


def _spoken_lines(body: str, is_webvtt: bool, label_pattern: re.Pattern[str]) -> list[_Line]:
    if is_webvtt:  # A blank line ends the cue. Comments and the next cue's name may follow it.
        body = re.split(r"\n\n|(?<=\S)\n[ \t]+\n", body)[0]
    else:  # The body ends with the next cue's number.
        body = re.sub(r"\n[ \t]*\n[ \t]*\d+\s*\Z|\n\d+\n\Z", "", body)
    body = _UNSPOKEN.sub(lambda match: match[0] if _VOICE.match(match[0]) else "", body)
    lines = []
    for written in body.split("\n"):
        voice = _VOICE.search(written)
        speaker = voice[1] if voice else ""
        shown = " ".join(html.unescape(_VOICE.sub("", written)).split())
        text = shown.lstrip(f"{_DASHES}> ")
        if label := label_pattern.match(text):
            speaker = label[1]
            text = text[label.end() :]
        if text:
            lines.append(_Line(text, speaker, is_marked=text != shown))
    return lines


def _seconds(stamp: str) -> float:
    clock, *fraction = re.split(r"[,.，．]|:(?=\d{3})", stamp)
    whole = 0
    for part in re.split(r"\D", clock):
        whole = 60 * whole + int(part)
    return whole + float(f"0.{''.join(fraction)}")
