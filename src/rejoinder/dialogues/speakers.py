"""Whose turns are learned, and which side of the conversation each turn is on."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from rejoinder.dialogues.dialogue import (
    ASSISTANT,
    AUTOMATIC,
    NOBODY,
    NOTICE,
    PRIVATE,
    USER,
    Dialogue,
    Turn,
    alternating_speakers,
)
from rejoinder.errors import RejoinderError

EVERYONE = "all"
_ROLES = {
    **dict.fromkeys(["assistant", "agent", "support", "support agent", "human agent", "human_agent"], ASSISTANT),
    **dict.fromkeys(["operator", "outgoing", "outbound", "staff", "admin", "advisor", "representative"], ASSISTANT),
    **dict.fromkeys(["user", "customer", "client", "visitor", "end user", "end_user", "end-user"], USER),
    **dict.fromkeys(["incoming", "inbound", "requester", "contact", "caller", "lead", "prompter"], USER),
}
_NOT_SPOKEN = {
    **dict.fromkeys(["system", "developer"], "system prompt or line"),
    **dict.fromkeys(["tool", "function", "action", "activity", "event", "transcript"], NOTICE),
    **dict.fromkeys(["ipython", "observation", "tool_result", "tool_call", "function_call", "reasoning"], NOTICE),
    **dict.fromkeys(["note", "internal", "internal note", "internal_note", "private note"], PRIVATE),
    **dict.fromkeys(["chatbot", "agentbot", "automated_agent", "automated agent", "automation", "template"], AUTOMATIC),
    **dict.fromkeys(["auto-reply", "autoreply", "auto reply", "autoresponder", "virtual agent"], AUTOMATIC),
    **dict.fromkeys(["captain::assistant", "captain_assistant", "ai agent", "ai_agent", "trigger"], AUTOMATIC),
}
_NAMED_BOT = re.compile(r"(?:^|[\W_])(?i:(?:chat)?bot)$|[a-z]Bot$")
# Without roles, the repliers are the regular speakers, provided that nearly every exchange has exactly one of them.
_MIN_REGULAR_CONVERSATIONS = 3
_MIN_SHARE_WITH_ONE_REGULAR = 0.8


class SpeakerCounts(NamedTuple):
    """Who speaks in some conversations."""

    speakers: Counter[str]  # conversations, by speaker
    together: Counter[frozenset[str]]  # conversations, by their set of speakers
    dropped: Counter[str]  # the messages that `assign_roles` drops, by reason
    has_system_replies: bool


class _Author(NamedTuple):
    """What a turn's speaker and name say about who wrote it."""

    speaker: str  # in the spelling by which speakers are compared
    person: str  # the name to scrub, if there is one
    why_dropped: str | None


@lru_cache(maxsize=4096)
def pseudonym(speaker: str) -> str:
    """What a model folder keeps in place of a person's name. It is accepted wherever the name is."""
    name = _canonical(speaker)
    if not _is_a_person(name) or re.fullmatch(r"#[0-9a-f]{16}", name):
        return name
    return f"#{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:16]}"


def side_of(speaker: str) -> str | None:
    """USER or ASSISTANT if the speaker is called by a role, such as "customer" or "agent"."""
    name = _canonical(speaker)
    return name if name in (USER, ASSISTANT) else None


def is_spoken(turn: Turn) -> bool:
    """Whether `assign_roles` keeps the turn even if nobody asks for its speaker by name."""
    return not _author(turn.speaker, turn.name, ()).why_dropped


def choose_repliers(dialogues: Iterable[Dialogue], reply_as: Sequence[str] = ()) -> tuple[str, ...]:
    return repliers_among(count_speakers(dialogues, reply_as), reply_as)


def count_speakers(dialogues: Iterable[Dialogue], reply_as: Sequence[str] = ()) -> SpeakerCounts:
    wanted = tuple(sorted(map(_canonical, reply_as)))
    speakers = Counter[str]()
    together = Counter[frozenset[str]]()
    dropped = Counter[str]()
    has_system_replies = False
    for dialogue in dialogues:
        present = set()
        for index, turn in enumerate(dialogue.turns):
            if not turn.text:
                continue
            speaker, _, reason = _author(turn.speaker, turn.name, wanted)
            if reason:
                dropped[reason] += 1
                if index > 0 and speaker == "system":
                    has_system_replies = True
            elif speaker != NOBODY:
                present.add(speaker)
        if present:
            speakers.update(sorted(present))
            together[frozenset(present)] += 1
    return SpeakerCounts(speakers, together, dropped, has_system_replies)


