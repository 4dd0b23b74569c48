"""Filling a reply's placeholders from the conversation, only where the value is certain. Any other is a blank.

A value is certain if it is the only one that fits, the customer offered it in words that are known to offer something,
and nothing near it or after it takes it back.
"""

import re

from rejoinder.dialogues.customers import canonical_value
from rejoinder.dialogues.dialogue import USER
from rejoinder.privacy.names import ends_in_title
from rejoinder.privacy.patterns import NUMBER_LABELS
from rejoinder.privacy.scrubbing import HiddenValue, ScrubbedDialogue
from rejoinder.text.placeholders import ADDRESS, AMOUNT, EMAIL, LINK, NAME, NOUN, NUMBER, PHONE, PLACEHOLDER, blank

_WORD = re.compile(r"[^\W\d_]+(?:['’]t\b)?|[$€£¥]")
_CLAUSE_END = re.compile(
    r"(?<!\b[Nn][or](?=\.))[,;.!?](?:\s|$)|\n| (?!but $)(?:and|but|und|aber|et|mais|y|pero|ma|mas|maar) "
)
_SENTENCE_END = re.compile(r"[.!?]\s|\n")
_ABBREVIATED_NUMBER = re.compile(r"(?i)\bno\.? ?$")  # as in "order no.", which is no negation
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
_NAMING_A_VALUE = _CONTACT_WORDS | _CORRECTING | {"number"}
_LABELS = frozenset(NUMBER_LABELS.split("|"))
_LEAD_WORDS = 4  # before a value, all of which must be words that offer it


def fill(reply: str, scrubbed: ScrubbedDialogue) -> str:
    """Replace each placeholder with the customer's value, or with a blank for the agent to fill."""

    def replacement(match: re.Match[str]) -> str:
        theirs, kind = match.groups()
        if not theirs:
            return blank(kind)
        before = reply[: match.start()][-80:]
        if kind == NAME:
            return _form_of_address(scrubbed, before) or blank(kind)
        label = _label(before)
        if kind == PHONE and label in _LABELS:  # in "order [your phone]", the words are surer than the kind
            kind = NUMBER
        mentions = _fitting_values(scrubbed, kind, label)
        is_one_value = len({canonical_value(mention.value) for mention in mentions}) == 1
        if is_one_value and _is_certain(mentions, scrubbed):
            return mentions[-1].value
        return blank(kind)

    return PLACEHOLDER.sub(replacement, reply)


def _form_of_address(scrubbed: ScrubbedDialogue, before: str) -> str:
    """The customer's first name, or their surname after a title. It is empty unless the other side is one person."""
    names = [person.name.split() for person in scrubbed.people if person.side == USER and person.certain]
    fullest = max(names, key=len, default=[])
    known_parts = {part.casefold() for part in fullest}
    if not fullest or any(part.casefold() not in known_parts for name in names for part in name):
        return ""
    if not ends_in_title(before):
        chosen = fullest[0]
    elif len(fullest) > 1:
        chosen = fullest[-1]
    else:
        return ""
    return chosen.capitalize() if chosen.islower() or chosen.isupper() else chosen


def _words(text: str) -> list[str]:
    return _WORD.findall(PLACEHOLDER.sub(" ", text).casefold())


def _last_clause(text: str) -> str:
    return _CLAUSE_END.split(text)[-1]


def _label(before: str) -> str:
    """The last word of a clause that tells what comes next, as "order" does in "my order number is"."""
    for word in reversed(_words(_last_clause(before))):
        if word not in _FILLERS:
            return word
    return ""


def _fitting_values(scrubbed: ScrubbedDialogue, kind: str, label: str) -> list[HiddenValue]:
    """The customer's own values that fit a placeholder.

    A number or a noun could be anything, so it must have come with the label that the reply uses.
    """
    turns = scrubbed.dialogue.turns
    given = [
        hidden
        for hidden in scrubbed.found
        if hidden.side == USER and hidden.turn < len(turns) and turns[hidden.turn].speaker == USER
    ]
    if kind in (EMAIL, PHONE, ADDRESS, LINK):
        return [hidden for hidden in given if hidden.kind == kind]
    if not label or kind not in (NUMBER, AMOUNT, NOUN):
        return []
    kinds = [NOUN] if kind == NOUN else [NUMBER, AMOUNT]
    return [hidden for hidden in given if hidden.kind in kinds and _has_label(hidden, label, scrubbed)]


def _has_label(mention: HiddenValue, label: str, scrubbed: ScrubbedDialogue) -> bool:
    """A value without a label of its own has that of the question which it answers."""
    own_label = _label(mention.before)
    if own_label:
        return own_label == label or (own_label in _LABELS and own_label.startswith(label))
    if mention.turn == 0:
        return False
    question = _words(scrubbed.dialogue.turns[mention.turn - 1].text[-120:])
    is_bare = _FILLERS.issuperset(_words(mention.before))
    return is_bare and label in question and len(_LABELS.intersection(question)) <= 1


def _is_certain(mentions: list[HiddenValue], scrubbed: ScrubbedDialogue) -> bool:
    """Judge all the mentions of one value. Contact details must also have been offered."""
    if any(map(_is_doubted, mentions)) or _is_taken_back(mentions[-1], scrubbed):
        return False
    if mentions[0].kind in (EMAIL, PHONE, ADDRESS):
        return any(map(_is_offered, mentions))
    return True


def _is_offered(mention: HiddenValue) -> bool:
    """A question offers a value only as a request: "Can you send it to ...?", and not "Can I write to ...?"."""
    lead = _words(_OBJECT.sub("", _last_clause(mention.before)))
    clause_end = _CLAUSE_END.search(mention.after)
    if clause_end and clause_end[0].startswith("?") and _REQUESTING.isdisjoint(lead):
        return False
    return _OFFERING.issuperset(lead[-_LEAD_WORDS:])


def _is_doubted(mention: HiddenValue) -> bool:
    """Whether the value's own clause or one of the next two casts doubt on it.

    After a number, a plain "not" is about the order and not its number, as in "it has not come".
    """
    lead = _words(_ABBREVIATED_NUMBER.sub("", _last_clause(mention.before)))
    rest, *following = map(_words, _CLAUSE_END.split(mention.after)[:3])
    if any(_DOUBTS.intersection(words) for words in (lead, rest, *following)):
        return True
    if mention.kind in (NUMBER, AMOUNT, NOUN):
        return _casts_doubt(lead[-3:]) or any("mine" in words for words in (rest, *following))
    pointing_back = [words for words in following if _POINTING_BACK.intersection(words[:3])]
    return any(map(_casts_doubt, (lead, rest, *pointing_back)))


def _casts_doubt(words: list[str]) -> bool:
    return any(word in _DOUBTS or word in _NEGATIONS or word.endswith(("'t", "’t")) for word in words)


def _is_taken_back(mention: HiddenValue, scrubbed: ScrubbedDialogue) -> bool:
    """Whether any later sentence of the customer retracts the value."""
    later_turns = scrubbed.dialogue.turns[mention.turn + 1 :]
    texts = [mention.after, *(turn.text for turn in later_turns if turn.speaker == USER)]
    return any(_retracts(_words(sentence)) for text in texts for sentence in _SENTENCE_END.split(text))


def _retracts(words: list[str]) -> bool:
    """A word of doubt must come with a reference to the value. A mere negation needs both kinds of reference."""
    names_value = not _NAMING_A_VALUE.isdisjoint(words)
    points_back = not _POINTING_BACK.isdisjoint(words)
    if _DOUBTS.intersection(words):
        return names_value or points_back
    return names_value and points_back and _casts_doubt(words)
