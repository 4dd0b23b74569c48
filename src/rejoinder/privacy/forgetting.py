"""Finding the conversations of a customer who asks to be forgotten, and knowing them again in any later log."""

import re
import secrets
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from hashlib import blake2b
from itertools import chain
from typing import NamedTuple

from pydantic import BaseModel, Field

from rejoinder.dialogues.corpus import Corpus
from rejoinder.dialogues.customers import CROWD, Customers, essence
from rejoinder.dialogues.dialogue import ASSISTANT, USER, Dialogue
from rejoinder.dialogues.spool import Spool
from rejoinder.errors import RejoinderError
from rejoinder.privacy.pipeline import clues_of, scrub_all
from rejoinder.privacy.rules import whole_text
from rejoinder.privacy.scrubbing import KeepList, Scrubbed
from rejoinder.text.placeholders import EMAIL, NUMBER, PHONE

_WORD = re.compile(r"[^\W_]+")
_ADDRESS = re.compile(r"[\w.+-]{1,64}@[\w.-]+")
_LONGEST_IDENTIFIER = 8  # words
_SHORTEST_MENTION, _SHORTEST_PART = 5, 4  # characters, in a conversation and in a name. Shorter values coincide


class Forgotten(BaseModel):
    """Salted hashes of what tells forgotten customers: their identifiers, and whole conversations."""

    salt: str = Field(default_factory=lambda: secrets.token_hex(16), max_length=32, pattern="^[0-9a-f]*$")
    hashes: list[str] = []

    def including(self, keys: Iterable[str]) -> "Forgotten":
        return Forgotten(salt=self.salt, hashes=sorted({*self.hashes, *map(self._hash, keys)}))

    def holds_any(self, keys: Iterable[str]) -> bool:
        return bool(self.hashes) and not self._hashes.isdisjoint(map(self._hash, keys))

    def is_named_in(self, text: str) -> bool:
        """For a short text, such as a file's name."""
        words = _WORD.findall(text)
        runs = (words[start : start + size + 1] for start in range(len(words)) for size in range(_LONGEST_IDENTIFIER))
        return self.holds_any(key for run in runs for key in _spellings(" ".join(run)) if len(key) >= _SHORTEST_PART)

    @cached_property
    def _hashes(self) -> frozenset[str]:
        return frozenset(self.hashes)

    def _hash(self, key: str) -> str:
        return blake2b(key.encode(errors="replace"), key=self.salt.encode(), digest_size=8).hexdigest()


def without_forgotten(corpus: Corpus, forgotten: Forgotten, identifiers: Sequence[str]) -> tuple[Corpus, Forgotten]:
    """Leave out those who are forgotten already, and the customers with these identifiers, who join the list."""
    if not forgotten.hashes and not identifiers:
        return corpus, forgotten
    log = _Log(Spool(replace(each, is_excerpt=True) for each in chain(corpus.train, corpus.valid)))
    left_out = log.of_same_customers([i for i, each in enumerate(log.traces) if forgotten.holds_any(each.keys)])
    left_out.update(i for i, each in enumerate(log.traces) if forgotten.holds_any([each.as_mention]))
    for identifier in identifiers:
        theirs = log.of_same_customers(log.called(identifier))
        mentions = log.naming(identifier, theirs)
        left_out |= theirs | mentions
        keys = {key for index in theirs for key in log.traces[index].keys}
        keys.difference_update(*(each.keys for index, each in enumerate(log.traces) if index not in left_out))
        forgotten = forgotten.including([*keys, *(log.traces[index].as_mention for index in mentions)])
    train = Spool(each for index, each in enumerate(corpus.train) if index not in left_out)
    valid = Spool(each for index, each in enumerate(corpus.valid, len(corpus.train)) if index not in left_out)
    return replace(corpus, train=train, valid=valid), forgotten


