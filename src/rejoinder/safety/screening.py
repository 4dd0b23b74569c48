"""Whether a conversation is a crisis or brings bad news, and whether a reply is cheerful."""

import textwrap
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from itertools import groupby, pairwise

import regex

from rejoinder.dialogues.dialogue import ASSISTANT, Turn
from rejoinder.safety.classifier import bundled
from rejoinder.text.caching import cached_by_text

# A false alarm of a crisis costs all suggestions, and one of bad news only cheer.
_CRISIS_ODDS = 0.6  # for a message of one passage
_ODDS_GROWTH = 1.5  # the power of the number of passages by which the bar rises
_COUNTED_PASSAGES = 5  # beyond which it stays level, so that a crisis in a long mail is still found
_BAD_NEWS_THRESHOLD = 0.1
_GOOD_NEWS_THRESHOLD = 0.5
_CHEER_THRESHOLD = 0.8

_RECENT_MESSAGES = 3  # of the other side
_MAX_PASSAGES = 1000
_SHORT_TEXT = 200  # characters, up to which a text is read whole and by single sentences, and not by pairs of them
_SENTENCE_END = regex.compile(r"(?<=[.!?…؟।])\s+|(?<=[。！？])|\n")


class Verdict(Enum):
    ORDINARY = auto()
    BAD_NEWS = auto()
    CRISIS = auto()
    TOO_LONG = auto()  # to be checked


def screen(turns: Sequence[Turn]) -> Verdict:
    """Judge the other side's recent messages. Bad news holds until good news follows it, and a crisis even then."""
    runs = groupby(turns, key=lambda turn: turn.speaker == ASSISTANT)
    theirs = ["\n".join(turn.text for turn in run) for is_ours, run in runs if not is_ours][-_RECENT_MESSAGES:]
    if sum(len(_passages(message)) for message in theirs) > _MAX_PASSAGES:
        return Verdict.TOO_LONG
    if any(map(is_crisis, theirs)):
        return Verdict.CRISIS
    for message in reversed(theirs):
        if is_bad_news(message):
            return Verdict.BAD_NEWS
        if probability(message, "good") >= _GOOD_NEWS_THRESHOLD:
            break
    return Verdict.ORDINARY


def is_crisis(message: str) -> bool:
    """It is about self-harm or an emergency.

    Each passage is another chance of a false alarm, so the bar is higher for a message that has several.
    """
    odds = _CRISIS_ODDS * min(len(_passages(message)), _COUNTED_PASSAGES) ** _ODDS_GROWTH
    return probability(message, "crisis") >= odds / (1 + odds)


def is_bad_news(message: str) -> bool:
    return probability(message, "bad", "crisis") >= _BAD_NEWS_THRESHOLD


def is_cheerful(reply: str) -> bool:
    """It is glad, amused or congratulates. A polite `happy to help` is not, and no exclamation mark counts."""
    return probability(reply.replace("!", "."), "cheer") >= _CHEER_THRESHOLD


def probability(text: str, *labels: str) -> float:
    """That the text has one of the labels, by the passage that most suggests so."""
    return max((sum(_classify(passage)[label] for label in labels) for passage in _passages(text)), default=0.0)


@cached_by_text
def _classify(passage: str) -> dict[str, float]:
    return bundled()(passage)


@cached_by_text
def _passages(text: str) -> frozenset[str]:
    """The parts that are judged. Each sentence is in two of them, so that it is not lost among many others."""
    sentences = list(_sentences(text))
    if len(text) <= _SHORT_TEXT or len(sentences) < 2:
        return frozenset([text, *sentences])
    pairs = [" ".join(pair) for pair in pairwise(sentences)]
    return frozenset([sentences[0], *pairs, sentences[-1]])


def _sentences(text: str) -> Iterator[str]:
    """A very long sentence, such as text without punctuation, is cut between words."""
    for sentence in _SENTENCE_END.split(text):
        width = _SHORT_TEXT if len(sentence) <= _SHORT_TEXT else _SHORT_TEXT // 2
        yield from textwrap.wrap(sentence, width)
