"""A table with a message, a context and its reply, or a whole transcript in each row. It is never held in memory.

`columns` finds the layout and `rows` streams the rows, of which `marks` drops some and `identities` names the customer.
`conversation_rows` and `message_rows` then make the conversations.
"""

from collections.abc import Iterator

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.readers.intake import Intake
from rejoinder.readers.tables.columns import MAX_NAME_LENGTH, find_columns, find_header
from rejoinder.readers.tables.conversation_rows import read_conversation_rows
from rejoinder.readers.tables.message_rows import MessageTable
from rejoinder.readers.tables.rows import Rows
from rejoinder.readers.text import Source

NAME = "table"


def recognises(head: str, intake: Intake) -> bool:
    return find_header(head, intake) is not None


def opens_with_header(head: str, intake: Intake) -> bool:
    """Whether the text is surely a table, though its rows may look like another format's lines."""
    header = find_header(head, intake)
    if header is None:
        return False
    return all(len(cell) < MAX_NAME_LENGTH and not cell.strip()[:1].isdigit() for cell in header.cells)


def parse(source: Source, intake: Intake) -> Iterator[Dialogue]:
    columns = find_columns(source.head(), source.name, intake)
    rows = Rows(source, columns, intake)
    if columns.has_message_rows:
        return MessageTable(rows, intake).conversations()
    return read_conversation_rows(rows, intake)
