"""Legal footers and the warnings of mail gateways, told by how they open and by their wording."""

import re
from itertools import islice

_MIN_CHARACTERS = 25
_MAX_BANNER_CHARACTERS = 400
_MAIL = r"(?:e-?mail|message|communication|transmission|nachricht|courriel|mensaje|correo|messaggio|mensagem|bericht)"
# Every strong kind of wording below holds one of `_CUES`. Every stock line holds one of those or of `_STOCK_CUES`.
_CUES = "confiden vertr riservat privileg geschützt intended richtige author necessarily originated external".split()
_STOCK_CUES = ("disclaimer", "legal", "print", "viruses", "www.av", "registered in", "extern", "aka.ms", "geadress")
_THIS_MAIL = rf"(?:this|dieser?|ce|cet|este|esta|questo|questa|dit|deze|le présent|il presente) (?:electronic )?{_MAIL}"
_OPENING = re.compile(
    r"(?:^|(?<=[.!?] ))[*\[ ]{0,4}(?:(?:confidentiality|legal|privacy|important)?(?: ?(?:notice|note))?:\s{1,3}"
    r"|(?:disclaimer|caution|warning|external|confidential|hinweis|avis|aviso(?: legal)?)\W{1,4})?"
    rf"(?:{_THIS_MAIL}"
    r"|(?:the )?(?:information|contents?) (?:contained |transmitted )?(?:in|of|is)"
    r"|if you (?:are not the|have received this)|(?:any|the) (?:views|opinions|unauthori[sz]ed)"
    r"|(?:wenn|sollten) sie nicht der|la información contenida|le informazioni contenute"
    r"|de informatie (?:in|verzonden))",
    re.I | re.M,
)
# Kinds of legal wording. A disclaimer has at least two, of which one is strong: a reply seldom has those.
_STRONG_KINDS = (
    "confiden|vertraulich|riservat|vertrouwelijk",
    "privileged|rechtlich geschützt",
    "intended (?:only|solely|recipient|exclusively|for the)|richtige[rn]? (?:adressat|empfänger)",
    "those of the author|necessarily re",
    "originated (?:from )?outside|external sender",
)
_WEAK_KINDS = (
    "addressee|adressat|empfänger|destinat|geadresseerde",
    "in error|by mistake|irrtümlich|par erreur|por error|per errore|por engano|abusievelijk",
    "(?:notify|contact|inform) the sender|absender|expéditeur|remitente|mittente|remetente|afzender",
    "prohibit|not permitted|unauthori[sz]ed|nicht gestattet|interdit|vietat|proibid",
    "disclos|dissemina|weitergabe|divulga",
    "liabilit|viruses|views|opinions",
    "not click (?:on )?(?:any )?links|open attachments",
)
# Each kind is a group, and the strong ones come first.
_LEGAL = re.compile("|".join("(" + kind.replace(" ", r"\s") + ")" for kind in _STRONG_KINDS + _WEAK_KINDS), re.I)
_STOCK_LINE = re.compile(
    r"\W{0,5}(?:(?:confidentiality|legal) (?:notice|note|statement)|disclaimer"
    r"|(?:p )?(?:please )?(?:consider the environment|think) before (?:you )?print.{0,40}"
    rf"|this {_MAIL}(?: and (?:any|its) attachments)? (?:is|are) (?:strictly |private and )?confidential"
    r"|if you are not the intended recipient.{0,200}"
    rf"|this {_MAIL} has been (?:checked|scanned) for viruses.{{0,80}}|www\.av(?:ast|g)\.com"
    r"|.{0,80}\bregistered in .{0,60}\b(?:no\.?|number):? ?\d{5}.{0,150})\W{0,5}",
    re.I,
)
_LEGAL_HEADING = re.compile(
    r"(?i)\W{0,4}(?:disclaimer|(?:confidentiality|legal) notice|aviso legal|rechtlicher hinweis"
    r"|mentions légales)\W{0,3}:"
)
_FOR_ITS_ADDRESSEE = re.compile(r"(?i)intended\s+recipient|addressee|adressat|destinat[aá]|geadresseerde")
_BANNER = re.compile(
    r"(?is)(?=.*(?:extern|outside|außerhalb))"
    r"\W{0,4}(?:external|caution|warning|achtung|vorsicht|attention|atención|attenzione|let op)\b"
    r"(?=.*(?:\blinks?\b|liens|enlaces))(?=.*(?:sender|expéditeur|remitente|mittente|afzender)).*"
    r"|.{0,200}aka\.ms/LearnAboutSenderIdentification\W{0,4}"
)
_SENTENCE_BREAK = re.compile(r"(?<=[.!?])(?=\s)")
_FIRST_PERSON = re.compile(r"\b(?:I|[Mm]y|[Ii]ch|[Mm]eine?|[Jj]e)\b")


