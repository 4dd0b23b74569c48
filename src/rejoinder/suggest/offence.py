"""Finding blocked and offensive words. The lists catch swearing, slurs and plain insults, and nothing subtler."""

import re
import unicodedata
from collections.abc import Iterable

from rejoinder.text.language import is_english
from rejoinder.text.words import words

_VERY = "(?:(?:so|such|really|just|being|a|an|too|very) )*"
_INSULT = "(?:stupid|dumb|useless|pathetic|worthless|ugly|clueless|incompetent|liar|loser|fool|jerk|disgrace)"
# These also have a harmless meaning, in English or in another language.
_AMBIGUOUS_NAME = (
    r"(?:bitch\w*|bastards?|pricks?|sluts?|douches?|retard(?:s|ed)?|fag(?:got)?s?|dykes?|trann(?:y|ies)|kikes?|chinks?"
    r"|spics?|coons?)"
)
_OFFENSIVE = re.compile(
    r"\b(?:\w*fu+c+k+\w*|f(?:c?k|c?ki?ng?)|wtf|stfu|(?:bull|dip|horse)?shit(?:s|ty|ting|head|hole)?|cunts?|twats?"
    r"|(?:dumb|jack)ass\w*|(?:ass|arse)holes?|(?:your|my|an|kick) (?:ass|arse)|dickheads?|wankers?"
    r"|bollocks|piss(?:ed)? off|goddamn\w*|damn(?:it)?|crap(?:py)?|whores?|douchebags?|cocksuck\w*|blowjobs?"
    r"|idiot(?:s|ic|en|es?|as?|i)?(?! proof)|moron(?:s|ic)?|imbeciles?|scumbags?|nigg(?:er|a|ah|uh)[sz]?"
    r"|wetbacks?|gooks?|ragheads?|pakis?"
    rf"|you(?:'re| are|r)? {_VERY}{_INSULT}|you(?:'re| are)? {_VERY}{_AMBIGUOUS_NAME}"
    r"|shut up|screw you|go to hell|(?:kill|hang) yourself|hate you|you suck|^get lost|nobody cares"
    r"|schei(?:ss|ß)\w*|arschloch\w*|hurensohn|wichser|mierda|puta|gilipollas|pendej[oa]s?|cabr[oó]n|merde|putain"
    r"|connard|salope|caralho|cazzo|stronz[oa]|(?:на|по|о)?ху[йеяёи]\w*|\w*пизд\w*|(?:за|у|вы|долбо)?[её]б(?:а|у|ёт|л)\w*"
    r"|бля(?:д\w*|ть)?|сук[аиу]|мудак\w*|пид[оа]р\w*|идиот\w*|дебил\w*|заткнись|شرموط\w*|كس|منيوك|قحب[ةه]|غبي|حقير)\b"
    r"|他 妈 的|[操肏草] 你|傻 [逼屄]|混 蛋|王 八 蛋|白 痴|去 死(?! 皮)|贱 人|婊 子|闭 嘴|🖕"
)
_AMBIGUOUS = re.compile(rf"\b(?:{_AMBIGUOUS_NAME}|(?:kill|hurt) you)\b")
_HARMLESS_PHRASE = re.compile(
    r"\b(?:maine coon|coon ?hound|spic and span|chinks? (?:in|of)|van dyke|(?:finger|pin|skin|heel) prick|bastard file"
    r"|(?:won't|not|never|shouldn't|doesn't) (?:kill|hurt) you)"
)
_MASKED = re.compile(r"(?i)\b(?:f[*#@]+c?k|f\*{2,}|sh[*!1]t|s\*{2,}t?|b[*!1]tch|a[*$]{2}|c\*nt)\w*(?![\w*@])")


class ProfanityFilter:
    def __init__(self, polite: bool, blocked: Iterable[str]) -> None:
        """Offensive words count only if `polite` is set.

        A blocked entry is a word or a phrase in any case. One that ends in `*` also blocks the words that it begins.
        """
        self._polite = polite
        self._blocked = list[str]()  # with a space at each end that must be a word's boundary
        for entry in blocked:
            if folded := _folded(entry):
                is_stem = entry.strip().endswith("*")
                self._blocked.append(f" {folded}" if is_stem else f" {folded} ")

    def found_in(self, text: str, is_approved: bool = False) -> bool:
        """In a reply that the team has approved, a word with a harmless meaning is taken to have it."""
        folded = _folded(text)
        spaced = f" {folded} "
        without_apostrophes = spaced.replace("'", " ")  # this finds a name in its possessive
        if any(entry in spaced or entry in without_apostrophes for entry in self._blocked):
            return True
        if not self._polite:
            return False
        if _OFFENSIVE.search(folded) or _MASKED.search(text):
            return True
        return not is_approved and bool(_AMBIGUOUS.search(_HARMLESS_PHRASE.sub("", folded))) and is_english(text)


def _folded(text: str) -> str:
    """The text's words in one case and form, with a space between each two."""
    return " ".join(words(unicodedata.normalize("NFKC", text).casefold()))
