"""What the readers of exports share: reading a thread's messages one by one, and making conversations of them."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from rejoinder.dialogues.dialogue import PRIVATE, USER, Dialogue, tidy
from rejoinder.errors import RejoinderError
from rejoinder.readers.flags import why_dropped
from rejoinder.readers.intake import UNREADABLE_RECORD, Intake
from rejoinder.readers.timeline import Message, conversations

Record = dict[str, Any]
SHAPE_ERRORS = (KeyError, TypeError, AttributeError)  # Reading a record of the wrong shape raises one of these.
_CONTACT_ID_KEYS = ("id", "email", "phone", "phone_number", "mobile")


class MalformedRecordError(RejoinderError):
    """One record lacks something. Others in its file may be whole."""


@dataclass(frozen=True)
class Customer:
    name: str = ""
    ids: tuple[str, ...] = ()

    @classmethod
    def of(cls, contact: Record | None, *more_ids: object) -> "Customer":
        """The customer in a helpdesk's description of a contact."""
        contact = contact or {}
        values = [contact.get(key) for key in _CONTACT_ID_KEYS]
        ids = filter(None, map(as_text, [*values, *more_ids]))
        return cls(as_text(contact.get("name")), tuple(dict.fromkeys(ids)))


def as_text(value: object) -> str:
    return "" if value is None else tidy(str(value))


def nested(record: Record, *keys: str) -> Any:
    """The value under a path of keys, or None if any step is missing or empty."""
    value: Any = record
    for key in keys:
        value = (value or {}).get(key)
    return value


def first_key(record: Record, keys: Iterable[str]) -> str | None:
    """The first of the keys that the record has."""
    for key in keys:
        if key in record:
            return key
    return None


def first_message(record: Record) -> Any:
    """The first entry of a record's `messages`, or None if it has no such list or the list is empty."""
    messages = record.get("messages")
    return messages[0] if isinstance(messages, list) and messages else None


def describe_shape_error(place: str, format_name: str, error: Exception) -> str:
    cause = f"{error} is missing" if isinstance(error, KeyError) else "a value is of the wrong type"
    return f"{place}: not a whole record of {format_name}: {cause}."


def make_message(place: str, speaker: object, body: object, time: object = None, name: object = None) -> Message:
    """A message from JSON values. A body that is not text raises a TypeError, as any wrong shape does."""
    if not isinstance(body, str | None):
        raise TypeError
    return Message(place, as_text(speaker), body or "", as_text(time), as_text(name))


def read_messages(
    entries: Sequence[Any], read: Callable[[Any], Message | str], place: str, intake: Intake
) -> list[Message]:
    """The messages of a thread. For each entry, `read` gives a message or the reason to drop it.

    An entry of the wrong shape is counted and skipped, unless all are so.
    """
    messages = []
    errors = []
    for entry in entries:
        try:
            is_private = why_dropped(entry, place, intake, ask=False) == PRIVATE
            outcome = PRIVATE if is_private else read(entry)
        except SHAPE_ERRORS as error:
            errors.append(error)
            continue
        if isinstance(outcome, str):
            intake.dropped[outcome] += 1
        else:  # An empty message is kept too, since its subject may say it all.
            messages.append(outcome)
    if errors:
        if len(errors) == len(entries):
            raise errors[0]
        intake.dropped[UNREADABLE_RECORD] += len(errors)
    return messages


def ticket_dialogues(
    messages: Sequence[Message], intake: Intake, subject: object, customer: Customer
) -> list[Dialogue]:
    """A ticket as one conversation, or as none if it has no messages."""
    people = ((customer.name, USER),) if customer.name else ()
    thread = customer.ids[0] if customer.ids else ""
    return [
        replace(dialogue, people=people, thread=thread, customer_ids=customer.ids, subject=as_text(subject))
        for dialogue in conversations(messages, intake, endless=False, sort=True)
    ]


def chat_dialogues(
    messages: Sequence[Message], intake: Intake, ids: dict[str, str], *, endless: bool = True, sort: bool = True
) -> list[Dialogue]:
    """The conversations in a chat whose export does not say who is the customer.

    `ids` maps speakers to their ids. A speaker without one is known by name.
    """
    dialogues = []
    for dialogue in conversations(messages, intake, endless=endless, sort=sort):
        speakers = dict.fromkeys(turn.speaker for turn in dialogue.turns)
        speaker_ids = tuple((ids.get(speaker) or speaker, speaker) for speaker in speakers)
        dialogues.append(replace(dialogue, speaker_ids=speaker_ids))
    return dialogues


class Gatherer(ABC):
    """Reads an export whose threads are spread over records, pages or files, once all of those are in."""

    NAME: ClassVar[str]

    def __init__(self, intake: Intake) -> None:
        self.intake = intake
        self._threads = defaultdict[str, dict[object, Record]](dict)
        self._places: dict[str, str] = {}

    @staticmethod
    @abstractmethod
    def recognises(record: Record) -> bool:
        """Whether a record belongs to this export."""

    @abstractmethod
    def add(self, record: Record, path: Path, place: str) -> None:
        """Pass each of a record's entries to `gather`."""

    @abstractmethod
    def read_thread(self, key: str, entries: list[Record], place: str) -> Iterable[Dialogue]:
        """The conversations in the entries that were gathered under one key."""

    def gather(self, key: object, entry_id: object, entry: Record, place: str) -> None:
        """File an entry under its thread's key. Pages may overlap, so it replaces an earlier one with the same id."""
        thread = self._threads[str(key)]
        slot = len(thread) if entry_id is None else str(entry_id)
        thread[slot] = entry
        self._places.setdefault(str(key), place)

    def dialogues(self) -> Iterator[Dialogue]:
        for key, entries in self._threads.items():
            place = self._places[key]
            try:
                yield from self.read_thread(key, list(entries.values()), place)
            except SHAPE_ERRORS as error:
                self.intake.skip_record(describe_shape_error(place, self.NAME, error))
