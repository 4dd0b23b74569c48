"""The validation split of formats 1 to 3, whose runs record only a digest of its result.

Such a run is resumed and evaluated with the conversations that it really held out, so this must not change.
"""

import random
from collections.abc import Sequence
from pathlib import Path

from rejoinder.dialogues.corpus import Corpus
from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.dialogues.speakers import assign_roles
from rejoinder.dialogues.splitting import minhashes, near_copies
from rejoinder.dialogues.spool import Spool
from rejoinder.readers import stream_dialogues
from rejoinder.store.run_record import RunRecord

_LAST_VERSION = 3
_HELD_OUT_SHARE = 0.1
_MAX_HELD_OUT = 300
# Shares of common phrases that make two conversations copies. A templated log needs the stricter ones to split at all.
_COPY_THRESHOLDS = (0.5, 0.8, 1.0)


def with_recorded_split(corpus: Corpus, record: RunRecord, data: Sequence[Path]) -> Corpus | None:
    """Split the corpus that was read from `data` as the recorded run did. None if that had other conversations."""
    if corpus.digest() == record.corpus_digest:
        return corpus
    if record.format_version > _LAST_VERSION or record.valid:
        return None
    sided = (assign_roles(dialogue, corpus.repliers) for dialogue in stream_dialogues(data, record.intake()))
    dialogues = Spool(dialogue for dialogue in sided if dialogue.reply_indices())
    former = Corpus(*_split(dialogues, record.seed), corpus.repliers) if len(dialogues) > 1 else corpus
    return former if former.digest() == record.corpus_digest else None


def _split(dialogues: Sequence[Dialogue], seed: int) -> tuple[Sequence[Dialogue], Sequence[Dialogue]]:
    """Give training and validation conversations, with each group of near copies wholly on one side."""
    wanted = min(max(1, round(_HELD_OUT_SHARE * len(dialogues))), _MAX_HELD_OUT)
    signatures = minhashes(dialogues)
    for threshold in _COPY_THRESHOLDS:
        groups = near_copies(signatures, threshold)
        random.Random(seed).shuffle(groups)
        held_out: set[int] = set()
        for group in groups:
            if len(held_out) < wanted and len(held_out) + len(group) <= min(2 * wanted, len(dialogues) // 2):
                held_out.update(group)
        if 2 * len(held_out) >= wanted:
            break
    else:
        held_out = set(random.Random(seed).sample(range(len(dialogues)), wanted))
    train = Spool(dialogue for index, dialogue in enumerate(dialogues) if index not in held_out)
    return train, [dialogues[index] for index in sorted(held_out)]
