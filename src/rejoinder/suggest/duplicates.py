"""Whether two replies say the same, so that only one of them is shown."""

import unicodedata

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


def is_near_duplicate(first: str, second: str) -> bool:
    """Whether they differ only in ways that are known to keep the meaning.

    How many words they share tells nothing, since a single other word can reverse the longest reply.
    """
    same_words = dedup_key(first) == dedup_key(second) or _paraphrase_key(first) == _paraphrase_key(second)
    return same_words and _FIGURE.findall(first) == _FIGURE.findall(second)


@cached_by_text
def dedup_key(text: str) -> str:
    """A key that is equal for texts that differ only in case, punctuation or fillers."""
    folded = words(unicodedata.normalize("NFKC", text).casefold())
    respelt = [_SPELLINGS.get(word, word).replace("'", "") for word in folded]
    key = "".join(word for word in respelt if word not in _FILLERS)
    if respelt and not key:  # all replies of fillers alone say the same
        return "ok"
    return key


@cached_by_text
def _paraphrase_key(text: str) -> str:
    """The `dedup_key`, with contractions written out and one word for each set of synonyms."""
    text = " ".join(words(text)).replace("can't", "can not").replace("won't", "will not")
    for short, full in _CONTRACTIONS.items():
        text = text.replace(short, full)
    return dedup_key(" ".join(_SYNONYMS.get(word, word) for word in text.split() if word not in _DISPENSABLE))
