"""From messages with times to conversations: putting them in order, and cutting endless chats at silences."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import median_high
from typing import NamedTuple

from rejoinder.corpus.dialogue import Dialogue, Turn
from rejoinder.corpus.readers.intake import Intake
from rejoinder.corpus.readers.times import as_number, seconds
from rejoinder.errors import RejoinderError

SILENCE = 6 * 3600
_CLEARLY = 0.2  # of neighbouring messages must go back in time


class Message(NamedTuple):
    place: str
    speaker: str
    text: str
    time: str = ""  # as written. Without one, a message stays behind the one before it
    name: str = ""  # of the person, where the speaker is a role or an id


_Timed = list[tuple[float, Message]]


def conversations(threads: Sequence[Sequence[Message]], intake: Intake, endless: bool, sort: bool) -> list[Dialogue]:
    """Day and month are read the same way in the whole file. Where both ways work and it matters, the user must say."""
    orders = [True, False] if intake.dates is None else [intake.dates == "day-first"]
    written = [message.time for thread in threads for message in thread if message.time]
    typical = median_high([number for time in written if (number := as_number(time)) is not None] or [0.0])
    readings = [[_timed(thread, day_first, typical) for thread in threads] for day_first in orders]
    failures = [[m for thread in reading for time, m in thread if time != time] for reading in readings]
    if sort and not endless and 2 * min(map(len, failures)) > len(written):  # such as "2 days ago"
        intake.notes.add("The times could not be read, so messages are taken in the order of the file.")
        return [as_dialogue(thread) for thread in threads]
    if all(failures):
        bad = min(failures, key=len)[0]
        advice = "If the rows are in order already, pass --column time=none." if sort else "See --dates."
        raise RejoinderError(
            f"{bad.place}: {bad.time[:60]!r} is not a time, or is not written like the others. {advice}"
        )
    readings = [reading for reading, failed in zip(readings, failures, strict=True) if not failed]
    if not sort:  # the file is in order, which speaks for the reading that keeps to it best
        fewest = min(_steps(reading, backward=True) for reading in readings)
        readings = [reading for reading in readings if _steps(reading, backward=True) == fewest]
    first, *others = ([run for t in (_sorted(r) if sort else r) for run in _cut(t, endless)] for r in readings)
    if others and others[0] != first:
        ours, theirs = next(pair for pair in zip(first, others[0], strict=False) if pair[0] != pair[1])
        doubtful = next((a for a, b in zip(ours, theirs, strict=False) if a != b), max(ours, theirs, key=len)[-1])
        raise RejoinderError(
            f"{doubtful.place}: {doubtful.time!r} could begin with the day or the month, and that changes the "
            "conversations. Pass --dates day-first or --dates month-first."
        )
    return [replace(as_dialogue(run), thread=threads[0][0].place * endless) for run in first]


def as_dialogue(messages: Sequence[Message]) -> Dialogue:
    return Dialogue(tuple(Turn(message.speaker, message.text, name=message.name) for message in messages))


def _timed(thread: Sequence[Message], day_first: bool, typical: float) -> _Timed:
    """A time that cannot be read is not a number."""
    found = [seconds(message.time, day_first, typical) if message.time else None for message in thread]
    latest, timed = next((time for time in found if time is not None), 0.0), []
    for time, message in zip(found, thread, strict=True):
        latest = latest if time is None else time
        timed.append((float("nan") if message.time and time is None else latest, message))
    return timed


def _steps(reading: Sequence[_Timed], backward: bool) -> int:
    return sum(a != b and (b < a) == backward for thread in reading for (a, _), (b, _) in pairwise(thread))


def _sorted(reading: Sequence[_Timed]) -> list[_Timed]:
    """In a file with the newest first, so are messages of the same minute."""
    backward, neighbours = _steps(reading, backward=True), sum(max(len(thread) - 1, 0) for thread in reading)
    step = -1 if backward > 4 * _steps(reading, backward=False) and backward >= _CLEARLY * neighbours else 1
    return [sorted(thread[::step], key=lambda entry: entry[0]) for thread in reading]


def _cut(thread: _Timed, endless: bool) -> list[list[Message]]:
    runs: list[list[Message]] = []
    for index, (time, message) in enumerate(thread):
        if not index or (endless and time - thread[index - 1][0] > SILENCE):
            runs.append([])
        runs[-1].append(message)
    return runs