def repliers_among(counts: SpeakerCounts, reply_as: Sequence[str]) -> tuple[str, ...]:
    """The speakers to learn from: those asked for, else the assistant, else those who recur across conversations."""
    wanted = {_canonical(speaker) for speaker in reply_as}
    seen = counts.speakers
    listing = ", ".join(f"{name!r} ({count})" for name, count in seen.most_common(20)) or "none named"
    if EVERYONE in wanted or not (wanted or seen):
        return (EVERYONE,)
    for speaker in reply_as:
        if _canonical(speaker) not in seen:
            raise RejoinderError(f"--reply-as: nobody is called {speaker!r}. Speakers (conversations): {listing}.")
    if wanted:
        return tuple(sorted(wanted))
    if ASSISTANT in seen:
        return (ASSISTANT,)
    if regulars := _regular_repliers(counts):
        return regulars
    if seen.keys() == {USER} and counts.has_system_replies:
        raise RejoinderError(
            "Turns by `system` are dropped as prompts. If they are the replies, pass --reply-as system."
        )
    raise RejoinderError(
        "It is unclear whose replies to learn. Pass --reply-as SPEAKER (once for each) or --reply-as all. "
        f"Speakers (conversations): {listing}. Turns by `system` or a bot are dropped unless --reply-as names it."
    )


def _regular_repliers(counts: SpeakerCounts) -> tuple[str, ...]:
    """The speakers who recur, if they look like a team that answers outsiders. Otherwise it is empty."""
    regulars = {name for name, count in counts.speakers.items() if count >= _MIN_REGULAR_CONVERSATIONS} - {USER}
    exchanges = [present for present in counts.together.elements() if len(present) > 1]
    with_one_regular = sum(len(present & regulars) == 1 for present in exchanges)
    talk_among_themselves = any(present <= regulars for present in exchanges)
    if talk_among_themselves or with_one_regular < _MIN_SHARE_WITH_ONE_REGULAR * len(exchanges):
        return ()
    return tuple(sorted(regulars))


def assign_roles(dialogue: Dialogue, repliers: Sequence[str]) -> Dialogue:
    """Put each turn on the user's or the assistant's side, mark those to learn, and join runs on one side."""
    wanted = tuple(repliers)
    spoken = []
    authors = []
    for turn in dialogue.turns:
        author = _author(turn.speaker, turn.name, wanted)
        if turn.text and not author.why_dropped:
            spoken.append(turn)
            authors.append(author)
    speakers = [author.speaker for author in authors]
    sides = _sides(speakers, wanted)
    learns_both = EVERYONE in wanted or not any(speakers)

    labelled = [
        (side, turn.learn and (learns_both or side == ASSISTANT), turn.text)
        for turn, side in zip(spoken, sides, strict=True)
    ]
    runs = groupby(labelled, key=itemgetter(0, 1))
    turns = [Turn(side, "\n".join([text for _, _, text in run]), learn) for (side, learn), run in runs]

    side_by_speaker = dict(zip(speakers, sides, strict=True))
    people = [(name, side_by_speaker.get(side, side)) for name, side in dialogue.people]
    people += [(author.person, side) for author, side in zip(authors, sides, strict=True) if author.person]
    customer_ids = list(dialogue.customer_ids)
    if not learns_both:
        for speaker_id, speaker in dialogue.speaker_ids:
            if side_by_speaker.get(_canonical(speaker)) == USER:
                customer_ids.append(speaker_id)
    return replace(
        dialogue,
        turns=tuple(turns),
        people=tuple(dict.fromkeys(people)),
        customer_ids=tuple(dict.fromkeys(customer_ids)),
        speaker_ids=(),
    )


def _sides(speakers: list[str], repliers: tuple[str, ...]) -> list[str]:
    """The side of each turn, given its speaker. Where everyone is learned, the last speaker is the user."""
    if not any(speakers):
        return alternating_speakers(len(speakers))
    if EVERYONE in repliers:
        return [USER if speaker == speakers[-1] else ASSISTANT for speaker in speakers]
    assistants = repliers if USER in repliers else (*repliers, ASSISTANT)
    return [ASSISTANT if speaker in assistants else USER for speaker in speakers]


@lru_cache(maxsize=4096)
def _author(speaker: str, name: str, wanted: tuple[str, ...]) -> _Author:
    """`wanted` lists the speakers that were asked for, by name or pseudonym. They are kept even if they are bots."""
    canonical = _canonical(speaker)
    known_as = pseudonym(canonical) if pseudonym(canonical) in wanted else canonical
    reason: str | None = None
    if _NAMED_BOT.search(name) and _canonical(name) not in (*wanted, canonical):
        reason = AUTOMATIC  # A bot may hold an agent's role, so that only its name gives it away.
    elif known_as not in wanted:
        reason = _why_unspoken(canonical)
        if reason is None and _NAMED_BOT.search(speaker):
            reason = AUTOMATIC
    person = name or speaker
    return _Author(known_as, person if _is_a_person(_canonical(person)) else "", reason)


@lru_cache(maxsize=4096)
def _canonical(speaker: str) -> str:
    """The spelling by which speakers are compared. Any word for a role becomes USER or ASSISTANT."""
    name = " ".join(unicodedata.normalize("NFKC", speaker).casefold().split())
    return _ROLES.get(name.rstrip(".:"), name)


def _is_a_person(name: str) -> bool:
    return name not in (NOBODY, USER, ASSISTANT, EVERYONE) and not _why_unspoken(name)


def _why_unspoken(name: str) -> str | None:
    return AUTOMATIC if re.search(r"(?:^|[\W_])bot$", name) else _NOT_SPOKEN.get(name)
