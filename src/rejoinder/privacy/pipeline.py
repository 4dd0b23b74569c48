"""Scrubbing a whole corpus: private values and names, then personal facts, then whatever too few customers share."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import TypeVar

from rejoinder.dialogues.corpus import Corpus
from rejoinder.dialogues.customers import Clues, Customers, canonical_value
from rejoinder.dialogues.dialogue import ASSISTANT, USER, Dialogue
from rejoinder.dialogues.spool import Spool
from rejoinder.privacy.facts import FactFinder
from rejoinder.privacy.lexicon import Lexicon, unknown_spans
from rejoinder.privacy.names import FIRST_NAMES, NameIndex, Person, name_parts, participants, usage_as_words
from rejoinder.privacy.patterns import NUMBER_LABELS
from rejoinder.privacy.rules import whole_text
from rejoinder.privacy.scrubbing import HiddenValue, KeepList, ScrubbedDialogue, with_references
from rejoinder.text.placeholders import ADDRESS, CARD, DATE, EMAIL, LINK, NAME, NOUN, NUMBER, PHONE

_Item = TypeVar("_Item")
_MIN_CLUE_LENGTH = 5  # shorter values coincide
_LEAD_LENGTH = 40  # characters before a value that may say whose it is
_FAR_MORE = 10  # a word is no name if this many times as many conversations hold it as have somebody of that name
_OURS = re.compile(
    r"(?i)\b(?:us|our|we are|we['’]re|uns|unsere?|nous|notre|nuestr[oa]|nostr[oa]|noss[oa]|ons|onze)\b[^.!?]*$"
)
_YOURS = re.compile(r"(?i)\b(?:your|ihre?|deine?|votre|su|tu|suo|sua|seu|uw)(?: \S+){1,3} $")
_LABELLED = re.compile(rf"(?i)\b(?:{NUMBER_LABELS})\b")


def scrub_corpus(
    corpus: Corpus, keep: KeepList, hides_guessed_names: bool = False, known: Lexicon | None = None
) -> tuple[Corpus, Lexicon]:
    """The scrubbed corpus, and the lexicon of its training part. What an earlier corpus made `known` is not rare."""
    scrubbed = Spool(scrub_all(Spool(chain(corpus.train, corpus.valid)), keep, hides_guessed_names))
    train_count = len(corpus.train)
    lexicon = Lexicon.compile(Spool(each.dialogue for each in islice(scrubbed, train_count)))
    lexicon = lexicon.including(known or Lexicon())
    dialogues = (hide_rare(each, lexicon, keep) for each in scrubbed)
    train = Spool(islice(dialogues, train_count))
    valid = Spool(dialogues)  # those that are left
    return replace(corpus, train=train, valid=valid), lexicon


def scrub_all(
    dialogues: Sequence[Dialogue], keep: KeepList, hides_guessed_names: bool = False
) -> Iterator[ScrubbedDialogue]:
    """Hide the private values, names and personal facts of all the conversations.

    Each one's `thread` becomes the number of its customer, so that a customer counts once in all that follows.
    With `hides_guessed_names`, whatever was once taken for a name is hidden everywhere, as in runs before format 5.
    """
    scrubbed = _stored_like(dialogues, _hide_values_and_names(dialogues, keep, hides_guessed_names))
    clean = _stored_like(dialogues, (each.dialogue for each in scrubbed))
    customers = Customers(clean, [clues_of(each) for each in scrubbed])
    facts = FactFinder(clean, customers, keep)
    for each, number in zip(scrubbed, customers.numbers, strict=True):
        if facts.may_be_in(each.dialogue):
            each.hide(facts.spans, keep)
        each.dialogue = replace(each.dialogue, thread=str(number), customer_ids=())
        yield each


def hide_rare(scrubbed: ScrubbedDialogue, lexicon: Lexicon, keep: KeepList) -> Dialogue:
    """Also hide the nouns, words and figures that the lexicon lacks, and return the dialogue."""
    unknown = lexicon.unknown(whole_text(scrubbed.dialogue))
    scrubbed.hide(lambda turn: lexicon.rare_nouns(turn.text) + unknown_spans(turn.text, unknown), keep)
    return scrubbed.dialogue


def _stored_like(dialogues: Sequence[Dialogue], items: Iterable[_Item]) -> Sequence[_Item]:
    """Keep the items on disk if the dialogues are there, and otherwise in memory."""
    return Spool(items) if isinstance(dialogues, Spool) else list(items)


def _hide_values_and_names(
    dialogues: Sequence[Dialogue], keep: KeepList, hides_guessed_names: bool
) -> Iterator[ScrubbedDialogue]:
    """A participant's name is hidden in the other conversations too, unless it is mostly written as a plain word."""
    people_by_dialogue = []
    agent_names = set[str]()
    for dialogue in dialogues:
        people_by_dialogue.append(tuple(participants(with_references(dialogue))))
        agent_names.update(name for name, side in dialogue.people if side == ASSISTANT)
    agent_parts = {part.casefold() for name in agent_names for part in name_parts(name)}
    all_parts = {part.casefold() for people in people_by_dialogue for person in people for part in person.name.split()}
    index = NameIndex(all_parts | agent_parts)
    parts_by_dialogue = [index.parts_in(dialogue) for dialogue in dialogues]

    everyday, plain_words = usage_as_words(dialogues, parts_by_dialogue)
    if not hides_guessed_names:
        plain_words |= _mistaken_for_names(dialogues, people_by_dialogue, parts_by_dialogue)

    for dialogue, people, parts in zip(dialogues, people_by_dialogue, parts_by_dialogue, strict=True):
        other_names = {}
        for part in parts:
            if part in agent_parts:
                other_names[part] = NAME
            elif part not in plain_words:
                other_names[part] = NOUN
        yield ScrubbedDialogue(dialogue, keep, people, everyday, other_names)


