"""Finding the conversations of a customer who asks to be forgotten, and knowing them again in any later log."""

import re
import secrets
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from hashlib import blake2b
from itertools import chain
from typing import NamedTuple, Self

from pydantic import BaseModel, Field

from rejoinder.dialogues.corpus import Corpus
from rejoinder.dialogues.customers import CROWD, Customers, canonical_value
from rejoinder.dialogues.dialogue import ASSISTANT, USER, Dialogue
from rejoinder.dialogues.spool import Spool
from rejoinder.errors import RejoinderError
from rejoinder.privacy.pipeline import clues_of, scrub_all
from rejoinder.privacy.rules import whole_text
from rejoinder.privacy.scrubbing import KeepList, ScrubbedDialogue
from rejoinder.text.placeholders import EMAIL, NUMBER, PHONE

_WORD = re.compile(r"[^\W_]+")
_EMAIL_ADDRESS = re.compile(r"[\w.+-]{1,64}@[\w.-]+")
_MAX_IDENTIFIER_WORDS = 8
# Shorter values coincide.
_MIN_LENGTH_IN_CONVERSATION = 5
_MIN_LENGTH_IN_FILE_NAME = 4


class Forgotten(BaseModel):
    """Salted hashes of the keys by which forgotten customers are known: identifiers, and whole conversations."""

    salt: str = Field(default_factory=lambda: secrets.token_hex(16), max_length=32, pattern="^[0-9a-f]*$")
    hashes: list[str] = []

    def including(self, keys: Iterable[str]) -> "Forgotten":
        return Forgotten(salt=self.salt, hashes=sorted({*self.hashes, *map(self._hash, keys)}))

    def holds_any(self, keys: Iterable[str]) -> bool:
        return bool(self.hashes) and not self._hashes.isdisjoint(map(self._hash, keys))

    def is_named_in(self, text: str) -> bool:
        """Whether a short text, such as a file's name, holds a forgotten customer's identifier."""
        keys = (key for run in _runs_of_words(text) for key in _spellings(run))
        return self.holds_any(key for key in keys if len(key) >= _MIN_LENGTH_IN_FILE_NAME)

    @cached_property
    def _hashes(self) -> frozenset[str]:
        return frozenset(self.hashes)

    def _hash(self, key: str) -> str:
        return blake2b(key.encode(errors="replace"), key=self.salt.encode(), digest_size=8).hexdigest()


def without_forgotten(corpus: Corpus, forgotten: Forgotten, identifiers: Sequence[str]) -> tuple[Corpus, Forgotten]:
    """Leave out those who are forgotten already, and the customers with these identifiers, who join the list."""
    if not forgotten.hashes and not identifiers:
        return corpus, forgotten
    log = _Log(Spool(replace(dialogue, is_excerpt=True) for dialogue in chain(corpus.train, corpus.valid)))
    left_out = log.already_forgotten(forgotten)
    for identifier in identifiers:
        theirs = log.of_same_customers(log.identified_by(identifier))
        mentions = log.mentions_by_others(identifier, theirs)
        left_out |= theirs | mentions
        keys = {key for index in theirs for key in log.traces[index].keys}
        for index, traces in enumerate(log.traces):
            if index not in left_out:  # a key that a remaining customer has too must not forget them next time
                keys -= traces.keys
        forgotten = forgotten.including([*keys, *(log.traces[index].mention_key for index in mentions)])
    train = Spool(each for index, each in enumerate(corpus.train) if index not in left_out)
    valid = Spool(each for index, each in enumerate(corpus.valid, len(corpus.train)) if index not in left_out)
    return replace(corpus, train=train, valid=valid), forgotten


class _Traces(NamedTuple):
    """What a conversation shows of its customer. The sets hold spellings, in the form in which they are compared."""

    ids: set[str]  # that the export gives
    identities: set[str]  # e-mail addresses, phone numbers and full names, also from the text
    first_names: set[str]
    agents: set[str]
    values: set[str]  # e-mail addresses and numbers in the text, whoever they belong to
    full_names: list[str]  # as they are written
    digest: str  # of the whole conversation
    customer: str  # the same for conversations that any clue joins

    @classmethod
    def of(cls, scrubbed: ScrubbedDialogue) -> Self:
        original = scrubbed.dialogue.original or scrubbed.dialogue
        people = [*original.people, *((person.name, person.side) for person in scrubbed.people)]
        names = [name for name, side in people if side == USER]
        full_names = [name for name in names if len(_WORD.findall(name)) > 1]
        # A table's ids are known with their column and without it.
        bare_ids = [each.rpartition(" ")[2] for each in original.customer_ids if re.fullmatch(r"\w+ \d+", each)]
        content = ascii((original.customer_ids, [turn.text for turn in original.turns]))
        return cls(
            ids=_spellings(*original.customer_ids, *bare_ids),
            identities=_spellings(*clues_of(scrubbed).identities, *full_names),
            first_names=_spellings(*names),
            agents=_spellings(*(name for name, side in people if side == ASSISTANT)),
            values={
                canonical_value(hidden.value) for hidden in scrubbed.found if hidden.kind in (EMAIL, PHONE, NUMBER)
            },
            full_names=full_names,
            digest=blake2b(content.encode(), digest_size=16).hexdigest(),
            customer=scrubbed.dialogue.thread,
        )

    @property
    def keys(self) -> set[str]:
        """The keys by which the customer is known again. A first name is not one, since too many share it."""
        return {*self.ids, *self.identities, self.digest}

    @property
    def mention_key(self) -> str:
        """The key that leaves out this conversation alone, and not the rest of its customer's."""
        return f"mention {self.digest}"


