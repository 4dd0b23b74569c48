"""Filling a reply's placeholders from the conversation, only where the value is certain. Any other is a blank.

A value is certain if it is the only one that fits, the customer offered it in words that are known to offer something,
and nothing near it or after it takes it back.
"""

import re

from rejoinder.dialogues.customers import essence
from rejoinder.dialogues.dialogue import USER
from rejoinder.privacy.names import ends_in_title
from rejoinder.privacy.patterns import NUMBER_LABELS
from rejoinder.privacy.scrubbing import Found, Scrubbed
from rejoinder.text.placeholders import ADDRESS, AMOUNT, EMAIL, LINK, NAME, NOUN, NUMBER, PHONE, PLACEHOLDER, blank

_WORD = re.compile(r"[^\W\d_]+(?:['’]t\b)?|[$€£¥]")
_CLAUSE_END = re.compile(
    r"(?<!\b[Nn][or](?=\.))[,;.!?](?:\s|$)|\n| (?!but $)(?:and|but|und|aber|et|mais|y|pero|ma|mas|maar) "
)
_OBJECT = re.compile(r"(?i)\b(?:the|my|an?|die|das|den|la|le|el|il|o|de|het) \w+ (?=(?:to|an|à|a|para|naar) )")
_FILLERS = frozenset(
    """a an the my your is was it s i you we and for of yes sure ok okay number no nr id please have has here that this
    mein meine ihre ist lautet die der das nummer mon ma votre est le la c numéro n mi su es el número il mio mia è
    numero meu minha o é mijn uw het de""".split()
)
_CONTACT_WORDS = frozenset(
    """email e mail address phone mobile cell telephone tel adresse mailadresse telefon telefonnummer handynummer
    courriel téléphone portable correo electrónico dirección teléfono móvil indirizzo telefono cellulare endereço morada
    telefone telemóvel celular adres mailadres telefoonnummer""".split()
)
_OFFERING = (
    _FILLERS - {"your", "was", "ihre", "votre", "su", "uw"}
    | _CONTACT_WORDS
    | set(
        """new current correct best contact delivery shipping home work me m am at on to under can could reach call ring
        text write reply send deliver ship use live now back hi hello thanks instead change update neue bitte an unter
        mich mir sie schicken senden erreichen ich wohne in nouvelle à au j habite moi envoyez nueva nuevo vivo en envíe
        nuovo nuova abito novo nova moro na para nieuwe ik woon op naar stuur""".split()
    )
)
_REQUESTING = frozenset("you please sie bitte vous me u".split())
_NEGATIONS = frozenset(
    "not no never nor dont cant cannot nicht kein keine nie pas non não nunca niet geen nooit".split()
)
_DOUBTS = frozenset(
    """old former previous ex wrong incorrect typo mistake invalid longer anymore moved closed access hacked bounces
    ignore his her their someone else other maybe either unsure guess think alt alte alten falsch falsche umgezogen
    ancien ancienne faux fausse mauvais mauvaise antiguo antigua anterior incorrecto incorrecta equivocado vecchio
    vecchia sbagliato sbagliata antigo antiga errado errada oud oude fout verkeerd verkeerde""".split()
)
_POINTING_BACK = frozenset(
    "that this it which those one das dies cette ce eso esa ese quello questa esse essa dat".split()
)
_CORRECTING = frozenset("sorry actually wait oops meant".split())
_LABELS = frozenset(NUMBER_LABELS.split("|"))
_LEAD_WORDS = 4


def fill(reply: str, scrubbed: Scrubbed) -> str:
    def value_of(match: re.Match[str]) -> str:
        theirs, kind = match.groups()
        before = reply[: match.start()][-80:]
        if not theirs:
            return blank(kind)
        if kind == NAME:
            return _way_to_address(scrubbed, before) or blank(kind)
        if kind == PHONE and _label(before) in _LABELS:  # "order [your phone]": the words are surer than the kind
            kind = NUMBER
        fitting = _fitting(scrubbed, kind, _label(before))
        is_one = len({essence(found.value) for found in fitting}) == 1
        return fitting[-1].value if is_one and _is_certain(fitting, scrubbed) else blank(kind)

    return PLACEHOLDER.sub(value_of, reply)


