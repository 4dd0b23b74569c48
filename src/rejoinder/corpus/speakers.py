"""Whose turns are learned, and which side of the conversation each turn is on."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import groupby

from rejoinder.corpus.dialogue import ASSISTANT, NOBODY, USER, Dialogue, Turn
from rejoinder.errors import RejoinderError

EVERYONE = "all"
_ROLES = {
    **dict.fromkeys(["assistant", "agent", "support", "support agent", "operator"], ASSISTANT),
    **dict.fromkeys(["user", "customer", "client", "visitor", "end user", "end_user"], USER),
}
_NOT_SPOKEN = {"system", "developer", "tool", "function", "action", "activity", "note", "internal note"}
_RECURRING = 3  # conversations


def _identity(speaker: str) -> str:
    name = " ".join(speaker.casefold().split())
    return _ROLES.get(name, name)


def _spoken(turns: Sequence[Turn], wanted: Collection[str]) -> list[Turn]:
    named = (replace(turn, speaker=_identity(turn.speaker)) for turn in turns if turn.text)
    return [turn for turn in named if turn.speaker in wanted or turn.speaker not in _NOT_SPOKEN]


def choose_repliers(dialogues: Sequence[Dialogue], reply_as: Sequence[str] = ()) -> tuple[str, ...]:
    """The speakers to learn from: those asked for, else the assistant, else those who recur across conversations."""
    asked = {_identity(speaker) for speaker in reply_as}
    casts = [cast for d in dialogues if (cast := {turn.speaker for turn in _spoken(d.turns, asked)} - {NOBODY})]
    appearances = Counter(speaker for cast in casts for speaker in sorted(cast))
    listing = ", ".join(f"{name!r} ({count})" for name, count in appearances.most_common(20)) or "none named"
    if EVERYONE in asked or not (asked or casts):
        return (EVERYONE,)
    if unknown := [speaker for speaker in reply_as if _identity(speaker) not in appearances]:
        raise RejoinderError(f"--reply-as: nobody is called {unknown[0]!r}. Speakers (conversations): {listing}.")
    if asked:
        return tuple(sorted(asked))
    if ASSISTANT in appearances:
        return (ASSISTANT,)
    regulars = {name for name, count in appearances.items() if count >= _RECURRING and name != USER}
    exchanges = [cast for cast in casts if len(cast) > 1]
    with_one_regular = sum(len(cast & regulars) == 1 for cast in exchanges)
    if regulars and with_one_regular >= 0.8 * len(exchanges) and not any(cast <= regulars for cast in exchanges):
        return tuple(sorted(regulars))
    raise RejoinderError(
        "It is unclear whose replies to learn. Pass --reply-as SPEAKER (once for each) or --reply-as all. "
        f"Speakers (conversations): {listing}. Turns by `system` are dropped unless --reply-as names it."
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
    return replace(dialogue, turns=tuple(joined))
