"""A conversation as a caller gives it, made into turns."""

from collections.abc import Mapping, Sequence

from rejoinder.corpus.dialogue import NOBODY, Dialogue, Turn, tidy
from rejoinder.corpus.readers.messages import parse_turns
from rejoinder.errors import RejoinderError

Conversation = str | Sequence[str] | Sequence[Mapping[str, object]] | Dialogue


def as_dialogue(conversation: Conversation, place: str) -> Dialogue:
    if isinstance(conversation, Dialogue):
        return conversation
    turns = [conversation] if isinstance(conversation, str) else conversation
    if not isinstance(turns, Sequence):
        raise RejoinderError(f"{place} must be a list of texts or of messages.")
    if all(isinstance(turn, str) for turn in turns):
        return Dialogue(tuple(Turn(NOBODY, tidy(str(turn))) for turn in turns))
    return Dialogue(parse_turns(turns, place))
