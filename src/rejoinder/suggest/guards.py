"""What is never shown: a broken reply, or two that say the same."""

import unicodedata
from collections.abc import Iterable

import regex

from rejoinder.text.caching import cached_by_text
from rejoinder.text.words import words

_FILLERS = {
    *("ah", "er", "hey", "hm", "hmm", "oh", "uh", "um", "wow"),
    *("actually", "alright", "and", "anyway", "basically", "honestly", "ok", "please", "so", "then", "well"),
    *("just", "like", "quite", "really", "very"),
}
_SPELLINGS = {"okay": "ok", "yeah": "yes", "yep": "yes"}
_CONTRACTIONS = {"n't": " not", "'s": " is", "'m": " am", "'re": " are", "'ll": " will", "'ve": " have"}
_DISPENSABLE = {"the", "kindly", "sir", "madam", "ma'am"}
_SYNONYMS = {"cannot": "can not", "could": "can", "thanks": "thank you", "hi": "hello", "bye": "goodbye"}
_FIGURE = regex.compile(r"(?:(?<!\w)-)?\d+(?:[.,:/]\d+)*|[\p{Sc}\p{Sm}%✓✗]")


def is_presentable(text: str, special_tokens: Iterable[str]) -> bool:
    """It has a word or an emoji, and no half of a character, control character or spelled-out special token."""
    broken = any(char == "\ufffd" or (unicodedata.category(char) == "Cc" and char != "\n") for char in text)
    return bool(words(text)) and not broken and not any(token in text for token in special_tokens)


@cached_by_text
def dedup_key(text: str) -> str:
    """Equal for texts that differ only in case, punctuation or fillers."""
    plain = words(unicodedata.normalize("NFKC", text).casefold())
    run = [_SPELLINGS.get(word, word).replace("'", "") for word in plain]
    return "".join(word for word in run if word not in _FILLERS) or "ok" * bool(run)


@cached_by_text
def _meaning(text: str) -> str:
    """The gist, with contractions written out and one word for each set of synonyms."""
    text = " ".join(words(text)).replace("can't", "can not").replace("won't", "will not")
    for short, full in _CONTRACTIONS.items():
        text = text.replace(short, full)
    return dedup_key(" ".join(_SYNONYMS.get(word, word) for word in text.split() if word not in _DISPENSABLE))


def is_near_duplicate(first: str, second: str) -> bool:
    """They differ only in ways that are known to keep the meaning.

    How many words they share tells nothing, since a single other word can reverse the longest reply.
    """
    same_words = dedup_key(first) == dedup_key(second) or _meaning(first) == _meaning(second)
    return same_words and _FIGURE.findall(first) == _FIGURE.findall(second)
