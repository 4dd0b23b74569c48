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
from rejoinder.readers.lists import untidied_entries
from rejoinder.readers.records import json_records
from rejoinder.readers.text import Source, UnknownFormatError
from rejoinder.text import placeholders as blanks

MAX_MACROS = 20_000
LONGEST_MACRO = 10_000  # characters

# What a column or a JSON key may be called, the most telling first, as `grid.plain` gives it.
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
_DEEPEST = 6
_JSON = re.compile(r'\s*(?:\[\s*)*(?:\{\s*["}]|(?<=\[)\s*["\]])')  # and not a line that opens with a variable or blank
_JSON_FILES = {".json", ".jsonl"}
_TABLES = {".csv", ".tsv", ".xlsx"}

_LINK = re.compile(
    r"""<a\s[^<>]{0,300}?href=(["'])(?P<address>[^<>"'#][^<>"']{0,2000})\1[^<>]{0,300}>(?P<label>.{0,500}?)</a>""",
    re.I | re.S,
)
_BLOCKQUOTE = re.compile(r"<(/?)blockquote", re.I)
_ITEM_END = re.compile(r"</p>(?=\s{0,20}</li>)", re.I)
_ITEM = re.compile(r"<li(?:\s[^<>]{0,300})?>(?:\s{0,20}<(?:p|div)(?:\s[^<>]{0,300})?>)?", re.I)

# A variable, such as {{ticket.requester.first_name}} or Help Scout's {%customer.firstName,fallback=there%}.
_VARIABLE = re.compile(r"\{\{\{?([^{}]{0,200})\}\}\}?|\{% ?(\w{1,40}\.[^{}%]{1,200})%\}")
# The blank that its last telling word calls for.
_VARIABLE_KINDS = {
    "name": blanks.NAME, "firstname": blanks.NAME, "lastname": blanks.NAME, "email": blanks.EMAIL,
    "phone": blanks.PHONE, "address": blanks.ADDRESS, "url": blanks.LINK, "link": blanks.LINK, "id": blanks.NUMBER,
    "number": blanks.NUMBER, "date": blanks.DATE, "time": blanks.TIME, "price": blanks.PRICE, "amount": blanks.PRICE,
    "total": blanks.PRICE,
}  # fmt: skip
_CUSTOMERS_FIRST_NAME = re.compile(r"(?:(?:ticket )?(?:requester|customer|contact|recipient|client) )?first ?name")
_CONTACT_DETAIL = re.compile(r"\b(email) address|\b(phone) number")


@dataclass(frozen=True)
class Macro:
    """Its text is tidied, with blanks for variables. Paragraphs are kept."""

    text: str
    title: str = ""  # helps to find it, and is never shown

    def __post_init__(self) -> None:
        runs = groupby(_VARIABLE.sub(_as_blank, self.text).splitlines(), key=lambda line: bool(line.strip()))
        object.__setattr__(self, "text", "\n\n".join(tidy("\n".join(lines)) for has_text, lines in runs if has_text))
        object.__setattr__(self, "title", tidy(self.title))


def as_macros(given: Iterable[str | Macro], name: str = "macros") -> list[Macro]:
    """Each text once, within the limits. `name` is what an error calls the list."""
    items = [given] if isinstance(given, str) or not isinstance(given, Iterable) else given
    found: dict[str, Macro] = {}
    for item in items:
        macro = Macro(item) if isinstance(item, str) else item
        if not isinstance(macro, Macro) or len(macro.text) > LONGEST_MACRO:
            raise RejoinderError(f"`{name}` must be a list of texts, each of at most {LONGEST_MACRO:,} characters.")
        if macro.text:
            found.setdefault(macro.text, macro)
        if len(found) > MAX_MACROS:
            raise RejoinderError(f"`{name}` has more than {MAX_MACROS:,} entries, which is the limit.")
    return list(found.values())


def read_macros(path: Path, encoding: str | None = None) -> list[Macro]:
    """Those that a customer can be sent. Other sheets of a workbook, such as notes, are skipped."""
    found: list[Macro] = []
    unknown: list[RejoinderError] = []
    is_table = not _TABLES.isdisjoint(suffix.lower() for suffix in path.suffixes)
    for source in sources(path, encoding):
        try:
            found += _read(source, is_table or source.name.suffix.lower() in _TABLES)
        except UnknownFormatError as error:
            unknown.append(error)
    if macros := as_macros(found, str(path)):
        return macros
    raise unknown[0] if unknown else RejoinderError(f"{path}: there is no active macro with a public reply.")


