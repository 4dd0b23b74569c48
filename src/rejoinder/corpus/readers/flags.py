"""Columns and keys that mark a message as a note, a bot's or an activity line, and so as nobody's reply.

A field is told by the words of its name. What it says is either understood or asked about, and never passed over.
"""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache

from rejoinder.corpus.readers.intake import AUTOMATIC, MEDIA, NOTICE, PRIVATE, Intake
from rejoinder.errors import RejoinderError

SPOKEN = "spoken"  # `--column spoken=A,B` lists a file's own types for real messages
NOT_SAID = "tool call or reasoning"


def _folded(text: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFD", text.casefold()) if not unicodedata.combining(c))


def _set(words: str) -> frozenset[str]:
    return frozenset(_folded(words).split())


_YES = _set("true t yes y 1 1.0 -1 x on checked wahr ja j vrai oui verdadero si sim vero verdadeiro waar tak да ✓ ✔")
_NO = _set("false f no n 0 0.0 off unchecked falsch nein faux non falso nao onwaar nee nej nie нет")
_BLANK = _set("null none nan n/a - \\n") | {""}

_PRIVATE = _set(
    "private privat prive privee privado privada privato privata prywatna internal intern interne interner internes "
    "interno interna wewnetrzna whisper confidential vertraulich confidentiel confidencial hidden secret restricted "
    "внутренний внутренняя"
)
_NOTE = _set("note notes notiz notizen vermerk nota notas notitie notatka memo worknote worknotes заметка")
_TEAM = _set("agent agents staff team admin admins employees")
_PUBLIC = _set(
    "public publique publico publica pubblico offentlich oeffentlich openbaar external extern externe visible "
    "sichtbar facing published"
)
_BOT = _set("bot chatbot automated automatic automation autoreply autoresponder auto automatisch template trigger")
_TYPE = _set("type kind subtype typ art tipo soort nachrichtentyp nachrichtenart тип")
_AUDIENCE = _set("visibility sichtbarkeit visibilite visibilidad visibilita privacy audience")
_NEGATION = _set("not non nicht")
# Words that leave a name's meaning as it is.
_FILLER = _set(
    "is ist es est was flag flagged marked as only to for from by in on de du del di message msg comment reply "
    "response entry part post event record item activity interaction nachricht kommentar mensaje messaggio mensagem "
    "bericht commentaire comentario jsd sd generated"
)
_READER = _set("customer client user end requester contact portal kunde kunden")
_MEASURE = _set("id ids uuid number no nr count total key ref reference code score rating version")
_NESTED = _set("metadata meta attributes content_attributes additional_attributes additional_kwargs properties flags")

# Types by their words, in the order in which they are tried.
_DROPPED_TYPES = {
    PRIVATE: _PRIVATE | _NOTE | _set("draft entwurf brouillon borrador"),
    AUTOMATIC: _BOT,
    NOT_SAID: _set("tool function reasoning thinking thought analysis"),
    NOTICE: _set(
        "activity aktivitat activite actividad event system assignment assigned transfer join joined leave left pinned "
        "closed snoozed lineitem log audit notification notice reaction tapback typing changed csat"
    ),
}
_MEDIA_TYPES = _set("sticker deleted unsupported revoked")
_SPOKEN_TYPES = (
    _PUBLIC
    | _READER
    | _TEAM
    | _set(
        "message messages msg comment reply response answer text txt plain html chat live email e mail sms mms "
        "imessage whatsapp web phone call voice tweet dm direct post conversation utterance default normal regular "
        "standard generic incoming outgoing inbound outbound in out sent received human ai assistant visitor operator "
        "support all everyone to from quick image photo video audio file document attachment media link "
        "nachricht antwort kommentar frage anfrage eingehend ausgehend reponse commentaire courriel entrant sortant "
        "mensaje respuesta comentario entrante saliente messaggio risposta commento mensagem resposta bericht "
        "antwoord wiadomosc odpowiedz сообщение ответ "
        "question incident problem task request change complaint inquiry feedback bug status"  # kinds of ticket
    )
)
_CHATWOOT_TYPES = {"0": None, "1": None, "2": NOTICE, "3": AUTOMATIC}
_RUN_TOGETHER = re.compile(r"\b(is)?(private|internal|public|)(note|comment|message|reply|bot|)(type|)\b")
_UNKNOWN = "unknown"


def is_flag(name: str) -> bool:
    return _role(name) is not None


def names_a_note(value: str) -> bool:
    """Whether it says "internal note" or the like, which marks one in a field of any name."""
    if len(value) > 30:
        return False
    words = set(_words(value))
    return len(words) == 2 and bool(words & _PRIVATE) and bool(words & (_NOTE | {"comment", "kommentar"}))


def why_dropped(fields: Mapping[str, object], place: str, intake: Intake | None = None, ask: bool = True) -> str | None:
    """None for a real message. Without `ask`, an unknown type is taken for a topic."""
    columns = intake.columns if intake else {}
    reasons = {}
    for name, given in fields.items():
        if name in _NESTED and isinstance(given, Mapping):
            reasons[name] = why_dropped(given, place, intake, ask=False)
        elif name not in ("role", "content", "text") and given is not None:
            if role := _named_role(str(name), columns) if columns else _role(str(name)):
                reasons[name] = _reason(role, str(given)[:100]) if given != {} and given != [] else None
            elif isinstance(given, str) and names_a_note(given):
                reasons[name] = PRIVATE
    if known := [reason for reason in reasons.values() if reason not in (None, _UNKNOWN)]:
        return known[0]
    for name in (name for name, reason in reasons.items() if reason == _UNKNOWN):
        if dropped := _settle(str(name), str(fields[name])[:100], place, intake, ask):
            return dropped
    return None


def _settle(name: str, value: str, place: str, intake: Intake | None, ask: bool) -> str | None:
    """What becomes of a value that is not understood. `intake` is None for a conversation that is to be answered."""
    columns = intake.columns if intake else {}
    role = _named_role(name, columns)
    if role == "doubtful":
        advice = f"Pass --column private={name} if it does, or else --column private=none."
        raise RejoinderError(
            f"{place}: {name!r} may mark a private note. {advice if intake else 'Call it private, or leave it out.'}"
        )
    if role in ("private", "public", "bot"):
        raise RejoinderError(f"{place}: {value[:60]!r} does not say whether this is {name}. Use true or false.")
    if SPOKEN in columns:
        return None if _words(value) in map(_words, columns[SPOKEN].split(",")) else "message of another type"
    if not ask and role != "audience":
        return None
    advice = (
        f"List the values that mark real messages, as in --column {SPOKEN}={value[:60]!r} or --column {SPOKEN}=A,B. "
        "Other unknown values are then dropped. If the field is not about messages, pass --column type=none."
    )
    raise RejoinderError(
        f"{place}: {name} {value[:60]!r} is unknown, and may be a private note. "
        + (advice if intake else f"Leave out the message if it is one, or else its {name}.")
    )


@lru_cache(maxsize=4096)
def _words(text: str) -> tuple[str, ...]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", text)
    return tuple(re.findall(r"\w+", _RUN_TOGETHER.sub(r"\1 \2 \3 \4", _folded(spaced))))


def _named_role(name: str, columns: Mapping[str, str]) -> str | None:
    """The user's word comes before ours."""
    for role in ("private", "public", "type"):
        if role in columns and "".join(_words(columns[role])) == "".join(_words(name)):
            return role
    role = _role(name)
    option = {"doubtful": "private", "note": "private", "message type": "type", "audience": "type"}.get(role or "")
    if role == "doubtful" and "private" in columns:
        return None
    return None if columns.get(option or role or "") == "none" else role


@lru_cache(maxsize=4096)
def _role(name: str) -> str | None:
    words = set(_words(name))
    telling = words - _FILLER
    if words in ({"channel"}, {"source"}, {"via"}):
        return "channel"
    if not telling or telling & _MEASURE:
        return None
    if (telling <= _AUDIENCE | _TYPE | _NOTE and telling & _AUDIENCE) or words == {"visible", "to"}:
        return "audience"
    if telling <= _TYPE | _NOTE and telling & _TYPE:
        return "message type" if words == {"message", "type"} else "type"
    if telling <= _PRIVATE | _NOTE | _TEAM and telling & _NOTE and "is" not in words:
        return "note"  # a flag, or a remark beside the message
    if telling <= _PRIVATE | _NOTE | _TEAM | _READER and telling & (_PRIVATE | _NOTE) and not _is_about_a_person(words):
        return "private"
    if telling <= _TEAM and "only" in words:
        return "private"
    if telling - _NEGATION <= _PUBLIC | _READER | _NOTE and telling & _PUBLIC:
        return "private" if telling & _NEGATION else "public"
    if telling <= _BOT:
        return "bot" if telling.isdisjoint({"template", "trigger", "automation", "auto"}) or len(words) > 1 else None
    return "doubtful" if telling & (_PRIVATE | _NOTE | _PUBLIC) else None


def _is_about_a_person(words: set[str]) -> bool:
    """As in "private customer", and unlike "hidden from customer"."""
    return bool(words & (_READER | _TEAM)) and words.isdisjoint({"from", "to", "only", *_NOTE})


@lru_cache(maxsize=4096)
def _reason(role: str, given: str) -> str | None:
    value = _folded(given.strip())
    words = set(_words(given))
    if value in _BLANK:
        return None
    if role == "channel":
        return PRIVATE if words & _NOTE or words in ({"internal"}, {"whisper"}) else None
    if role == "doubtful":
        return _UNKNOWN if value in _YES or (words and words <= _PRIVATE | _NOTE) else None
    if role in ("private", "note", "public", "bot"):
        return _switch_reason(role, value, words)
    if role == "message type" and value.removesuffix(".0") in _CHATWOOT_TYPES:
        return _CHATWOOT_TYPES[value.removesuffix(".0")]
    return _type_reason(words, role)


def _switch_reason(role: str, value: str, words: set[str]) -> str | None:
    if value in _YES or value in _NO:
        is_marked = value in (_NO if role == "public" else _YES)
        return (AUTOMATIC if role == "bot" else PRIVATE) if is_marked else None
    if words and words <= _PRIVATE | _NOTE | {"only"}:
        return PRIVATE
    return None if role == "note" or (words and words <= _PUBLIC) else _UNKNOWN


def _type_reason(words: set[str], role: str) -> str | None:
    if words & _TEAM and ("only" in words or role == "audience") and words.isdisjoint(_READER):
        return PRIVATE
    if words & _NEGATION and words & _PUBLIC:
        return PRIVATE
    if words in ({"public", "note"}, {"external", "note"}):
        return None
    for reason, telling in _DROPPED_TYPES.items():
        if words & telling:
            return reason
    if words == {"status", "change"}:
        return NOTICE
    if words & _MEDIA_TYPES:
        return MEDIA
    return None if words and words <= _SPOKEN_TYPES else _UNKNOWN
