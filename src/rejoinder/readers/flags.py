"""Columns and keys that mark a message as a note, a bot's or an activity line, and so as nobody's reply.

A field's role is told by the words of its name. Its value is either understood or raises an error that asks the user
about it. It is never passed over.
"""

from collections.abc import Mapping
from enum import StrEnum
from functools import lru_cache

from rejoinder.cleaning.notes import NOTE_WORDS, PRIVATE_OR_NOTE_WORDS, folded, names_a_note, word_set, words_of
from rejoinder.dialogues.dialogue import AUTOMATIC, MEDIA, NOT_SAID, NOTICE, PRIVATE
from rejoinder.errors import RejoinderError
from rejoinder.readers.intake import Intake

SPOKEN = "spoken"  # `--column spoken=A,B` lists a file's own types for real messages.
_MAX_VALUE_CHARACTERS = 100

# Values.
_YES = word_set(
    "true t yes y 1 1.0 -1 x on checked wahr ja j vrai oui verdadero si sim vero verdadeiro waar tak да ✓ ✔"
)
_NO = word_set("false f no n 0 0.0 off unchecked falsch nein faux non falso nao onwaar nee nej nie нет")
_BLANK = word_set("null none nan n/a - \\n") | {""}

# Words in the names of fields, and in types.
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
# Keys under which further flags may be kept.
_NESTED = word_set(
    "metadata meta attributes content_attributes additional_attributes additional_kwargs properties flags"
)

