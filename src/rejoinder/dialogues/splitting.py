"""Holding conversations out for validation without leaking their near copies."""

import random
import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from zlib import crc32

import numpy as np

from rejoinder.dialogues.dialogue import Dialogue, reply_texts
from rejoinder.dialogues.groups import DisjointSets
from rejoinder.dialogues.spool import Spool
from rejoinder.errors import RejoinderError
from rejoinder.text.words import ngrams, words

_HELD_OUT_SHARE = 0.1
_MAX_HELD_OUT = 300
_PHRASE_WORDS = 3
_HASHES = 96
_HASHES_PER_BAND = 3
# Shares of common phrases that make two conversations copies. A templated log needs the stricter ones to split at all.
_COPY_THRESHOLDS = (0.5, 0.8, 1.0)
_MIN_TOPIC_USES = 3  # A reply that is in so many conversations is a topic.
_MIN_KEPT_SHARE = 0.25  # the share of a topic's conversations that training keeps
_NAME_OR_FIGURE = re.compile(r" (?:[A-Z]\S*|[^\s\d@]*[\d@]\S*)")


def split(dialogues: Sequence[Dialogue], seed: int) -> tuple[Sequence[Dialogue], Sequence[Dialogue]]:
    """Training and validation conversations, with each group of near copies wholly on one side.

    A reply that recurs stays in training, even if all its conversations are near copies.
    """
    if len(dialogues) < 2:
        raise RejoinderError("Training needs at least two conversations with a reply to learn, or a --valid file.")
    held_out = _choose_held_out(dialogues, seed)
    train = Spool(dialogue for index, dialogue in enumerate(dialogues) if index not in held_out)
    valid = [dialogues[index] for index in sorted(held_out)]
    return train, valid


def _choose_held_out(dialogues: Sequence[Dialogue], seed: int) -> set[int]:
    """Try ever stricter definitions of a copy until half the target can be held out. The last resort is random."""
    target = min(max(1, round(_HELD_OUT_SHARE * len(dialogues))), _MAX_HELD_OUT)
    limit = min(2 * target, len(dialogues) // 2)
    signatures = minhashes(dialogues)
    replies = [_reply_keys(dialogue) for dialogue in dialogues]
    for threshold in _COPY_THRESHOLDS:
        groups = near_copies(signatures, threshold)
        random.Random(seed).shuffle(groups)
        # The second try is for a log that just holds everything three times.
        for min_topic_uses in (_MIN_TOPIC_USES, _MIN_TOPIC_USES + 1):
            held_out = _hold_out(groups, replies, target, limit, min_topic_uses)
            if 2 * len(held_out) >= target:
                return held_out
    drawn = random.Random(seed).sample(range(len(dialogues)), target)
    return _hold_out([[index] for index in drawn], replies, target, limit, _MIN_TOPIC_USES) or {drawn[0]}


def _reply_keys(dialogue: Dialogue) -> tuple[int, ...]:
    """Hashes of the replies, which are equal for those that differ only in names, figures and addresses."""
    return tuple({hash(_NAME_OR_FIGURE.sub("", text)) for text in reply_texts([dialogue])})


def _hold_out(
    groups: list[list[int]], replies: list[tuple[int, ...]], target: int, limit: int, min_topic_uses: int
) -> set[int]:
    """The members of the first groups that fit within `limit`, passing over any that training needs for a topic."""
    uses = Counter(chain.from_iterable(replies))
    remaining = uses.copy()
    held_out = set[int]()
    for group in groups:
        if len(held_out) >= target:
            break
        if len(held_out) + len(group) > limit:
            continue
        taken = Counter(key for index in group for key in replies[index])
        starves_a_topic = any(
            uses[key] >= min_topic_uses and remaining[key] - count < _MIN_KEPT_SHARE * uses[key]
            for key, count in taken.items()
        )
        # A large group is a topic of its own if each member has a reply that would be left nowhere else.
        is_a_topic = len(group) > _MIN_TOPIC_USES and all(
            any(remaining[key] == taken[key] for key in replies[index]) for index in group
        )
        if not starves_a_topic and not is_a_topic:
            held_out.update(group)
            remaining.subtract(taken)
    return held_out


def minhashes(dialogues: Sequence[Dialogue]) -> np.ndarray:
    """MinHash signatures: two rows agree in about the share of phrases that their conversations have in common."""
    scales, shifts = np.random.default_rng(0).integers(2**64, size=(2, _HASHES, 1), dtype=np.uint64)
    signatures = np.empty((len(dialogues), _HASHES), np.uint32)
    for index, dialogue in enumerate(dialogues):
        all_words = words(" ".join(turn.text for turn in dialogue.turns))
        phrases = ngrams(all_words, _PHRASE_WORDS) or [" ".join(all_words)]
        hashes = np.array([crc32(phrase.encode()) for phrase in phrases], dtype=np.uint64)
        signatures[index] = (scales * hashes + shifts).min(axis=1)  # The lower 32 bits suffice to tell minima apart.
    return signatures


def near_copies(signatures: np.ndarray, threshold: float) -> list[list[int]]:
    """Connected groups of similar rows. Only rows that share a band are compared, which keeps the time linear."""
    sets = DisjointSets(len(signatures))
    multipliers = np.random.default_rng(0).integers(2**64, size=_HASHES, dtype=np.uint64)
    bands = [slice(start, start + _HASHES_PER_BAND) for start in range(0, _HASHES, _HASHES_PER_BAND)]
    bands.append(slice(None))  # Exact copies always meet in this one.
    for band in bands:
        keys = np.einsum("rh,h->r", signatures[:, band], multipliers[band])
        _, first_rows, buckets = np.unique(keys, return_index=True, return_inverse=True)
        partners = first_rows[buckets]  # Each row is compared with the first of its bucket.
        for index in np.flatnonzero(partners != np.arange(len(partners))).tolist():
            partner = int(partners[index])
            if sets.root(index) == sets.root(partner):
                continue
            if np.count_nonzero(signatures[index] == signatures[partner]) >= threshold * _HASHES:
                sets.join(index, partner)
    return sets.groups()
