"""Mail in mbox and eml files. A thread may be spread over many, so it is put together when all are read."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from email import message_from_bytes, policy
from email.errors import MessageError
from email.headerregistry import Address
from email.message import EmailMessage
from email.utils import mktime_tz, parsedate_tz
from typing import IO, cast

from rejoinder.cleaning.markup import from_html
from rejoinder.dialogues.dialogue import AUTOMATIC, PRIVATE, Dialogue
from rejoinder.dialogues.groups import DisjointSets
from rejoinder.readers.intake import Intake
from rejoinder.readers.text import Source
from rejoinder.readers.threads import chat_dialogues, make_message
from rejoinder.readers.timeline import Message

NAME = "mail"
_BOM = b"\xef\xbb\xbf"
_MBOX_SEPARATOR = re.compile(rb"(?:\xef\xbb\xbf)?From \S+ +\w{3},? .{0,20}\d\d:\d\d")
_HEADER = re.compile(rb"[A-Za-z][\w-]*:")
_ID = re.compile(r"<[^<>\s]+>")
_REPLY_PREFIX = re.compile(r"(?i)(?:(?:re|aw|sv|antw|odp|res?)\s?:\s*)+")
_AUTOMATIC_SUBJECTS = ("automatic reply:", "out of office:", "automatische antwort:")
# As in browsers, these labels stand for the wider encodings that mail programs mean by them.
_WIDER_CHARSETS = {"us-ascii": "utf-8", "iso-8859-1": "cp1252"}
_MAIL_ERRORS = (ValueError, LookupError, AttributeError, TypeError, RecursionError, MessageError)


@dataclass(frozen=True)
class _Mail:
    message: Message
    why_dropped: str | None
    id: str
    references: list[str]  # the ids of the mails that it answers
    recipients: frozenset[str]
    subject: str

    @property
    def sender(self) -> str:
        return self.message.speaker


def recognises(source: Source) -> bool:
    with source.opened() as file:
        start = file.read(2**16).removeprefix(_BOM).lstrip()
    if _MBOX_SEPARATOR.match(start):
        return True
    headers = re.split(rb"\r?\n\r?\n", start, maxsplit=1)[0]
    names = set(re.findall(rb"(?m)^(from|to|date|subject|message-id):", headers.lower()))
    return _HEADER.match(start) is not None and b"from" in names and len(names) > 1


class Mailbox:
    """Collects the mails of all files, and then threads them."""

    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        self._mails: dict[str, _Mail] = {}  # They are kept by id, since a mail may be in several folders.
        self.mails_read = 0

    def add(self, source: Source) -> None:
        with source.opened() as file:
            for line, data in _split(file):
                place = f"{source.name}, line {line}"
                try:
                    mail = _read(data, place)
                except _MAIL_ERRORS as error:
                    self._intake.skip_record(f"{place}: the mail cannot be read ({str(error)[:100]}).")
                else:
                    self._mails.setdefault(mail.id, mail)
                    self.mails_read += 1

    def dialogues(self) -> Iterator[Dialogue]:
        for thread in _threads(list(self._mails.values())):
            opening = next((mail for mail in thread if not mail.why_dropped), thread[0])
            asides = _asides(thread, opening)
            messages = []
            for mail in thread:
                if mail.why_dropped:
                    self._intake.dropped[mail.why_dropped] += 1
                elif mail.id in asides:
                    self._intake.dropped[PRIVATE] += 1
                else:
                    messages.append(mail.message)
            for dialogue in chat_dialogues(messages, self._intake, ids={}, endless=False):
                yield replace(dialogue, subject=opening.subject)


def _split(file: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """The number of each mail's first line, and its bytes. `mailbox.mbox` would need a plain file on disk."""
    lines: list[bytes] = []
    first_line = 1
    is_mbox = False
    for number, line in enumerate(file, start=1):
        if (is_mbox or not lines) and _MBOX_SEPARATOR.match(line):
            if lines:
                yield first_line, b"".join(lines)
            lines = []
            first_line = number
            is_mbox = True
        elif lines or line.strip():
            is_escaped = is_mbox and line.startswith(b">From ")
            lines.append(line[1:] if is_escaped else line.removeprefix(_BOM))
    if lines:
        yield first_line, b"".join(lines)


def _read(data: bytes, place: str) -> _Mail:
    mail = cast(EmailMessage, message_from_bytes(data, policy=policy.default))
    fields = [*mail.get_all("To", ()), *mail.get_all("Cc", ())]
    recipients = frozenset(address.addr_spec.lower() for field in fields for address in field.addresses)
    sender = _sender(mail, recipients)
    headers = {name.lower(): str(value) for name, value in mail.raw_items()}
    date = parsedate_tz(headers.get("date", ""))
    time = mktime_tz(date) if date else None
    own_id = _ID.search(headers.get("message-id", ""))
    return _Mail(
        message=make_message(place, sender.addr_spec.lower(), _body(mail), time, sender.display_name),
        why_dropped=_why_dropped(headers, sender.username.lower()),
        id=own_id[0] if own_id else place,
        references=_ID.findall(f"{headers.get('references', '')} {headers.get('in-reply-to', '')}"),
        recipients=recipients,
        subject=str(mail["Subject"] or ""),
    )


