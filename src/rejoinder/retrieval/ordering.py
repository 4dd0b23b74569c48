"""Putting a memory's lists in an order that follows from their content alone.

In the order of the log, or in any that a known seed shuffles from it, neighbours would belong to one conversation.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from zlib import crc32

import numpy as np

from rejoinder.retrieval.memory import Memory
from rejoinder.retrieval.ragged import Ragged


def in_neutral_order(memory: Memory) -> Memory:
    """Of equal entries the first is kept, and a reply or spelling that nothing uses is dropped."""
    sentences, sentence_places = _sorted_once(memory.sentences)
    drafts, draft_places = _sorted_once(memory.drafts.renumbered(sentence_places).lists())
    _, first_drafts = np.unique(draft_places, return_index=True)

    mentions, counts = memory.mentions.lists(), list(map(tuple, memory.ngram_counts.tolist()))
    texts = list(zip(mentions, counts, memory.drafts_of.renumbered(draft_places).lists(), strict=True))
    replies, reply_places = _sorted_once([texts[reply] for reply in memory.replies.tolist()])
    mentions, counts, drafts_of = map(list, zip(*(texts[draft] for draft in first_drafts), *replies, strict=True))

    used, places_among_used = np.unique(memory.phrases.spelt, return_inverse=True)
    spellings, spelling_places = _sorted_once([memory.phrases.spellings[each] for each in used])
    # By a hash, so that among equally similar exchanges no reply is favoured.
    hashes = [
        crc32(vector.tobytes() + reply.tobytes()) for vector, reply in zip(memory.vectors, reply_places, strict=True)
    ]
    order = np.lexsort((reply_places, np.array(hashes)))
    return replace(
        memory,
        sentences=sentences,
        phrases=replace(memory.phrases, spellings=spellings, spelt=spelling_places[places_among_used]),
        vectors=memory.vectors[order],
        stages=memory.stages[order],
        spoken=memory.spoken[order],
        replies=len(drafts) + reply_places[order],
        mentions=Ragged.of(mentions),
        ngram_counts=np.array(counts, np.int32),
        drafts_of=Ragged.of(drafts_of),
        drafts=Ragged.of(drafts),
        aptness=memory.aptness[first_drafts],
    )


def _sorted_once(items: Sequence[Any]) -> tuple[list[Any], np.ndarray]:
    """The different items in order, and the place of each given one among them."""
    ordered = sorted(set(items))
    places = {item: place for place, item in enumerate(ordered)}
    return ordered, np.array([places[item] for item in items], np.int32)