def _way_to_address(scrubbed: Scrubbed, before: str) -> str:
    """By first name, or after a title by surname. Nothing unless the other side is one person."""
    names = [person.name.split() for person in scrubbed.people if person.side == USER and person.certain]
    fullest = max(names, key=len, default=[])
    if any(not {part.casefold() for part in name} <= {part.casefold() for part in fullest} for name in names):
        return ""
    chosen = "".join(fullest[1:][-1:] if ends_in_title(before) else fullest[:1])
    return chosen.capitalize() if chosen.islower() or chosen.isupper() else chosen


def _words(text: str) -> list[str]:
    return _WORD.findall(PLACEHOLDER.sub(" ", text).casefold())


def _label(before: str) -> str:
    """The last word of a clause that tells what comes next, as "order" does in "my order number is"."""
    return next((word for word in reversed(_words(_CLAUSE_END.split(before)[-1])) if word not in _FILLERS), "")


def _fitting(scrubbed: Scrubbed, kind: str, label: str) -> list[Found]:
    """What the customer wrote. A number or a noun could be anything, so it needs the label that the reply uses."""
    turns = scrubbed.dialogue.turns
    given = [f for f in scrubbed.found if f.side == USER and f.turn < len(turns) and turns[f.turn].speaker == USER]
    if kind in (EMAIL, PHONE, ADDRESS, LINK):
        return [found for found in given if found.kind == kind]
    kinds = {NUMBER: (NUMBER, AMOUNT), AMOUNT: (NUMBER, AMOUNT), NOUN: (NOUN,)}.get(kind, ())
    return [found for found in given if found.kind in kinds and label and _has_label(found, label, scrubbed)]


def _has_label(found: Found, label: str, scrubbed: Scrubbed) -> bool:
    """A value without a label of its own has that of the question which it answers."""
    if own := _label(found.before):
        return own == label or (own in _LABELS and own.startswith(label))
    question = _words(scrubbed.dialogue.turns[found.turn - 1].text[-120:]) if found.turn else []
    is_bare = _FILLERS.issuperset(_words(found.before))
    return is_bare and label in question and len(_LABELS.intersection(question)) <= 1


def _is_certain(mentions: list[Found], scrubbed: Scrubbed) -> bool:
    """For the mentions of one value."""
    if any(map(_is_doubted, mentions)) or _is_taken_back(mentions[-1], scrubbed):
        return False
    return mentions[0].kind not in (EMAIL, PHONE, ADDRESS) or any(map(_is_offered, mentions))


def _is_offered(found: Found) -> bool:
    """A question offers it only as a request: "Can you send it to ...?", and not "Can I write to ...?"."""
    lead = _words(_OBJECT.sub("", _CLAUSE_END.split(found.before)[-1]))
    clause_end = _CLAUSE_END.search(found.after)
    if clause_end and clause_end[0].startswith("?") and _REQUESTING.isdisjoint(lead):
        return False
    return _OFFERING.issuperset(lead[-_LEAD_WORDS:])


def _is_doubted(found: Found) -> bool:
    """In its own clause or the next two. After a number a plain "not" is about the order, as in "it has not come"."""
    rest, *following = map(_words, _CLAUSE_END.split(found.after)[:3])
    lead = _words(re.sub(r"(?i)\bno\.? ?$", "", _CLAUSE_END.split(found.before)[-1]))  # but for "order no."
    if any(_DOUBTS.intersection(words) for words in (lead, rest, *following)):
        return True
    if found.kind in (NUMBER, AMOUNT, NOUN):
        return _casts_doubt(lead[-3:]) or any("mine" in words for words in (rest, *following))
    pointing = (words for words in following if _POINTING_BACK.intersection(words[:3]))
    return any(map(_casts_doubt, (lead, rest, *pointing)))


def _casts_doubt(words: list[str]) -> bool:
    return any(word in _DOUBTS or word in _NEGATIONS or word.endswith(("'t", "’t")) for word in words)


def _is_taken_back(found: Found, scrubbed: Scrubbed) -> bool:
    """Later on the customer casts doubt, and names its kind or corrects themself."""
    naming = _CONTACT_WORDS | _CORRECTING | {"number"}
    later = [found.after, *(turn.text for turn in scrubbed.dialogue.turns[found.turn + 1 :] if turn.speaker == USER)]
    sentences = (_words(sentence) for text in later for sentence in re.split(r"[.!?]\s|\n", text))
    return any(
        (_DOUBTS.intersection(words) and (naming | _POINTING_BACK).intersection(words))
        or (_casts_doubt(words) and naming.intersection(words) and _POINTING_BACK.intersection(words))
        for words in sentences
    )
