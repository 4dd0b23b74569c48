"""How files are to be read, and an account of what reading them found."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from rejoinder.errors import RejoinderError

DATE_ORDERS = ("day-first", "month-first")


@dataclass(frozen=True)
class Intake:
    columns: Mapping[str, str] = field(default_factory=dict)  # a table's own names, as in {"text": "Nachricht"}
    dates: str | None = None  # for files whose dates could be read both ways
    encoding: str | None = None  # for text files that are not UTF-8
    files: dict[str, str] = field(default_factory=dict)  # each one's format, or why it was skipped
    dropped: Counter[str] = field(default_factory=Counter)  # messages, by reason
    notes: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        if self.dates not in (None, *DATE_ORDERS):
            raise RejoinderError(f"--dates takes {' or '.join(DATE_ORDERS)}, not {self.dates!r}.")
