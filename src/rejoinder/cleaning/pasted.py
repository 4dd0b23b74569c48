"""A whole conversation in one message or cell, as helpdesks keep a chat and as Chatwoot sends one."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from rejoinder.cleaning.markup import plain_spaces
from rejoinder.cleaning.notes import is_note_speaker, is_note_tag
from rejoinder.dialogues.dialogue import ASSISTANT, NOBODY, NOTICE, PRIVATE, USER, Turn
from rejoinder.dialogues.speakers import is_spoken, side_of
from rejoinder.privacy.patterns import private_spans
from rejoinder.text.placeholders import placeholder

TRANSCRIPT = "transcript"  # the speaker of a text that is known to be one

_HEADING = re.compile(r"(?m)^Message History:[ \t]*$")
_AFTERWORD = re.compile(r"(?m)^(?:Contact Details|Conversation Attributes):")
_CHATWOOT_LABELS = {"user", "support agent", "bot"}
_CLOCK = r"(?:\d{1,4}[-/.]\d\d?[-/.]\d{1,4}[ T,]{1,2})?\d\d?:\d\d(?::\d\d)?(?: ?[AaPp][Mm]|Z| UTC)?"
_STAMP = rf"(?:[(\[]{_CLOCK}[)\]]|{_CLOCK}(?: [|-])?) "
_STAMPED = re.compile(rf"\s*{_STAMP}")
_TIME = re.compile(rf"{_CLOCK}|(?:\d+[hms] ?){{1,3}}")
_LINE = re.compile(
    rf"\s*(?P<stamp>{_STAMP})?(?P<before>(?:\[[^\]]{{1,60}}\] ?){{0,2}})\*{{0,2}}(?P<who>[^\W\d_][\w .'’&@-]{{0,49}}?)"
    r"(?P<after>(?: ?[(\[][^()\[\]]{1,60}[)\]]){0,2})\*{0,2}:\*{0,2}(?: (?P<said>.*)|$)"
)
_INNER_LABEL = re.compile(
    r"(?<= )(?:\[[^\]]{1,60}\] )?(?P<who>(?:(?:Support|Private|Internal) )?[A-Za-z]{2,20})(?: \([^()]{1,60}\))?: "
)
_PREAMBLE = re.compile(
    r"(?i)\s*(?:(?:chat|conversation) (?:started|with|transcript|id)\b|started on |transcript\b|exported from "
    r"|[-=]{3,}|$)"
)
_ENDING = re.compile(r"(?i)\s*(?:--- .{4,40} ---|-{3,}|exported from .*|chat (?:ended|closed)\b.{0,60})\s*")
_LOG_LEVELS = {"error", "warn", "warning", "info", "debug", "trace", "fatal", "notice", "critical", "exception"}
_OTHER_LABELS = {"human": USER, "ai": ASSISTANT}


@dataclass
class _Entry:
    who: str
    lines: list[str]
    is_note: bool = False
    is_doubtful: bool = False  # it follows a note, and may be a part of it


def split(turn: Turn, people: Sequence[tuple[str, str]], dropped: Counter[str]) -> list[Turn] | None:
    """None if it is no transcript. Notes and notices are left out."""
    if turn.text.count(":") < 2:
        return None
    *before, body = _HEADING.split(plain_spaces(turn.text), maxsplit=1)
    if before:
        entries = _labelled_entries(body.split("\n"), _is_label, from_chatwoot=True)
        if entries:
            entries[-1].lines = _AFTERWORD.split("\n".join(entries[-1].lines), maxsplit=1)[:1]
    elif turn.speaker == TRANSCRIPT:
        entries = _entries(unflattened(body).split("\n"), people, is_announced=True)
    else:
        entries = _entries(body.split("\n"), people, is_announced=False)
    if not entries:
        return None
    dropped.update(PRIVATE if entry.is_note else NOTICE for entry in entries if entry.is_note or not entry.who)
    spoken = [entry for entry in entries if entry.who and not entry.is_note]
    sides = _sides({entry.who for entry in spoken}, people)
    return [_turn(entry, sides, turn) for entry in spoken]


def unflattened(text: str) -> str:
    """Some exports put a whole transcript on one line."""

    def on_a_new_line(label: re.Match[str]) -> str:
        is_one = _side(label["who"]) or is_note_speaker(label[0]) or label["who"] == "Bot"
        return f"\n{label[0]}" if is_one else label[0]

    return text if "\n" in text.strip() else _INNER_LABEL.sub(on_a_new_line, text)


def _entries(lines: list[str], people: Sequence[tuple[str, str]], is_announced: bool) -> list[_Entry]:
    """It must open as a transcript does, unless its column says that it is one, or it holds a private note."""
    labelled = {index: line for index, text in enumerate(lines) if ":" in text and (line := _LINE.match(text))}
    first = next((index for index, text in enumerate(lines) if not _PREAMBLE.match(text)), None)
    if first is None or not labelled:
        return []
    roles = [index for index, line in labelled.items() if _side(line["who"])]
    if roles and any(_is_note(line) and line["who"].casefold() != "note" for line in labelled.values()):
        first = min(index for index, line in labelled.items() if _is_label(line) or line["stamp"])
    opening = labelled.get(first)
    names = {name.casefold() for name, _ in people}
    if _STAMPED.match(lines[first]) or (opening and _TIME.search(opening["after"])):
        entries = _stamped_entries(lines[first:])
        speakers = [entry.who for entry in entries]
        is_known = any(not who or who.casefold() in names or _side(who.split()[0]) for who in speakers)
        has_heading = any(map(str.strip, lines[:first])) or lines[first].lstrip().startswith("(")
        if not (is_announced or is_known or has_heading or len(set(speakers)) < len(speakers)):
            return []  # a timetable has times and labels too
    else:
        if is_announced:
            names |= _named_speakers([line["who"] for index, line in labelled.items() if index >= first])
        if (
            not opening
            or opening["who"].casefold() == "note"
            or not (_is_label(opening) or opening["who"].casefold() in names)
        ):
            return []
        entries = _labelled_entries(lines[first:], lambda line: _is_label(line) or line["who"].casefold() in names)
    return entries if _is_an_exchange(entries) or (is_announced and any(entry.who for entry in entries)) else []


def _named_speakers(labels: list[str]) -> set[str]:
    """The first two, and those that recur. Any other, such as "Order number", begins a line within a message."""
    counts = Counter(label.casefold() for label in labels)
    if sum(bool(_side(label)) for label in counts) > 1:
        return set()
    return {label for place, (label, count) in enumerate(counts.items()) if place < 2 or count > 1}


def is_transcript(text: str, is_announced: bool = False) -> bool:
    return split(Turn(TRANSCRIPT if is_announced else NOBODY, text), (), Counter()) is not None


def _side(label: str) -> str | None:
    return side_of(label) or _OTHER_LABELS.get(label.casefold())


def _is_note(line: re.Match[str]) -> bool:
    label = f"{line['before']}{line['who']}{line['after']}"
    is_by_someone = is_note_tag(" ".join(line["who"].split()[:2]))  # as in "Private note from Ana"
    return is_by_someone or "(note)" in label.casefold() or is_note_speaker(label)


def _is_label(line: re.Match[str]) -> bool:
    who = line["who"]
    return bool(_side(who)) or _is_note(line) or who.casefold() in ("bot", "chatbot", "system")


def _labelled_entries(
    lines: list[str], is_label: Callable[[re.Match[str]], bool], from_chatwoot: bool = False
) -> list[_Entry]:
    """Nothing marks where a note ends, and it may hold a piece of another transcript."""
    entries: list[_Entry] = []
    after_note = False
    for text in lines:
        line = _LINE.match(text)
        in_note = bool(entries) and entries[-1].is_note
        if line and from_chatwoot and (in_note or line["who"].casefold() == "note"):
            line = line if line["who"].casefold() in _CHATWOOT_LABELS else None
        if line and is_label(line):
            if in_note and _leads_on(entries[-1]) and not _is_note(line):
                break
            entries.append(_Entry(line["who"], [line["said"] or ""], _is_note(line), is_doubtful=after_note))
            after_note = after_note or entries[-1].is_note
        elif entries and text.strip():
            entries[-1].lines.append(text)
    return entries


def _leads_on(note: _Entry) -> bool:
    return note.lines[-1].rstrip().endswith(":")


def _stamped_entries(lines: list[str]) -> list[_Entry]:
    """Only a line with a time begins a message. One with a time and no speaker is a notice."""
    entries: list[_Entry] = []
    for text in lines:
        line = _LINE.match(text)
        if line and (line["stamp"] or _TIME.search(line["after"])):
            is_notice = re.search(r" (?:uploaded|joined|left|rated|commented|has)\b", line["who"]) is not None
            entries.append(_Entry("" if is_notice else line["who"].strip(), [line["said"] or ""], _is_note(line)))
        elif _STAMPED.match(text):
            entries.append(_Entry("", []))
        elif entries and not _ENDING.fullmatch(text):
            entries[-1].lines.append(text)
    return entries


def _is_an_exchange(entries: list[_Entry]) -> bool:
    """Unlike a program's log, or a form with a line for "User"."""
    speakers = {entry.who for entry in entries} - {""}
    if any(who.casefold() in _LOG_LEVELS or (who.islower() and not _side(who)) for who in speakers - {"bot", "system"}):
        return False
    return len({_side(who) or who for who in speakers}) > 1 or (len(entries) > 1 and any(e.is_note for e in entries))


def _sides(speakers: set[str], people: Sequence[tuple[str, str]]) -> dict[str, str]:
    """Where the customer is known, the others are the team. Else names stay, for `choose_repliers` to judge."""
    known = {name.casefold(): side for name, side in people}
    humans = {who for who in speakers if is_spoken(Turn(who, ""))}
    sides = {}
    for who in humans:
        if side := known.get(who.casefold()) or _side(who) or _side(who.split()[0]):
            sides[who] = side
    if USER in sides.values():
        return dict.fromkeys(humans, ASSISTANT) | sides
    return sides


def _turn(entry: _Entry, sides: dict[str, str], whole: Turn) -> Turn:
    text = "\n".join(entry.lines)
    if entry.is_doubtful:  # so that nothing of it fills a blank
        for span in sorted(private_spans(text), reverse=True):
            text = text[: span.start] + placeholder(span.kind) + text[span.stop :]
    is_named = entry.who in sides and not _side(entry.who)
    return replace(whole, speaker=sides.get(entry.who, entry.who), text=text, name=entry.who if is_named else "")
