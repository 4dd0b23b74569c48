"""Reducing each message to what its writer said. Training and answering pass every conversation through `clean`.

Each module removes one kind of text. Its `may_hold` is a quick test that lets most lines of chat skip the work.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from rejoinder.cleaning import disclaimers, markup, notices, pasted, quotes, signatures
from rejoinder.cleaning.notes import is_note_speaker
from rejoinder.dialogues.dialogue import ASSISTANT, MEDIA, PRIVATE, Dialogue, Turn, tidy
from rejoinder.dialogues.speakers import is_spoken, side_of

_MAX_ROUNDS = 8  # Removing one layer can lay bare another, as in HTML that was escaped twice.
_QUOTABLE_TURNS = 4  # So many earlier turns are searched for what a message quotes.
_SUBJECT_PREFIX = re.compile(r"(?:(?:re|fwd?|aw|wg|sv|tr|rv|res|enc|antw|odp)\s?:\s*|\[[^\]]{1,40}\]\s*)*", re.I)
_NO_SUBJECT = re.compile(r"\(?no subject\)?|untitled|(?:chat|conversation|call) with .*|(?:new )?message from .*", re.I)


def clean(dialogue: Dialogue, dropped: Counter[str] | None = None) -> Dialogue:
    """The dialogue with only what its people said. Cleaning it again changes nothing.

    `dropped` counts the messages of which nothing is left, by reason.
    """
    if not dialogue.subject and all(map(_is_clean, dialogue.turns)):
        return dialogue
    cleaner = _Cleaner(dialogue.people, Counter() if dropped is None else dropped)
    for turn in dialogue.turns:
        cleaner.add(turn)
    turns = cleaner.turns
    if dialogue.subject:
        turns = _with_subject(turns, dialogue.subject, cleaner.empty_opening)
    return replace(dialogue, turns=tuple(turns), subject="", speaker_ids=(*dialogue.speaker_ids, *cleaner.speaker_ids))


def _is_clean(turn: Turn) -> bool:
    return _is_plain(turn.text) and not is_note_speaker(turn.speaker)


def _is_plain(text: str) -> bool:
    """Most lines of chat pass this quick test, and nothing that needs cleaning does."""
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
    empty_opening: Turn | None = None  # a first message without words of its own, which a subject may stand for

    def add(self, turn: Turn) -> None:
        if is_note_speaker(turn.speaker):
            self.dropped[PRIVATE] += 1
            return
        if _is_plain(turn.text):
            self.turns.append(turn)
            return
        text = turn.text.encode(errors="replace").decode()
        signature: list[str] = []
        earlier = [before.text for before in self.turns[-_QUOTABLE_TURNS:]]
        previous_message = earlier[-1] if earlier else ""
        for _ in range(_MAX_ROUNDS):
            before_round = text
            text = "\n".join(markup.plain_spaces(text).splitlines())
            if self._add_if_transcript(turn, text):
                return
            if markup.may_hold(text):
                text = markup.without_markup(notices.without_reasoning(text))
                if self._add_if_transcript(turn, text):
                    return
            text, reason = notices.without_notices(text, earlier)
            passages = [disclaimers.without_disclaimers(passage) for passage in quotes.own_passages(text, earlier)]
            text, signature_lines = signatures.without_signature(passages, previous_message)
            text = tidy(text)
            signature += signature_lines
            if text == before_round or not text or _is_plain(text):
                break
        self.speaker_ids += [(address, turn.speaker) for address in signatures.email_addresses(signature)]
        if text:
            self.turns.append(Turn(turn.speaker, text, turn.learn, turn.name or signatures.signer(signature)))
            return
        if turn.text.strip():
            self.dropped[reason or "message with no words of its own"] += 1
        if reason in (None, MEDIA) and self._is_opening_request(turn):
            self.empty_opening = turn

    def _is_opening_request(self, turn: Turn) -> bool:
        is_first = not self.empty_opening and not any(map(is_spoken, self.turns))
        return is_first and is_spoken(turn) and side_of(turn.speaker) != ASSISTANT

    def _add_if_transcript(self, turn: Turn, text: str) -> bool:
        """If the text is a whole conversation, add its turns and return True."""
        parts = pasted.split(Turn(turn.speaker, text, turn.learn), self.people, self.dropped)
        if parts is None:
            return False
        for part in parts:
            self.add(part)
        return True


def _with_subject(turns: list[Turn], subject: str, empty_opening: Turn | None) -> list[Turn]:
    """Make the subject the first line of the first message, unless that says it already."""
    subject = " ".join(markup.without_markup(tidy(subject)).split())
    subject = _SUBJECT_PREFIX.sub("", subject, count=1)
    if not subject or _NO_SUBJECT.fullmatch(subject):
        return turns
    first = next((index for index, turn in enumerate(turns) if is_spoken(turn)), None)
    if empty_opening and (first is None or turns[first].speaker != empty_opening.speaker):
        return [*_clean_alone(replace(empty_opening, text=subject)), *turns]
    if first is None or _repeats_subject(turns[first].text, subject):
        return turns
    headed = _clean_alone(replace(turns[first], text=f"{subject}\n{turns[first].text}"))
    if not headed:
        return turns
    return [*turns[:first], *headed, *turns[first + 1 :]]


def _clean_alone(turn: Turn) -> tuple[Turn, ...]:
    return clean(Dialogue((turn,))).turns


def _repeats_subject(body: str, subject: str) -> bool:
    subject_words = " ".join(re.findall(r"\w+", subject.casefold()))
    body_words = " ".join(re.findall(r"\w+", body.casefold()))
    is_cut_off = subject.endswith(("...", "…"))  # Helpdesks make a subject from a message's first characters.
    return f" {subject_words} " in f" {body_words} " or (is_cut_off and body_words.startswith(subject_words))
