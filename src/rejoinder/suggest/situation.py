"""One conversation as the model may read it, and the model's replies as the agent may see them."""

import re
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
from rejoinder.privacy.scrubbing import KeepList, Scrubbed
from rejoinder.privacy.specifics import Given, invented_spans
from rejoinder.readers.messages import described, parse_turns
from rejoinder.store.folder import Model
from rejoinder.suggest.types import Candidate
from rejoinder.text.placeholders import LINK, PLACEHOLDER, has_gap, placeholder
from rejoinder.text.words import words

# A conversation as a caller gives it, made into turns.

Conversation = str | Sequence[str] | Sequence[Mapping[str, object]] | Dialogue


def sided_dialogue(conversation: Conversation, repliers: Sequence[str], place: str) -> Dialogue:
    """With each turn on the user's or the assistant's side. `place` names the conversation in an error."""
    dialogue = assign_roles(as_dialogue(conversation, place), repliers)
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


_TURNS, _CHARACTERS = 200, 20_000  # the most of a conversation, and of a turn, that are looked at


class ScrubbedContext:
    def __init__(self, model: Model, keep: KeepList, dialogue: Dialogue, reply: str = "", unfinished: str = "") -> None:
        """`reply` is begun or proposed, and is scrubbed as the next turn. `unfinished` follows it as it is."""
        self.lexicon, self.keep, self._stock = model.lexicon, keep, model.stock
        turns = [replace(turn, text=turn.text[:_CHARACTERS]) for turn in dialogue.turns[-_TURNS:]]
        self._people = dialogue.people
        self.said = [turn.text for turn in turns]
        whole = named = replace(dialogue, turns=(*turns, Turn(ASSISTANT, reply)), references=())
        self.scrubbed = Scrubbed(whole, keep) if model.config.recipe.privacy.scrub else None
        if self.scrubbed:
            named = self.scrubbed.dialogue
            self.scrubbed.hide(lambda turn: model.lexicon.rare_values(turn.text), keep)
            whole = self.scrubbed.dialogue
        self.turns, self.reply = whole.turns[:-1], whole.turns[-1].text + unfinished
        self.worded = named.turns[:-1]  # with its rare words, which tell how familiar it is
        self._stated = "\n".join([*self.said, reply + unfinished])
        self._given = Given([*self.said, reply + unfinished])

    def fill(self, text: str) -> str:
        return fill(text, self._values) if PLACEHOLDER.search(text) else text

    @cached_property
    def _values(self) -> Scrubbed:
        """A model that scrubs nothing may still be given approved replies with placeholders."""
        return self.scrubbed or Scrubbed(Dialogue(self.turns, people=self._people), self.keep)

    def shown(self, candidates: list[Candidate], slots: bool, start: int = 0) -> list[Candidate]:
        """With blanks and values filled in, from `start` on. Candidates that then coincide add their probabilities."""
        whole = [c for c in candidates if not self.scrubbed or _is_whole(c.text[start:])] or candidates
        merged: dict[str, Candidate] = {}
        for candidate in {candidate.text: candidate for candidate in whole}.values():
            text = self.fill(self._with_blanks(candidate.text, slots, start))
            if earlier := merged.get(text):
                candidate = replace(earlier, log_prob=float(np.logaddexp(earlier.log_prob, candidate.log_prob)))
            merged[text] = replace(candidate, text=text)
        telling = [c for c in merged.values() if start or words(PLACEHOLDER.sub("", c.text))]  # not blanks alone
        return telling or list(merged.values())

    def _invented(self, text: str) -> list[Span]:
        """A stock reply's links are the team's own, whether or not the lexicon lists them."""
        spans = invented_spans(text, self._given, self.lexicon.standing)
        return [span for span in spans if span.kind != LINK or text not in self._stock]

    def _with_blanks(self, text: str, slots: bool, start: int) -> str:
        spans: list[Span] = self._invented(text) if slots else []
        if self.scrubbed:  # a pretrained model knows names and addresses that it never saw here
            made_up = (*private_spans(text), *self.lexicon.rare_nouns(text))
            spans += (span for span in made_up if text[span.start : span.stop] not in self._stated)
        pieces, position = [], start
        for span in (span for span in self.keep.unprotected(text, spans) if span.stop > start):
            if span.start < start:  # the agent has begun this value, and must finish it
                return text[start:start]
            pieces += [text[position : span.start], placeholder(span.kind)]
            position = span.stop
        return "".join([*pieces, text[position:]])


def _is_whole(text: str) -> bool:
    """It lacks no word, and has no misspelt placeholder."""
    return not has_gap(text) and not re.search(r"\[(?:your\b|[^\]]*(?:\[|$))|^[^\[]*\]", PLACEHOLDER.sub("", text))
