"""Zendesk: tickets with their comments, and the bulk export of ticket events."""

from collections import ChainMap, Counter
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from rejoinder.cleaning.markup import from_html
from rejoinder.cleaning.pasted import is_transcript
from rejoinder.dialogues.dialogue import ASSISTANT, AUTOMATIC, PRIVATE, USER, Dialogue
from rejoinder.readers.flags import truth
from rejoinder.readers.intake import Intake
from rejoinder.readers.threads import Customer, Gatherer, Record, as_text, message, read_each, ticket
from rejoinder.readers.timeline import Message

NAME = "Zendesk"
_ROLES = {"agent": ASSISTANT, "admin": ASSISTANT, "end-user": USER}
_ZENDESK_ITSELF = "-1"


def recognises(record: Record) -> bool:
    return isinstance(record.get("comments"), list) and "messages" not in record


def parse(record: Record, place: str, intake: Intake) -> list[Dialogue]:
    listed = record.get("users") or []
    users = listed if isinstance(listed, dict) else by_id(listed)
    return _ticket(record.get("ticket") or record, record["comments"], users, place, intake)


def by_id(users: list[Any]) -> dict[str, Any]:
    return {as_text(user["id"]): user for user in users if isinstance(user, dict) and "id" in user}


def _ticket(about: Record, comments: list[Any], listed: dict[str, Any], place: str, intake: Intake) -> list[Dialogue]:
    """A comment has no role. It comes from the users listed, or from who asked; else the author's id is the speaker."""
    users = ChainMap(by_id([about.get(key) for key in ("requester", "submitter", "assignee")]), listed)
    requester = as_text(about.get("requester_id") or (about.get("requester") or {}).get("id"))
    # Collaborators include followers, who are agents.
    team = _ids(about, "follower_ids") | {as_text(about.get("assignee_id"))} | _note_writers(comments)
    copied = _ids(about, "collaborator_ids", "email_cc_ids") - team

    def read(comment: Record) -> Message | str:
        author = as_text(comment["author_id"])
        body = _body(comment)
        channel = (comment.get("via") or {}).get("channel")
        if _is_note(comment):
            return PRIVATE
        if (author == _ZENDESK_ITSELF and not is_transcript(body)) or channel == "rule":
            return AUTOMATIC
        speaker = _speaker(author, users, requester, copied)
        return message(place, speaker, body, comment.get("created_at"), users.get(author, {}).get("name"))

    sender = (((about.get("via") or {}).get("source") or {}).get("from") or {}).get("address")
    customer = Customer.of(users.get(requester), requester, sender)
    return ticket(read_each(comments, read, place, intake), intake, about.get("subject"), customer)


def _speaker(author: str, users: Mapping[str, Any], requester: str, copied: Collection[str]) -> str:
    if author == requester:
        return USER
    if role := _ROLES.get(users.get(author, {}).get("role", "")):
        return role
    if not requester:
        return f"user {author}"
    return USER if author in copied else ASSISTANT


def _ids(about: Record, *keys: str) -> set[str]:
    return {as_text(each) for key in keys for each in about.get(key) or ()}


def _is_note(comment: Record) -> bool:
    return not truth(str(comment.get("public", True)))


def _note_writers(comments: list[Any]) -> set[str]:
    """A mail from a stranger to the ticket is made private too, so a note must have been written in Zendesk."""
    notes = (comment for comment in comments if isinstance(comment, dict) and _is_note(comment))
    return {as_text(note.get("author_id")) for note in notes if "email" not in str(note.get("via"))}


def _body(comment: Record) -> str:
    return (comment.get("body") or comment.get("plain_body") or from_html(comment.get("html_body") or "")).rstrip()


class Events(Gatherer):
    """Ticket events or audits. Tickets without comments, and users, that are read with them tell who is who."""

    NAME = "Zendesk events"

    def __init__(self, intake: Intake) -> None:
        super().__init__(intake)
        self._tickets: dict[str, Record] = {}
        self._users: dict[str, Any] = {}
        self._last_listed: object = None  # every record of a page comes with the page's users
        self._answered = Counter[str]()  # by author, the tickets of others that they wrote in

    @staticmethod
    def recognises(record: Record) -> bool:
        has_events = "ticket_id" in record and bool(record.keys() & {"child_events", "events"})
        return has_events or record.keys() >= {"id", "requester_id"} or _is_user(record)

    def add(self, record: Record, path: Path, place: str) -> None:
        if isinstance(listed := record.get("users"), dict) and listed is not self._last_listed:
            self._users |= listed
            self._last_listed = listed
        if _is_user(record):
            self._users |= by_id([record])
        elif "ticket_id" not in record:
            self._describe(record["id"], record)
        for event in record.get("child_events") or record.get("events") or ():
            if "Comment" in (event.get("event_type"), event.get("type")):
                known = {
                    "author_id": record.get("updater_id"),
                    "created_at": record.get("created_at") or record.get("timestamp"),
                }
                self.gather(record["ticket_id"], event.get("id"), known | event, place)
            else:  # an audit gives a field's name and value, and an event the field itself
                self._describe(record["ticket_id"], event | {event.get("field_name"): event.get("value")})

    def _describe(self, number: object, fields: Record) -> None:
        wanted = ("requester_id", "assignee_id", "subject", "follower_ids", "collaborator_ids", "email_cc_ids")
        self._tickets.setdefault(str(number), {}).update({key: fields[key] for key in wanted if fields.get(key)})

    def dialogues(self) -> Iterator[Dialogue]:
        for comments in self._threads.values():
            first, *others = (as_text(comment["author_id"]) for comment in comments.values())
            self._answered.update(set(others) - {first})
        self.intake.dropped.update("ticket without comments" for key in self._tickets if key not in self._threads)
        return super().dialogues()

    def read_thread(self, key: str, entries: list[Record], place: str) -> list[Dialogue]:
        about = self._tickets.get(key, {})
        if "requester_id" not in about:  # the export begins after the ticket did, or leaves the field out
            in_order = sorted(entries, key=lambda comment: as_text(comment["created_at"]))
            authors = [as_text(comment["author_id"]) for comment in in_order if not _is_note(comment)]
            team = _note_writers(entries) | {_ZENDESK_ITSELF}
            outsiders = (author for author in authors if author not in team and not self._is_agent(author))
            about = about | {"requester_id": next(outsiders, None)}
        return _ticket(about, entries, self._users, place, self.intake)

    def _is_agent(self, author: str) -> bool:
        role = _ROLES.get(self._users.get(author, {}).get("role", ""))
        return role == ASSISTANT if role else self._answered[author] > 1


def _is_user(record: Record) -> bool:
    return record.keys() >= {"id", "name"} and "content" not in record and str(record.get("role")) in _ROLES