def _mistaken_for_names(
    dialogues: Sequence[Dialogue],
    people_by_dialogue: Sequence[Sequence[Person]],
    parts_by_dialogue: Sequence[Collection[str]],
) -> set[str]:
    """Words that are all over the log, but were once taken for a name, as in "Hi Acme," or "Hello Unfortunately".

    One that was plainly given as a name must also be written in lower case, time and again.
    """
    as_a_name = Counter[str]()
    certain = set[str]()
    for people in people_by_dialogue:
        as_a_name.update({part for person in people for part in person.name.casefold().split()})
        certain.update(part for person in people if person.certain for part in person.name.casefold().split())
    anywhere = Counter(chain.from_iterable(parts_by_dialogue))
    common = {part for part in as_a_name.keys() - FIRST_NAMES if anywhere[part] >= _FAR_MORE * (as_a_name[part] + 1)}
    in_lower_case = Counter[str]()
    for dialogue, parts in zip(dialogues, parts_by_dialogue, strict=True):
        doubtful = common.intersection(certain, parts)
        if doubtful:
            in_lower_case.update(doubtful.intersection(whole_text(dialogue).split()))
    return {part for part in common if part not in certain or in_lower_case[part] >= _FAR_MORE}


def clues_of(scrubbed: ScrubbedDialogue) -> Clues:
    """What a conversation's hidden values tell of who its customer is."""
    identities = set[str]()
    belongings = set[str]()
    doubtful = set[str]()
    has_id = bool(scrubbed.dialogue.customer_ids)

    names = [person.name.casefold().split() for person in scrubbed.people if person.side == USER]
    fullest = max(names, key=len, default=[])
    if len(fullest) > 1:
        identities.add(canonical_value(" ".join(fullest)))
    if fullest and not has_id:  # an id tells customers apart better than a first name
        if fullest[0] in FIRST_NAMES:
            doubtful.add(fullest[0])
        else:
            belongings.add(fullest[0])

    for hidden in filter(_is_a_clue, scrubbed.found):
        value = canonical_value(hidden.value)
        if len(value) < _MIN_CLUE_LENGTH:
            continue
        # Many share a birthday, so it must not join customers whom ids tell apart.
        if not _is_the_customers(hidden) or (hidden.kind == DATE and has_id):
            doubtful.add(value)
        elif hidden.kind in (EMAIL, PHONE):
            identities.add(value)
        else:
            belongings.add(value)
    return Clues(tuple(identities), tuple(belongings), tuple(doubtful - identities - belongings))


def _is_a_clue(hidden: HiddenValue) -> bool:
    """What the team calls its own is no clue, and a name is one only if it is a handle."""
    if hidden.side == ASSISTANT and _OURS.search(hidden.before[-_LEAD_LENGTH:]):
        return False
    if hidden.kind == NAME:
        return hidden.value.startswith("@")
    return hidden.kind in (EMAIL, PHONE, ADDRESS, CARD, NUMBER, LINK, DATE)


def _is_the_customers(hidden: HiddenValue) -> bool:
    """What the team gives may be its own, and a code without a label may be a product's."""
    lead = hidden.before[-_LEAD_LENGTH:]
    if hidden.side == ASSISTANT:
        return hidden.kind == DATE or (hidden.kind != LINK and bool(_YOURS.search(lead)))
    if hidden.kind in (NUMBER, LINK):
        return bool(_LABELLED.search(lead))
    return not _YOURS.search(lead)
