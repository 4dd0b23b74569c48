"""A whole conversation in one message or cell, as helpdesks keep a chat and as Chatwoot sends one."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from rejoinder.cleaning.markup import plain_spaces
from rejoinder.cleaning.notes import is_note_speaker, is_note_tag
from rejoinder.dialogues.dialogue import ASSISTANT, NOBODY, NOTICE, PRIVATE, USER, Turn
from rejoinder.dialogues.speakers import is_spoken, side_of
from rejoinder.privacy.patterns import private_spans
from rejoinder.text.placeholders import placeholder

TRANSCRIPT = "transcript"  # the speaker of a text that is known to be one

_CHATWOOT_HEADING = re.compile(r"(?m)^Message History:[ \t]*$")
_CHATWOOT_AFTERWORD = re.compile(r"(?m)^(?:Contact Details|Conversation Attributes):")
_CHATWOOT_LABELS = {"user", "support agent", "bot"}
_CLOCK = r"(?:\d{1,4}[-/.]\d\d?[-/.]\d{1,4}[ T,]{1,2})?\d\d?:\d\d(?::\d\d)?(?: ?[AaPp][Mm]|Z| UTC)?"
_STAMP = rf"(?:[(\[]{_CLOCK}[)\]]|{_CLOCK}(?: [|-])?) "
_STAMPED = re.compile(rf"\s*{_STAMP}")
_TIME = re.compile(rf"{_CLOCK}|(?:\d+[hms] ?){{1,3}}")
# A line that may begin a message: a time, tags, the speaker, more tags, a colon, and what is said.
_LABELLED_LINE = re.compile(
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
    """A message, a note or a notice in a transcript."""

    who: str  # It is empty for a notice.
    lines: list[str]
    is_note: bool = False
    follows_note: bool = False  # Such an entry may be a part of the note.


def split(turn: Turn, people: Sequence[tuple[str, str]], dropped: Counter[str]) -> list[Turn] | None:
    """The turns of a transcript, or None if the text is none. Notes and notices are left out, and counted."""
    if turn.text.count(":") < 2:
        return None
    text = plain_spaces(turn.text)
    if heading := _CHATWOOT_HEADING.search(text):
        entries = _chatwoot_entries(text[heading.end() :].split("\n"))
    elif turn.speaker == TRANSCRIPT:
        entries = _entries(unflattened(text).split("\n"), people, is_announced=True)
    else:
        entries = _entries(text.split("\n"), people, is_announced=False)
    if not entries:
        return None
    spoken = []
    for entry in entries:
        if entry.is_note:
            dropped[PRIVATE] += 1
        elif not entry.who:
            dropped[NOTICE] += 1
        else:
            spoken.append(entry)
    sides = _sides({entry.who for entry in spoken}, people)
    return [_as_turn(entry, sides, turn) for entry in spoken]


def is_transcript(text: str, is_announced: bool = False) -> bool:
    """`is_announced` says that the text stands in a column or under a key for transcripts, so less proof is needed."""
    return split(Turn(TRANSCRIPT if is_announced else NOBODY, text), (), Counter()) is not None


def unflattened(text: str) -> str:
    """Give each message a line of its own, if an export has put the whole transcript on one."""

    def on_a_new_line(label: re.Match[str]) -> str:
        opens_a_message = _side(label["who"]) or is_note_speaker(label[0]) or label["who"] == "Bot"
        return f"\n{label[0]}" if opens_a_message else label[0]

    return text if "\n" in text.strip() else _INNER_LABEL.sub(on_a_new_line, text)


def _chatwoot_entries(lines: list[str]) -> list[_Entry]:
    entries = _labelled_entries(lines, names=(), from_chatwoot=True)
    if entries:
        last_message = "\n".join(entries[-1].lines)
        entries[-1].lines = [_CHATWOOT_AFTERWORD.split(last_message, maxsplit=1)[0]]
    return entries


def _entries(lines: list[str], people: Sequence[tuple[str, str]], is_announced: bool) -> list[_Entry]:
    """The entries of a transcript. There are none if the lines are something else."""
    labelled = {}
    for index, text in enumerate(lines):
        if ":" in text and (line := _LABELLED_LINE.match(text)):
            labelled[index] = line
    first = _first_message_index(lines, labelled)
    if first is None:
        return []
    opening = labelled.get(first)
    names = {name.casefold() for name, _ in people}
    if _STAMPED.match(lines[first]) or (opening and _TIME.search(opening["after"])):
        entries = _stamped_entries(lines[first:])
        has_heading = any(map(str.strip, lines[:first])) or lines[first].lstrip().startswith("(")
        if not is_announced and not has_heading and _may_be_a_timetable(entries, names):
            return []
    else:
        if is_announced:
            names |= _named_speakers([line["who"] for index, line in labelled.items() if index >= first])
        if not opening or opening["who"].casefold() == "note" or not _opens_entry(opening, names):
            return []
        entries = _labelled_entries(lines[first:], names)
    if _is_an_exchange(entries) or (is_announced and any(entry.who for entry in entries)):
        return entries
    return []


def _first_message_index(lines: list[str], labelled: dict[int, re.Match[str]]) -> int | None:
    """Where a transcript would begin. Only a preamble may come before that, unless it holds a private note."""
    first = next((index for index, text in enumerate(lines) if not _PREAMBLE.match(text)), None)
    if first is None or not labelled:
        return None
    has_roles = any(_side(line["who"]) for line in labelled.values())
    if has_roles and any(_is_note(line) and line["who"].casefold() != "note" for line in labelled.values()):
        return min(index for index, line in labelled.items() if _opens_entry(line, names=()) or line["stamp"])
    return first


def _may_be_a_timetable(entries: list[_Entry], names: Collection[str]) -> bool:
    """A timetable has times and labels too. But it has no notices, and no label is a known speaker or recurs."""
    labels = [entry.who for entry in entries]
    has_a_known_label = any(not who or who.casefold() in names or _side(who.split()[0]) for who in labels)
    return not has_a_known_label and len(set(labels)) == len(labels)


def _named_speakers(labels: list[str]) -> set[str]:
    """The labels that are speakers: the first two, and those that recur. There are none if roles are used.

    Any other label, such as "Order number", begins a line within a message.
    """
    counts = Counter(label.casefold() for label in labels)
    roles = [label for label in counts if _side(label)]
    if len(roles) > 1:
        return set()
    return {label for position, (label, count) in enumerate(counts.items()) if position < 2 or count > 1}


def _side(label: str) -> str | None:
    return side_of(label) or _OTHER_LABELS.get(label.casefold())


def _is_note(line: re.Match[str]) -> bool:
    label = f"{line['before']}{line['who']}{line['after']}"
    is_by_someone = is_note_tag(" ".join(line["who"].split()[:2]))  # as in "Private note from Ana"
    return is_by_someone or "(note)" in label.casefold() or is_note_speaker(label)


def _opens_entry(line: re.Match[str], names: Collection[str]) -> bool:
    """Whether a line's label is a role, a note's mark, a bot or one of the speakers' `names`."""
    who = line["who"].casefold()
    return bool(_side(line["who"])) or _is_note(line) or who in ("bot", "chatbot", "system") or who in names


