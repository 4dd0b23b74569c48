"""A team's macros, or saved replies: from a list, a table or a helpdesk's export, with variables as blanks."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from rejoinder.cleaning.markup import without_markup
from rejoinder.dialogues.dialogue import tidy
from rejoinder.errors import RejoinderError
from rejoinder.readers import grid
from rejoinder.readers.containers import sources
from rejoinder.readers.lists import split_entries
from rejoinder.readers.records import json_records
from rejoinder.readers.text import Source, UnknownFormatError
from rejoinder.text import placeholders

MAX_MACROS = 20_000
MAX_MACRO_CHARACTERS = 10_000

# What a column or a JSON key may be called, the best name first, as `grid.plain` gives it.
_NAMES = {
    "title": "title name macroname macrotitle shortcode shortcut subject topic question macro",
    "body": "commentvaluehtml commentvalue contenthtml bodyhtml body bodytext content text chattext reply replytext "
    "response answer message comment macrotext cannedresponse savedreply template macro",
    "active": "active isactive enabled status",
    "public": "commentmodeispublic public ispublic",
    "private": "private isprivate internal",
}
_NO = frozenset("false no n 0 off inactive disabled archived".split())
_YES = frozenset("true yes y 1 x".split())
_WRAPPERS = ("macros", "macro", "results", "canned_responses", "saved_replies", "payload", "data", "_embedded")
_MAX_JSON_DEPTH = 6
# This is how JSON opens, unlike a line that opens with a variable or a blank.
_JSON_OPENING = re.compile(r'\s*(?:\[\s*)*(?:\{\s*["}]|(?<=\[)\s*["\]])')
_JSON_SUFFIXES = {".json", ".jsonl"}
_TABLE_SUFFIXES = {".csv", ".tsv", ".xlsx"}

_LINK = re.compile(
    r"""<a\s[^<>]{0,300}?href=(["'])(?P<address>[^<>"'#][^<>"']{0,2000})\1[^<>]{0,300}>(?P<label>.{0,500}?)</a>""",
    re.I | re.S,
)
_BLOCKQUOTE = re.compile(r"<(/?)blockquote", re.I)
_ITEM_END = re.compile(r"</p>(?=\s{0,20}</li>)", re.I)
_ITEM = re.compile(r"<li(?:\s[^<>]{0,300})?>(?:\s{0,20}<(?:p|div)(?:\s[^<>]{0,300})?>)?", re.I)

# A variable, such as {{ticket.requester.first_name}} or Help Scout's {%customer.firstName,fallback=there%}.
_VARIABLE = re.compile(r"\{\{\{?([^{}]{0,200})\}\}\}?|\{% ?(\w{1,40}\.[^{}%]{1,200})%\}")
# The kind of blank for a variable, by the last of these words in its name.
_VARIABLE_KINDS = {
    "name": placeholders.NAME,
    "firstname": placeholders.NAME,
    "lastname": placeholders.NAME,
    "email": placeholders.EMAIL,
    "phone": placeholders.PHONE,
    "address": placeholders.ADDRESS,
    "url": placeholders.LINK,
    "link": placeholders.LINK,
    "id": placeholders.NUMBER,
    "number": placeholders.NUMBER,
    "date": placeholders.DATE,
    "time": placeholders.TIME,
    "price": placeholders.PRICE,
    "amount": placeholders.PRICE,
    "total": placeholders.PRICE,
}
_CUSTOMERS_FIRST_NAME = re.compile(r"(?:(?:ticket )?(?:requester|customer|contact|recipient|client) )?first ?name")
_CONTACT_DETAIL = re.compile(r"\b(email) address|\b(phone) number")


@dataclass(frozen=True)
class Macro:
    """A saved reply. Its text is tidied, with blanks for variables, and keeps its paragraphs."""

    text: str
    title: str = ""  # It helps to find the macro, and is never shown.

    def __post_init__(self) -> None:
        object.__setattr__(self, "text", _tidy_paragraphs(_VARIABLE.sub(_as_blank, self.text)))
        object.__setattr__(self, "title", tidy(self.title))


def as_macros(given: Iterable[str | Macro], name: str = "macros") -> list[Macro]:
    """The distinct macros in a list, which is checked against the limits. `name` is what an error calls the list."""
    items = [given] if isinstance(given, str) or not isinstance(given, Iterable) else given
    by_text: dict[str, Macro] = {}
    for item in items:
        macro = Macro(item) if isinstance(item, str) else item
        if not isinstance(macro, Macro) or len(macro.text) > MAX_MACRO_CHARACTERS:
            raise RejoinderError(
                f"`{name}` must be a list of texts, each of at most {MAX_MACRO_CHARACTERS:,} characters."
            )
        if macro.text:
            by_text.setdefault(macro.text, macro)
        if len(by_text) > MAX_MACROS:
            raise RejoinderError(f"`{name}` has more than {MAX_MACROS:,} entries, which is the limit.")
    return list(by_text.values())


def read_macros(path: Path, encoding: str | None = None) -> list[Macro]:
    """The macros at a path that a customer can be sent. A workbook's other sheets, such as notes, are skipped."""
    macros: list[Macro] = []
    errors: list[UnknownFormatError] = []
    is_table = any(suffix.lower() in _TABLE_SUFFIXES for suffix in path.suffixes)
    for source in sources(path, encoding):
        try:
            macros += _read(source, is_table or source.name.suffix.lower() in _TABLE_SUFFIXES)
        except UnknownFormatError as error:
            errors.append(error)
    macros = as_macros(macros, str(path))
    if not macros:
        raise errors[0] if errors else RejoinderError(f"{path}: there is no active macro with a public reply.")
    return macros


