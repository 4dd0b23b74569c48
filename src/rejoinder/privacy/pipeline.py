"""Scrubbing a whole corpus: private values and names, then personal facts, then whatever too few customers share."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import TypeVar

from rejoinder.dialogues.corpus import Corpus
from rejoinder.dialogues.customers import Clues, Customers, essence
from rejoinder.dialogues.dialogue import ASSISTANT, USER, Dialogue
from rejoinder.dialogues.spool import Spool
from rejoinder.privacy.facts import Facts
from rejoinder.privacy.lexicon import Lexicon
from rejoinder.privacy.names import FIRST_NAMES, NameIndex, Person, also_words, name_parts, participants
from rejoinder.privacy.patterns import NUMBER_LABELS
from rejoinder.privacy.rules import whole_text
from rejoinder.privacy.scrubbing import Found, KeepList, Scrubbed, with_references
from rejoinder.text.placeholders import ADDRESS, CARD, DATE, EMAIL, LINK, NAME, NOUN, NUMBER, PHONE

_Item = TypeVar("_Item")
_SHORTEST_CLUE = 5  # characters. Shorter values coincide
_FAR_MORE = 10  # times as many conversations hold a word as have somebody of that name, if it is none
_OURS = re.compile(
    r"(?i)\b(?:us|our|we are|we['’]re|uns|unsere?|nous|notre|nuestr[oa]|nostr[oa]|noss[oa]|ons|onze)\b[^.!?]*$"
)
_YOURS = re.compile(r"(?i)\b(?:your|ihre?|deine?|votre|su|tu|suo|sua|seu|uw)(?: \S+){1,3} $")
_LABELLED = re.compile(rf"(?i)\b(?:{NUMBER_LABELS})\b")


def scrub_all(dialogues: Sequence[Dialogue], keep: KeepList, trusts_guesses: bool = False) -> Iterator[Scrubbed]:
    """Each conversation's `thread` becomes the number of its customer, so that they count once in all that follows.

    If it `trusts_guesses`, whatever was once taken for a name is hidden everywhere, as runs before format 5 did.
    """
    scrubbed = _held_like(dialogues, _without_values(dialogues, keep, trusts_guesses))
    clean = _held_like(dialogues, (each.dialogue for each in scrubbed))
    customers = Customers(clean, list(map(clues_of, scrubbed)))
    facts = Facts(clean, customers, keep)
    for each, number in zip(scrubbed, customers.numbers, strict=True):
        if facts.may_be_in(each.dialogue):
            each.hide(facts.spans, keep)
        each.dialogue = replace(each.dialogue, thread=str(number), customer_ids=())
        yield each


def _held_like(dialogues: Sequence[Dialogue], items: Iterable[_Item]) -> Sequence[_Item]:
    """Out of memory if the dialogues are."""
    return Spool(items) if isinstance(dialogues, Spool) else list(items)


def _without_values(dialogues: Sequence[Dialogue], keep: KeepList, trusts_guesses: bool) -> Iterator[Scrubbed]:
    """A participant's name is hidden in the other conversations too, unless it is mostly written as a plain word."""
    casts = []
    ours = set[str]()
    for dialogue in dialogues:
        casts.append(tuple(participants(with_references(dialogue))))
        ours.update(name for name, side in dialogue.people if side == ASSISTANT)
    team = {part.casefold() for name in ours for part in name_parts(name)}
    named = {part.casefold() for cast in casts for person in cast for part in person.name.split()}
    index = NameIndex(named | team)
    held = [index.held_by(dialogue) for dialogue in dialogues]
    everyday, mostly_plain = also_words(dialogues, held)
    if not trusts_guesses:
        mostly_plain |= _mistaken_for_names(dialogues, casts, held)
    for dialogue, cast, parts in zip(dialogues, casts, held, strict=True):
        others = {part: NAME if part in team else NOUN for part in parts if part in team or part not in mostly_plain}
        yield Scrubbed(dialogue, keep, cast, everyday, others)


