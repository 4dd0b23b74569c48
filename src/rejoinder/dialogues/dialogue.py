"""Conversations and their turns, as every reader produces them and as the native format holds them."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

USER = "user"
ASSISTANT = "assistant"
NOBODY = ""  # the speaker of every turn in a format that names none

# Why messages are dropped.
PRIVATE = "internal note"
AUTOMATIC = "bot or automatic message"
NOTICE = "activity line"
MEDIA = "media or deleted message"
NOT_SAID = "tool call or reasoning"


@dataclass(frozen=True, slots=True)
class Turn:
    speaker: str
    text: str
    learn: bool = True  # False keeps a turn as context only
    name: str = field(default="", compare=False)  # the person's name, where the speaker is a role or an id

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Turn, (self.speaker, self.text, self.learn, self.name)  # several times as fast as the default


@dataclass(frozen=True, slots=True)
class Dialogue:
    turns: tuple[Turn, ...]
    references: tuple[str, ...] = ()  # right replies to the whole dialogue, for evaluation
    people: tuple[tuple[str, str], ...] = field(default=(), compare=False)  # participants' names, each with a side
    thread: str = field(default="", compare=False)  # the chat, ticket or customer that it shares with others
    original: "Dialogue | None" = field(default=None, repr=False)  # as it was before scrubbing, for finding copies
    customer_ids: tuple[str, ...] = field(default=(), compare=False)  # ids, e-mails or phones that the export gives
    speaker_ids: tuple[tuple[str, str], ...] = field(default=(), compare=False)  # each id with its speaker
    subject: str = ""  # a ticket's subject, until cleaning makes it a part of the first message
    is_excerpt: bool = field(default=False, compare=False)  # from a larger log, so its customer is one among many

    def reply_indices(self) -> list[int]:
        """The indices of the turns to learn. An opening turn answers nothing."""
        return [index for index, turn in enumerate(self.turns) if index > 0 and turn.learn]


def reply_texts(dialogues: Iterable[Dialogue]) -> Iterator[str]:
    return (dialogue.turns[index].text for dialogue in dialogues for index in dialogue.reply_indices())


def reply_count(dialogues: Iterable[Dialogue]) -> int:
    return sum(len(dialogue.reply_indices()) for dialogue in dialogues)


def alternating_speakers(count: int) -> list[str]:
    """Speakers for turns that name none. They alternate, and the last is the user."""
    return [USER if (count - index) % 2 else ASSISTANT for index in range(count)]


def tidy(text: str) -> str:
    """Leave one space between words and no blank lines. Half a surrogate pair, which JSON can hold, becomes `?`."""
    lines = (" ".join(line.split()) for line in text.encode(errors="replace").decode().splitlines())
    return "\n".join(line for line in lines if line)


def as_lines(dialogues: Sequence[Dialogue]) -> Iterator[str]:
    """The conversations as lines of the native format.

    A customer with several conversations gets a number, and so still counts once when nothing else identifies them.
    """
    counts = Counter(dialogue.thread for dialogue in dialogues if dialogue.thread)
    returning = (thread for thread, count in counts.items() if count > 1)
    numbers = {thread: str(number) for number, thread in enumerate(returning, start=1)}
    return (as_line(_opened_by_user(dialogue), numbers.get(dialogue.thread)) for dialogue in dialogues)


def as_line(dialogue: Dialogue, customer_id: str | None = None) -> str:
    """One conversation as a line of the native format. Its turns must have speakers."""
    messages = []
    for turn in dialogue.turns:
        message: dict[str, object] = {"role": turn.speaker, "content": turn.text}
        if not turn.learn and turn.speaker != USER:
            message["weight"] = 0
        messages.append(message)
    record: dict[str, object] = {"messages": messages}
    if dialogue.references:
        record["references"] = dialogue.references
    if customer_id:
        record["customer_id"] = customer_id
    return json.dumps(record, ensure_ascii=False) + "\n"


def _opened_by_user(dialogue: Dialogue) -> Dialogue:
    """Where both sides are learned and so have no roles, call the one that speaks first the user."""
    turns = dialogue.turns
    has_no_roles = any(turn.learn and turn.speaker == USER for turn in turns) and not dialogue.references
    if not has_no_roles or turns[0].speaker == USER:
        return dialogue
    swapped = tuple(replace(turn, speaker=ASSISTANT if turn.speaker == USER else USER) for turn in turns)
    return replace(dialogue, turns=swapped)
