"""The columns of a table that tell one customer from another: ids, e-mail addresses, phone numbers and names."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from rejoinder.dialogues.customers import NATIONAL_DIGITS
from rejoinder.readers.grid import plain
from rejoinder.readers.tables.columns import Columns

# Parts of column names, without case, spaces or punctuation.
_CUSTOMER = (
    "customer|cust|requester|requestor|reporter|contact|client|visitor|enduser|buyer|shopper|guest|patient|member|"
    "subscriber|caller|student|tenant|player|kunden?|kundin|anfragender|cliente|klant|klient|kund"
)
_WRITER = "author|sender|from|user|speaker|person|absender|benutzer|nutzer|auteur|autor|usuario|utente"
_ADDRESS = (
    "e?mail(?:add?ress?e?)?|courriel|correo(?:electr[oó]nico)?|(?:tele|cell)?phone|tel|telefoo?n[eo]?|teléfono|"
    "téléphone|mobile?|handy|cell|celular|móvil|whatsapp|msisdn"
)
_NAME = "(?:full|display|screen|user|nick)?name|handle|login|nom|nombre|nome|naam"
_KEY = "(?:external|uu)?id|identifier|number|nummer|num[eé]ro|no|nr|num|ref|reference|key|code"
_PART = "(?:first|last|given|family|sur|vor|nach)name|pr[eé]nom|apellidos?|cognome"
_HANDLE = f"(?:{_ADDRESS}|{_NAME}|{_KEY})"

_OF_THE_CUSTOMER = re.compile(
    rf"(?:ticket|conversation)?(?:{_CUSTOMER})s?(?:account|user)?{_HANDLE}{{0,2}}"
    rf"|{_HANDLE}{{1,2}}(?:de|du|del|do|des)?(?:{_CUSTOMER})"
)
_OF_THE_WRITER = re.compile(rf"(?:{_WRITER}){_HANDLE}{{0,2}}|(?:{_ADDRESS})(?:{_KEY})?|{_NAME}")
_OF_AN_ACCOUNT = re.compile(rf"account{_HANDLE}{{0,2}}")  # the customer's, or the team's own with its helpdesk
_PART_OF_A_NAME = re.compile(rf"(?:{_CUSTOMER}|{_WRITER})?(?:{_PART})")
_OF_THE_TEAM = re.compile(
    r"agent|assign|owner|staff|operator|admin|team|group|support|inbox|brand|shop|store|bearbeiter|mitarbeiter|"
    r"recipient|empf[aä]nger|reply|messageid|^(?:to|b?cc)"
)
_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+")
_PHONE = re.compile(r"'?(?:\+|\(|0)[\d ()./-]{7,20}|\d{3}[ .-]\d{3}[ .-]\d{4}")
_NOBODY = re.compile(
    r"[\W0]*|-1|n/?a|\\n|null|none|nan|undefined|unknown|unbekannt|inconnu|anonym\w*|deleted(?: user)?|redacted|"
    r"true|false|yes|no|e-?mail|phone|chat|"
    r"guest|gast|(?:web(?:site)? )?(?:visitor|user)|customer|kunde|client|(?:do-?)?not?[-_.]?reply@.*"
)
_CONVERSATIONS_EACH = 5  # a value in a column of unknown name that has more, on average, is the team's


class Identities:
    def __init__(self, columns: Columns) -> None:
        roles = columns.header.columns
        names = [plain(cell) for cell in columns.header.cells]
        taken = {index for role, index in roles.items() if role not in ("customer", "speaker", "name")}
        free = [index for index in range(len(names)) if index not in taken and index != roles.get("speaker")]
        self._names = names
        self.of_customer = [
            index
            for index in free
            if index == roles.get("customer")
            or _OF_THE_CUSTOMER.fullmatch(names[index])
            or (_OF_AN_ACCOUNT.fullmatch(names[index]) and len(set(columns.sample[index])) > 1)
        ]
        self.name_parts = [index for index in free if _PART_OF_A_NAME.fullmatch(names[index])]
        self.of_writer = [
            index
            for index in free
            if index not in self.of_customer
            and (_OF_THE_WRITER.fullmatch(names[index]) or _holds_addresses(columns, index))
        ]
        self.has_writers = bool(self.of_writer or self.name_parts)

    def customer(self, cells: Sequence[str]) -> list[str]:
        """From the columns that are about the customer, whoever wrote the row."""
        return self._keys(self.of_customer, cells)

    def writer(self, cells: Sequence[str]) -> list[str]:
        """From the columns that may be about whoever wrote the row."""
        whole_name = key(" ".join(cells[index] for index in self.name_parts), "") if self.name_parts else ""
        return self._keys(self.of_writer, cells) + ([whole_name] if whole_name else [])

    def _keys(self, indices: Iterable[int], cells: Sequence[str]) -> list[str]:
        return [found for index in indices if (found := key(cells[index], self._names[index]))]


def _holds_addresses(columns: Columns, index: int) -> bool:
    cells = list(filter(None, columns.sample[index]))
    if not cells or _OF_THE_TEAM.search(plain(columns.header.cells[index])):
        return False
    tickets = columns.header.columns.get("conversation")
    conversations = len(cells) if tickets is None else len(set(columns.sample[tickets]))
    addresses = sum(bool(_EMAIL.fullmatch(cell) or _is_a_phone(cell)) for cell in cells)
    return 2 * addresses > len(cells) and _CONVERSATIONS_EACH * len(set(cells)) >= conversations


def _is_a_phone(text: str) -> bool:
    return _PHONE.fullmatch(text) is not None and sum(map(str.isdecimal, text)) >= NATIONAL_DIGITS


@lru_cache(maxsize=4096)
def key(cell: str, column: str) -> str:
    """Equal for two spellings of one value, and empty for a value that stands for nobody."""
    value = " ".join(cell[:200].casefold().split())
    if address := "@" in value and _EMAIL.search(value):  # also from "Name <address>"
        value = address[0]
    if _NOBODY.fullmatch(value):
        return ""
    number = value.lstrip("'").removesuffix(".0")  # as a spreadsheet may have saved it
    if _is_a_phone(number) or (number.isdecimal() and re.search(_ADDRESS, column)):
        return re.sub(r"\D", "", number)[-NATIONAL_DIGITS:]
    return f"{column} {number}" if number.isdecimal() else value  # two columns may each count from 1
