"""From files to the conversations that a run trains and validates on."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from rejoinder.corpus.dialogue import Dialogue
from rejoinder.corpus.readers import stream_dialogues
from rejoinder.corpus.readers.intake import Intake
from rejoinder.corpus.speakers import choose_repliers, take_sides
from rejoinder.corpus.splitting import split
from rejoinder.corpus.spool import Spool
from rejoinder.errors import RejoinderError

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Corpus:
    train: Sequence[Dialogue]
    valid: Sequence[Dialogue]
    repliers: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.train) + len(self.valid)

    def with_held_out(self, seed: int) -> "Corpus":
        """Unless it has validation conversations of its own."""
        return self if self.valid else Corpus(*split(self.train, seed), self.repliers)

    def digest(self) -> str:
        checksum = hashlib.sha256(repr(len(self.train)).encode())
        for dialogue in chain(self.train, self.valid):
            checksum.update(ascii([(turn.speaker, turn.text, turn.learn) for turn in dialogue.turns]).encode())
        return checksum.hexdigest()


def as_paths(given: PathLike | Sequence[PathLike] | None) -> list[Path]:
    return [Path(given)] if isinstance(given, str | os.PathLike) else [Path(path) for path in given or ()]


def as_names(given: PathLike | Sequence[PathLike]) -> list[str]:
    return [str(given)] if isinstance(given, str | os.PathLike) else [str(name) for name in given]


def load_corpus(
    data: Sequence[Path], valid: Sequence[Path], reply_as: Sequence[str], seed: int, intake: Intake | None = None
) -> Corpus:
    return read_corpus(data, valid, reply_as, intake).with_held_out(seed)


def read_corpus(data: Sequence[Path], valid: Sequence[Path], reply_as: Sequence[str], intake: Intake | None) -> Corpus:
    """With nothing held out yet."""
    dialogues = Spool(stream_dialogues(data, intake))
    repliers = choose_repliers(dialogues, reply_as)
    train = _with_replies(dialogues, repliers, data)
    held_out = _with_replies(Spool(stream_dialogues(valid, intake)), repliers, valid) if valid else []
    return Corpus(train, held_out, repliers)


def _with_replies(dialogues: Sequence[Dialogue], repliers: Sequence[str], paths: Sequence[Path]) -> Spool[Dialogue]:
    kept = Spool(sided for dialogue in dialogues if (sided := take_sides(dialogue, repliers)).reply_indices())
    names = ", ".join(map(str, paths))
    if not dialogues:
        raise RejoinderError(f"{names}: there are no messages.")
    if not kept:
        raise RejoinderError(f"{names}: no reply to learn. No turn by {' or '.join(repliers)} follows another turn.")
    return kept
