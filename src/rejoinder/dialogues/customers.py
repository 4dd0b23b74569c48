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
FOR_A_WORD = 2
FOR_A_PHRASE = 2
FOR_A_SENTENCE = 2
FOR_A_NOUN = 3
FOR_A_REPLY = 3
FOR_A_SPECIFIC = 3
FOR_A_TERM = 3
FOR_A_PERSONAL_FACT = 5

CROWD = 20  # A value that is seen with so many different people identifies none of them.
NATIONAL_DIGITS = 9  # The end of a phone number is the same with and without its country code.
_MAX_PHONE_DIGITS = 13
_MAX_DOUBTFUL_CONVERSATIONS = 5  # A doubtful clue that is in more is the team's, or a product's.
# A log with fewer customers than this, who have so many conversations each, is taken for a few long chats.
_MIN_CUSTOMERS = 5
_LONG_CHAT_CONVERSATIONS = 10
_NOT_ALPHANUMERIC = re.compile(r"[\W_]")

_Item = TypeVar("_Item", bound=Hashable)


def common(items_by_customer: Iterable[Iterable[_Item]], min_customers: int) -> dict[_Item, int]:
    """The items that at least `min_customers` customers have, each with the number who do."""
    counts = Counter[_Item]()
    for items in items_by_customer:
        counts.update(set(items))
    return {item: count for item, count in counts.items() if count >= min_customers}


def customers_sharing(items: np.ndarray, customers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct items, and how many customers have each. `items[i]` is a number that `customers[i]` has."""
    distinct, item_indices = np.unique(items, return_inverse=True)
    width = int(customers.max(initial=0)) + 1
    pairs = np.unique(item_indices * width + customers)
    return distinct, np.bincount(pairs // width, minlength=len(distinct))


def canonical_value(value: str) -> str:
    """A form that is equal for two spellings of one value, such as a phone number with and without its country code."""
    plain = _NOT_ALPHANUMERIC.sub("", value.casefold())
    if plain.isdecimal() and len(plain) <= _MAX_PHONE_DIGITS:
        return plain[-NATIONAL_DIGITS:]
    return plain


class Clues(NamedTuple):
    """The values in a conversation's text that point to its customer, as `canonical_value` gives them."""

    identities: Collection[str] = ()  # values of which a person has few: e-mail address, phone number, full name
    belongings: Collection[str] = ()  # order numbers, addresses, a first name
    doubtful: Collection[str] = ()  # values that may as well be the team's, or a product's


class Customers:
    """Conversations that share an id, a thread or a clue are one customer's. Copies of a conversation count once."""

    def __init__(self, dialogues: Sequence[Dialogue], clues: Sequence[Clues] = ()) -> None:
        self._dialogues = dialogues
        sets = DisjointSets(len(dialogues))
        for linked in _linked_conversations(dialogues, clues):
            for index in linked[1:]:
                sets.join(index, linked[0])
        self._members = sets.groups()
        self.are_among_more = bool(dialogues) and dialogues[0].is_excerpt
        # A few long chats have too few people to compare, so each of their conversations counts for itself.
        count = len(self._members)
        are_few_chats = count < _MIN_CUSTOMERS and len(dialogues) >= _LONG_CHAT_CONVERSATIONS * count
        self.are_people = self.are_among_more or not are_few_chats
        if not self.are_people:
            self._members = [[index] for index in range(len(dialogues))]

    def __len__(self) -> int:
        return len(self._members)

    @cached_property
    def numbers(self) -> list[int]:
        """The number of each conversation's customer."""
        numbers = [0] * len(self._dialogues)
        for number, members in enumerate(self._members):
            for index in members:
                numbers[index] = number
        return numbers

    @cached_property
    def groups(self) -> list[list[int]]:
        """Each customer's conversations, without copies and those that are only the beginning of another."""
        originals = _originals(self._dialogues)
        groups = ([index for index in members if index in originals] for members in self._members)
        return [group for group in groups if group]

    def common(self, items_of: Callable[[Dialogue], Iterable[_Item]], min_customers: int) -> dict[_Item, int]:
        return common(self.holdings(items_of), min_customers)

    def holdings(self, items_of: Callable[[Dialogue], Iterable[_Item]]) -> Iterator[set[_Item]]:
        """For each customer, the items of all their conversations."""
        for group in self.groups:
            items = set[_Item]()
            for index in group:
                items.update(items_of(self._dialogues[index]))
            yield items


def _linked_conversations(dialogues: Sequence[Dialogue], clues: Sequence[Clues]) -> Iterator[list[int]]:
    """For each thread, id or clue that identifies a customer, the conversations that have it."""
    by_thread = defaultdict[str, list[int]](list)
    by_id = defaultdict[str, list[int]](list)
    identities = []
    for index, dialogue in enumerate(dialogues):
        ids = tuple({canonical_value(value) or value for value in dialogue.customer_ids})
        identities.append(ids)
        for value in ids:
            by_id[value].append(index)
        if dialogue.thread:
            by_thread[dialogue.thread].append(index)
    yield from by_thread.values()
    for value, conversations in by_id.items():
        if _count_people(value, conversations, identities) < CROWD:
            yield conversations

    by_clue = defaultdict[str, list[int]](list)
    doubts = Counter[str]()
    for index, clue in enumerate(clues):
        identities[index] += tuple(clue.identities)
        doubts.update(clue.doubtful)
        for value in {*clue.identities, *clue.belongings, *clue.doubtful}:
            by_clue[value].append(index)
    for value, conversations in by_clue.items():
        conversations += by_id.get(value, ())
        people = _count_people(value, conversations, identities)
        if 2 * doubts[value] > len(conversations):
            identifies = people <= 1 and len(conversations) <= _MAX_DOUBTFUL_CONVERSATIONS
        else:
            identifies = people < CROWD and len(conversations) <= max(len(dialogues) // 2, CROWD)
        if identifies:
            yield conversations


def _count_people(value: str, conversations: list[int], identities: Sequence[tuple[str, ...]]) -> int:
    """How many of the conversations with a value share no other identity with an earlier one, up to CROWD."""
    seen = set[str]()
    count = 0
    for index in conversations:
        others = set(identities[index]) - {value}
        if others and seen.isdisjoint(others):
            count += 1
        if count == CROWD:
            break
        seen |= others
    return count


def _originals(dialogues: Sequence[Dialogue]) -> set[int]:
    """The conversations that are neither a copy of an earlier one nor the beginning of a longer one.

    The same words are no copy where the export says that another customer wrote them.
    """
    prefix_hashes = array("q", [0])
    whole_hashes = array("q")
    for dialogue in dialogues:
        written = dialogue.original or dialogue
        running_hash = hash(written.customer_ids)
        for turn in written.turns:
            prefix_hashes.append(running_hash)
            running_hash = hash((running_hash, turn.text))
        whole_hashes.append(running_hash)
    distinct, first_indices = np.unique(whole_hashes, return_index=True)
    prefixes = np.sort(prefix_hashes)
    is_prefix = prefixes[prefixes.searchsorted(distinct) % len(prefixes)] == distinct
    return set(first_indices[~is_prefix].tolist())
