"""Which language a text is in, so that a log in several is answered in the customer's."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any

from rejoinder.corpus.caching import cached_by_text
from rejoinder.corpus.privacy.placeholders import PLACEHOLDER

UNKNOWN = ""
_CHARACTERS = 500
_CONFIDENT = 0.6
_LEAST_SHARE, _FEWEST = 0.01, 3  # of a log's conversations, for a language to count as one of its own


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


@cached_by_text
def language_of(text: str) -> str:
    """Its ISO 639 code, or UNKNOWN if it says too little."""
    language, confidence = _identifier().classify(PLACEHOLDER.sub("", text[:_CHARACTERS]))
    return str(language) if confidence >= _CONFIDENT else UNKNOWN


def languages_of_a_log(conversations: Sequence[str], known: Sequence[str] = ()) -> list[str]:
    """For the replies of each conversation, as one text. All are UNKNOWN unless the log has several languages.

    The `known` ones are those of earlier logs.
    """
    found = list(map(language_of, conversations))
    least = max(_LEAST_SHARE * len(found), _FEWEST)
    usual = {language for language, count in Counter(found).items() if count >= least}.union(known) - {UNKNOWN}
    return [language if language in usual and len(usual) > 1 else UNKNOWN for language in found]
