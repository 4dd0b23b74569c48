"""Columns and keys that mark a message as a note, a bot's or an activity line, and so as nobody's reply."""

import re
from collections.abc import Mapping

from rejoinder.corpus.readers.grid import plain
from rejoinder.corpus.readers.intake import AUTOMATIC, NOTICE, PRIVATE
from rejoinder.errors import RejoinderError

_YES = {"true", "yes", "y", "1", "1.0", "x", "wahr", "ja", "vrai", "oui", "verdadero", "sí"}
_NO = {"false", "no", "n", "0", "0.0", "falsch", "nein", "faux", "non", "falso"}
# Names without case, spaces or punctuation, the values that drop a message, and why.
_SWITCHES = [
    (re.compile(r"(?:is)?(?:private|internal)(?:note|comment|message)?|isnote"), _YES, PRIVATE),
    (re.compile(r"(?:is)?public(?:comment|reply)?"), _NO, PRIVATE),
    (re.compile(r"(?:is|from)?(?:bot|automated|automatic|autoreply)"), _YES, AUTOMATIC),
]
_KIND_NAME = re.compile(r"(?:message|comment|event|entry|part)?(?:type|kind)|(?:message|comment)?visibility")
_KINDS = {
    PRIVATE: re.compile(r"\b(?:notes?|whisper|private|internal)\b|^(?:internal|private)(?:note|comment)$"),
    AUTOMATIC: re.compile(r"\b(?:bot|template|automated|automatic|automation|auto ?reply|trigger)\b"),
    NOTICE: re.compile(r"^(?:activity|event|system|system message|status change|assignment)$"),
}
_CHATWOOT_TYPES = {"2": NOTICE, "3": AUTOMATIC}


def is_flag(name: str) -> bool:
    return any(pattern.fullmatch(plain(name)) for pattern in (_KIND_NAME, *(switch[0] for switch in _SWITCHES)))


def why_dropped(fields: Mapping[str, object], place: str) -> str | None:
    for key, given in fields.items():
        if key in ("role", "content") or not isinstance(given, str | int | float):
            continue
        name, value = plain(str(key)), str(given).strip().casefold()
        for pattern, dropping, reason in _SWITCHES:
            if value and pattern.fullmatch(name):
                if value not in _YES | _NO:
                    raise RejoinderError(
                        f"{place}: {value[:60]!r} does not say whether this is {key}. Use true or false."
                    )
                if value in dropping:
                    return reason
        if _KIND_NAME.fullmatch(name):
            found = (reason for reason, pattern in _KINDS.items() if pattern.search(re.sub(r"[\W_]+", " ", value)))
            if why := next(found, _CHATWOOT_TYPES.get(value) if name == "messagetype" else None):
                return why
    return None
