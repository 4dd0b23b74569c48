"""How files are to be read, and an account of what reading them found."""

import io
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from rejoinder.errors import RejoinderError

DATE_ORDERS = ("day-first", "month-first")
ODD_ROW = "row that cannot be read"
_ODD_SHARE = 0.1

Track = Callable[[Iterable[Any], str, int | None], Iterable[Any]]  # passes on a stage's items, given its name and size


def untracked(items: Iterable[Any], stage: str, total: int | None) -> Iterable[Any]:
    return items


@dataclass(frozen=True)
class Intake:
    columns: Mapping[str, str] = field(default_factory=dict)  # a table's own names, as in {"text": "Nachricht"}
    dates: str | None = None  # for files whose dates could be read both ways
    encoding: str | None = None  # for text files that are not Unicode
    files: dict[str, str] = field(default_factory=dict)  # each one's format, or why it was skipped
    dropped: Counter[str] = field(default_factory=Counter)  # messages, by reason
    notes: set[str] = field(default_factory=set)
    track: Track = field(default=untracked, compare=False, repr=False)  # to show progress

    def __post_init__(self) -> None:
        if self.dates not in (None, *DATE_ORDERS):
            raise RejoinderError(f"--dates takes {' or '.join(DATE_ORDERS)}, not {self.dates!r}.")
        try:
            io.TextIOWrapper(io.BytesIO(), "utf-8" if self.encoding is None else self.encoding)
        except (LookupError, ValueError):
            raise RejoinderError(
                f"--encoding: {self.encoding!r} is unknown. Usual ones are utf-8, cp1252, cp1250, cp1251 and cp932."
            ) from None

    def skip_odd(self, count: int, among: int, first_problem: str) -> None:
        """A few rows that cannot be read are skipped and counted. More mean that the file is being misread."""
        if count > max(1, _ODD_SHARE * among) or 2 * count >= among:
            raise RejoinderError(first_problem)
        self.dropped[ODD_ROW] += count
        self.notes.add(f"Skipped {count:,} of {among:,} rows. {first_problem}")