def may_hold(text: str) -> bool:
    if len(text) < _MIN_CHARACTERS:
        return False
    lowered = text.lower()
    for cue in _CUES:  # noqa: SIM110 (twice as fast as `any`, and every message passes here)
        if cue in lowered:
            return True
    return False


def without_disclaimers(text: str) -> str:
    if not may_hold(text) and not any(cue in text.lower() for cue in _STOCK_CUES):
        return text
    paragraphs = re.split(r"\n\s*\n", text.strip("\n"))
    if len(paragraphs) > 1 and _is_gateway_banner(paragraphs[0]):
        del paragraphs[0]
    opening, *others = map(_without_disclaimer, paragraphs)
    kept = [opening, *(paragraph for paragraph in others if not _is_legal_paragraph(paragraph))]
    lines = "\n\n".join(kept).split("\n")
    # The first line with text always stays, since it may be all that is said.
    first = next((index for index, line in enumerate(lines) if line.strip()), 0)
    return "\n".join(
        line for index, line in enumerate(lines) if index <= first or not _STOCK_LINE.fullmatch(line.strip())
    )


def is_personal(text: str) -> bool:
    """Whether the text asks something or says "I", as no footer does."""
    return "?" in text.replace("/?", "") or _FIRST_PERSON.search(text) is not None


def _is_gateway_banner(paragraph: str) -> bool:
    if len(paragraph) > _MAX_BANNER_CHARACTERS:
        return False
    return _BANNER.fullmatch(paragraph) is not None and not is_personal(paragraph)


def _legal_kinds(text: str) -> set[int]:
    """The kinds of legal wording in a text, numbered from 1."""
    return {match.lastindex or 0 for match in _LEGAL.finditer(text)}


def _is_legal_paragraph(paragraph: str) -> bool:
    """Whether a paragraph has a legal heading, or says in legal wording whom this mail is for, however it opens."""
    if is_personal(paragraph):
        return False
    if _LEGAL_HEADING.match(paragraph):
        return True
    if len(_legal_kinds(paragraph)) <= 2:
        return False
    return bool(_FOR_ITS_ADDRESSEE.search(paragraph) and re.search(_THIS_MAIL, paragraph, re.I))


def _without_disclaimer(paragraph: str) -> str:
    """A disclaimer runs from its opening words to the end of the line that has the last legal wording."""
    for opening in islice(_OPENING.finditer(paragraph), 3):
        sentences = _SENTENCE_BREAK.split(paragraph[opening.start() :])
        if is_personal(sentences[0]) or not _LEGAL.search(" ".join(sentences[:2])):
            continue
        legal = [index for index, text in enumerate(sentences) if _LEGAL.search(text) and not is_personal(text)]
        kinds = {kind for index in legal for kind in _legal_kinds(sentences[index])}
        if len(kinds) < 2 or min(kinds) > len(_STRONG_KINDS):
            continue
        last_legal = legal[-1]
        kept = [text for text in sentences[:last_legal] if is_personal(text)]
        # The message follows a gateway's warning at once.
        has_ended = re.search(r"(?i)outside|external", sentences[0]) is not None
        for text in sentences[last_legal + 1 :]:
            has_ended = has_ended or text.startswith("\n") or is_personal(text)
            if has_ended:
                kept.append(text)
        return paragraph[: opening.start()] + "".join(kept)
    return paragraph
