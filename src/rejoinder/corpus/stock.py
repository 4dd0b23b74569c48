"""Replies that a team uses again and again, which join the candidates as they are."""

from collections import Counter
from collections.abc import Sequence

from rejoinder.corpus.dialogue import Dialogue
from rejoinder.corpus.privacy.placeholders import WORD, placeholder

_FEWEST_CONVERSATIONS = 3  # a reply used in fewer is likely about one person's case
_MOST_REPLIES = 2000


def stock_replies(dialogues: Sequence[Dialogue], fewest: int = _FEWEST_CONVERSATIONS) -> dict[str, int]:
    """Each with the number of conversations it was used in. Copies of one conversation count once."""
    uses = Counter(
        text
        for dialogue in dict.fromkeys(dialogues)
        for text in dict.fromkeys(dialogue.turns[index].text for index in dialogue.reply_indices())
        if placeholder(WORD) not in text
    )
    return {text: count for text, count in uses.most_common(_MOST_REPLIES) if count >= fewest}
