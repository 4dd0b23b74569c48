"""What stands for a private value: `[email]` in the turns of the side it came from, `[your email]` in the other's."""

import re

NAME, EMAIL, PHONE, CARD = "name", "email", "phone", "card"
NUMBER, KEY, ADDRESS, LINK = "number", "key", "address", "link"
# These three stand for whatever is too rare to be learned: capitalised words, figures, and any other word.
NOUN, AMOUNT, WORD = "noun", "amount", "word"
PERSONAL = "personal"  # a fact about someone's health, family or the like
PRICE, DATE, TIME = "price", "date", "time"

_KINDS = NAME, EMAIL, PHONE, CARD, NUMBER, KEY, ADDRESS, LINK, NOUN, AMOUNT, WORD, PERSONAL, PRICE, DATE, TIME
_SHOWN_AS = {NOUN: NAME, AMOUNT: NUMBER, PERSONAL: WORD}
PLACEHOLDER = re.compile(rf"\[(your )?({'|'.join(_KINDS)})\]")


def placeholder(kind: str, theirs: bool = False) -> str:
    return f"[your {kind}]" if theirs else f"[{kind}]"


def has_gap(text: str) -> bool:
    """It lacks words that no agent could guess, and so is no use as a reply."""
    return f"{WORD}]" in text or f"{PERSONAL}]" in text


def blank(kind: str) -> str:
    """As an agent sees it."""
    return placeholder(_SHOWN_AS.get(kind, kind))