def _mistaken_for_names(
    dialogues: Sequence[Dialogue], casts: Sequence[Sequence[Person]], held: Sequence[Collection[str]]
) -> set[str]:
    """Words that are all over the log, as in "Hi Acme," or "Hello Unfortunately", but were once taken for a name.

    One that was plainly given as a name must also be written in lower case, time and again.
    """
    bearers, certain = Counter[str](), set[str]()
    for cast in casts:
        bearers.update({part for person in cast for part in person.name.casefold().split()})
        certain.update(part for person in cast if person.certain for part in person.name.casefold().split())
    holders = Counter(chain.from_iterable(held))
    common = {part for part in bearers.keys() - FIRST_NAMES if holders[part] >= _FAR_MORE * (bearers[part] + 1)}
    in_lower_case = Counter[str]()
    for dialogue, parts in zip(dialogues, held, strict=True):
        if doubtful := common.intersection(certain, parts):
            in_lower_case.update(doubtful.intersection(whole_text(dialogue).split()))
    return {part for part in common if part not in certain or in_lower_case[part] >= _FAR_MORE}


def clues_of(scrubbed: Scrubbed) -> Clues:
    identities = set[str]()
    belongings = set[str]()
    doubtful = set[str]()
    names = [person.name.casefold().split() for person in scrubbed.people if person.side == USER]
    if fullest := max(names, key=len, default=None):
        if len(fullest) > 1:
            identities.add(essence(" ".join(fullest)))
        if not scrubbed.dialogue.customer_ids:  # which tell better than a first name
            (doubtful if fullest[0] in FIRST_NAMES else belongings).add(fullest[0])
    for found in scrubbed.found:
        if not _is_a_clue(found) or len(value := essence(found.value)) < _SHORTEST_CLUE:
            continue
        # Many share a birthday, so it must not join customers whom ids tell apart.
        if not _is_the_customers(found) or (found.kind == DATE and scrubbed.dialogue.customer_ids):
            doubtful.add(value)
        elif found.kind in (EMAIL, PHONE):
            identities.add(value)
        else:
            belongings.add(value)
    return Clues(tuple(identities), tuple(belongings), tuple(doubtful - identities - belongings))


def _is_a_clue(found: Found) -> bool:
    """Not what the team calls its own, nor a name, unless it is a handle."""
    if found.side == ASSISTANT and _OURS.search(found.before[-40:]):
        return False
    return found.kind in (EMAIL, PHONE, ADDRESS, CARD, NUMBER, LINK, DATE) or (
        found.kind == NAME and found.value[0] == "@"
    )


def _is_the_customers(found: Found) -> bool:
    """What the team gives may be its own, and a code without a label may be a product's."""
    near = found.before[-40:]
    if found.side == ASSISTANT:
        return found.kind == DATE or (found.kind != LINK and bool(_YOURS.search(near)))
    return bool(_LABELLED.search(near)) if found.kind in (NUMBER, LINK) else not _YOURS.search(near)


def hide_rare(scrubbed: Scrubbed, lexicon: Lexicon, keep: KeepList) -> Dialogue:
    rare = lexicon.unknown(whole_text(scrubbed.dialogue))
    scrubbed.hide(lambda turn: lexicon.rare_nouns(turn.text) + lexicon.rare_units(turn.text, rare), keep)
    return scrubbed.dialogue


def scrub_corpus(
    corpus: Corpus, keep: KeepList, trusts_guesses: bool = False, known: Lexicon | None = None
) -> tuple[Corpus, Lexicon]:
    """What an earlier corpus made `known` is not rare."""
    scrubbed = Spool(scrub_all(Spool(chain(corpus.train, corpus.valid)), keep, trusts_guesses))
    count = len(corpus.train)
    lexicon = Lexicon.compile(Spool(each.dialogue for each in islice(scrubbed, count))).including(known or Lexicon())
    dialogues = (hide_rare(each, lexicon, keep) for each in scrubbed)
    return replace(corpus, train=Spool(islice(dialogues, count)), valid=Spool(dialogues)), lexicon
