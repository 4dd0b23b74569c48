"""Scrubbing a whole corpus: private values, then other conversations' names, then whatever is rare."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

from rejoinder.corpus.dialogue import ASSISTANT, Dialogue
from rejoinder.corpus.loading import Corpus
from rejoinder.corpus.privacy.lexicon import UNIT, Lexicon
from rejoinder.corpus.privacy.people import Names, everyday_words, name_parts
from rejoinder.corpus.privacy.placeholders import NOUN
from rejoinder.corpus.privacy.scrubbing import KeepList, Scrubbed
from rejoinder.corpus.spool import Spool


def scrub_all(dialogues: Sequence[Dialogue], keep: KeepList) -> Iterator[Scrubbed]:
    """A participant's name is hidden in the other conversations too, unless it is mostly written as a plain word."""
    ours = {name for dialogue in dialogues for name, side in dialogue.people if side == ASSISTANT}
    team, everyday = {part.casefold() for name in ours for part in name_parts(name)}, everyday_words(dialogues)
    scrubbed = Spool(Scrubbed(dialogue, keep, team, everyday) for dialogue in dialogues)
    named = {part.casefold() for each in scrubbed for name, _ in each.people for part in name.split()}
    spellings = Counter(word for d in dialogues if named for turn in d.turns for word in UNIT.findall(turn.text))
    names = Names({name for name in named if spellings[name] <= spellings[name.title()]}, (), everyday)
    for each in scrubbed:
        if names.parts:
            each.hide(lambda text, _: [span._replace(kind=NOUN) for span in names.spans(text)], keep)
        yield each


def hide_rare(scrubbed: Scrubbed, lexicon: Lexicon, keep: KeepList) -> Dialogue:
    scrubbed.hide(lexicon.rare_values, keep)
    scrubbed.hide(lexicon.rare_words, keep)
    return scrubbed.dialogue


def scrub_corpus(corpus: Corpus, keep: KeepList) -> tuple[Corpus, Lexicon]:
    scrubbed, count = Spool(scrub_all(Spool(chain(corpus.train, corpus.valid)), keep)), len(corpus.train)
    lexicon = Lexicon.compile(Spool(each.dialogue for each in islice(scrubbed, count)))
    dialogues = (hide_rare(each, lexicon, keep) for each in scrubbed)
    return replace(corpus, train=Spool(islice(dialogues, count)), valid=Spool(dialogues)), lexicon
