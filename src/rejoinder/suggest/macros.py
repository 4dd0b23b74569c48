"""Which of a team's macros answers a conversation, by meaning and by words. None of them need be in the log."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence, Set
from functools import lru_cache

import numpy as np

from rejoinder.dialogues.dialogue import USER, Turn, tidy
from rejoinder.privacy.rules import units
from rejoinder.readers.macros import Macro
from rejoinder.suggest.sentence_encoder import Encoder, sentence_encoder, unit
from rejoinder.text.language import is_english
from rejoinder.text.placeholders import PLACEHOLDER
from rejoinder.text.small_talk import SMALL_TALK, substance, telling_sentences
from rejoinder.text.words import ngrams, words

# How well each of some replies fits a message by its words alone, for wording that a model has never met.

_STEM = 4  # letters, so that "cancel" finds "cancelled", in any language with suffixes
_LONG_STEM = 6  # which tells "prin" of "printer" from that of "print"
_EMPTY_WORDS = frozenset(
    """a about after again all am an and any are as at be been but by can cannot could did do does don for from get got
    had has have hello hey hi how i if in is isn it its just ll m me my need no not now of on or our please re s so
    sorry t than thank thanks that the their them then there they this to up us ve want was we were what when where
    which who why will with won would yes you your""".split()
)


def stems(text: str) -> set[str]:
    return {word[:size] for word in units(text) if word not in _EMPTY_WORDS for size in (_STEM, _LONG_STEM)}


def words_and_pairs(text: str) -> set[str]:
    run = words(PLACEHOLDER.sub(" ", text))
    return {*run, *ngrams(run, 2)}


class WordIndex:
    def __init__(self, replies: Sequence[str], terms: Callable[[str], Set[str]] = stems) -> None:
        self._terms = terms
        self._rows = defaultdict[str, list[int]](list)
        for row, reply in enumerate(replies):
            for term in sorted(terms(reply)):
                self._rows[term].append(row)
        self._rarities = {term: math.log((len(replies) + 1) / len(rows)) for term, rows in self._rows.items()}
        squares = np.zeros(len(replies))
        for term, rows in self._rows.items():
            squares[rows] += self._rarities[term] ** 2
        self._norms = np.sqrt(np.maximum(squares, 1e-9))

    def likeness(self, message: str) -> np.ndarray:
        """For each reply, the TF-IDF cosine with the message. A term that no reply has counts as half a rare one."""
        terms = sorted(self._terms(message))
        unknown = math.log(len(self._norms) + 1) / 2
        length = math.hypot(*(self._rarities.get(term, unknown) for term in terms))
        return self._products(terms) / self._norms / (length or 1.0)

    def share_in(self, text: str) -> np.ndarray:
        """For each reply, how much of it the text holds, from 0 to 1. What many replies share counts for little."""
        return self._products(sorted(self._terms(text))) / self._norms**2

    def _products(self, terms: Sequence[str]) -> np.ndarray:
        products = np.zeros(len(self._norms))
        for term in filter(self._rarities.__contains__, terms):
            products[self._rows[term]] += self._rarities[term] ** 2
        return products


WORTH_SHOWING = 0.3  # the chance from which a macro is offered beside written replies
_TELLING_PREFIX = 24  # characters, from which a macro that begins with them is offered whatever its chance
MAX_BY_MEANING = 2000  # macros. A longer list would take too long to encode, and is ranked by words
_SAMPLED = 50  # macros, to tell the list's language
_CONVERSATIONS_KEPT = 16  # with their chances, which one answer asks for twice and each keystroke again

# A message is compared with each macro, and a softmax chooses among them and "none of these". Its weights were fitted
# on model-written questions, and on messages of real logs that no macro answers.
_BY_MEANING = 28.0
_WITH_WORDS = 1.5
_NONE = 5.3
_NONE_IF_SMALL_TALK = -6.0
_BY_WORDS_ALONE = 17.0
_NONE_BY_WORDS = 4.0
_LATER_QUESTION, _LATER_REMARK = 0.5, 2.5  # added to "none", since later messages mostly give details
_TITLE = 0.5  # of a body's weight
_POLITENESS = 0.5  # how much of what a macro shares with small talk is discounted
_USUAL_COSINE, _USUAL_WEIGHT = 0.1, 5  # of a message with a wrong macro, for lists too short to tell
_MAX_SENTENCES = 6

# How much of a request is still open after each kind of turn.
_AFTER_HOLDING, _AFTER_ANSWER, _AFTER_REMARK, _AFTER_QUESTION = 0.95, 0.05, 0.9, 0.15
_RECENT_TURNS = 7
_SENT = 0.6  # the share of a macro that an agent's turn holds

_HOLDING = re.compile(
    r"[?？؟]|\b(?:moment|minute|let me|hold on|bear with|sorry to hear|look(?:ing)? into|checking|(?:I'll|will) check"
    r"|please (?:send|give|tell|share|provide|confirm)|(?:I|we)(?:'ll| will)? need your)\b",
    re.I,
)
_ROUNDING_OFF = re.compile(r"\b(?:anything else|(?:does|did) (?:that|this)|let me know if)\b[^.!?\n]{0,100}\??", re.I)
_ASKING = re.compile(
    r"[?？؟]|^(?:how|what|when|where|why|which|can|could|do you|is there)\b"
    r"|\b(?:also|instead|I (?:want|need)|like to)\b",
    re.I,
)
_LEAVING = re.compile(r"\b(?:(?:good)?bye|never ?mind|that(?:['’]?s| is) all|(?:nice|good|great) day)\b", re.I)


class MacroIndex:
    def __init__(self, macros: Sequence[Macro], encoder: Encoder | None = None) -> None:
        """Without `encoder`, the usual one if it is at hand."""
        self.macros = listed = tuple(macros)
        self._matcher = _matcher(listed, (encoder or sentence_encoder()) if _suits_the_encoder(listed) else None)
        self._as_typed = [tidy(macro.text).casefold() for macro in listed]  # a prefix has no blank lines
        self._chances = lru_cache(_CONVERSATIONS_KEPT)(self._find_chances)

    def begins(self, row: int, prefix: str) -> bool:
        return self._as_typed[row].startswith(prefix.casefold())

    def chances(self, turns: Sequence[Turn]) -> np.ndarray:
        """For each macro, the chance that it is the right reply now. The turns should have their rare words."""
        return self._chances(tuple(turns))

    def _find_chances(self, turns: Sequence[Turn]) -> np.ndarray:
        chances = np.zeros(len(self.macros))
        is_opening = not any(turn.speaker == USER and substance(turn.text) for turn in turns[:-_RECENT_TURNS])
        for turn in turns[-_RECENT_TURNS:]:
            chances *= _left_open(turn)
            if turn.speaker == USER and (sentences := telling_sentences(turn.text)):
                if is_opening or _asks(turn.text):
                    found = self._matcher.chances(sentences, 0.0 if is_opening else _LATER_QUESTION)
                    chances = found + (1 - found.sum()) * chances
                else:  # a remark does not displace an open request
                    chances += (1 - chances.sum()) * self._matcher.chances(sentences, _LATER_REMARK)
                is_opening = False
        for turn in turns:
            if turn.speaker != USER:
                chances[self._matcher.wordings.share_in(turn.text) >= _SENT] = 0.0
        return chances

    def offers(self, turns: Sequence[Turn], prefix: str = "") -> list[tuple[str, float]]:
        """Those worth showing beside written replies, likeliest first: by their chance, or as one is begun."""
        chances, is_telling = self.chances(turns), len(prefix) >= _TELLING_PREFIX
        rows = (-chances).argsort(kind="stable")[: len(chances) if is_telling else (chances >= WORTH_SHOWING).sum()]
        return [(self.macros[row].text, float(chances[row])) for row in rows if self.begins(row, prefix)]


def _suits_the_encoder(macros: Sequence[Macro]) -> bool:
    """In another language than English, words do better."""
    if len(macros) > MAX_BY_MEANING:
        return False
    sample = macros[:: len(macros) // _SAMPLED + 1]
    return 2 * sum(is_english(macro.text) for macro in sample) > len(sample)


def _left_open(turn: Turn) -> float:
    """An agent who asks for details, or for patience, has not answered yet."""
    if turn.speaker != USER:
        return _AFTER_HOLDING if _HOLDING.search(_ROUNDING_OFF.sub("", turn.text)) else _AFTER_ANSWER
    if _LEAVING.search(turn.text):
        return 0.0
    if not substance(turn.text):
        return 1.0
    return _AFTER_QUESTION if _asks(turn.text) else _AFTER_REMARK


def _asks(message: str) -> bool:
    return any(_ASKING.search(sentence) for sentence in telling_sentences(message))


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
            self._small_talk = encoder(SMALL_TALK)
            vectors, polite = unit(vectors), unit(self._small_talk.mean(axis=0))
            self._vectors = vectors - _POLITENESS * np.outer(vectors @ polite, polite)

    def chances(self, sentences: Sequence[str], doubt: float) -> np.ndarray:
        message = " ".join(sentences)
        likeness = self._stems.likeness(message)
        if self._encoder:
            vectors = self._encoder([message, *sentences[:_MAX_SENTENCES]])
            whole, *parts = vectors @ self._vectors.T
            cosines = (whole + np.max(parts, axis=0)) / 2  # a long message has its request in one sentence
            # Texts in one style are all alike, so a macro must stand out from the others.
            usual = (cosines.sum() - cosines.max() + _USUAL_COSINE * _USUAL_WEIGHT) / (len(cosines) - 1 + _USUAL_WEIGHT)
            logits = _BY_MEANING * cosines + _WITH_WORDS * likeness
            small_talk = _BY_MEANING * (self._small_talk @ vectors[0]).max() + _NONE_IF_SMALL_TALK
            none = np.logaddexp(_BY_MEANING * usual + _NONE, small_talk)
        else:
            logits = np.where(likeness > 0, _BY_WORDS_ALONE * likeness, -np.inf)
            none = _NONE_BY_WORDS
        return np.exp(logits - np.logaddexp.reduce(logits, initial=none + doubt))


_matcher = lru_cache(4)(_Matcher)  # a caller may give the same list with every conversation