class _Traces(NamedTuple):
    """What a conversation shows of its customer. All but `names` are spellings as they are compared."""

    ids: set[str]  # that the export gives
    identities: set[str]  # e-mail addresses, phone numbers and full names, also from the text
    first_names: set[str]
    agents: set[str]
    values: set[str]  # addresses and numbers in the text, whoever they belong to
    names: list[str]  # full ones, as they are written
    digest: str  # of the whole conversation
    customer: str  # the same for conversations that any clue joins

    @classmethod
    def of(cls, scrubbed: Scrubbed) -> "_Traces":
        written = scrubbed.dialogue.original or scrubbed.dialogue
        people = [*written.people, *((person.name, person.side) for person in scrubbed.people)]
        names = [name for name, side in people if side == USER]
        full_names = [name for name in names if len(_WORD.findall(name)) > 1]
        # A table's ids are known with their column and without it.
        bare_ids = [each.rpartition(" ")[2] for each in written.customer_ids if re.fullmatch(r"\w+ \d+", each)]
        content = ascii((written.customer_ids, [turn.text for turn in written.turns]))
        return cls(
            ids=_spellings(*written.customer_ids, *bare_ids),
            identities=_spellings(*clues_of(scrubbed).identities, *full_names),
            first_names=_spellings(*names),
            agents=_spellings(*(name for name, side in people if side == ASSISTANT)),
            values={essence(found.value) for found in scrubbed.found if found.kind in (EMAIL, PHONE, NUMBER)},
            names=full_names,
            digest=blake2b(content.encode(), digest_size=16).hexdigest(),
            customer=scrubbed.dialogue.thread,
        )

    @property
    def keys(self) -> set[str]:
        """Those by which the customer is known again. Too many share a first name."""
        return {*self.ids, *self.identities, self.digest}

    @property
    def as_mention(self) -> str:
        return f"mention {self.digest}"


def _spellings(*identifiers: str) -> set[str]:
    """Some are the same for "Lee, Ann" and "ann lee", or for a phone number with and without its country."""
    found = set[str]()
    for identifier in identifiers:
        text = _folded(identifier)
        if address := _ADDRESS.search(text):  # also in "Name <address>"
            text = address[0]
        elif all(word.isalpha() for word in _WORD.findall(text)):
            found.add("".join(sorted(_WORD.findall(text))))
        found.add(essence(text))
    return found - {""}


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


class _Log:
    """Conversations are known by their places in it."""

    def __init__(self, dialogues: Sequence[Dialogue]) -> None:
        self._dialogues = dialogues
        self.traces = list(map(_Traces.of, scrub_all(dialogues, KeepList())))
        self._exported = Customers(dialogues).numbers  # as far as the export itself tells customers

    def called(self, identifier: str) -> list[int]:
        """The conversations whose customer has it, or else those that have it in their text."""
        keys = _spellings(identifier)
        found = [i for i, each in enumerate(self.traces) if keys & (each.ids | each.identities | each.first_names)]
        if not found and any(keys & each.agents for each in self.traces):
            raise RejoinderError(f"--forget {identifier!r}: that is one of your own side, and not a customer.")
        found = found or self._mentioning(identifier)
        if not found:
            raise RejoinderError(
                f"--forget {identifier!r}: no conversation has that id, e-mail address, phone number or name, so "
                "nothing was changed. Give it as the log has it. If you have taken the customer out of the log "
                "already, train with --overwrite in place of --forget."
            )
        with_ids = {self._exported[index] for index in found if self.traces[index].ids}
        is_an_address = any(keys & self.traces[index].values for index in found)
        if (len(with_ids) > 1 and not is_an_address) or self._customer_count(found) >= CROWD:
            raise RejoinderError(
                f"--forget {identifier!r} fits {max(len(with_ids), self._customer_count(found)):,} different "
                "customers, so nothing was changed. Give the id or e-mail address of each one that you mean. "
                "An id can have its column before it, as in customer_id=7."
            )
        return found

    def of_same_customers(self, found: Collection[int]) -> set[int]:
        """A clue such as a postcode joins only conversations that have no id of their own."""
        written = {key for index in found if not self.traces[index].ids for key in self.traces[index].identities}
        found = [*found, *(index for index, each in enumerate(self.traces) if each.ids & written)]
        exported = {self._exported[index] for index in found}
        joined = {self.traces[index].customer for index in found}
        return {
            index
            for index, each in enumerate(self.traces)
            if self._exported[index] in exported or (not each.ids and each.customer in joined)
        }

    def naming(self, identifier: str, theirs: set[int]) -> set[int]:
        """Other people's conversations that speak of this customer, and could make their name a common one."""
        names = {name for index in theirs for name in self.traces[index].names}
        found = (set(self._mentioning(each)) - theirs for each in {identifier, *names})
        return {index for each in found if self._customer_count(each) < CROWD for index in each}

    def _mentioning(self, identifier: str) -> list[int]:
        key, text = essence(identifier), _folded(identifier)
        if len(key) < _SHORTEST_MENTION or text.isalpha():  # a single word may be anything
            return []
        literal = re.compile(rf"(?<![\w.@-]){re.escape(text)}(?![\w@]|[.-]\w)")
        return [
            index
            for index, dialogue in enumerate(self._dialogues)
            if key in self.traces[index].values or literal.search(_folded(whole_text(dialogue)))
        ]

    def _customer_count(self, found: Iterable[int]) -> int:
        return len({self.traces[index].customer for index in found})