# The words of the types that are dropped, by reason, in the order in which they are tried.
_DROPPED_TYPES = {
    PRIVATE: PRIVATE_OR_NOTE_WORDS | word_set("draft entwurf brouillon borrador"),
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
_UNKNOWN = "unknown"  # stands for the reason when a value is not understood


class _Role(StrEnum):
    """What a field says about its message."""

    PRIVATE = "private"  # yes for a note
    PUBLIC = "public"  # no for a note
    BOT = "bot"  # yes for an automatic message
    NOTE = "note"  # yes for a note, but any other text is a remark beside the message
    TYPE = "type"
    MESSAGE_TYPE = "message type"  # a type that may be one of Chatwoot's numbers
    AUDIENCE = "audience"  # a type that says who can see the message
    CHANNEL = "channel"
    PERHAPS_PRIVATE = "perhaps private"
    PERHAPS_PUBLIC = "perhaps public"


_SWITCHES = {_Role.PRIVATE, _Role.PUBLIC, _Role.BOT}
_DOUBTFUL = {_Role.PERHAPS_PRIVATE, _Role.PERHAPS_PUBLIC}
_NAMEABLE = (_Role.PRIVATE, _Role.PUBLIC, _Role.TYPE)  # with `--column ROLE=NAME`
# The `--column` option that governs each of the other roles.
_OPTIONS = {
    _Role.NOTE: _Role.PRIVATE,
    _Role.PERHAPS_PRIVATE: _Role.PRIVATE,
    _Role.PERHAPS_PUBLIC: _Role.PUBLIC,
    _Role.MESSAGE_TYPE: _Role.TYPE,
    _Role.AUDIENCE: _Role.TYPE,
}


def is_flag(name: str) -> bool:
    return _role_by_name(name) is not None


def parse_bool(value: str) -> bool | None:
    """Whether a value says yes or no, in any of several languages. It is None if the value says neither."""
    word = folded(value.strip())
    if word in _YES:
        return True
    if word in _NO:
        return False
    return None


def why_dropped(fields: Mapping[str, object], place: str, intake: Intake | None = None, ask: bool = True) -> str | None:
    """The reason to drop a message with these fields, or None for a real message.

    An unknown type raises an error that asks about it. Without `ask`, it is taken for a topic instead. `intake` is None
    for a conversation that is to be answered.
    """
    columns = intake.columns if intake else {}
    reasons: dict[str, str | None] = {}
    for name, value in fields.items():
        if name in _NESTED and isinstance(value, Mapping):
            reasons[name] = why_dropped(value, place, intake, ask=False)
        elif name not in ("role", "content", "text") and value is not None:
            role = _role(str(name), columns)
            if role:
                reasons[name] = _reason(role, _as_text(value, role))
            elif isinstance(value, str) and names_a_note(value):
                reasons[name] = PRIVATE
    # A clear reason in any field makes a question about another needless.
    for reason in reasons.values():
        if reason not in (None, _UNKNOWN):
            return reason
    for name, reason in reasons.items():
        if reason == _UNKNOWN:
            settled = _settle_unknown(str(name), str(fields[name])[:_MAX_VALUE_CHARACTERS], place, intake, ask)
            if settled:
                return settled
    return None


def _as_text(value: object, role: _Role) -> str:
    if isinstance(value, Mapping) and role == _Role.CHANNEL:
        value = value.get("name") or value.get("channel")
    return "" if value in ({}, []) else str(value)[:_MAX_VALUE_CHARACTERS]


def _settle_unknown(name: str, value: str, place: str, intake: Intake | None, ask: bool) -> str | None:
    """Judge a value that is not understood by the user's options, or else raise an error that asks for them."""
    columns = intake.columns if intake else {}
    role = _role(name, columns)
    if role is not None and role in _DOUBTFUL:
        option = _OPTIONS[role]
        if intake:
            advice = (
                f"Name the field that does, as in --column {option}={name}, "
                f"or pass --column {option}=none if none does."
            )
        else:
            advice = f"Call it {option}, or leave it out."
        raise RejoinderError(f"{place}: {name!r} may mark a private note. {advice}")
    if role in _SWITCHES:
        raise RejoinderError(f"{place}: {value[:60]!r} does not say whether this is {name}. Use true or false.")
    if SPOKEN in columns:
        spoken_types = [words_of(listed) for listed in columns[SPOKEN].split(",")]
        return None if words_of(value) in spoken_types else "message of another type"
    if not ask and role != _Role.AUDIENCE:
        return None
    if intake:
        advice = (
            f"List the values that mark real messages, as in --column {SPOKEN}={value[:60]!r} or "
            f"--column {SPOKEN}=A,B. Other unknown values are then dropped. If no type is about messages, pass "
            "--column type=none."
        )
    else:
        advice = f"Leave out the message if it is one, or else its {name}."
    raise RejoinderError(f"{place}: {name} {value[:60]!r} is unknown, and may be a private note. {advice}")


def _role(name: str, columns: Mapping[str, str]) -> _Role | None:
    """A field's role. The user's `--column` options come before what its name suggests."""
    role = _role_by_name(name)
    if not columns:
        return role
    for named in _NAMEABLE:
        if named in columns and "".join(words_of(columns[named])) == "".join(words_of(name)):
            return named
    if role is None:
        return None
    option = _OPTIONS.get(role, role)
    if columns.get(option) == "none" or (role in _DOUBTFUL and option in columns):
        return None
    return role


@lru_cache(maxsize=4096)
def _role_by_name(name: str) -> _Role | None:
    words = set(words_of(name))
    keywords = words - _FILLER
    marks_a_note = bool(keywords & PRIVATE_OR_NOTE_WORDS)
    if words in ({"channel"}, {"source"}, {"via"}):
        return _Role.CHANNEL
    if not keywords or keywords & _MEASURE:
        return None
    if (keywords <= _AUDIENCE | _TYPE | NOTE_WORDS and keywords & _AUDIENCE) or words == {"visible", "to"}:
        return _Role.AUDIENCE
    if keywords <= _TYPE | NOTE_WORDS and keywords & _TYPE:
        return _Role.MESSAGE_TYPE if words == {"message", "type"} else _Role.TYPE
    if keywords <= PRIVATE_OR_NOTE_WORDS | _TEAM and keywords & NOTE_WORDS and "is" not in words:
        return _Role.NOTE
    if keywords <= PRIVATE_OR_NOTE_WORDS | _TEAM | _READER and marks_a_note and not _is_about_a_person(words):
        return _Role.PRIVATE
    if keywords <= _TEAM and "only" in words:
        return _Role.PRIVATE
    if keywords - _NEGATION <= _PUBLIC | _READER | NOTE_WORDS and keywords & _PUBLIC:
        return _Role.PRIVATE if keywords & _NEGATION else _Role.PUBLIC
    if keywords <= _BOT:
        is_too_vague = len(words) == 1 and keywords <= {"template", "trigger", "automation", "auto"}
        return None if is_too_vague else _Role.BOT
    if keywords & _READER and (words >= {"can", "see"} or ("to" in words and keywords - _READER in _SHOWN)):
        return _Role.PUBLIC  # as in "customer can see" and "sent to customer"
    if marks_a_note:
        return _Role.PERHAPS_PRIVATE
    if keywords & _PUBLIC:
        return _Role.PERHAPS_PUBLIC
    return None


def _is_about_a_person(words: set[str]) -> bool:
    """Whether a name describes a person, as "private customer" does and "hidden from customer" does not."""
    return bool(words & (_READER | _TEAM)) and words.isdisjoint({"from", "to", "only", *NOTE_WORDS})


@lru_cache(maxsize=4096)
def _reason(role: _Role, text: str) -> str | None:
    """The reason to drop a message that has this value in a field of this role. It may be _UNKNOWN."""
    value = folded(text.strip())
    words = set(words_of(text))
    if value in _BLANK:
        return None
    if role == _Role.CHANNEL:
        return PRIVATE if words & NOTE_WORDS or words in ({"internal"}, {"whisper"}) else None
    if role in _DOUBTFUL:
        would_drop = value in (_YES if role == _Role.PERHAPS_PRIVATE else _NO)
        return _UNKNOWN if would_drop or (words and words <= PRIVATE_OR_NOTE_WORDS) else None
    if role in _SWITCHES or role == _Role.NOTE:
        return _switch_reason(role, value, words)
    number = value.removesuffix(".0")
    if role == _Role.MESSAGE_TYPE and number in _CHATWOOT_TYPES:
        return _CHATWOOT_TYPES[number]
    return _type_reason(role, words)


def _switch_reason(role: _Role, value: str, words: set[str]) -> str | None:
    is_set = parse_bool(value)
    if is_set is not None:
        if role == _Role.PUBLIC:
            return None if is_set else PRIVATE
        if role == _Role.BOT:
            return AUTOMATIC if is_set else None
        return PRIVATE if is_set else None
    if words and words <= PRIVATE_OR_NOTE_WORDS | {"only"}:
        return PRIVATE
    if role == _Role.NOTE or (words and words <= _PUBLIC):
        return None
    return _UNKNOWN


def _type_reason(role: _Role, words: set[str]) -> str | None:
    if words & _TEAM and ("only" in words or role == _Role.AUDIENCE) and words.isdisjoint(_READER):
        return PRIVATE
    if words & _NEGATION and words & _PUBLIC:
        return PRIVATE
    if words in ({"public", "note"}, {"external", "note"}):
        return None
    for reason, type_words in _DROPPED_TYPES.items():
        if words & type_words:
            return reason
    if words == {"status", "change"}:
        return NOTICE
    if words & _MEDIA_TYPES:
        return MEDIA
    return None if words and words <= _SPOKEN_TYPES else _UNKNOWN
