"""Replies that a team uses again and again, which join the candidates as they are."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from rejoinder.corpus.copies import without_copies
from rejoinder.corpus.dialogue import Dialogue, reply_texts
from rejoinder.corpus.privacy.placeholders import WORD, placeholder

_FEWEST_CONVERSATIONS = 3  # a reply used in fewer is likely about one person's case
_MOST_REPLIES = 2000


def stock_replies(dialogues: Sequence[Dialogue]) -> dict[str, int]:
    """Each with the number of conversations it was used in. Copies of one conversation count once."""
    hashes, counts = np.unique(np.fromiter(map(hash, _uses(dialogues)), np.int64), return_counts=True)
    recurring = set(hashes[counts >= _FEWEST_CONVERSATIONS].tolist())  # so that the many one-off replies are never held
    return dict(Counter(text for text in _uses(dialogues) if hash(text) in recurring).most_common(_MOST_REPLIES))


def _uses(dialogues: Sequence[Dialogue]) -> Iterator[str]:
    for dialogue in without_copies(dialogues):
        texts = dict.fromkeys(reply_texts([dialogue]))
        yield from (text for text in texts if placeholder(WORD) not in text)
