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
# In a column of unknown name, addresses that are in more conversations than this, on average, are the team's.
_MAX_CONVERSATIONS_PER_ADDRESS = 5


class Identities:
    """Finds those columns, and gives the ids in a row."""

    def __init__(self, columns: Columns) -> None:
        roles = columns.header.columns
        taken = {index for role, index in roles.items() if role not in ("customer", "name")}
        self._names = [plain(cell) for cell in columns.header.cells]
        self.customer_columns: list[int] = []
        self.writer_columns: list[int] = []
        self._name_part_columns: list[int] = []
        for index, name in enumerate(self._names):
            if index in taken:
                continue
            is_a_varying_account = _OF_AN_ACCOUNT.fullmatch(name) and len(set(columns.sample[index])) > 1
            if index == roles.get("customer") or _OF_THE_CUSTOMER.fullmatch(name) or is_a_varying_account:
                self.customer_columns.append(index)
            elif _OF_THE_WRITER.fullmatch(name) or _holds_addresses(columns, index):
                self.writer_columns.append(index)
            if _PART_OF_A_NAME.fullmatch(name):
                self._name_part_columns.append(index)
        self.has_writers = bool(self.writer_columns or self._name_part_columns)

    def customer(self, cells: Sequence[str]) -> list[str]:
        """The ids in the columns that are about the customer, whoever wrote the row."""
        return self._keys(self.customer_columns, cells)

    def writer(self, cells: Sequence[str]) -> list[str]:
        """The ids in the columns that may be about whoever wrote the row. The parts of a name count together."""
        keys = self._keys(self.writer_columns, cells)
        if self._name_part_columns:
            whole_name = identity_key(" ".join(cells[index] for index in self._name_part_columns), "")
            if whole_name:
                keys.append(whole_name)
        return keys

    def _keys(self, indices: Iterable[int], cells: Sequence[str]) -> list[str]:
        keys = []
        for index in indices:
            key = identity_key(cells[index], self._names[index])
            if key:
                keys.append(key)
        return keys


@lru_cache(maxsize=4096)
def identity_key(cell: str, column_name: str) -> str:
    """A key that is equal for two spellings of one value, and empty for a value that stands for nobody."""
    value = " ".join(cell[:200].casefold().split())
    address = _EMAIL.search(value) if "@" in value else None
    if address:  # The cell may be of the form "Name <address>".
        value = address[0]
    if _NOBODY.fullmatch(value):
        return ""
    number = value.lstrip("'").removesuffix(".0")  # A spreadsheet may have added these.
    if _is_a_phone(number) or (number.isdecimal() and re.search(_ADDRESS, column_name)):
        return re.sub(r"\D", "", number)[-NATIONAL_DIGITS:]
    if number.isdecimal():  # Two columns may each count from 1.
        return f"{column_name} {number}"
    return value


def _holds_addresses(columns: Columns, index: int) -> bool:
    """Whether a column of any name mostly holds customers' e-mail addresses or phone numbers."""
    cells = [cell for cell in columns.sample[index] if cell]
    if not cells or _OF_THE_TEAM.search(plain(columns.header.cells[index])):
        return False
    conversation_column = columns.header.columns.get("conversation")
    conversations = len(cells) if conversation_column is None else len(set(columns.sample[conversation_column]))
    addresses = sum(bool(_EMAIL.fullmatch(cell) or _is_a_phone(cell)) for cell in cells)
    return 2 * addresses > len(cells) and _MAX_CONVERSATIONS_PER_ADDRESS * len(set(cells)) >= conversations


def _is_a_phone(text: str) -> bool:
    return _PHONE.fullmatch(text) is not None and sum(map(str.isdecimal, text)) >= NATIONAL_DIGITS
