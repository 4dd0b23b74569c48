"""Reducing each message to what its writer said. Training and answering pass every conversation through `clean`."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from rejoinder.corpus.cleaning import footers, markup, notices, pasted, quotes
from rejoinder.corpus.cleaning.notes import is_note_speaker
from rejoinder.corpus.dialogue import PRIVATE, Dialogue, Turn, tidy
from rejoinder.corpus.speakers import is_spoken

_MOST_ROUNDS = 8  # removing one layer can lay bare another, as in HTML that was escaped twice
_REMEMBERED_TURNS = 4
_SUBJECT_PREFIX = re.compile(r"(?:(?:re|fwd?|aw|wg|sv|tr|rv|res|enc|antw|odp)\s?:\s*|\[[^\]]{1,40}\]\s*)*", re.I)
_NO_SUBJECT = re.compile(r"\(?no subject\)?|untitled|(?:chat|conversation|call) with .*|(?:new )?message from .*", re.I)


def clean(dialogue: Dialogue, dropped: Counter[str] | None = None) -> Dialogue:
    """Cleaning it again changes nothing. `dropped` counts the messages of which nothing is left, by reason."""
    if not dialogue.subject and all(
        _is_plain(turn.text) and not is_note_speaker(turn.speaker) for turn in dialogue.turns
    ):
        return dialogue
    dropped = Counter() if dropped is None else dropped
    turns: list[Turn] = []
    for turn in dialogue.turns:
        if is_note_speaker(turn.speaker):
            dropped[PRIVATE] += 1
        elif _is_plain(turn.text):
            turns.append(turn)
        else:
            _add_cleaned(turn, turns, dialogue.people, dropped)
    if dialogue.subject:
        turns = _with_subject(turns, dialogue.subject)
    return replace(dialogue, turns=tuple(turns), subject="")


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
        and not footers.may_hold(text)
    )


def _add_cleaned(turn: Turn, turns: list[Turn], people: Sequence[tuple[str, str]], dropped: Counter[str]) -> None:
    text = turn.text.encode(errors="replace").decode()
    name = turn.name
    earlier = [before.text for before in turns[-_REMEMBERED_TURNS:]]
    for _ in range(_MOST_ROUNDS):
        given = text
        text = "\n".join(markup.as_text(notices.without_reasoning(text)).splitlines())
        if (parts := pasted.split(replace(turn, text=text), people, dropped)) is not None:
            for part in parts:
                _add_cleaned(part, turns, people, dropped)
            return
        text, reason = notices.without_notices(text)
        text, signer = footers.without_footers(quotes.own_passages(text, earlier))
        text = tidy(text)
        name = name or signer
        if text == given or not text or _is_plain(text):
            break
    if text:
        turns.append(Turn(turn.speaker, text, turn.learn, name))
    elif turn.text.strip():
        dropped[reason or "message with no words of its own"] += 1


def _with_subject(turns: list[Turn], subject: str) -> list[Turn]:
    """It becomes the first line of the first message, unless that says it already."""
    subject = _SUBJECT_PREFIX.sub("", " ".join(markup.as_text(tidy(subject)).split()), count=1)
    first = next((index for index, turn in enumerate(turns) if is_spoken(turn)), None)
    if first is None or not subject or _NO_SUBJECT.fullmatch(subject):
        return turns
    words = " ".join(re.findall(r"\w+", subject.casefold()))
    body = " ".join(re.findall(r"\w+", turns[first].text.casefold()))
    is_cut_off = subject.endswith(("...", "…"))  # helpdesks make one from a message's first characters
    if f" {words} " in f" {body} " or (is_cut_off and body.startswith(words)):
        return turns
    headed = replace(turns[first], text=f"{subject}\n{turns[first].text}")
    return [*turns[:first], *(clean(Dialogue((headed,))).turns or [turns[first]]), *turns[first + 1 :]]