def _labelled_entries(lines: list[str], names: Collection[str], from_chatwoot: bool = False) -> list[_Entry]:
    """The entries of a transcript without times.

    Nothing marks where a note ends, and it may hold a piece of another transcript. So after a note that ends in a
    colon, a message ends the reading.
    """
    entries: list[_Entry] = []
    has_had_a_note = False
    for text in lines:
        line = _LABELLED_LINE.match(text)
        in_note = bool(entries) and entries[-1].is_note
        if line and from_chatwoot:
            who = line["who"].casefold()
            if who == "note" or (in_note and who not in _CHATWOOT_LABELS):  # Somebody typed this label.
                line = None
        if line and _opens_entry(line, names):
            is_note = _is_note(line)
            if in_note and not is_note and entries[-1].lines[-1].rstrip().endswith(":"):
                break
            entries.append(_Entry(line["who"], [line["said"] or ""], is_note, follows_note=has_had_a_note))
            has_had_a_note = has_had_a_note or is_note
        elif entries and text.strip():
            entries[-1].lines.append(text)
    return entries


def _stamped_entries(lines: list[str]) -> list[_Entry]:
    """Where lines have times, only such a line begins an entry. One with a time and no speaker is a notice."""
    entries: list[_Entry] = []
    for text in lines:
        line = _LABELLED_LINE.match(text)
        if line and (line["stamp"] or _TIME.search(line["after"])):
            is_notice = re.search(r" (?:uploaded|joined|left|rated|commented|has)\b", line["who"]) is not None
            entries.append(_Entry("" if is_notice else line["who"].strip(), [line["said"] or ""], _is_note(line)))
        elif _STAMPED.match(text):
            entries.append(_Entry("", []))
        elif entries and not _ENDING.fullmatch(text):
            entries[-1].lines.append(text)
    return entries


def _is_an_exchange(entries: list[_Entry]) -> bool:
    """Whether the entries are a conversation, and not a program's log or a form with a line for "User"."""
    speakers = {entry.who for entry in entries} - {""}
    for who in speakers - {"bot", "system"}:
        if who.casefold() in _LOG_LEVELS or (who.islower() and not _side(who)):
            return False
    parties = {_side(who) or who for who in speakers}
    return len(parties) > 1 or (len(entries) > 1 and any(entry.is_note for entry in entries))


def _sides(speakers: set[str], people: Sequence[tuple[str, str]]) -> dict[str, str]:
    """The side of each speaker who has one. The others keep their names, for `choose_repliers` to judge.

    Where the customer is known, everybody else is on the team.
    """
    known = {name.casefold(): side for name, side in people}
    humans = {who for who in speakers if is_spoken(Turn(who, ""))}
    sides = {}
    for who in humans:
        side = known.get(who.casefold()) or _side(who) or _side(who.split()[0])
        if side:
            sides[who] = side
    if USER in sides.values():
        return dict.fromkeys(humans, ASSISTANT) | sides
    return sides


def _as_turn(entry: _Entry, sides: dict[str, str], transcript: Turn) -> Turn:
    text = "\n".join(entry.lines)
    if entry.follows_note:  # It may be another customer's, so none of its values may fill a blank.
        for span in sorted(private_spans(text), reverse=True):
            text = text[: span.start] + placeholder(span.kind) + text[span.stop :]
    is_named = entry.who in sides and not _side(entry.who)
    return replace(transcript, speaker=sides.get(entry.who, entry.who), text=text, name=entry.who if is_named else "")
