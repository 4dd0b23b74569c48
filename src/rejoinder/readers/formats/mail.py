"""Mail in mbox and eml files. A thread may be spread over many, so it is put together when all are read."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from email import message_from_bytes, policy
from email.errors import MessageError
from email.message import EmailMessage
from email.utils import mktime_tz, parsedate_tz
from typing import IO, cast

from rejoinder.cleaning.markup import from_html
from rejoinder.dialogues.dialogue import AUTOMATIC, PRIVATE, Dialogue
from rejoinder.dialogues.groups import DisjointSets
from rejoinder.readers.intake import Intake
from rejoinder.readers.text import Source
from rejoinder.readers.threads import chat, message, skip_odd
from rejoinder.readers.timeline import Message

NAME = "mail"
_BOM = b"\xef\xbb\xbf"
_SEPARATOR = re.compile(rb"(?:\xef\xbb\xbf)?From \S+ +\w{3},? .{0,20}\d\d:\d\d")
_HEADER = re.compile(rb"[A-Za-z][\w-]*:")
_ID = re.compile(r"<[^<>\s]+>")
_REPLY_PREFIX = re.compile(r"(?i)(?:(?:re|aw|sv|antw|odp|res?)\s?:\s*)+")


@dataclass(frozen=True)
class _Mail:
    said: Message  # its speaker is the sender's address
    dropped: str | None
    identity: str
    earlier: list[str]  # the ids of the mails that it answers
    recipients: frozenset[str]
    subject: str


def recognises(source: Source) -> bool:
    with source.opened() as file:
        start = file.read(2**16).removeprefix(_BOM).lstrip()
    headers = re.split(rb"\r?\n\r?\n", start, maxsplit=1)[0]
    names = set(re.findall(rb"(?m)^(from|to|date|subject|message-id):", headers.lower()))
    return bool(_SEPARATOR.match(start) or (_HEADER.match(start) and b"from" in names and len(names) > 1))


class Mailbox:
    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        self._mails: dict[str, _Mail] = {}  # a mail may be in several folders
        self.mails_read = 0

    def add(self, source: Source) -> None:
        with source.opened() as file:
            for line, data in _split(file):
                place = f"{source.name}, line {line}"
                try:
                    mail = _read(cast(EmailMessage, message_from_bytes(data, policy=policy.default)), place)
                except (ValueError, LookupError, AttributeError, TypeError, RecursionError, MessageError) as fault:
                    skip_odd(f"{place}: the mail cannot be read ({str(fault)[:100]}).", self._intake)
                else:
                    self._mails.setdefault(mail.identity, mail)
                    self.mails_read += 1

    def dialogues(self) -> Iterator[Dialogue]:
        for thread in _threads(list(self._mails.values())):
            opening = next((mail for mail in thread if not mail.dropped), thread[0])
            asides = _asides(thread, opening)
            reasons = [mail.dropped or (PRIVATE if mail.identity in asides else None) for mail in thread]
            self._intake.dropped.update(filter(None, reasons))
            kept = [mail.said for mail, reason in zip(thread, reasons, strict=True) if not reason]
            for dialogue in chat(kept, self._intake, {}, endless=False):
                yield replace(dialogue, subject=opening.subject)


def _split(file: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """Each mail after the number of its first line. `mailbox.mbox` would need a plain file on disk."""
    lines: list[bytes] = []
    first = 1
    is_mbox = False
    for number, line in enumerate(file, start=1):
        if (is_mbox or not lines) and _SEPARATOR.match(line):
            if lines:
                yield first, b"".join(lines)
            lines = []
            first = number
            is_mbox = True
        elif lines or line.strip():
            is_escaped = is_mbox and line.startswith(b">From ")
            lines.append(line[1:] if is_escaped else line.removeprefix(_BOM))
    if lines:
        yield first, b"".join(lines)


def _read(mail: EmailMessage, place: str) -> _Mail:
    senders = mail["From"].addresses if mail["From"] else ()
    if not senders:
        raise ValueError("it has no sender")
    sender = senders[0]
    recipients = frozenset(
        a.addr_spec.lower() for key in ("To", "Cc") for field in mail.get_all(key, ()) for a in field.addresses
    )
    # A contact form writes from the team's own domain, and names the customer for the reply.
    if mail["Reply-To"] and mail["Reply-To"].addresses and sender.domain.lower() in set(map(_domain, recipients)):
        wanted = mail["Reply-To"].addresses[0]
        sender = wanted if wanted.domain.lower() != sender.domain.lower() else sender
    raw = {name.lower(): str(value) for name, value in mail.raw_items()}
    date = parsedate_tz(raw.get("date", ""))
    return _Mail(
        said=message(place, sender.addr_spec.lower(), _body(mail), date and mktime_tz(date), sender.display_name),
        dropped=_why_dropped(raw, sender.username.lower()),
        identity=next(iter(_ID.findall(raw.get("message-id", ""))), place),
        earlier=_ID.findall(f"{raw.get('references', '')} {raw.get('in-reply-to', '')}"),
        recipients=recipients,
        subject=str(mail["Subject"] or ""),
    )


def _why_dropped(headers: dict[str, str], sender: str) -> str | None:
    if "x-unsent" in headers or re.search(r"\bDrafts?\b", headers.get("x-gmail-labels", "")):
        return "draft"
    is_automatic = (
        not headers.get("auto-submitted", "no").strip().lower().startswith("no")  # RFC 3834
        or headers.get("precedence", "").strip().lower() in ("bulk", "junk", "auto_reply")
        or headers.keys() & {"x-autoreply", "x-autorespond"}
        or headers.get("content-type", "").lower().startswith("multipart/report")
        or headers.get("subject", "")
        .lower()
        .startswith(("automatic reply:", "out of office:", "automatische antwort:"))
        or sender in ("mailer-daemon", "postmaster")
    )
    return AUTOMATIC if is_automatic else None


def _body(mail: EmailMessage) -> str:
    for kind in ("plain", "html"):
        part = mail.get_body(preferencelist=(kind,))
        if part is None:
            continue
        charset = part.get_content_charset() or "us-ascii"
        data = cast(bytes, part.get_payload(decode=True))
        # As in browsers, these labels stand for the wider encodings that mail programs mean by them.
        text = data.decode({"us-ascii": "utf-8", "iso-8859-1": "cp1252"}.get(charset, charset), errors="replace")
        text = text.replace("\0", "")
        if kind == "html":
            return from_html(text)
        if str(part.get_param("format")).lower() == "flowed":  # RFC 3676: a space at a line's end joins the next
            glue = "" if str(part.get_param("delsp")).lower() == "yes" else " "
            text = re.sub(r"(?m)^(?!>|-- \r?$)(.*) \r?\n(?![>\r\n])", rf"\1{glue}", text)
        if text.strip():
            return text
    return ""


def _threads(mails: list[_Mail]) -> list[list[_Mail]]:
    """By their ids, or for a reply that gives none, by its subject and its people."""
    if all(mail.said.time for mail in mails):
        mails = sorted(mails, key=lambda mail: float(mail.said.time))
    identities = dict.fromkeys(identity for mail in mails for identity in (mail.identity, *mail.earlier))
    numbers = {identity: number for number, identity in enumerate(identities)}
    linked = DisjointSets(len(numbers))
    latest: dict[tuple[str, ...], str] = {}
    for mail in mails:
        prefix = _REPLY_PREFIX.match(mail.subject)
        topic = mail.subject[prefix.end() if prefix else 0 :].strip().casefold()
        keys = [(topic, *sorted((mail.said.speaker, recipient))) for recipient in sorted(mail.recipients)]
        by_subject = [latest[key] for key in keys if key in latest][:1] if prefix else []
        for identity in mail.earlier or by_subject:
            linked.join(numbers[mail.identity], numbers[identity])
        latest |= dict.fromkeys(keys, mail.identity)
    threads = defaultdict[int, list[_Mail]](list)
    for mail in mails:
        threads[linked.root(numbers[mail.identity])].append(mail)
    return list(threads.values())


def _asides(thread: list[_Mail], opening: _Mail) -> set[str]:
    """What one side writes to a colleague or a supplier is a private note, and so are their answers."""
    asides, insiders = set[str](), set[str]()
    for mail in thread:
        is_answer = mail.said.speaker in insiders and mail.recipients.isdisjoint(_far_side(mail, opening))
        if is_answer or _is_aside(mail, opening):
            asides.add(mail.identity)
            insiders |= mail.recipients - opening.recipients - {opening.said.speaker}
    return asides


def _far_side(mail: _Mail, opening: _Mail) -> frozenset[str]:
    is_openers_colleague = _domain(mail.said.speaker) == _domain(opening.said.speaker)
    return opening.recipients if is_openers_colleague else frozenset([opening.said.speaker])


def _is_aside(mail: _Mail, opening: _Mail) -> bool:
    sender = mail.said.speaker
    opener = opening.said.speaker
    if not mail.recipients or not opening.recipients:
        return False
    if sender == opener:
        return mail.recipients.isdisjoint(opening.recipients) and set(map(_domain, mail.recipients)) == {
            _domain(sender)
        }
    is_addressed = _domain(sender) in set(map(_domain, opening.recipients))
    return is_addressed and opener not in mail.recipients and not _answers_the_team(mail, opening)


def _answers_the_team(mail: _Mail, opening: _Mail) -> bool:
    """Where the team wrote first, the customer may answer to another of its addresses."""
    team = _domain(opening.said.speaker)
    return _domain(mail.said.speaker) != team and team in set(map(_domain, mail.recipients))


def _domain(address: str) -> str:
    return address.rpartition("@")[2]
