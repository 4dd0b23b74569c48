"""What stands for a private value: `[email]` in the turns of the side it came from, `[your email]` in the other's."""

import re

NAME = "name"
EMAIL = "email"
PHONE = "phone"
CARD = "card"
NUMBER = "number"
KEY = "key"
ADDRESS = "address"
LINK = "link"
PRICE = "price"
DATE = "date"
TIME = "time"
PERSONAL = "personal"  # a fact about someone's health, family or the like

# These three stand for whatever is too rare to be learned.
NOUN = "noun"  # a capitalised word
AMOUNT = "amount"  # a figure
WORD = "word"  # any other word

_KINDS = NAME, EMAIL, PHONE, CARD, NUMBER, KEY, ADDRESS, LINK, NOUN, AMOUNT, WORD, PERSONAL, PRICE, DATE, TIME
_SHOWN_AS = {NOUN: NAME, AMOUNT: NUMBER, PERSONAL: WORD}
PLACEHOLDER = re.compile(rf"\[(your )?({'|'.join(_KINDS)})\]")


def placeholder(kind: str, theirs: bool = False) -> str:
    return f"[your {kind}]" if theirs else f"[{kind}]"


def has_gap(text: str) -> bool:
    """Whether the text lacks words that no agent could guess, and so is no use as a reply."""
    return f"{WORD}]" in text or f"{PERSONAL}]" in text


def blank(kind: str) -> str:
    """The placeholder that an agent is shown for a value of this kind."""
    return placeholder(_SHOWN_AS.get(kind, kind))
