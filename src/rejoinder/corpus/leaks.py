"""Test conversations that are light edits of training ones."""

from collections.abc import Sequence

from rejoinder.corpus.dialogue import Dialogue
from rejoinder.corpus.splitting import minhashes, near_copies
from rejoinder.corpus.words import ngrams, words

_LEAK_WORDS, _LEAKED_SHARE = 6, 0.1
_COPIED_SHARE = 0.5


def without_leaks(test: Sequence[Dialogue], train: Sequence[Dialogue]) -> list[Dialogue]:
    """The test conversations that share at most a tenth of their six-word phrases with the training ones."""
    own = [_long_phrases(dialogue) for dialogue in test]
    wanted = set[str]().union(*own)
    leaked = {phrase for dialogue in train for phrase in _long_phrases(dialogue) & wanted}
    return [d for d, phrases in zip(test, own, strict=True) if len(phrases & leaked) <= _LEAKED_SHARE * len(phrases)]


def without_near_copies(test: Sequence[Dialogue], train: Sequence[Dialogue]) -> list[Dialogue]:
    """For a log whose replies recur: the test conversations that no one training conversation is half the same as."""
    groups = near_copies(minhashes([*test, *train]), _COPIED_SHARE)
    copied = {index for group in groups if max(group) >= len(test) for index in group}
    return [dialogue for index, dialogue in enumerate(test) if index not in copied]


def _long_phrases(dialogue: Dialogue) -> set[str]:
    run = words(" ".join(turn.text for turn in dialogue.turns))
    return set(ngrams(run, _LEAK_WORDS) or [" ".join(run)])
