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
    """Read a corpus, and hold out conversations for validation if there are no `valid` files."""
    return read_corpus(data, valid, reply_as, intake).with_held_out(seed)


def read_corpus(data: Sequence[Path], valid: Sequence[Path], reply_as: Sequence[str], intake: Intake | None) -> Corpus:
    """Read a corpus and assign its roles, but hold nothing out."""
    dialogues = Spool(stream_dialogues(data, intake))
    repliers = choose_repliers(dialogues, reply_as)
    train = _with_replies(dialogues, repliers, data)
    held_out = _with_replies(Spool(stream_dialogues(valid, intake)), repliers, valid) if valid else []
    return Corpus(train, held_out, repliers)


def _with_replies(dialogues: Sequence[Dialogue], repliers: Sequence[str], paths: Sequence[Path]) -> Spool[Dialogue]:
    with_roles = (assign_roles(dialogue, repliers) for dialogue in dialogues)
    kept = Spool(dialogue for dialogue in with_roles if dialogue.reply_indices())
    names = ", ".join(map(str, paths))
    if not dialogues:
        raise RejoinderError(f"{names}: there are no messages.")
    if not kept:
        raise RejoinderError(f"{names}: no reply to learn. No turn by {' or '.join(repliers)} follows another turn.")
    return kept
