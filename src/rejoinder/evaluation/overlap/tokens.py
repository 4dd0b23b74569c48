"""How the papers' scripts cut text into tokens."""

import re

from rejoinder.text.words import detokenise

TOKENIZER = "wordpunct-lower"
_SPACELESS = "\u3040-\u30ff\u3400-\u9fff"  # kana and Han count a character at a time

Tokens = list[str]


def paper_tokens(text: str) -> Tokens:
    """Runs of letters or of punctuation, in lower case, whatever the spacing was: `don't` is three tokens."""
    return re.findall(rf"[{_SPACELESS}]|[^\W{_SPACELESS}]+|[^\w\s]+", detokenise(text).lower())
