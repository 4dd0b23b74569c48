"""Replies that are withheld for their words. A list catches swearing, slurs and plain insults, and nothing subtler."""

import re
import unicodedata
from collections.abc import Iterable

from rejoinder.corpus.words import words

_INSULT = "(?:stupid|dumb|useless|pathetic|worthless|ugly|clueless|incompetent|liar|loser|fool|jerk|disgrace)"
_OFFENSIVE = re.compile(
    r"\b(?:\w*fu+c+k+\w*|f[ck]k?i?n?g?|wtf|stfu|(?:bull|dip|horse)?shit(?:s|ty|ting|head|hole)?|bitch\w*|cunts?|twats?"
    r"|(?:dumb|jack)ass\w*|(?:ass|arse)holes?|(?:your|my|an|kick) (?:ass|arse)|bastards?|dickheads?|pricks?|wankers?"
    r"|bollocks|piss(?:ed)? off|goddamn\w*|damn(?:it)?|crap(?:py)?|sluts?|whores?|douche\w*|cocksuck\w*|blowjobs?"
    r"|idiot\w*|moron\w*|imbeciles?|retard(?:s|ed)?|scumbags?|nigg\w+|fag(?:got)?s?|dykes?|trann(?:y|ies)|kikes?|chinks?"
    r"|spics?|wetbacks?|gooks?|ragheads?|pakis?|coons?"
    rf"|you(?:'re| are|r)? (?:(?:so|such|really|just|being|a|an|too|very) )*{_INSULT}|shut up|screw you|go to hell"
    r"|(?:kill|hang) yourself|(?:kill|hurt|hate) you|you suck|^get lost|nobody cares"
    r"|schei(?:ss|ß)\w*|arschloch\w*|hurensohn|wichser|mierda|puta|gilipollas|pendej[oa]s?|cabr[oó]n|merde|putain"
    r"|connard|salope|caralho|cazzo|stronz[oa]|(?:на|по|о)?ху[йеяёи]\w*|\w*пизд\w*|(?:за|у|вы|долбо)?[её]б(?:а|у|ёт|л)\w*"
    r"|бля(?:д\w*|ть)?|сук[аиу]|мудак\w*|пид[оа]р\w*|идиот\w*|дебил\w*|заткнись|شرموط\w*|كس|منيوك|قحب[ةه]|غبي|حقير)\b"
    r"|他 妈 的|[操肏草] 你|傻 [逼屄]|混 蛋|王 八 蛋|白 痴|去 死|贱 人|婊 子|闭 嘴|🖕"
)
_MASKED = re.compile(r"(?i)\b(?:f[*#@]+c?k|f\*{2,}|sh[*!1]t|s\*{2,}t?|b[*!1]tch|a[*$]{2}|c\*nt)\w*(?![\w*@])")


def _plain(text: str) -> str:
    return " ".join(words(unicodedata.normalize("NFKC", text).casefold()))


class Offence:
    def __init__(self, polite: bool, blocked: Iterable[str]) -> None:
        """A blocked entry is a word or a phrase in any case. One that ends in `*` also blocks what it begins."""
        self.polite = polite
        entries = {_plain(entry): entry.strip().endswith("*") for entry in blocked}
        self.blocked = [f" {entry}{' ' * (not is_stem)}" for entry, is_stem in entries.items() if entry]

    def found_in(self, text: str) -> bool:
        plain = _plain(text)
        spaced = f" {plain} ", f" {plain.replace(chr(39), ' ')} "  # the second finds a name in its possessive
        if any(entry in each for entry in self.blocked for each in spaced):
            return True
        return self.polite and bool(_OFFENSIVE.search(plain) or _MASKED.search(text))
