"""Putting a memory's lists in an order that follows from their content alone.

In the order of the log, or in any that a known seed shuffles from it, neighbours would belong to one conversation.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from rejoinder.retrieval.memory import Memory
from rejoinder.retrieval.ragged import Ragged


class _Text(NamedTuple):
    """All that a memory holds about a draft or a reply."""

    mentions: tuple[int, ...]
    ngram_counts: tuple[int, ...]
    drafts: tuple[int, ...]


def in_neutral_order(memory: Memory) -> Memory:
    """Sort all of a memory's lists. Of equal entries the first is kept, and an unused reply or spelling is dropped."""
    sentences, sentence_indices = _sorted_unique(memory.sentences)
    drafts, draft_indices = _sorted_unique(memory.drafts.renumbered(sentence_indices).rows())
    _, first_drafts = np.unique(draft_indices, return_index=True)

    counts = [tuple(row) for row in memory.ngram_counts.tolist()]
    drafts_of = memory.drafts_of.renumbered(draft_indices).rows()
    old_texts = [_Text(*fields) for fields in zip(memory.mentions.rows(), counts, drafts_of, strict=True)]
    replies, reply_indices = _sorted_unique([old_texts[reply] for reply in memory.replies.tolist()])
    texts = [old_texts[draft] for draft in first_drafts] + replies

    used_spellings, indices_among_used = np.unique(memory.phrases.spelt, return_inverse=True)
    spellings, spelling_indices = _sorted_unique([memory.phrases.spellings[index] for index in used_spellings])

    # The exchanges are sorted by a hash, so that among equally similar ones no reply is favoured.
    hashes = [
        crc32(vector.tobytes() + reply.tobytes()) for vector, reply in zip(memory.vectors, reply_indices, strict=True)
    ]
    order = np.lexsort((reply_indices, np.array(hashes)))
    return replace(
        memory,
        sentences=sentences,
        phrases=replace(memory.phrases, spellings=spellings, spelt=spelling_indices[indices_among_used]),
        vectors=memory.vectors[order],
        stages=memory.stages[order],
        spoken=memory.spoken[order],
        replies=len(drafts) + reply_indices[order],
        mentions=Ragged.of([text.mentions for text in texts]),
        ngram_counts=np.array([text.ngram_counts for text in texts], np.int32),
        drafts_of=Ragged.of([text.drafts for text in texts]),
        drafts=Ragged.of(drafts),
    )


def _sorted_unique(items: Sequence[Any]) -> tuple[list[Any], np.ndarray]:
    """The different items in order, and the index of each given one among them."""
    ordered = sorted(set(items))
    indices = {item: index for index, item in enumerate(ordered)}
    return ordered, np.array([indices[item] for item in items], np.int32)
