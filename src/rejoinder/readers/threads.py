"""What the readers of exports share: reading a thread's messages one by one, and making conversations of them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rejoinder.dialogues.dialogue import PRIVATE, USER, Dialogue, tidy
from rejoinder.errors import RejoinderError
from rejoinder.readers.flags import why_dropped
from rejoinder.readers.intake import Intake
from rejoinder.readers.timeline import Message, conversations

Record = dict[str, Any]
ODD = "record that cannot be read"
WRONG_SHAPE = (KeyError, TypeError, AttributeError)  # what reading a record of another shape raises


class OddRecordError(RejoinderError):
    """One record lacks something. Others in its file may be whole."""


@dataclass(frozen=True)
class Customer:
    name: str = ""
    ids: tuple[str, ...] = ()

    @classmethod
    def of(cls, contact: Record | None, *more_ids: object) -> "Customer":
        """From a helpdesk's description of a contact."""
        contact = contact or {}
        ids = (*(contact.get(key) for key in ("id", "email", "phone", "phone_number", "mobile")), *more_ids)
        return cls(as_text(contact.get("name")), tuple(dict.fromkeys(filter(None, map(as_text, ids)))))


def as_text(value: object) -> str:
    return "" if value is None else tidy(str(value))


def message(place: str, speaker: object, body: object, time: object = None, name: object = None) -> Message:
    if not isinstance(body, str | None):
        raise TypeError
    return Message(place, as_text(speaker), body or "", as_text(time), as_text(name))


def read_each(
    entries: Sequence[Any], read: Callable[[Any], Message | str], place: str, intake: Intake
) -> list[Message]:
    """`read` gives a message, or the reason to drop it. An odd one is counted, unless all are odd."""
    messages, faults = [], []
    for entry in entries:
        try:
            found = PRIVATE if why_dropped(entry, place, intake, ask=False) == PRIVATE else read(entry)
        except WRONG_SHAPE as fault:
            faults.append(fault)
            continue
        if isinstance(found, str):
            intake.dropped[found] += 1
        else:  # also an empty one, since its subject may say it all
            messages.append(found)
    if faults and len(faults) == len(entries):
        raise faults[0]
    intake.dropped.update([ODD] * len(faults))
    return messages


def ticket(messages: Sequence[Message], intake: Intake, subject: object, customer: Customer) -> list[Dialogue]:
    people = ((customer.name, USER),) if customer.name else ()
    thread = customer.ids[0] if customer.ids else ""
    return [
        replace(dialogue, people=people, thread=thread, customer_ids=customer.ids, subject=as_text(subject))
        for dialogue in conversations([messages], intake, endless=False, sort=True)
    ]


def chat(messages: Sequence[Message], intake: Intake, ids: dict[str, str], endless: bool = True) -> list[Dialogue]:
    """Among people of whom the export does not say who is the customer. `ids` has an id for each speaker."""
    return [with_ids(dialogue, ids) for dialogue in conversations([messages], intake, endless, sort=True)]


def with_ids(dialogue: Dialogue, ids: dict[str, str]) -> Dialogue:
    """A speaker without an id is known by name."""
    speakers = dict.fromkeys(turn.speaker for turn in dialogue.turns)
    return replace(dialogue, speaker_ids=tuple((ids.get(speaker) or speaker, speaker) for speaker in speakers))


def skip_odd(problem: str, intake: Intake) -> None:
    if not any(note.startswith("The first record") for note in intake.notes):
        intake.notes.add(f"The first record that was skipped: {problem}")
    intake.dropped[ODD] += 1


def wrong_shape(place: str, format_name: str, fault: Exception) -> str:
    cause = f"{fault} is missing" if isinstance(fault, KeyError) else "a value is of the wrong type"
    return f"{place}: not a whole record of {format_name}: {cause}."


class Gatherer:
    """For an export whose threads are spread over records, pages or files. They are read when all are in."""

    NAME = ""

    def __init__(self, intake: Intake) -> None:
        self.intake = intake
        self._threads = defaultdict[str, dict[object, Record]](dict)
        self._places: dict[str, str] = {}

    @staticmethod
    def recognises(record: Record) -> bool:
        raise NotImplementedError

    def add(self, record: Record, path: Path, place: str) -> None:
        raise NotImplementedError

    def read_thread(self, key: str, entries: list[Record], place: str) -> Iterable[Dialogue]:
        raise NotImplementedError

    def gather(self, key: object, identity: object, entry: Record, place: str) -> None:
        """Pages may overlap, so an entry with the identity of an earlier one replaces it."""
        thread = self._threads[str(key)]
        thread[len(thread) if identity is None else str(identity)] = entry
        self._places.setdefault(str(key), place)

    def dialogues(self) -> Iterator[Dialogue]:
        for key, entries in self._threads.items():
            try:
                yield from self.read_thread(key, list(entries.values()), self._places[key])
            except WRONG_SHAPE as fault:
                skip_odd(wrong_shape(self._places[key], self.NAME, fault), self.intake)
