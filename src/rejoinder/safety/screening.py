"""Whether a conversation is a crisis or brings bad news, and whether a reply is cheerful."""

import textwrap
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from enum import Enum, auto
from itertools import groupby, pairwise

import regex

from rejoinder.dialogues.dialogue import ASSISTANT, Turn
from rejoinder.safety.classifier import bundled_classifier
from rejoinder.text.caching import cached_by_text

# A false alarm of a crisis costs all suggestions, and one of bad news only cheer.
_CRISIS_ODDS = 0.6  # for a message of one passage
_ODDS_GROWTH = 1.5  # the power of the number of passages by which the bar rises
_COUNTED_PASSAGES = 5  # beyond these the bar stays level, so that a crisis in a long mail is still found
_BAD_NEWS_THRESHOLD = 0.1
_GOOD_NEWS_THRESHOLD = 0.5
_CHEER_THRESHOLD = 0.8

_RECENT_MESSAGES = 3  # of the other side
_MAX_PASSAGES = 1000  # in those messages, beyond which they are too long to check
_MANY_PASSAGES = 12  # from which they are judged side by side
_THREADS = 2
_SHORT_TEXT = 200  # characters, up to which a text is read whole and by single sentences, and not by pairs of them
_SENTENCE_END = regex.compile(r"(?<=[.!?…؟।])\s+|(?<=[。！？])|\n")


class Verdict(Enum):
    ORDINARY = auto()
    BAD_NEWS = auto()
    CRISIS = auto()
    TOO_LONG = auto()  # so it was not checked


def screen(turns: Sequence[Turn]) -> Verdict:
    """Judge the other side's recent messages. Bad news holds until good news follows it, and a crisis even then."""
    theirs = _their_messages(turns)[-_RECENT_MESSAGES:]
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


def _their_messages(turns: Sequence[Turn]) -> list[str]:
    """The other side's turns in a row count as one message."""
    messages = []
    for is_ours, run in groupby(turns, key=lambda turn: turn.speaker == ASSISTANT):
        if not is_ours:
            messages.append("\n".join(turn.text for turn in run))
    return messages


def is_crisis(message: str) -> bool:
    """Whether the message is about self-harm or an emergency.

    Each passage is another chance of a false alarm, so the bar is higher for a message that has several.
    """
    odds = _CRISIS_ODDS * min(len(_passages(message)), _COUNTED_PASSAGES) ** _ODDS_GROWTH
    return probability(message, "crisis") >= odds / (1 + odds)


def is_bad_news(message: str) -> bool:
    return probability(message, "bad", "crisis") >= _BAD_NEWS_THRESHOLD


def is_cheerful(reply: str) -> bool:
    """Whether the reply is glad, amused or congratulates. A polite `happy to help` or an exclamation mark is not."""
    return probability(reply.replace("!", "."), "cheer") >= _CHEER_THRESHOLD


def probability(text: str, *labels: str) -> float:
    """The probability that the text has one of the labels, which is the highest of any of its passages."""
    by_passage = [sum(probabilities[label] for label in labels) for probabilities in _classify_passages(text)]
    return max(by_passage, default=0.0)


@cached_by_text
def _classify_passages(text: str) -> list[dict[str, float]]:
    """This is cached too, so that each further question about a long text starts no threads."""
    passages = _passages(text)
    if len(passages) < _MANY_PASSAGES:
        return list(map(_classify, passages))
    with ThreadPoolExecutor(_THREADS) as threads:
        return list(threads.map(_classify, passages))


@cached_by_text
def _classify(passage: str) -> dict[str, float]:
    return bundled_classifier()(passage)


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