class _Log:
    """Searches a log for a customer. Its methods take and give the indices of conversations."""

    def __init__(self, dialogues: Sequence[Dialogue]) -> None:
        self._dialogues = dialogues
        self.traces = [_Traces.of(scrubbed) for scrubbed in scrub_all(dialogues, KeepList())]
        self._exported_customers = Customers(dialogues).numbers  # by the export's ids and threads, without any clues

    def already_forgotten(self, forgotten: Forgotten) -> set[int]:
        """The conversations of forgotten customers, and those that mention one."""
        theirs = [index for index, traces in enumerate(self.traces) if forgotten.holds_any(traces.keys)]
        mentions = {index for index, traces in enumerate(self.traces) if forgotten.holds_any([traces.mention_key])}
        return self.of_same_customers(theirs) | mentions

    def identified_by(self, identifier: str) -> list[int]:
        """The conversations whose customer has the identifier, or else those that have it in their text."""
        keys = _spellings(identifier)
        matches = [
            index
            for index, traces in enumerate(self.traces)
            if keys & (traces.ids | traces.identities | traces.first_names)
        ]
        if not matches and any(keys & traces.agents for traces in self.traces):
            raise RejoinderError(f"--forget {identifier!r}: that is one of your own side, and not a customer.")
        matches = matches or self._mentioning(identifier)
        if not matches:
            raise RejoinderError(
                f"--forget {identifier!r}: no conversation has that id, e-mail address, phone number or name, so "
                "nothing was changed. Give it as the log has it. If you have taken the customer out of the log "
                "already, train with --overwrite in place of --forget."
            )
        count_by_ids = len({self._exported_customers[index] for index in matches if self.traces[index].ids})
        count_by_clues = self._customer_count(matches)
        is_address_or_number = any(keys & self.traces[index].values for index in matches)
        if (count_by_ids > 1 and not is_address_or_number) or count_by_clues >= CROWD:
            raise RejoinderError(
                f"--forget {identifier!r} fits {max(count_by_ids, count_by_clues):,} different "
                "customers, so nothing was changed. Give the id or e-mail address of each one that you mean. "
                "An id can have its column before it, as in customer_id=7."
            )
        return matches

    def of_same_customers(self, indices: Collection[int]) -> set[int]:
        """All the conversations of these ones' customers. A clue such as a postcode joins only those without an id."""
        # An address that somebody wrote in a conversation without an id may be their id in another.
        stated = {key for index in indices if not self.traces[index].ids for key in self.traces[index].identities}
        indices = [*indices, *(index for index, traces in enumerate(self.traces) if traces.ids & stated)]
        by_export = {self._exported_customers[index] for index in indices}
        by_clues = {self.traces[index].customer for index in indices}
        return {
            index
            for index, traces in enumerate(self.traces)
            if self._exported_customers[index] in by_export or (not traces.ids and traces.customer in by_clues)
        }

    def mentions_by_others(self, identifier: str, theirs: set[int]) -> set[int]:
        """Other people's conversations that speak of this customer, and could make their name a common one."""
        names = {name for index in theirs for name in self.traces[index].full_names}
        mentions = set[int]()
        for name in {identifier, *names}:
            others = set(self._mentioning(name)) - theirs
            if self._customer_count(others) < CROWD:
                mentions |= others
        return mentions

    def _mentioning(self, identifier: str) -> list[int]:
        key = canonical_value(identifier)
        text = _folded(identifier)
        if len(key) < _MIN_LENGTH_IN_CONVERSATION or text.isalpha():  # a single word may be anything
            return []
        literal = re.compile(rf"(?<![\w.@-]){re.escape(text)}(?![\w@]|[.-]\w)")
        return [
            index
            for index, dialogue in enumerate(self._dialogues)
            if key in self.traces[index].values or literal.search(_folded(whole_text(dialogue)))
        ]

    def _customer_count(self, indices: Iterable[int]) -> int:
        return len({self.traces[index].customer for index in indices})


def _spellings(*identifiers: str) -> set[str]:
    """The forms in which identifiers are compared.

    "Lee, Ann" and "ann lee" share one, and so does a phone number with and without its country.
    """
    spellings = set[str]()
    for identifier in identifiers:
        text = _folded(identifier)
        words = _WORD.findall(text)
        if address := _EMAIL_ADDRESS.search(text):  # also in "Name <address>"
            text = address[0]
        elif all(word.isalpha() for word in words):
            spellings.add("".join(sorted(words)))
        spellings.add(canonical_value(text))
    return spellings - {""}


def _runs_of_words(text: str) -> Iterator[str]:
    words = _WORD.findall(text)
    for start in range(len(words)):
        for length in range(1, _MAX_IDENTIFIER_WORDS + 1):
            yield " ".join(words[start : start + length])


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
