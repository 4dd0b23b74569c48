"""Which conversations are one customer's, and the rule for what may be kept: enough customers must share it."""

import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.dialogues.groups import DisjointSets

# How many customers must share each kind of text.
FOR_A_WORD = FOR_A_PHRASE = FOR_A_SENTENCE = 2
FOR_A_NOUN = FOR_A_REPLY = FOR_A_SPECIFIC = FOR_A_TERM = 3
FOR_A_PERSONAL_FACT = 5

CROWD = 20  # a value that is seen with so many different people identifies none of them
_FEW = 5
_LONG_CHAT = 10  # conversations
NATIONAL_DIGITS = 9  # the end of a phone number, which is the same with and without its country
_NOT_ALPHANUMERIC = re.compile(r"[\W_]")

_Item = TypeVar("_Item", bound=Hashable)


def common(held: Iterable[Iterable[_Item]], fewest: int) -> dict[_Item, int]:
    """From what each customer's conversations hold: what at least `fewest` customers share, and how many do."""
    counts = Counter[_Item]()
    for items in held:
        counts.update(set(items))
    return {item: count for item, count in counts.items() if count >= fewest}


def customers_sharing(items: np.ndarray, customers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same count for numbered items, each given with its customer: the different ones, and how many share each."""
    distinct, places = np.unique(items, return_inverse=True)
    width = int(customers.max(initial=0)) + 1
    return distinct, np.bincount(np.unique(places * width + customers) // width, minlength=len(distinct))


def essence(value: str) -> str:
    """Equal for two spellings of one value, such as a phone number with and without its country."""
    plain = _NOT_ALPHANUMERIC.sub("", value.casefold())
    return plain[-NATIONAL_DIGITS:] if plain.isdecimal() and len(plain) <= 13 else plain


class Clues(NamedTuple):
    """What a conversation's text tells of its customer, as essences."""

    identities: Collection[str] = ()  # of which a person has few: e-mail, phone, full name
    belongings: Collection[str] = ()  # order numbers, addresses, a first name
    doubtful: Collection[str] = ()  # values that may as well be the team's, or a product's


class Customers:
    """Conversations that share an id, a thread or a clue are one customer's. Copies of a conversation count once."""

    def __init__(self, dialogues: Sequence[Dialogue], clues: Sequence[Clues] = ()) -> None:
        self._dialogues = dialogues
        sets = DisjointSets(len(dialogues))
        for holders in _links(dialogues, clues):
            for index in holders[1:]:
                sets.join(index, holders[0])
        self._members = sets.groups()
        self.are_among_more = bool(dialogues) and dialogues[0].is_excerpt
        # A few long chats have too few people to compare, so each of their conversations counts for itself.
        are_few_chats = len(self._members) < _FEW and len(dialogues) >= _LONG_CHAT * len(self._members)
        self.are_people = self.are_among_more or not are_few_chats
        if not self.are_people:
            self._members = [[index] for index in range(len(dialogues))]

    def __len__(self) -> int:
        return len(self._members)

    @cached_property
    def numbers(self) -> list[int]:
        """Each conversation's customer."""
        numbers = [0] * len(self._dialogues)
        for number, members in enumerate(self._members):
            for index in members:
                numbers[index] = number
        return numbers

    @cached_property
    def groups(self) -> list[list[int]]:
        """Each customer's conversations, less copies and those that are only the beginning of another."""
        counted = _originals(self._dialogues)
        return [group for members in self._members if (group := [index for index in members if index in counted])]

    def common(self, items_of: Callable[[Dialogue], Iterable[_Item]], fewest: int) -> dict[_Item, int]:
        return common(self.holdings(items_of), fewest)

    def holdings(self, items_of: Callable[[Dialogue], Iterable[_Item]]) -> Iterator[set[_Item]]:
        for group in self.groups:
            held = set[_Item]()
            for index in group:
                held.update(items_of(self._dialogues[index]))
            yield held


def _links(dialogues: Sequence[Dialogue], clues: Sequence[Clues]) -> Iterator[list[int]]:
    """For each thread, id or value that tells a customer, the conversations that have it."""
    threads = defaultdict[str, list[int]](list)
    by_id = defaultdict[str, list[int]](list)
    identities = []
    for index, dialogue in enumerate(dialogues):
        identities.append(ids := tuple({essence(value) or value for value in dialogue.customer_ids}))
        for value in ids:
            by_id[value].append(index)
        if dialogue.thread:
            threads[dialogue.thread].append(index)
    yield from threads.values()
    yield from (holders for value, holders in by_id.items() if _people(value, holders, identities) < CROWD)

    by_clue = defaultdict[str, list[int]](list)
    doubts = Counter[str]()
    for index, clue in enumerate(clues):
        identities[index] += tuple(clue.identities)
        doubts.update(clue.doubtful)
        for value in {*clue.identities, *clue.belongings, *clue.doubtful}:
            by_clue[value].append(index)
    for value, holders in by_clue.items():
        holders += by_id.get(value, ())
        people = _people(value, holders, identities)
        if 2 * doubts[value] > len(holders):
            tells = people <= 1 and len(holders) <= _FEW
        else:
            tells = people < CROWD and len(holders) <= max(len(dialogues) // 2, CROWD)
        if tells:
            yield holders


def _people(value: str, holders: list[int], identities: Sequence[tuple[str, ...]]) -> int:
    """How many of a value's holders have nothing else in common with an earlier one, up to a crowd."""
    seen = set[str]()
    count = 0
    for index in holders:
        others = set(identities[index]) - {value}
        if others and seen.isdisjoint(others):
            count += 1
        if count == CROWD:
            break
        seen |= others
    return count


def _originals(dialogues: Sequence[Dialogue]) -> set[int]:
    """The same words are no copy where the export says that another customer wrote them."""
    beginnings, wholes = array("q", [0]), array("q")
    for dialogue in dialogues:
        written = dialogue.original or dialogue
        so_far = hash(written.customer_ids)
        for turn in written.turns:
            beginnings.append(so_far)
            so_far = hash((so_far, turn.text))
        wholes.append(so_far)
    keys, firsts = np.unique(wholes, return_index=True)
    begun = np.sort(beginnings)
    is_whole = begun[begun.searchsorted(keys) % len(begun)] != keys
    return set(firsts[is_whole].tolist())
