"""From messages with times to conversations: putting them in order, and cutting endless chats at silences."""

from array import array
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rejoinder.dialogues.dialogue import Dialogue, Turn
from rejoinder.errors import RejoinderError
from rejoinder.readers.intake import Intake
from rejoinder.readers.times import as_number, both_readings, from_number

_MAX_SILENCE_SECONDS = 6 * 3600
# A file has the newest message first if this share of its steps go back in time, and so many times more than forward.
_MIN_BACKWARD_SHARE = 0.2
_BACKWARD_TO_FORWARD = 4
# These stand among the seconds for a time that is not given, and for one that cannot be read.
_MISSING = float("nan")
_UNREADABLE = float("inf")


class Message(NamedTuple):
    place: str
    speaker: str
    text: str
    time: str = ""  # It is as written. A message without one stays behind the message before it.
    name: str = ""  # the person's name, where the speaker is a role or an id


def conversations(messages: Sequence[Message], intake: Intake, *, endless: bool, sort: bool) -> list[Dialogue]:
    """The conversations in one thread. The options are those of `Timeline`."""
    timeline = Timeline(intake, endless=endless, sort=sort)
    for message in messages:
        timeline.add(message.time)
    thread = messages[0].place if endless and messages else ""
    dialogues = []
    for indices in timeline.conversations(np.zeros(len(messages), int), messages.__getitem__):
        members = [messages[index] for index in indices]
        turns = tuple(Turn(message.speaker, message.text, name=message.name) for message in members)
        dialogues.append(Dialogue(turns, thread=thread))
    return dialogues


class _Arrangement(NamedTuple):
    order: np.ndarray  # the messages' indices
    opens: np.ndarray  # for each message in that order, whether it begins a conversation
    backward_steps: int  # how often the file goes back in time within a thread


class Timeline:
    """The times of a file's messages. It holds a few numbers for each, so the messages themselves may be on disk.

    An `endless` thread is cut into conversations at silences. Without `sort`, the file is known to be in order.
    """

    def __init__(self, intake: Intake, *, endless: bool, sort: bool) -> None:
        self._intake = intake
        self._endless = endless
        self._sort = sort
        self._day_first = array("d")
        self._month_first = array("d")
        self._is_number = array("b")

    def add(self, time: str) -> None:
        number = as_number(time) if time else _MISSING
        day_first, month_first = both_readings(time) if number is None else (number, number)
        self._day_first.append(_UNREADABLE if day_first is None else day_first)
        self._month_first.append(_UNREADABLE if month_first is None else month_first)
        self._is_number.append(bool(time) and number is not None)

    def conversations(self, threads: np.ndarray, message_at: Callable[[int], Message]) -> Iterator[list[int]]:
        """The indices of each conversation's messages, given each message's thread. `message_at` serves errors."""
        if len(threads) == 0:
            return
        first, *others = self._arrangements(threads, message_at)
        for other in others:
            length = min(len(first.order), len(other.order))
            differs = (first.order[:length] != other.order[:length]) | (first.opens[:length] != other.opens[:length])
            if differs.any():
                doubtful = message_at(int(first.order[differs.argmax()]))
                raise RejoinderError(
                    f"{doubtful.place}: {doubtful.time!r} could begin with the day or the month, and that changes the "
                    "conversations. Pass --dates day-first or --dates month-first."
                )
        boundaries = np.flatnonzero(np.append(first.opens, True))
        for start, stop in pairwise(boundaries):
            yield first.order[start:stop].tolist()

    def _arrangements(self, threads: np.ndarray, message_at: Callable[[int], Message]) -> list[_Arrangement]:
        """One arrangement for each way to read the dates. Both ways remain only if they fit equally well."""
        readings = self._best_readings()
        is_unreadable = np.isinf(readings[0])
        unreadable = int(is_unreadable.sum())
        given = int((~np.isnan(readings[0])).sum())
        if self._sort and not self._endless and 2 * unreadable > given:  # They are such as "2 days ago".
            self._intake.notes.add("The times could not be read, so messages are taken in the order of the file.")
            readings = [np.zeros(len(threads))]
        elif unreadable:
            bad = message_at(int(is_unreadable.argmax()))
            advice = "If the rows are in order already, pass --column time=none." if self._sort else "See --dates."
            problem = f"{bad.place}: {bad.time[:60]!r} is not a time, or is not written like the others. {advice}"
            self._intake.skip_rows(unreadable, given, problem)
        arrangements = [self._arranged(times, threads) for times in readings]
        if self._sort:
            return arrangements
        # The file is in order, which speaks for the reading that keeps to it best.
        min_backward_steps = min(arrangement.backward_steps for arrangement in arrangements)
        return [arrangement for arrangement in arrangements if arrangement.backward_steps == min_backward_steps]

    def _best_readings(self) -> list[np.ndarray]:
        """The seconds with the day first or the month first in the whole file, whichever fails least often, or both."""
        by_order = {"day-first": self._day_first, "month-first": self._month_first}
        readings = [self._seconds(times) for order, times in by_order.items() if self._intake.dates in (None, order)]
        if np.array_equal(readings[0], readings[-1], equal_nan=True):
            return readings[:1]
        min_failures = min(np.isinf(times).sum() for times in readings)
        return [times for times in readings if np.isinf(times).sum() == min_failures]

    def _seconds(self, reading: array) -> np.ndarray:
        """Convert the times that are plain numbers, which all have the unit that their median suggests."""
        times = np.array(reading)
        is_number = np.array(self._is_number, bool)
        if is_number.any():
            numbers = times[is_number]
            times[is_number] = from_number(numbers, typical=np.sort(numbers)[len(numbers) // 2])
        return times

    def _arranged(self, times: np.ndarray, threads: np.ndarray) -> _Arrangement:
        order = threads.argsort(kind="stable")
        order = order[~np.isinf(times[order])]
        threads = threads[order]
        opens = np.append(True, threads[1:] != threads[:-1])
        times = _fill_missing(times[order], threads)
        steps = np.diff(times)[~opens[1:]]
        backward = int((steps < 0).sum())
        forward = int((steps > 0).sum())
        if self._sort:
            # If a file has the newest message first, that also holds among messages of the same minute.
            is_newest_first = backward > _BACKWARD_TO_FORWARD * forward and backward >= _MIN_BACKWARD_SHARE * len(steps)
            tie_breaker = -order if is_newest_first else order
            by_time = np.lexsort((tie_breaker, times, threads))
            order = order[by_time]
            times = times[by_time]
        if self._endless:
            opens[1:] |= np.diff(times) > _MAX_SILENCE_SECONDS
        return _Arrangement(order, opens, backward)


def _fill_missing(times: np.ndarray, threads: np.ndarray) -> np.ndarray:
    """Give a message without a time that of the one before it in its thread, or else that of the next."""
    missing = np.isnan(times)
    if not missing.any():
        return times
    known = np.flatnonzero(~missing)
    if len(known) == 0:
        return np.zeros(len(times))
    positions = known.searchsorted(np.flatnonzero(missing))
    before = known[np.maximum(positions - 1, 0)]
    after = known[np.minimum(positions, len(known) - 1)]
    times[missing] = times[np.where(threads[before] == threads[missing], before, after)]
    return times
