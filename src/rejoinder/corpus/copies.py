"""Which conversations count as separate evidence that something is common."""

from array import array
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from rejoinder.corpus.dialogue import Dialogue
from rejoinder.corpus.spool import Spool

_ENOUGH_THREADS = 10


def without_copies(dialogues: Iterable[Dialogue]) -> Iterator[Dialogue]:
    seen: set[int] = set()
    for dialogue in dialogues:
        if (key := hash(dialogue)) not in seen:
            seen.add(key)
            yield dialogue


def sources(dialogues: Sequence[Dialogue]) -> np.ndarray:
    """A number for each one's chat, ticket or customer, or where those are too few to compare, for itself."""
    threads = np.fromiter((hash(dialogue.thread or index) for index, dialogue in enumerate(dialogues)), np.int64)
    return threads if len(np.unique(threads)) >= _ENOUGH_THREADS else np.arange(len(threads))


def independent(dialogues: Sequence[Dialogue]) -> Sequence[Dialogue]:
    """Without copies, and without those that are only the beginning of another."""
    beginnings, wholes = array("q", [0]), array("q")
    for dialogue in dialogues:
        so_far = 0
        for turn in (dialogue.original or dialogue).turns:
            beginnings.append(so_far)
            so_far = hash((so_far, turn.text))
        wholes.append(so_far)
    keys, firsts = np.unique(wholes, return_index=True)
    begun = np.sort(beginnings)
    is_whole = begun[begun.searchsorted(keys) % len(begun)] != keys
    return Spool(dialogues[index] for index in np.sort(firsts[is_whole]).tolist())
