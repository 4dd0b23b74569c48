"""Finding what a system was trained on, to build floors from it and to keep it out of the test."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.dialogues.speakers import take_sides
from rejoinder.errors import RejoinderError
from rejoinder.readers import read_dialogues
from rejoinder.readers.corpus import load_corpus
from rejoinder.readers.intake import Intake
from rejoinder.store.former_split import with_recorded_split
from rejoinder.store.run_record import fingerprint, read_fingerprints, read_run_record, record_of_run


def recorded_training_data(folder: Path, run: str, moved_to: Sequence[Path]) -> list[Dialogue]:
    """Without the part that the run held out. Empty if the folder has no record, or the files no longer have it all."""
    if (record := record_of_run(folder, run)) is None:
        return []
    data = moved_to or record.all_data
    try:
        corpus = load_corpus(data, record.valid, record.reply_as, record.seed, record.intake())
    except RejoinderError:
        return []
    if not record.earlier_data and (recorded := with_recorded_split(corpus, record, data)):
        return list(recorded.train)
    fingerprints = read_fingerprints(folder, run)  # the files may have grown since
    found = [dialogue for dialogue in chain(corpus.train, corpus.valid) if fingerprint(dialogue) in fingerprints]
    return found if set(map(fingerprint, found)) == fingerprints else []


def read_as_in_training(paths: Sequence[Path], folders: Sequence[Path], intake: Intake) -> list[Dialogue]:
    """With a run's --column, --dates and --encoding, unless others are given or the files lack those columns."""
    for record in filter(None, map(read_run_record, folders)):
        intake = Intake(intake.columns, intake.dates or record.dates, intake.encoding or record.encoding)
        if record.columns and not intake.columns:
            with suppress(RejoinderError):
                return read_dialogues(paths, Intake(record.columns, intake.dates, intake.encoding))
    return read_dialogues(paths, intake)


def given_training_data(paths: Sequence[Path], repliers: Sequence[str], intake: Intake) -> list[Dialogue]:
    sided = (take_sides(dialogue, repliers) for dialogue in (read_dialogues(paths, intake) if paths else []))
    return [dialogue for dialogue in sided if dialogue.reply_indices()]


def unseen(dialogues: Sequence[Dialogue], fingerprints: set[bytes], repliers: Sequence[str]) -> list[Dialogue]:
    return [dialogue for dialogue in dialogues if fingerprint(take_sides(dialogue, repliers)) not in fingerprints]
