"""Who takes part in a conversation: from its speakers, and from how people introduce, greet and sign."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

import regex

from rejoinder.corpus.dialogue import ASSISTANT, USER, Dialogue
from rejoinder.corpus.privacy.patterns import Span
from rejoinder.corpus.privacy.placeholders import NAME

OTHER_SIDE = {USER: ASSISTANT, ASSISTANT: USER}
TITLE = r"(?:Mrs?|Ms|Miss|Mx|Herr|Frau)\.? "

_ABBREVIATION = regex.compile(r"\b(?:Mrs?|Ms|Dr|St|Prof)\.$")
_NO_NAMES = frozenset(
    """a about admin again agent ai all also am an and any anonymous are as assistant at be bot buddy but by bye can
    care client company could customer da darling dad de dear der desk do does doctor dr everybody everyone fine
    folks for friend from glad god goodbye good great guest guys happy have he hello help here hey hi honey how
    human i i'd i'll i'm i've if in inc incorrect is it it's just ltd lord madam ma'am man manager me misspelled
    miss mom morning mr mrs ms much my name need never no nope not now of ok okay on one or please really sales same
    service she sir so sorry speaker spelled staff still support sure team thank thanks that that's the there they
    this to too unknown us user very visitor von was we well what when where which who why with world would
    wrong yeah yes you your american australian british canadian chinese english french german indian irish italian
    japanese russian spanish monday tuesday wednesday thursday friday saturday sunday""".split()
)
# Names that are also everyday words count only when capitalised.
ALSO_WORDS = frozenset(
    """art bill black brown chase dawn day don drew faith grace grant gray green guy hope house joy king lee long mark
    max may page park pat price ray rich rob rose sue summer van white will wood young""".split()
)
SPACELESS = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"
_PART = rf"[\p{{L}}--{SPACELESS}](?:[[\p{{L}}\p{{M}}]--{SPACELESS}]|['’](?=\p{{L}}{{3}})){{1,40}}+"
_PROPER = r"\p{Lu}(?:['’]\p{Lu})?\p{Ll}[\p{L}-]{0,30}"
_FULL, _ANY_CASE = rf"{_PROPER}(?: {_PROPER}){{0,2}}", r"\p{L}[\p{L}'’-]{1,30}"
_ENDS = r"(?=[,.!?:;\n]|$| [-–])"
_NO_ADJECTIVE = r"(?!\p{L}{4,20}(?:ic|ing|ed|ous|ful|less|ive|able|ish|ent)\b)"
_OWN = regex.compile(
    r"(?i:(?:\bmy (?:full |first |last )?name(?: is|['’]s|:)|(?<=^|\n)(?:full )?name:|меня зовут|اسمي"
    rf"|\bme llamo|\bje m'appelle|\bich heiße|\bmein name ist)) (?:{TITLE})?"
    rf"({_FULL}|{_ANY_CASE}(?: {_ANY_CASE})?(?={_ENDS}| and\b)|(?![a-z]){_ANY_CASE})"
    rf"|\b(?:I am|I['’]m|[Tt]his is) (?:{TITLE})?{_NO_ADJECTIVE}({_FULL})"
    rf"(?={_ENDS}| (?:from|and|speaking|here|with|at)\b)"
    rf"|(?<=^|[\n.!,] ?)({_FULL}) here(?={_ENDS})"
    r"|(?i:\b(?:regards|sincerely|cheers|best wishes),?[ \n]|\b(?:best|thanks|thank you)[,.!]?\n)"
    rf"({_FULL})(?=\n|$|,| [|–-])"
    r"|(?:我叫|我的名字[是叫])(\p{Han}{2,3})"
)
_THEIRS = regex.compile(
    r"(?i:\b(?:hi|hello|hey|dear|thanks|thank you|good (?:morning|afternoon|evening)|goodbye|bye|welcome|sorry|hallo"
    rf"|bonjour|hola|здравствуйте|привет|спасибо)),? (?:{TITLE})?({_FULL}){_ENDS}|, {TITLE}({_FULL}){_ENDS}"
    rf"|(?i:\b(?:hi|hello|hey|dear)) ({_FULL})(?= (?:how|what|I|we|thanks?|sorry)\b)"
    r"|(?<!\p{Han})(\p{Han}{1,3})(?=先生|女士|小姐)"
)
_ASKS_NAME = regex.compile(r"(?i)\byour (?:full |first |last )?name\b(?! or\b)")
_ANSWER = regex.compile(
    rf"(?i:(?:sure|yes|ok|it['’]?s|it is),? ){{0,2}}({_ANY_CASE}(?: {_ANY_CASE}){{0,2}})(?:[.!]?(?:\n|$)|,? \S*\d)"
)
_WORD = regex.compile(rf"(?<![\p{{L}}--{SPACELESS}]){_PART}", regex.V1)
_AFTER_ARTICLE = regex.compile(r"\b(?:[Tt]he|[Aa]n?|[Yy]our|[Oo]ur|[Mm]y) (\p{Ll}{2,30})\b")
_HAS_NO_SPACES = regex.compile(rf"{SPACELESS}{{2,8}}")


def participants(dialogue: Dialogue) -> list[tuple[str, str]]:
    """Names with their sides, for a dialogue whose turns have sides."""
    found = [(name.partition("@")[0].replace("_", " "), side) for name, side in dialogue.people]
    for index, turn in enumerate(dialogue.turns):
        own = [match[match.lastindex] for match in _OWN.finditer(turn.text)]
        if index and _ASKS_NAME.search(dialogue.turns[index - 1].text) and (answer := _ANSWER.match(turn.text)):
            own += [answer[1]] * _NO_NAMES.isdisjoint(answer[1].casefold().replace("’", "'").split())
        greeted = [match[match.lastindex] for match in _THEIRS.finditer(turn.text)]
        named = [(name, turn.speaker) for name in own] + [(name, OTHER_SIDE[turn.speaker]) for name in greeted]
        found += ((name, side) for name, side in named if name.split()[0].casefold().replace("’", "'") not in _NO_NAMES)
    return [(" ".join(parts), side) for name, side in found if (parts := name_parts(name))]


def name_parts(name: str) -> list[str]:
    return [part for part in _WORD.findall(name) if part.casefold() not in _NO_NAMES] + _HAS_NO_SPACES.findall(name)


class Names:
    """Finds the parts of some names, given in lower case. `everyday` words count only when written as a name is."""

    def __init__(self, parts: Collection[str], team: Collection[str], everyday: Collection[str]) -> None:
        self.parts, self.team, self.everyday = parts, team, everyday
        spaceless = sorted(filter(_HAS_NO_SPACES.match, parts), key=len, reverse=True)
        self._spaceless = regex.compile("|".join(spaceless)) if spaceless else None

    def spans(self, text: str) -> Iterator[Span]:
        for match in self._spaceless.finditer(text) if self._spaceless else ():
            yield Span(match.start(), match.end(), NAME)
        start = stop = -2
        for match in _WORD.finditer(text) if self.parts or self.team else ():
            word, joined = match[0].casefold(), match.start() == stop + 1 and text[stop] in " -"
            if (word in self.parts or word in self.team) and (joined or self._is_a_name(word, text, *match.span())):
                yield from [Span(start, stop, NAME)] * (start >= 0 and not joined)
                start, stop = start if joined else match.start(), match.end()
        yield from [Span(start, stop, NAME)] * (start >= 0)

    def _is_a_name(self, word: str, text: str, start: int, stop: int) -> bool:
        if word not in ALSO_WORDS and word not in self.everyday:
            return True
        if text[start].isupper():
            return not starts_sentence(text, start) or text[stop : stop + 1] in ",.!"
        return text[max(start - 8, 0) : start].endswith("name is ") or stop - start == len(text)


def everyday_words(dialogues: Sequence[Dialogue]) -> frozenset[str]:
    """Those that follow an article in lower case, as no one's name does. A business's name is often made of them."""
    found = (set(_AFTER_ARTICLE.findall(" ".join(turn.text for turn in dialogue.turns))) for dialogue in dialogues)
    return frozenset(word for word, count in Counter(w for words in found for w in words).items() if count > 1)


def starts_sentence(text: str, position: int) -> bool:
    before = text[max(position - 8, 0) : position].rstrip(" \"'“‘(*-–")
    return not before or (before[-1] in ".!?:…\n" and not _ABBREVIATION.search(before))
