"""The validation split of formats 1 to 3, whose runs record only a digest of its result.

Such a run is resumed and evaluated with the conversations that it really held out, so this must not change.
"""

import random
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from zlib import crc32

import numpy as np

from rejoinder.corpus.dialogue import Dialogue
from rejoinder.corpus.loading import Corpus
from rejoinder.corpus.readers import stream_dialogues
from rejoinder.corpus.speakers import take_sides
from rejoinder.corpus.spool import Spool
from rejoinder.corpus.words import ngrams, words
from rejoinder.store.run_record import RunRecord

_LAST_VERSION = 3
_HELD_OUT_SHARE = 0.1
_MOST_HELD_OUT = 300
_PHRASE_WORDS = 3
_HASHES, _BAND = 96, 3
# Shares of common phrases that make two conversations copies. A templated log needs the stricter ones to split at all.
_COPY_THRESHOLDS = (0.5, 0.8, 1.0)


def with_recorded_split(corpus: Corpus, record: RunRecord, data: Sequence[Path]) -> Corpus | None:
    """The corpus that was read from `data`, split as in the recorded run. None if that run had other conversations."""
    if corpus.digest() == record.corpus_digest:
        return corpus
    if record.format_version > _LAST_VERSION or record.valid:
        return None
    sided = (take_sides(dialogue, corpus.repliers) for dialogue in stream_dialogues(data, record.intake()))
    dialogues = Spool(dialogue for dialogue in sided if dialogue.reply_indices())
    former = Corpus(*_split(dialogues, record.seed), corpus.repliers) if len(dialogues) > 1 else corpus
    return former if former.digest() == record.corpus_digest else None


def _split(dialogues: Sequence[Dialogue], seed: int) -> tuple[Sequence[Dialogue], Sequence[Dialogue]]:
    """Training and validation conversations, with each group of near copies wholly on one side."""
    wanted = min(max(1, round(_HELD_OUT_SHARE * len(dialogues))), _MOST_HELD_OUT)
    signatures = _signatures(dialogues)
    for threshold in _COPY_THRESHOLDS:
        groups = _near_copies(signatures, threshold)
        random.Random(seed).shuffle(groups)
        held_out: set[int] = set()
        for group in groups:
            if len(held_out) < wanted and len(held_out) + len(group) <= min(2 * wanted, len(dialogues) // 2):
                held_out.update(group)
        if 2 * len(held_out) >= wanted:
            break
    else:
        held_out = set(random.Random(seed).sample(range(len(dialogues)), wanted))
    return Spool(d for i, d in enumerate(dialogues) if i not in held_out), [dialogues[i] for i in sorted(held_out)]


def _signatures(dialogues: Sequence[Dialogue]) -> np.ndarray:
    """MinHash: two rows agree in about the share of phrases that their conversations have in common."""
    scales, shifts = np.random.default_rng(0).integers(2**64, size=(2, _HASHES, 1), dtype=np.uint64)
    rows = np.empty((len(dialogues), _HASHES), np.uint32)
    for index, dialogue in enumerate(dialogues):
        run = words(" ".join(turn.text for turn in dialogue.turns))
        phrases = ngrams(run, _PHRASE_WORDS) or [" ".join(run)]
        hashes = np.array([crc32(phrase.encode()) for phrase in phrases], dtype=np.uint64)
        rows[index] = (scales * hashes + shifts).min(axis=1)  # the lower half of the bits tells them apart
    return rows


def _near_copies(signatures: np.ndarray, threshold: float) -> list[list[int]]:
    """Connected groups of similar rows. Only rows that share a band are compared, which keeps the time linear."""
    parents, mixers = (
        list(range(len(signatures))),
        np.random.default_rng(0).integers(2**64, size=_HASHES, dtype=np.uint64),
    )

    def root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    for columns in [*(slice(start, start + _BAND) for start in range(0, _HASHES, _BAND)), slice(None)]:
        keys = np.einsum("rh,h->r", signatures[:, columns], mixers[columns])
        _, firsts, buckets = np.unique(keys, return_index=True, return_inverse=True)
        partners = firsts[buckets]
        for index in np.flatnonzero(partners != np.arange(len(partners))).tolist():
            ours, theirs = root(index), root(partner := int(partners[index]))
            if ours != theirs and np.count_nonzero(signatures[index] == signatures[partner]) >= threshold * _HASHES:
                parents[ours] = theirs
    groups = defaultdict(list)
    for index in range(len(parents)):
        groups[root(index)].append(index)
    return list(groups.values())
