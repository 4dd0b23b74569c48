"""The words by which a label, a field's name or its value marks a private note."""

import re
import unicodedata
from functools import lru_cache


def folded(text: str) -> str:
    """The text without case or accents."""
    return "".join(c for c in unicodedata.normalize("NFD", text.casefold()) if not unicodedata.combining(c))


def word_set(words: str) -> frozenset[str]:
    return frozenset(folded(words).split())


PRIVATE_WORDS = word_set(
    "private privat prive privee privado privada privato privata prywatna internal intern interne interner internes "
    "interno interna wewnetrzna whisper confidential vertraulich confidentiel confidencial hidden secret restricted "
    "riservato riservata reservado reservada vertrouwelijk poufna "
    "внутренний внутренняя"
)
NOTE_WORDS = word_set("note notes notiz notizen vermerk nota notas notitie notatka memo worknote worknotes заметка")
PRIVATE_OR_NOTE_WORDS = PRIVATE_WORDS | NOTE_WORDS
_RUN_TOGETHER = re.compile(r"\b(is)?(private|internal|public|)(note|comment|message|reply|bot|)(type|)\b")


@lru_cache(maxsize=4096)
def words_of(text: str) -> tuple[str, ...]:
    """The folded words of a name, whether it is written `isPrivateNote`, `is_private_note` or `isprivatenote`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", text)
    return tuple(re.findall(r"\w+", _RUN_TOGETHER.sub(r"\1 \2 \3 \4", folded(spaced))))


def names_a_note(value: str) -> bool:
    """Whether a value says "internal note" or the like, which marks a note in a field of any name."""
    if len(value) > 30:
        return False
    words = set(words_of(value))
    return len(words) == 2 and bool(words & PRIVATE_WORDS) and bool(words & (NOTE_WORDS | {"comment", "kommentar"}))


def is_note_tag(tag: str) -> bool:
    """Whether a tag in brackets marks a note. There, "internal" alone is enough."""
    return names_a_note(tag) or tag.casefold() in ("private", "internal", "whisper")


@lru_cache(maxsize=4096)
def is_note_speaker(speaker: str) -> bool:
    """Whether a speaker marks a note, as "private_note", "agent note" and "Ana (internal)" do."""
    words = set(words_of(speaker[:100])) - {"agent", "support", "staff", "team", "message", "comment", "work"}
    is_a_label = bool(words) and words <= PRIVATE_OR_NOTE_WORDS
    return is_a_label or any(is_note_tag(tag.strip()) for tag in re.findall(r"[(\[]([^()\[\]]*)[)\]]", speaker))
