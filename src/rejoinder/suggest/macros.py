"""Finding the macro that answers a conversation, by meaning and by words. No macro need be in the log."""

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
from rejoinder.text.small_talk import SMALL_TALK, substance, substantive_sentences
from rejoinder.text.words import ngrams, words

WORTH_SHOWING = 0.3  # the probability from which a macro is offered beside written replies
_LONG_PREFIX = 24  # a macro that begins with this many typed characters is offered whatever its probability
_MAX_BY_MEANING = 2000  # a list of more macros would take too long to encode, and is ranked by words
_LANGUAGE_SAMPLE = 50  # the macros that are read to tell the list's language
_CACHED_CONVERSATIONS = 16  # one answer asks for the probabilities twice, and each keystroke asks again
_CACHED_LISTS = 4  # a caller may give the same list with every conversation

# A message is compared with each macro, and a softmax chooses among them and "none of these". Its weights were fitted
# on model-written questions, and on messages of real logs that no macro answers.
_COSINE_WEIGHT = 28.0
_WORDS_WEIGHT = 1.5
_NONE_BIAS = 5.3
_SMALL_TALK_BIAS = -6.0
_WORDS_WEIGHT_WITHOUT_ENCODER = 17.0
_NONE_BIAS_WITHOUT_ENCODER = 4.0
# These two are added to the logit of "none", since later messages mostly give details.
_LATER_QUESTION_BIAS = 0.5
_LATER_REMARK_BIAS = 2.5

_TITLE_WEIGHT = 0.5  # beside the body's 1
_SMALL_TALK_DISCOUNT = 0.5  # how much of what a macro shares with small talk is taken out of its vector
_USUAL_COSINE = 0.1  # of a message with a wrong macro, for lists too short to tell
_USUAL_COSINE_WEIGHT = 5  # it counts as this many macros
_MAX_SENTENCES = 6  # of a message, which are compared one by one

# How much of a request is still open after each kind of turn.
_OPEN_AFTER_HOLDING = 0.95
_OPEN_AFTER_ANSWER = 0.05
_OPEN_AFTER_REMARK = 0.9
_OPEN_AFTER_QUESTION = 0.15
_RECENT_TURNS = 7
_SENT_SHARE = 0.6  # a macro counts as sent once an agent's turn holds this much of it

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

_SHORT_STEM = 4  # letters, so that "cancel" finds "cancelled", in any language with suffixes
_LONG_STEM = 6  # letters, so that "printer" is nearer to "printers" than to "print"
_STOP_WORDS = frozenset(
    """a about after again all am an and any are as at be been but by can cannot could did do does don for from get got
    had has have hello hey hi how i if in is isn it its just ll m me my need no not now of on or our please re s so
    sorry t than thank thanks that the their them then there they this to up us ve want was we were what when where
    which who why will with won would yes you your""".split()
)


class MacroIndex:
    """Follows a conversation's open request, and tells how likely each macro is to answer it."""

    def __init__(self, macros: Sequence[Macro], encoder: Encoder | None = None) -> None:
        """Without `encoder`, the usual one is used if it is at hand."""
        self.macros = tuple(macros)
        if _suits_the_encoder(self.macros):
            self._matcher = _cached_matcher(self.macros, encoder or sentence_encoder())
        else:
            self._matcher = _cached_matcher(self.macros, None)
        self._as_typed = [tidy(macro.text).casefold() for macro in self.macros]  # a prefix has no blank lines
        self._cached_chances = lru_cache(_CACHED_CONVERSATIONS)(self._chances)

    def begins_with(self, row: int, prefix: str) -> bool:
        return self._as_typed[row].startswith(prefix.casefold())

    def chances(self, turns: Sequence[Turn]) -> np.ndarray:
        """For each macro, the probability that it is the right reply now. The turns should have their rare words."""
        return self._cached_chances(tuple(turns))

    def offers(self, turns: Sequence[Turn], prefix: str = "") -> list[tuple[str, float]]:
        """The macros that are worth showing beside written replies, with their probabilities, most likely first."""
        chances = self.chances(turns)
        rows = (-chances).argsort(kind="stable")
        if len(prefix) < _LONG_PREFIX:
            rows = rows[chances[rows] >= WORTH_SHOWING]
        return [(self.macros[row].text, float(chances[row])) for row in rows if self.begins_with(row, prefix)]

    def _chances(self, turns: Sequence[Turn]) -> np.ndarray:
        chances = np.zeros(len(self.macros))
        is_opening = not any(turn.speaker == USER and substance(turn.text) for turn in turns[:-_RECENT_TURNS])
        for turn in turns[-_RECENT_TURNS:]:
            chances *= _left_open(turn)
            sentences = substantive_sentences(turn.text) if turn.speaker == USER else []
            if not sentences:
                continue
            if is_opening or _asks(turn.text):
                newest = self._matcher.chances(sentences, 0.0 if is_opening else _LATER_QUESTION_BIAS)
                chances = newest + (1 - newest.sum()) * chances
            else:  # a remark does not displace an open request
                chances += (1 - chances.sum()) * self._matcher.chances(sentences, _LATER_REMARK_BIAS)
            is_opening = False
        for turn in turns:
            if turn.speaker != USER:
                chances[self._matcher.wordings.share_in(turn.text) >= _SENT_SHARE] = 0.0
        return chances


