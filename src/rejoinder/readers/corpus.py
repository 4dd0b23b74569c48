"""From files to the conversations that a run trains and validates on."""

from collections.abc import Sequence
from pathlib import Path

from rejoinder.dialogues.corpus import Corpus
from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.dialogues.speakers import assign_roles, choose_repliers
from rejoinder.dialogues.spool import Spool
from rejoinder.errors import RejoinderError
from rejoinder.readers import stream_dialogues
from rejoinder.readers.intake import Intake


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
    kept = Spool(sided for dialogue in dialogues if (sided := assign_roles(dialogue, repliers)).reply_indices())
    names = ", ".join(map(str, paths))
    if not dialogues:
        raise RejoinderError(f"{names}: there are no messages.")
    if not kept:
        raise RejoinderError(f"{names}: no reply to learn. No turn by {' or '.join(repliers)} follows another turn.")
    return kept
