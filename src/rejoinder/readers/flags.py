"""Columns and keys that mark a message as a note, a bot's or an activity line, and so as nobody's reply.

A field is told by the words of its name. What it says is either understood or asked about, and never passed over.
"""

from collections.abc import Mapping
from functools import lru_cache

from rejoinder.cleaning.notes import NOTE_WORDS, PRIVATE_WORDS, folded, names_a_note, word_set, words_of
from rejoinder.dialogues.dialogue import AUTOMATIC, MEDIA, NOT_SAID, NOTICE, PRIVATE
from rejoinder.errors import RejoinderError
from rejoinder.readers.intake import Intake

SPOKEN = "spoken"  # `--column spoken=A,B` lists a file's own types for real messages


_YES = word_set(
    "true t yes y 1 1.0 -1 x on checked wahr ja j vrai oui verdadero si sim vero verdadeiro waar tak да ✓ ✔"
)
_NO = word_set("false f no n 0 0.0 off unchecked falsch nein faux non falso nao onwaar nee nej nie нет")
_BLANK = word_set("null none nan n/a - \\n") | {""}

_TEAM = word_set("agent agents staff team admin admins employees")
_PUBLIC = word_set(
    "public publique publico publica pubblico offentlich oeffentlich openbaar external extern externe visible "
    "sichtbar facing published"
)
_BOT = word_set("bot chatbot automated automatic automation autoreply autoresponder auto automatisch template trigger")
_TYPE = word_set("type kind subtype typ art tipo soort nachrichtentyp nachrichtenart тип")
_AUDIENCE = word_set("visibility sichtbarkeit visibilite visibilidad visibilita privacy audience")
_SHOWN = ({"sent"}, {"shown"}, {"show"}, {"displayed"})
_NEGATION = word_set("not non nicht")
# Words that leave a name's meaning as it is.
_FILLER = word_set(
    "is ist es est was flag flagged marked as only to for from by in on de du del di message msg comment reply "
    "response entry part post event record item activity interaction nachricht kommentar mensaje messaggio mensagem "
    "bericht commentaire comentario jsd sd generated"
)
_READER = word_set("customer client user end requester contact portal kunde kunden")
_MEASURE = word_set("id ids uuid number no nr count total key ref reference code score rating version")
_NESTED = word_set(
    "metadata meta attributes content_attributes additional_attributes additional_kwargs properties flags"
)

