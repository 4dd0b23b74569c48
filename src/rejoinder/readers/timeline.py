"""From messages with times to conversations: putting them in order, and cutting endless chats at silences."""

from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rejoinder.dialogues.dialogue import Dialogue, Turn
from rejoinder.errors import RejoinderError
from rejoinder.readers.intake import Intake
from rejoinder.readers.times import as_number, from_number, readings

SILENCE = 6 * 3600
_CLEARLY = 0.2  # of neighbouring messages must go back in time
_MISSING, _UNREADABLE = float("nan"), float("inf")


class Message(NamedTuple):
    place: str
    speaker: str
    text: str
    time: str = ""  # as written. Without one, a message stays behind the one before it
    name: str = ""  # of the person, where the speaker is a role or an id


def conversations(threads: Sequence[Sequence[Message]], intake: Intake, endless: bool, sort: bool) -> list[Dialogue]:
    messages = [message for thread in threads for message in thread]
    timeline = Timeline(intake, endless, sort)
    for message in messages:
        timeline.add(message.time)
    numbers = np.repeat(np.arange(len(threads)), [len(thread) for thread in threads])
    chat = messages[0].place if endless and messages else ""
    runs = timeline.runs(numbers, messages.__getitem__)
    return [replace(as_dialogue([messages[index] for index in run]), thread=chat) for run in runs]


def as_dialogue(messages: Sequence[Message]) -> Dialogue:
    return Dialogue(tuple(Turn(message.speaker, message.text, name=message.name) for message in messages))


class _Arrangement(NamedTuple):
    order: np.ndarray  # the messages' numbers
    opens: np.ndarray  # for each in that order, whether it begins a conversation
    backward: int  # how often the file goes back in time within a thread


class Timeline:
    """The times of a file's messages. It holds a few numbers for each, so the messages themselves may be on disk."""

    def __init__(self, intake: Intake, endless: bool, sort: bool) -> None:
        self._intake = intake
        self._endless = endless
        self._sort = sort
        self._day_first = array("d")
        self._month_first = array("d")
        self._is_number = array("b")

    def add(self, time: str) -> None:
        number = as_number(time) if time else _MISSING
        day_first, month_first = readings(time) if number is None else (number, number)
        self._day_first.append(_UNREADABLE if day_first is None else day_first)
        self._month_first.append(_UNREADABLE if month_first is None else month_first)
        self._is_number.append(bool(time) and number is not None)

    def runs(self, threads: np.ndarray, message: Callable[[int], Message]) -> Iterator[list[int]]:
        """The numbers of each conversation's messages, given each message's thread."""
        if not len(threads):
            return
        first, *others = self._arrangements(threads, message)
        for other in others:
            shared = min(len(first.order), len(other.order))
            differs = (first.order[:shared] != other.order[:shared]) | (first.opens[:shared] != other.opens[:shared])
            if differs.any():
                doubtful = message(int(first.order[differs.argmax()]))
                raise RejoinderError(
                    f"{doubtful.place}: {doubtful.time!r} could begin with the day or the month, and that changes the "
                    "conversations. Pass --dates day-first or --dates month-first."
                )
        for start, stop in pairwise(np.flatnonzero(np.append(first.opens, True))):
            yield first.order[start:stop].tolist()

    def _arrangements(self, threads: np.ndarray, message: Callable[[int], Message]) -> list[_Arrangement]:
        """Day and month are read the same way in the whole file. Both ways remain only if they fit equally well."""
        ways = {"day-first": self._day_first, "month-first": self._month_first}
        possible = [self._seconds(times) for way, times in ways.items() if self._intake.dates in (None, way)]
        if np.array_equal(possible[0], possible[-1], equal_nan=True):
            possible = possible[:1]
        failures = min(int(np.isinf(times).sum()) for times in possible)
        possible = [times for times in possible if np.isinf(times).sum() == failures]
        written = int((~np.isnan(possible[0])).sum())
        if self._sort and not self._endless and 2 * failures > written:  # such as "2 days ago"
            self._intake.notes.add("The times could not be read, so messages are taken in the order of the file.")
            possible = [np.zeros(len(threads))]
        elif failures:
            bad = message(int(np.isinf(possible[0]).argmax()))
            advice = "If the rows are in order already, pass --column time=none." if self._sort else "See --dates."
            problem = f"{bad.place}: {bad.time[:60]!r} is not a time, or is not written like the others. {advice}"
            self._intake.skip_odd(failures, written, problem)
        found = [self._arranged(times, threads) for times in possible]
        if self._sort:
            return found
        # The file is in order, which speaks for the reading that keeps to it best.
        return [each for each in found if each.backward == min(other.backward for other in found)]

    def _seconds(self, given: array) -> np.ndarray:
        """Plain numbers all have the unit that the middle one suggests."""
        times, is_number = np.array(given), np.array(self._is_number, bool)
        if is_number.any():
            numbers = times[is_number]
            times[is_number] = from_number(numbers, typical=np.sort(numbers)[len(numbers) // 2])
        return times

    def _arranged(self, times: np.ndarray, threads: np.ndarray) -> _Arrangement:
        order = threads.argsort(kind="stable")
        order = order[~np.isinf(times[order])]
        threads = threads[order]
        opens = np.append(True, threads[1:] != threads[:-1])
        times = _without_gaps(times[order], threads)
        steps = np.diff(times)[~opens[1:]]
        backward, forward = int((steps < 0).sum()), int((steps > 0).sum())
        if self._sort:
            # In a file with the newest first, so are messages of the same minute.
            is_newest_first = backward > 4 * forward and backward >= _CLEARLY * len(steps)
            by_time = np.lexsort((-order if is_newest_first else order, times, threads))
            order = order[by_time]
            times = times[by_time]
        if self._endless:
            opens[1:] |= np.diff(times) > SILENCE
        return _Arrangement(order, opens, backward)


def _without_gaps(times: np.ndarray, threads: np.ndarray) -> np.ndarray:
    """A message without a time gets that of the one before it in its thread, or else of the next."""
    missing = np.isnan(times)
    if not missing.any():
        return times
    known = np.flatnonzero(~missing)
    if not len(known):
        return np.zeros(len(times))
    place = known.searchsorted(np.flatnonzero(missing))
    before, after = known[np.maximum(place - 1, 0)], known[np.minimum(place, len(known) - 1)]
    times[missing] = times[np.where(threads[before] == threads[missing], before, after)]
    return times