def _suits_the_encoder(macros: Sequence[Macro]) -> bool:
    """The list must be short enough, and mostly in English. In another language, words do better."""
    if len(macros) > _MAX_BY_MEANING:
        return False
    sample = macros[:: len(macros) // _LANGUAGE_SAMPLE + 1]
    return 2 * sum(is_english(macro.text) for macro in sample) > len(sample)


def _left_open(turn: Turn) -> float:
    """How much of a request is still open after a turn. An agent who asks for details or patience has not answered."""
    if turn.speaker != USER:
        return _OPEN_AFTER_HOLDING if _HOLDING.search(_ROUNDING_OFF.sub("", turn.text)) else _OPEN_AFTER_ANSWER
    if _LEAVING.search(turn.text):
        return 0.0
    if not substance(turn.text):
        return 1.0
    return _OPEN_AFTER_QUESTION if _asks(turn.text) else _OPEN_AFTER_REMARK


def _asks(message: str) -> bool:
    return any(_ASKING.search(sentence) for sentence in substantive_sentences(message))


class _Matcher:
    """Compares one message with every macro."""

    def __init__(self, macros: Sequence[Macro], encoder: Encoder | None) -> None:
        self.wordings = _WordIndex([macro.text for macro in macros], _words_and_pairs)
        self._stems = _WordIndex([f"{macro.title} {macro.text}" for macro in macros], stems)
        self._encoder = encoder
        if encoder:
            vectors = encoder([macro.text for macro in macros])
            titled = [row for row, macro in enumerate(macros) if macro.title]
            vectors[titled] += _TITLE_WEIGHT * encoder([macros[row].title for row in titled])
            vectors = unit(vectors)
            self._small_talk = encoder(SMALL_TALK)
            politeness = unit(self._small_talk.mean(axis=0))
            self._vectors = vectors - _SMALL_TALK_DISCOUNT * np.outer(vectors @ politeness, politeness)

    def chances(self, sentences: Sequence[str], none_bias: float) -> np.ndarray:
        """Each macro's probability. What is left of 1 belongs to "none", whose logit is raised by `none_bias`."""
        message = " ".join(sentences)
        word_cosines = self._stems.cosines(message)
        if self._encoder:
            vectors = self._encoder([message, *sentences[:_MAX_SENTENCES]])
            whole, *by_sentence = vectors @ self._vectors.T
            cosines = (whole + np.max(by_sentence, axis=0)) / 2  # a long message has its request in one sentence
            logits = _COSINE_WEIGHT * cosines + _WORDS_WEIGHT * word_cosines
            none_logit = self._none_logit(vectors[0], cosines)
        else:
            logits = np.where(word_cosines > 0, _WORDS_WEIGHT_WITHOUT_ENCODER * word_cosines, -np.inf)
            none_logit = _NONE_BIAS_WITHOUT_ENCODER
        return np.exp(logits - np.logaddexp.reduce(logits, initial=none_logit + none_bias))

    def _none_logit(self, message: np.ndarray, cosines: np.ndarray) -> float:
        """Texts in one style are all alike, so a macro must stand out from the others, and from small talk."""
        total = cosines.sum() - cosines.max() + _USUAL_COSINE * _USUAL_COSINE_WEIGHT
        mean_of_others = total / (len(cosines) - 1 + _USUAL_COSINE_WEIGHT)
        small_talk = _COSINE_WEIGHT * (self._small_talk @ message).max() + _SMALL_TALK_BIAS
        return np.logaddexp(_COSINE_WEIGHT * mean_of_others + _NONE_BIAS, small_talk)


_cached_matcher = lru_cache(_CACHED_LISTS)(_Matcher)


class _WordIndex:
    """A TF-IDF index of replies, in which each term counts once."""

    def __init__(self, replies: Sequence[str], terms_of: Callable[[str], Set[str]]) -> None:
        self._terms_of = terms_of
        self._rows = defaultdict[str, list[int]](list)
        for row, reply in enumerate(replies):
            for term in sorted(terms_of(reply)):
                self._rows[term].append(row)
        self._idf = {term: math.log((len(replies) + 1) / len(rows)) for term, rows in self._rows.items()}
        squares = np.zeros(len(replies))
        for term, rows in self._rows.items():
            squares[rows] += self._idf[term] ** 2
        self._norms = np.sqrt(np.maximum(squares, 1e-9))

    def cosines(self, message: str) -> np.ndarray:
        """Each reply's cosine with the message. A term that no reply has counts as half a rare one."""
        terms = sorted(self._terms_of(message))
        unknown_idf = math.log(len(self._norms) + 1) / 2
        norm = math.hypot(*(self._idf.get(term, unknown_idf) for term in terms))
        return self._dot_products(terms) / self._norms / (norm or 1.0)

    def share_in(self, text: str) -> np.ndarray:
        """For each reply, how much of it the text holds, from 0 to 1. What many replies share counts for little."""
        return self._dot_products(sorted(self._terms_of(text))) / self._norms**2

    def _dot_products(self, terms: Sequence[str]) -> np.ndarray:
        products = np.zeros(len(self._norms))
        for term in terms:
            if term in self._idf:
                products[self._rows[term]] += self._idf[term] ** 2
        return products


def stems(text: str) -> set[str]:
    """The short and the long beginning of each word that is not a stop word."""
    return {word[:size] for word in units(text) if word not in _STOP_WORDS for size in (_SHORT_STEM, _LONG_STEM)}


def _words_and_pairs(text: str) -> set[str]:
    run = words(PLACEHOLDER.sub(" ", text))
    return {*run, *ngrams(run, 2)}
