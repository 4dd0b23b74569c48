"""Conversations as short vectors, so that those which call for the same reply lie close together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Self
from zlib import crc32

import numpy as np

from rejoinder.dialogues.dialogue import Turn
from rejoinder.text.caching import cached_by_text
from rejoinder.text.sentences import Boundaries
from rejoinder.text.words import phrases

_CHARACTERS = 1500  # the most of a turn that is looked at
RECENT_TURNS = 24  # that are looked at
# Of each view: their last turn; our last, and its last sentence; their turn before, and ours; all our turns; all
# theirs; the depth; and the length and form of the very last turn.
_VIEW_WEIGHTS = np.array([1, 0.6, 0.4, 0.2, 0.2, 0.5, 0.3, 0.3, 0.15])
_HASH_BITS = 32


class Stage(IntEnum):
    """Where a conversation stands. A reply is only ever suggested by those that were sent at the same stage."""

    OPENING = 0  # the other side has written once
    LATER = 1
    FOLLOW_UP = 2  # our side wrote last


def stage_of(turns: Sequence[Turn], side: str) -> Stage:
    if turns[-1].speaker == side:
        return Stage.FOLLOW_UP
    return Stage.LATER if any(turn.speaker != side for turn in turns[-3:-1]) else Stage.OPENING


def features(turns: Sequence[Turn], side: str) -> np.ndarray:
    """The hashed words and pairs of words of each view of a conversation that `side` is to answer, sorted."""
    ours = [turn.text for turn in turns[-RECENT_TURNS:] if turn.speaker == side]
    theirs = [turn.text for turn in turns[-RECENT_TURNS:] if turn.speaker != side]
    last_sentence = Boundaries().sentences(ours[-1][-_CHARACTERS:])[-1:] if ours else []
    depth, last = len(ours), turns[-1].text
    length = math.log2(len(last) / 5 + 1)
    # Several overlapping bins for each figure, so that near values share some.
    depths = [min(depth, 8), min(depth, 1), min((depth + 1) // 2, 5), min(depth // 3, 3)]
    forms = [int(length), int(length + 0.5), "?" in last]
    views = [
        *(
            list(map(_terms, texts))
            for texts in (theirs[-1:], ours[-1:], last_sentence, theirs[-2:-1], ours[-2:-1], ours)
        ),
        list(map(_words, theirs)),
        *([_hashed([f"{place} {value}" for place, value in enumerate(bins)])] for bins in (depths, forms)),
    ]
    parts = [hashes + (number << _HASH_BITS) for number, view in enumerate(views) for hashes in view or [_hashed([""])]]
    return np.unique(np.concatenate(parts))


def _hashed(terms: Sequence[str] | frozenset[str]) -> np.ndarray:
    return np.array([crc32(term.encode(errors="replace")) for term in terms], np.int64)


@cached_by_text
def _words(text: str) -> np.ndarray:
    return _hashed(phrases(text[:_CHARACTERS])[0])


@cached_by_text
def _terms(text: str) -> np.ndarray:
    return np.concatenate([_words(text), _hashed(phrases(text[:_CHARACTERS])[1])])


@dataclass(frozen=True, eq=False)
class Terms:
    """The features that enough customers' conversations have."""

    known: np.ndarray  # sorted
    rarities: np.ndarray

    @classmethod
    def used(cls, known: np.ndarray, uses: np.ndarray, contexts: int) -> Self:
        """From how many of so many contexts have each."""
        return cls(known, (1 + np.log(contexts / uses)).astype(np.float32))

    def weighted(self, found: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The places of the known ones among some features, and their TF-IDF within each view."""
        places = self.known.searchsorted(found)
        is_known = places < len(self.known)
        is_known[is_known] = self.known[places[is_known]] == found[is_known]
        places = places[is_known]
        views, values = self.known[places] >> _HASH_BITS, self.rarities[places]
        squares = np.bincount(views, values**2, len(_VIEW_WEIGHTS))
        return places, (values * np.sqrt(_VIEW_WEIGHTS[views] / _VIEW_WEIGHTS.sum() / squares[views])).astype(
            np.float32
        )


def as_vectors(projected: np.ndarray) -> np.ndarray:
    """Each half gets the same length, so that a product is the mean of two cosines.

    The first half tells what a conversation says, and the second what reply it predicts.
    """
    halves = projected.reshape(*projected.shape[:-1], 2, projected.shape[-1] // 2)
    lengths = np.sqrt(2 * (halves**2).sum(-1, keepdims=True))
    return (halves / np.maximum(lengths, 1e-9)).reshape(projected.shape)
