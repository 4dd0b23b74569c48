"""Finding replies that guess at somebody's gender. A first name does not give one."""

from collections.abc import Iterable
from dataclasses import dataclass

import regex

from rejoinder.dialogues.dialogue import ASSISTANT, Turn
from rejoinder.text.language import is_english

_EXCLAMATION = regex.compile(r"(?i)\boh,? (?:man|boy|brother)\b")
_EITHER = regex.compile(
    r"(?i)\b(?:he|him|his|sir|boy|man|brothers?)(?: or |/)(?:a )?(?:she|hers?|madam|girl|woman|sisters?)\b"
)


def _any_of(alternatives: str) -> str:
    return f"(?:{'|'.join(alternatives.split())})"


class _Gender:
    """The patterns that show one gender."""

    def __init__(self, pronouns: str, nouns: str, addresses: str, titles: str) -> None:
        """Pronouns and nouns are English. A title is followed by a name, and a form of address stands alone."""
        noun = _any_of(nouns)
        address = _any_of(addresses)
        titled = rf"(?-i:{_any_of(titles)}\.? [\p{{Lu}}\[#])"
        self.mention = regex.compile(rf"(?i)\b(?:{_any_of(pronouns)}|(?:step|grand|god)?{noun}s?)\b")
        self.own_relative = regex.compile(rf"(?i)\b(?:my|our) (?:\w+ )?(?:step|grand|god)?{noun}s?\b")
        self.address = regex.compile(rf"(?i)\b(?:{address}\b|{titled})")
        self.titled_name = regex.compile(rf"(?i)\b{titled}")
        self.self_description = regex.compile(
            rf"(?i)\b(?:i'm|i am|as) (?:an?|the|his|her|their) (?:\w+ )?{noun}\b(?!')"
        )


_GENDERS = (
    _Gender(
        pronouns="he hes him his himself",
        nouns="""man men boy guy(?!s) gentleman gentlemen lad bloke chap father dad daddy papa grandpa
            grandad son brother husband hubby boyfriend fiancé groom uncle nephew widower""",
        addresses="sir mr mister monsieur señor senhor signore meneer",
        titles="[Mm]r Herrn? Sr",
    ),
    _Gender(
        pronouns="she shes her hers herself",
        nouns="""woman women girl lady ladies mother mum mom mummy mommy mama grandma granny gran nan nana
            daughter sister wife girlfriend fiancée bride aunt auntie niece widow""",
        addresses=r"""madam ma'?am mrs (?<=,\s)miss(?=[.,!?]|$) madame mademoiselle señora señorita senhora signora
            mevrouw""",
        titles="[Mm]rs Ms Miss Frau Mme Sra",
    ),
)


@dataclass(frozen=True)
class GivenGenders:
    """The genders that a conversation gives: of anybody in it, and of the person whom we answer."""

    of_anybody: frozenset[_Gender]
    of_addressee: frozenset[_Gender]

    @classmethod
    def in_turns(cls, turns: Iterable[Turn]) -> "GivenGenders":
        anybody = set[_Gender]()
        addressee = set[_Gender]()
        for turn in turns:
            text = _gendered_part(turn.text)
            for gender in _GENDERS:
                if gender.mention.search(text) or gender.titled_name.search(text):
                    anybody.add(gender)
                # Their `sir` is said to us, and tells nothing about them.
                signs = [gender.address] if turn.speaker == ASSISTANT else [gender.titled_name, gender.self_description]
                if any(sign.search(text) for sign in signs):
                    addressee.add(gender)
        return cls(frozenset(anybody), frozenset(addressee))

    def are_exceeded_by(self, reply: str) -> bool:
        """Whether the reply gives somebody a gender that the conversation does not. We may name our own relatives."""
        text = _gendered_part(reply)
        for gender in _GENDERS:
            if gender not in self.of_addressee and gender.address.search(text):
                return True
            is_given = gender in self.of_anybody or gender.own_relative.search(text)
            if not is_given and gender.mention.search(text) and is_english(text):
                return True
        return False


def _gendered_part(text: str) -> str:
    """The text without `oh boy`, `he or she` and the like, which give nobody a gender."""
    return _EITHER.sub("", _EXCLAMATION.sub("", text.replace("’", "'")))