def _read(source: Source, is_table: bool) -> list[Macro]:
    """Read JSON, a table or a plain list. A file that is not named as a table needs both columns to be one."""
    text = source.text()
    path = source.name
    if path.suffix.lower() in _JSON_SUFFIXES or _JSON_OPENING.match(text):
        return [macro for place, record in json_records(text, path) for macro in _from_json(record, place)]
    layouts = [("title", "body"), ("body",)] if is_table else [("title", "body")]
    header = grid.find_header(text, _NAMES, layouts)
    if header and "body" in header.columns and (is_table or header.columns["body"] != header.columns.get("title")):
        return [_from_fields(row) for _, row in grid.rows(text, path, header) if _can_be_sent(row)]
    if is_table:
        raise UnknownFormatError(
            f"{path}: no column of macros. Give the table a header, with `body` above the replies and `title` above "
            "any titles, or save it as a .txt file with a reply on each line."
        )
    return [Macro(entry) for entry in split_entries(text)]


def _from_json(record: Any, place: str, depth: int = 0) -> Iterator[Macro]:
    if isinstance(record, str):
        yield Macro(record)
        return
    if not isinstance(record, list | dict) or depth >= _MAX_JSON_DEPTH:
        raise RejoinderError(f"{place}: not a macro.")
    if isinstance(record, list):
        for number, entry in enumerate(record, start=1):
            yield from _from_json(entry, f"{place}, entry {number}", depth + 1)
        return
    for key in _WRAPPERS:
        if isinstance(record.get(key), list | dict):
            yield from _from_json(record[key], place, depth + 1)
            return
    fields = _fields(record, place)
    if _can_be_sent(fields):
        yield _from_fields(fields)


def _fields(record: dict[str, Any], place: str) -> dict[str, str]:
    """A record's values under the keys of `_NAMES`."""
    values = {grid.plain(key): value for key, value in record.items()}
    if isinstance(record.get("actions"), list):
        values |= _zendesk_comment_fields(record["actions"])
    elif values.keys().isdisjoint(_NAMES["body"].split()):
        if "preview" in values or "chatpreview" in values:
            raise RejoinderError(f"{place}: only a preview, which may be cut off. Fetch each saved reply by its id.")
        raise RejoinderError(f"{place}: not a macro, since it has no `body`, `content`, `text` or `actions`.")
    texts = {key: str(value) for key, value in values.items() if isinstance(value, str | int) and str(value).strip()}
    return {
        field: next((texts[name] for name in names.split() if name in texts), "") for field, names in _NAMES.items()
    }


def _zendesk_comment_fields(actions: list[Any]) -> dict[str, Any]:
    """Zendesk keeps a macro's text, and whether it is public, among its actions."""
    values = {}
    for action in actions:
        if not isinstance(action, dict):
            continue
        field = grid.plain(str(action.get("field")))
        if field.startswith("comment"):
            value = action.get("value")
            values[field] = value[-1] if value and isinstance(value, list) else value  # A list names a channel first.
    return values


def _can_be_sent(fields: dict[str, str]) -> bool:
    def flag(name: str) -> str:
        return fields.get(name, "").strip().casefold()

    return flag("active") not in _NO and flag("public") not in _NO and flag("private") not in _YES


def _from_fields(fields: dict[str, str]) -> Macro:
    body = fields["body"]
    title = fields.get("title", "")
    return Macro(_as_text(body), title if title != body else "")


def _as_text(body: str) -> str:
    """Remove markup. Unlike a message in a log, a macro keeps its links' addresses, its lists' marks and its quotes."""
    body = _LINK.sub(_with_address, body)
    body = _BLOCKQUOTE.sub(r"<\1div", body)
    body = _ITEM_END.sub("", body)
    body = _ITEM.sub("<li>- ", body)
    return without_markup(body)


def _with_address(link: re.Match[str]) -> str:
    address = link["address"].removeprefix("mailto:")
    return link[0] if address in link["label"] else f"{link[0]} ({address})"


def _tidy_paragraphs(text: str) -> str:
    runs = groupby(text.splitlines(), key=lambda line: bool(line.strip()))
    return "\n\n".join(tidy("\n".join(lines)) for has_text, lines in runs if has_text)


def _as_blank(variable: re.Match[str]) -> str:
    name = re.split(r"[|,]", variable[1] or variable[2] or "")[0]  # Filters and fallbacks follow the name.
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    phrase = " ".join(re.findall(r"[a-z]+", spaced.lower()))
    words = _CONTACT_DETAIL.sub(r"\1\2", phrase).split()
    kinds = [_VARIABLE_KINDS[word] for word in words if word in _VARIABLE_KINDS]
    kind = kinds[-1] if kinds else placeholders.WORD
    return placeholders.placeholder(kind, theirs=bool(_CUSTOMERS_FIRST_NAME.fullmatch(phrase)))