# Types by their words, in the order in which they are tried.
_DROPPED_TYPES = {
    PRIVATE: PRIVATE_WORDS | NOTE_WORDS | word_set("draft entwurf brouillon borrador"),
    AUTOMATIC: _BOT,
    NOT_SAID: word_set("tool function reasoning thinking thought analysis"),
    NOTICE: word_set(
        "activity aktivitat activite actividad event system assignment assigned transfer join joined leave left pinned "
        "closed snoozed lineitem log audit notification notice reaction tapback typing changed csat"
    ),
}
_MEDIA_TYPES = word_set("sticker deleted unsupported revoked")
_SPOKEN_TYPES = (
    _PUBLIC
    | _READER
    | _TEAM
    | word_set(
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
_UNKNOWN = "unknown"
# A field's role is private, public, bot, type, channel, or one of these, each with the `--column` that settles it.
_DOUBTFUL = {"perhaps private": "private", "perhaps public": "public"}
_OPTIONS = {"note": "private", "message type": "type", "audience": "type"}


def is_flag(name: str) -> bool:
    return _role(name) is not None


def truth(value: str) -> bool | None:
    """None if it says neither yes nor no."""
    word = folded(value.strip())
    return word in _YES if word in _YES or word in _NO else None


def why_dropped(fields: Mapping[str, object], place: str, intake: Intake | None = None, ask: bool = True) -> str | None:
    """None for a real message. Without `ask`, an unknown type is taken for a topic."""
    columns = intake.columns if intake else {}
    reasons: dict[str, str | None] = {}
    for name, given in fields.items():
        if name in _NESTED and isinstance(given, Mapping):
            reasons[name] = why_dropped(given, place, intake, ask=False)
        elif name not in ("role", "content", "text") and given is not None:
            if role := _named_role(str(name), columns) if columns else _role(str(name)):
                reasons[name] = _reason(role, _as_value(given, role))
            elif isinstance(given, str) and names_a_note(given):
                reasons[name] = PRIVATE
    if known := [reason for reason in reasons.values() if reason not in (None, _UNKNOWN)]:
        return known[0]
    for name in (name for name, reason in reasons.items() if reason == _UNKNOWN):
        if dropped := _settle(str(name), str(fields[name])[:100], place, intake, ask):
            return dropped
    return None


def _as_value(given: object, role: str) -> str:
    if isinstance(given, Mapping) and role == "channel":
        given = given.get("name") or given.get("channel")
    return "" if given in ({}, []) else str(given)[:100]


def _settle(name: str, value: str, place: str, intake: Intake | None, ask: bool) -> str | None:
    """What becomes of a value that is not understood. `intake` is None for a conversation that is to be answered."""
    columns = intake.columns if intake else {}
    role = _named_role(name, columns)
    if option := _DOUBTFUL.get(role or ""):
        advice = (
            f"Name the field that does, as in --column {option}={name}, or pass --column {option}=none if none does."
        )
        raise RejoinderError(
            f"{place}: {name!r} may mark a private note. {advice if intake else f'Call it {option}, or leave it out.'}"
        )
    if role in ("private", "public", "bot"):
        raise RejoinderError(f"{place}: {value[:60]!r} does not say whether this is {name}. Use true or false.")
    if SPOKEN in columns:
        return None if words_of(value) in map(words_of, columns[SPOKEN].split(",")) else "message of another type"
    if not ask and role != "audience":
        return None
    advice = (
        f"List the values that mark real messages, as in --column {SPOKEN}={value[:60]!r} or --column {SPOKEN}=A,B. "
        "Other unknown values are then dropped. If no type is about messages, pass --column type=none."
    )
    raise RejoinderError(
        f"{place}: {name} {value[:60]!r} is unknown, and may be a private note. "
        + (advice if intake else f"Leave out the message if it is one, or else its {name}.")
    )


def _named_role(name: str, columns: Mapping[str, str]) -> str | None:
    """The user's word comes before ours."""
    for named in ("private", "public", "type"):
        if named in columns and "".join(words_of(columns[named])) == "".join(words_of(name)):
            return named
    role = _role(name)
    if role is None or (role in _DOUBTFUL and _DOUBTFUL[role] in columns):
        return None
    return None if columns.get(_OPTIONS.get(role, role)) == "none" else role


@lru_cache(maxsize=4096)
def _role(name: str) -> str | None:
    words = set(words_of(name))
    telling = words - _FILLER
    if words in ({"channel"}, {"source"}, {"via"}):
        return "channel"
    if not telling or telling & _MEASURE:
        return None
    if (telling <= _AUDIENCE | _TYPE | NOTE_WORDS and telling & _AUDIENCE) or words == {"visible", "to"}:
        return "audience"
    if telling <= _TYPE | NOTE_WORDS and telling & _TYPE:
        return "message type" if words == {"message", "type"} else "type"
    if telling <= PRIVATE_WORDS | NOTE_WORDS | _TEAM and telling & NOTE_WORDS and "is" not in words:
        return "note"  # a flag, or a remark beside the message
    if (
        telling <= PRIVATE_WORDS | NOTE_WORDS | _TEAM | _READER
        and telling & (PRIVATE_WORDS | NOTE_WORDS)
        and not _is_about_a_person(words)
    ):
        return "private"
    if telling <= _TEAM and "only" in words:
        return "private"
    if telling - _NEGATION <= _PUBLIC | _READER | NOTE_WORDS and telling & _PUBLIC:
        return "private" if telling & _NEGATION else "public"
    if telling <= _BOT:
        return "bot" if telling.isdisjoint({"template", "trigger", "automation", "auto"}) or len(words) > 1 else None
    if telling & _READER and (words >= {"can", "see"} or ("to" in words and telling - _READER in _SHOWN)):
        return "public"
    if telling & (PRIVATE_WORDS | NOTE_WORDS):
        return "perhaps private"
    return "perhaps public" if telling & _PUBLIC else None


def _is_about_a_person(words: set[str]) -> bool:
    """As in "private customer", and unlike "hidden from customer"."""
    return bool(words & (_READER | _TEAM)) and words.isdisjoint({"from", "to", "only", *NOTE_WORDS})


@lru_cache(maxsize=4096)
def _reason(role: str, given: str) -> str | None:
    value = folded(given.strip())
    words = set(words_of(given))
    if value in _BLANK:
        return None
    if role == "channel":
        return PRIVATE if words & NOTE_WORDS or words in ({"internal"}, {"whisper"}) else None
    if role in _DOUBTFUL:
        would_drop = value in (_YES if role == "perhaps private" else _NO)
        return _UNKNOWN if would_drop or (words and words <= PRIVATE_WORDS | NOTE_WORDS) else None
    if role in ("private", "note", "public", "bot"):
        return _switch_reason(role, value, words)
    if role == "message type" and value.removesuffix(".0") in _CHATWOOT_TYPES:
        return _CHATWOOT_TYPES[value.removesuffix(".0")]
    return _type_reason(words, role)


def _switch_reason(role: str, value: str, words: set[str]) -> str | None:
    if (is_set := truth(value)) is not None:
        is_marked = not is_set if role == "public" else is_set
        return (AUTOMATIC if role == "bot" else PRIVATE) if is_marked else None
    if words and words <= PRIVATE_WORDS | NOTE_WORDS | {"only"}:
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
