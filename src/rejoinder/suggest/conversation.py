"""A conversation as a caller gives it, made into turns."""

from collections.abc import Mapping, Sequence

from rejoinder.cleaning import clean
from rejoinder.dialogues.dialogue import ASSISTANT, NOBODY, USER, Dialogue, Turn
from rejoinder.dialogues.speakers import take_sides
from rejoinder.errors import RejoinderError
from rejoinder.readers.messages import described, parse_turns

Conversation = str | Sequence[str] | Sequence[Mapping[str, object]] | Dialogue


def sided_dialogue(conversation: Conversation, repliers: Sequence[str], place: str) -> Dialogue:
    """With each turn on the user's or the assistant's side. `place` names the conversation in an error."""
    dialogue = take_sides(as_dialogue(conversation, place), repliers)
    if not dialogue.turns:
        raise RejoinderError(f"{place} has no message to answer.")
    return dialogue


def as_dialogue(conversation: Conversation, place: str) -> Dialogue:
    """Cleaned as training data is."""
    if isinstance(conversation, Dialogue):
        return clean(conversation)
    turns = [conversation] if isinstance(conversation, str) else conversation
    if not isinstance(turns, Sequence):
        raise RejoinderError(f"{place} must be a list of texts or of messages.")
    if all(isinstance(turn, str) for turn in turns):
        return _of_texts([str(turn) for turn in turns if str(turn).strip()])
    return clean(described(parse_turns(turns, place), turns))


def _of_texts(texts: Sequence[str]) -> Dialogue:
    """They alternate between the sides, and must keep theirs if cleaning drops or splits one."""
    dialogue = clean(Dialogue(tuple(Turn(NOBODY, text) for text in texts)))
    if [turn.speaker for turn in dialogue.turns] == [NOBODY] * len(texts):
        return dialogue
    sides = (USER if (len(texts) - index) % 2 else ASSISTANT for index in range(len(texts)))
    return clean(Dialogue(tuple(map(Turn, sides, texts))))
