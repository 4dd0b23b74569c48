"""How the papers' scripts cut text into tokens."""

import re

from rejoinder.corpus.words import detokenise

TOKENIZER = "wordpunct-lower"

Tokens = list[str]


def paper_tokens(text: str) -> Tokens:
    """Runs of letters or of punctuation, in lower case, whatever the spacing was: `don't` is three tokens."""
    return re.findall(r"\w+|[^\w\s]+", detokenise(text).lower())