def _sender(mail: EmailMessage, recipients: frozenset[str]) -> Address:
    sender = _first_address(mail, "From")
    if sender is None:
        raise ValueError("it has no sender")
    # A contact form writes from the team's own domain, and names the customer for the reply.
    domain = sender.domain.lower()
    reply_to = _first_address(mail, "Reply-To")
    if reply_to is not None and domain in _domains(recipients) and reply_to.domain.lower() != domain:
        return reply_to
    return sender


def _first_address(mail: EmailMessage, name: str) -> Address | None:
    header = mail[name]
    return header.addresses[0] if header and header.addresses else None


def _why_dropped(headers: dict[str, str], sender: str) -> str | None:
    if "x-unsent" in headers or re.search(r"\bDrafts?\b", headers.get("x-gmail-labels", "")):
        return "draft"
    is_automatic = (
        not headers.get("auto-submitted", "no").strip().lower().startswith("no")  # RFC 3834
        or headers.get("precedence", "").strip().lower() in ("bulk", "junk", "auto_reply")
        or headers.keys() & {"x-autoreply", "x-autorespond"}
        or headers.get("content-type", "").lower().startswith("multipart/report")
        or headers.get("subject", "").lower().startswith(_AUTOMATIC_SUBJECTS)
        or sender in ("mailer-daemon", "postmaster")
    )
    return AUTOMATIC if is_automatic else None


def _body(mail: EmailMessage) -> str:
    """The plain text, or else the text of the HTML."""
    for kind in ("plain", "html"):
        part = mail.get_body(preferencelist=(kind,))
        if part is None:
            continue
        charset = part.get_content_charset() or "us-ascii"
        data = cast(bytes, part.get_payload(decode=True))
        text = data.decode(_WIDER_CHARSETS.get(charset, charset), errors="replace").replace("\0", "")
        if kind == "html":
            return from_html(text)
        if str(part.get_param("format")).lower() == "flowed":  # RFC 3676: a space at a line's end joins the next.
            glue = "" if str(part.get_param("delsp")).lower() == "yes" else " "
            text = re.sub(r"(?m)^(?!>|-- \r?$)(.*) \r?\n(?![>\r\n])", rf"\1{glue}", text)
        if text.strip():
            return text
    return ""


def _threads(mails: list[_Mail]) -> list[list[_Mail]]:
    """Group mails by their references. A reply without any joins the latest mail with its subject and its people."""
    if all(mail.message.time for mail in mails):
        mails = sorted(mails, key=lambda mail: float(mail.message.time))
    ids = dict.fromkeys(mail_id for mail in mails for mail_id in (mail.id, *mail.references))
    numbers = {mail_id: number for number, mail_id in enumerate(ids)}
    sets = DisjointSets(len(numbers))
    latest: dict[tuple[str, ...], str] = {}  # the latest mail's id, by its topic and a pair of its people
    for mail in mails:
        reply_prefix = _REPLY_PREFIX.match(mail.subject)
        topic = mail.subject[reply_prefix.end() :] if reply_prefix else mail.subject
        topic = topic.strip().casefold()
        keys = [(topic, *sorted((mail.sender, recipient))) for recipient in sorted(mail.recipients)]
        answered = mail.references
        if reply_prefix and not answered:
            answered = [latest[key] for key in keys if key in latest][:1]
        for mail_id in answered:
            sets.join(numbers[mail.id], numbers[mail_id])
        for key in keys:
            latest[key] = mail.id
    threads = defaultdict[int, list[_Mail]](list)
    for mail in mails:
        threads[sets.root(numbers[mail.id])].append(mail)
    return list(threads.values())


def _asides(thread: list[_Mail], opening: _Mail) -> set[str]:
    """The ids of the mails that one side writes to a colleague or a supplier, and of their answers. All are notes."""
    asides = set[str]()
    insiders = set[str]()
    for mail in thread:
        answers_an_aside = mail.sender in insiders and mail.recipients.isdisjoint(_other_side(mail, opening))
        if answers_an_aside or _is_aside(mail, opening):
            asides.add(mail.id)
            insiders |= mail.recipients - opening.recipients - {opening.sender}
    return asides


def _other_side(mail: _Mail, opening: _Mail) -> frozenset[str]:
    """The addresses on the side of the conversation that the mail's sender is not on."""
    is_openers_colleague = _domain(mail.sender) == _domain(opening.sender)
    return opening.recipients if is_openers_colleague else frozenset([opening.sender])


def _is_aside(mail: _Mail, opening: _Mail) -> bool:
    if not mail.recipients or not opening.recipients:
        return False
    if mail.sender == opening.sender:
        is_to_colleagues = _domains(mail.recipients) == {_domain(mail.sender)}
        return is_to_colleagues and mail.recipients.isdisjoint(opening.recipients)
    was_addressed = _domain(mail.sender) in _domains(opening.recipients)
    return was_addressed and opening.sender not in mail.recipients and not _answers_the_team(mail, opening)


def _answers_the_team(mail: _Mail, opening: _Mail) -> bool:
    """Where the team wrote first, the customer may answer to another of its addresses."""
    team = _domain(opening.sender)
    return _domain(mail.sender) != team and team in _domains(mail.recipients)


def _domain(address: str) -> str:
    return address.rpartition("@")[2]


def _domains(addresses: Iterable[str]) -> set[str]:
    return {_domain(address) for address in addresses}
