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
_HASHES, _BAND = 96, 3
# Shares of common phrases that make two conversations copies. A templated log needs the stricter ones to split at all.
_COPY_THRESHOLDS = (0.5, 0.8, 1.0)
_RECURRING = 3  # conversations that make a reply a topic
_MIN_KEPT = 0.25  # the share of them that training keeps
_PARTICULAR = re.compile(r" (?:[A-Z]\S*|[^\s\d@]*[\d@]\S*)")


def split(dialogues: Sequence[Dialogue], seed: int) -> tuple[Sequence[Dialogue], Sequence[Dialogue]]:
    """Training and validation conversations, with each group of near copies wholly on one side.

    A reply that recurs stays in training, even if all its conversations are near copies.
    """
    if len(dialogues) < 2:
        raise RejoinderError("Training needs at least two conversations with a reply to learn, or a --valid file.")
    wanted = min(max(1, round(_HELD_OUT_SHARE * len(dialogues))), _MAX_HELD_OUT)
    signatures = minhashes(dialogues)
    replies = [_reply_keys(dialogue) for dialogue in dialogues]
    most = min(2 * wanted, len(dialogues) // 2)
    for threshold in _COPY_THRESHOLDS:
        groups = near_copies(signatures, threshold)
        random.Random(seed).shuffle(groups)
        held_out = _hold_out(groups, replies, wanted, most, _RECURRING)
        if 2 * len(held_out) < wanted:  # the log may just hold everything three times
            held_out = _hold_out(groups, replies, wanted, most, _RECURRING + 1)
        if 2 * len(held_out) >= wanted:
            break
    else:
        drawn = random.Random(seed).sample(range(len(dialogues)), wanted)
        held_out = _hold_out([[index] for index in drawn], replies, wanted, most, _RECURRING) or {drawn[0]}
    return Spool(d for i, d in enumerate(dialogues) if i not in held_out), [dialogues[i] for i in sorted(held_out)]


def _reply_keys(dialogue: Dialogue) -> tuple[int, ...]:
    """Equal for replies that differ only in names, figures and addresses."""
    return tuple({hash(_PARTICULAR.sub("", text)) for text in reply_texts([dialogue])})


def _hold_out(
    groups: list[list[int]], replies: list[tuple[int, ...]], wanted: int, most: int, recurring: int
) -> set[int]:
    """The first groups that fit, passing over any without which training would lose a topic."""
    uses = Counter(chain.from_iterable(replies))
    left = uses.copy()
    held_out = set[int]()
    for group in groups:
        if len(held_out) >= wanted:
            break
        if len(held_out) + len(group) > most:
            continue
        taken = Counter(key for index in group for key in replies[index])
        starves_a_reply = any(uses[k] >= recurring and left[k] - n < _MIN_KEPT * uses[k] for k, n in taken.items())
        is_a_topic = len(group) > _RECURRING and all(any(left[k] == taken[k] for k in replies[i]) for i in group)
        if not starves_a_reply and not is_a_topic:
            held_out.update(group)
            left.subtract(taken)
    return held_out


def minhashes(dialogues: Sequence[Dialogue]) -> np.ndarray:
    """MinHash: two rows agree in about the share of phrases that their conversations have in common."""
    scales, shifts = np.random.default_rng(0).integers(2**64, size=(2, _HASHES, 1), dtype=np.uint64)
    rows = np.empty((len(dialogues), _HASHES), np.uint32)
    for index, dialogue in enumerate(dialogues):
        run = words(" ".join(turn.text for turn in dialogue.turns))
        phrases = ngrams(run, _PHRASE_WORDS) or [" ".join(run)]
        hashes = np.array([crc32(phrase.encode()) for phrase in phrases], dtype=np.uint64)
        rows[index] = (scales * hashes + shifts).min(axis=1)  # the lower half of the bits tells them apart
    return rows


def near_copies(signatures: np.ndarray, threshold: float) -> list[list[int]]:
    """Connected groups of similar rows. Only rows that share a band are compared, which keeps the time linear."""
    sets = DisjointSets(len(signatures))
    mixers = np.random.default_rng(0).integers(2**64, size=_HASHES, dtype=np.uint64)
    for columns in [*(slice(start, start + _BAND) for start in range(0, _HASHES, _BAND)), slice(None)]:
        keys = np.einsum("rh,h->r", signatures[:, columns], mixers[columns])
        _, firsts, buckets = np.unique(keys, return_index=True, return_inverse=True)
        partners = firsts[buckets]
        for index in np.flatnonzero(partners != np.arange(len(partners))).tolist():
            partner = int(partners[index])
            if sets.root(index) == sets.root(partner):
                continue
            if np.count_nonzero(signatures[index] == signatures[partner]) >= threshold * _HASHES:
                sets.join(index, partner)
    return sets.groups()
