"""How files are to be read, and an account of what reading them found."""

import io
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from rejoinder.errors import RejoinderError

DATE_ORDERS = ("day-first", "month-first")
UNREADABLE_ROW = "row that cannot be read"
UNREADABLE_RECORD = "record that cannot be read"
_MAX_UNREADABLE_SHARE = 0.1

# A tracker is given a stage's items, name and size. It shows progress while it passes the items on.
Track = Callable[[Iterable[Any], str, int | None], Iterable[Any]]


def untracked(items: Iterable[Any], stage: str, total: int | None) -> Iterable[Any]:
    return items


@dataclass(frozen=True)
class Intake:
    # The options.
    columns: Mapping[str, str] = field(default_factory=dict)  # a table's own names, as in {"text": "Nachricht"}
    dates: str | None = None  # for files whose dates could be read both ways
    encoding: str | None = None  # for text files that are not Unicode
    # The account, which the readers fill in.
    files: dict[str, str] = field(default_factory=dict)  # each file's format, or why it was skipped
    dropped: Counter[str] = field(default_factory=Counter)  # messages, by reason
    notes: set[str] = field(default_factory=set)
    track: Track = field(default=untracked, compare=False, repr=False)

    def __post_init__(self) -> None:
        if self.dates not in (None, *DATE_ORDERS):
            raise RejoinderError(f"--dates takes {' or '.join(DATE_ORDERS)}, not {self.dates!r}.")
        try:
            io.TextIOWrapper(io.BytesIO(), "utf-8" if self.encoding is None else self.encoding)
        except (LookupError, ValueError):
            raise RejoinderError(
                f"--encoding: {self.encoding!r} is unknown. Usual ones are utf-8, cp1252, cp1250, cp1251 and cp932."
            ) from None

    def skip_rows(self, count: int, total: int, first_problem: str) -> None:
        """Count a few rows that cannot be read. More are an error, since they mean that the file is being misread."""
        if count > max(1, _MAX_UNREADABLE_SHARE * total) or 2 * count >= total:
            raise RejoinderError(first_problem)
        self.dropped[UNREADABLE_ROW] += count
        self.notes.add(f"Skipped {count:,} of {total:,} rows. {first_problem}")

    def skip_record(self, problem: str) -> None:
        """Count a record that cannot be read, and note the problem if it is the first."""
        if not any(note.startswith("The first record") for note in self.notes):
            self.notes.add(f"The first record that was skipped: {problem}")
        self.dropped[UNREADABLE_RECORD] += 1
