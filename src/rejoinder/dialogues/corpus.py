"""The conversations that a run trains and validates on."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.dialogues.splitting import split


@dataclass(frozen=True)
class Corpus:
    train: Sequence[Dialogue]
    valid: Sequence[Dialogue]
    repliers: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.train) + len(self.valid)

    def with_held_out(self, seed: int) -> "Corpus":
        """The corpus with conversations held out for validation, unless it has some already."""
        if self.valid:
            return self
        train, valid = split(self.train, seed)
        return Corpus(train, valid, self.repliers)

    def digest(self) -> str:
        checksum = hashlib.sha256(repr(len(self.train)).encode())
        for dialogue in chain(self.train, self.valid):
            checksum.update(ascii([(turn.speaker, turn.text, turn.learn) for turn in dialogue.turns]).encode())
        return checksum.hexdigest()
