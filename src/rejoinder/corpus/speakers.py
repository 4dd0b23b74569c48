"""Whose turns are learned, and which side of the conversation each turn is on."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import groupby

from rejoinder.corpus.dialogue import ASSISTANT, AUTOMATIC, NOBODY, NOTICE, PRIVATE, USER, Dialogue, Turn
from rejoinder.errors import RejoinderError

EVERYONE = "all"
_ROLES = {
    **dict.fromkeys(["assistant", "agent", "support", "support agent", "human agent", "human_agent"], ASSISTANT),
    **dict.fromkeys(["operator", "outgoing", "outbound", "staff", "admin", "advisor", "representative"], ASSISTANT),
    **dict.fromkeys(["user", "customer", "client", "visitor", "end user", "end_user", "end-user"], USER),
    **dict.fromkeys(["incoming", "inbound", "requester", "contact", "caller"], USER),
}
_NOT_SPOKEN = {
    **dict.fromkeys(["system", "developer"], "system prompt or line"),
    **dict.fromkeys(["tool", "function", "action", "activity", "event"], NOTICE),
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
    """Whether `take_sides` keeps it, unless it is asked for by name."""
    return not _why_dropped(turn, ())


def _is_a_person(name: str) -> bool:
    return name not in (NOBODY, USER, ASSISTANT, EVERYONE) and not _why_unspoken(name)


def _why_unspoken(name: str) -> str | None:
    return AUTOMATIC if re.search(r"(?:^|[\W_])bot$", name) else _NOT_SPOKEN.get(name)


def _why_dropped(turn: Turn, wanted: Collection[str]) -> str | None:
    """A bot may hold an agent's role, and be told only by its name."""
    name = _identity(turn.speaker)
    if _NAMED_BOT.search(turn.name) and _identity(turn.name) not in wanted and _identity(turn.name) != name:
        return AUTOMATIC
    if name in wanted or pseudonym(name) in wanted:
        return None
    return _why_unspoken(name) or (AUTOMATIC if _NAMED_BOT.search(turn.speaker) else None)


def _spoken(turns: Sequence[Turn], wanted: Collection[str]) -> list[Turn]:
    spoken = []
    for turn in turns:
        name = _identity(turn.speaker)
        speaker = pseudonym(name) if pseudonym(name) in wanted else name
        if turn.text and not _why_dropped(turn, wanted):
            spoken.append(
                Turn(
                    speaker, turn.text, turn.learn, turn.speaker if _is_a_person(name) and not turn.name else turn.name
                )
            )
    return spoken


def unspoken(dialogues: Sequence[Dialogue], repliers: Collection[str]) -> Counter[str]:
    """The messages that `take_sides` drops, by reason."""
    reasons = (_why_dropped(turn, repliers) for dialogue in dialogues for turn in dialogue.turns if turn.text)
    return Counter(filter(None, reasons))


def appearances(dialogues: Iterable[Dialogue], wanted: Collection[str]) -> tuple[Counter[str], Counter[frozenset[str]]]:
    """In how many conversations each speaker is, and each set of speakers."""
    seen, casts = Counter[str](), Counter[frozenset[str]]()
    for dialogue in dialogues:
        if cast := frozenset(turn.speaker for turn in _spoken(dialogue.turns, wanted)) - {NOBODY}:
            seen.update(sorted(cast))
            casts[cast] += 1
    return seen, casts


def choose_repliers(dialogues: Sequence[Dialogue], reply_as: Sequence[str] = ()) -> tuple[str, ...]:
    """The speakers to learn from: those asked for, else the assistant, else those who recur across conversations."""
    asked = {_identity(speaker) for speaker in reply_as}
    seen, casts = appearances(dialogues, asked)
    listing = ", ".join(f"{name!r} ({count})" for name, count in seen.most_common(20)) or "none named"
    if EVERYONE in asked or not (asked or casts):
        return (EVERYONE,)
    if unknown := [speaker for speaker in reply_as if _identity(speaker) not in seen]:
        raise RejoinderError(f"--reply-as: nobody is called {unknown[0]!r}. Speakers (conversations): {listing}.")
    if asked:
        return tuple(sorted(asked))
    if ASSISTANT in seen:
        return (ASSISTANT,)
    regulars = {name for name, count in seen.items() if count >= _RECURRING and name != USER}
    exchanges = [cast for cast in casts.elements() if len(cast) > 1]
    with_one_regular = sum(len(cast & regulars) == 1 for cast in exchanges)
    if regulars and with_one_regular >= 0.8 * len(exchanges) and not any(cast <= regulars for cast in exchanges):
        return tuple(sorted(regulars))
    if seen.keys() == {USER} and any(_identity(turn.speaker) == "system" for d in dialogues for turn in d.turns[1:]):
        raise RejoinderError(
            "Turns by `system` are dropped as prompts. If they are the replies, pass --reply-as system."
        )
    raise RejoinderError(
        "It is unclear whose replies to learn. Pass --reply-as SPEAKER (once for each) or --reply-as all. "
        f"Speakers (conversations): {listing}. Turns by `system` or a bot are dropped unless --reply-as names it."
    )


def take_sides(dialogue: Dialogue, repliers: Sequence[str]) -> Dialogue:
    """Put each turn on the user's or the assistant's side, mark those to learn, and join runs by one speaker."""
    turns = _spoken(dialogue.turns, repliers)
    if not any(turn.speaker for turn in turns):
        sides = [Turn((ASSISTANT, USER)[(len(turns) - i) % 2], turn.text, turn.learn) for i, turn in enumerate(turns)]
    elif EVERYONE in repliers:
        sides = [replace(turn, speaker=USER if turn.speaker == turns[-1].speaker else ASSISTANT) for turn in turns]
    else:
        ours = set(repliers) if USER in repliers else {*repliers, ASSISTANT}
        sides = [
            replace(turn, speaker=ASSISTANT) if turn.speaker in ours else Turn(USER, turn.text, learn=False)
            for turn in turns
        ]
    runs = groupby(sides, key=lambda turn: (turn.speaker, turn.learn))
    joined = (Turn(side, "\n".join(turn.text for turn in run), learn) for (side, learn), run in runs)
    people = (
        (turn.name, sided.speaker)
        for turn, sided in zip(turns, sides, strict=True)
        if _is_a_person(_identity(turn.name))
    )
    moved = {turn.speaker: sided.speaker for turn, sided in zip(turns, sides, strict=True)}
    known = ((name, moved.get(side, side)) for name, side in dialogue.people)
    theirs = (
        own_id
        for own_id, speaker in dialogue.speaker_ids
        if EVERYONE not in repliers and moved.get(_identity(speaker)) == USER
    )
    return replace(
        dialogue,
        turns=tuple(joined),
        people=tuple(dict.fromkeys((*known, *people))),
        customer_ids=tuple(dict.fromkeys((*dialogue.customer_ids, *theirs))),
        speaker_ids=(),
    )
