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

from rejoinder.dialogues.customers import canonical_value
from rejoinder.dialogues.dialogue import ASSISTANT, USER, Dialogue, Turn, as_line
from rejoinder.errors import RejoinderError
from rejoinder.privacy.lexicon import Lexicon
from rejoinder.privacy.pipeline import clues_of, scrub_all
from rejoinder.privacy.scrubbing import KeepList, ScrubbedDialogue
from rejoinder.server.uptake import fills_template
from rejoinder.store.files import replacing
from rejoinder.store.folder import Model
from rejoinder.text.words import words

_MADE_UP_PREFIX = "anonymous-"  # begins an id that no caller gave
_RECENT_LINES = 1000  # among which a conversation without an id may go on
_MAX_CLUES = 100_000  # that are remembered
_UNIQUE_MESSAGE_WORDS = 12  # two customers are unlikely to write the same message of this length


class _Message(BaseModel):
    role: str
    content: str


class _Line(BaseModel):
    """A conversation in the file."""

    messages: list[_Message]
    customer_id: str
    conversation_id: str = ""

    def may_be(self, customer_id: str, conversation_id: str) -> bool:
        """Whether the ids that a caller gave allow that this is their conversation."""
        is_theirs = _is_made_up(self.customer_id) or self.customer_id == customer_id
        return self.conversation_id == conversation_id and (is_theirs or bool(conversation_id))

    def is_continued_by(self, turns: Sequence[Turn]) -> bool:
        """Whether these turns, which are not scrubbed, begin with this line's messages.

        With a conversation's id, a reply may also have been taken back and sent anew.
        """
        roles = (USER,) if self.conversation_id else (USER, ASSISTANT)
        stored = _text_lines(message.content for message in self.messages if message.role in roles)
        new = _text_lines(turn.text for turn in turns if turn.speaker in roles)
        is_long_enough = len(new) >= len(stored) if self.conversation_id else len(new) > len(stored)
        return is_long_enough and all(map(fills_template, stored, new))


def _text_lines(texts: Iterable[str]) -> list[str]:
    """A speaker's further message is joined to their last as a new line."""
    return [line for text in texts for line in text.split("\n")]


class ConversationLog:
    def __init__(self, path: Path) -> None:
        """Refuses a file that cannot be written, or that holds something else."""
        self.path = path.resolve()
        self._lock = FileLock(self.path.with_name(f".{self.path.name}.lock"))  # against threads and other servers
        self._id_by_clue: dict[int, str] = {}  # made-up ids by the hash of a clue. This is never written down
        try:
            with self._open() as file, self._lock:
                first_line = file.readline()
                if first_line.strip():
                    _Line.model_validate_json(first_line)
        except OSError as error:
            raise RejoinderError(f"Conversations cannot be written to {path}: {error.strerror}.") from None
        except ValidationError:
            raise RejoinderError(f"{path} holds something other than feedback. Name a new file.") from None

    def add(self, dialogue: Dialogue, customer_id: str, conversation_id: str, model: Model) -> None:
        """Scrub a conversation and store it, in place of the line that it continues if there is one."""
        (scrubbed,) = scrub_all([dialogue], KeepList(model.config.recipe.privacy.keep))
        clues = _clues(dialogue, scrubbed, conversation_id, model.lexicon)
        with self._lock:
            with self._open() as file:
                lines = [line.rstrip() for line in file if line.strip()]
            earlier = _pop_continued(lines, dialogue.turns, customer_id, conversation_id)
            if not customer_id:
                customer_id = self._id_for(clues, earlier.customer_id if earlier else "")
            record = json.loads(as_line(scrubbed.dialogue, customer_id))
            if conversation_id:
                record["conversation_id"] = conversation_id
            lines.append(json.dumps(record, ensure_ascii=False).encode())
            self._write(lines)

    def _write(self, lines: list[bytes]) -> None:
        """Replace the whole file, so that it can be read at any time. Equal lines are written once."""
        with replacing(self.path) as draft:
            draft.touch(0o600)
            shutil.copymode(self.path, draft)
            draft.write_bytes(b"".join(line + b"\n" for line in dict.fromkeys(lines)))

    def _open(self) -> BinaryIO:
        self.path.touch(0o600)  # it may have been moved away for training
        return self.path.open("rb+")

    def _id_for(self, clues: set[int], earlier_id: str) -> str:
        """An id for a customer whom the caller did not name. `earlier_id` is that of the line being continued."""
        if earlier_id and not _is_made_up(earlier_id):
            return earlier_id
        known_ids = [self._id_by_clue[clue] for clue in clues if clue in self._id_by_clue]
        if known_ids:
            customer_id = min(known_ids)
        elif earlier_id:
            customer_id = earlier_id
        else:
            customer_id = _MADE_UP_PREFIX + secrets.token_hex(6)
        self._id_by_clue |= dict.fromkeys(clues, customer_id)
        excess = max(len(self._id_by_clue) - _MAX_CLUES, 0)
        for oldest in list(islice(self._id_by_clue, excess)):
            del self._id_by_clue[oldest]
        return customer_id


def _is_made_up(customer_id: str) -> bool:
    return customer_id.startswith(_MADE_UP_PREFIX)


def _clues(dialogue: Dialogue, scrubbed: ScrubbedDialogue, conversation_id: str, lexicon: Lexicon) -> set[int]:
    """Hashes of what only one customer would write: their details, and messages that are long or have a rare word."""
    details = clues_of(scrubbed)
    clues: list[object] = [("conversation", conversation_id or dialogue.turns)]
    clues += [*map(canonical_value, dialogue.customer_ids), *details.identities, *details.belongings]
    for turn in dialogue.turns:
        if turn.speaker == USER and (len(words(turn.text)) >= _UNIQUE_MESSAGE_WORDS or lexicon.unknown(turn.text)):
            clues.append(turn.text)
    return {hash(clue) for clue in clues}


def _pop_continued(lines: list[bytes], turns: Sequence[Turn], customer_id: str, conversation_id: str) -> _Line | None:
    """Remove and return the latest line that this conversation goes on from, if there is one."""
    # Only the lines that hold the conversation's id are worth parsing. Without an id, all are.
    encoded_id = json.dumps(conversation_id, ensure_ascii=False).encode() if conversation_id else b""
    latest_first = (index for index in reversed(range(len(lines))) if encoded_id in lines[index])
    for index in islice(latest_first, _RECENT_LINES):
        with suppress(ValidationError):  # a line that somebody has added by hand
            line = _Line.model_validate_json(lines[index])
            if line.may_be(customer_id, conversation_id) and line.is_continued_by(turns):
                del lines[index]
                return line
    return None
