"""A file of scrubbed conversations for `train` to read, with one line for each however many replies it had.

Training keeps only what several customers share. Scrubbing removes the addresses and numbers that tell which
conversations are one customer's, so each line gets an id in their place.
"""

import json
import secrets
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from rejoinder.dialogues.customers import essence
from rejoinder.dialogues.dialogue import ASSISTANT, USER, Dialogue, Turn, as_line
from rejoinder.errors import RejoinderError
from rejoinder.privacy.lexicon import Lexicon
from rejoinder.privacy.pipeline import clues_of, scrub_all
from rejoinder.privacy.scrubbing import KeepList, Scrubbed
from rejoinder.server.uptake import fills
from rejoinder.store.files import replacing
from rejoinder.store.folder import Model
from rejoinder.text.words import words

_MADE_UP = "anonymous-"  # begins an id that no caller gave
_RECENT_LINES = 1000  # among which a conversation without an id may go on
_MAX_CLUES = 100_000
_TELLING_WORDS = 12  # two customers are unlikely to write the same message of this length


class _Message(BaseModel):
    role: str
    content: str


class _Line(BaseModel):
    messages: list[_Message]
    customer_id: str
    conversation_id: str = ""

    def may_be(self, customer_id: str, conversation_id: str) -> bool:
        """Whether the ids that a caller gave allow that this is their conversation."""
        is_theirs = _is_made_up(self.customer_id) or self.customer_id == customer_id
        return self.conversation_id == conversation_id and (is_theirs or bool(conversation_id))

    def is_continued_by(self, turns: Sequence[Turn]) -> bool:
        """The turns are not scrubbed. With an id, a reply may also have been taken back and sent anew."""
        roles = (USER,) if self.conversation_id else (USER, ASSISTANT)
        own = _text_lines(each.content for each in self.messages if each.role in roles)
        new = _text_lines(turn.text for turn in turns if turn.speaker in roles)
        is_longer = len(new) >= len(own) if self.conversation_id else len(new) > len(own)
        return is_longer and all(map(fills, own, new))


def _text_lines(texts: Iterable[str]) -> list[str]:
    """A speaker's further message is joined to their last as a new line."""
    return [line for text in texts for line in text.split("\n")]


class ConversationLog:
    def __init__(self, path: Path) -> None:
        """Refuses a file that cannot be written, or that holds something else."""
        self.path = path.resolve()
        self._lock = FileLock(self.path.with_name(f".{self.path.name}.lock"))  # against threads and other servers
        self._customers = dict[int, str]()  # made-up ids by the hash of a clue, which is never written down
        try:
            with self._opened() as file, self._lock:
                if (first := file.readline()).strip():
                    _Line.model_validate_json(first)
        except OSError as error:
            raise RejoinderError(f"Conversations cannot be written to {path}: {error.strerror}.") from None
        except ValidationError:
            raise RejoinderError(f"{path} holds something other than feedback. Name a new file.") from None

    def add(self, dialogue: Dialogue, customer_id: str, conversation_id: str, model: Model) -> None:
        """It takes the place of the line that it continues. The file is replaced whole, so it can be read any time."""
        (scrubbed,) = scrub_all([dialogue], KeepList(model.config.recipe.privacy.keep))
        clues = _clues(dialogue, scrubbed, conversation_id, model.lexicon)
        with self._lock:
            with self._opened() as file:
                lines = [line.rstrip() for line in file if line.strip()]
            earlier = _pop_continued(lines, dialogue.turns, customer_id, conversation_id)
            customer_id = customer_id or self._id_for(clues, earlier.customer_id if earlier else "")
            record = json.loads(as_line(scrubbed.dialogue, customer_id))
            if conversation_id:
                record["conversation_id"] = conversation_id
            lines.append(json.dumps(record, ensure_ascii=False).encode())
            with replacing(self.path) as draft:
                draft.touch(0o600)
                shutil.copymode(self.path, draft)
                draft.write_bytes(b"\n".join([*dict.fromkeys(lines), b""]))

    def _opened(self) -> BinaryIO:
        self.path.touch(0o600)  # it may have been moved away for training
        return self.path.open("rb+")

    def _id_for(self, clues: set[int], earlier: str) -> str:
        if earlier and not _is_made_up(earlier):
            return earlier
        known = sorted(self._customers[clue] for clue in clues if clue in self._customers)
        customer_id = known[0] if known else earlier or _MADE_UP + secrets.token_hex(6)
        self._customers |= dict.fromkeys(clues, customer_id)
        for oldest in list(islice(self._customers, max(len(self._customers) - _MAX_CLUES, 0))):
            del self._customers[oldest]
        return customer_id


def _is_made_up(customer_id: str) -> bool:
    return customer_id.startswith(_MADE_UP)


def _clues(dialogue: Dialogue, scrubbed: Scrubbed, conversation_id: str, lexicon: Lexicon) -> set[int]:
    """Hashes of what only one customer would write: their details, and messages that are long or have a rare word."""
    details = clues_of(scrubbed)
    said = (turn.text for turn in dialogue.turns if turn.speaker == USER)
    telling = (text for text in said if len(words(text)) >= _TELLING_WORDS or lexicon.unknown(text))
    whole = ("conversation", conversation_id or dialogue.turns)
    return set(
        map(hash, (whole, *map(essence, dialogue.customer_ids), *details.identities, *details.belongings, *telling))
    )


def _pop_continued(lines: list[bytes], turns: Sequence[Turn], customer_id: str, conversation_id: str) -> _Line | None:
    """Remove the latest line that this conversation goes on from, if there is one."""
    mark = json.dumps(conversation_id, ensure_ascii=False).encode() if conversation_id else b""
    places = (place for place in reversed(range(len(lines))) if mark in lines[place])
    for place in islice(places, _RECENT_LINES):
        with suppress(ValidationError):  # a line that somebody has added by hand
            line = _Line.model_validate_json(lines[place])
            if line.may_be(customer_id, conversation_id) and line.is_continued_by(turns):
                del lines[place]
                return line
    return None
