"""Conversations as short vectors, so that those which call for the same reply lie close together."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Self
from zlib import crc32

import numpy as np

from rejoinder.dialogues.dialogue import Turn
from rejoinder.text.caching import cached_by_text
from rejoinder.text.sentences import Boundaries
from rejoinder.text.words import phrases

RECENT_TURNS = 24  # older turns are ignored
_MAX_CHARACTERS = 1500  # that are read of a turn
_HASH_BITS = 32  # a feature is a hash, with the number of its view in the bits above

# A conversation is seen in several views, each with features of its own.
_VIEW_WEIGHTS = np.array(
    [
        1,  # their last turn
        0.6,  # our last turn
        0.4,  # its last sentence
        0.2,  # their turn before the last
        0.2,  # our turn before the last
        0.5,  # all our turns
        0.3,  # all their turns, by single words
        0.3,  # how many turns we have had
        0.15,  # the length and form of the very last turn
    ]
)


class Stage(IntEnum):
    """Where a conversation stands. A reply is only ever suggested by those that were sent at the same stage."""

    OPENING = 0  # the other side has written once
    LATER = 1
    FOLLOW_UP = 2  # our side wrote last


def stage_of(turns: Sequence[Turn], side: str) -> Stage:
    if turns[-1].speaker == side:
        return Stage.FOLLOW_UP
    if any(turn.speaker != side for turn in turns[-3:-1]):
        return Stage.LATER
    return Stage.OPENING


def features(turns: Sequence[Turn], side: str) -> np.ndarray:
    """The hashed words and pairs of words of each view of a conversation that `side` is to answer, sorted."""
    ours = [turn.text for turn in turns[-RECENT_TURNS:] if turn.speaker == side]
    theirs = [turn.text for turn in turns[-RECENT_TURNS:] if turn.speaker != side]
    last_sentence = Boundaries().sentences(ours[-1][-_MAX_CHARACTERS:])[-1:] if ours else []
    depth = len(ours)
    log_length = math.log2(len(turns[-1].text) / 5 + 1)
    # Each figure gets several overlapping bins, so that near values share some.
    depth_bins = [min(depth, 8), min(depth, 1), min((depth + 1) // 2, 5), min(depth // 3, 3)]
    form_bins = [int(log_length), int(log_length + 0.5), "?" in turns[-1].text]
    views = [  # in the order of their weights
        [_hashed_terms(text) for text in theirs[-1:]],
        [_hashed_terms(text) for text in ours[-1:]],
        [_hashed_terms(text) for text in last_sentence],
        [_hashed_terms(text) for text in theirs[-2:-1]],
        [_hashed_terms(text) for text in ours[-2:-1]],
        [_hashed_terms(text) for text in ours],
        [_hashed_words(text) for text in theirs],
        [_hashed_bins(depth_bins)],
        [_hashed_bins(form_bins)],
    ]
    parts = []
    for number, view in enumerate(views):
        for hashes in view or [_hashed([""])]:  # an empty view is a feature too
            parts.append(hashes + (number << _HASH_BITS))
    return np.unique(np.concatenate(parts))


def _hashed(terms: Iterable[str]) -> np.ndarray:
    return np.array([crc32(term.encode(errors="replace")) for term in terms], np.int64)


def _hashed_bins(bins: Sequence[int]) -> np.ndarray:
    return _hashed([f"{index} {value}" for index, value in enumerate(bins)])


@cached_by_text
def _hashed_words(text: str) -> np.ndarray:
    return _hashed(phrases(text[:_MAX_CHARACTERS])[0])


@cached_by_text
def _hashed_terms(text: str) -> np.ndarray:
    """The hashes of the text's words and pairs of words."""
    return np.concatenate([_hashed_words(text), _hashed(phrases(text[:_MAX_CHARACTERS])[1])])


@dataclass(frozen=True, eq=False)
class Terms:
    """The features that enough customers' conversations have."""

    known: np.ndarray  # sorted
    rarities: np.ndarray  # the inverse document frequency of each

    @classmethod
    def from_counts(cls, known: np.ndarray, counts: np.ndarray, context_count: int) -> Self:
        """`counts` gives the number of contexts that have each term."""
        return cls(known, (1 + np.log(context_count / counts)).astype(np.float32))

    def tf_idf(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The indices of the known terms among a context's features, and their TF-IDF, normalised within each view."""
        indices = self.known.searchsorted(features)
        in_range = indices < len(self.known)
        indices = indices[in_range]
        indices = indices[self.known[indices] == features[in_range]]
        views = self.known[indices] >> _HASH_BITS
        values = self.rarities[indices]
        squared_norms = np.bincount(views, values**2, len(_VIEW_WEIGHTS))
        scales = np.sqrt(_VIEW_WEIGHTS[views] / _VIEW_WEIGHTS.sum() / squared_norms[views])
        return indices, (values * scales).astype(np.float32)


def as_vectors(projected: np.ndarray) -> np.ndarray:
    """Normalise both halves of each projected context, so that a dot product is the mean of two cosines.

    The first half tells what a conversation says, and the second what reply it predicts.
    """
    halves = projected.reshape(*projected.shape[:-1], 2, projected.shape[-1] // 2)
    lengths = np.sqrt(2 * (halves**2).sum(-1, keepdims=True))
    return (halves / np.maximum(lengths, 1e-9)).reshape(projected.shape)
