"""Which language a text is in."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any

from rejoinder.text.caching import cached_by_text
from rejoinder.text.placeholders import PLACEHOLDER
from rejoinder.text.words import words

# Which language a text is in, so that a log in several is answered in the customer's.

UNKNOWN = ""
_CHARACTERS = 500
_CONFIDENT = 0.6
_MIN_SHARE, _FEWEST = 0.01, 3  # of a log's conversations, for a language to count as one of its own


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
    least = max(_MIN_SHARE * len(found), _FEWEST)
    usual = {language for language, count in Counter(found).items() if count >= least}.union(known) - {UNKNOWN}
    return [language if language in usual and len(usual) > 1 else UNKNOWN for language in found]


# Whether English word lists apply to a text. French `retard` and Spanish `he` are not the English words.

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


def is_english(text: str) -> bool:
    """It has no more foreign words than common English ones. A text too short to tell counts as English."""
    run = words(text)
    foreign = sum(
        word in _FOREIGN or word.endswith(_FOREIGN_ENDINGS) or (word.isalpha() and not word.isascii()) for word in run
    )
    return sum(word in _ENGLISH for word in run) >= foreign
