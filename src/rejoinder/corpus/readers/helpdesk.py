"""Zendesk tickets with their comments, and Google's contact centre conversations."""

import html
import re
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from rejoinder.corpus.dialogue import ASSISTANT, AUTOMATIC, PRIVATE, USER, Dialogue, tidy
from rejoinder.corpus.readers.intake import Intake
from rejoinder.corpus.readers.timeline import Message, conversations

NAME = "helpdesk JSON"
_ZENDESK_ROLES = {"agent": ASSISTANT, "admin": ASSISTANT, "end-user": USER}
_ZENDESK_ITSELF = -1


def recognises(record: dict[str, Any]) -> bool:
    return any(isinstance(record.get(key), list) for key in ("comments", "entries")) and "messages" not in record


def parse(record: dict[str, Any], place: str, intake: Intake) -> list[Dialogue]:
    if "comments" not in record:
        return conversations([_google(record, place)], intake, endless=False, sort=True)
    ticket, listed = record.get("ticket") or record, record.get("users") or []
    own = by_id([ticket.get(key) for key in ("requester", "submitter", "assignee")])
    users = ChainMap(own, listed if isinstance(listed, dict) else by_id(listed))
    requester = ticket.get("requester_id") or (ticket.get("requester") or {}).get("id")
    messages = _zendesk(record["comments"], ticket, requester, users, place, intake)
    people = ((_text(users.get(_text(requester), {}).get("name")), USER),)
    return [replace(d, people=people, thread=_text(requester)) for d in conversations([messages], intake, False, True)]


def by_id(users: list[Any]) -> dict[str, Any]:
    return {_text(user["id"]): user for user in users if isinstance(user, dict) and "id" in user}


def _google(record: dict[str, Any], place: str) -> list[Message]:
    """Its microseconds may count from the start of the call, so they are not read as a date."""
    entries = record["entries"]
    if all(re.fullmatch(r"\d{1,20}", str(entry.get("start_timestamp_usec"))) for entry in entries):
        entries = sorted(entries, key=lambda entry: int(entry["start_timestamp_usec"]))
    return [Message(place, tidy(entry["role"]), tidy(entry.get("text", ""))) for entry in entries]


def _zendesk(
    comments: list[Any], ticket: dict[str, Any], requester: Any, users: Mapping[str, Any], place: str, intake: Intake
) -> list[Message]:
    """A comment has no role. It comes from the users listed, or from who asked; else the author's id is the speaker."""
    copied = [*(ticket.get("collaborator_ids") or ()), *(ticket.get("email_cc_ids") or ())]
    messages = []
    for comment in comments:
        author = comment["author_id"]
        user, channel = users.get(_text(author), {}), (comment.get("via") or {}).get("channel")
        if str(comment.get("public", True)).casefold() not in ("true", "1"):
            intake.dropped[PRIVATE] += 1
        elif author == _ZENDESK_ITSELF or channel == "rule":
            intake.dropped[AUTOMATIC] += 1
        else:
            by_ticket = f"user {author}" if requester is None else USER if author in (requester, *copied) else ASSISTANT
            speaker = USER if author == requester else _ZENDESK_ROLES.get(user.get("role", ""), by_ticket)
            messages.append(
                Message(place, speaker, _body(comment), _text(comment.get("created_at")), _text(user.get("name")))
            )
    return messages


def _body(comment: dict[str, Any]) -> str:
    if body := comment.get("body"):
        return body.strip()
    marked_up = comment.get("plain_body") or re.sub(
        r"<[^<>]*>", "", re.sub(r"<br ?/?>|</p>|</div>", "\n", comment.get("html_body") or "")
    )
    return tidy(html.unescape(marked_up))


def _text(value: object) -> str:
    return "" if value is None else str(value)
