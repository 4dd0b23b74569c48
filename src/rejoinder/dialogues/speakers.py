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

from rejoinder.dialogues.dialogue import ASSISTANT, AUTOMATIC, NOBODY, NOTICE, PRIVATE, USER, Dialogue, Turn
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
_RECURRING = 3  # conversations


@lru_cache(maxsize=4096)
def _identity(speaker: str) -> str:
    name = " ".join(unicodedata.normalize("NFKC", speaker).casefold().split())
    return _ROLES.get(name.rstrip(".:"), name)


@lru_cache(maxsize=4096)
def pseudonym(speaker: str) -> str:
    """What a model folder keeps in place of a name. It serves wherever the name does."""
    name = _identity(speaker)
    if not _is_a_person(name) or re.fullmatch(r"#[0-9a-f]{16}", name):
        return name
    return f"#{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:16]}"


def side_of(speaker: str) -> str | None:
    """If the speaker is called by a role."""
    name = _identity(speaker)
    return name if name in (USER, ASSISTANT) else None


def is_spoken(turn: Turn) -> bool:
    """Whether `assign_roles` keeps it, unless it is asked for by name."""
    return not _part(turn.speaker, turn.name, ()).why_dropped


def _is_a_person(name: str) -> bool:
    return name not in (NOBODY, USER, ASSISTANT, EVERYONE) and not _why_unspoken(name)


def _why_unspoken(name: str) -> str | None:
    return AUTOMATIC if re.search(r"(?:^|[\W_])bot$", name) else _NOT_SPOKEN.get(name)


class _Part(NamedTuple):
    """What a turn's speaker and name say about it."""

    speaker: str  # in the spelling by which speakers are compared
    person: str  # the name to scrub, if there is one
    why_dropped: str | None


@lru_cache(maxsize=4096)
def _part(speaker: str, name: str, wanted: tuple[str, ...]) -> _Part:
    own = _identity(speaker)
    person = name or speaker
    known_as = pseudonym(own) if pseudonym(own) in wanted else own
    if _NAMED_BOT.search(name) and _identity(name) not in (*wanted, own):
        reason: str | None = AUTOMATIC  # a bot may hold an agent's role, and be told only by its name
    elif known_as in wanted:
        reason = None
    else:
        reason = _why_unspoken(own) or (AUTOMATIC if _NAMED_BOT.search(speaker) else None)
    return _Part(known_as, person if _is_a_person(_identity(person)) else "", reason)


class Cast(NamedTuple):
    """Who speaks in some conversations."""

    speakers: Counter[str]  # with their conversations
    together: Counter[frozenset[str]]  # each set of speakers, likewise
    unspoken: Counter[str]  # the messages that `assign_roles` drops, by reason
    has_system_replies: bool


def cast_of(dialogues: Iterable[Dialogue], reply_as: Sequence[str] = ()) -> Cast:
    wanted = tuple(sorted(map(_identity, reply_as)))
    speakers = Counter[str]()
    together = Counter[frozenset[str]]()
    unspoken = Counter[str]()
    has_system_replies = False
    for dialogue in dialogues:
        present = set()
        for index, turn in enumerate(dialogue.turns):
            if not turn.text:
                continue
            speaker, _, reason = _part(turn.speaker, turn.name, wanted)
            if reason:
                unspoken[reason] += 1
                has_system_replies |= index > 0 and speaker == "system"
            elif speaker != NOBODY:
                present.add(speaker)
        if present:
            speakers.update(sorted(present))
            together[frozenset(present)] += 1
    return Cast(speakers, together, unspoken, has_system_replies)


def choose_repliers(dialogues: Iterable[Dialogue], reply_as: Sequence[str] = ()) -> tuple[str, ...]:
    return repliers_among(cast_of(dialogues, reply_as), reply_as)


def repliers_among(cast: Cast, reply_as: Sequence[str]) -> tuple[str, ...]:
    """The speakers to learn from: those asked for, else the assistant, else those who recur across conversations."""
    asked = {_identity(speaker) for speaker in reply_as}
    seen = cast.speakers
    listing = ", ".join(f"{name!r} ({count})" for name, count in seen.most_common(20)) or "none named"
    if EVERYONE in asked or not (asked or seen):
        return (EVERYONE,)
    if unknown := [speaker for speaker in reply_as if _identity(speaker) not in seen]:
        raise RejoinderError(f"--reply-as: nobody is called {unknown[0]!r}. Speakers (conversations): {listing}.")
    if asked:
        return tuple(sorted(asked))
    if ASSISTANT in seen:
        return (ASSISTANT,)
    regulars = {name for name, count in seen.items() if count >= _RECURRING and name != USER}
    exchanges = [present for present in cast.together.elements() if len(present) > 1]
    with_one_regular = sum(len(present & regulars) == 1 for present in exchanges)
    if regulars and with_one_regular >= 0.8 * len(exchanges) and not any(each <= regulars for each in exchanges):
        return tuple(sorted(regulars))
    if seen.keys() == {USER} and cast.has_system_replies:
        raise RejoinderError(
            "Turns by `system` are dropped as prompts. If they are the replies, pass --reply-as system."
        )
    raise RejoinderError(
        "It is unclear whose replies to learn. Pass --reply-as SPEAKER (once for each) or --reply-as all. "
        f"Speakers (conversations): {listing}. Turns by `system` or a bot are dropped unless --reply-as names it."
    )


def assign_roles(dialogue: Dialogue, repliers: Sequence[str]) -> Dialogue:
    """Put each turn on the user's or the assistant's side, mark those to learn, and join runs by one speaker."""
    wanted = tuple(repliers)
    spoken = [
        (turn, part)
        for turn in dialogue.turns
        if turn.text and not (part := _part(turn.speaker, turn.name, wanted)).why_dropped
    ]
    speakers = [part.speaker for _, part in spoken]
    learns_both = EVERYONE in repliers or not any(speakers)
    if not any(speakers):
        sides = [(ASSISTANT, USER)[(len(spoken) - index) % 2] for index in range(len(spoken))]
    elif EVERYONE in repliers:
        sides = [USER if speaker == speakers[-1] else ASSISTANT for speaker in speakers]
    else:
        ours = wanted if USER in repliers else (*wanted, ASSISTANT)
        sides = [ASSISTANT if speaker in ours else USER for speaker in speakers]
    sided = [
        (side, turn.learn and (learns_both or side == ASSISTANT), turn.text)
        for (turn, _), side in zip(spoken, sides, strict=True)
    ]
    runs = groupby(sided, key=itemgetter(0, 1))
    turns = [Turn(side, "\n".join([text for _, _, text in run]), learn) for (side, learn), run in runs]

    moved = dict(zip(speakers, sides, strict=True))
    people = [(name, moved.get(side, side)) for name, side in dialogue.people]
    people += [(part.person, side) for (_, part), side in zip(spoken, sides, strict=True) if part.person]
    theirs = [key for key, speaker in dialogue.speaker_ids if not learns_both and moved.get(_identity(speaker)) == USER]
    return replace(
        dialogue,
        turns=tuple(turns),
        people=tuple(dict.fromkeys(people)),
        customer_ids=tuple(dict.fromkeys((*dialogue.customer_ids, *theirs))),
        speaker_ids=(),
    )
