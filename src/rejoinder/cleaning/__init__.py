"""Reducing each message to what its writer said. Training and answering pass every conversation through `clean`."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from rejoinder.cleaning import disclaimers, markup, notices, pasted, quotes, signatures
from rejoinder.cleaning.notes import is_note_speaker
from rejoinder.dialogues.dialogue import ASSISTANT, MEDIA, PRIVATE, Dialogue, Turn, tidy
from rejoinder.dialogues.speakers import is_spoken, side_of

_MAX_ROUNDS = 8  # removing one layer can lay bare another, as in HTML that was escaped twice
_REMEMBERED_TURNS = 4
_SUBJECT_PREFIX = re.compile(r"(?:(?:re|fwd?|aw|wg|sv|tr|rv|res|enc|antw|odp)\s?:\s*|\[[^\]]{1,40}\]\s*)*", re.I)
_NO_SUBJECT = re.compile(r"\(?no subject\)?|untitled|(?:chat|conversation|call) with .*|(?:new )?message from .*", re.I)


def clean(dialogue: Dialogue, dropped: Counter[str] | None = None) -> Dialogue:
    """Cleaning it again changes nothing. `dropped` counts the messages of which nothing is left, by reason."""
    if not dialogue.subject and all(
        _is_plain(turn.text) and not is_note_speaker(turn.speaker) for turn in dialogue.turns
    ):
        return dialogue
    cleaner = _Cleaner(dialogue.people, Counter() if dropped is None else dropped)
    for turn in dialogue.turns:
        cleaner.add(turn)
    turns = _with_subject(cleaner.turns, dialogue.subject, cleaner.wordless) if dialogue.subject else cleaner.turns
    return replace(dialogue, turns=tuple(turns), subject="", speaker_ids=(*dialogue.speaker_ids, *cleaner.speaker_ids))


def _is_plain(text: str) -> bool:
    """A quick test that most lines of chat pass, and nothing that needs cleaning does."""
    return (
        text.isprintable()  # one line, with no odd white space
        and text != ""
        and text[0] not in " >"
        and text[-1] != " "
        and "  " not in text
        and not markup.may_hold(text)
        and not quotes.may_hold(text)
        and not notices.may_hold(text)
        and not signatures.may_hold(text)
        and not disclaimers.may_hold(text)
    )


@dataclass
class _Cleaner:
    """Takes one conversation's turns in order, since a later one may quote an earlier."""

    people: Sequence[tuple[str, str]]
    dropped: Counter[str]
    turns: list[Turn] = field(default_factory=list)
    speaker_ids: list[tuple[str, str]] = field(default_factory=list)  # from signatures
    wordless: Turn | None = None  # an opening message with no words of its own, which a subject may stand for

    def add(self, turn: Turn) -> None:
        if is_note_speaker(turn.speaker):
            self.dropped[PRIVATE] += 1
            return
        if _is_plain(turn.text):
            self.turns.append(turn)
            return
        text = turn.text.encode(errors="replace").decode()
        signature: list[str] = []
        earlier = [before.text for before in self.turns[-_REMEMBERED_TURNS:]]
        for _ in range(_MAX_ROUNDS):
            given = text
            text = "\n".join(markup.plain_spaces(text).splitlines())
            if self._add_transcript(turn, text):
                return
            if markup.may_hold(text):
                text = markup.without_markup(notices.without_reasoning(text))
                if self._add_transcript(turn, text):
                    return
            text, reason = notices.without_notices(text, earlier)
            passages = [disclaimers.without_disclaimers(passage) for passage in quotes.own_passages(text, earlier)]
            text, signed = signatures.without_signature(passages, asked="".join(earlier[-1:]))
            text = tidy(text)
            signature += signed
            if text == given or not text or _is_plain(text):
                break
        self.speaker_ids += ((contact, turn.speaker) for contact in signatures.contacts(signature))
        if text:
            self.turns.append(Turn(turn.speaker, text, turn.learn, turn.name or signatures.signer(signature)))
            return
        if turn.text.strip():
            self.dropped[reason or "message with no words of its own"] += 1
        if reason in (None, MEDIA) and self._opens(turn):
            self.wordless = turn

    def _opens(self, turn: Turn) -> bool:
        is_first = not self.wordless and not any(map(is_spoken, self.turns))
        return is_first and is_spoken(turn) and side_of(turn.speaker) != ASSISTANT

    def _add_transcript(self, turn: Turn, text: str) -> bool:
        parts = pasted.split(Turn(turn.speaker, text, turn.learn), self.people, self.dropped)
        for part in parts or ():
            self.add(part)
        return parts is not None


def _with_subject(turns: list[Turn], subject: str, wordless: Turn | None) -> list[Turn]:
    """It becomes the first line of the first message, unless that says it already."""
    subject = _SUBJECT_PREFIX.sub("", " ".join(markup.without_markup(tidy(subject)).split()), count=1)
    first = next((index for index, turn in enumerate(turns) if is_spoken(turn)), None)
    if not subject or _NO_SUBJECT.fullmatch(subject):
        return turns
    if wordless and (first is None or turns[first].speaker != wordless.speaker):
        return [*clean(Dialogue((replace(wordless, text=subject),))).turns, *turns]
    if first is None:
        return turns
    words = " ".join(re.findall(r"\w+", subject.casefold()))
    body = " ".join(re.findall(r"\w+", turns[first].text.casefold()))
    is_cut_off = subject.endswith(("...", "…"))  # helpdesks make one from a message's first characters
    if f" {words} " in f" {body} " or (is_cut_off and body.startswith(words)):
        return turns
    headed = replace(turns[first], text=f"{subject}\n{turns[first].text}")
    return [*turns[:first], *(clean(Dialogue((headed,))).turns or [turns[first]]), *turns[first + 1 :]]
