"""What stands for a private value: `[email]` in the turns of the side it came from, `[your email]` in the other's."""

import re

NAME, EMAIL, PHONE, CARD = "name", "email", "phone", "card"
NUMBER, KEY, ADDRESS, LINK = "number", "key", "address", "link"
# These three stand for whatever is too rare to be learned: capitalised words, figures, and any other word.
NOUN, AMOUNT, WORD = "noun", "amount", "word"
PRICE, DATE, TIME = "price", "date", "time"

_KINDS = NAME, EMAIL, PHONE, CARD, NUMBER, KEY, ADDRESS, LINK, NOUN, AMOUNT, WORD, PRICE, DATE, TIME
_SHOWN_AS = {NOUN: NAME, AMOUNT: NUMBER}
PLACEHOLDER = re.compile(rf"\[(your )?({'|'.join(_KINDS)})\]")


def placeholder(kind: str, theirs: bool = False) -> str:
    return f"[{'your ' * theirs}{kind}]"


def blank(kind: str) -> str:
    """As an agent sees it."""
    return placeholder(_SHOWN_AS.get(kind, kind))
