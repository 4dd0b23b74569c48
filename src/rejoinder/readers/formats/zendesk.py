"""Zendesk: tickets with their comments, and the bulk export of ticket events."""

from collections import ChainMap, Counter
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from rejoinder.cleaning.markup import from_html
from rejoinder.cleaning.pasted import is_transcript
from rejoinder.dialogues.dialogue import ASSISTANT, AUTOMATIC, PRIVATE, USER, Dialogue
from rejoinder.readers.flags import parse_bool
from rejoinder.readers.intake import Intake
from rejoinder.readers.threads import (
    Customer,
    Gatherer,
    Record,
    as_text,
    make_message,
    nested,
    read_messages,
    ticket_dialogues,
)
from rejoinder.readers.timeline import Message

NAME = "Zendesk"
_ROLES = {"agent": ASSISTANT, "admin": ASSISTANT, "end-user": USER}
_ZENDESK_ITSELF = "-1"
_TICKET_FIELDS = ("requester_id", "assignee_id", "subject", "follower_ids", "collaborator_ids", "email_cc_ids")


def recognises(record: Record) -> bool:
    return isinstance(record.get("comments"), list) and "messages" not in record


def parse(record: Record, place: str, intake: Intake) -> list[Dialogue]:
    users = record.get("users") or []
    if not isinstance(users, dict):
        users = by_id(users)
    return _read_ticket(record.get("ticket") or record, record["comments"], users, place, intake)


def by_id(users: list[Any]) -> dict[str, Any]:
    return {as_text(user["id"]): user for user in users if isinstance(user, dict) and "id" in user}


def _read_ticket(
    ticket: Record, comments: list[Any], listed_users: dict[str, Any], place: str, intake: Intake
) -> list[Dialogue]:
    users = ChainMap(by_id([ticket.get(key) for key in ("requester", "submitter", "assignee")]), listed_users)
    requester = as_text(ticket.get("requester_id") or nested(ticket, "requester", "id"))
    # Collaborators include followers, who are agents.
    team = _ids(ticket, "follower_ids") | {as_text(ticket.get("assignee_id"))} | _note_writers(comments)
    copied = _ids(ticket, "collaborator_ids", "email_cc_ids") - team

    def read(comment: Record) -> Message | str:
        author = as_text(comment["author_id"])
        body = _body(comment)
        channel = nested(comment, "via", "channel")
        if _is_note(comment):
            return PRIVATE
        if (author == _ZENDESK_ITSELF and not is_transcript(body)) or channel == "rule":
            return AUTOMATIC
        speaker = _speaker(author, users, requester, copied)
        return make_message(place, speaker, body, comment.get("created_at"), users.get(author, {}).get("name"))

    sender = nested(ticket, "via", "source", "from", "address")
    customer = Customer.of(users.get(requester), requester, sender)
    return ticket_dialogues(read_messages(comments, read, place, intake), intake, ticket.get("subject"), customer)


def _speaker(author: str, users: Mapping[str, Any], requester: str, copied: Collection[str]) -> str:
    """A comment has no role. It follows from who asked, or from the users. Otherwise the speaker is an id."""
    if author == requester:
        return USER
    if side := _listed_side(author, users):
        return side
    if not requester:
        return f"user {author}"
    return USER if author in copied else ASSISTANT


def _listed_side(author: str, users: Mapping[str, Any]) -> str | None:
    return _ROLES.get(users.get(author, {}).get("role", ""))


def _ids(ticket: Record, *keys: str) -> set[str]:
    return {as_text(user_id) for key in keys for user_id in ticket.get(key) or ()}


def _is_note(comment: Record) -> bool:
    return not parse_bool(str(comment.get("public", True)))


def _note_writers(comments: list[Any]) -> set[str]:
    """The agents who wrote notes. Mails do not count, since one from a stranger is made private too."""
    notes = (comment for comment in comments if isinstance(comment, dict) and _is_note(comment))
    return {as_text(note.get("author_id")) for note in notes if "email" not in str(note.get("via"))}


def _body(comment: Record) -> str:
    return (comment.get("body") or comment.get("plain_body") or from_html(comment.get("html_body") or "")).rstrip()


class Events(Gatherer):
    """Ticket events or audits. Any users and bare tickets that are read with them tell who is who."""

    NAME = "Zendesk events"

    def __init__(self, intake: Intake) -> None:
        super().__init__(intake)
        self._tickets: dict[str, Record] = {}
        self._users: dict[str, Any] = {}
        self._last_page_users: object = None  # Every record of a page comes with them, but they are merged once.
        self._answered = Counter[str]()  # by author, the tickets of others that they wrote in

    @staticmethod
    def recognises(record: Record) -> bool:
        has_events = "ticket_id" in record and bool(record.keys() & {"child_events", "events"})
        return has_events or record.keys() >= {"id", "requester_id"} or _is_user(record)

    def add(self, record: Record, path: Path, place: str) -> None:
        page_users = record.get("users")
        if isinstance(page_users, dict) and page_users is not self._last_page_users:
            self._users |= page_users
            self._last_page_users = page_users
        if _is_user(record):
            self._users |= by_id([record])
        elif "ticket_id" not in record:
            self._update_ticket(record["id"], record)
        for event in record.get("child_events") or record.get("events") or ():
            if "Comment" in (event.get("event_type"), event.get("type")):
                defaults = {
                    "author_id": record.get("updater_id"),
                    "created_at": record.get("created_at") or record.get("timestamp"),
                }
                self.gather(record["ticket_id"], event.get("id"), defaults | event, place)
            else:  # An audit gives a field's name and value, and an event the field itself.
                self._update_ticket(record["ticket_id"], event | {event.get("field_name"): event.get("value")})

    def _update_ticket(self, ticket_id: object, fields: Record) -> None:
        ticket = self._tickets.setdefault(str(ticket_id), {})
        ticket.update({key: fields[key] for key in _TICKET_FIELDS if fields.get(key)})

    def dialogues(self) -> Iterator[Dialogue]:
        for comments in self._threads.values():
            first, *others = (as_text(comment["author_id"]) for comment in comments.values())
            self._answered.update(set(others) - {first})
        for key in self._tickets:
            if key not in self._threads:
                self.intake.dropped["ticket without comments"] += 1
        return super().dialogues()

    def read_thread(self, key: str, entries: list[Record], place: str) -> list[Dialogue]:
        ticket = self._tickets.get(key, {})
        if "requester_id" not in ticket:  # The export begins after the ticket did, or leaves the field out.
            ticket = ticket | {"requester_id": self._first_outsider(entries)}
        return _read_ticket(ticket, entries, self._users, place, self.intake)

    def _first_outsider(self, comments: list[Record]) -> str | None:
        """The author of the first public comment that is not the team's."""
        team = _note_writers(comments) | {_ZENDESK_ITSELF}
        for comment in sorted(comments, key=lambda comment: as_text(comment["created_at"])):
            author = as_text(comment["author_id"])
            if not _is_note(comment) and author not in team and not self._is_agent(author):
                return author
        return None

    def _is_agent(self, author: str) -> bool:
        side = _listed_side(author, self._users)
        return side == ASSISTANT if side else self._answered[author] > 1


def _is_user(record: Record) -> bool:
    return record.keys() >= {"id", "name"} and "content" not in record and str(record.get("role")) in _ROLES
