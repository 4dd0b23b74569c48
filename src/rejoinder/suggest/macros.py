"""Which of a team's macros answers a conversation, by meaning and by words. None of them need be in the log."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from rejoinder.corpus.dialogue import USER, Turn
from rejoinder.corpus.macros import Macro, as_macros
from rejoinder.suggest.meaning import Encoder, sentence_encoder, unit
from rejoinder.suggest.small_talk import SMALL_TALK, substance
from rejoinder.suggest.wording import WordIndex, words_and_pairs

WORTH_SHOWING = 0.3  # the chance from which a macro is offered beside written replies
MOST_BY_MEANING = 2000  # macros. A longer list would take too long to encode, and is ranked by words

# A softmax over the macros and "none of them", fitted on model-written questions.
_TITLE = 0.5  # of a body's weight
_BY_MEANING, _WITH_WORDS, _NONE, _NONE_IF_SMALL_TALK = 26.0, 2.0, 5.5, -5.0
_BY_WORDS_ALONE, _NONE_BY_WORDS = 17.0, 4.0
_USUAL_COSINE, _USUAL_WEIGHT = 0.1, 5  # of a message with a wrong macro, for lists too short to tell

# How much of a request is still open after each kind of turn.
_AFTER_HOLDING, _AFTER_ANSWER, _AFTER_REMARK, _AFTER_QUESTION = 0.95, 0.05, 0.8, 0.15
_RECENT_TURNS = 7
_SENT = 0.6  # the share of a macro that an agent's turn holds

_HOLDING = re.compile(
    r"[?？؟]|\b(?:moment|minute|let me|hold on|bear with|sorry to hear|look(?:ing)? into|checking|(?:I'll|will) check"
    r"|please (?:send|give|tell|share|provide|confirm)|(?:I|we)(?:'ll| will)? need your)\b",
    re.I,
)
_ROUNDING_OFF = re.compile(r"\b(?:anything else|(?:does|did) (?:that|this)|let me know if)\b[^.!?\n]{0,100}\??", re.I)
_LEAVING = re.compile(r"\b(?:(?:good)?bye|never ?mind|that(?:['’]?s| is) all|(?:nice|good|great) day)\b", re.I)


class MacroIndex:
    def __init__(self, macros: Iterable[str | Macro], encoder: Encoder | None = None) -> None:
        """Without `encoder`, the usual one if it is at hand. `self.macros` are tidied, each text once."""
        self.macros = as_macros(macros)
        is_encodable = 0 < len(self.macros) <= MOST_BY_MEANING
        self._matcher = _matcher(tuple(self.macros), (encoder or sentence_encoder()) if is_encodable else None)

    def chances(self, turns: Sequence[Turn]) -> np.ndarray:
        """For each macro, the chance that it is the right reply now. The turns should have their rare words."""
        chances = np.zeros(len(self.macros))
        for turn in turns[-_RECENT_TURNS:]:
            chances *= _left_open(turn)
            if turn.speaker == USER and (message := substance(turn.text)):
                chances += self._matcher.chances(message)
                chances /= max(chances.sum(), 1.0)
        for turn in turns:
            if turn.speaker != USER:
                chances[self._matcher.wordings.share_in(turn.text) >= _SENT] = 0.0
        return chances


def _left_open(turn: Turn) -> float:
    """An agent who asks for details, or for patience, has not answered yet."""
    if turn.speaker != USER:
        return _AFTER_HOLDING if _HOLDING.search(_ROUNDING_OFF.sub("", turn.text)) else _AFTER_ANSWER
    if _LEAVING.search(turn.text):
        return 0.0
    if not (message := substance(turn.text)):
        return 1.0
    return _AFTER_QUESTION if "?" in message else _AFTER_REMARK


class _Matcher:
    """Compares one message with every macro."""

    def __init__(self, macros: Sequence[Macro], encoder: Encoder | None) -> None:
        self.wordings = WordIndex([macro.text for macro in macros], words_and_pairs)
        self._stems = WordIndex([f"{macro.title} {macro.text}" for macro in macros])
        self._encoder = encoder
        if encoder:
            vectors = encoder([macro.text for macro in macros])
            titled = [row for row, macro in enumerate(macros) if macro.title]
            vectors[titled] += _TITLE * encoder([macros[row].title for row in titled])
            self._vectors = unit(vectors)
            self._small_talk = encoder(SMALL_TALK)

    def chances(self, message: str) -> np.ndarray:
        likeness = self._stems.likeness(message)
        if self._encoder:
            vector = self._encoder([message])[0]
            cosines = self._vectors @ vector
            # Texts in one style or foreign language are all alike, so a macro must stand out from the others.
            usual = (cosines.sum() - cosines.max() + _USUAL_COSINE * _USUAL_WEIGHT) / (len(cosines) - 1 + _USUAL_WEIGHT)
            logits = _BY_MEANING * cosines + _WITH_WORDS * likeness
            small_talk = _BY_MEANING * (self._small_talk @ vector).max() + _NONE_IF_SMALL_TALK
            none = np.logaddexp(_BY_MEANING * usual + _NONE, small_talk)
        else:
            logits = np.where(likeness > 0, _BY_WORDS_ALONE * likeness, -np.inf)
            none = _NONE_BY_WORDS
        return np.exp(logits - np.logaddexp.reduce(logits, initial=none))


_matcher = lru_cache(4)(_Matcher)  # a server is sent the same list with every request
