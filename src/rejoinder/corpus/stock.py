"""Replies that a team uses again and again, as a first draft of its approved list."""

from collections import Counter
from collections.abc import Sequence

from rejoinder.corpus.customers import FOR_A_REPLY, Customers
from rejoinder.corpus.dialogue import Dialogue, reply_texts
from rejoinder.corpus.privacy.placeholders import has_gap

_MOST_REPLIES = 2000


def stock_replies(dialogues: Sequence[Dialogue]) -> dict[str, int]:
    """Each with the number of customers who were given it."""
    # By hash, so that the many one-off replies are never held.
    counts = Customers(dialogues).common(lambda dialogue: map(hash, reply_texts([dialogue])), FOR_A_REPLY)
    recurring = {text: counts[hash(text)] for text in reply_texts(dialogues) if hash(text) in counts}
    return dict(Counter({text: n for text, n in recurring.items() if not has_gap(text)}).most_common(_MOST_REPLIES))