def _read(source: Source, is_table: bool) -> list[Macro]:
    text, path = source.text(), source.name
    if path.suffix.lower() in _JSON_FILES or _JSON.match(text):
        return [macro for place, record in json_records(text, path) for macro in _from_json(record, place)]
    layouts = [("title", "body"), ("body",)] if is_table else [("title", "body")]
    header = grid.find_header(text, _NAMES, layouts)
    if header and "body" in header.columns and (is_table or header.columns["body"] != header.columns.get("title")):
        return [macro for _, row in grid.rows(text, path, header) for macro in _from_fields(row)]
    if is_table:
        raise UnknownFormatError(
            f"{path}: no column of macros. Give the table a header, with `body` above the replies and `title` above "
            "any titles, or save it as a .txt file with a reply on each line."
        )
    return list(map(Macro, untidied_entries(text)))


def _from_json(record: Any, place: str, depth: int = 0) -> Iterator[Macro]:
    if isinstance(record, str):
        yield Macro(record)
    elif isinstance(record, list) and depth < _DEEPEST:
        for number, entry in enumerate(record, start=1):
            yield from _from_json(entry, f"{place}, entry {number}", depth + 1)
    elif not isinstance(record, dict) or depth >= _DEEPEST:
        raise RejoinderError(f"{place}: not a macro.")
    elif wrapper := next((key for key in _WRAPPERS if isinstance(record.get(key), list | dict)), None):
        yield from _from_json(record[wrapper], place, depth + 1)
    else:
        yield from _from_fields(_fields(record, place))


def _fields(record: dict[str, Any], place: str) -> dict[str, str]:
    """Its values under the keys of `_NAMES`. Zendesk keeps some among a macro's actions."""
    values = {grid.plain(key): value for key, value in record.items()}
    if isinstance(actions := record.get("actions"), list):
        for action in actions:
            if isinstance(action, dict) and (field := grid.plain(str(action.get("field")))).startswith("comment"):
                value = action.get("value")
                values[field] = value[-1] if value and isinstance(value, list) else value  # after its channel
    elif values.keys().isdisjoint(_NAMES["body"].split()):
        if "preview" in values or "chatpreview" in values:
            raise RejoinderError(f"{place}: only a preview, which may be cut off. Fetch each saved reply by its id.")
        raise RejoinderError(f"{place}: not a macro, since it has no `body`, `content`, `text` or `actions`.")
    texts = {key: str(value) for key, value in values.items() if isinstance(value, str | int)}
    return {
        field: next((texts[name] for name in names.split() if texts.get(name, "").strip()), "")
        for field, names in _NAMES.items()
    }


def _from_fields(fields: dict[str, str]) -> list[Macro]:
    active, public, private = (fields.get(flag, "").strip().casefold() for flag in ("active", "public", "private"))
    if active in _NO or public in _NO or private in _YES:
        return []
    body, title = fields["body"], fields.get("title", "")
    return [Macro(_as_text(body), title if title != body else "")]


def _as_text(body: str) -> str:
    """Unlike a message in a log, a macro keeps its links' addresses, its lists' marks and its quotes."""
    body = _LINK.sub(_with_address, body)
    body = _BLOCKQUOTE.sub(r"<\1div", body)
    return without_markup(_ITEM.sub("<li>- ", _ITEM_END.sub("", body)))


def _with_address(link: re.Match[str]) -> str:
    address, label = link["address"].removeprefix("mailto:"), link["label"]
    return link[0] if address in label else f"{link[0]} ({address})"


def _as_blank(variable: re.Match[str]) -> str:
    name = re.split(r"[|,]", variable[1] or variable[2] or "")[0]
    spelt = " ".join(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
    words = _CONTACT_DETAIL.sub(r"\1\2", spelt).split()
    kind = next((_VARIABLE_KINDS[word] for word in reversed(words) if word in _VARIABLE_KINDS), blanks.WORD)
    return blanks.placeholder(kind, theirs=bool(_CUSTOMERS_FIRST_NAME.fullmatch(spelt)))
