"""One conversation as the model may read it, and the model's replies as the agent may see them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from rejoinder.cleaning import clean
from rejoinder.dialogues.dialogue import ASSISTANT, NOBODY, USER, Dialogue, Turn
from rejoinder.dialogues.speakers import assign_roles
from rejoinder.errors import RejoinderError
from rejoinder.privacy.filling import fill
from rejoinder.privacy.patterns import private_spans
from rejoinder.privacy.rules import Span
from rejoinder.privacy.scrubbing import KeepList, ScrubbedDialogue
from rejoinder.privacy.specifics import Given, invented_spans
from rejoinder.readers.messages import dialogue_with_metadata, parse_turns
from rejoinder.store.folder import Model
from rejoinder.suggest.types import Candidate
from rejoinder.text.placeholders import LINK, PLACEHOLDER, placeholder

_MAX_TURNS = 200  # the most recent ones are read
_MAX_CHARACTERS = 20_000  # the first ones of each turn are read

Conversation = str | Sequence[str] | Sequence[Mapping[str, object]] | Dialogue


def sided_dialogue(conversation: Conversation, repliers: Sequence[str], place: str) -> Dialogue:
    """The conversation with each turn on the user's or the assistant's side. `place` names it in an error."""
    dialogue = assign_roles(as_dialogue(conversation, place), repliers)
    if not dialogue.turns:
        raise RejoinderError(f"{place} has no message to answer.")
    return dialogue


def as_dialogue(conversation: Conversation, place: str) -> Dialogue:
    """The conversation as a dialogue, cleaned in the same way as training data."""
    if isinstance(conversation, Dialogue):
        return clean(conversation)
    turns = [conversation] if isinstance(conversation, str) else conversation
    if not isinstance(turns, Sequence):
        raise RejoinderError(f"{place} must be a list of texts or of messages.")
    if all(isinstance(turn, str) for turn in turns):
        return _dialogue_of_texts([str(turn) for turn in turns if str(turn).strip()])
    return clean(dialogue_with_metadata(parse_turns(turns, place), turns))


def _dialogue_of_texts(texts: Sequence[str]) -> Dialogue:
    """The texts alternate between the sides, and must keep theirs if cleaning drops or splits one."""
    dialogue = clean(Dialogue(tuple(Turn(NOBODY, text) for text in texts)))
    if [turn.speaker for turn in dialogue.turns] == [NOBODY] * len(texts):
        return dialogue
    sides = (USER if (len(texts) - index) % 2 else ASSISTANT for index in range(len(texts)))
    return clean(Dialogue(tuple(map(Turn, sides, texts))))


class ScrubbedContext:
    """Hides a conversation's private values from the model, and puts them back into its replies."""

    def __init__(self, model: Model, keep: KeepList, dialogue: Dialogue, reply: str = "", unfinished: str = "") -> None:
        """`reply` is the agent's own text, and is scrubbed as the next turn. `unfinished` follows it unscrubbed."""
        self._lexicon = model.lexicon
        self._stock = model.stock
        self._keep = keep
        self._people = dialogue.people

        turns = [replace(turn, text=turn.text[:_MAX_CHARACTERS]) for turn in dialogue.turns[-_MAX_TURNS:]]
        with_rare_words = replace(dialogue, turns=(*turns, Turn(ASSISTANT, reply)), references=())
        readable = with_rare_words
        self._scrubbed: ScrubbedDialogue | None = None
        if model.config.recipe.privacy.scrub:
            self._scrubbed = ScrubbedDialogue(with_rare_words, keep)
            with_rare_words = self._scrubbed.dialogue
            self._scrubbed.hide(lambda turn: model.lexicon.rare_values(turn.text), keep)
            readable = self._scrubbed.dialogue

        self.said = [turn.text for turn in turns]  # the texts as they were written
        self.with_rare_words = with_rare_words.turns[:-1]  # otherwise scrubbed; they tell how familiar it is
        self.turns = readable.turns[:-1]  # as the model reads them
        self.reply = readable.turns[-1].text + unfinished  # as the model reads it

        stated = [*self.said, reply + unfinished]
        self._stated = "\n".join(stated)
        self._given = Given(stated)

    def fill(self, text: str) -> str:
        """The text with the conversation's values in place of its placeholders, where they are known."""
        return fill(text, self._values) if PLACEHOLDER.search(text) else text

    def shown(self, candidates: list[Candidate], slots: bool, start: int = 0) -> list[Candidate]:
        """The candidates from character `start` on, with blanks and values filled in.

        With `slots`, invented numbers, prices, dates and times become blanks. Candidates that then read the same are
        merged, and their probabilities added.
        """
        merged = dict[str, Candidate]()
        for candidate in {candidate.text: candidate for candidate in candidates}.values():
            text = self.fill(self._with_blanks(candidate.text, slots, start))
            if earlier := merged.get(text):
                candidate = replace(earlier, log_prob=float(np.logaddexp(earlier.log_prob, candidate.log_prob)))
            merged[text] = replace(candidate, text=text)
        return list(merged.values())

    @cached_property
    def _values(self) -> ScrubbedDialogue:
        """A model that scrubs nothing may still be given approved replies with placeholders."""
        return self._scrubbed or ScrubbedDialogue(Dialogue(self.turns, people=self._people), self._keep)

    def _with_blanks(self, text: str, slots: bool, start: int) -> str:
        """The text from `start` on, with a placeholder for each value that the model made up."""
        spans = self._invented_spans(text) if slots else []
        if self._scrubbed:  # a pretrained model knows names and addresses that it never saw here
            private = (*private_spans(text), *self._lexicon.rare_nouns(text))
            spans += [span for span in private if text[span.start : span.stop] not in self._stated]
        pieces = []
        position = start
        for span in self._keep.unprotected(text, spans):
            if span.stop <= start:
                continue
            if span.start < start:  # the agent has begun this value, and must finish it
                return ""
            pieces += [text[position : span.start], placeholder(span.kind)]
            position = span.stop
        return "".join([*pieces, text[position:]])

    def _invented_spans(self, text: str) -> list[Span]:
        """A stock reply's links are the team's own, whether or not the lexicon lists them."""
        spans = invented_spans(text, self._given, self._lexicon.standing)
        return [span for span in spans if span.kind != LINK or text not in self._stock]
