"""Which language a text is in.

A log in several languages is answered in the customer's, and English word lists apply only to English text.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any

from rejoinder.text.caching import cached_by_text
from rejoinder.text.placeholders import PLACEHOLDER
from rejoinder.text.words import words

UNKNOWN = ""
_MAX_CHARACTERS = 500
_MIN_CONFIDENCE = 0.6
# A language is one of a log's own if it has this share of the conversations, and this many.
_MIN_SHARE = 0.01
_MIN_CONVERSATIONS = 3

_ENGLISH = frozenset(
    """the and you your you're i i'm i'll it it's is are that that's this to of for with have has had be can not don't
    what how why when where who they she him his we my our will would did does was were at about just so very yes
    sorry thanks thank please hope good tell ask""".split()
)
# Common in French, Spanish, Portuguese, Italian, German, Dutch or a Nordic language, and not words of English.
_FOREIGN = frozenset(
    """le la les un une du des de je j'ai vous votre nous notre est c'est il et en avec pour ce sur pas aucun petit
    merci bonjour colis commande livraison el los las lo una su sus tu ya que por para con se te del y gracias hola
    pedido um uma seu sua com di che per der das den dem ein eine ich sie ihr ihre ihnen wir ist und nicht bitte wo
    hier mit zu es het een ik uw niet wij voor jeg jag det er og och ikke inte din vi har kan tak takk tack""".split()
)
_FOREIGN_ENDINGS = ("ado", "ido")  # of the participles that follow Spanish `he`


@cached_by_text
def language_of(text: str) -> str:
    """The text's ISO 639 code, or UNKNOWN if it says too little."""
    language, confidence = _identifier().classify(PLACEHOLDER.sub("", text[:_MAX_CHARACTERS]))
    return str(language) if confidence >= _MIN_CONFIDENCE else UNKNOWN


def conversation_languages(conversations: Sequence[str], known: Sequence[str] = ()) -> list[str]:
    """The language of each conversation, given its replies as one text. All are UNKNOWN unless the log has several.

    `known` lists the languages of earlier logs.
    """
    languages = [language_of(conversation) for conversation in conversations]
    min_count = max(_MIN_SHARE * len(languages), _MIN_CONVERSATIONS)
    usual = {language for language, count in Counter(languages).items() if count >= min_count}
    usual = usual.union(known) - {UNKNOWN}
    return [language if language in usual and len(usual) > 1 else UNKNOWN for language in languages]


def is_english(text: str) -> bool:
    """Whether English word lists apply: French `retard` and Spanish `he` are not the English words.

    They do unless the text has more foreign words than common English ones, so a text too short to tell is English.
    """
    text_words = words(text)
    english = sum(word in _ENGLISH for word in text_words)
    foreign = sum(
        word in _FOREIGN or word.endswith(_FOREIGN_ENDINGS) or (word.isalpha() and not word.isascii())
        for word in text_words
    )
    return english >= foreign


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
