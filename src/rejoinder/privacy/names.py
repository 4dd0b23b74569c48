"""People's names: who takes part in a conversation, and where a text names them.

Participants are known from the speakers, and from how people introduce themselves, greet and sign.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import regex

from rejoinder.dialogues.dialogue import ASSISTANT, USER, Dialogue, Turn
from rejoinder.privacy.rules import SPACELESS, Rule, Rules, Span, any_of, find_all, units, whole_text
from rejoinder.text.placeholders import NAME

_OTHER_SIDE = {USER: ASSISTANT, ASSISTANT: USER}
_TITLES = (
    "mr|mrs|ms|mx|herr|herrn|frau|monsieur|madame|mme|mlle|señor|señora|sr|sra|srta|signor|signora|sig|sig.ra|senhor"
    "|senhora|meneer|mevrouw|heer|dhr|mevr"
)
_TITLE = rf"(?:{any_of(_TITLES)}|\bMiss|\bM(?=\.))\.? (?:(?:Dr|Prof)\.? )?"

_ABBREVIATION = regex.compile(r"\b(?:Mrs?|Ms|Dr|St|Prof)\.$")
_NOT_NAMES = frozenset(
    """a about admin again agent ai all also am an and any anonymous are as assistant at be bot buddy but by bye can
    care client company could customer da darling dad de dear der desk do does doctor dr everybody everyone fine folks
    for friend from glad god goodbye good great guest guys happy have he hello help here hey hi honey how human i i'd
    i'll i'm i've if in inc incorrect is it it's just ltd lord madam ma'am man manager me misspelled miss mom morning mr
    mrs ms much my name need never no nope not now of ok okay on one or please really sales same service she sir so
    sorry speaker spelled staff still support sure team thank thanks that that's the there they this to too unknown us
    user very visitor von was we well what when where which who why with world would wrong yeah yes you your american
    australian british canadian chinese english french german indian irish italian japanese russian spanish monday
    tuesday wednesday thursday friday saturday sunday missing misspelt blank different correct gmbh llc accounts billing
    department office reception services solutions group shop store hotel herr frau damen herren kunde kundin
    kundenservice zusammen ihr ihre dein sie ich falsch nicht monsieur madame équipe je señor señora señores equipo
    cliente signor signora signore senhor senhora equipe equipa heer meneer mevrouw klant klantenservice allemaal ik el
    la le il""".split()
)
# Common first names, which make "I'm Sarah" an introduction where "I'm Deaf" is none. The list is model-written.
FIRST_NAMES = frozenset(
    """aaron abdul abigail adam adrian adriana ahmad ahmed aisha alan albert alberto alejandra alejandro alessandra
    alessandro alex alexander alexandra alexandre alexis ali alice alicia alison amanda amelia amir amit amy ana andrea
    andreas andrew andré andrés andy angela anita anja ann anna anne annie anthony antoine antonio antónio arjun arthur
    ashley barbara bart beatriz becky ben benjamin bernd beth betty bob brandon brenda brian bruno camille carl carla
    carlos carmen carol carolina caroline catherine charles charlie charlotte chiara chloe chloé chris christina
    christine christopher claire clara claudia colin connor craig cristina cynthia daan dan daniel daniela danielle
    danny dave david davide deborah debbie denise dennis diana diane diego dimitri dirk dominic donald donna dylan
    eduardo edward elena eleanor elisa elizabeth ella ellen emily emma eric erik erin ethan eva fabio fatima federico
    felix fernanda fernando fiona florian francesca francesco francisco françois gabriel gabriela gary gemma george
    georgia giovanni giulia giuseppe graham greg hannah hans harry hassan heather helen helena henry holly hugo ian
    ibrahim ines inês ingrid irene isabel isabella isabelle ivan ivo jack jacob jacques jake james jamie jan jane janet
    jason javier jean jeff jennifer jenny jeremy jeroen jess jessica jill jim jo joan joana joanna joe john jonas
    jonathan jorge jose joseph josh joshua josé joão juan julia julian julie julien justin jürgen karen karin karl kate
    katharina katherine kathy katie keith kelly ken kevin kim klaus kyle lars laura lauren lea leah lena leo leon liam
    lily linda lisa lorenzo louis louise luca lucas lucia lucy lucía luis luke lukas léa maarten manuel marc marco
    marcus margaret maria marie marina mario mark marta martin martina mary maría matt matteo matthew matthias max megan
    mehmet melanie melissa mia michael michel michelle miguel mike mohamed mohammed monica monika muhammad nadia nancy
    naomi natalie natasha nathalie nathan neil nick nicola nicolas nicole niels nina noah nora oliver olga olivia
    olivier omar orla oscar owen pablo paola paolo patricia patrick paul paula pedro peter petra phil philip philippe
    pierre pieter priya rachel rafael rahul raj rebecca ricardo richard rita robert roberto robin rosa ruth ryan sabine
    sally sam samantha samuel sandra sanne sara sarah scott sean sebastian sergio sharon silvia simon simone sofia
    sophia sophie stefan stefano stephanie stephen steve steven susan susanne sven teresa thomas tiago tim tina tobias
    tom tony tracy tyler ursula valentina vanessa victor victoria vincent wei wendy willem william wolfgang yasmin yuki
    yusuf zoe""".split()
)
# Names that are also everyday words count only when capitalised.
_EVERYDAY_WORDS = frozenset(
    """art bill black brown chase dawn day don drew faith grace grant gray green guy hope house joy king lee long mark
    max may page park pat price ray rich rob rose sue summer van white will wood young""".split()
)
_PART = rf"[\p{{L}}--{SPACELESS}](?:[[\p{{L}}\p{{M}}]--{SPACELESS}]|['’](?=\p{{L}}{{3}})){{1,40}}+"
_PROPER = r"\p{Lu}(?:['’]\p{Lu})?\p{Ll}[\p{L}-]{0,30}"
_PARTICLE = r"(?:(?:van|von|de|der|den|del|di|da|dos) ){0,2}"
_FULL = rf"{_PROPER}(?: {_PARTICLE}{_PROPER}){{0,2}}"
_ANY_CASE = r"\p{L}[\p{L}'’-]{1,30}"
_ENDS = r"(?=[,.!?:;\n]|$| [-–!])"
_NO_ADJECTIVE = r"(?!\p{L}{4,20}(?:ic|ing|ed|ous|ful|less|ive|able|ish|ent)\b)"
_THEN_A_NAME = rf"<cue>,? (?:[A-ZÀ-ÞĀ-ӿ](?:[^ A-Z'’]|['’][A-Z])|(?i:{_TITLES}|miss)\b)"  # for hints

# The kinds of the spans of `_NAMING` say how a name was given.
_STATED = "stated"
_IMPLIED = "implied"  # what follows "I am" may as well be a faith, a mood or a disability
_GREETED = "greeted"  # so the name is the other side's
_IN_LOWER_CASE = "in lower case"  # only a common first name can be told from other words then

_MY_NAME = (
    "my name is|my name's|my name:|my full name is|my first name is|my last name is|my surname is|меня зовут|اسمي"
    "|me llamo|mi nombre es|je m'appelle|mon nom est|ich heiße|ich heisse|mein name ist|mi chiamo|il mio nome è"
    "|meu nome é|me chamo|chamo-me|mijn naam is|ik heet"
)
_I_AM = "i am|i'm|this is|ich bin|hier ist|hier spricht|je suis|soy|sono|sou|ik ben"
_SIGN_OFFS = (
    "regards|sincerely|cheers|best wishes|grüße|grüßen|grüsse|grüssen|gruß|gruss|mfg|lg|vg|cordialement|salutations"
    "|saludos|saludo|atentamente|saluti|cumprimentos|atenciosamente|groet|groeten|groetjes|mvg"
)
_GREETINGS = (
    "hi|hello|hey|dear|thanks|thank you|good morning|good afternoon|good evening|goodbye|bye|welcome|sorry|hallo|liebe"
    "|lieber|geehrte|geehrter|guten tag|guten morgen|guten abend|danke|bonjour|bonsoir|salut|cher|chère|merci|hola"
    "|estimado|estimada|buenos días|buenas tardes|gracias|ciao|salve|gentile|egregio|caro|cara|buongiorno|buonasera"
    "|grazie|olá|oi|prezado|prezada|bom dia|boa tarde|obrigado|obrigada|beste|geachte|hoi|goedemorgen|goedemiddag"
    "|bedankt|здравствуйте|привет|спасибо"
)
_NAMING = Rules(
    Rule(
        _STATED,
        rf"(?:{any_of(_MY_NAME)}|(?<=^|\n)(?i:(?:full )?name:)) (?:{_TITLE})?"
        rf"(?P<value>{_FULL}|{_ANY_CASE}(?: {_ANY_CASE})?(?={_ENDS}| and\b)|(?![a-z]){_ANY_CASE})",
        f"{_MY_NAME}|name:",
    ),
    Rule(_STATED, r"(?:我叫|我的名字[是叫])(?P<value>\p{Han}{2,3})", hint="我叫|我的名字"),
    Rule(_STATED, rf"<cue>,?[ \n](?P<value>{_FULL})(?=\n|$|,| [|–-])", _SIGN_OFFS),
    Rule(
        _IMPLIED, rf"<cue>[,.!]?\n(?P<value>{_FULL})(?=\n|$|,| [|–-])", "best|thanks|thank you", hint=r"<cue>[,.!]?\n"
    ),
    Rule(
        _IMPLIED,
        rf"<cue> (?:{_TITLE})?{_NO_ADJECTIVE}(?P<value>{_FULL})"
        rf"(?={_ENDS}| (?:from|and|speaking|here|with|at|und|et|y|e|en)\b)",
        _I_AM,
        hint=_THEN_A_NAME,
    ),
    Rule(_IMPLIED, rf"(?<=[.!?] )[-–—~]{{1,2}}(?P<value>{_FULL})$", hint=r"[-–—~][A-ZÀ-ÞĀ-ӿ][^.!?]*$"),
    Rule(_IN_LOWER_CASE, rf"<cue> (?P<value>\p{{Ll}}{{2,30}}(?: \p{{Ll}}{{2,30}})?){_ENDS}", _I_AM),
    Rule(_IMPLIED, rf"(?<=^|[\n.!,] ?)(?P<value>{_FULL}) here{_ENDS}", hint=r"[A-ZÀ-ÞĀ-ӿ][^ ]+ here"),
    Rule(_GREETED, rf"<cue>,? (?:{_TITLE}{_PARTICLE})?(?P<value>{_FULL}){_ENDS}", _GREETINGS, hint=_THEN_A_NAME),
    Rule(
        _GREETED,
        rf"<cue> (?P<value>{_FULL})(?= (?:how|what|I|we|thanks?|sorry)\b)",
        "hi|hello|hey|dear",
        hint=_THEN_A_NAME,
    ),
    Rule(_GREETED, rf", {_TITLE}(?P<value>{_FULL}){_ENDS}", f"{_TITLES}|miss"),
    Rule(_GREETED, r"(?<!\p{Han})(?P<value>\p{Han}{1,3})(?=先生|女士|小姐)", hint="先生|女士|小姐"),
)
_TITLED = Rules(Rule(NAME, rf"(?!MS ){_TITLE}(?P<value>{_PARTICLE}{_PROPER}(?: {_PROPER})?)", _TITLES))
_ASKS_NAME = Rules(
    Rule(
        NAME,
        r"<cue>(?! or\b)",
        "your name|your full name|your first name|your last name|ihr name|ihren namen|votre nom|su nombre|tu nombre"
        "|suo nome|seu nome|uw naam|je naam",
    )
)
_ANSWER = regex.compile(
    rf"(?i:(?:sure|yes|ok|it['’]?s|it is),? ){{0,2}}({_ANY_CASE}(?: {_ANY_CASE}){{0,2}})(?:[.!]?(?:\n|$)|,? \S*\d)"
)
_WORD = regex.compile(rf"(?<![\p{{L}}--{SPACELESS}]){_PART}", regex.V1)
_ARTICLE = regex.compile(r"\b(?:[Tt]he|[Aa]n?|[Yy]our|[Oo]ur|[Mm]y) $")
_FEW_PARTS = 20  # for more, it is quicker to look at every word
_SPACELESS_NAME = regex.compile(rf"{SPACELESS}{{2,8}}")
_ENDS_IN_TITLE = regex.compile(rf"{_TITLE}{_PARTICLE}$")
_PLAIN_NAME = regex.compile(rf"{_FULL}|{SPACELESS}{{2,8}}")


class Person(NamedTuple):
    name: str
    side: str
    certain: bool  # whether this is surely their name, and begins with what to call them


def participants(dialogue: Dialogue) -> list[Person]:
    """The people who are named in a dialogue whose turns have sides. One person may be listed several times."""
    people = [_person(name, side, _is_plain_name(name)) for name, side in dialogue.people]
    may_ask_for_name = _ASKS_NAME.may_match(whole_text(dialogue))
    previous_text = ""
    for turn in dialogue.turns:
        for span in _NAMING.spans(turn.text):
            if person := _person_at(span, turn):
                people.append(person)
        if may_ask_for_name and _ASKS_NAME.spans(previous_text) and (name := _name_in_answer(turn.text)):
            people.append(_person(name, turn.speaker, " " in name and _is_plain_name(name)))
        previous_text = turn.text
    return [person for person in people if person.name]


def _person_at(span: Span, turn: Turn) -> Person | None:
    """The person whom a span of `_NAMING` names, unless its words are no name."""
    name = turn.text[span.start : span.stop]
    first_word = _normalised(name.split()[0])
    if first_word in _NOT_NAMES:
        return None
    if span.kind == _IN_LOWER_CASE and (first_word not in FIRST_NAMES or first_word in _EVERYDAY_WORDS):
        return None
    side = _OTHER_SIDE[turn.speaker] if span.kind == _GREETED else turn.speaker
    person = _person(name, side, span.kind != _IMPLIED and _is_plain_name(name))
    is_surname = " " not in name and ends_in_title(turn.text[: span.start][-20:])
    return person._replace(certain=False) if is_surname else person


def _name_in_answer(text: str) -> str:
    """The name with which a turn answers a question for one, or an empty text."""
    match = _ANSWER.match(text)
    if match and _NOT_NAMES.isdisjoint(_normalised(match[1]).split()):
        return match[1]
    return ""


@lru_cache(4096)
def _person(written: str, side: str, is_plain: bool) -> Person:
    """A name is certain if it is given plainly as one, or begins with a well-known first name."""
    bare = written.partition("@")[0].replace("_", " ")
    parts = name_parts(bare)
    is_all_name = _NOT_NAMES.isdisjoint(word.casefold() for word in bare.split() if word[0].isupper())
    is_known = bool(parts) and parts[0].casefold() in FIRST_NAMES and "," not in written and "@" not in written
    begins_hyphenated = "-" in bare.partition(" ")[0]
    return Person(" ".join(parts), side, certain=is_all_name and (is_plain or is_known) and not begins_hyphenated)


def name_parts(name: str) -> list[str]:
    """The words of a name, without titles and other words that name nobody."""
    words = [word for word in _WORD.findall(name) if word.casefold() not in _NOT_NAMES]
    return words + _SPACELESS_NAME.findall(name)


def _is_plain_name(name: str) -> bool:
    return bool(_PLAIN_NAME.fullmatch(name))


def _normalised(text: str) -> str:
    return text.casefold().replace("’", "'")


def ends_in_title(text: str) -> bool:
    return bool(_ENDS_IN_TITLE.search(text))


def may_have_titles(dialogue: Dialogue) -> bool:
    return _TITLED.may_match(whole_text(dialogue))


def titled_spans(text: str) -> list[Span]:
    """The names that follow Mr, Frau or the like."""
    spans = []
    for span in _TITLED.spans(text):
        last_word = text[span.start : span.stop].split()[-1]
        if _normalised(last_word) not in _NOT_NAMES:
            spans.append(span)
    return spans


class NameFinder:
    """Finds known names in a text.

    `kinds` maps each part of a name, in lower case, to the kind of placeholder that hides it. The parts that are also
    `everyday` words count only where they are written as a name is.
    """

    def __init__(self, kinds: Mapping[str, str], everyday: Collection[str] = ()) -> None:
        self._kinds = kinds
        self._everyday = everyday
        self._spaceless = [part for part in kinds if not part.isascii() and _SPACELESS_NAME.match(part)]

    def spans(self, text: str) -> list[Span]:
        """Parts that only a space or a hyphen separates make one span."""
        if not self._kinds:
            return []
        spans: list[Span] = []
        for match in _candidate_words(self._kinds, text):
            word = match[0].casefold()
            if word not in self._kinds:
                continue
            if spans and match.start() == spans[-1].stop + 1 and text[spans[-1].stop] in " -":
                spans[-1] = spans[-1]._replace(stop=match.end())
            elif self._is_a_name(word, text, *match.span()):
                spans.append(Span(match.start(), match.end(), self._kinds[word]))
        for part in self._spaceless:
            for start in find_all(part, text):
                spans.append(Span(start, start + len(part), self._kinds[part]))
        return spans

    def _is_a_name(self, word: str, text: str, start: int, stop: int) -> bool:
        if word not in _EVERYDAY_WORDS and word not in self._everyday:
            return True
        if text[start].isupper():
            return not starts_sentence(text, start) or text[stop : stop + 1] in ",.!"
        return text[max(start - 8, 0) : start].endswith("name is ") or stop - start == len(text)


def _candidate_words(parts: Collection[str], text: str) -> list[regex.Match[str]]:
    """The words of a text that begin with one of the parts in any case, and perhaps other words too."""
    folded = text.casefold()
    if len(folded) != len(text) or len(parts) > _FEW_PARTS:
        return list(_WORD.finditer(text))
    starts: list[int] = []
    for part in parts:
        if part in folded:
            starts.extend(find_all(part, folded))
    if not starts:
        return []
    matches = [_WORD.match(text, start) for start in sorted(set(starts))]
    return [match for match in matches if match]


class NameIndex:
    """Tells quickly which of many parts of names a conversation may hold."""

    def __init__(self, parts: Collection[str]) -> None:
        self._by_last_unit = defaultdict[str, list[str]](list)
        for part in parts:
            self._by_last_unit[units(part)[-1]].append(part)

    def parts_in(self, dialogue: Dialogue) -> tuple[str, ...]:
        if not self._by_last_unit:
            return ()
        text = whole_text(dialogue).casefold()
        shared_units = self._by_last_unit.keys() & units(text)
        return tuple(part for unit in shared_units for part in self._by_last_unit[unit] if part in text)


class WordUsage(NamedTuple):
    """The parts of names that a corpus also uses as ordinary words."""

    after_articles: set[str]  # in more than one conversation
    mostly_lower_case: set[str]


def usage_as_words(dialogues: Sequence[Dialogue], parts_by_dialogue: Sequence[Collection[str]]) -> WordUsage:
    """See how the parts of names that each dialogue holds are written there."""
    after_article = Counter[str]()
    lower_case_lead = Counter[str]()
    for dialogue, parts in zip(dialogues, parts_by_dialogue, strict=True):
        if not parts:
            continue
        text = whole_text(dialogue)
        nouns = set[str]()
        for match in _candidate_words(parts, text):
            word = match[0]
            if word in parts:
                lower_case_lead[word] += 1
                if _ARTICLE.search(text[max(match.start() - 6, 0) : match.start()]):
                    nouns.add(word)
            elif word.istitle():
                lower_case_lead[word.casefold()] -= 1
        after_article.update(nouns)
    return WordUsage(
        after_articles={word for word, count in after_article.items() if count > 1},
        mostly_lower_case={word for word, lead in lower_case_lead.items() if lead > 0},
    )


def starts_sentence(text: str, position: int) -> bool:
    before = text[max(position - 8, 0) : position].rstrip(" \"'“‘(*-–")
    return not before or (before[-1] in ".!?:…\n" and not _ABBREVIATION.search(before))
